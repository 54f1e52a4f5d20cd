//! A ReplicaSet's clusters with their pods: those that stay, and those that are going.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ray_api::pod::{Cause, Role};
use ray_api::ready::{self, Needs, Readiness};
use reconcile_kit::conditions::after;
use reconcile_kit::{Cache, Held, Meta, Object};

use crate::engine::Reading;
use crate::health::LOOP_RESTARTS;
use crate::observed::{Cluster, Pod, Set};

/// A pod this far past its deletion deadline is on a dead node, and may never go.
const STUCK_SECONDS: i64 = 60;
/// A watch that has fallen silent is replaced within five minutes.
const UNSEEN_SECONDS: i64 = 330;

#[derive(Default)]
pub(crate) struct Census {
    pub(crate) members: Vec<Member>,
    /// Clusters that are finishing their requests before they are deleted.
    pub(crate) draining: Vec<Member>,
    /// The heads of deleted clusters.
    pub(crate) doomed_heads: Vec<Held<Pod>>,
    /// The names of draining and deleted clusters that still count.
    pub(crate) terminating: Vec<Arc<str>>,
    /// Deleted clusters that no longer count, each with a pod that remains.
    pub(crate) stuck: Vec<(Arc<str>, Held<Pod>)>,
    /// When the next of the first sort turns into the second.
    pub(crate) next_cutoff: Option<Timestamp>,
}

/// A cluster that is not deleted.
pub(crate) struct Member {
    pub(crate) cluster: Held<Cluster>,
    pub(crate) pods: Vec<Held<Pod>>,
    /// The workers that it needs now. None if its spec cannot be read.
    pub(crate) needs: Option<Needs>,
    pub(crate) readiness: Readiness,
    /// Whether its pods keep ending and being replaced.
    pub(crate) loops: bool,
    has_been_ready: bool,
    /// The restarts from while it lacked room.
    excused_restarts: i32,
    /// Whether its engine is to be asked, and has yet to answer.
    pub(crate) lacks_engine: bool,
    pub(crate) reading: Option<Reading>,
    /// Since when only its engine has been missing.
    pub(crate) awaits_engine: Option<Timestamp>,
    pub(crate) stall: Option<Cause>,
}

impl Census {
    pub(crate) fn take(set: &Object<Set>, cache: &Cache, now: Timestamp) -> Self {
        let mut census = Self::default();
        for cluster in cache.controlled::<Cluster>(&set.meta) {
            let mut pods = cache.controlled::<Pod>(&cluster.meta);
            pods.retain(|pod| pod.role != Role::Other);
            match cluster.meta.deleted {
                None if cluster.draining_since.is_some() && set.keeps(&cluster) => {
                    census.terminating.push(cluster.meta.name.clone());
                    census.draining.push(Member::new(set, cluster, pods));
                }
                None => census.members.push(Member::new(set, cluster, pods)),
                // The garbage collector may know of a pod that our watch has yet to show.
                Some(deleted) if pods.is_empty() && cluster.awaits_children => {
                    census.count_until(&cluster.meta.name, after(deleted, UNSEEN_SECONDS), now);
                }
                Some(_) => census.add_leaving(&cluster.meta.name, &pods, now),
            }
        }
        for (name, pods) in outliving_pods(set, cache) {
            census.add_leaving(&name, &pods, now);
        }
        census
    }

    /// The clusters that count.
    pub(crate) fn count(&self) -> usize {
        self.members.len() + self.terminating.len()
    }

    fn add_leaving(&mut self, name: &Arc<str>, pods: &[Held<Pod>], now: Timestamp) {
        self.doomed_heads.extend(pods.iter().filter(|pod| pod.role == Role::Head).cloned());
        let cutoff =
            |pod: &Held<Pod>| pod.meta.deleted.map_or(Timestamp::MAX, |deadline| after(deadline, STUCK_SECONDS));
        if let Some(last) = pods.iter().max_by_key(|pod| cutoff(pod))
            && !self.count_until(name, cutoff(last), now)
        {
            self.stuck.push((name.clone(), last.clone()));
        }
    }

    fn count_until(&mut self, name: &Arc<str>, cutoff: Timestamp, now: Timestamp) -> bool {
        if now < cutoff {
            self.terminating.push(name.clone());
            self.next_cutoff = Some(self.next_cutoff.map_or(cutoff, |next| next.min(cutoff)));
        }
        now < cutoff
    }
}

/// A plain `kubectl delete` removes a cluster before its pods. Only their names then lead back to the ReplicaSet.
fn outliving_pods(set: &Object<Set>, cache: &Cache) -> BTreeMap<Arc<str>, Vec<Held<Pod>>> {
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for pod in cache.prefixed::<Pod>(&set.meta.namespace, &set.prefix) {
        let outlives = pod.meta.controller.as_ref().is_some_and(|owner| cache.get::<Cluster>(owner).is_none());
        // An older pod was made for an earlier ReplicaSet of this name.
        if outlives
            && pod.role != Role::Other
            && pod.meta.created >= set.meta.created
            && let Some(name) = pod.meta.label.clone().filter(|name| set.could_have_named(name))
        {
            clusters.entry(name).or_default().push(pod);
        }
    }
    clusters
}

