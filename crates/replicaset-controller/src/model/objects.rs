//! What the cache keeps of each kind.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ray_api::cluster::{self, ClusterSpec, ClusterStatus};
use ray_api::conditions::{Cause, REPLICA_FAILURE};
use ray_api::disruption::{DisruptionPolicy, ReplacementLimits};
use ray_api::pod::{PodSpecView, PodState, Role};
use ray_api::pool::share_map;
use ray_api::ready::Needs;
use ray_api::repair::STARTUP_TIMEOUT;
use ray_api::replica_set::{FullStatus, ReplicaSetSpec};
use ray_api::{RayCluster, RayClusterReplicaSet, StringMap, keys, kueue, names, selector, serving};
use reconcile_kit::{Action, Cache, Kind, Meta, Projection, RELEASE, RawMeta, RawObject, Source, conditions};

use super::node::concerns_eviction;

/// An object's finalizers.
#[derive(Debug)]
pub(crate) struct Finalizers(Box<[String]>);

impl Finalizers {
    pub(crate) fn names(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn has_ours(&self) -> bool {
        self.0.iter().any(|name| name == keys::DRAIN_FINALIZER)
    }

    /// Whether a foreground deletion is waiting for the object's children.
    pub(crate) fn awaits_children(&self) -> bool {
        self.0.iter().any(|name| name == "foregroundDeletion")
    }

    /// Whether a deletion is to leave the object's children alone.
    pub(crate) fn orphans_children(&self) -> bool {
        self.0.iter().any(|name| name == "orphan")
    }
}

/// A RayClusterReplicaSet.
#[derive(Debug)]
pub struct ReplicaSet {
    /// The spec, or why it cannot be read.
    pub(crate) spec: Result<ReplicaSetSpec, String>,
    pub(crate) status: FullStatus,
    /// What the names of its clusters start with.
    pub(crate) prefix: String,
    /// Its fleet's replicas plus surge, when it was last sized.
    pub(crate) fleet_max_total: Option<usize>,
    pub(crate) revision: i64,
    /// Whether its fleet's strategy is Recreate.
    pub(crate) is_recreated: bool,
    /// `spec.replacementLimits` or its default.
    pub(crate) replacement_limits: ReplacementLimits,
    /// Its own labels for Kueue, which new clusters get. Those that its template or its selector decides are left out.
    pub(crate) kueue_labels: StringMap,
    pub(crate) finalizers: Finalizers,
}

impl Projection for ReplicaSet {
    const SOURCE: Source = Kind::of::<RayClusterReplicaSet>().all();

    fn project(raw: RawObject) -> Self {
        let fleet_max_total = raw.metadata.annotations.get(keys::MAX_REPLICAS).and_then(|it| it.parse().ok());
        let revision = raw.metadata.annotations.get(keys::REVISION).and_then(|it| it.parse().ok()).unwrap_or(0);
        let spec = raw.spec::<ReplicaSetSpec>();
        let has_fleet = raw.metadata.owner_references.iter().any(|owner| owner.controller);
        let default_limits = ReplacementLimits { max_surge: i32::from(!has_fleet), max_unavailable: 0 };
        Self {
            revision,
            replacement_limits: spec.as_ref().ok().and_then(|spec| spec.replacement_limits).unwrap_or(default_limits),
            kueue_labels: spec.as_ref().map(|spec| kueue_labels(&raw.metadata.labels, spec)).unwrap_or_default(),
            is_recreated: keys::is_true(&raw.metadata.annotations, keys::RECREATE),
            spec,
            status: raw.status(),
            prefix: names::cluster_prefix(&raw.metadata.name),
            fleet_max_total,
            finalizers: Finalizers(raw.metadata.finalizers.into()),
        }
    }
}

fn kueue_labels(own: &StringMap, spec: &ReplicaSetSpec) -> StringMap {
    let mut labels = kueue::labels_in(own);
    let in_template = &spec.template.metadata.labels;
    labels.retain(|key, _| !in_template.contains_key(key) && !selector::keys(&spec.selector).contains(key));
    labels
}

impl ReplicaSet {
    pub(crate) fn selects(&self, cluster: &Cluster) -> bool {
        self.spec.as_ref().is_ok_and(|spec| selector::matches(&spec.selector, &cluster.labels))
    }

    /// Whether the cluster goes on counting as ours. Someone who relabels one means to take it, unless it is a
    /// webhook's doing.
    pub(crate) fn keeps(&self, cluster: &Cluster) -> bool {
        self.selects(cluster) || self.cannot_release()
    }

