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
use kube_client::core::params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, VersionMatch};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::metrics::Metrics;
use super::throttle::Throttle;
use super::{Flags, Identity};
use crate::Kind;
use crate::runtime::{Error, Request, Verb};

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

    /// Reads one whole object.
    pub(super) async fn get<K>(&self, namespace: &str, name: &str) -> Result<K, Error>
    where
        K: k8s_openapi::Resource + DeserializeOwned,
    {
        let (namespace, name) = (namespace.into(), name.into());
        let request = Request { verb: Verb::Get, kind: Kind::of::<K>(), namespace, name, body: Vec::new() };
        self.throttle.admit().await;
        let body = self.send(&request, Detail::Whole).await?;
        // The decoder's own error could quote a Secret.
        serde_json::from_slice(&body).map_err(|_| Error::unanswered("the API server's answer cannot be read"))
    }

    async fn exchange(&self, request: &Request, detail: Detail) -> Result<(u16, Vec<u8>), Error> {
        let accept = match request.verb {
            _ if detail == Detail::Whole => "application/json",
            Verb::Select { only_metadata: false, .. } => "application/json",
            Verb::List(_) | Verb::Select { .. } | Verb::DeleteCollection(..) => ONLY_LIST_METADATA,
            _ => ONLY_METADATA,
        };
        let mut message = without_body(request).map_err(|error| Error::unexpected_result(error.to_string()))?;
        message.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
        let message = message.map(|_| Body::from(request.body.clone()));
        let lost = |error: kube_client::Error| Error::unanswered(explain(&error));
        let (head, body) = self.kube.send(message).await.map_err(lost)?.into_parts();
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

/// The method, URL and content type. The library's own body is dropped, as ours is serialised already.
fn without_body(request: &Request) -> Result<http::Request<Vec<u8>>, kube_client::core::request::Error> {
    let Request { verb, kind, namespace, name, .. } = request;
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let everywhere = matches!(verb, Verb::ListNamed | Verb::Select { .. }) && namespace.is_empty();
    let scope = if everywhere { String::new() } else { format!("/namespaces/{namespace}") };
    let collection = kube_client::core::Request::new(format!("/{root}/{}{scope}/{}", kind.api_version, kind.plural));
    let (patch, json_patch) = (PatchParams::default(), Patch::<()>::Json(Default::default()));
    match verb {
        Verb::Get => collection.get(name, &GetParams::default()),
        Verb::List(selector) => collection.list(&ListParams::default().labels(selector)),
        Verb::ListNamed => collection.list(&ListParams::default().fields(&format!("metadata.name={name}"))),
        Verb::Select { fields, .. } => collection.list(&ListParams::default().fields(fields)),
        Verb::Create => collection.create(&PostParams::default(), Vec::new()),
        Verb::DryRunCreate => collection.create(&PostParams { dry_run: true, ..Default::default() }, Vec::new()),
        Verb::Update => collection.replace(name, &PostParams::default(), Vec::new()),
        Verb::MergePatch => collection.patch(name, &patch, &Patch::Merge(())),
        Verb::JsonPatch => collection.patch(name, &patch, &json_patch),
        Verb::StatusPatch => collection.patch_subresource("status", name, &patch, &json_patch),
        Verb::Delete => collection.delete(name, &DeleteParams::default()),
        Verb::DeleteCollection(selector, version) => {
            // The library's `delete_collection` leaves out the resourceVersion, so this is a list with another method.
            let pinned = ListParams::default().labels(selector).at(version).matching(VersionMatch::Exact);
            let mut message = collection.list(&pinned)?;
            *message.method_mut() = Method::DELETE;
            message.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            Ok(message)
        }
    }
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

    fn uri(verb: Verb, name: &str) -> Option<String> {
        let kind = Kind::of::<Secret>();
        let request = Request { verb, kind, namespace: "a".into(), name: name.into(), body: Vec::new() };
        without_body(&request).ok().map(|message| message.uri().to_string())
    }

    #[test]
    fn a_name_cannot_leave_its_collection() {
        assert_eq!(uri(Verb::Get, "x").unwrap(), "/api/v1/namespaces/a/secrets/x");
        for name in ["../../b/secrets/x?y", "..", "x?y", "x#y", "%2E%2E"] {
            let Some(uri) = uri(Verb::Get, name) else { continue };
            let segment = uri.strip_prefix("/api/v1/namespaces/a/secrets/").unwrap();
            assert!(!segment.contains(['/', '?', '#']) && !["..", "%2E%2E"].contains(&segment), "{uri}");
        }
    }

    #[test]
    fn a_collection_is_deleted_as_it_was_at_one_version() {
        let uri = uri(Verb::DeleteCollection("cluster=c".into(), "7".into()), "").unwrap();
        assert!(uri.ends_with("labelSelector=cluster%3Dc&resourceVersion=7&resourceVersionMatch=Exact"), "{uri}");
    }
}
