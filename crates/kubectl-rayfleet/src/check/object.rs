//! Checks one object, first as the API server would and then as its controller would.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ray_api::limits::{self, Limits, MAX_SPEC_BYTES};
use ray_api::validate::{self, Invalid};
use ray_api::warnings::{self, Warning};
use ray_api::{RayCluster, RayClusterFleet, RayClusterReplicaSet, crd, names};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::schema;
use crate::api::decode;

pub(super) struct Checker {
    crds: [Value; 3],
    metadata: Value,
    limits: Limits,
}

/// What was found in one object. An object that has problems is not searched for warnings.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) problems: Vec<Invalid>,
    pub(super) warnings: Vec<Warning>,
}

impl Checker {
    pub(super) fn new(limits: Limits) -> Self {
        Self { crds: [crd::fleet(), crd::replica_set(), crd::cluster()], metadata: metadata_schema(), limits }
    }

    /// None for an object of another kind.
    pub(super) fn check(&self, object: &Value) -> Option<Verdict> {
        let refuse = |field, problem: String| {
            Some(Verdict { problems: vec![Invalid::new(field, problem)], warnings: Vec::new() })
        };
        let Some(kind) = object["kind"].as_str() else {
            return refuse("kind", "is missing; a manifest has an apiVersion, a kind and metadata".into());
        };
        let (group, version) = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default();
        let kind_of = |crd: &Value| crd["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned();
        let Some(crd) = self.crds.iter().find(|crd| kind_of(crd) == kind) else {
            let ours = self.crds.iter().filter(|crd| crd["spec"]["group"] == group).map(kind_of);
            return refuse("kind", format!("is unknown; write {}", schema::nearest(kind, ours)?));
        };
        let (spec, mut object) = (&crd["spec"], object.clone());
        if spec["group"] != group || spec["versions"].as_array()?.iter().all(|served| served["name"] != version) {
            let [group, version] =
                [&spec["group"], &spec["versions"][0]["name"]].map(|it| it.as_str().unwrap_or_default());
            return refuse("apiVersion", format!("is not that of a {kind}; write {group}/{version}"));
        }
        // The API server ignores a status in a manifest.
        object.as_object_mut()?.remove("status");
        let mut schema = spec["versions"][0]["schema"]["openAPIV3Schema"].clone();
        schema["properties"]["metadata"] = self.metadata.clone();
        let mut verdict = Verdict::default();
        schema::check(&schema, &mut object, "", &mut verdict.problems);
        if verdict.problems.is_empty() {
            match name(&object["metadata"]).and_then(|()| rules(kind, &object, self.limits)) {
                Ok(warnings) => verdict.warnings = warnings,
                Err(problem) => verdict.problems.push(problem),
            }
        }
        Some(verdict)
    }
}

fn metadata_schema() -> Value {
    let (text, any) = (json!({"type": "string"}), json!({"x-kubernetes-preserve-unknown-fields": true}));
    let map = json!({"type": "object", "additionalProperties": text});
    let mut properties = json!({
        "name": text, "generateName": text, "namespace": text, "labels": map, "annotations": map,
        "finalizers": {"type": "array", "items": text},
    });
    let servers = "uid resourceVersion generation selfLink creationTimestamp deletionTimestamp \
                   deletionGracePeriodSeconds ownerReferences managedFields";
    servers.split(' ').for_each(|field| properties[field] = any.clone());
    json!({"type": "object", "properties": properties})
}

fn name(metadata: &Value) -> Result<(), Invalid> {
    let problem = match metadata["name"].as_str() {
        None if metadata["generateName"].is_null() => "is missing; give the object a name",
        Some(name) if !names::is_object_name(name) => {
            "is not valid; use at most 253 lower-case letters, digits and inner dashes or dots"
        }
        _ => return Ok(()),
    };
    Err(Invalid::new("metadata.name", problem))
}

fn rules(kind: &str, object: &Value, limits: Limits) -> Result<Vec<Warning>, Invalid> {
    let metadata: ObjectMeta = typed(&object["metadata"], "metadata")?;
    let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
    validate::labels(&labels, "metadata.labels")?;
    match kind {
        "RayClusterFleet" => {
            let spec = typed::<RayClusterFleet>(object, "spec")?.spec;
            validate::fleet(&spec).and(limits.replicas(spec.replicas())).and(limits.template(&spec.template))?;
            Ok(warnings::fleet(&spec, &labels))
        }
        "RayClusterReplicaSet" => {
            let spec = typed::<RayClusterReplicaSet>(object, "spec")?.spec;
            validate::replica_set(&spec).and(limits.replicas(spec.replicas())).and(limits.template(&spec.template))?;
            Ok(warnings::template(&spec.template))
        }
        _ => {
            metadata.name.iter().try_for_each(|name| validate::cluster_name(name))?;
            let spec = typed::<RayCluster>(object, "spec")?.spec;
            let cluster = validate::cluster(&spec, &labels, &annotations)?;
            limits.cluster(&spec)?;
            limits::size("spec", object["spec"].to_string().len(), MAX_SPEC_BYTES)?;
            Ok(warnings::cluster(&cluster))
        }
    }
}

fn typed<T: DeserializeOwned>(value: &Value, field: &str) -> Result<T, Invalid> {
    decode(value).map_err(|error| Invalid::new(field, format!("cannot be read ({error}); correct it")))
}
