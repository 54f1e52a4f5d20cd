//! Where a rollout is headed when it may not give every cluster to the new revision.

use super::Sizing;

/// What holds a rollout back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// It stops at this many new clusters, and keeps at least one old one.
    Canary(i32),
    /// The new revision has failed, and keeps this many clusters.
    Halted(i32),
    /// The new revision has failed, and only the last good one stays.
    RolledBack,
}

impl Sizing {
    /// The sizes at which the ReplicaSets come to rest. `stable` makes up the number. While `frozen`, only a change of
    /// `replicas` moves them.
    pub fn goals(&self, (new, stable): (usize, usize), limit: Limit, frozen: bool) -> Vec<i32> {
        let present = self.loads[new].size;
        let (most, least_old) = match limit {
            Limit::Canary(most) => (if frozen { present } else { most.max(present) }, self.replicas.min(1)),
            _ if frozen => (present, 0),
            Limit::Halted(most) => (most, 0),
            Limit::RolledBack => (0, 0),
        };
        let mut goals = if frozen && !self.is_scaling() { self.sizes() } else { vec![0; self.loads.len()] };
        goals[new] = most.min(self.replicas).min(self.ceiling() - least_old).max(0);
        let old = (0..goals.len()).filter(|position| *position != new);
        let mut rest = old.fold((self.replicas - goals[new]).max(least_old), |rest, old| (rest - goals[old]).max(0));
        // Replacing one old revision's clusters by another's would be a needless restart.
        if limit != Limit::RolledBack || frozen {
            for other in (0..goals.len()).rev().filter(|other| ![new, stable].contains(other)) {
                let load = self.loads[other];
                let beyond_stable = rest - (self.loads[stable].size - goals[stable]);
                let kept = beyond_stable.min(load.available.min(load.size) - goals[other]).max(0);
                (goals[other], rest) = (goals[other] + kept, rest - kept);
            }
        }
        goals[stable] += rest;
        goals
    }
}
