//! What the cache keeps of each kind.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::{batch, networking, rbac};
use ray_api::cluster::{ClusterSpec, ClusterStatus, READY};
use ray_api::pod::{self, PodState};
use ray_api::pool::share_map;
use ray_api::shared::Shared;
use ray_api::{RayCluster, StringMap, keys};
use ray_kit::converge;
use ray_kit::gang::{self, GangSpec};
use ray_kit::service::{SELECTED, ServiceSpec};
use reconcile_kit::{Kind, NewObject, Projection, RawObject, Source, conditions};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::packed::Packed;

/// A RayCluster.
#[derive(Debug)]
pub struct Cluster {
    pub(crate) labels: Arc<StringMap>,
    pub(crate) annotations: Arc<StringMap>,
    pub(crate) finalizers: Vec<String>,
    /// The spec, or why it cannot be read. It stays text, which the clusters of a ReplicaSet share.
    spec: Result<Shared<ClusterSpec>, String>,
    pub(crate) spec_bytes: usize,
    /// `spec.suspend`, even if the rest of the spec cannot be read.
    pub(crate) suspend: bool,
    pub(crate) status: Packed<ClusterStatus>,
    /// Whether the status says so. Every change to a pod asks, which is too often to unpack it.
    pub(crate) is_ready: bool,
}

impl Cluster {
    pub(crate) fn parse_spec(&self) -> Result<ClusterSpec, String> {
        self.spec.clone()?.view().map_err(|error| error.to_string())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OnlySuspend {
    suspend: bool,
}

impl Projection for Cluster {
    const SOURCE: Source = Kind::of::<RayCluster>().all();

    fn project(raw: RawObject) -> Self {
        let spec_bytes = raw.spec_bytes();
        // Only the text is kept. It is parsed here as well, because this error names the field that is at fault.
        let (spec, suspend) = match raw.spec::<ClusterSpec>() {
            Ok(parsed) => (raw.spec::<Shared<ClusterSpec>>(), parsed.suspend),
            Err(problem) => (Err(problem), raw.spec::<OnlySuspend>().unwrap_or_default().suspend),
        };
        let (status, metadata) = (raw.status::<ClusterStatus>(), raw.metadata);
        Self {
            labels: share_map(metadata.labels),
            annotations: share_map(metadata.annotations),
            finalizers: metadata.finalizers,
            spec,
            spec_bytes,
            suspend,
            is_ready: conditions::holds(&status.conditions, READY),
            status: Packed::new(&status),
        }
    }
}

/// A pod with a cluster's label.
#[derive(Debug)]
pub struct Pod {
    pub(crate) role: pod::Role,
    pub(crate) state: PodState,
    /// Whether KubeRay made it. It has the API server generate names, and we choose them.
    pub(crate) is_foreign: bool,
    pub(crate) index: Option<u32>,
    pub(crate) host: Option<Box<Host>>,
    pub(crate) head: Option<Box<Head>>,
}

/// A pod's place in a multi-host replica.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) replica: String,
    pub(crate) index: Option<u32>,
    pub(crate) assembling: bool,
}

/// What only a head's metadata says.
#[derive(Debug)]
pub(crate) struct Head {
    pub(crate) hash: String,
    pub(crate) hasher: String,
    pub(crate) asks_for_token: bool,
    /// Whether replicaset-controller has given it its serving labels.
    pub(crate) is_in_traffic: bool,
    /// Its values for [`SELECTED`].
    pub(crate) selected: [Option<Box<str>>; 3],
}

impl Projection for Pod {
    const SOURCE: Source = Kind::of::<core::Pod>().labelled(keys::CLUSTER);

