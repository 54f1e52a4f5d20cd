//! The states Complete and Failed, in which only cleaning up is left.

use ray_api::job::DeletionPolicy;
use ray_kit::origin;
use reconcile_kit::{Action, Patch, Reasons, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::Snapshot;
use super::{deletion_rules, pod_group, stop};

pub(super) fn clean_up(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let mut due = DeletionPolicy::DeleteNone;
    for (time, policy) in deletion_rules::schedule(snapshot.spec, snapshot.stored, snapshot.settings) {
        if time <= snapshot.now {
            due = due.max(policy);
        } else {
            draft.plan.wake_at(time);
        }
    }
    match (due, snapshot.own_cluster()) {
        (DeletionPolicy::DeleteSelf, _) => {
            let delete = Action::Delete(snapshot.job.into());
            return draft.plan.push(Step::new(Reasons::new("", "FailedToDeleteRayJob"), [delete]));
        }
        (DeletionPolicy::DeleteCluster, Some(cluster)) => {
            return draft.plan.push(Step::new(origin::DELETE_CLUSTER, [Action::Delete((&**cluster).into())]));
        }
        (DeletionPolicy::DeleteWorkers, Some(cluster)) => {
            let groups = cluster.state.spec().map(|spec| spec.worker_group_specs).unwrap_or_default();
            let running = groups.iter().enumerate().filter(|(_, group)| !group.suspend);
            let suspend =
                |index| json!({"op": "add", "path": format!("/spec/workerGroupSpecs/{index}/suspend"), "value": true});
            let operations: Vec<_> = running.map(|(index, _)| suspend(index)).collect();
            if !operations.is_empty() {
                let patch = Action::Patch((&**cluster).into(), Patch::Json(operations));
                let step = Step::new(origin::UPDATE_CLUSTER, [patch]);
                draft.plan.push(step.because("its workers are suspended, as the job has ended"));
            }
        }
        _ => {}
    }
    if snapshot.own_cluster().is_some() {
        draft.plan.notices.extend(deletion_rules::no_rule_matches(snapshot.spec, snapshot.stored));
    }
    stop::remaining_work(snapshot, draft);
    pod_group::shrink(snapshot, draft);
}
