//! One cluster and its pods, as the cache shows them.

use jiff::Timestamp;
use ray_api::cluster::{ClusterSpec, ClusterStatus, READY, TAKEN_OVER};
use ray_api::pod::{Role, stuck_at};
use reconcile_kit::{Action, Cache, Cached, Context, Meta, Object, Projection, Target, conditions};

use crate::observed::{Cluster, Pod};
use crate::settings::Settings;

pub(super) struct Snapshot<'a> {
    pub(super) settings: &'a Settings,
    pub(super) cluster: &'a Object<Cluster>,
    pub(super) meta: &'a Meta,
    /// The cluster's spec, or why it cannot be read.
    pub(super) spec: Result<ClusterSpec, String>,
    /// The cluster's status as it is stored.
    pub(super) status: ClusterStatus,
    pub(super) cache: &'a Cache,
    pub(super) now: Timestamp,
    /// Whether the present spec has been acted on.
    pub(super) is_observed: bool,
    /// The pods that the cluster controls, terminating or not.
    pub(super) pods: Vec<Cached<Pod>>,
    /// The other pods that have its label.
    pub(super) other_pods: Vec<Cached<Pod>>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        cluster: &'a Object<Cluster>,
        cache: &'a Cache,
        context: &Context,
    ) -> Self {
        let meta = &cluster.meta;
        let labelled = cache.labelled_for::<Pod>(meta).into_iter();
        let (pods, other_pods) = labelled.partition(|pod| pod.meta.is_controlled_by(meta) && pod.role != Role::Other);
        let (spec, status) = (cluster.parse_spec(), cluster.status.unpack());
        let is_observed = context.has_observed(meta, status.observed_generation);
        Self { settings, cluster, meta, spec, status, cache, now: context.now, is_observed, pods, other_pods }
    }

    pub(super) fn holds(&self, condition: &str) -> bool {
        self.settings.gates.conditions && conditions::holds(&self.status.conditions, condition)
    }

    /// Whether another operator ran the cluster last, or did when it had this spec.
    pub(super) fn is_taken_over(&self) -> bool {
        let status = &self.status;
        let generation = |kind| conditions::find(&status.conditions, kind)?.observed_generation;
        // KubeRay neither writes nor removes our Ready condition.
        let is_ours = generation(READY) == Some(status.observed_generation);
        status.last_update_time.is_some() && !is_ours || generation(TAKEN_OVER) == Some(self.meta.generation)
    }

    /// Whether a pod that we would delete is kept, because it predates our takeover from KubeRay.
    pub(super) fn spares(&self, pod: &Object<Pod>) -> bool {
        let takeover = conditions::find(&self.status.conditions, TAKEN_OVER);
        // It may be ours, from before KubeRay had the cluster for a while.
        let is_older = self.settings.gates.conditions
            && takeover.is_none_or(|since| pod.meta.created <= since.last_transition_time.0);
        self.is_taken_over() && (pod.is_foreign || is_older)
    }

    /// Whether a deleted pod is so far past its deadline that its node must be dead.
    pub(super) fn is_stuck(&self, pod: &Object<Pod>) -> bool {
        pod.meta.deleted.is_some_and(|deadline| stuck_at(deadline) <= self.now)
    }

    /// When the next terminating pod turns stuck.
    pub(super) fn next_stuck_at(&self) -> Option<Timestamp> {
        self.pods.iter().filter_map(|pod| pod.meta.deleted).map(stuck_at).filter(|time| self.now < *time).min()
    }

    pub(super) fn heads(&self) -> impl Iterator<Item = &Cached<Pod>> {
        self.pods.iter().filter(|pod| pod.role == Role::Head)
    }

    /// The oldest head that is not terminating, or else any.
    pub(super) fn head(&self) -> Option<&Cached<Pod>> {
        self.heads().min_by_key(|head| (head.meta.is_terminating(), head.meta.created, !head.state.is_ready()))
    }

    pub(super) fn named<T: Projection>(&self, name: &str) -> Option<&'a Cached<T>> {
        self.cache.named(&self.meta.namespace, name)
    }

    /// The pods that an earlier cluster of this name left behind, when it was deleted with `--cascade=orphan`.
    pub(super) fn orphans(&self) -> impl Iterator<Item = Target> {
        let orphans = self.other_pods.iter().filter(|pod| pod.role != Role::Other && is_orphan(&pod.meta));
        orphans.map(|pod| (&**pod).into())
    }
}

pub(super) fn is_orphan(meta: &Meta) -> bool {
    meta.owners.is_empty() && !meta.is_terminating()
}

/// Deletes those of `pods` that are not going already.
pub(super) fn delete<'a>(pods: impl IntoIterator<Item = &'a Cached<Pod>>) -> Vec<Action> {
    pods.into_iter().filter(|pod| !pod.meta.is_terminating()).map(|pod| Action::Delete((&**pod).into())).collect()
}
