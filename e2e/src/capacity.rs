//! How many clusters a rollout used and kept, judged from pods and never from a controller's status.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::kind::{CLUSTER, FLEET, POD};
use crate::{History, Object, Snapshot};

/// The worst moments of a [`History`] of clusters and pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extremes {
    /// The peak of [`Snapshot::occupying`].
    pub most_occupying: usize,
    /// The low of [`Snapshot::serving`].
    pub fewest_serving: usize,
}

impl Snapshot {
    /// The clusters that hold nodes or are about to: those not deleted, and those that still have a pod.
    pub fn occupying(&self) -> usize {
        let live = self.all(CLUSTER).filter(|cluster| !cluster.is_terminating()).map(Object::uid);
        live.chain(self.all(POD).filter_map(Object::owner)).collect::<BTreeSet<_>>().len()
    }

    /// The clusters that are not deleted, and whose head and workers are all ready.
    pub fn serving(&self) -> usize {
        let serves = |cluster: &&Value| {
            let pods = self.all(POD).filter(|pod| pod.owner() == Some(cluster.uid()));
            let ready = pods.filter(|pod| pod.is("Ready") && !pod.is_terminating()).count();
            !cluster.is_terminating() && ready as u64 > desired_workers(cluster)
        };
        self.all(CLUSTER).filter(serves).count()
    }
}

fn desired_workers(cluster: &Value) -> u64 {
    let pods = |group: &Value| group["replicas"].as_u64().unwrap_or(0) * group["numOfHosts"].as_u64().unwrap_or(1);
    cluster.items("/spec/workerGroupSpecs").iter().map(pods).sum()
}

/// A fleet's most clusters with pods, and its fewest that serve.
fn bounds(fleet: &Value) -> (usize, usize) {
    let (spec, replicas) = (&fleet["spec"], fleet["spec"]["replicas"].as_u64().unwrap());
    let share = |field: &str, rounding| {
        let value = &spec["strategy"]["rollingUpdate"][field];
        let percent: u64 = value.as_str().map_or(25, |text| text.trim_end_matches('%').parse().unwrap());
        value.as_u64().unwrap_or((replicas * percent + rounding) / 100)
    };
    let (surge, unavailable) = match spec["strategy"]["type"].as_str() {
        Some("Recreate") => (0, replicas),
        _ => (share("maxSurge", 99), share("maxUnavailable", 0)),
    };
    ((replicas + surge) as usize, replicas.saturating_sub(unavailable) as usize)
}

fn time(object: &Value, field: &str) -> Option<i64> {
    Some(object["metadata"][field].as_str()?.parse::<jiff::Timestamp>().unwrap().as_second())
}

impl Snapshot {
    /// The deleted clusters whose pods are all a minute past their deadline.
    fn abandoned(&self, now: i64) -> usize {
        let is_stuck = |pod: &Value| time(pod, "deletionTimestamp").is_some_and(|deadline| now >= deadline + 60);
        let is_abandoned = |uid: &&str| {
            let cluster = self.all(CLUSTER).find(|cluster| cluster.uid() == *uid);
            let is_deleted = cluster.is_none_or(|cluster| cluster.is_terminating());
            is_deleted && self.all(POD).filter(|pod| pod.owner() == Some(uid)).all(is_stuck)
        };
        self.all(POD).filter_map(Object::owner).filter(is_abandoned).collect::<BTreeSet<_>>().len()
    }

    /// The images of all pods' Ray containers.
    fn images(&self) -> BTreeSet<&str> {
        self.all(POD).map(|pod| pod.text("/spec/containers/0/image")).collect()
    }
}

impl History {
    /// Checks the one fleet's bounds at each creation and deletion of a cluster, by the most lenient of the specs from
    /// the one that it had observed to its latest. Fleets, clusters and pods must be recorded.
    #[track_caller]
    pub fn assert_bounds_held(&self) {
        let (mut specs, mut before) = (BTreeMap::new(), None::<Snapshot>);
        let mut checks = 0;
        self.replay(|now| {
            let Some(fleet) = now.all(FLEET).next() else { return };
            specs.insert(fleet["metadata"]["generation"].as_i64().unwrap(), bounds(fleet));
            let in_force = || specs.range(fleet.count("observedGeneration")..).map(|(_, bounds)| *bounds);
            if fleet["spec"]["strategy"]["type"] == "Recreate" {
                assert!(now.images().len() <= 1, "old and new pods overlap: {:?}", now.images());
            }
            let Some(before) = before.replace(now.clone()) else { return };
            if now.live(CLUSTER) > before.live(CLUSTER) {
                let clock = now.all(CLUSTER).filter_map(|cluster| time(cluster, "creationTimestamp")).max().unwrap();
                let (count, most) =
                    (now.occupying() - now.abandoned(clock), in_force().map(|(most, _)| most).max().unwrap());
                assert!(count <= most, "a create made {count} clusters, where {most} are allowed");
                checks += 1;
            } else if now.live(CLUSTER) < before.live(CLUSTER) && now.serving() < before.serving() {
                let (count, fewest) = (now.serving(), in_force().map(|(_, fewest)| fewest).min().unwrap());
                assert!(count >= fewest, "a delete left {count} clusters serving, where {fewest} must");
                checks += 1;
            }
        });
        assert!(checks > 0, "no cluster was created or deleted");
    }

    /// Looks at the state after every change so far. Both clusters and pods must be recorded.
    pub fn extremes(&self) -> Extremes {
        let mut worst = Extremes { most_occupying: 0, fewest_serving: usize::MAX };
        self.replay(|snapshot| {
            worst.most_occupying = worst.most_occupying.max(snapshot.occupying());
            worst.fewest_serving = worst.fewest_serving.min(snapshot.serving());
        });
        worst
    }
}
