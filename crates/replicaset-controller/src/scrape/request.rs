//! The requests to a model server.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use ray_api::serving::TokenCheck;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::load::Load;
use super::parse::Parser;
use super::state::ScrapeError;
use super::token_check::CheckOutcome;

/// For a connection, and for any answer but a token.
const DEADLINE: Duration = Duration::from_secs(3);
/// Two hundred times what vLLM exports.
const MAX_METRICS_BYTES: usize = 8 << 20;
const MAX_JSON_BYTES: usize = 64 << 10;
const NOT_HTTP: &str = "its answer broke off, or is not HTTP";

/// This client uses no proxy and follows no redirect.
pub(super) type HttpClient = Client<HttpConnector, String>;

/// It keeps no connection, as a pod's address may pass to another pod.
pub(super) fn client() -> HttpClient {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(DEADLINE));
    Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector)
}

pub(super) async fn scrape(
    client: &HttpClient,
    address: SocketAddr,
    asks_if_paused: bool,
) -> Result<Load, ScrapeError> {
    let mut load = timeout(DEADLINE, read_metrics(client, address)).await.map_err(|_| no_answer())??;
    if asks_if_paused && !load.is_asleep {
        load.is_asleep = says_it_is_asleep(client, address).await;
    }
    Ok(load)
}

async fn read_metrics(client: &HttpClient, address: SocketAddr) -> Result<Load, ScrapeError> {
    let request = Request::get(format!("http://{address}/metrics")).header(header::ACCEPT, "text/plain");
    let response = send(client, request, String::new()).await?;
    let status = response.status();
    if status != StatusCode::OK {
        let why = format!("/metrics gives the status {}", status.as_u16());
        return Err(if status.is_server_error() { ScrapeError::Down(why) } else { ScrapeError::Inconclusive(why) });
    }
    let (mut body, mut parser) = (Limited::new(response.into_body(), MAX_METRICS_BYTES), Parser::default());
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => parser.feed(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(ScrapeError::Inconclusive(format!("/metrics is over {} MiB", MAX_METRICS_BYTES >> 20)));
            }
            Err(_) => return Err(ScrapeError::Inconclusive(NOT_HTTP.into())),
        }
    }
    Ok(parser.finish())
}

/// No metric shows that vLLM is paused, nor in 0.11.0 that it sleeps. It has these routes wherever it can do either.
async fn says_it_is_asleep(client: &HttpClient, address: SocketAddr) -> bool {
    let says = async |state: &str| {
        let response = send(client, Request::get(format!("http://{address}/{state}")), String::new()).await;
        let Ok(response) = response else { return false };
        read_json(response).await[state] == true
    };
    let either = async { says("is_sleeping").await || says("is_paused").await };
    timeout(DEADLINE, either).await.unwrap_or(false)
}

pub(super) async fn ask_for_token(
    client: &HttpClient,
    address: SocketAddr,
    settings: &TokenCheck,
    authorization: Option<HeaderValue>,
) -> CheckOutcome {
    if says_it_is_asleep(client, address).await {
        return CheckOutcome::Asleep;
    }
    let mut request =
        Request::post(format!("http://{address}/v1/completions")).header(header::CONTENT_TYPE, "application/json");
    if let Some(authorization) = authorization {
        request = request.header(header::AUTHORIZATION, authorization);
    }
    let mut body = json!({"prompt": "Hello", "max_tokens": 1, "temperature": 0});
    if !settings.model.is_empty() {
        body["model"] = settings.model.as_str().into();
    }
    let exchange = async {
        match send(client, request, body.to_string()).await {
            Ok(response) => judge_completion(response).await,
            Err(ScrapeError::Down(why)) => CheckOutcome::Failed(format!("port {}: {why}", address.port())),
            Err(ScrapeError::Inconclusive(why)) => CheckOutcome::Unreachable(format!("port {}: {why}", address.port())),
        }
    };
    let seconds = settings.timeout_seconds.unsigned_abs();
    let outcome = timeout(Duration::from_secs(seconds.into()), exchange).await;
    outcome.unwrap_or_else(|_| CheckOutcome::TimedOut(format!("no token within {seconds} s")))
}

async fn judge_completion(response: Response<Incoming>) -> CheckOutcome {
    let status = response.status().as_u16();
    let why = format!("/v1/completions gives the status {status}");
    let rejected = |fields: &str| CheckOutcome::Rejected(format!("{why}; check serving.tokenCheck.{fields}"));
    match status {
        200 if read_json(response).await["choices"][0].is_object() => CheckOutcome::Passed,
        200 => CheckOutcome::Rejected("the answer is no completion; check serving.tokenCheck.port".into()),
        401 | 403 => rejected("apiKeySecretRef"),
        // A limit on requests has been reached, which says nothing of the model.
        429 => CheckOutcome::Unreachable(why),
        500.. => CheckOutcome::Failed(why),
        _ => rejected("model and port"),
    }
}

async fn send(client: &HttpClient, request: Builder, body: String) -> Result<Response<Incoming>, ScrapeError> {
    let request = request.header(header::CONNECTION, "close").body(body);
    let request = request.map_err(|error| ScrapeError::Inconclusive(error.to_string()))?;
    client.request(request).await.map_err(|error| describe(&error))
}

/// Null unless the body is JSON of a sensible size.
async fn read_json(response: Response<Incoming>) -> Value {
    let Ok(body) = Limited::new(response.into_body(), MAX_JSON_BYTES).collect().await else { return Value::Null };
    serde_json::from_slice(&body.to_bytes()).unwrap_or_default()
}

fn no_answer() -> ScrapeError {
    ScrapeError::Inconclusive(format!("no answer within {} s", DEADLINE.as_secs()))
}

fn describe(error: &hyper_util::client::legacy::Error) -> ScrapeError {
    if !error.is_connect() {
        return ScrapeError::Inconclusive(NOT_HTTP.into());
    }
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => ScrapeError::Down("nothing listens there".into()),
        Some(io::ErrorKind::TimedOut) => no_answer(),
        Some(kind) => ScrapeError::Inconclusive(kind.to_string()),
        None => ScrapeError::Inconclusive("it cannot be reached".into()),
    }
}
