//! One worker group with its pods, and the steps that create and delete them.

use std::collections::HashSet;

use ray_api::cluster::WorkerGroup;
use ray_api::names;
use ray_api::validate::CheckedGroup;
use reconcile_kit::{Action, Cached, NewObject, Reasons, Step};

use super::draft::Draft;
use super::head;
use super::snapshot::{Snapshot, delete};
use crate::observed::Pod;
use crate::pod::Blueprint;

const CREATE: Reasons =
    Reasons { done: "CreatedWorkerPod", failed: "FailedToCreateWorkerPod", condition: "FailedCreateWorkerPod" };
pub(super) const DELETE: Reasons =
    Reasons { done: "DeletedWorkerPod", failed: "FailedToDeleteWorkerPod", condition: "FailedDeleteWorkerPod" };

/// One group with its pods.
pub(super) struct Workers<'a> {
    pub(super) snapshot: &'a Snapshot<'a>,
    pub(super) blueprint: &'a Blueprint<'a>,
    pub(super) spec: &'a WorkerGroup,
    pub(super) group: &'a CheckedGroup<'a>,
    /// A terminating pod is among them, as it holds its place and its GPUs until it is gone or stuck.
    pub(super) pods: Vec<&'a Cached<Pod>>,
    /// The names in `workersToDelete`.
    pub(super) to_delete: HashSet<&'a str>,
}

impl<'a> Workers<'a> {
    pub(super) fn is_named_for_deletion(&self, pod: &Cached<Pod>) -> bool {
        self.to_delete.contains(&*pod.meta.name)
    }

    /// Deletes those of `pods` that have ended or are named for deletion, and gives those that stay.
    pub(super) fn delete_ended_and_named(
        &self,
        pods: &[&'a Cached<Pod>],
        draft: &mut Draft<'_>,
    ) -> Vec<&'a Cached<Pod>> {
        let live = pods.iter().copied().filter(|pod| !pod.meta.is_terminating());
        let (to_delete, live): (Vec<_>, Vec<_>) = live.partition(|pod| self.is_named_for_deletion(pod));
        let (ended, live): (Vec<_>, Vec<_>) =
            live.into_iter().partition(|pod| head::is_due_for_replacement(pod, self.snapshot, draft));
        if let Some(first) = ended.first() {
            self.delete(&ended, "ended", head::describe_end(first), draft);
        }
        self.delete(&to_delete, "victims", "named in workersToDelete".into(), draft);
        live
    }

    /// Under Ray's autoscaler it alone knows which workers are idle, and it names them.
    pub(super) fn delete_surplus(&self, surplus: &[&Cached<Pod>], draft: &mut Draft<'_>) {
        if !self.blueprint.cluster.spec.enable_in_tree_autoscaling || self.snapshot.settings.delete_despite_autoscaler {
            let state = if self.spec.suspend { "is suspended" } else { "has too many pods" };
            self.delete(surplus, "surplus", format!("group {} {state}", self.spec.group_name), draft);
        }
    }

    pub(super) fn delete(&self, pods: &[&Cached<Pod>], scope: &str, why: String, draft: &mut Draft<'_>) {
        let step = Step::new(DELETE, delete(pods.iter().copied()));
        draft.plan.push(step.scoped(format!("{}/{scope}", self.spec.group_name)).because(why));
    }

    /// The replica numbers that no pod has, lowest first.
    pub(super) fn free_indexes(&self) -> impl Iterator<Item = u32> + use<> {
        let used: HashSet<u32> = self.pods.iter().filter_map(|pod| pod.index).collect();
        (0..u32::MAX).filter(move |index| !used.contains(index))
    }

    /// Creates a pod for each of `places`, which `mark` writes on it.
    pub(super) fn create<P>(&self, draft: &mut Draft<'_>, places: Vec<P>, mut mark: impl FnMut(&mut NewObject, P)) {
        if places.is_empty() {
            return;
        }
        let (template, name) = (self.blueprint.pod(self.group), &self.spec.group_name);
        let prefix = names::worker_pod_prefix(&self.snapshot.meta.name, name);
        // A name that lingers in workersToDelete would doom its next bearer.
        let replicas: HashSet<_> = self.pods.iter().filter_map(|pod| Some(&pod.host.as_ref()?.replica)).collect();
        let is_taken = |pod: &str| {
            self.to_delete.contains(pod)
                || self.snapshot.named::<Pod>(pod).is_some()
                || replicas.contains(&names::replica(name, pod))
        };
        let pods = places.into_iter().map(|place| {
            let mut pod = NewObject { name: draft.context.names.unique(&prefix, is_taken), ..template.clone() };
            mark(&mut pod, place);
            Action::Create(pod)
        });
        let step = Step::new(CREATE, pods).scoped(name);
        draft.plan.push(step);
    }
}
