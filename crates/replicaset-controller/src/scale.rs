//! Which clusters go in a scale-down, and how many are created in a scale-up.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::Timestamp;
use ray_api::annotations;
use ray_api::replica_set::{FullStatus, ReplicaSetSpec};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Context, MAX_CREATES, NewObject, Plan, Projection, Reasons, Step, length};
use serde_json::json;

use crate::assess::{Assessment, Phase};
use crate::model::{Cluster, Pod, ReplicaSet};
use crate::repair::suspects;
use crate::snapshot::Snapshot;
use crate::{kueue_labels, revision_label, surge};

/// The active clusters, divided by whether a scale-down takes them.
pub(crate) struct Selection<'a> {
    pub(crate) staying: Vec<&'a Assessment>,
    pub(crate) leaving: Vec<&'a Assessment>,
}

impl<'a> Selection<'a> {
    pub(crate) fn keep_all(snapshot: &'a Snapshot<'_>) -> Self {
        Self { staying: snapshot.active.iter().collect(), leaving: Vec::new() }
    }

    pub(crate) fn keep_none(snapshot: &'a Snapshot<'_>) -> Self {
        Self { staying: Vec::new(), leaving: snapshot.active.iter().collect() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Availability {
    Unready,
    Ready,
    Available,
}

/// A scale-down takes the lowest first. The fields are compared in this order, and false is lower than true.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DeletionRank {
    availability: Availability,
    on_hold: bool,
    is_not_outgoing: bool,
    deletion_cost: i32,
    /// A cluster that has been up and is down is worth less than one on its way up.
    has_not_gone_down: bool,
    has_not_given_way: bool,
    has_nodes: bool,
    requests: i64,
    newest_first: Reverse<Timestamp>,
}

impl DeletionRank {
    fn of(assessed: &Assessment, min_ready_seconds: i32, snapshot: &Snapshot<'_>) -> Self {
        let (cluster, now) = (&assessed.cluster.object, snapshot.now);
        Self {
            availability: match assessed.available_at(min_ready_seconds) {
                None => Availability::Unready,
                Some(time) if now < time => Availability::Ready,
                Some(_) => Availability::Available,
            },
            on_hold: cluster.on_hold,
            is_not_outgoing: !snapshot.outgoing.contains(assessed),
            deletion_cost: cluster.deletion_cost,
            has_not_gone_down: !has_gone_down(assessed),
            has_not_given_way: !assessed.gave_way(),
            has_nodes: assessed.scheduling_blocker().is_none(),
            // A server that has not said may be busy, unless it has never had traffic.
            requests: if assessed.is_coming_up() { 0 } else { assessed.server.requests().unwrap_or(i64::MAX) },
            newest_first: Reverse(cluster.meta.created),
        }
    }
}

fn has_gone_down(assessed: &Assessment) -> bool {
    if assessed.is_ready() {
        return false;
    }
    // Its operator calls it provisioned as soon as Ray is up, which may be long before the model has first loaded.
    let is_in_first_load = assessed.server.not_answering.is_some() && !assessed.cluster.has_been_ready();
    assessed.broken().is_some() || assessed.cluster.object.provisioned == Some(true) && !is_in_first_load
}

/// Picks the outgoing clusters that may go, and then any surplus. The ReplicaSet keeps `replicas` clusters, and a
/// replacement for each outgoing one that waits. A cluster that is about to be released is neither counted nor picked.
pub(crate) fn select<'a>(snapshot: &'a Snapshot<'_>, spec: &ReplicaSetSpec) -> Selection<'a> {
    let kept = snapshot.active.iter().filter(|it| snapshot.set.keeps(&it.cluster.object));
    let (mut leaving, mut rest): (Vec<_>, Vec<_>) = kept
        .partition(|it| snapshot.outgoing.is_going(it) || kueue_labels::is_queued_with_old_labels(it, snapshot.set));
    let waiting = rest.iter().filter(|it| snapshot.outgoing.contains(it)).count();
    let replacements = waiting.min(length(snapshot.set.replacement_limits.max_surge));
    let surplus = rest.len().saturating_sub(length(spec.replicas()) + replacements);
    if surplus > 0 {
        rest.sort_by_cached_key(|assessed| DeletionRank::of(assessed, spec.min_ready_seconds, snapshot));
        leaving.extend(&rest[..surplus]);
    }
    let names: HashSet<_> = leaving.iter().map(|assessed| assessed.name()).collect();
    Selection { staying: snapshot.active.iter().filter(|it| !names.contains(it.name())).collect(), leaving }
}

/// The clusters of which a scale-down by one would take one, likeliest first. Their requests decide among them.
pub(crate) fn next_to_go<'a>(snapshot: &'a Snapshot<'_>, spec: &ReplicaSetSpec) -> Vec<&'a Assessment> {
    let has_requests = spec.serving.as_ref().is_some_and(|serving| serving.metrics_port.is_some());
    let rank = |assessed| DeletionRank { requests: 0, ..DeletionRank::of(assessed, spec.min_ready_seconds, snapshot) };
    let mut ranked: Vec<_> = snapshot.active.iter().map(|assessed| (rank(assessed), assessed)).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let Some(&(first, _)) = ranked.first() else { return Vec::new() };
    let differs_only_in_age = |rank: DeletionRank| DeletionRank { newest_first: first.newest_first, ..rank } == first;
    ranked.retain(|(rank, _)| *rank == first || has_requests && differs_only_in_age(*rank));
    ranked.into_iter().map(|(_, assessed)| assessed).collect()
}

pub(crate) fn create_missing(
    snapshot: &Snapshot<'_>,
    spec: &ReplicaSetSpec,
    context: &mut Context,
    plan: &mut Plan<FullStatus>,
) {
    let (set, present) = (snapshot.set, snapshot.owned.count());
    let mut wanted = snapshot.wanted();
    if let Some(limit) = &snapshot.surge_limit {
        wanted = limit.allowed;
        // The other ReplicaSets' pods do not wake this one.
        plan.wake_at(after(snapshot.now, 1));
    } else {
        wanted += surge::for_repairs(set, &snapshot.owned, snapshot.cache, snapshot.now);
    }
    let missing = wanted.saturating_sub(present).min(most_at_once(snapshot, spec));
    if missing == 0 {
        return;
    }
    if context.has_observed(&set.meta, set.status.observed_generation) {
        plan.push(Step::confirm_owner());
    }
    let cluster = unnamed_cluster(set, spec, &nodes_to_avoid(snapshot));
    let mut creates = Vec::new();
    for _ in 0..missing.min(MAX_CREATES) {
        creates.push(Action::Create(NewObject { name: unused_name(snapshot, context), ..cluster.clone() }));
    }
    plan.push(Step::new(Reasons::new("SuccessfulCreate", "FailedCreate"), creates));
}

/// Pods that tolerate a node's taint could otherwise be put on the very node that they are to leave.
fn nodes_to_avoid(snapshot: &Snapshot<'_>) -> Vec<Vec<String>> {
    let mut avoided = suspects::to_avoid(snapshot);
    let waiting = snapshot.outgoing.record.outgoing.iter().map(|it| it.node.clone()).filter(|node| !node.is_empty());
    let waiting: Vec<_> = waiting.take(suspects::MAX_SUSPECTS).collect();
    if !waiting.is_empty() {
        avoided.push(waiting);
    }
    avoided
}

/// A cluster beyond `replicas` waits until all others have their nodes. Two could each take part of what one needs.
fn most_at_once(snapshot: &Snapshot<'_>, spec: &ReplicaSetSpec) -> usize {
    let lacking = length(spec.replicas()).saturating_sub(snapshot.active.len());
    if lacking > 0 {
        return lacking;
    }
    let needs_no_node =
        |it: &Assessment| it.cluster.is_scheduled() || matches!(it.phase, Phase::Suspended(_) | Phase::Queued(..));
    usize::from(snapshot.active.iter().all(needs_no_node))
}

pub(crate) fn unnamed_cluster(set: &ReplicaSet, spec: &ReplicaSetSpec, avoided: &[Vec<String>]) -> NewObject {
    let metadata = spec.template.metadata.clone();
    let cluster_spec = suspects::preferring_other_nodes(revision_label::cluster_spec_with_label(spec), avoided);
    let mut cluster = NewObject::new(Cluster::SOURCE, String::new(), metadata.labels, json!({"spec": cluster_spec}));
    cluster.annotations = annotations::for_new_object(metadata.annotations);
    cluster.finalizers = metadata.finalizers;
    kueue_labels::add_to(&mut cluster, set);
    cluster
}

pub(crate) fn unused_name(snapshot: &Snapshot<'_>, context: &mut Context) -> String {
    let (cache, namespace) = (snapshot.cache, &snapshot.set.meta.namespace);
    // The pods of an earlier cluster with the same name would be selected by the new one's Service.
    let is_taken = |name: &str| {
        cache.named::<Cluster>(namespace, name).is_some() || !cache.prefixed::<Pod>(namespace, name).is_empty()
    };
    context.names.unique(&snapshot.set.prefix, is_taken)
}
