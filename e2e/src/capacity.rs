//! How many clusters a rollout used and kept, judged from pods and never from a controller's status.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::kind::{CLUSTER, POD};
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

impl History {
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
