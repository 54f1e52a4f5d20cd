//! Raw JSON requests to an API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::AsyncBufRead;
use http::{Method, Request, header};
use kube_client::Config;
use kube_client::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::Object;
use crate::runtime::block_on;

pub(crate) const JSON: &str = "application/json";
pub(crate) const JSON_PATCH: &str = "application/json-patch+json";
pub(crate) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(crate) const APPLY_PATCH: &str = "application/apply-patch+yaml";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

// Longer than the API server's own limit, so that its answer is the one reported.
const DEADLINE: Duration = Duration::from_secs(70);

/// A connection to the API server that one kubeconfig file names.
#[derive(Clone)]
pub struct Client(kube_client::Client);

/// The API server's answer.
#[derive(Debug)]
pub struct Reply {
    /// The HTTP status.
    pub code: u16,
    /// The object, or a `Status` for a refusal.
    pub body: Value,
    /// The `Warning` headers.
    pub warnings: Vec<String>,
}

impl Reply {
    /// The object, or the refusal as an error.
    pub fn accepted(self) -> Result<Value> {
        ensure!(self.code < 300, "{}: {}", self.code, self.body.text("/message"));
        Ok(self.body)
    }
}

impl Client {
    /// Connects through that file alone, never the user's default one.
    pub fn new(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig).with_context(|| format!("reading {}", kubeconfig.display()))?;
        block_on(async {
            let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            Ok(Self(config.try_into()?))
        })
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: Option<(&str, &Value)>) -> Result<Reply> {
        self.exchange(method, path, body, JSON).await
    }

    /// As [`Self::send`], with only the metadata in the answer, which costs both sides less.
    pub(crate) async fn write(&self, method: Method, path: &str, body: (&str, &Value)) -> Result<Reply> {
        self.exchange(method, path, Some(body), ONLY_METADATA).await
    }

    async fn exchange(&self, method: Method, path: &str, body: Option<(&str, &Value)>, accept: &str) -> Result<Reply> {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::USER_AGENT, "e2e").header(header::ACCEPT, accept);
        let request = match body {
            Some((media, body)) => request.header(header::CONTENT_TYPE, media).body(serde_json::to_vec(body)?)?,
            None => request.body(Vec::new())?,
        };
        let exchange = async {
            let (head, body) = self.0.send(request.map(Into::into)).await?.into_parts();
            let warnings = head.headers.get_all(header::WARNING).iter();
            Ok(Reply {
                code: head.status.as_u16(),
                warnings: warnings.map(|warning| String::from_utf8_lossy(warning.as_bytes()).into_owned()).collect(),
                body: serde_json::from_slice(&body.collect_bytes().await?)?,
            })
        };
        tokio::time::timeout(DEADLINE, exchange).await?
    }

    pub(crate) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>> {
        Ok(self.0.request_stream(Request::get(path).body(Vec::new())?).await?)
    }
}