/// The other ReplicaSets of its fleet.
pub(crate) fn siblings(set: &Object<Set>, cache: &Cache) -> Vec<Held<Set>> {
    let fleet = set.meta.controller.clone().map(|uid| Meta { uid, ..set.meta.clone() });
    let all = fleet.into_iter().flat_map(|fleet| cache.controlled::<Set>(&fleet));
    all.filter(|other| other.meta.uid != set.meta.uid).collect()
}

pub(crate) fn head_of(pods: &[Held<Pod>]) -> Option<&Held<Pod>> {
    let heads = pods.iter().filter(|pod| pod.role == Role::Head && !pod.meta.is_terminating());
    heads.min_by_key(|head| (head.meta.created, &head.meta.name))
}

impl Member {
    fn new(set: &Set, cluster: Held<Cluster>, pods: Vec<Held<Pod>>) -> Self {
        let health = set.status.repair.clusters.get(&*cluster.meta.uid);
        let seen_ready = health.is_some_and(|health| health.ready.is_some());
        let minimum = cluster.minimum.as_ref().filter(|_| cluster.provisioned.unwrap_or(seen_ready));
        let needs = cluster.desired.as_ref().map(|desired| minimum.unwrap_or(desired));
        let members = pods.iter().map(|pod| ready::Member {
            name: &pod.meta.name,
            role: &pod.role,
            state: &pod.state,
            terminating: pod.meta.is_terminating(),
        });
        let readiness = match needs {
            _ if cluster.suspended => Err(match cluster.gave_way_to {
                Some(_) => Cause::new("GaveWay", "it is suspended until the elder clusters are scheduled"),
                None => Cause::new("Suspended", "it is suspended"),
            }),
            Ok(needs) => needs.cluster(&members.collect::<Vec<_>>()),
            Err(problem) => Err(Cause::new("InvalidRayClusterSpec", problem)),
        };
        // It may have been suspended and resumed, and these be pods from before that, of which the watch is yet to tell.
        let is_unconfirmed = !seen_ready && cluster.meta.generation > 1 && cluster.provisioned == Some(false);
        let readiness = readiness.and_then(|since| match is_unconfirmed {
            true => Err(Cause::new("Starting", "its operator has yet to see all its pods ready")),
            false => Ok(since),
        });
        let readiness = readiness.map_err(|cause| cluster.complaint.as_deref().cloned().unwrap_or(cause));
        Self {
            needs: needs.ok().cloned(),
            cluster,
            pods,
            readiness,
            loops: false,
            has_been_ready: seen_ready,
            excused_restarts: health.and_then(|health| health.restarts).filter(|_| !seen_ready).unwrap_or(0),
            lacks_engine: false,
            reading: None,
            awaits_engine: None,
            stall: None,
        }
    }

    pub(crate) fn head(&self) -> Option<&Held<Pod>> {
        head_of(&self.pods)
    }

    pub(crate) fn live_pods(&self) -> impl Iterator<Item = &Held<Pod>> {
        self.pods.iter().filter(|pod| !pod.meta.is_terminating())
    }

    /// None if its spec cannot be read.
    pub(crate) fn pods_needed(&self) -> Option<usize> {
        Some(self.needs.as_ref()?.groups().map(|(_, needed)| needed).fold(1, usize::saturating_add))
    }

    pub(crate) fn has_all_pods(&self) -> bool {
        let has = |(group, needed)| self.live_pods().filter(|pod| pod.role.is_worker_of(group)).count() >= needed;
        self.head().is_some() && self.needs.as_ref().is_some_and(|needs| needs.groups().all(has))
    }

    pub(crate) fn is_scheduled(&self) -> bool {
        self.pods_needed().is_some_and(|all| self.live_pods().filter(|pod| !pod.state.node.is_empty()).count() >= all)
    }

    /// Whether it is on its way up for the first time.
    pub(crate) fn is_starting(&self) -> bool {
        self.readiness.is_err() && !self.has_been_ready && !self.cluster.suspended
    }

    pub(crate) fn keeps_restarting(&self, pod: &Pod) -> bool {
        pod.state.most_restarts.saturating_sub(self.excused_restarts) >= LOOP_RESTARTS
    }

    pub(crate) fn gave_way(&self) -> bool {
        self.cluster.suspended && self.cluster.gave_way_to.is_some()
    }

    /// The requests that its engine last reported.
    pub(crate) fn requests(&self) -> Option<i64> {
        self.reading.as_ref()?.load.requests
    }

    pub(crate) fn name(&self) -> &str {
        &self.cluster.meta.name
    }

    /// When it is or will be available, if it is ready.
    pub(crate) fn available_at(&self, min_ready_seconds: i32) -> Option<Timestamp> {
        let since = *self.readiness.as_ref().ok()?;
        // A node's clock may be ahead of ours.
        Some(if min_ready_seconds > 0 { after(since, min_ready_seconds.into()) } else { Timestamp::MIN })
    }
}
