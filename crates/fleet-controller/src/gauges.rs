//! The series that describe one fleet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ray_api::disruption::Outgoing;
use ray_api::fleet::{RECONCILING, STALLED};
use ray_api::rollout::AWAITING_PROMOTION;
use reconcile_kit::{Cache, Gauge, Object};

use crate::model::{Fleet, ReplicaSet};

pub(crate) fn of(fleet: &Object<Fleet>, cache: &Cache, now: Timestamp) -> Vec<Gauge> {
    let (spec, status, sets) = (fleet.spec.as_ref().ok(), &fleet.status, cache.controlled::<ReplicaSet>(&fleet.meta));
    let replicas = spec.map_or(0, |spec| spec.replicas());
    let mut gauges = Vec::new();
    let mut add = |name, help, labels: &[(&'static str, &str)], value: f64| {
        gauges.push(Gauge {
            name,
            help,
            labels: labels.iter().map(|(key, value)| (*key, value.to_string())).collect(),
            value,
        });
    };
    for (state, count) in [
        ("desired", replicas),
        ("ready", status.ready_replicas),
        ("available", status.available_replicas),
        ("updated", status.updated_replicas),
        ("terminating", sets.iter().map(|set| set.terminating).fold(0, i32::saturating_add)),
    ] {
        add("rayfleet_fleet_clusters", "A fleet's clusters.", &[("state", state)], count.into());
    }
    if let Some(bounds) = spec.and_then(|spec| spec.strategy.bounds(replicas).ok()) {
        add(
            "rayfleet_fleet_min_available",
            "replicas less maxUnavailable.",
            &[],
            bounds.min_available(replicas).into(),
        );
    }
    let rollout = rollout_state(fleet);
    for state in ["complete", "progressing", "paused", "canary", "stalled"] {
        add(
            "rayfleet_fleet_rollout",
            "1 for the state that a fleet is in.",
            &[("state", state)],
            (state == rollout).into(),
        );
    }
    let relapses = sets.iter().filter(|set| set.desired > 0).map(|set| set.status.repair.relapses_at(now)).max();
    add(
        "rayfleet_fleet_repair_relapses",
        "Replacements that have lately broken in turn.",
        &[],
        relapses.unwrap_or(0).into(),
    );
    let outgoing: Vec<_> = sets.iter().flat_map(|set| &set.status.disruption.outgoing).collect();
    add("rayfleet_fleet_outgoing_clusters", "Clusters that are to be replaced.", &[], outgoing.len() as f64);
    let mut waiting_since = BTreeMap::new();
    for Outgoing { node, since, .. } in outgoing.into_iter().filter(|outgoing| !outgoing.node.is_empty()) {
        let earliest = waiting_since.entry(node).or_insert(since.0);
        *earliest = since.0.min(*earliest);
    }
    for (node, since) in waiting_since {
        let (help, seconds) =
            ("How long a node has waited for a cluster to leave it.", now.duration_since(since).as_secs());
        add("rayfleet_fleet_node_wait_seconds", help, &[("waiting_node", node)], seconds.max(0) as f64);
    }
    // By ReplicaSet, as a sum would fall when one is pruned.
    for set in &sets {
        for (cause, count) in &set.status.repair.counts {
            let labels = [("replicaset", &*set.meta.name), ("cause", cause)];
            add("rayfleet_fleet_repairs_total", "Broken clusters that were replaced.", &labels, *count as f64);
        }
        for (node, suspect) in set.status.repair.suspects_at(now) {
            let labels = [("replicaset", &*set.meta.name), ("suspect_node", node)];
            let help = "Broken clusters that lately had a pod on this node.";
            add("rayfleet_fleet_node_failures", help, &labels, suspect.failures.into());
        }
    }
    gauges
}

fn rollout_state(fleet: &Object<Fleet>) -> &'static str {
    let has = |condition| fleet.stored_condition(condition).is_some();
    if has(STALLED) {
        "stalled"
    } else if fleet.spec.as_ref().is_ok_and(|spec| spec.paused) {
        "paused"
    } else if has(AWAITING_PROMOTION) {
        "canary"
    } else if has(RECONCILING) || fleet.status.observed_generation < fleet.meta.generation {
        "progressing"
    } else {
        "complete"
    }
}
