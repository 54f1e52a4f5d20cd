//! Blocking reads and writes in one namespace. Each panics if the API server refuses, unless it
//! returns a [`Reply`].

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::barrier::is_probe;
use crate::client::{APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH};
use crate::kind::{CLUSTER, EVENT, Kind, NAMESPACE, POD, SERVICE_ACCOUNT};
use crate::runtime::block_on;
use crate::wait::{PATIENCE, PATIENCE_WITH_RAY};
use crate::{Client, ControlPlane, Object, Reply, manifest};

/// What becomes of a deleted object's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cascade {
    /// They are collected after the object is gone.
    Background,
    /// The object stays until they are gone.
    Foreground,
    /// They stay.
    Orphan,
}

/// The API server, as seen from one namespace.
#[derive(Clone)]
pub struct Api {
    pub(crate) client: Client,
    namespace: String,
    /// How long the `until` methods wait.
    pub(crate) patience: Duration,
}

impl Api {
    /// Creates the namespace, and waits until it admits pods.
    pub fn create_namespace(plane: &ControlPlane, namespace: &str) -> Self {
        let api = Self::new(plane).within(namespace);
        api.apply(&manifest::object(NAMESPACE, namespace, json!({})));
        // The controller-manager takes a moment to make it.
        api.until(SERVICE_ACCOUNT, "default", "exist", |_| true);
        api
    }

    pub(crate) fn new(plane: &ControlPlane) -> Self {
        let patience = if plane.has_node() { PATIENCE_WITH_RAY } else { PATIENCE };
        Self { client: plane.client(), namespace: "default".into(), patience }
    }

    /// The same, as seen from another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// A new token for a ServiceAccount.
    pub(crate) fn token(&self, account: &str) -> String {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let reply = self.send(Method::POST, SERVICE_ACCOUNT, &format!("/{account}/token"), Some((JSON, &request)));
        accepted(reply).text("/status/token").into()
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Creates or updates an object by server-side apply. An unknown field is an error.
    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> Value {
        accepted(self.try_apply(manifest))
    }

    /// As [`Self::apply`], for a manifest that may be refused.
    pub fn try_apply(&self, manifest: &Value) -> Reply {
        let tail = format!("/{}?fieldManager=e2e&force=true&fieldValidation=Strict", manifest.name());
        self.send(Method::PATCH, Kind::of(manifest), &tail, Some((APPLY_PATCH, manifest)))
    }

    /// An object that must exist.
    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        accepted(self.send(Method::GET, kind, &format!("/{name}"), None))
    }

    /// An object, if it exists.
    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        let reply = self.send(Method::GET, kind, &format!("/{name}"), None);
        (reply.code != 404).then(|| accepted(reply))
    }

    /// Every object of a kind, by name, less the probes of [`crate::Scenario::settle`].
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.list_with_probes(kind).into_iter().filter(|object| !is_probe(object.name())).collect()
    }

    pub(crate) fn list_with_probes(&self, kind: Kind) -> Vec<Value> {
        serde_json::from_value(accepted(self.send(Method::GET, kind, "", None))["items"].take()).unwrap()
    }

    /// The one object of a kind.
    #[track_caller]
    pub fn only(&self, kind: Kind) -> Value {
        let mut objects = self.list(kind);
        assert_eq!(objects.len(), 1, "expected one {kind}:{}", crate::object::summaries(&objects));
        objects.remove(0)
    }

    /// The objects of a kind that `owner` controls.
    pub fn children(&self, kind: Kind, owner: &Value) -> Vec<Value> {
        self.list(kind).into_iter().filter(|child| child.owner() == Some(owner.uid())).collect()
    }

    /// The pods whose `ray.io/node-type` is `head` or `worker`.
    pub fn pods(&self, node_type: &str) -> Vec<Value> {
        self.list(POD).into_iter().filter(|pod| pod.label("ray.io/node-type") == Some(node_type)).collect()
    }

    /// The events about an object.
    pub fn events(&self, object: &Value) -> Vec<Value> {
        self.list(EVENT).into_iter().filter(|event| event["involvedObject"]["uid"] == object.uid()).collect()
    }

    /// Edits an object by merge patch.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        accepted(self.send(Method::PATCH, kind, &format!("/{name}"), Some((MERGE_PATCH, patch))))
    }

    /// Edits an object's status by merge patch.
    #[track_caller]
    pub fn patch_status(&self, kind: Kind, name: &str, status: &Value) -> Value {
        let patch = json!({"status": status});
        accepted(self.send(Method::PATCH, kind, &format!("/{name}/status"), Some((MERGE_PATCH, &patch))))
    }

    /// Sets `spec.replicas`, or the replicas of a RayCluster's first worker group.
    #[track_caller]
    pub fn scale(&self, kind: Kind, name: &str, replicas: i64) {
        let path = if kind == CLUSTER { "/spec/workerGroupSpecs/0/replicas" } else { "/spec/replicas" };
        self.set(kind, name, path, replicas);
    }

    /// Sets the field at a JSON pointer.
    #[track_caller]
    pub fn set(&self, kind: Kind, name: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let patch = json!([{"op": "add", "path": pointer, "value": value.into()}]);
        accepted(self.send(Method::PATCH, kind, &format!("/{name}"), Some((JSON_PATCH, &patch))))
    }

    /// What the API server would answer to the object's creation.
    pub fn dry_run(&self, manifest: &Value) -> Reply {
        self.send(Method::POST, Kind::of(manifest), "?dryRun=All", Some((JSON, manifest)))
    }

    /// Asks for an object's deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str, cascade: Cascade) {
        let options = json!({"propagationPolicy": format!("{cascade:?}")});
        accepted(self.send(Method::DELETE, kind, &format!("/{name}"), Some((JSON, &options))));
    }

    fn send(&self, method: Method, kind: Kind, tail: &str, body: Option<(&str, &Value)>) -> Reply {
        let path = kind.path(Some(&self.namespace)) + tail;
        block_on(self.client.send(method.clone(), &path, body))
            .unwrap_or_else(|error| panic!("{method} {path}: {error:#}"))
    }
}

#[track_caller]
fn accepted(reply: Reply) -> Value {
    match reply.accepted() {
        Ok(object) => object,
        Err(error) => panic!("the API server refused: {error}"),
    }
}
