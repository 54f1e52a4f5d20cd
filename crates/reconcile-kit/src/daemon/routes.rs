//! /metrics, /healthz and /readyz. The work loop gives the answers, so a wedged one fails its probe.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::Flags;

/// A loop that takes this long to answer is stuck.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(super) enum Question {
    Live,
    Ready,
    Metrics,
}

/// The body of a good answer, or of a bad one.
pub(super) type Answer = Result<String, String>;
pub(super) type Questions = mpsc::Receiver<(Question, oneshot::Sender<Answer>)>;

pub(super) async fn serve(flags: &Flags) -> Result<Questions, String> {
    let (asker, questions) = mpsc::channel(16);
    let route = |question| {
        let asker = asker.clone();
        get(move || async move {
            let (reply, answer) = oneshot::channel();
            let asking = async { asker.send((question, reply)).await.ok().and(answer.await.ok()) };
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, asking).await.ok().flatten();
            let text = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
            match answer.unwrap_or_else(|| Err("the work loop does not answer\n".into())) {
                Ok(body) => (StatusCode::OK, text, body),
                Err(body) => (StatusCode::SERVICE_UNAVAILABLE, text, body),
            }
        })
    };
    let metrics = Router::new().route("/metrics", route(Question::Metrics));
    let health = Router::new().route("/healthz", route(Question::Live)).route("/readyz", route(Question::Ready));
    for (endpoint, flag, address, router) in [
        ("metrics", "--metrics-addr", flags.metrics_addr, metrics),
        ("health", "--health-probe-bind-address", flags.health_probe_bind_address, health),
    ] {
        let Some(address) = address.0 else { continue };
        let refused = |error| format!("cannot listen on port {}: {error}; choose another with {flag}", address.port());
        let listener = listen(address).await.map_err(refused)?;
        tracing::info!(endpoint, address = listener.local_addr().map_err(refused)?.to_string(), "listening");
        tokio::spawn(axum::serve(listener, router).into_future());
    }
    Ok(questions)
}

/// `:PORT` means every address, also on a host without IPv6.
async fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        result => result,
    }
}