    /// Whether a webhook takes a selected label off every new cluster, so that releasing them would never end.
    pub(crate) fn cannot_release(&self) -> bool {
        self.stored_reason(REPLICA_FAILURE) == Some(RELEASE.condition)
    }

    /// Whether the installed CRD is AIBrix's, which drops our fields. Ours always fills in `spec.repair`.
    pub(crate) fn has_foreign_crd(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.repair.is_none())
    }

    /// 0 without `serving`.
    pub(crate) fn drain_seconds(&self) -> i32 {
        self.spec.as_ref().ok().and_then(|spec| spec.serving.as_ref()).map_or(0, |serving| serving.drain_seconds)
    }

    pub(crate) fn replaces_first(&self) -> bool {
        let disruption = self.spec.as_ref().ok().and_then(|spec| spec.disruption);
        disruption.is_some_and(|disruption| disruption.policy == DisruptionPolicy::ReplaceFirst)
    }

    /// Whether any of its clusters has ever been ready.
    pub(crate) fn has_served(&self) -> bool {
        let repair = &self.status.repair;
        // An earlier release did not store this. Of the clusters that it replaced, only these had never been ready.
        let has_lost_a_ready_cluster = repair.counts.keys().any(|reason| reason != STARTUP_TIMEOUT);
        repair.has_served || has_lost_a_ready_cluster || repair.clusters.values().any(|health| health.ready.is_some())
    }

    /// The reason of a stored condition, if it holds.
    pub(crate) fn stored_reason(&self, condition: &str) -> Option<&str> {
        conditions::holding(&self.status.conditions, condition).map(|condition| condition.reason.as_str())
    }

    pub(crate) fn could_have_named(&self, cluster: &str) -> bool {
        names::is_cluster_of(&self.prefix, cluster)
    }
}

/// A RayCluster.
#[derive(Debug)]
pub struct Cluster {
    pub(crate) labels: Arc<StringMap>,
    pub(crate) deletion_cost: i32,
    /// Whether it has the annotation `rayfleet.dev/hold`, which keeps it from being repaired.
    pub(crate) on_hold: bool,
    /// Whether it has the annotation `rayfleet.dev/replace`.
    pub(crate) replace_requested: bool,
    /// By its annotation, or else by its deletion if our finalizer holds that up.
    pub(crate) draining_since: Option<Timestamp>,
    pub(crate) gave_way_to: Option<Box<str>>,
    pub(crate) finalizers: Finalizers,
    /// The workers that its spec asks for, or why that cannot be read.
    pub(crate) desired_workers: Result<Needs, String>,
    /// Under Ray's autoscaler: the workers that it needs once it has been up.
    pub(crate) autoscaler_minimum: Option<Needs>,
    pub(crate) suspended: bool,
    /// Whether MultiKueue runs it on another Kubernetes cluster.
    pub(crate) is_remote: bool,
    /// Whether its operator replaces a head that has gone.
    pub(crate) gets_a_new_head: bool,
    /// The labels for Kueue that its ReplicaSet passed on to it.
    pub(crate) given_kueue_labels: StringMap,
    /// Whether its operator has seen all its pods ready, if it says.
    pub(crate) provisioned: Option<bool>,
    /// Whether its operator refuses its spec, and so creates no pod.
    pub(crate) is_invalid: bool,
    /// What its operator says is wrong, beyond what the pods show.
    pub(crate) operator_error: Option<Box<Cause>>,
}

impl Projection for Cluster {
    const SOURCE: Source = Kind::of::<RayCluster>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, status, metadata) = (raw.spec::<ClusterSpec>(), raw.status::<ClusterStatus>(), raw.metadata);
        let provisioned =
            conditions::find(&status.conditions, cluster::PROVISIONED).map(|found| found.status == "True");
        let autoscaled = spec.as_ref().ok().filter(|spec| spec.enable_in_tree_autoscaling);
        let finalizers = Finalizers(metadata.finalizers.as_slice().into());
        let draining_since = draining_since(&metadata, &finalizers);
        let given_kueue_labels = metadata.annotations.get(keys::KUEUE_LABELS);
        Self {
            is_remote: spec.as_ref().is_ok_and(|spec| spec.managed_by.as_deref() == Some(kueue::MULTIKUEUE)),
            gets_a_new_head: !keys::is_true(&metadata.annotations, keys::NO_HEAD_RESTART),
            given_kueue_labels: given_kueue_labels.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default(),
            deletion_cost: metadata
                .annotations
                .get(keys::DELETION_COST)
                .and_then(|cost| cost.parse().ok())
                .unwrap_or(0),
            on_hold: metadata.annotations.contains_key(keys::HOLD),
            replace_requested: metadata.annotations.contains_key(keys::REPLACE),
            draining_since,
            gave_way_to: metadata.annotations.get(keys::GAVE_WAY_TO).map(|name| name.as_str().into()),
            finalizers,
            labels: share_map(metadata.labels),
            autoscaler_minimum: autoscaled.map(|spec| Needs::to_serve(spec, true)),
            suspended: spec.as_ref().is_ok_and(|spec| spec.suspend)
                || conditions::holds(&status.conditions, cluster::SUSPENDING),
            desired_workers: spec.map(|spec| Needs::desired(&spec)),
            // KubeRay 1.2 writes no conditions by default.
            provisioned: provisioned.or((status.state == cluster::STATE_READY).then_some(true)),
            is_invalid: conditions::find(&status.conditions, ray_api::conditions::INVALID_SPEC)
                .is_some_and(|it| it.status == "True"),
            operator_error: status.complaint().map(Box::new),
        }
    }
}

