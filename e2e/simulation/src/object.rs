//! One version of a stored object.

use std::cell::OnceCell;
use std::rc::Rc;

use reconcile_kit::{RawMeta, RawObject};
use serde_json::Value;

use crate::api::FOREGROUND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Fleet,
    Set,
    Cluster,
    Pod,
    Service,
    Budget,
    Node,
    Workload,
    LocalQueue,
    RayJob,
    Job,
    RayService,
    Gateway,
    Route,
    Account,
    Role,
    Binding,
}

impl Kind {
    pub const ALL: [Self; 17] = [
        Self::Fleet,
        Self::Set,
        Self::Cluster,
        Self::Pod,
        Self::Service,
        Self::Budget,
        Self::Node,
        Self::Workload,
        Self::LocalQueue,
        Self::RayJob,
        Self::Job,
        Self::RayService,
        Self::Gateway,
        Self::Route,
        Self::Account,
        Self::Role,
        Self::Binding,
    ];

    /// None for a kind of which the simulation has no objects.
    pub fn of(kind: reconcile_kit::Kind) -> Option<Self> {
        let plurals = [
            "rayclusterfleets",
            "rayclusterreplicasets",
            "rayclusters",
            "pods",
            "services",
            "poddisruptionbudgets",
            "nodes",
            "workloads",
            "localqueues",
            "rayjobs",
            "jobs",
            "rayservices",
            "gateways",
            "httproutes",
            "serviceaccounts",
            "roles",
            "rolebindings",
        ];
        plurals.iter().position(|plural| *plural == kind.plural).map(|at| Self::ALL[at])
    }
}

/// JSON text, parsed only if someone looks.
pub struct Document {
    pub text: String,
    value: OnceCell<Value>,
}

impl Document {
    pub fn new(text: impl ToString) -> Rc<Self> {
        Rc::new(Self { text: text.to_string(), value: OnceCell::new() })
    }

    pub fn value(&self) -> &Value {
        self.value.get_or_init(|| serde_json::from_str(&self.text).unwrap())
    }
}

#[derive(Clone)]
pub struct Object {
    pub kind: Kind,
    pub meta: RawMeta,
    pub spec: Rc<Document>,
    pub status: Rc<Document>,
}

impl Object {
    /// As a watch delivers it.
    pub fn raw(&self) -> RawObject {
        let text = ["{\"spec\":", &self.spec.text, ",\"status\":", &self.status.text, "}"].concat();
        let mut raw: RawObject = serde_json::from_str(&text).unwrap();
        raw.metadata = self.meta.clone();
        raw
    }

    /// As an answer holds it.
    pub fn answer(&self) -> String {
        let RawMeta { uid, resource_version: version, generation, labels, .. } = &self.meta;
        let owners = self.owner().map(|uid| format!(r#"{{"uid":"{uid}","controller":true}}"#)).unwrap_or_default();
        let labels = serde_json::to_string(labels).unwrap();
        format!(
            r#"{{"metadata":{{"name":"{}","uid":"{uid}","resourceVersion":"{version}","generation":{generation},"labels":{labels},"ownerReferences":[{owners}]}}}}"#,
            self.name()
        )
    }

    pub fn name(&self) -> &str {
        &self.meta.name
    }

    pub fn owner(&self) -> Option<&str> {
        self.meta.owner_references.first().map(|owner| &*owner.uid)
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owner() == Some(&owner.meta.uid)
    }

    pub fn is_deleted(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn is_deleted_in_foreground(&self) -> bool {
        self.meta.finalizers.iter().any(|finalizer| finalizer == FOREGROUND)
    }

    pub fn is_draining(&self) -> bool {
        self.meta.annotations.contains_key("rayfleet.dev/draining-since")
    }

    pub fn made_room_for(&self) -> Option<&String> {
        self.meta.annotations.get("rayfleet.dev/made-room-for")
    }

    /// This pod's node, once it has one.
    pub fn node(&self) -> Option<&str> {
        self.spec.text.strip_prefix(r#"{"nodeName":""#)?.split('"').next()
    }

    pub fn is_head(&self) -> bool {
        self.meta.labels.get("ray.io/node-type").is_some_and(|role| role == "head")
    }

    /// Whether this pod is ready.
    pub fn is_ready(&self) -> bool {
        !self.is_deleted() && self.status.text.contains(r#""type":"Ready","status":"True""#)
    }

    /// The image of its first container, or of its template's.
    pub fn image(&self) -> &str {
        self.spec.text.split(r#""image":""#).nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default()
    }

    pub fn replicas(&self) -> usize {
        self.spec.value()["replicas"].as_u64().unwrap() as usize
    }

    pub fn count(&self, field: &str) -> usize {
        self.status.value()[field].as_u64().unwrap_or(0) as usize
    }

    pub fn holds(&self, condition: &str) -> bool {
        let mut conditions = self.status.value()["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == condition && it["status"] == "True")
    }
}