    fn project(raw: RawObject) -> Self {
        let (labels, annotations) = (&raw.metadata.labels, &raw.metadata.annotations);
        let number = |key| labels.get(key).and_then(|value| value.parse().ok());
        let text = |key| annotations.get(key).cloned().unwrap_or_default();
        let role = pod::Role::of(labels);
        Self {
            state: PodState::new(&raw.spec().unwrap_or_default(), &raw.status()),
            is_foreign: !raw.metadata.generate_name.is_empty(),
            index: number(keys::REPLICA_INDEX),
            host: labels.get(keys::REPLICA_NAME).cloned().map(|replica| {
                let assembling = annotations.contains_key(keys::ASSEMBLING);
                Box::new(Host { replica, index: number(keys::HOST_INDEX), assembling })
            }),
            head: (role == pod::Role::Head).then(|| {
                let selected = SELECTED.map(|key| labels.get(key).map(|value| value.as_str().into()));
                let ray = raw.spec::<pod::PodSpec>().unwrap_or_default().containers.into_iter().next();
                let asks_for_token = ray.is_some_and(|ray| ray.variable(keys::AUTH_MODE_VARIABLE).is_some());
                Box::new(Head {
                    asks_for_token,
                    is_in_traffic: raw.metadata.annotations.contains_key(keys::IN_TRAFFIC),
                    hash: text(keys::SPEC_HASH),
                    hasher: text(keys::OPERATOR_VERSION),
                    selected,
                })
            }),
            role,
        }
    }
}

/// An object that is kept in step with the spec. `WATCH` tells the watches of one kind apart.
#[derive(Debug)]
pub struct Converged<Spec, const WATCH: u8> {
    pub(crate) labels: Packed<StringMap>,
    pub(crate) annotations: Packed<StringMap>,
    pub(crate) spec: Packed<Spec>,
}

impl<Spec, const WATCH: u8> Converged<Spec, WATCH> {
    /// See [`converge::patch`].
    pub(crate) fn patch(&self, wanted: &NewObject, spec: Map<String, Value>) -> Option<Value> {
        converge::patch(&self.labels.unpack(), &self.annotations.unpack(), wanted, spec)
    }
}

macro_rules! converged {
    ($($(#[$doc:meta])* $name:ident = $spec:ty, $watch:literal, $source:expr;)*) => {$(
        $(#[$doc])*
        pub type $name = Converged<$spec, $watch>;

        impl Projection for $name {
            const SOURCE: Source = $source;

            fn project(raw: RawObject) -> Self {
                let [labels, annotations] = [&raw.metadata.labels, &raw.metadata.annotations].map(Packed::new);
                Self { labels, annotations, spec: Packed::new(&raw.spec().unwrap_or_default()) }
            }
        }
    )*};
}

const SERVICE: Kind = Kind::of::<core::Service>();

converged! {
    /// The Service in front of a head.
    HeadService = ServiceSpec, 0, SERVICE.labelled(keys::CLUSTER);
    /// The Service through which multi-host workers find each other.
    PeerService = ServiceSpec, 1, SERVICE.labelled(keys::HEADLESS_SERVICE);
    /// The Service for Ray Serve.
    ServeService = ServiceSpec, 2, SERVICE.labelled(keys::ORIGIN_NAME);
    /// The dashboard's Ingress.
    Ingress = Value, 0, Kind::of::<networking::v1::Ingress>().labelled(keys::CLUSTER);
    /// Volcano's gang.
    VolcanoGroup = GangSpec, 0, gang::VOLCANO_GROUP;
    /// The gang of scheduler-plugins.
    PluginsGroup = GangSpec, 1, gang::PLUGINS_GROUP;
}

macro_rules! existence_only {
    ($($(#[$doc:meta])* $name:ident = $source:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name;

        impl Projection for $name {
            const SOURCE: Source = $source;

            fn project(_: RawObject) -> Self {
                Self
            }
        }
    )*};
}

existence_only! {
    /// The autoscaler's ServiceAccount.
    Account = Kind::of::<core::ServiceAccount>().labelled(keys::CLUSTER);
    /// Its Role.
    Role = Kind::of::<rbac::v1::Role>().labelled(keys::CLUSTER);
    /// An OpenShift Route. That the kind exists shows that this is OpenShift.
    Route = Kind { api_version: "route.openshift.io/v1", name: "Route", plural: "routes" }.labelled(keys::CLUSTER);
}

/// The autoscaler's RoleBinding.
#[derive(Debug)]
pub struct Binding {
    pub(crate) subjects: Vec<String>,
}

impl Projection for Binding {
    const SOURCE: Source = Kind::of::<rbac::v1::RoleBinding>().labelled(keys::CLUSTER);

    fn project(raw: RawObject) -> Self {
        Self { subjects: raw.subjects.into_iter().map(|subject| subject.name).collect() }
    }
}

/// A Job that cleans Redis.
#[derive(Debug)]
pub struct Job {
    pub(crate) cluster_uid: Option<String>,
    /// Once it has ended: whether it succeeded.
    pub(crate) succeeded: Option<bool>,
}

impl Projection for Job {
    const SOURCE: Source = Kind::of::<batch::v1::Job>().labelled(keys::CLUSTER);

    fn project(mut raw: RawObject) -> Self {
        let status: Value = raw.status();
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let succeeded =
            conditions.filter(|condition| condition["status"] == "True").find_map(|condition| match condition["type"]
                .as_str()?
            {
                "Complete" => Some(true),
                "Failed" | "FailureTarget" => Some(false),
                _ => None,
            });
        Self { cluster_uid: raw.metadata.annotations.remove(keys::CLUSTER_UID), succeeded }
    }
}
