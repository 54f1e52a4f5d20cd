//! Whether a cluster's pods that have no node fit in the places that another cluster's pods leave.

use std::collections::BTreeMap;

use ray_api::footprint::{Amounts, CLAIM, Footprint, GroupFootprint};
use reconcile_kit::{Cached, length};

use crate::assess::{Shortage, shortage};
use crate::model::{ClusterState, Pod};

/// The pods of one group that still need a node.
pub(super) struct Demand<'a> {
    group: &'a GroupFootprint,
    pods: usize,
    /// What the scheduler has said of them, if that is understood.
    shortage: Option<Shortage>,
}

impl<'a> Demand<'a> {
    pub(super) fn of(footprint: &'a Footprint, cluster: Option<&ClusterState>) -> Result<Vec<Self>, String> {
        let live = || cluster.into_iter().flat_map(ClusterState::live_pods);
        let is_partly_scheduled = live().any(|pod| !pod.state.node.is_empty());
        let mut demands = Vec::new();
        for group in &footprint.groups {
            let (scheduled, waiting): (Vec<_>, Vec<_>) =
                live().filter(|pod| pod.role == group.role).partition(|pod| !pod.state.node.is_empty());
            let pods = length(group.pods).saturating_sub(scheduled.len());
            if pods == 0 {
                continue;
            }
            if is_partly_scheduled && group.constraints.has_pod_affinity() {
                return Err("the new pods' affinity may tie them to those that have nodes already".into());
            }
            let refusal = waiting.iter().find_map(|pod| pod.state.readiness.as_ref().err());
            demands.push(Self { group, pods, shortage: refusal.and_then(|cause| shortage(&cause.message)) });
        }
        Ok(demands)
    }

    /// A node suits these pods if it has suited a pod that asks at least as much of it.
    fn suits(&self, place: &Place<'_>) -> Result<(), String> {
        let ours = &self.group.constraints;
        let selects_every_node = self.shortage.as_ref().is_some_and(|shortage| shortage.selects_every_node);
        let mut field = "";
        for (_, old) in &place.pods {
            field = match ours.differs_otherwise(&old.constraints) {
                Some(field) => field,
                None if selects_every_node || ours.selects_nodes_of(&old.constraints) => return Ok(()),
                None => "nodeSelector or node affinity",
            };
        }
        Err(format!("the new pods differ in their {field}, so node {} may not suit them", place.node))
    }
}

/// One node, and what the pods that leave it free.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) node: &'a str,
    pub(super) pods: Vec<(&'a Cached<Pod>, &'a GroupFootprint)>,
    free: Amounts,
}

impl Place<'_> {
    /// Takes room for one pod, or gives why there is none.
    fn take(&mut self, group: &GroupFootprint) -> Result<(), String> {
        for (resource, needed) in &group.requests {
            let free = self.free.get(resource).copied().unwrap_or_default();
            if free < *needed {
                let node = self.node;
                return Err(format!("a new pod needs {needed} of {resource}, and {free} would be left on node {node}"));
            }
        }
        for (resource, needed) in &group.requests {
            self.free.entry(resource.clone()).and_modify(|free| *free = free.minus(*needed));
        }
        Ok(())
    }

    /// If the scheduler has tried a pod here and has not called a resource scarce, that much of it is free already.
    fn add_known_spare(&mut self, demands: &[Demand<'_>]) {
        let mut spare = Amounts::new();
        for demand in demands.iter().filter(|demand| demand.suits(self).is_ok()) {
            let Some(shortage) = &demand.shortage else { continue };
            // The scheduler does not look at claims on a node that lacks anything else.
            let is_spare = |name: &String| !shortage.scarce.contains(name) && !name.starts_with(CLAIM);
            for (resource, amount) in demand.group.requests.iter().filter(|(name, _)| is_spare(name)) {
                let most = spare.entry(resource.clone()).or_default();
                *most = (*most).max(*amount);
            }
        }
        add(&mut self.free, &spare);
    }
}

pub(super) fn places_left_by<'a>(cluster: &'a ClusterState, footprint: &'a Footprint) -> Vec<Place<'a>> {
    let mut places = BTreeMap::new();
    for pod in cluster.live_pods().filter(|pod| !pod.state.node.is_empty() && !pod.state.ended) {
        let Some(group) = footprint.group(&pod.role) else { continue };
        let node = &*pod.state.node;
        let place = places.entry(node).or_insert_with(|| Place { node, pods: Vec::new(), free: Amounts::new() });
        place.pods.push((pod, group));
        add(&mut place.free, &group.requests);
    }
    places.into_values().collect()
}

/// Each pod first tries the place of an old pod of its own group, and then any other. This may miss a packing that
/// exists, and never claims one that does not.
pub(super) fn fit(demands: &[Demand<'_>], mut places: Vec<Place<'_>>, leaving: &str) -> Result<(), String> {
    for place in &mut places {
        place.add_known_spare(demands);
    }
    let mut left: Vec<_> = demands.iter().map(|demand| Left { demand, pods: demand.pods, why: None }).collect();
    for left in &mut left {
        for place in &mut places {
            let of_its_group = place.pods.iter().filter(|(_, old)| old.role == left.demand.group.role).count();
            left.fill(place, of_its_group);
        }
    }
    for left in &mut left {
        if !left.demand.group.constraints.keeps_pods_apart() {
            for place in &mut places {
                left.fill(place, usize::MAX);
            }
        } else if left.pods > 0 {
            left.why.get_or_insert_with(|| "the new pods must be kept apart, and are more than the old ones".into());
        }
        if left.pods > 0 {
            return Err(left.why.take().unwrap_or_else(|| format!("cluster {leaving} holds no node")));
        }
    }
    Ok(())
}

/// The pods of one demand that have not been given a place yet.
struct Left<'a> {
    demand: &'a Demand<'a>,
    pods: usize,
    /// Why the first of them was turned away.
    why: Option<String>,
}

impl Left<'_> {
    fn fill(&mut self, place: &mut Place<'_>, most: usize) {
        for _ in 0..most.min(self.pods) {
            if let Err(why) = self.demand.suits(place).and_then(|()| place.take(self.demand.group)) {
                self.why.get_or_insert(why);
                return;
            }
            self.pods -= 1;
        }
    }
}

fn add(sum: &mut Amounts, more: &Amounts) {
    for (resource, amount) in more {
        let total = sum.entry(resource.clone()).or_default();
        *total = total.plus(*amount);
    }
}
