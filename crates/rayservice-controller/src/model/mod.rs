//! What the cache keeps of each kind.

mod gateway;

pub(crate) use gateway::{Gateway, Route};
use jiff::Timestamp;
use ray_api::cluster::{ClusterStatus, HEAD_POD_READY};
use ray_api::service::{self, RayServiceSpec, RayServiceStatus};
use ray_api::{RayCluster, StringMap, keys};
use ray_kit::cluster::{ClusterState, RayPod};
use ray_kit::origin;
use reconcile_kit::conditions::holds;
use reconcile_kit::{Kind, Projection, RawObject, Source};
use serde_json::Value;

/// A RayService.
#[derive(Debug)]
pub struct RayService {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    pub(crate) finalizers: Vec<String>,
    /// The spec, or why it cannot be read.
    pub(crate) spec: Result<RayServiceSpec, String>,
    pub(crate) status: RayServiceStatus,
}

impl Projection for RayService {
    const SOURCE: Source = Kind::of::<ray_api::RayService>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, status) = (raw.spec(), raw.status());
        let reconcile_kit::RawMeta { labels, annotations, finalizers, .. } = raw.metadata;
        Self { labels, annotations, finalizers, spec, status }
    }
}

impl RayService {
    pub(crate) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|name| name == finalizer)
    }
}

/// A RayCluster.
#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) state: ClusterState,
    /// Whether it has the condition `HeadPodReady`.
    pub(crate) has_ready_head: bool,
    /// As JSON, the `rayClusterConfig` that it stands for.
    pub(crate) recorded_config: Option<String>,
    /// As JSON, the last Serve config that was seen running on it.
    pub(crate) recorded_serve_config: Option<String>,
    pub(crate) has_never_served: bool,
    pub(crate) retired_at: Option<Timestamp>,
}

impl Projection for Cluster {
    const SOURCE: Source = Kind::of::<RayCluster>().all();

    fn project(raw: RawObject) -> Self {
        let status = raw.status::<ClusterStatus>();
        let state = ClusterState::new(&raw, &status);
        let mut annotations = raw.metadata.annotations;
        Self {
            state,
            has_ready_head: holds(&status.conditions, HEAD_POD_READY),
            recorded_config: annotations.remove(service::RECORDED_CLUSTER_CONFIG),
            recorded_serve_config: annotations.remove(service::RECORDED_SERVE_CONFIG),
            has_never_served: annotations.contains_key(service::NEVER_SERVED),
            retired_at: annotations.get(service::RETIRED_AT).and_then(|time| time.parse().ok()),
        }
    }
}

impl Cluster {
    /// Its spec now. Null if that cannot be read.
    pub(crate) fn live_spec(&self) -> Value {
        self.state.raw_spec.as_ref().and_then(|spec| spec.to_value().ok()).unwrap_or_default()
    }

    /// The `rayClusterConfig` that it stands for. Its own spec is second best, as a webhook may have changed that.
    pub(crate) fn config(&self) -> Value {
        parse_record(self.recorded_config.as_deref()).unwrap_or_else(|| self.live_spec())
    }

    pub(crate) fn serve_config(&self) -> Option<Value> {
        parse_record(self.recorded_serve_config.as_deref())
    }
}

/// Anyone may have edited an annotation.
fn parse_record(text: Option<&str>) -> Option<Value> {
    serde_json::from_str(text?).ok().filter(Value::is_object)
}

/// A pod with a cluster's label.
#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) ray: RayPod,
    /// Whether it has the label that serve Services select.
    pub(crate) has_serve_label: bool,
}

impl AsRef<RayPod> for Pod {
    fn as_ref(&self) -> &RayPod {
        &self.ray
    }
}

impl Projection for Pod {
    const SOURCE: Source = RayPod::SOURCE;

    fn project(raw: RawObject) -> Self {
        let has_serve_label = raw.metadata.labels.get(keys::SERVE).is_some_and(|value| value == "true");
        Self { ray: RayPod::new(&raw), has_serve_label }
    }
}

/// A Service that was made for a RayService.
#[derive(Debug)]
pub(crate) struct Service {
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    pub(crate) spec: Value,
}

impl Projection for Service {
    const SOURCE: Source = origin::SERVICES;

    fn project(raw: RawObject) -> Self {
        Self {
            spec: raw.spec().unwrap_or_default(),
            labels: raw.metadata.labels,
            annotations: raw.metadata.annotations,
        }
    }
}

impl Service {
    /// Whether it carries requests, unlike the head Service.
    pub(crate) fn is_for_serve(&self) -> bool {
        self.labels.contains_key(keys::SERVE)
    }

    pub(crate) fn selects(&self, cluster: &str) -> bool {
        self.spec["selector"][keys::CLUSTER] == cluster
    }
}
