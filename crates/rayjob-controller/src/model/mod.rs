//! What the cache keeps of each kind.

mod cluster;
mod submitter;

pub use cluster::{Cluster, ClusterPod};
use ray_api::job::{self, JobSpec, JobStatus};
use ray_api::{StringMap, keys};
pub use ray_kit::cluster::ClusterService;
use ray_kit::gang::{self, GangSpec};
use ray_kit::origin;
use reconcile_kit::{Kind, Projection, RawObject, Source};
use serde::Deserialize;
pub(crate) use submitter::{Progress, Sidecar};
pub use submitter::{Submitter, SubmitterPod};

/// A RayJob.
#[derive(Debug)]
pub struct RayJob {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    pub(crate) finalizers: Vec<String>,
    /// The spec, or why it cannot be read.
    pub(crate) spec: Result<JobSpec, String>,
    pub(crate) status: JobStatus,
}

impl Projection for RayJob {
    const SOURCE: Source = Kind::of::<ray_api::RayJob>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, status, metadata) = (raw.spec(), raw.status(), raw.metadata);
        Self {
            labels: metadata.labels,
            annotations: metadata.annotations,
            finalizers: metadata.finalizers,
            spec,
            status,
        }
    }
}

impl RayJob {
    pub(crate) fn has_our_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == job::FINALIZER)
    }

    /// The seconds that each attempt took that was retried.
    pub(crate) fn attempt_durations(&self) -> Vec<u32> {
        let recorded = self.annotations.get(job::ATTEMPT_DURATIONS).into_iter().flat_map(|list| list.split(','));
        recorded.filter_map(|seconds| seconds.parse().ok()).take(reconcile_kit::length(self.status.failed)).collect()
    }
}

/// The Service that leads to the head of a RayJob's present cluster.
#[derive(Debug)]
pub struct JobService {
    /// The cluster that it selects.
    pub(crate) cluster: Option<Box<str>>,
}

impl Projection for JobService {
    const SOURCE: Source = origin::SERVICES;

    fn project(raw: RawObject) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            selector: StringMap,
        }
        Self { cluster: raw.spec::<Spec>().unwrap_or_default().selector.remove(keys::CLUSTER).map(Into::into) }
    }
}

/// Volcano's gang.
#[derive(Debug)]
pub struct PodGroup(pub(crate) GangSpec);

impl Projection for PodGroup {
    const SOURCE: Source = gang::VOLCANO_GROUP;

    fn project(raw: RawObject) -> Self {
        Self(raw.spec().unwrap_or_default())
    }
}
