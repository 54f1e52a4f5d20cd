//! The clusters that are to be replaced, and which of them may go now.
//!
//! Take 3 replicas, one of them on a cordoned node. With `replacementLimits.maxSurge: 1` a fourth cluster is created.
//! Once 4 are available, the outgoing one may go, as 3 remain. With `maxUnavailable: 1` it may go while only 2 remain.

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::disruption::{DisruptionStatus, Outgoing, OutgoingReason, Stage};
use ray_api::replica_set::ReplicaSetSpec;
use reconcile_kit::conditions::{after, time};
use reconcile_kit::length;

use super::notice::{self, Stop};
use crate::assess::{Assessment, Phase};
use crate::snapshot::Snapshot;
use crate::traffic;

#[derive(Default)]
pub(crate) struct OutgoingClusters {
    /// For `status.disruption`.
    pub(crate) record: DisruptionStatus,
    /// The names of those that go now, or go on draining.
    going: Vec<String>,
    /// When time alone may make one go.
    pub(crate) recheck_at: Option<Timestamp>,
}

/// An outgoing cluster that still has its pods.
struct Candidate<'a> {
    assessed: &'a Assessment,
    entry: Outgoing,
    /// When it must begin to drain, with or without a replacement.
    deadline: Option<Timestamp>,
}

impl OutgoingClusters {
    pub(crate) fn of(snapshot: &Snapshot<'_>) -> Self {
        let set = snapshot.set;
        let spec = match &set.spec {
            Ok(spec) if !set.has_foreign_crd() && !set.meta.is_terminating() => spec,
            _ => return Self::default(),
        };
        let clusters = snapshot.active.iter().chain(&snapshot.draining);
        let mut candidates: Vec<_> = clusters.filter_map(|assessed| candidate(snapshot, assessed)).collect();
        candidates.sort_by_key(|it| (it.entry.stage == Stage::Waiting, it.entry.reason, it.entry.since.0));

        let mut outgoing = Self::default();
        outgoing.record.outgoing = deleted(snapshot, spec);
        if candidates.iter().any(|it| it.entry.reason == OutgoingReason::NodeCordoned) {
            outgoing.record.most_nodes_are_cordoned = notice::most_nodes_are_cordoned(snapshot);
        }
        outgoing.apply_timeout(spec, &mut candidates, snapshot.now);
        outgoing.apply_deadlines(&mut candidates, snapshot.now);
        outgoing.decide_which_go(snapshot, spec, candidates);
        outgoing.record.another_is_down = outgoing.another_is_down(snapshot);
        outgoing
    }

    pub(crate) fn contains(&self, assessed: &Assessment) -> bool {
        self.stage_of(assessed).is_some()
    }

    pub(crate) fn stage_of(&self, assessed: &Assessment) -> Option<Stage> {
        self.record.outgoing.iter().find(|entry| entry.cluster == assessed.name()).map(|entry| entry.stage)
    }

    pub(crate) fn is_going(&self, assessed: &Assessment) -> bool {
        self.going.iter().any(|name| name == assessed.name())
    }

    /// For the `ClustersOutgoing` condition. It is about the first cluster that waits, if any does.
    pub(crate) fn cause(&self) -> Option<Cause> {
        let entry = self.record.at(Stage::Waiting).next().or(self.record.outgoing.first())?;
        let mut message = format!("cluster {} {entry}", entry.cluster);
        if self.record.outgoing.len() > 1 {
            message += &format!(" (and {} more)", self.record.outgoing.len() - 1);
        }
        Some(Cause::new("Replacing", message))
    }

