//! One request for a model server's metrics.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::parse::{Load, Parser};

const DEADLINE: Duration = Duration::from_secs(3);
/// Two hundred times what vLLM exports.
const MAX_BYTES: usize = 8 << 20;

/// One request to one address, so no name is looked up, no proxy is used and no redirect is followed. The errors go
/// into a condition, and so hold nothing of the answer.
pub(super) async fn scrape(address: SocketAddr) -> Result<Load, String> {
    let late = |_| Err(format!("no answer within {} s", DEADLINE.as_secs()));
    timeout(DEADLINE, exchange(address)).await.unwrap_or_else(late)
}

async fn exchange(address: SocketAddr) -> Result<Load, String> {
    let stream = TcpStream::connect(address).await.map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => "nothing listens there".into(),
        kind => kind.to_string(),
    })?;
    let garbled = |_| String::from("its answer broke off, or is not HTTP");
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(garbled)?;
    let mut read = pin!(async {
        let request = Request::get("/metrics").header(header::HOST, address.to_string());
        let request = request.header(header::ACCEPT, "text/plain").header(header::CONNECTION, "close");
        let request = request.body(String::new()).map_err(|error| error.to_string())?;
        let (head, mut body) = sender.send_request(request).await.map_err(garbled)?.into_parts();
        if head.status != StatusCode::OK {
            return Err(format!("/metrics gives the status {}", head.status.as_u16()));
        }
        let (mut parser, mut size) = (Parser::default(), 0);
        while let Some(frame) = body.frame().await {
            let bytes = frame.map_err(garbled)?.into_data().unwrap_or_default();
            size += bytes.len();
            if size > MAX_BYTES {
                return Err(format!("/metrics is over {} MiB", MAX_BYTES >> 20));
            }
            parser.feed(&bytes);
        }
        Ok(parser.finish())
    });
    tokio::select! {
        outcome = &mut read => outcome,
        // The reader is told how the connection ended.
        _ = connection => read.await,
    }
}
