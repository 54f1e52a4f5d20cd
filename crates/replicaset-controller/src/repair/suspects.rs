//! The nodes that may have broken a cluster, and that new clusters prefer to avoid.
//!
//! A bad GPU under a worker crashes the model server on the head, so the pod that fails seldom shows the node at fault.
//! All of a cluster's nodes are therefore suspected, and the bad one stands out by recurring.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ray_api::conditions::Cause;
use ray_api::identity;
use ray_api::limits::MAX_SPEC_BYTES;
use ray_api::pod::Role;
use ray_api::repair::{RepairStatus, SuspectNode};
use ray_api::rollout::UNSCHEDULABLE;
use reconcile_kit::conditions::{self, after};
use reconcile_kit::summarise;
use serde_json::{Value, json};

use crate::assess::{Assessment, pod_that_cannot_pull};
use crate::model::{crashes_since, siblings};
use crate::snapshot::Snapshot;

/// Long enough for a replacement to crash several times late in a load of half an hour.
const SUSPECT_SECONDS: i64 = 6 * 3600;
/// Each is stored, and is named in every pod template of a new cluster.
pub(crate) const MAX_SUSPECTS: usize = 32;
/// The most that Kubernetes allows. The scheduler otherwise prefers a node that has the image, as a suspect does.
const WEIGHT: i32 = 100;

/// The nodes that may be to blame for a broken cluster.
pub(super) fn nodes_of(assessed: &Assessment) -> BTreeSet<&str> {
    let (cluster, record) = (&assessed.cluster, assessed.health_record());
    let lacks_room = assessed.broken().is_some_and(|broken| broken.cause.reason == UNSCHEDULABLE);
    let lost_a_pod = record.disrupted && record.crash_looping_since.is_none();
    if lost_a_pod || lacks_room || pod_that_cannot_pull(cluster).is_some() {
        return BTreeSet::new();
    }
    let placed = || cluster.live_pods().filter(|pod| !pod.state.node.is_empty());
    let head_is_well = cluster.head().is_some_and(|head| head.state.is_ready() && crashes_since(record, head) == 0);
    let unready_workers = || placed().filter(|pod| pod.role != Role::Head && !pod.state.is_ready());
    if head_is_well && unready_workers().next().is_some() {
        return unready_workers().map(|pod| &*pod.state.node).collect();
    }
    placed().map(|pod| &*pod.state.node).collect()
}

pub(super) fn record_failure(record: &mut RepairStatus, assessed: &Assessment, now: Timestamp) {
    let until = conditions::time(after(now, SUSPECT_SECONDS));
    for node in nodes_of(assessed) {
        let failures = record.suspect_nodes.get(node).map_or(0, |suspect| suspect.failures).saturating_add(1);
        record.suspect_nodes.insert(node.into(), SuspectNode { failures, until: until.clone() });
    }
    record.suspect_nodes = likeliest(std::mem::take(&mut record.suspect_nodes)).into_iter().collect();
}

/// At most [`MAX_SUSPECTS`]: those with the most failures, and then the most recent.
fn likeliest(suspects: BTreeMap<String, SuspectNode>) -> Vec<(String, SuspectNode)> {
    let mut ranked: Vec<_> = suspects.into_iter().collect();
    ranked.sort_by_key(|(_, suspect)| Reverse((suspect.failures, suspect.until.0)));
    ranked.truncate(MAX_SUSPECTS);
    ranked
}

/// For the `NodeSuspected` condition.
pub(crate) fn cause(record: &RepairStatus) -> Option<Cause> {
    let ranked = likeliest(record.suspect_nodes.clone());
    let (_, first) = ranked.first().filter(|(_, first)| first.recurs())?;
    let tied = ranked.iter().filter(|(_, suspect)| suspect.failures == first.failures);
    let mut message = format!(
        "{} times, a cluster has broken with a pod on node {}; look at its GPUs, and cordon it if it is faulty. New clusters \
         prefer other nodes until {:.0}",
        first.failures,
        summarise(tied.map(|(node, _)| node.as_str())),
        first.until.0
    );
    let others = ranked.iter().filter(|(_, suspect)| suspect.recurs() && suspect.failures < first.failures);
    let others = summarise(others.map(|(node, _)| node.as_str()));
    if !others.is_empty() {
        message += &format!(". Fewer had a pod on {others}");
    }
    Some(Cause::new("RepeatedFailures", message))
}

/// The sets of nodes for a new cluster to avoid: all the fleet's suspects, and then those that have failed most often.
pub(crate) fn to_avoid(snapshot: &Snapshot<'_>) -> Vec<Vec<String>> {
    let siblings = siblings(snapshot.set, snapshot.cache);
    let mut suspects = BTreeMap::<String, SuspectNode>::new();
    for set in siblings.iter().map(|other| &**other).chain([snapshot.set]) {
        for (node, suspect) in set.status.repair.suspects_at(snapshot.now) {
            let known = suspects.entry(node.clone()).or_insert(SuspectNode { failures: 0, ..suspect.clone() });
            known.failures = known.failures.saturating_add(suspect.failures);
        }
    }
    let ranked = likeliest(suspects);
    let Some((_, first)) = ranked.first() else { return Vec::new() };
    let all: Vec<_> = ranked.iter().map(|(node, _)| node.clone()).collect();
    let worst = ranked.iter().filter(|(_, suspect)| suspect.failures == first.failures).count();
    if worst == all.len() { vec![all] } else { vec![all.clone(), all[..worst].to_vec()] }
}

/// Gives each pod template of a RayCluster's spec one preferred node affinity for each set of nodes.
pub(crate) fn preferring_other_nodes(spec: Value, avoided: &[Vec<String>]) -> Value {
    if avoided.is_empty() {
        return spec;
    }
    let mut terms = Vec::new();
    for nodes in avoided {
        // A field selector takes one value.
        let fields = nodes.iter().map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]}));
        terms.push(json!({"weight": WEIGHT, "preference": {"matchFields": fields.collect::<Vec<_>>()}}));
    }
    let mut changed = spec.clone();
    for group in identity::groups_mut(&mut changed) {
        if let Some(preferences) = preferences_of(group) {
            preferences.extend(terms.iter().cloned());
        }
    }
    if changed.to_string().len() <= MAX_SPEC_BYTES { changed } else { spec }
}

/// Creates what is missing on the way. None if something there has the wrong type.
fn preferences_of(group: &mut Value) -> Option<&mut Vec<Value>> {
    let mut value = group;
    for field in ["template", "spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"] {
        if value.is_null() {
            *value = json!({});
        }
        value = value.as_object_mut()?.entry(field).or_insert(Value::Null);
    }
    if value.is_null() {
        *value = json!([]);
    }
    value.as_array_mut()
}
