//! Whether a quota would admit the rest of one cluster once another has gone.

use ray_api::footprint::{Footprint, GroupFootprint, PODS};
use ray_api::quantity::Amount;
use reconcile_kit::count;

use crate::assess::quota_refusal;
use crate::model::ClusterState;

/// The objects of which an old cluster has as many as a new one.
const ONE_FOR_ONE: [&str; 3] = ["count/rayclusters.ray.io", "services", "count/services"];

/// `arriving` is the cluster that the quota has refused, if the RayCluster itself exists.
pub(super) fn admits(
    refusal: &str,
    new: &Footprint,
    arriving: Option<&ClusterState>,
    old: &Footprint,
    leaving: &ClusterState,
) -> Result<(), String> {
    let has_same_class = |group: &GroupFootprint| old.groups.iter().any(|it| it.priority_class == group.priority_class);
    if !new.groups.iter().all(has_same_class) {
        return Err("the new pods have another priorityClassName, so the old ones may not count in their quota".into());
    }
    let unreadable = || "the quota's numbers cannot be read".to_owned();
    let refusal = quota_refusal(refusal).ok_or_else(unreadable)?;
    for (name, limit) in &refusal.limited {
        let (requested, used) = refusal.requested.get(name).zip(refusal.used.get(name)).ok_or_else(unreadable)?;
        let (freed, needed) = if ONE_FOR_ONE.contains(&name.as_str()) {
            (*requested, *requested)
        } else {
            let freed = total(old, name, |group| pods_in(Some(leaving), group));
            let needed = total(new, name, |group| group.pods.saturating_sub(pods_in(arriving, group)).max(0));
            (freed, needed.max(*requested))
        };
        let then_used = used.minus(freed).plus(needed);
        if then_used > *limit {
            return Err(format!("the new cluster would still bring {name} to {then_used}, and the quota is {limit}"));
        }
    }
    Ok(())
}

fn pods_in(cluster: Option<&ClusterState>, group: &GroupFootprint) -> i32 {
    let pods = cluster.into_iter().flat_map(ClusterState::live_pods);
    count(pods.filter(|pod| pod.role == group.role && !pod.state.ended).count())
}

/// What so many pods of each group count for, under a name in a quota.
fn total(footprint: &Footprint, name: &str, pods: impl Fn(&GroupFootprint) -> i32) -> Amount {
    let mut sum = Amount::default();
    for group in &footprint.groups {
        let each = match name.split_once('.') {
            Some(("limits", resource)) => group.limits.get(resource),
            Some(("requests", resource)) => group.requests.get(resource),
            _ if name == "count/pods" => group.requests.get(PODS),
            _ => group.requests.get(name),
        };
        sum = sum.plus(each.copied().unwrap_or_default().times(pods(group)));
    }
    sum
}
