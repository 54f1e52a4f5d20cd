//! A RayCluster, as the controller of a RayJob or a RayService sees it.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ray_api::cluster::{ClusterSpec, ClusterStatus};
use ray_api::conditions::Cause;
use ray_api::keys;
use ray_api::pod::{Container, PodSpecView, PodState, Role};
use ray_api::ready::{Member, Needs, Severity};
use ray_api::shared::Shared;
use reconcile_kit::{Cache, Cached, Kind, Meta, Object, Projection, RawObject, Source};
use serde::Deserialize;

use crate::auth;
use crate::dashboard::Dashboard;

/// What is kept of any RayCluster.
#[derive(Debug)]
pub struct ClusterState {
    /// Its spec, as it is stored.
    pub raw_spec: Option<Shared<ClusterSpec>>,
    /// Its status, as it is stored.
    pub status: Option<Shared<ClusterStatus>>,
    /// What its operator says is wrong, beyond what the pods show.
    pub operator_error: Option<Box<Cause>>,
}

impl ClusterState {
    /// `status` is that of `raw`.
    pub fn new(raw: &RawObject, status: &ClusterStatus) -> Self {
        Self { raw_spec: raw.spec().ok(), status: raw.status(), operator_error: status.complaint().map(Box::new) }
    }

    /// None if it cannot be read.
    pub fn spec(&self) -> Option<ClusterSpec> {
        self.raw_spec.as_ref()?.view().ok()
    }

    /// What keeps the cluster called `name` from being ready, unless that is an ordinary step of its start.
    pub fn trouble<P: AsRef<RayPod>>(&self, name: &str, pods: &[Cached<P>]) -> Option<String> {
        if let Some(error) = &self.operator_error {
            return Some(format!("RayCluster {name}: {}", error.message));
        }
        let spec = self.spec()?;
        if spec.suspend {
            return Some(format!("RayCluster {name} is suspended"));
        }
        let mut members = Vec::new();
        for pod in pods {
            let RayPod { role, state } = pod.body.as_ref();
            members.push(Member { name: &pod.meta.name, role, state, terminating: pod.meta.is_terminating() });
        }
        match Needs::desired(&spec).cluster(&members) {
            Err(cause) if Severity::of(&cause) == Severity::Trouble => {
                Some(format!("RayCluster {name}: {}: {}", cause.reason, cause.message))
            }
            _ => None,
        }
    }

    /// The dashboard of the cluster called `name`, or why there is none to call.
    pub fn dashboard<P: AsRef<RayPod>>(
        &self,
        name: &str,
        head: Option<&Object<P>>,
        service: Option<&Object<ClusterService>>,
    ) -> Result<Dashboard, String> {
        let spec = self.spec().ok_or_else(|| format!("RayCluster {name} cannot be read"))?;
        let head = head.filter(|head| !head.body.as_ref().state.ended);
        let head = head.ok_or_else(|| format!("RayCluster {name} has no running head"))?;
        let ip = head.body.as_ref().state.ip.parse();
        let ip = ip.map_err(|_| format!("head pod {} has no address yet", head.meta.name))?;
        let port = service.and_then(|service| service.dashboard.as_ref()?.number_in_pod(&spec));
        let address = SocketAddr::new(ip, port.ok_or_else(|| no_dashboard_port(name))?);
        Ok(Dashboard { pod: head.meta.name.clone(), address, token_secret: auth::token_secret(name, &spec) })
    }
}

/// One message for every step of an ordinary start, so that none of them costs a write.
pub fn starting(cluster: &str) -> String {
    format!("RayCluster {cluster} is starting")
}

/// The message for a cluster whose dashboard cannot be found.
pub fn no_dashboard_port(cluster: &str) -> String {
    format!("the head Service of RayCluster {cluster} has no port named dashboard; add one to the head's container")
}

/// What is kept of any pod of a cluster.
#[derive(Debug)]
pub struct RayPod {
    /// Its part in the cluster.
    pub role: Role,
    /// Its state.
    pub state: PodState,
}

impl RayPod {
    /// The pods to watch.
    pub const SOURCE: Source = Kind::of::<core::Pod>().labelled(keys::CLUSTER);

    /// Reads a pod.
    pub fn new(raw: &RawObject) -> Self {
        let state = PodState::new(&raw.spec::<PodSpecView>().unwrap_or_default(), &raw.status());
        Self { role: Role::of(&raw.metadata.labels), state }
    }
}

/// The oldest head among these pods that is not being deleted.
pub fn head<P: AsRef<RayPod>>(pods: &[Cached<P>]) -> Option<Cached<P>> {
    let heads = pods.iter().filter(|pod| pod.body.as_ref().role == Role::Head && !pod.meta.is_terminating());
    heads.min_by_key(|head| head.meta.created).cloned()
}

/// The head's Ray container.
pub fn head_container(spec: &ClusterSpec) -> Option<Container> {
    spec.head_group_spec.template.view().ok()?.spec.containers.into_iter().next()
}

/// The number of a container's port of this name.
pub fn named_port(container: &Container, name: &str) -> Option<i32> {
    container.ports.iter().find(|port| port.name == name).map(|port| port.container_port)
}

/// A Service with a cluster's label.
#[derive(Debug)]
pub struct ClusterService {
    is_for_head: bool,
    /// Its spec.
    pub spec: Option<Shared<core::ServiceSpec>>,
    /// Its port named `dashboard`.
    pub dashboard: Option<DashboardPort>,
}

impl ClusterService {
    /// The cluster's own head Service.
    pub fn of_head(cluster: &Meta, cache: &Cache) -> Option<Cached<Self>> {
        cache.controlled::<Self>(cluster).into_iter().find(|service| service.is_for_head)
    }
}

/// The dashboard's port.
#[derive(Debug)]
pub struct DashboardPort {
    /// Its number on the Service.
    pub of_service: i32,
    of_pod: IntOrString,
}

impl DashboardPort {
    fn number_in_pod(&self, spec: &ClusterSpec) -> Option<u16> {
        let port = match &self.of_pod {
            IntOrString::Int(number) => *number,
            IntOrString::String(name) => named_port(&head_container(spec)?, name)?,
        };
        port.try_into().ok()
    }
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
