//! Groups whose replicas each span several pods, which start and stop together.
//!
//! A replica that lacks a member has either lost it or never had it, as when a quota or a crash cut its creation
//! short. Its pods carry an annotation until it has been whole, so that the second sort is completed and not churned.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ray_api::{keys, names};
use reconcile_kit::{Action, Cached, MAX_CREATES, Reasons, Step, length};
use serde_json::json;

use super::draft::Draft;
use super::head;
use super::worker_group::Workers;
use crate::observed::Pod;

type Members<'a> = Vec<&'a Cached<Pod>>;

/// Where a new pod goes.
enum Place<'a> {
    /// A host of a replica, which has no name yet if it is new.
    Host { replica: Option<&'a str>, index: u32, host: u32 },
    /// Among pods that belong to no replica.
    Loose,
}

pub(super) fn converge(workers: &Workers<'_>, draft: &mut Draft<'_>) {
    let size = workers.spec.size();
    let (hosts, desired) = (length(size.hosts), length(size.desired));
    let (mut replicas, mut loose) = (BTreeMap::<&str, Members<'_>>::new(), Members::new());
    for &pod in &workers.pods {
        pod.host.as_ref().map_or(&mut loose, |host| replicas.entry(&host.replica).or_default()).push(pod);
    }
    // Pods from before the group had replicas count in sets of `hosts`, and are replaced singly.
    let occupied = replicas.len() + loose.len().div_ceil(hosts);
    let mut live_loose = workers.delete_ended_and_named(&loose, draft);
    live_loose.sort_by_key(|pod| !pod.state.is_ready());
    let mut live: Vec<(Option<&str>, &[&Cached<Pod>])> = Vec::new();
    for (name, members) in &replicas {
        match defect(workers, members, hosts, draft) {
            Some(defect) => workers.delete(members, name, format!("replica {name} {defect}"), draft),
            None => live.push((Some(name), members)),
        }
    }
    // KubeRay does not count loose pods, so they and their duplicates may both be at work.
    if live_loose.iter().any(|pod| workers.snapshot.spares(pod)) {
        if live.len() + live_loose.len().div_ceil(hosts) > desired {
            draft.spared.extend(live_loose.iter().map(|pod| pod.meta.name.to_string()));
        }
    } else {
        live.extend(live_loose.chunks(hosts).map(|members| (None, members)));
    }

    live.sort_by_key(|(name, members)| {
        let ready = members.iter().filter(|pod| pod.state.is_ready()).count();
        (ready, name.is_some(), Reverse(members.iter().map(|pod| pod.index).max()))
    });
    let (surplus, kept) = live.split_at(live.len().saturating_sub(desired));
    workers.delete_surplus(&surplus.iter().flat_map(|(_, members)| members.iter().copied()).collect::<Vec<_>>(), draft);

    let named = || kept.iter().filter_map(|(name, members)| Some(((*name)?, *members)));
    let whole = named().filter(|(_, members)| members.len() >= hosts).flat_map(|(_, members)| members);
    let finish = json!({"metadata": {"annotations": {keys::ASSEMBLING: null}}});
    let patches = whole.filter(|pod| is_assembling(pod)).map(|pod| Action::merge(pod, finish.clone()));
    draft.plan.push(Step::new(Reasons::new("", "FailedToUpdateWorkerPod"), patches).scoped(&workers.spec.group_name));

    let last_host = size.hosts.unsigned_abs();
    let gaps = named().filter(|(_, members)| members.len() < hosts).flat_map(|(name, members)| {
        let present: HashSet<u32> = members.iter().filter_map(|pod| pod.host.as_ref()?.index).collect();
        let index = members.iter().find_map(|pod| pod.index).unwrap_or(0);
        let absent = (0..last_host).filter(move |host| !present.contains(host)).take(hosts - members.len());
        absent.map(move |host| Place::Host { replica: Some(name), index, host })
    });
    let loose_gaps = if occupied <= desired { loose.len().next_multiple_of(hosts) - loose.len() } else { 0 };
    let new = workers.free_indexes().take(desired.saturating_sub(occupied));
    let new = new.flat_map(|index| (0..last_host).map(move |host| Place::Host { replica: None, index, host }));
    let places = gaps.chain(std::iter::repeat_with(|| Place::Loose).take(loose_gaps)).chain(new);
    create(workers, places.take(MAX_CREATES).collect(), draft);
}

/// Why a replica has to go, if it does.
fn defect(workers: &Workers<'_>, members: &[&Cached<Pod>], hosts: usize, draft: &mut Draft<'_>) -> Option<String> {
    for pod in members {
        if workers.is_named_for_deletion(pod) {
            return Some(format!("has {} in workersToDelete", pod.meta.name));
        }
        if head::is_due_for_replacement(pod, workers.snapshot, draft) {
            return Some(format!("has lost a host: {}", head::describe_end(pod)));
        }
        if pod.meta.is_terminating() {
            return Some(format!("has lost its host {}", pod.meta.name));
        }
    }
    let shrunk = members.len() < hosts && !members.iter().all(|pod| is_assembling(pod));
    let oversized = members.len() > hosts && !members.iter().any(|pod| workers.snapshot.spares(pod));
    if shrunk || oversized { Some(format!("has {} hosts, and needs {hosts}", members.len())) } else { None }
}

fn is_assembling(pod: &Cached<Pod>) -> bool {
    pod.host.as_ref().is_some_and(|host| host.assembling)
}

fn create(workers: &Workers<'_>, places: Vec<Place<'_>>, draft: &mut Draft<'_>) {
    let mut newest = String::new();
    workers.create(draft, places, |pod, place| {
        let Place::Host { replica, index, host } = place else { return };
        if replica.is_none() && host == 0 {
            newest = names::replica(&workers.spec.group_name, &pod.name);
        }
        pod.labels.extend([
            (keys::REPLICA_NAME.into(), replica.unwrap_or(&newest).into()),
            (keys::REPLICA_INDEX.into(), index.to_string()),
            (keys::HOST_INDEX.into(), host.to_string()),
        ]);
        pod.annotations.insert(keys::ASSEMBLING.into(), "true".into());
    });
}
