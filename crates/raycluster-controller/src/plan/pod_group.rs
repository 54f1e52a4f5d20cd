//! Keeps a cluster's PodGroup at the cluster's size.

use ray_api::conditions::Cause;
use ray_kit::gang::{self, GangSpec, Size};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, NewObject, Projection, Reasons, Step};

use super::draft::Draft;
use super::snapshot::{Snapshot, is_orphan};
use crate::observed::Converged;
use crate::pod::Blueprint;

pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let Some(scheduler) = snapshot.settings.scheduler else { return };
    let size = Size::of(scheduler, &blueprint.cluster);
    match gang::pod_group(scheduler, &snapshot.meta.name, &blueprint.cluster, &size) {
        Some(group) if group.source == gang::VOLCANO_GROUP => keep::<0>(group, &size, snapshot, draft),
        Some(group) => keep::<1>(group, &size, snapshot, draft),
        None => {}
    }
}

fn keep<const WATCH: u8>(group: NewObject, size: &Size, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>)
where
    Converged<GangSpec, WATCH>: Projection,
{
    let Some(live) = snapshot.named::<Converged<GangSpec, WATCH>>(&group.name) else {
        let step = Step::new(Reasons::new("CreatedPodGroup", "FailedToCreatePodGroup"), [Action::Create(group)]);
        return draft.plan.push(step.required());
    };
    // KubeRay owns the PodGroup of scheduler-plugins without controlling it.
    if !live.meta.owners.contains(&snapshot.meta.uid) {
        let advice = if is_orphan(&live.meta) { "delete it to get a new one" } else { "waiting for it to go" };
        let message = format!("PodGroup {} is not this cluster's, and is not resized; {advice}", group.name);
        draft.ignored.push(Cause::new("PodGroupNotOwned", message));
        return draft.plan.wake_at(after(snapshot.now, 5));
    }
    let patch = size.patch_for(&live.spec.unpack()).map(|patch| Action::merge(live, patch));
    draft.plan.push(Step::new(Reasons::new("UpdatedPodGroup", "FailedToUpdatePodGroup"), patch));
}
