//! The worker groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ray_api::keys;
use ray_api::pod::Role;
use reconcile_kit::{Cached, MAX_CREATES, Step, length};

use super::draft::Draft;
use super::multi_host;
use super::snapshot::{Snapshot, delete};
use super::worker_group::{DELETE, Workers};
use crate::observed::Pod;
use crate::pod::Blueprint;

pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    let mut by_group: BTreeMap<&str, Vec<&Cached<Pod>>> = BTreeMap::new();
    for pod in &snapshot.pods {
        if let Role::Worker(group) = &pod.role
            && !snapshot.is_stuck(pod)
        {
            by_group.entry(group).or_default().push(pod);
        }
    }
    for (spec, group) in blueprint.cluster.worker_groups() {
        let pods = by_group.remove(spec.group_name.as_str()).unwrap_or_default();
        let to_delete = spec.scale_strategy.workers_to_delete.iter().map(String::as_str).collect();
        let workers = Workers { snapshot, blueprint, spec, group, pods, to_delete };
        if spec.size().hosts > 1 && snapshot.settings.gates.indexing {
            multi_host::converge(&workers, draft);
        } else {
            single_host(&workers, draft);
        }
    }
    for (group, pods) in by_group {
        let (spared, leftovers): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| snapshot.spares(pod));
        draft.spared.extend(spared.iter().map(|pod| pod.meta.name.to_string()));
        draft
            .plan
            .push(Step::new(DELETE, delete(leftovers)).scoped(group).because(format!("the spec has no group {group}")));
    }
}

fn single_host(workers: &Workers<'_>, draft: &mut Draft<'_>) {
    let desired = length(workers.spec.size().desired_pods());
    let mut live = workers.delete_ended_and_named(&workers.pods, draft);
    live.sort_by_key(|pod| (pod.state.is_ready(), !pod.state.node.is_empty(), Reverse((pod.index, pod.meta.created))));
    workers.delete_surplus(&live[..live.len().saturating_sub(desired)], draft);

    let missing = desired.saturating_sub(workers.pods.len()).min(MAX_CREATES);
    let numbered = workers.snapshot.settings.gates.indexing;
    let indexes: Vec<_> = workers.free_indexes().take(missing).collect();
    workers.create(draft, indexes, |pod, index| {
        if numbered {
            pod.labels.insert(keys::REPLICA_INDEX.into(), index.to_string());
        }
    });
}
