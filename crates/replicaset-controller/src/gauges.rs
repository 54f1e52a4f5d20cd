//! The series that describe the load on one revision of a fleet, for autoscalers.
//!
//! An autoscaler takes a low value as a reason to delete a cluster. So what is not known is left out, and is never 0.

use jiff::Timestamp;
use ray_api::keys;
use ray_api::replica_set::ReplicaSetSpec;
use reconcile_kit::{Cache, Gauge, Object};

use crate::assess::Assessment;
use crate::model::ReplicaSet;
use crate::scrape::{Scrapes, Usage};
use crate::snapshot::Snapshot;
use crate::{revision_label, traffic};

/// One model server whose load is known.
struct Counted {
    running: f64,
    waiting: f64,
    /// From 0 to 1, if the server reports it.
    kv_cache: Option<f64>,
}

pub(crate) fn of(set: &Object<ReplicaSet>, cache: &Cache, scrapes: &Scrapes, now: Timestamp) -> Vec<Gauge> {
    let Ok(spec) = &set.spec else { return Vec::new() };
    if spec.serving.as_ref().is_none_or(|serving| serving.metrics_port.is_none()) {
        return Vec::new();
    }
    let snapshot = Snapshot::new(set, cache, scrapes, now);
    if snapshot.active.is_empty() {
        return Vec::new();
    }
    let serving: Vec<_> = snapshot.active.iter().filter(|it| traffic::may_be_serving(&snapshot, it)).collect();
    let counted: Vec<_> = serving.iter().filter_map(|assessed| count(assessed, now)).collect();

    let revision = revision_label::revision(spec).cloned().unwrap_or_default();
    let common = [("name", fleet_name(spec)), ("replicaset", set.meta.name.to_string()), ("revision", revision)];
    let mut gauges = Vec::new();
    let mut add = |name, help, state: Option<&str>, value: f64| {
        let mut labels = common.to_vec();
        labels.extend(state.map(|state| ("state", state.to_owned())));
        gauges.push(Gauge { name, help, labels, value });
    };
    let (name, help) = ("rayfleet_fleet_model_servers", "Model servers in service, by whether their load is known.");
    add(name, help, Some("counted"), counted.len() as f64);
    add(name, help, Some("unknown"), (serving.len() - counted.len()) as f64);
    if counted.is_empty() {
        return gauges;
    }
    let (name, help) = ("rayfleet_fleet_requests", "Requests in the counted model servers.");
    add(name, help, Some("running"), counted.iter().map(|server| server.running).sum());
    add(name, help, Some("waiting"), counted.iter().map(|server| server.waiting).sum());
    // A sum over only some of the counted servers would look like spare room.
    if let Some(kv_caches) = counted.iter().map(|server| server.kv_cache).sum::<Option<f64>>() {
        let help = "KV-cache use, from 0 to 1 for each server, summed over the counted model servers.";
        add("rayfleet_fleet_kv_cache_usage", help, None, kv_caches);
    }
    gauges
}

fn count(assessed: &Assessment, now: Timestamp) -> Option<Counted> {
    // A stalled server may keep its traffic, and its gauges are frozen.
    if !assessed.is_ready() {
        return None;
    }
    let usage = assessed.server.scrape.as_ref()?.fresh_usage(now)?;
    Some(Counted {
        running: usage.running.value()? as f64,
        waiting: usage.waiting.value()? as f64,
        kv_cache: usage.kv_cache.value().map(|millionths| millionths as f64 / Usage::FULL_KV_CACHE),
    })
}

/// As the label on its pods has it. Empty for a ReplicaSet that no fleet has made.
fn fleet_name(spec: &ReplicaSetSpec) -> String {
    let Some(Ok(cluster)) = spec.template.spec.as_ref().map(|cluster| cluster.view()) else { return String::new() };
    let Ok(mut head) = cluster.head_group_spec.template.view() else { return String::new() };
    head.metadata.labels.remove(keys::FLEET_NAME).unwrap_or_default()
}
