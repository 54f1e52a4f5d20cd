//! Under Volcano, the PodGroup of a job's cluster and its submitter.

use ray_api::job::SubmissionMode;
use ray_api::{StringMap, validate};
use ray_kit::gang::{self, Size};
use ray_kit::scheduler::Scheduler;
use ray_kit::totals;
use reconcile_kit::{Action, Cached, Reasons, Step};

use super::children::copied_annotations;
use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::PodGroup;
use crate::submitter;

/// Before the cluster is created.
pub(super) fn grow(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if snapshot.settings.scheduler != Some(Scheduler::Volcano) {
        return;
    }
    let Some(Ok(spec)) = snapshot.spec.ray_cluster_spec.as_ref().map(|spec| spec.view()) else { return };
    let Ok(cluster) = validate::cluster(&spec, &snapshot.job.labels, &snapshot.job.annotations) else { return };
    let mut size = Size::of(Scheduler::Volcano, &cluster);
    // The submitter is no member, as it is made only once the others are ready.
    if matches!(snapshot.spec.submission_mode, SubmissionMode::K8sJob | SubmissionMode::Sidecar) {
        let submitter = submitter::template(snapshot.spec, &cluster.head.ray.image);
        for (name, amount) in totals::of_pod(&submitter.spec.containers) {
            totals::add(&mut size.resources, &name, amount);
        }
    }
    let step = match live(snapshot) {
        Some(group) => resize(group, &size),
        None => {
            let group =
                gang::volcano_group(&snapshot.meta.name, &snapshot.job.labels, copied_annotations(snapshot), &size);
            Step::new(Reasons::new("CreatedPodGroup", "FailedToCreatePodGroup"), [Action::Create(group)])
        }
    };
    draft.plan.push(step.required());
}

/// To what is left of the cluster, so that the queue's quota is not held for nothing.
pub(super) fn shrink(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let Some(group) = live(snapshot) else { return };
    let (spec, none) = (snapshot.own_cluster().and_then(|cluster| cluster.state.spec()), StringMap::new());
    let cluster =
        spec.as_ref().filter(|spec| !spec.suspend).and_then(|spec| validate::cluster(spec, &none, &none).ok());
    let size = cluster.map(|cluster| Size::of(Scheduler::Volcano, &cluster)).unwrap_or_default();
    draft.plan.push(resize(group, &size));
}

fn live<'a>(snapshot: &Snapshot<'a>) -> Option<&'a Cached<PodGroup>> {
    let group =
        snapshot.cache.named::<PodGroup>(&snapshot.meta.namespace, &gang::volcano_group_name(&snapshot.meta.name));
    group.filter(|group| group.meta.is_controlled_by(snapshot.meta))
}

fn resize(group: &Cached<PodGroup>, size: &Size) -> Step {
    let patch = size.patch_for(&group.0).map(|patch| Action::merge(group, patch));
    Step::new(Reasons::new("UpdatedPodGroup", "FailedToUpdatePodGroup"), patch)
}
