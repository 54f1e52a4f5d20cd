//! One request for a model server's metrics.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{Request, StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::time::timeout;

use super::parse::{Load, Parser};

const DEADLINE: Duration = Duration::from_secs(3);
/// Two hundred times what vLLM exports.
const MAX_BYTES: usize = 8 << 20;
const NOT_HTTP: &str = "its answer broke off, or is not HTTP";

/// This client uses no proxy and follows no redirect.
pub(super) type HttpClient = Client<HttpConnector, String>;

/// It keeps no connection, as a pod's address may pass to another pod.
pub(super) fn client() -> HttpClient {
    Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http()
}

/// The errors go into a condition, and so hold nothing of the answer.
pub(super) async fn scrape(client: &HttpClient, address: SocketAddr) -> Result<Load, String> {
    match timeout(DEADLINE, exchange(client, address)).await {
        Ok(outcome) => outcome,
        Err(_) => Err(format!("no answer within {} s", DEADLINE.as_secs())),
    }
}

async fn exchange(client: &HttpClient, address: SocketAddr) -> Result<Load, String> {
    let request = Request::get(format!("http://{address}/metrics"))
        .header(header::ACCEPT, "text/plain")
        .header(header::CONNECTION, "close")
        .body(String::new())
        .map_err(|error| error.to_string())?;
    let response = client.request(request).await.map_err(|error| describe(&error))?;
    if response.status() != StatusCode::OK {
        return Err(format!("/metrics gives the status {}", response.status().as_u16()));
    }
    let (mut body, mut parser) = (Limited::new(response.into_body(), MAX_BYTES), Parser::default());
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => parser.feed(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(format!("/metrics is over {} MiB", MAX_BYTES >> 20));
            }
            Err(_) => return Err(NOT_HTTP.into()),
        }
    }
    Ok(parser.finish())
}

fn describe(error: &hyper_util::client::legacy::Error) -> String {
    if !error.is_connect() {
        return NOT_HTTP.into();
    }
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => "nothing listens there".into(),
        Some(kind) => kind.to_string(),
        None => "it cannot be reached".into(),
    }
}
