//! A change of `replicas`, shared out among the revisions in proportion, so that it does not move a rollout on.
//!
//! With sizes 8 and 5 and a surge of 3, going from 10 replicas to 15 raises the ceiling from 13 to 18. That gives
//! 8 × 18 / 13 ≈ 11 and 5 × 18 / 13 ≈ 7.

use std::cmp::Reverse;

use super::{Sizing, clamp, sum};

pub(super) fn sizes(fleet: &Sizing) -> Vec<i32> {
    let mut sizes = fleet.sizes();
    let mut active: Vec<usize> = (0..sizes.len()).filter(|position| sizes[*position] > 0).collect();
    let is_saturated = |new: &usize| {
        let load = fleet.loads[*new];
        [Some(load.size), load.sized_for, Some(load.available)] == [Some(fleet.replicas); 3]
    };
    if active.len() <= 1 {
        if let Some(only) = active.first().copied().or(fleet.new).or(sizes.len().checked_sub(1)) {
            sizes[only] = fleet.replicas;
        }
    } else if let Some(new) = fleet.new.filter(is_saturated) {
        active.into_iter().filter(|position| *position != new).for_each(|old| sizes[old] = 0);
    } else if !fleet.bounds.recreate {
        let ceiling = if fleet.replicas > 0 { fleet.ceiling() } else { 0 };
        let mut left = i64::from(ceiling) - sum(sizes.iter().copied());
        let growing = left > 0;
        // Largest first. Among equals the newer grows first, and the elder shrinks first.
        active.sort_by_key(|&position| {
            (Reverse(sizes[position]), if growing { sizes.len() - position } else { position })
        });
        for &position in &active {
            let change = share(fleet, position, ceiling) - i64::from(sizes[position]);
            let change = match left {
                0 => 0,
                _ if growing => change.min(left),
                _ => change.max(left),
            };
            sizes[position] = clamp(i64::from(sizes[position]) + change);
            left -= change;
        }
        sizes[active[0]] = clamp(i64::from(sizes[active[0]]) + left);
        // No revision has a use for more than `replicas`, however large the surge.
        sizes.iter_mut().zip(&fleet.loads).for_each(|(size, load)| *size = (*size).min(fleet.replicas.max(load.size)));
        keep_available(fleet, &mut sizes);
    }
    sizes
}

/// Moves cuts from available clusters to unavailable ones until the floor holds. A Deployment does not, but its pods
/// come back in seconds.
fn keep_available(fleet: &Sizing, sizes: &mut [i32]) {
    let available = |position: usize| fleet.loads[position].available.min(fleet.loads[position].size);
    let kept = sum(sizes.iter().enumerate().map(|(position, size)| available(position).min(*size)));
    let mut lacking = clamp(i64::from(fleet.bounds.floor(fleet.replicas)) - kept);
    for to in 0..sizes.len() {
        for from in 0..sizes.len() {
            let moved = lacking.min(available(to) - sizes[to]).min(sizes[from] - available(from)).max(0);
            (sizes[to], sizes[from], lacking) = (sizes[to] + moved, sizes[from] - moved, lacking - moved);
        }
    }
}

/// Its size under the new ceiling, with halves rounded up.
fn share(fleet: &Sizing, position: usize, ceiling: i32) -> i64 {
    let load = fleet.loads[position];
    let (size, former) = (i128::from(load.size), i128::from(load.sized_within.unwrap_or(fleet.last_total)));
    let share = match ceiling {
        0 => 0,
        _ if former <= 0 => size,
        _ => (2 * size * i128::from(ceiling) + former) / (2 * former),
    };
    i32::try_from(share).unwrap_or(i32::MAX).into()
}
