//! Keeps a cluster's PodGroup at the cluster's size.

use ray_api::conditions::Cause;
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Projection, Reasons, Step};
use serde_json::{Map, Value, json};

use super::draft::Draft;
use super::snapshot::{Snapshot, is_orphan};
use crate::gang::{self, Gang};
use crate::observed::{Converged, GangSpec, VolcanoGroup};
use crate::pod::Blueprint;
use crate::totals;

pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    match snapshot
        .settings
        .scheduler
        .and_then(|scheduler| gang::pod_group(scheduler, &snapshot.meta.name, &blueprint.cluster))
    {
        Some(gang) if gang.object.source == VolcanoGroup::SOURCE => keep::<0>(gang, snapshot, draft),
        Some(gang) => keep::<1>(gang, snapshot, draft),
        None => {}
    }
}

fn keep<const WATCH: u8>(gang: Gang, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>)
where
    Converged<GangSpec, WATCH>: Projection,
{
    let Some(live) = snapshot.named::<Converged<GangSpec, WATCH>>(&gang.object.name) else {
        let step = Step::new(Reasons::new("CreatedPodGroup", "FailedToCreatePodGroup"), [Action::Create(gang.object)]);
        return draft.plan.push(step.required());
    };
    // KubeRay owns the PodGroup of scheduler-plugins without controlling it.
    if !live.meta.owners.contains(&snapshot.meta.uid) {
        let advice = if is_orphan(&live.meta) { "delete it to get a new one" } else { "waiting for it to go" };
        let message = format!("PodGroup {} is not this cluster's, and is not resized; {advice}", gang.object.name);
        draft.ignored.push(Cause::new("PodGroupNotOwned", message));
        return draft.plan.wake_at(after(snapshot.now, 5));
    }
    let stored = live.spec.unpack();
    let amounts =
        stored.min_resources.iter().map(|(name, quantity)| (name.clone(), quantity.amount().unwrap_or_default()));
    if stored.min_member != gang.members || amounts.collect::<totals::Totals>() != gang.resources {
        let mut resources: Map<_, _> = stored.min_resources.keys().map(|name| (name.clone(), Value::Null)).collect();
        resources
            .extend(totals::printed(&gang.resources).into_iter().map(|(name, amount)| (name.into(), amount.into())));
        let patch = Action::merge(live, json!({"spec": {"minMember": gang.members, "minResources": resources}}));
        draft.plan.push(Step::new(Reasons::new("UpdatedPodGroup", "FailedToUpdatePodGroup"), [patch]));
    }
}
