//! RollingUpdate: the new revision grows within the surge, and the old ones shrink as far as availability allows.
//!
//! Take 10 replicas with a surge of 3 and 2 unavailable, so at most 13 clusters and at least 8 available. The new
//! revision starts at 3. The old one drops to 8, and once those two clusters' pods are gone the new one grows to 5. From
//! then on each new cluster that turns available costs an old one, whose place goes to another new one.

use super::{Sizing, clamp, sum};

/// In an ordinary rollout the goals are `replicas` for the new revision, and none for the others.
pub(super) fn sizes(fleet: &Sizing, goals: &[i32]) -> Vec<i32> {
    let wanted = fleet.loads.iter().zip(goals).map(|(load, goal)| match goal {
        0 => load.size,
        goal => load.size.max(*goal).min(fleet.replicas),
    });
    let mut sizes = fleet.within_surge(wanted.collect());
    // Availability is spent only when every ReplicaSet has acted on its last resize.
    if sizes != fleet.sizes() || fleet.loads.iter().any(|load| load.unobserved) {
        return sizes;
    }
    let available = |position: usize| fleet.loads[position].available.min(fleet.loads[position].size);
    let floor = i64::from(fleet.bounds.floor(fleet.replicas));
    let all = || 0..fleet.loads.len();

    // Old clusters that are down cost nothing, but they may come back, so they go only as the new ones come up.
    let starting = sum(all().map(|position| (sizes[position].min(goals[position]) - available(position)).max(0)));
    let budget = sum(sizes.iter().copied()) - floor - starting;
    if budget > 0 {
        // The last good revision's are the likeliest to.
        let order = all().filter(|position| Some(*position) != fleet.good).chain(fleet.good);
        let down =
            order.map(|position| (position, fleet.loads[position].size - available(position).max(goals[position])));
        take(&mut sizes, down, budget);
        let spare = sum(all().map(available)) - floor;
        let rest: Vec<_> = all().map(|position| (position, sizes[position] - goals[position])).collect();
        take(&mut sizes, rest, spare);
    }
    sizes
}

/// Takes up to `total` off the sizes, and off each position at most the number beside it.
fn take(sizes: &mut [i32], limits: impl IntoIterator<Item = (usize, i32)>, mut total: i64) {
    for (position, limit) in limits {
        let taken = clamp(total).min(limit).max(0);
        sizes[position] -= taken;
        total -= i64::from(taken);
    }
}
