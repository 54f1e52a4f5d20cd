//! The made-up Node.

use std::time::Duration;

use anyhow::{Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::status::now;
use crate::client::{JSON, MERGE_PATCH};
use crate::kind::{NODE, POD};
use crate::{Client, Object, manifest};

pub(crate) const LABEL: &str = "rayfleet.dev/simulated";

// After 50 s of silence, the controller-manager marks a node's pods unready.
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Node {
    pub(super) client: Client,
    pub(super) name: String,
    pub(super) namespace: Option<String>,
}

impl Node {
    pub(super) async fn register(name: String, client: Client, namespace: Option<&str>) -> Result<Self> {
        let others = format!("{}?limit=1&labelSelector=!{LABEL}", NODE.path(None));
        if let Some(real) = client.send(Method::GET, &others, None).await?.accepted()?.items("/items").first() {
            bail!("this cluster has a real node, {}, whose pods a simulated kubelet would take", real.name());
        }
        let node = Self { client, name, namespace: namespace.map(str::to_owned) };
        let fields =
            json!({"metadata": {"labels": {LABEL: "true"}}, "spec": {"taints": [node.taint()]}, "status": status()});
        let object = manifest::object(NODE, &node.name, fields);
        let reply = node.client.send(Method::POST, &NODE.path(None), Some((JSON, &object))).await?;
        // A kubelet that was killed leaves its Node for the next one.
        if reply.code != 409 {
            reply.accepted()?;
        }
        Ok(node)
    }

    pub(super) fn taint(&self) -> Value {
        json!({"key": LABEL, "value": self.namespace.as_deref().unwrap_or("all"), "effect": "NoSchedule"})
    }

    pub(super) async fn report(&self, status: Value) -> Result<()> {
        let (path, patch) = (format!("{}/{}/status", NODE.path(None), self.name), json!({"status": status}));
        self.client.send(Method::PATCH, &path, Some((MERGE_PATCH, &patch))).await?.accepted().map(drop)
    }

    pub(super) async fn keep_alive(self) {
        loop {
            if let Err(error) = self.report(status()).await {
                eprintln!("simulated kubelet: heartbeat of {}: {error:#}", self.name);
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    pub(super) async fn remove(&self) -> Result<()> {
        // Pods cannot be deleted across namespaces in one request; the controller-manager collects those.
        if let Some(namespace) = &self.namespace {
            let pods = format!("{}?fieldSelector=spec.nodeName={}", POD.path(Some(namespace)), self.name);
            self.client.send(Method::DELETE, &pods, Some((JSON, &json!({"gracePeriodSeconds": 0})))).await?;
        }
        self.client.send(Method::DELETE, &format!("{}/{}", NODE.path(None), self.name), None).await?;
        Ok(())
    }
}

fn status() -> Value {
    json!({
        "capacity": {"cpu": "100k", "memory": "1Pi", "pods": "100k"},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastHeartbeatTime": now()}],
    })
}
