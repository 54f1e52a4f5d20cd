//! Warnings about specs that are valid, and that will probably not do what their author meant.
//!
//! They rest on guesses about images and shell scripts, so nothing is ever refused for one. `kubectl rayfleet check`
//! prints them, and the controllers record them as events.

mod command;
mod disruption;
mod entrypoint;
mod kueue;
mod params;
mod probes;
mod serve;
mod sidecar;

use std::fmt;

use crate::fleet::FleetSpec;
use crate::invalid::spec_at;
use crate::job::JobSpec;
use crate::start_params::Reader;
use crate::template::ClusterTemplate;
use crate::validate::{self, CheckedCluster, CheckedService};
use crate::{StringMap, keys};

pub use probes::UNREADY_HEAD_NOT_PUBLISHED_BY_KUBERAY;

/// A likely mistake in a spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The reason of its event.
    pub reason: &'static str,
    /// The field's path from the top of the object.
    pub field: String,
    /// What will happen, and how to fix it.
    pub problem: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.problem)
    }
}

/// The warnings about a RayCluster.
pub fn cluster(cluster: &CheckedCluster<'_>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for group in cluster.groups() {
        warnings.extend(sidecar::listed_first(group));
        warnings.extend(command::server_without_ray(cluster, group));
        warnings.extend(command::ray_blocks_server(cluster, group));
        warnings.extend(command::start_command_without_eval(group));
        warnings.extend(params::resources_unreadable_to_autoscaler(cluster, group));
        warnings.extend(params::malformed(group));
        warnings.extend(params::variable_in_plain_json(group, Reader::of(&group.ray, cluster.keeps_command(group))));
    }
    warnings.extend(probes::unready_head_not_published(cluster));
    warnings
}

/// The warnings about the template of a fleet or ReplicaSet. An invalid template has none.
pub fn template(template: &ClusterTemplate) -> Vec<Warning> {
    in_template(template, cluster)
}

/// The warnings about a fleet that has these labels.
pub fn fleet(spec: &FleetSpec, labels: &StringMap) -> Vec<Warning> {
    let has_metrics_port = spec.serving.as_ref().is_some_and(|serving| serving.metrics_port.is_some());
    let mut warnings = in_template(&spec.template, |checked| {
        let mut warnings = cluster(checked);
        if !has_metrics_port {
            warnings.extend(probes::no_serving_probe(checked, labels.contains_key(keys::MODEL_NAME)));
        }
        warnings
    });
    warnings.extend(disruption::ineffective(spec));
    warnings.extend(kueue::overridden_labels(spec, labels));
    warnings
}

/// The warnings about a RayJob that has these annotations.
pub fn job(spec: &JobSpec, annotations: &StringMap) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Some(Ok(cluster_spec)) = spec.ray_cluster_spec.as_ref().map(|spec| spec.view())
        && let Ok(checked) = validate::cluster(&cluster_spec, &StringMap::new(), annotations)
    {
        warnings = at(cluster(&checked), "spec.rayClusterSpec");
    }
    warnings.extend(entrypoint::mistakes(spec));
    warnings
}

/// The warnings about the template of a RayCronJob.
pub fn cron_job(template: &JobSpec) -> Vec<Warning> {
    at(job(template, &StringMap::new()), "spec.jobTemplate")
}

/// The warnings about a RayService that has these annotations.
pub fn service(service: &CheckedService<'_>, annotations: &StringMap) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Ok(checked) = validate::cluster(&service.cluster, &StringMap::new(), annotations) {
        warnings = at(cluster(&checked), "spec.rayClusterConfig");
        warnings.extend(serve::dropped_ports(service, &checked));
    }
    warnings.extend(serve::no_pod_takes_requests(service));
    warnings
}

/// The warnings, for a spec that is the field `path` of another.
fn at(warnings: Vec<Warning>, path: &str) -> Vec<Warning> {
    warnings.into_iter().map(|warning| Warning { field: spec_at(&warning.field, path), ..warning }).collect()
}

fn in_template(template: &ClusterTemplate, find: impl Fn(&CheckedCluster<'_>) -> Vec<Warning>) -> Vec<Warning> {
    let Some(Ok(spec)) = template.spec.as_ref().map(|spec| spec.view()) else { return Vec::new() };
    let Ok(checked) = validate::cluster(&spec, &template.metadata.labels, &template.metadata.annotations) else {
        return Vec::new();
    };
    at(find(&checked), "spec.template.spec")
}
