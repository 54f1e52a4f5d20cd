//! The worker groups.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ray_api::cluster::WorkerGroup;
use ray_api::pod::Role;
use ray_api::validate::CheckedGroup;
use ray_api::{keys, names};
use reconcile_kit::{Action, Held, MAX_CREATES, NewObject, Reasons, Step, length};

use super::snapshot::delete;
use super::{Draft, Snapshot, head, multi_host};
use crate::observed::Pod;
use crate::pod::Blueprint;

const CREATE: Reasons =
    Reasons { done: "CreatedWorkerPod", failed: "FailedToCreateWorkerPod", condition: "FailedCreateWorkerPod" };
const DELETE: Reasons =
    Reasons { done: "DeletedWorkerPod", failed: "FailedToDeleteWorkerPod", condition: "FailedDeleteWorkerPod" };

/// One group with its pods.
pub(super) struct Workers<'a> {
    pub(super) seen: &'a Snapshot<'a>,
    blueprint: &'a Blueprint<'a>,
    pub(super) spec: &'a WorkerGroup,
    group: &'a CheckedGroup<'a>,
    /// A terminating pod is among them, as it holds its place and its GPUs until it is gone.
    pub(super) pods: Vec<&'a Held<Pod>>,
    victims: HashSet<&'a str>,
}

pub(super) fn converge(blueprint: &Blueprint<'_>, seen: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let mut by_group: BTreeMap<&str, Vec<&Held<Pod>>> = BTreeMap::new();
    for pod in &seen.pods {
        if let Role::Worker(group) = &pod.role {
            by_group.entry(group).or_default().push(pod);
        }
    }
    for (spec, group) in blueprint.cluster.worker_groups() {
        let pods = by_group.remove(spec.group_name.as_str()).unwrap_or_default();
        let victims = spec.scale_strategy.workers_to_delete.iter().map(String::as_str).collect();
        let workers = Workers { seen, blueprint, spec, group, pods, victims };
        if spec.size().hosts > 1 && seen.settings.gates.indexing {
            multi_host::converge(&workers, draft);
        } else {
            single_host(&workers, draft);
        }
    }
    for (group, pods) in by_group {
        let (spared, leftovers): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| seen.spares(pod));
        draft.spared.extend(spared.iter().map(|pod| pod.meta.name.to_string()));
        draft
            .plan
            .push(Step::new(DELETE, delete(leftovers)).scoped(group).because(format!("the spec has no group {group}")));
    }
}

fn single_host(workers: &Workers<'_>, draft: &mut Draft<'_>) {
    let desired = length(workers.spec.size().desired_pods());
    let mut live = workers.delete_doomed(&workers.pods, draft);
    live.sort_by_key(|pod| (pod.state.is_ready(), !pod.state.node.is_empty(), Reverse((pod.index, pod.meta.created))));
    workers.delete_surplus(&live[..live.len().saturating_sub(desired)], draft);

    let missing = desired.saturating_sub(workers.pods.len()).min(MAX_CREATES);
    let numbered = workers.seen.settings.gates.indexing;
    let indexes: Vec<_> = workers.free_indexes().take(missing).collect();
    workers.create(draft, indexes, |pod, index| {
        pod.labels.extend(numbered.then(|| (keys::REPLICA_INDEX.into(), index.to_string())));
    });
}

impl<'a> Workers<'a> {
    pub(super) fn is_victim(&self, pod: &Held<Pod>) -> bool {
        self.victims.contains(&*pod.meta.name)
    }

    /// Deletes those of `pods` that have ended or are named for deletion, and gives those that stay.
    pub(super) fn delete_doomed(&self, pods: &[&'a Held<Pod>], draft: &mut Draft<'_>) -> Vec<&'a Held<Pod>> {
        let live = pods.iter().copied().filter(|pod| !pod.meta.is_terminating());
        let (victims, live): (Vec<_>, Vec<_>) = live.partition(|pod| self.is_victim(pod));
        let (ended, live): (Vec<_>, Vec<_>) = live.into_iter().partition(|pod| head::is_due(pod, self.seen, draft));
        if let Some(first) = ended.first() {
            self.delete(&ended, "ended", head::ending(first), draft);
        }
        self.delete(&victims, "victims", "named in workersToDelete".into(), draft);
        live
    }

    /// Under Ray's autoscaler it alone knows which workers are idle, and it names them.
    pub(super) fn delete_surplus(&self, surplus: &[&Held<Pod>], draft: &mut Draft<'_>) {
        if !self.blueprint.cluster.spec.enable_in_tree_autoscaling || self.seen.settings.delete_despite_autoscaler {
            let state = if self.spec.suspend { "is suspended" } else { "has too many pods" };
            self.delete(surplus, "surplus", format!("group {} {state}", self.spec.group_name), draft);
        }
    }

    pub(super) fn delete(&self, pods: &[&Held<Pod>], scope: &str, why: String, draft: &mut Draft<'_>) {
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
        let prefix = names::worker_pod_prefix(&self.seen.meta.name, name);
        // A name that lingers in workersToDelete would doom its next bearer.
        let replicas: HashSet<_> = self.pods.iter().filter_map(|pod| Some(&pod.host.as_ref()?.replica)).collect();
        let is_taken = |pod: &str| {
            self.victims.contains(pod)
                || self.seen.named::<Pod>(pod).is_some()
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
