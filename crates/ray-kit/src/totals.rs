//! The resources that a cluster's pods ask for.

use std::collections::BTreeMap;

use ray_api::cluster::GroupSize;
use ray_api::pod::Container;
use ray_api::quantity::Amount;
use ray_api::validate::CheckedCluster;

/// Amounts by resource name.
pub type Totals = BTreeMap<String, Amount>;

/// One pod with these containers: each container's request, or else its limit.
pub fn of_pod<'a>(containers: impl IntoIterator<Item = &'a Container>) -> Totals {
    let mut totals = Totals::new();
    for resources in containers.into_iter().map(|container| &container.resources) {
        let limits = resources.limits.iter().filter(|(name, _)| !resources.requests.contains_key(*name));
        for (name, quantity) in resources.requests.iter().chain(limits) {
            add(&mut totals, name, quantity.amount().unwrap_or_default());
        }
    }
    totals
}

/// The whole cluster, with `pods` of each group.
pub fn of_cluster(cluster: &CheckedCluster<'_>, pods: fn(GroupSize) -> i32) -> Totals {
    let mut totals = Totals::new();
    for group in cluster.groups().filter(|group| pods(group.spec.size) > 0) {
        for (name, amount) in of_pod(group.containers()) {
            add(&mut totals, &name, amount.times(pods(group.spec.size)));
        }
    }
    totals
}

/// The number of pods in the whole cluster, the head included.
pub fn count(cluster: &CheckedCluster<'_>, pods: fn(GroupSize) -> i32) -> i32 {
    cluster.groups().map(|group| pods(group.spec.size)).fold(0, i32::saturating_add)
}

/// The totals as Kubernetes writes them.
pub fn printed(totals: &Totals) -> BTreeMap<&str, String> {
    totals.iter().map(|(name, amount)| (name.as_str(), amount.to_string())).collect()
}

/// Adds an amount of one resource.
pub fn add(totals: &mut Totals, name: &str, amount: Amount) {
    let total = totals.entry(name.into()).or_default();
    *total = total.plus(amount);
}