fn draining_since(metadata: &RawMeta, finalizers: &Finalizers) -> Option<Timestamp> {
    let annotated = metadata.annotations.get(keys::DRAINING_SINCE).and_then(|time| time.parse().ok());
    // A time from before its creation has been copied from another cluster.
    let annotated = annotated.filter(|since| Some(*since) >= metadata.creation_timestamp);
    let Some(deleted) = metadata.deletion_timestamp else { return annotated };
    // No finalizer keeps the garbage collector from the pods in a foreground deletion.
    let keeps_its_pods = finalizers.has_ours() && !finalizers.awaits_children();
    if keeps_its_pods { annotated.or(Some(deleted)) } else { None }
}

/// A pod with a cluster's label.
#[derive(Debug)]
pub struct Pod {
    pub(crate) role: Role,
    pub(crate) state: PodState,
    /// The label with its fleet's name.
    pub(crate) fleet: Option<Box<str>>,
    /// Those that could be serving labels.
    labels: Arc<StringMap>,
    pub(crate) original_labels: OriginalLabels,
    /// Whether it has the annotation `rayfleet.dev/in-traffic`.
    pub(crate) is_marked_in_traffic: bool,
    pub(crate) has_revision_label: bool,
    /// Those that decide whether a taint evicts it.
    pub(crate) tolerations: Box<[core::Toleration]>,
}

/// The values that labels had before they were changed for serving.
pub(crate) type OriginalLabels = BTreeMap<String, Option<String>>;

impl Pod {
    /// A fresh read of the pods of one of a ReplicaSet's clusters, which must be as the cache shows them.
    pub(crate) fn confirm(cluster: &str, set: &Meta, cache: &Cache) -> Action {
        let pods = cache.labelled_for::<Self>(&Meta { name: cluster.into(), ..set.clone() });
        Action::ConfirmLabelled(Self::SOURCE, cluster.into(), pods.iter().map(|pod| pod.meta.clone()).collect())
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

impl Projection for Pod {
    const SOURCE: Source = Kind::of::<core::Pod>().labelled(keys::CLUSTER);

    fn project(raw: RawObject) -> Self {
        let labels = raw.metadata.labels.iter().filter(|(key, _)| !serving::is_reserved(key));
        let note = raw.metadata.annotations.get(keys::ORIGINAL_LABELS);
        let mut original_labels: OriginalLabels =
            note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
        original_labels.retain(|key, _| !serving::is_reserved(key));
        let spec: PodSpecView = raw.spec().unwrap_or_default();
        Self {
            labels: share_map(labels.map(|(key, value)| (key.clone(), value.clone())).collect()),
            original_labels,
            is_marked_in_traffic: raw.metadata.annotations.contains_key(keys::IN_TRAFFIC),
            has_revision_label: raw.metadata.labels.contains_key(keys::POD_REVISION),
            fleet: raw.metadata.labels.get(keys::FLEET_NAME).map(|name| name.as_str().into()),
            role: Role::of(&raw.metadata.labels),
            state: PodState::new(&spec, &raw.status()),
            tolerations: spec.into_tolerations().into_iter().filter(concerns_eviction).collect(),
        }
    }
}

/// A PodDisruptionBudget that this controller has made. It has its cluster's name.
#[derive(Debug)]
pub struct Budget {
    pub(crate) min_available: Option<i32>,
}

impl Projection for Budget {
    const SOURCE: Source = Kind::of::<PodDisruptionBudget>().labelled(keys::PROTECTS);

    fn project(raw: RawObject) -> Self {
        match raw.spec::<PodDisruptionBudgetSpec>().unwrap_or_default().min_available {
            Some(IntOrString::Int(pods)) => Self { min_available: Some(pods) },
            _ => Self { min_available: None },
        }
    }
}
