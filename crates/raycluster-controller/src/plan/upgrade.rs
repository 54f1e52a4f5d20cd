//! `upgradeStrategy: Recreate`: all pods are replaced when the spec no longer matches the head's digest.

use ray_api::cluster::{HEAD_RESTART_DISABLED, UpgradeKind};
use ray_api::conditions::Cause;
use ray_api::keys;
use reconcile_kit::{Action, Reasons, Step};
use serde_json::json;

use super::draft::Draft;
use super::snapshot::Snapshot;
use super::{head, suspend};
use crate::pod::Blueprint;

/// Gives whether the pods are being removed, in which case none may be made.
pub(super) fn recreate(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> bool {
    let Blueprint { controller, cluster, .. } = blueprint;
    if cluster.spec.upgrade_strategy.kind != Some(UpgradeKind::Recreate) {
        return false;
    }
    let Some(pod) = snapshot.head() else { return false };
    let Some(head) = &pod.head else { return false };
    let (hash, hasher) = (controller.spec_hash(cluster.spec), controller.hasher());
    if head.hasher != hasher || head.hash.is_empty() && !hash.is_empty() {
        // Its digest cannot be compared with ours, so the pods are taken to be current.
        let patch = json!({"metadata": {"annotations": {keys::SPEC_HASH: hash, keys::OPERATOR_VERSION: hasher}}});
        let step = Step::new(Reasons::new("", "FailedToUpdateHeadPod"), [Action::merge(pod, patch)]);
        if !pod.meta.is_terminating() {
            draft.plan.push(step);
        }
        return false;
    }
    let outdated = head.hash != hash && !hash.is_empty();
    if outdated && head::is_restart_disabled(snapshot) {
        let message = format!(
            "no pod is recreated, as the head could not come back; remove the annotation {}",
            keys::NO_HEAD_RESTART
        );
        draft.ignored.push(Cause::new(HEAD_RESTART_DISABLED, message));
        return false;
    }
    if outdated {
        let why = "the spec has changed, and upgradeStrategy is Recreate";
        suspend::delete_all(snapshot, why, &mut draft.plan);
        draft.wait = Some(Cause::new("Recreating", format!("{why}; waiting for head pod {} to go", pod.meta.name)));
    }
    outdated
}
