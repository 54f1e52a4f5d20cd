//! Whether a cluster can be run as it asks to be.

use ray_api::cluster::{AuthMode, AutoscalerVersion, ClusterSpec, StorageBackend};
use ray_api::conditions::Cause;
use ray_api::limits::{self, MAX_SPEC_BYTES};
use ray_api::{keys, validate, warnings};
use ray_kit::gang::GANG_ENABLED;
use reconcile_kit::Event;

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::ClusterController;
use crate::observed::{HeadService, Route};
use crate::pod::Blueprint;

/// The reason of the condition and the event for a refused spec.
pub(super) const INVALID_SPEC: &str = "InvalidRayClusterSpec";
pub(super) const INVALID_METADATA: &str = "InvalidRayClusterMetadata";
pub(super) const UNSUPPORTED: &str = "UnsupportedFeature";

/// Why a cluster is refused.
pub(super) struct ValidationError {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

pub(super) fn check<'a>(
    controller: &'a ClusterController,
    snapshot: &'a Snapshot<'_>,
) -> Result<Blueprint<'a>, ValidationError> {
    let refuse = |reason, problem: &dyn std::fmt::Display| ValidationError { reason, message: problem.to_string() };
    validate::cluster_name(&snapshot.meta.name).map_err(|invalid| refuse(INVALID_METADATA, &invalid))?;
    let spec = snapshot.spec.as_ref().map_err(|problem| refuse(INVALID_SPEC, problem))?;
    snapshot.settings.limits.cluster(spec).map_err(|over| refuse(INVALID_SPEC, &over))?;
    limits::size("spec", snapshot.cluster.spec_bytes, MAX_SPEC_BYTES).map_err(|over| refuse(INVALID_SPEC, &over))?;
    if let Some((field, feature)) = unsupported(spec, snapshot) {
        return Err(refuse(UNSUPPORTED, &format!("{field}: {feature} is not supported; remove it, or use KubeRay")));
    }
    if spec.head_group_spec.enable_ingress && snapshot.cache.is_installed::<Route>() {
        let problem = "spec.headGroupSpec.enableIngress: OpenShift Routes are not supported; remove it, or give the \
                       controller USE_INGRESS_ON_OPENSHIFT=true for an Ingress";
        return Err(refuse(UNSUPPORTED, &problem));
    }
    let suspended = spec.worker_group_specs.iter().position(|group| group.suspend);
    if !snapshot.settings.gates.deletion_policy
        && let Some(index) = suspended
    {
        let problem = "needs the feature gate RayJobDeletionPolicy; switch that on, or remove it";
        return Err(refuse(INVALID_SPEC, &format!("spec.workerGroupSpecs[{index}].suspend: {problem}")));
    }
    let cluster = validate::cluster(spec, &snapshot.cluster.labels, &snapshot.cluster.annotations);
    let cluster = cluster.map_err(|invalid| refuse(INVALID_SPEC, &invalid))?;
    let services = snapshot.cache.controlled::<HeadService>(snapshot.meta).into_iter();
    let mut heads =
        services.filter(|service| service.labels.unpack().get(keys::NODE_TYPE).is_some_and(|kind| kind == keys::HEAD));
    Ok(Blueprint {
        controller,
        meta: snapshot.meta,
        cluster,
        service: heads.next().map(|service| service.meta.name.to_string()),
    })
}

/// The features that KubeRay ships switched off. A cluster must never run without a protection that it asked for.
fn unsupported(spec: &ClusterSpec, snapshot: &Snapshot<'_>) -> Option<(&'static str, &'static str)> {
    let backend = spec.gcs_fault_tolerance_options.as_ref().and_then(|options| options.backend);
    let gang = snapshot.cluster.labels.get(GANG_ENABLED).is_some_and(|value| value == "true");
    let features = [
        (spec.network_policy.is_some(), "spec.networkPolicy", "NetworkPolicy"),
        (spec.tls_options.enabled, "spec.tlsOptions.enabled", "mTLS"),
        (spec.history_server_options.is_some(), "spec.historyServerOptions", "the history collector"),
        (backend == Some(StorageBackend::Rocksdb), "spec.gcsFaultToleranceOptions.backend", "RocksDB"),
        (
            gang && snapshot.settings.gates.workload_scheduling && snapshot.settings.scheduler.is_none(),
            "metadata.labels[ray.io/gang-scheduling-enabled]",
            "KubernetesWAS",
        ),
    ];
    features.into_iter().find_map(|(asked, field, feature)| asked.then_some((field, feature)))
}

/// Events for the likely mistakes in a spec that is new or has been edited.
pub(super) fn warning_events(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>) -> Vec<Event> {
    if snapshot.status.observed_generation == snapshot.meta.generation {
        return Vec::new();
    }
    let mut found = warnings::cluster(&blueprint.cluster);
    found.retain(|warning| warning.reason != warnings::UNREADY_HEAD_NOT_PUBLISHED_BY_KUBERAY);
    found.iter().map(|warning| Event::warning(warning.reason, warning.to_string())).collect()
}

/// Notes what is valid, and yet does not do what it seems to.
pub(super) fn note_ignored_settings(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let spec = blueprint.cluster.spec;
    if spec.auth_options.as_ref().is_some_and(|auth| auth.mode.is_none()) {
        let message = "spec.authOptions.mode is not set, so requests need no token; set it to token or disabled";
        draft.ignored.push(Cause::new("AuthModeNotSet", message));
    }
    let is_open = snapshot
        .head()
        .is_some_and(|pod| !pod.meta.is_terminating() && pod.head.as_ref().is_some_and(|head| !head.asks_for_token));
    if is_open && spec.auth_options.as_ref().is_some_and(|auth| auth.mode == Some(AuthMode::Token)) {
        let message = "the head predates spec.authOptions, so requests need no token; suspend and resume the cluster";
        draft.ignored.push(Cause::new("AuthNotInEffect", message));
    }
    let v1 = spec.enable_in_tree_autoscaling && spec.autoscaler_version() == Some(AutoscalerVersion::V1);
    let restarts =
        blueprint.cluster.workers.iter().find(|group| !matches!(&*group.rest.spec.restart_policy, "" | "Never"));
    if v1 && let Some(group) = restarts {
        let path = group.path;
        let message =
            format!("{path}.template.spec.restartPolicy can restart workers that the autoscaler stops; use Never");
        draft.ignored.push(Cause::new("WorkersMayRestart", message));
    }
}