    /// `timeoutSeconds` runs for one cluster at a time. A cordon of all nodes would otherwise end every cluster at once.
    fn apply_timeout(&self, spec: &ReplicaSetSpec, candidates: &mut [Candidate<'_>], now: Timestamp) {
        let mut entries = self.record.outgoing.iter().chain(candidates.iter().map(|it| &it.entry));
        if !entries.any(|entry| entry.timeout_start.is_some())
            && let Some(next) = candidates.iter_mut().find(|it| !it.entry.node.is_empty())
        {
            next.entry.timeout_start = Some(time(now));
        }
        let Some(seconds) = spec.disruption.and_then(|disruption| disruption.timeout_seconds) else { return };
        for candidate in candidates {
            let timeout = candidate.entry.timeout_start.as_ref().map(|start| after(start.0, seconds.into()));
            candidate.deadline = candidate.deadline.into_iter().chain(timeout).min();
        }
    }

    fn another_is_down(&self, snapshot: &Snapshot<'_>) -> bool {
        let Some(next) = self.record.at(Stage::Waiting).next() else { return false };
        let mut earlier = snapshot.active.iter().filter(|it| it.cluster.object.meta.created < next.since.0);
        earlier.any(|it| {
            !self.contains(it) && matches!(it.phase, Phase::Degraded(_) | Phase::Suspended(_) | Phase::Queued(..))
        })
    }

    /// A cluster whose deadline has passed leaves, with or without a replacement.
    fn apply_deadlines(&mut self, candidates: &mut [Candidate<'_>], now: Timestamp) {
        for candidate in candidates.iter_mut() {
            if candidate.deadline.is_some_and(|deadline| deadline <= now) {
                candidate.entry.stage = Stage::Leaving;
            }
        }
        self.recheck_at = candidates.iter().filter_map(|it| it.deadline).filter(|deadline| *deadline > now).min();
    }

    /// Moves each cluster that may go to its next stage. One that is draining and may not go is put back in service.
    fn decide_which_go(&mut self, snapshot: &Snapshot<'_>, spec: &ReplicaSetSpec, candidates: Vec<Candidate<'_>>) {
        let now = snapshot.now;
        // A draining cluster counts, so that this same rule puts it back in service if another cluster is lost.
        let is_available = |assessed: &Assessment| {
            let gets_traffic = assessed.is_draining() || traffic::gets_traffic(assessed, spec);
            gets_traffic && assessed.available_at(spec.min_ready_seconds).is_some_and(|time| time <= now)
        };
        let is_candidate = |assessed: &Assessment| candidates.iter().any(|it| it.assessed.name() == assessed.name());
        let others = snapshot.active.iter().filter(|it| !is_candidate(it) && snapshot.set.keeps(&it.cluster.object));
        let undecided = candidates.iter().filter(|it| it.entry.stage != Stage::Leaving).map(|it| it.assessed);
        let mut available = others.chain(undecided).filter(|assessed| is_available(assessed)).count();

        let max_unavailable = length(snapshot.set.replacement_limits.max_unavailable);
        for Candidate { assessed, mut entry, .. } in candidates {
            let allowance = if self.record.may_go_early(&entry) { max_unavailable } else { 0 };
            let remaining = available.saturating_sub(usize::from(is_available(assessed)));
            if entry.stage == Stage::Leaving {
                self.going.push(entry.cluster.clone());
            } else if remaining + allowance >= length(spec.replicas()) {
                (available, entry.stage) = (remaining, Stage::Draining);
                self.going.push(entry.cluster.clone());
            }
            self.record.outgoing.push(entry);
        }
    }
}

fn candidate<'a>(snapshot: &Snapshot<'_>, assessed: &'a Assessment) -> Option<Candidate<'a>> {
    let stored = stored(snapshot, assessed.name());
    let since = |reason| stored.filter(|it| it.reason == reason).map_or(time(snapshot.now), |it| it.since.clone());
    let notice = notice::of(snapshot, &assessed.cluster, since(OutgoingReason::NodeTainted).0)?;
    let stage = present_stage(assessed, stored)?;
    let timeout_start = if notice.node.is_empty() { None } else { stored.and_then(|it| it.timeout_start.clone()) };
    let deadline = match notice.stops {
        Stop::Now => Some(snapshot.now),
        Stop::At(time) => Some(after(time, -i64::from(snapshot.set.drain_seconds()))),
        Stop::Never => None,
    };
    let (cluster, reason) = (assessed.name().into(), notice.reason);
    let entry = Outgoing { cluster, reason, node: notice.node, stage, since: since(reason), timeout_start };
    Some(Candidate { assessed, entry, deadline })
}

/// None for a cluster that does not serve. Its pods can be evicted, and its operator then starts them elsewhere.
fn present_stage(assessed: &Assessment, stored: Option<&Outgoing>) -> Option<Stage> {
    if assessed.is_draining() {
        return Some(if assessed.is_ready() { Stage::Draining } else { Stage::Leaving });
    }
    // One failed probe must not cost a cluster whose replacement is still loading. It has the grace of a repair.
    let may_recover = stored.is_some_and(|stored| stored.stage == Stage::Waiting)
        && matches!(assessed.phase, Phase::Degraded(_))
        && assessed.broken().is_none();
    if assessed.is_ready() || may_recover {
        return Some(Stage::Waiting);
    }
    if assessed.cluster.object.replace_requested { Some(Stage::Leaving) } else { None }
}

/// The deleted clusters whose pods are stopping. A replacement may start beside them, and their nodes still wait.
fn deleted(snapshot: &Snapshot<'_>, spec: &ReplicaSetSpec) -> Vec<Outgoing> {
    let lacks_replacement = snapshot.set.replaces_first() && snapshot.active.len() < length(spec.replicas());
    let mut entries = Vec::new();
    // So that an ordinary scale-down does not compare each of its terminating clusters with all the others.
    if !lacks_replacement && snapshot.set.status.disruption.outgoing.is_empty() {
        return entries;
    }
    for name in snapshot.owned.deleted_without_repair(snapshot.cache) {
        if let Some(stored) = stored(snapshot, name) {
            entries.push(Outgoing { stage: Stage::Leaving, ..stored.clone() });
        } else if lacks_replacement {
            entries.push(Outgoing {
                cluster: name.into(),
                reason: OutgoingReason::Deleted,
                node: String::new(),
                stage: Stage::Leaving,
                since: time(snapshot.now),
                timeout_start: None,
            });
        }
    }
    entries
}

fn stored<'a>(snapshot: &Snapshot<'a>, cluster: &str) -> Option<&'a Outgoing> {
    snapshot.set.body.status.disruption.outgoing.iter().find(|entry| entry.cluster == cluster)
}
