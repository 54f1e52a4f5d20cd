//! Whether a node still takes pods like those that it runs. If it has been cordoned or tainted since, then neither a
//! new cluster nor a restored one could have their place.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Pod};
use reconcile_kit::{Kind, Lookup, Lookups, Query};

use super::packing::Place;
use crate::assess::mentions_cordoned_nodes;
use crate::model::{ClusterState, tolerates};

/// Each node costs a request or two. The clusters that are likeliest to go are checked first.
const MAX_NODES: usize = 32;

pub(super) struct NodeCheck<'a> {
    lookups: &'a mut Lookups,
    max_age: i64,
    scheduler_has_seen_a_cordon: bool,
    checked: BTreeSet<String>,
}

impl<'a> NodeCheck<'a> {
    pub(super) fn new(lookups: &'a mut Lookups, max_age: i64, arriving: Option<&ClusterState>) -> Self {
        let pods = arriving.into_iter().flat_map(ClusterState::live_pods);
        let mut causes = pods.filter_map(|pod| pod.state.readiness.as_ref().err());
        let scheduler_has_seen_a_cordon = causes.any(|cause| mentions_cordoned_nodes(&cause.message));
        Self { lookups, max_age, scheduler_has_seen_a_cordon, checked: BTreeSet::new() }
    }

    pub(super) fn check(&mut self, place: &Place<'_>) -> Result<(), String> {
        if self.checked.len() >= MAX_NODES && !self.checked.contains(place.node) {
            return Ok(());
        }
        self.checked.insert(place.node.into());
        let name = place.node;
        let unread = || format!("node {name} could not be read yet");
        let node = match self.lookups.list::<Node>(named(Kind::of::<Node>(), name, false), self.max_age) {
            Lookup::Found(mut nodes) => nodes.pop().ok_or_else(|| format!("node {name} is gone"))?.spec,
            Lookup::Forbidden if self.scheduler_has_seen_a_cordon => {
                return Err(format!("node {name} may be cordoned, and replicaset-controller may not list nodes"));
            }
            Lookup::Forbidden => return Ok(()),
            Lookup::Unknown => return Err(unread()),
        };
        let node = node.unwrap_or_default();
        if node.unschedulable == Some(true) {
            return Err(format!("node {name} is cordoned"));
        }
        let mut taints = node.taints.unwrap_or_default();
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        if taints.is_empty() {
            return Ok(());
        }
        let Some((pod, _)) = place.pods.first() else { return Ok(()) };

        // Admission adds tolerations, so the template does not have them all.
        let query = named(Kind::of::<Pod>(), &pod.meta.name, true);
        let Lookup::Found(mut pods) = self.lookups.list::<Pod>(query, self.max_age) else { return Err(unread()) };
        let tolerations = pods.pop().and_then(|pod| pod.spec?.tolerations).unwrap_or_default();
        match taints.iter().find(|taint| !tolerations.iter().any(|toleration| tolerates(toleration, taint))) {
            Some(taint) => Err(format!("node {name} has been given the taint {}", taint.key)),
            None => Ok(()),
        }
    }
}

fn named(kind: Kind, name: &str, is_namespaced: bool) -> Query {
    Query { kind, is_namespaced, fields: format!("metadata.name={name}"), only_metadata: false }
}
