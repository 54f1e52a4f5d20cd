//! Checks one object, first as the API server would and then as its controller would.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_cel::{ErrorKind, Validator};
use ray_api::limits::{self, Limits, MAX_SPEC_BYTES};
use ray_api::validate::{self, Invalid};
use ray_api::warnings::{self, Warning};
use ray_api::{RayCluster, RayClusterFleet, RayClusterReplicaSet, RayCronJob, RayJob, RayService, crd};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{metadata, schema};
use crate::api::decode;

pub(super) struct Checker {
    crds: [Value; 6],
    metadata: Value,
    validator: Validator,
    limits: Limits,
}

/// What was found in one object.
#[derive(Default)]
pub(super) struct Verdict {
    /// What `kubectl apply` would refuse.
    pub(super) problems: Vec<Invalid>,
    /// What it would accept, although it is a mistake.
    pub(super) warnings: Vec<Invalid>,
}

/// What the CRD's CEL rules say of an object.
#[derive(Default)]
struct CrdRules {
    broken: Vec<Invalid>,
    /// Fields with a rule that the library cannot evaluate, as it lacks CEL's `type()`. The controller's verdict counts.
    undecided_fields: Vec<String>,
}

impl Checker {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            crds: [crd::fleet(), crd::replica_set(), crd::cluster(), crd::job(), crd::cron_job(), crd::service()],
            metadata: metadata::schema(),
            validator: Validator::new(),
            limits,
        }
    }

    /// None for an object of another kind.
    pub(super) fn check(&self, object: &Value) -> Option<Verdict> {
        let refuse = |field, problem: String| {
            Some(Verdict { problems: vec![Invalid::new(field, problem)], warnings: Vec::new() })
        };
        let Some(kind) = object["kind"].as_str() else {
            return refuse("kind", "is missing; a manifest has an apiVersion, a kind and metadata".into());
        };
        if !kind.is_ascii() {
            return refuse("kind", "has characters that no kind can have; type it again in ASCII letters".into());
        }
        let (group, version) = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default();
        let kind_of = |crd: &Value| crd["spec"]["names"]["kind"].as_str().unwrap_or_default().to_owned();
        let Some(crd) = self.crds.iter().find(|crd| kind_of(crd) == kind) else {
            let ours = self.crds.iter().filter(|crd| crd["spec"]["group"] == group).map(kind_of);
            return refuse("kind", format!("is unknown; write {}", schema::nearest(kind, ours)?));
        };
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array()?;
        let served = versions.iter().find(|served| spec["group"] == group && served["name"] == version);
        let Some(served) = served else {
            let [group, version] = [&spec["group"], &versions[0]["name"]].map(|it| it.as_str().unwrap_or_default());
            return refuse("apiVersion", format!("is not that of a {kind}; write {group}/{version}"));
        };
        let mut verdict = self.check_version(kind, served, object);
        if verdict.problems.is_empty() && served["name"] != versions[0]["name"] {
            // The schema of a deprecated version leaves the pods unchecked.
            let current = self.check_version(kind, &versions[0], object);
            verdict.warnings = [current.problems, current.warnings].concat();
        }
        Some(verdict)
    }

    fn check_version(&self, kind: &str, version: &Value, object: &Value) -> Verdict {
        let mut schema = version["schema"]["openAPIV3Schema"].clone();
        schema["properties"]["metadata"] = self.metadata.clone();
        let (mut object, mut verdict) = (object.clone(), Verdict::default());
        // The API server drops a status from a manifest, and minds only the names of its fields.
        if let Some(status) = object.as_object_mut().and_then(|fields| fields.remove("status")) {
            schema::check_field_names(&schema["properties"]["status"], &status, "status", &mut verdict);
        }
        schema::check(&schema, &mut object, "", &mut verdict);
        if verdict.problems.is_empty() {
            verdict.problems.extend(metadata::check(&object["metadata"]).err());
        }
        if !verdict.problems.is_empty() {
            return verdict;
        }
        let crd_rules = self.crd_rules(&schema, &object);
        match controller_rules(kind, &object, self.limits) {
            Ok(warnings) => {
                verdict.problems = crd_rules.broken;
                verdict.warnings.extend(warnings.into_iter().map(|it| Invalid::new(it.field, it.problem)));
            }
            // The controller repeats the CRD's rules, and names the field more exactly.
            Err(refusal) if !crd_rules.broken.is_empty() || crd_rules.undecided_fields.contains(&refusal.field) => {
                verdict.problems.push(refusal);
            }
            Err(Invalid { field, problem }) => {
                let problem = format!("{problem} (kubectl applies this, and the controller then refuses it)");
                verdict.warnings.push(Invalid::new(field, problem));
            }
        }
        verdict
    }

    fn crd_rules(&self, schema: &Value, object: &Value) -> CrdRules {
        let mut rules = CrdRules::default();
        let Err(errors) = self.validator.validate(schema, object, None) else { return rules };
        for error in errors.into_vec() {
            if error.kind == ErrorKind::ValidationFailure {
                rules.broken.push(Invalid::new(error.field_path, error.message));
            } else {
                rules.undecided_fields.push(error.field_path);
            }
        }
        rules
    }
}

fn controller_rules(kind: &str, object: &Value, limits: Limits) -> Result<Vec<Warning>, Invalid> {
    let metadata: ObjectMeta = typed(&object["metadata"], "metadata")?;
    let (labels, annotations) = (metadata.labels.unwrap_or_default(), metadata.annotations.unwrap_or_default());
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
        "RayJob" => {
            metadata.name.iter().try_for_each(|name| validate::job_name(name))?;
            let spec = typed::<RayJob>(object, "spec")?.spec;
            validate::job(&spec, &labels, &annotations, limits)?;
            Ok(warnings::job(&spec, &annotations))
        }
        "RayCronJob" => {
            metadata.name.iter().try_for_each(|name| validate::cron_job_name(name))?;
            let (_, template) = validate::cron_job(&typed::<RayCronJob>(object, "spec")?.spec, limits)?;
            Ok(warnings::cron_job(&template))
        }
        "RayService" => {
            metadata.name.iter().try_for_each(|name| validate::service_name(name))?;
            let spec = typed::<RayService>(object, "spec")?.spec;
            Ok(warnings::service(&validate::service(&spec, &labels, &annotations, limits)?, &annotations))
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
