//! Requests over HTTP, each with a deadline.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, HeaderValue, Method};
use kube_client::Config;
use kube_client::client::Body;
use kube_client::config::{KubeConfigOptions, Kubeconfig};
use serde::Deserialize;

use super::metrics::Metrics;
use super::throttle::Throttle;
use super::{Flags, Identity};
use crate::engine::{Error, Request, Verb};

/// A little over the 30 s that an admission webhook may take.
const DEADLINE: Duration = Duration::from_secs(35);
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const ONLY_LIST_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) struct Client {
    pub(super) kube: kube_client::Client,
    pub(super) throttle: Throttle,
    metrics: Rc<Metrics>,
    warned: RefCell<HashSet<String>>,
}

/// How much of the object an answer must hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Whole,
    Metadata,
}

impl Client {
    pub(super) async fn connect(flags: &Flags, identity: &Identity, metrics: Rc<Metrics>) -> Result<Self, String> {
        let mut config = match &flags.kubeconfig {
            Some(path) => {
                let refused = |error| format!("--kubeconfig: {}", explain(&error));
                let file = Kubeconfig::read_from(path).map_err(refused)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(refused)?
            }
            None => {
                Config::infer().await.map_err(|error| format!("no cluster; run in a pod or set KUBECONFIG: {error}"))?
            }
        };
        // The library would repeat a create after a 504, which may have taken effect.
        config.default_retry = false;
        let agent = HeaderValue::try_from(format!("{}/{}", identity.name, identity.version));
        config.headers.extend(agent.map(|agent| (USER_AGENT, agent)));
        let kube = config.try_into().map_err(|error| format!("cannot use the kubeconfig: {}", explain(&error)))?;
        Ok(Self { kube, throttle: Throttle::new(flags.qps, flags.burst), metrics, warned: RefCell::default() })
    }

    pub(super) async fn send(&self, request: &Request, detail: Detail) -> Result<Vec<u8>, Error> {
        let exchange = tokio::time::timeout(DEADLINE, self.exchange(request, detail)).await;
        let exchange = exchange.unwrap_or_else(|_| Err(Error::unanswered("the API server did not answer in time")));
        let code = exchange.as_ref().map_or(0, |(code, _)| *code);
        let subresource = if request.verb == Verb::StatusPatch { "/status" } else { "" };
        self.metrics.count_request(request.verb.name(), &format!("{}{subresource}", request.kind.plural), code);
        match exchange? {
            (200..300, body) => Ok(body),
            (code, body) => Err(refusal(code, &body)),
        }
    }

    async fn exchange(&self, request: &Request, detail: Detail) -> Result<(u16, Vec<u8>), Error> {
        let (method, content) = match request.verb {
            Verb::Get | Verb::List(_) | Verb::ListNamed => (Method::GET, "application/json"),
            Verb::Create | Verb::DryRunCreate => (Method::POST, "application/json"),
            Verb::Update => (Method::PUT, "application/json"),
            Verb::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Verb::JsonPatch | Verb::StatusPatch => (Method::PATCH, "application/json-patch+json"),
            Verb::Delete | Verb::DeleteCollection(..) => (Method::DELETE, "application/json"),
        };
        let accept = match request.verb {
            _ if detail == Detail::Whole => "application/json",
            Verb::List(_) | Verb::DeleteCollection(..) => ONLY_LIST_METADATA,
            _ => ONLY_METADATA,
        };
        let message = http::Request::builder().method(method).uri(path(request));
        let message =
            message.header(CONTENT_TYPE, content).header(ACCEPT, accept).body(Body::from(request.body.clone()));
        let lost = |error: kube_client::Error| Error::unanswered(explain(&error));
        let (head, body) = self.kube.send(message.map_err(Error::unanswered)?).await.map_err(lost)?.into_parts();
        self.log_warnings(request, &head.headers);
        if head.status == 429 {
            let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            self.throttle.pause(Duration::from_secs(seconds.unwrap_or(1).min(10)));
        }
        Ok((head.status.as_u16(), body.collect_bytes().await.map_err(lost)?.into()))
    }

    fn log_warnings(&self, request: &Request, headers: &HeaderMap) {
        let mut warned = self.warned.borrow_mut();
        for warning in headers.get_all(WARNING).iter().filter_map(|value| value.to_str().ok()) {
            // Each is logged once, within a bound on memory.
            if warned.len() >= 256 {
                warned.clear();
            }
            if warned.insert(warning.into()) {
                // A policy's warning can quote the object, and with it a pod's environment.
                let own = ["\"unknown field ", "\"would violate PodSecurity "];
                let is_safe = |warning: &&str| own.iter().any(|start| warning.starts_with(start));
                let warning = Some(warning.trim_start_matches("299 - ")).filter(is_safe);
                let warning = warning.unwrap_or("withheld; to read it, apply the object with kubectl --dry-run=server");
                let (kind, namespace, name) = (request.kind.name, &request.namespace, &request.name);
                tracing::warn!(kind, namespace, name, warning, "API warning");
            }
        }
    }
}

fn path(request: &Request) -> String {
    let Request { verb, kind, namespace, name, .. } = request;
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let everywhere = *verb == Verb::ListNamed && namespace.is_empty();
    let scope = if everywhere { String::new() } else { format!("/namespaces/{}", escape(namespace)) };
    let collection = format!("/{root}/{}{scope}/{}", kind.api_version, kind.plural);
    match verb {
        Verb::Create => collection,
        Verb::DryRunCreate => format!("{collection}?dryRun=All"),
        Verb::List(selector) => format!("{collection}?labelSelector={}", escape(selector)),
        Verb::ListNamed => format!("{collection}?fieldSelector=metadata.name%3D{}", escape(name)),
        Verb::DeleteCollection(selector, version) => format!(
            "{collection}?labelSelector={}&resourceVersion={}&resourceVersionMatch=Exact",
            escape(selector),
            escape(version)
        ),
        Verb::StatusPatch => format!("{collection}/{}/status", escape(name)),
        _ => format!("{collection}/{}", escape(name)),
    }
}

/// A name from a spec must not be able to change the path.
fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'.' && !text.starts_with('.');
    text.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

fn refusal(code: u16, body: &[u8]) -> Error {
    #[derive(Deserialize)]
    struct Status {
        #[serde(default)]
        reason: String,
        message: String,
    }
    let fallback = |_| Status { reason: String::new(), message: format!("the API server answered with status {code}") };
    let Status { reason, message } = serde_json::from_slice(body).unwrap_or_else(fallback);
    Error { code, reason, message }
}

/// An error with its root cause, which is usually the part that helps.
pub(super) fn explain(error: &dyn std::error::Error) -> String {
    let text = error.to_string();
    match std::iter::successors(error.source(), |cause| cause.source()).last().map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[test]
    fn a_name_cannot_leave_its_collection() {
        let (kind, name) = (crate::Kind::of::<Secret>(), "../../b/secrets/x?y".into());
        let request = Request { verb: Verb::Get, kind, namespace: "a".into(), name, body: Vec::new() };
        assert_eq!(path(&request), "/api/v1/namespaces/a/secrets/%2E%2E%2F%2E%2E%2Fb%2Fsecrets%2Fx%3Fy");
    }
}
