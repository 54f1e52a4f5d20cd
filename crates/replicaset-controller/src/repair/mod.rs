//! Replaces broken clusters.
//!
//! One reconcile marks a cluster for replacement in the status, where the field is called `condemned`, and a later one
//! deletes it. The counts and times that set the pace are stored in that same write, so no crash can lose them.
//! A cluster in a queue of Kueue is restarted instead: see `restart.rs`.

mod pacing;
mod restart;
pub(crate) mod suspects;

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::repair::{Health, Policy, RepairStatus};
use ray_api::replica_set::FullStatus;
use reconcile_kit::conditions;
use reconcile_kit::{Action, Event, Plan, Reasons, Step, summarise};

use self::pacing::{Candidate, Pace};
use crate::assess::{Assessment, Broken};
use crate::model::Pod;
use crate::removal::{Permission, Removal, permission};
use crate::snapshot::Snapshot;

pub(crate) struct RepairPlan {
    policy: Policy,
    /// What to store in `status.repair`.
    pub(crate) record: RepairStatus,
    /// Why no broken cluster is being replaced yet.
    delay: Option<String>,
}

impl RepairPlan {
    /// None if the ReplicaSet has no `spec.repair`, as under AIBrix's CRD.
    pub(crate) fn new(snapshot: &Snapshot<'_>) -> Option<Self> {
        let policy = snapshot.set.spec.as_ref().ok()?.repair?.policy;
        let stored = &snapshot.set.status.repair;
        let mut record = RepairStatus { clusters: Default::default(), next_time: None, ..stored.clone() };
        for assessed in &snapshot.active {
            if let Some(health) = &assessed.health
                && health.record != Health::default()
            {
                record.clusters.insert(assessed.cluster.uid().into(), health.record.clone());
            }
        }
        // The mark is what lets a replacement start beside it.
        for uid in &snapshot.owned.replaced {
            record.clusters.insert(uid.to_string(), Health { condemned: true, ..Health::default() });
        }
        record.has_served = snapshot.set.has_served() || snapshot.active.iter().any(Assessment::is_ready);
        record.suspect_nodes.retain(|_, suspect| snapshot.now < suspect.until.0);
        Some(Self { policy, record, delay: None })
    }

    /// Deletes the clusters that are marked for replacement, and marks those whose time has come.
    pub(crate) fn replace_broken(
        &mut self,
        snapshot: &Snapshot<'_>,
        clusters: &[&Assessment],
        plan: &mut Plan<FullStatus>,
    ) {
        if self.policy != Policy::Replace {
            return;
        }
        let allowed = clusters.iter().copied().filter(|it| permission(it, Removal::Repair) == Permission::Granted);
        let broken: Vec<_> = allowed.filter_map(|assessed| Some((assessed, assessed.broken()?))).collect();
        let was_marked = |assessed: &Assessment| assessed.health.as_ref().is_some_and(|health| health.record.condemned);

        let unmarked: Vec<_> = broken.iter().copied().filter(|(assessed, _)| !was_marked(assessed)).collect();
        // With nothing new to mark, nothing in the record may change, as that would be a write.
        if !unmarked.is_empty() {
            match pacing::decide(snapshot, &mut self.record, &unmarked) {
                Pace::Wait { until, why } => {
                    self.delay = Some(why);
                    plan.wake_at(until);
                }
                Pace::JoinQueue => {}
                Pace::Replace(batch) => self.mark_for_replacement(&batch, snapshot.now),
            }
        }
        for (assessed, broken) in broken {
            if self.record.clusters.get(assessed.cluster.uid()).is_some_and(|health| health.condemned) {
                plan.once_stored(was_marked(assessed), |plan| plan.push(restart_or_delete(snapshot, assessed, broken)));
            }
        }
    }

    fn mark_for_replacement(&mut self, batch: &[Candidate<'_>], now: Timestamp) {
        let record = &mut self.record;
        for Candidate { assessed, broken, .. } in batch {
            suspects::record_failure(record, assessed, now);
            let restarts_pods = restart::should_restart_pods(assessed, record);
            let health = record.clusters.entry(assessed.cluster.uid().into()).or_default();
            (health.condemned, health.restart_up_to) = (true, None);
            if restarts_pods {
                restart::mark(health, assessed, now);
            }
            let count = record.counts.entry(conditions::valid_reason(&broken.cause.reason)).or_default();
            *count = count.saturating_add(1);
            record.last_reason.clone_from(&broken.cause.reason);
            record.last_message = conditions::valid_message(&describe(assessed, broken));
        }
        pacing::record_batch(record, batch, now);
    }

    /// For the `ClustersBroken` condition.
    pub(crate) fn cause(&self, clusters: &[Assessment]) -> Option<Cause> {
        let all: Vec<_> = clusters.iter().filter_map(|assessed| Some((assessed, assessed.broken()?))).collect();
        let (assessed, broken) = all.iter().min_by_key(|(_, broken)| broken.since)?;
        let mut parts = vec![describe(assessed, broken)];
        if self.policy == Policy::None {
            parts.push("it is kept, as repair.policy is None".into());
        }
        parts.extend(self.delay.clone());
        if all.len() > 1 {
            parts.push(format!("{} more are broken", all.len() - 1));
        }
        Some(Cause::new(&broken.cause.reason, parts.join("; ")))
    }
}

/// The pods are read from the API server first: a watch that has fallen silent may be hiding that they have healed.
fn restart_or_delete(snapshot: &Snapshot<'_>, assessed: &Assessment, broken: &Broken) -> Step {
    let confirm = Pod::confirm(assessed.name(), &snapshot.set.meta, snapshot.cache);
    if assessed.health_record().restart_up_to.is_some() {
        let note = format!("Restarting all pods of RayCluster {}, which keeps its quota", assessed.name());
        let event = Event::normal("RestartingCluster", format!("{note}: {}", broken.cause.message));
        let actions = [confirm].into_iter().chain(restart::delete_old_pods(assessed));
        return Step::new(Reasons::new("", "FailedDelete"), actions).scoped(assessed.name()).announced(event);
    }
    // In the foreground, as `OwnedClusters::replaced` needs the object to tell a repair from a scale-down.
    let delete = Action::DeleteInForeground((&*assessed.cluster.object).into());
    Step::new(Reasons::new("ReplacingCluster", "FailedDelete"), [confirm, delete]).because(&broken.cause.message)
}

pub(crate) fn describe(assessed: &Assessment, broken: &Broken) -> String {
    let mut message = format!("cluster {} is broken: {}", assessed.name(), broken.cause.message);
    let nodes = suspects::nodes_of(assessed);
    if nodes.len() > 1 {
        message += &format!("; the fault may be on any of the nodes {}", summarise(nodes));
    }
    message
}
