//! How many clusters each revision should have. This is arithmetic alone.

mod goals;
mod rolling;
mod scaling;

pub use goals::Limit;
use ray_api::strategy::Bounds;

/// One ReplicaSet, in numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Its `spec.replicas`.
    pub size: i32,
    /// Its available clusters.
    pub available: i32,
    /// Its clusters that count, terminating ones included.
    pub present: i32,
    /// Whether pods remain of clusters that no longer count.
    pub stuck: bool,
    /// Whether its status is for an earlier spec, under which it may have made or deleted any number of clusters.
    pub unobserved: bool,
    /// The fleet's `replicas` when it was last sized.
    pub sized_for: Option<i32>,
    /// The same, plus the surge.
    pub sized_within: Option<i32>,
}

/// A fleet, in numbers.
#[derive(Clone, Debug)]
pub struct Sizing {
    /// Its `replicas`.
    pub replicas: i32,
    /// Its strategy.
    pub bounds: Bounds,
    /// Its ReplicaSets, eldest first.
    pub loads: Vec<Load>,
    /// Which of them has the present template.
    pub new: Option<usize>,
    /// Which of them was last good.
    pub good: Option<usize>,
    /// Its `status.replicas`.
    pub last_total: i32,
}

impl Sizing {
    /// Whether `replicas` has changed since a ReplicaSet with clusters was last sized.
    pub fn is_scaling(&self) -> bool {
        self.loads.iter().any(|load| load.size > 0 && load.sized_for.is_some_and(|then| then != self.replicas))
    }

    /// The sizes that follow a change of `replicas`, with no step of a rollout. None is for a ReplicaSet whose share has
    /// no room yet: if it took less, the rollout would give the rest to a revision that may be broken.
    pub fn scale(&self) -> Vec<Option<i32>> {
        let wanted = scaling::sizes(self);
        let is_shared = wanted.iter().filter(|size| **size > 0).count() > 1;
        let sizes = self.within_surge(wanted.clone()).into_iter().zip(wanted);
        sizes.map(|(size, wanted)| (size == wanted || !is_shared).then_some(size)).collect()
    }

    /// The sizes after the next step of the rollout towards the ReplicaSet at `new`.
    pub fn roll(&self, new: usize) -> Vec<i32> {
        self.towards(&self.all_to(new), None)
    }

    /// The goals of an ordinary rollout.
    pub fn all_to(&self, new: usize) -> Vec<i32> {
        (0..self.loads.len()).map(|position| if position == new { self.replicas } else { 0 }).collect()
    }

    /// The sizes after the next step towards `goals`. The `failed` ReplicaSet loses its unavailable clusters at once.
    pub fn towards(&self, goals: &[i32], failed: Option<usize>) -> Vec<i32> {
        // Under Recreate, growth is held back until the old pods are gone.
        let mut sizes =
            if self.bounds.recreate { self.within_surge(goals.into()) } else { rolling::sizes(self, goals) };
        if let Some(failed) = failed.filter(|failed| !self.loads[*failed].unobserved) {
            sizes[failed] = sizes[failed].min(self.loads[failed].available.max(goals[failed]));
        }
        sizes
    }

    /// `replicas` plus the surge.
    pub fn ceiling(&self) -> i32 {
        self.bounds.ceiling(self.replicas)
    }

    fn sizes(&self) -> Vec<i32> {
        self.loads.iter().map(|load| load.size).collect()
    }

    /// Cuts any growth down to what fits beside the other revisions' clusters. A ReplicaSet counts its own.
    fn within_surge(&self, wanted: Vec<i32>) -> Vec<i32> {
        let mut sizes: Vec<i32> = self.loads.iter().zip(&wanted).map(|(load, wanted)| load.size.min(*wanted)).collect();
        for (position, wanted) in wanted.into_iter().enumerate().filter(|(at, wanted)| *wanted > self.loads[*at].size) {
            let others =
                || self.loads.iter().zip(&sizes).enumerate().filter(|(at, _)| *at != position).map(|(_, other)| other);
            let occupied = sum(others().map(|(load, size)| load.size.max(load.present).max(*size)));
            let is_blocked = others().any(|(load, _)| load.unobserved || self.bounds.recreate && load.stuck);
            let room = if is_blocked || self.bounds.recreate && occupied > 0 {
                0
            } else {
                i64::from(self.ceiling()) - occupied
            };
            sizes[position] = clamp(room.min(wanted.into())).max(self.loads[position].size);
        }
        sizes
    }
}

fn sum(counts: impl IntoIterator<Item = i32>) -> i64 {
    counts.into_iter().map(i64::from).sum()
}

fn clamp(count: i64) -> i32 {
    i32::try_from(count.max(0)).unwrap_or(i32::MAX)
}
