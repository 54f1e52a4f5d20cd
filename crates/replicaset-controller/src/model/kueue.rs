//! What the cache keeps of Kueue's objects.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use ray_api::conditions::Cause;
use reconcile_kit::{Kind, Projection, RawObject, Source, conditions};
use serde::Deserialize;

const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";

/// Kueue's record of one cluster, or of any other job. The job controls it.
#[derive(Debug)]
pub struct Workload {
    /// The name of its LocalQueue.
    pub(crate) queue: Box<str>,
    pub(crate) priority: i32,
    pub(crate) admission: Admission,
    /// Set from an eviction until it has quota again.
    pub(crate) eviction: Option<Box<Eviction>>,
}

#[derive(Debug)]
pub(crate) enum Admission {
    /// It has no quota. With Kueue's message, which is empty until Kueue has tried to admit it. Kueue does not try while
    /// it remembers that one of the same shape did not fit.
    Pending(Box<str>),
    /// It has quota, and waits for the admission checks that this describes.
    Reserved(Box<str>),
    Admitted {
        cluster_queue: Box<str>,
    },
    /// It is not considered until someone sets `spec.active`.
    Deactivated,
    Finished,
}

#[derive(Debug)]
pub(crate) struct Eviction {
    /// In Kueue's words.
    pub(crate) cause: Cause,
    pub(crate) time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    queue_name: String,
    priority: i32,
    active: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    conditions: Vec<Condition>,
    admission: InClusterQueue,
    admission_checks: Vec<AdmissionCheck>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InClusterQueue {
    cluster_queue: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AdmissionCheck {
    name: String,
    state: String,
    message: String,
}

impl Projection for Workload {
    const SOURCE: Source = Kind { api_version: API_VERSION, name: "Workload", plural: "workloads" }.all();

    fn project(raw: RawObject) -> Self {
        let (spec, status) = (raw.spec::<WorkloadSpec>().unwrap_or_default(), raw.status::<WorkloadStatus>());
        let evicted = conditions::holding(&status.conditions, "Evicted");
        Self {
            admission: admission(&spec, &status),
            eviction: evicted.map(|it| Box::new(Eviction { cause: it.into(), time: it.last_transition_time.0 })),
            queue: spec.queue_name.into(),
            priority: spec.priority,
        }
    }
}

fn admission(spec: &WorkloadSpec, status: &WorkloadStatus) -> Admission {
    let holds = |kind| conditions::holds(&status.conditions, kind);
    if holds("Finished") {
        return Admission::Finished;
    }
    if spec.active == Some(false) {
        return Admission::Deactivated;
    }
    if holds("Admitted") {
        return Admission::Admitted { cluster_queue: status.admission.cluster_queue.as_str().into() };
    }
    if holds("QuotaReserved") {
        let open = status.admission_checks.iter().filter(|check| check.state != "Ready");
        let checks: Vec<_> = open.map(|check| format!("{} is {} {}", check.name, check.state, check.message)).collect();
        return Admission::Reserved(checks.join("; ").trim_end().into());
    }
    let why = conditions::find(&status.conditions, "QuotaReserved").map_or("", |it| &it.message);
    // With its gate UnadmittedWorkloadsObservability, Kueue says that it has not tried.
    Admission::Pending(if why.starts_with("Bypassed scheduling evaluation") { "" } else { why }.into())
}

impl Workload {
    /// Whether it waits, and Kueue has not said why.
    pub(crate) fn has_no_pending_reason(&self) -> bool {
        matches!(&self.admission, Admission::Pending(why) if why.is_empty())
    }
}

/// A namespace's way into a ClusterQueue, which has the quota.
#[derive(Debug)]
pub struct LocalQueue {
    pub(crate) cluster_queue: Box<str>,
}

impl Projection for LocalQueue {
    const SOURCE: Source = Kind { api_version: API_VERSION, name: "LocalQueue", plural: "localqueues" }.all();

    fn project(raw: RawObject) -> Self {
        Self { cluster_queue: raw.spec::<InClusterQueue>().unwrap_or_default().cluster_queue.into() }
    }
}
