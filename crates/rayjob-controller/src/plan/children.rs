//! The cluster and the submitter's Job of an attempt. Each is None only for a spec that validation refuses.

use ray_api::cluster::ClusterSpec;
use ray_api::job::{self, SubmissionMode};
use ray_api::pod::PodTemplate;
use ray_api::{StringMap, annotations, keys, validate};
use ray_kit::cluster::{head_container, named_port};
use ray_kit::scheduler::Scheduler;
use ray_kit::{auth, gang, origin};
use reconcile_kit::{Cached, NewObject, Projection};
use serde_json::{Value, json};

use super::snapshot::Snapshot;
use crate::model::{Cluster, Submitter};
use crate::submitter::{self, Destination, Flow};

const DEFAULT_DASHBOARD_PORT: i32 = 8265;
/// The submitter's name among the groups of a gang.
const SUBMITTER_GROUP: &str = "submittergroup";

pub(super) fn cluster(snapshot: &Snapshot<'_>) -> Option<NewObject> {
    let given = snapshot.spec.ray_cluster_spec.as_ref()?;
    let (mut spec, typed) = (given.to_value().ok()?, given.view().ok()?);
    if snapshot.spec.submission_mode == SubmissionMode::Sidecar {
        add_sidecar(&mut spec, &typed, snapshot)?;
    }
    let name = snapshot.stored.ray_cluster_name.clone();
    let cluster = NewObject::new(Cluster::SOURCE, name, cluster_labels(snapshot), json!({"spec": spec}));
    Some(NewObject { annotations: cluster_annotations(snapshot, &typed), ..cluster })
}

pub(super) fn cluster_labels(snapshot: &Snapshot<'_>) -> StringMap {
    let mut labels = snapshot.job.labels.clone();
    labels.extend(origin::labels("RayJob", &snapshot.meta.name));
    labels.insert(job::SUBMISSION_MODE.into(), snapshot.spec.submission_mode.as_str().into());
    labels
}

/// The RayJob's annotations, without the controller's own.
pub(super) fn copied_annotations(snapshot: &Snapshot<'_>) -> StringMap {
    let mut copied = annotations::for_new_object(snapshot.job.annotations.clone());
    copied.retain(|key, _| ![job::PINNED_SESSION, job::ATTEMPT_DURATIONS].contains(&key.as_str()));
    copied
}

fn cluster_annotations(snapshot: &Snapshot<'_>, spec: &ClusterSpec) -> StringMap {
    let mut annotations = copied_annotations(snapshot);
    let mode = snapshot.spec.submission_mode;
    if mode == SubmissionMode::Sidecar {
        // A new head would submit the job again.
        annotations.insert(keys::NO_HEAD_RESTART.into(), "true".into());
    }
    if mode == SubmissionMode::K8sJob
        && snapshot.settings.scheduler == Some(Scheduler::YuniKorn)
        && let Ok(cluster) = validate::cluster(spec, &snapshot.job.labels, &snapshot.job.annotations)
    {
        let submitter = submitter::template(snapshot.spec, &cluster.head.ray.image);
        annotations.extend(gang::task_groups_with(&cluster, SUBMITTER_GROUP, &submitter.spec));
    }
    annotations
}

fn add_sidecar(spec: &mut Value, typed: &ClusterSpec, snapshot: &Snapshot<'_>) -> Option<()> {
    let (head, settings) = (head_container(typed)?, snapshot.settings);
    let mut sidecar = submitter::default_container(&head.image);
    let mut flow = Flow::Once;
    if settings.gates.sidecar_restart {
        sidecar.other.insert("restartPolicy".into(), "OnFailure".into());
        // The Ray container beside it is never restarted.
        flow = Flow::Repeatable { session: "" };
    }
    let destination = Destination {
        address: &format!("127.0.0.1:{}", named_port(&head, "dashboard").unwrap_or(DEFAULT_DASHBOARD_PORT)),
        dashboard_url: "",
        job_id: &snapshot.stored.job_id,
        token_secret: auth::token_secret(&snapshot.stored.ray_cluster_name, typed),
        flow,
        login_shell: settings.login_shell,
    };
    submitter::configure(&mut sidecar, snapshot.spec, &destination);
    let pod = spec.pointer_mut("/headGroupSpec/template/spec")?;
    pod.get_mut("containers")?.as_array_mut()?.push(json!(sidecar));
    pod["restartPolicy"] = "Never".into();
    Some(())
}

/// `session` is that of the cluster's head now.
pub(super) fn submitter(
    snapshot: &Snapshot<'_>,
    cluster: &Cached<Cluster>,
    url: &str,
    session: &str,
) -> Option<NewObject> {
    let (cluster_spec, cluster_name) = (cluster.state.spec()?, &cluster.meta.name);
    let mut template = submitter::template(snapshot.spec, &head_container(&cluster_spec)?.image);
    let destination = Destination {
        address: url,
        dashboard_url: url,
        job_id: &snapshot.stored.job_id,
        token_secret: auth::token_secret(cluster_name, &cluster_spec),
        flow: Flow::Repeatable { session },
        login_shell: snapshot.settings.login_shell,
    };
    submitter::configure(template.spec.containers.first_mut()?, snapshot.spec, &destination);
    if template.spec.restart_policy.is_empty() {
        // A Job refuses the default of a pod, which is Always.
        template.spec.restart_policy = "Never".into();
    }
    let mut labels = origin::labels("RayJob", &snapshot.meta.name);
    labels.insert(keys::CREATED_BY.into(), "kuberay-operator".into());
    template.metadata.labels.extend(labels.clone());
    join_gang(&mut template, snapshot, &cluster_spec);

    let spec = json!({"backoffLimit": snapshot.spec.submitter_backoff_limit(), "template": template});
    let object = NewObject::new(Submitter::SOURCE, snapshot.meta.name.to_string(), labels, json!({"spec": spec}));
    Some(NewObject { annotations: StringMap::from([(job::TARGET_CLUSTER.into(), cluster_name.to_string())]), ..object })
}

fn join_gang(template: &mut PodTemplate, snapshot: &Snapshot<'_>, spec: &ClusterSpec) {
    let Some(scheduler) = snapshot.settings.scheduler else { return };
    let (labels, annotations) = (cluster_labels(snapshot), cluster_annotations(snapshot, spec));
    if let Ok(cluster) = validate::cluster(spec, &labels, &annotations) {
        gang::mark(scheduler, &snapshot.meta.name, &cluster, SUBMITTER_GROUP, template);
    }
}
