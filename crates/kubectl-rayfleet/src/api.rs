//! Reading and editing the objects of one namespace.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::{Method, header};
use http_body_util::BodyExt;
use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_client::client::Body;
use kube_client::config::{KubeConfigOptions, Kubeconfig};
use kube_client::{Client, Config};
use ray_api::{RayClusterFleet, RayClusterReplicaSet, keys};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::arguments::{Connection, LogOptions};

const DEADLINE: Duration = Duration::from_secs(35);

pub(crate) struct Api {
    client: Client,
    pub(crate) namespace: String,
}

/// The API server's answer to a request that it did not carry out.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) code: u16,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Api {
    pub(crate) async fn connect(connection: &Connection) -> Result<Self> {
        let options = KubeConfigOptions { context: connection.context.clone(), ..Default::default() };
        let config = match (&connection.kubeconfig, &connection.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.map_err(|error| anyhow!("no cluster; set KUBECONFIG or --kubeconfig: {error}"))?
            }
        };
        let given = connection.namespace.clone().filter(|namespace| !namespace.is_empty());
        let namespace = given.unwrap_or_else(|| config.default_namespace.clone());
        ensure!(ray_api::names::is_object_name(&namespace), "{namespace:?} is not the name of a namespace");
        Ok(Self { client: config.try_into().context("cannot use the kubeconfig")?, namespace })
    }

    pub(crate) async fn fleet(&self, name: &str) -> Result<RayClusterFleet> {
        let fleet = self.send::<RayClusterFleet>(Method::GET, &format!("/{name}"), Value::Null).await;
        let fleet = fleet.with_context(|| format!("cannot read fleet {name} in namespace {}", self.namespace))?;
        decode(&fleet).with_context(|| format!("cannot read fleet {name}"))
    }

    /// The fleet's ReplicaSets, newest revision first.
    pub(crate) async fn revisions(&self, fleet: &RayClusterFleet) -> Result<Vec<RayClusterReplicaSet>> {
        let mut sets = self.list::<RayClusterReplicaSet, RayClusterReplicaSet>(&selector(fleet)).await?;
        sets.retain(|set| controls(&fleet.metadata, &set.metadata));
        sets.sort_by_key(|set| std::cmp::Reverse(revision(&set.metadata)));
        Ok(sets)
    }

    /// Objects of kind `K`, read as `T`. One that cannot be read is left out, with a warning.
    pub(crate) async fn list<K: Resource, T: DeserializeOwned>(&self, selector: &str) -> Result<Vec<T>> {
        let list = self.send::<K>(Method::GET, &format!("?labelSelector={}", escaped(selector)), Value::Null).await?;
        let items = list["items"].as_array().into_iter().flatten().filter_map(|item| {
            let warn = |error| eprintln!("warning: cannot read {} {}: {error}", K::KIND, item["metadata"]["name"]);
            decode(item).map_err(warn).ok()
        });
        Ok(items.collect())
    }

    /// Applies a list as a JSON Patch, and anything else as a merge patch.
    pub(crate) async fn patch<K: Resource>(&self, name: &str, patch: Value) -> Result<Value> {
        self.send::<K>(Method::PATCH, &format!("/{name}?fieldManager=kubectl-rayfleet"), patch).await
    }

    /// Hands a container's log to `write`, piece by piece. It ends early if that fails, as on a closed pipe.
    pub(crate) async fn stream_log(
        &self,
        pod: &str,
        container: &str,
        options: &LogOptions,
        mut write: impl FnMut(&[u8]) -> std::io::Result<()>,
    ) -> Result<()> {
        let (container, LogOptions { previous, follow, .. }) = (escaped(container), options);
        let mut tail = format!("/{pod}/log?container={container}&previous={previous}&follow={follow}");
        if let Some(lines) = options.tail {
            tail += &format!("&tailLines={lines}");
        }
        let mut body = in_time(self.open::<Pod>(Method::GET, &tail, Value::Null)).await?;
        while let Some(frame) = body.frame().await {
            if write(&frame.context("the log broke off")?.into_data().unwrap_or_default()).is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn send<K: Resource>(&self, method: Method, tail: &str, body: Value) -> Result<Value> {
        let exchange = async { self.open::<K>(method, tail, body).await?.collect_bytes().await.map_err(unreachable) };
        serde_json::from_slice(&in_time(exchange).await?).context("the API server's answer is not JSON")
    }

    /// Gives the body of a successful answer, still to be read.
    async fn open<K: Resource>(&self, method: Method, tail: &str, body: Value) -> Result<Body> {
        let root = if K::GROUP.is_empty() { "api" } else { "apis" };
        let path = format!("/{root}/{}/namespaces/{}/{}{tail}", K::API_VERSION, self.namespace, K::URL_PATH_SEGMENT);
        let media = if body.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, media);
        let (head, body) = self.client.send(request.body(bytes.into())?).await.map_err(unreachable)?.into_parts();
        let status = head.status;
        if status.is_success() {
            return Ok(body);
        }
        let body = body.collect_bytes().await.map_err(unreachable)?;
        let message = match serde_json::from_slice::<Value>(&body).unwrap_or_default()["message"].as_str() {
            Some(message) => message.into(),
            None if status == 404 => ray_api::crd::how_to_install(&format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)),
            None => format!("the API server answers {status}"),
        };
        let lead = if status == 404 && !body.starts_with(b"{") { "the CRD is missing; " } else { "" };
        Err(Refusal { code: status.as_u16(), message: format!("{lead}{message}") }.into())
    }
}

async fn in_time<T>(exchange: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(DEADLINE, exchange).await.context("the API server did not answer in time")?
}

fn unreachable(error: kube_client::Error) -> anyhow::Error {
    anyhow!("cannot reach the API server: {}", anyhow::Error::from(error).root_cause())
}

/// For a value in a query.
fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// Through text, as templates are kept as text.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    serde_json::from_str(&value.to_string())
}

/// Narrows a list to what may belong to the fleet.
pub(crate) fn selector(fleet: &RayClusterFleet) -> String {
    let labels = fleet.spec.selector.match_labels.iter().flatten();
    labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

pub(crate) fn controls(owner: &ObjectMeta, child: &ObjectMeta) -> bool {
    let mut owners = child.owner_references.iter().flatten();
    owners.any(|reference| reference.controller == Some(true) && Some(&reference.uid) == owner.uid.as_ref())
}

pub(crate) fn name(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn revision(metadata: &ObjectMeta) -> i64 {
    annotation(metadata, keys::REVISION).and_then(|revision| revision.parse().ok()).unwrap_or(0)
}
