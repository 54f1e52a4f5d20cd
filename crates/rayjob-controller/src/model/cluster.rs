//! A RayCluster and its pods.

use ray_api::RayCluster;
use ray_api::cluster::{ClusterStatus, STATE_READY};
use ray_api::job::{SUBMISSION_MODE, SubmissionMode};
use ray_api::pod::Role;
use ray_kit::cluster::{ClusterState, RayPod};
use reconcile_kit::{Kind, Projection, RawObject, Source};

use super::submitter::Sidecar;

/// A RayCluster. Any of them may be selected by a job.
#[derive(Debug)]
pub struct Cluster {
    pub(crate) state: ClusterState,
    /// The mode of the job that made it, at that time.
    pub(crate) submission_mode: Option<SubmissionMode>,
    /// Whether all its pods have been ready.
    pub(crate) has_been_ready: bool,
}

impl Projection for Cluster {
    const SOURCE: Source = Kind::of::<RayCluster>().all();

    fn project(raw: RawObject) -> Self {
        let status = raw.status::<ClusterStatus>();
        Self {
            state: ClusterState::new(&raw, &status),
            submission_mode: raw.metadata.labels.get(SUBMISSION_MODE).and_then(|mode| SubmissionMode::parse(mode)),
            has_been_ready: status.state == STATE_READY,
        }
    }
}

/// A pod with a cluster's label.
#[derive(Debug)]
pub struct ClusterPod {
    pub(crate) ray: RayPod,
    /// The container that submits the job, in a head in SidecarMode.
    pub(crate) sidecar: Option<Box<Sidecar>>,
}

impl AsRef<RayPod> for ClusterPod {
    fn as_ref(&self) -> &RayPod {
        &self.ray
    }
}

impl Projection for ClusterPod {
    const SOURCE: Source = RayPod::SOURCE;

    fn project(raw: RawObject) -> Self {
        let ray = RayPod::new(&raw);
        Self { sidecar: if ray.role == Role::Head { Sidecar::in_pod(&raw).map(Box::new) } else { None }, ray }
    }
}
