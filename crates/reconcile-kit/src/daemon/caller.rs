//! Sends the calls that plans make to pods: directly, or through the API server.

use std::error::Error;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_TYPE};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;

use super::client::explain;
use super::fenced_client::{FencedClient, NO_LEASE};
use super::secrets::SecretError;
use crate::{Call, Response};

const MAX_BODY_BYTES: usize = 4 << 20;

/// How calls reach their pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// By the pod's address.
    #[default]
    Direct,
    /// By the API server's proxy, for a controller that cannot reach the pods' network.
    ThroughApiServer,
}

pub(super) struct Caller<'a> {
    fenced: &'a FencedClient,
    route: Route,
    /// It uses no proxy, and follows no redirect.
    direct: HttpClient<HttpConnector, String>,
}

impl<'a> Caller<'a> {
    pub(super) fn new(fenced: &'a FencedClient, route: Route) -> Self {
        // It keeps no connection, as a pod's address may pass to another pod.
        let direct = HttpClient::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http();
        Self { fenced, route, direct }
    }

    pub(super) async fn send(&self, namespace: &str, call: &Call) -> Result<Response, String> {
        let whole_call = async {
            let request = self.request(namespace, call).await?;
            // Checked last, as the process may have been frozen since the plan was made.
            if !self.fenced.term.is_current() {
                return Err(NO_LEASE.into());
            }
            self.exchange(request).await
        };
        let seconds = call.timeout_seconds;
        let answer = tokio::time::timeout(Duration::from_secs(seconds.into()), whole_call).await;
        answer.unwrap_or_else(|_| Err(format!("no answer within {seconds} s")))
    }

    async fn request(&self, namespace: &str, call: &Call) -> Result<http::Request<String>, String> {
        let Call { pod, address, path, .. } = call;
        let mut request = http::Request::builder().method(&call.method);
        request = match self.route {
            Route::Direct => request.uri(format!("http://{address}{path}")).header(CONNECTION, "close"),
            Route::ThroughApiServer => {
                self.fenced.client.throttle.admit().await;
                request.uri(format!("/api/v1/namespaces/{namespace}/pods/{pod}:{}/proxy{path}", address.port()))
            }
        };
        if !call.body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if let Some(token) = &call.token {
            let value = self.fenced.secrets.bearer(&self.fenced.client, namespace, &token.secret, token.key).await;
            let describe = |error: SecretError| format!("the token in Secret {} cannot be sent: {error}", token.secret);
            request = request.header(token.header, value.map_err(describe)?);
        }
        request.body(call.body.clone()).map_err(|error| error.to_string())
    }

    async fn exchange(&self, request: http::Request<String>) -> Result<Response, String> {
        match self.route {
            Route::Direct => read(self.direct.request(request).await.map_err(|error| root_cause(&error))?).await,
            Route::ThroughApiServer => {
                let request = request.map(|body| body.into_bytes().into());
                let response = self.fenced.client.kube.send(request).await.map_err(|error| explain(&error))?;
                from_pod(read(response).await?)
            }
        }
    }
}

/// The API server answers for itself when it refuses a call or cannot reach the pod. The pod has then said nothing.
fn from_pod(response: Response) -> Result<Response, String> {
    #[derive(Deserialize)]
    struct Status {
        kind: String,
        message: String,
    }
    match serde_json::from_str::<Status>(&response.body) {
        Ok(status) if status.kind == "Status" => Err(format!("the API server says: {}", status.message)),
        _ => Ok(response),
    }
}

async fn read<B>(response: http::Response<B>) -> Result<Response, String>
where
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    let status = response.status().as_u16();
    match Limited::new(response.into_body(), MAX_BODY_BYTES).collect().await {
        Ok(body) => Ok(Response { status, body: String::from_utf8_lossy(&body.to_bytes()).into() }),
        Err(error) if error.is::<LengthLimitError>() => Err(format!("the answer is over {} MiB", MAX_BODY_BYTES >> 20)),
        Err(_) => Err("the answer broke off".into()),
    }
}

fn root_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&cause| cause.source()).last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_servers_own_answer_is_not_the_pods() {
        let answer = |body: &str| from_pod(Response { status: 503, body: body.into() });
        assert!(answer(r#"{"kind": "Status", "message": "error trying to reach service"}"#).is_err());
        assert!(answer("Route table is not populated yet.").is_ok());
    }
}
