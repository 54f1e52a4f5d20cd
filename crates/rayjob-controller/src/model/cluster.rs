//! A RayCluster, its pods and its head Service.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ray_api::cluster::{ClusterSpec, ClusterStatus, STATE_READY};
use ray_api::conditions::Cause;
use ray_api::job::{SUBMISSION_MODE, SubmissionMode};
use ray_api::pod::{PodSpecView, PodState, Role};
use ray_api::shared::Shared;
use ray_api::{RayCluster, keys};
use reconcile_kit::{Kind, Projection, RawObject, Source};
use serde::Deserialize;

use super::submitter::Sidecar;

/// A RayCluster. Any of them may be selected by a job.
#[derive(Debug)]
pub struct Cluster {
    spec: Option<Shared<ClusterSpec>>,
    pub(crate) status: Option<Shared<ClusterStatus>>,
    /// The mode of the job that made it, at that time.
    pub(crate) submission_mode: Option<SubmissionMode>,
    /// Whether all its pods have been ready.
    pub(crate) has_been_ready: bool,
    /// What its operator says is wrong, beyond what the pods show.
    pub(crate) operator_error: Option<Box<Cause>>,
}

impl Projection for Cluster {
    const SOURCE: Source = Kind::of::<RayCluster>().all();

    fn project(raw: RawObject) -> Self {
        let status = raw.status::<ClusterStatus>();
        Self {
            spec: raw.spec().ok(),
            status: raw.status(),
            submission_mode: raw.metadata.labels.get(SUBMISSION_MODE).and_then(|mode| SubmissionMode::parse(mode)),
            has_been_ready: status.state == STATE_READY,
            operator_error: status.complaint().map(Box::new),
        }
    }
}

impl Cluster {
    /// None if it cannot be read.
    pub(crate) fn spec(&self) -> Option<ClusterSpec> {
        self.spec.as_ref()?.view().ok()
    }
}

/// A pod with a cluster's label.
#[derive(Debug)]
pub struct ClusterPod {
    pub(crate) role: Role,
    pub(crate) state: PodState,
    /// The container that submits the job, in a head in SidecarMode.
    pub(crate) sidecar: Option<Box<Sidecar>>,
}

impl Projection for ClusterPod {
    const SOURCE: Source = Kind::of::<core::Pod>().labelled(keys::CLUSTER);

    fn project(raw: RawObject) -> Self {
        let role = Role::of(&raw.metadata.labels);
        Self {
            sidecar: if role == Role::Head { Sidecar::in_pod(&raw).map(Box::new) } else { None },
            role,
            state: PodState::new(&raw.spec::<PodSpecView>().unwrap_or_default(), &raw.status()),
        }
    }
}

/// A Service with a cluster's label.
#[derive(Debug)]
pub struct ClusterService {
    pub(crate) is_for_head: bool,
    pub(crate) spec: Option<Shared<core::ServiceSpec>>,
    /// Its port named `dashboard`.
    pub(crate) dashboard: Option<DashboardPort>,
}

#[derive(Debug)]
pub(crate) struct DashboardPort {
    pub(crate) of_service: i32,
    pub(crate) of_pod: IntOrString,
}

impl Projection for ClusterService {
    const SOURCE: Source = Kind::of::<core::Service>().labelled(keys::CLUSTER);

    fn project(raw: RawObject) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            ports: Vec<core::ServicePort>,
        }
        let mut ports = raw.spec::<Spec>().unwrap_or_default().ports.into_iter();
        let dashboard = ports.find(|port| port.name.as_deref() == Some("dashboard")).map(|port| DashboardPort {
            of_service: port.port,
            of_pod: port.target_port.unwrap_or(IntOrString::Int(port.port)),
        });
        Self { is_for_head: Role::of(&raw.metadata.labels) == Role::Head, spec: raw.spec().ok(), dashboard }
    }
}
