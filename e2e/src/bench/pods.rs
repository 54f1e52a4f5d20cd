//! Counts of pods, kept from the simulated kubelet's own watch so that looking costs the API server nothing.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch::Sender;

use crate::Object;
use crate::watch::Change;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Count {
    pub(super) existing: usize,
    pub(super) ready: usize,
}

/// Each pod counts under three keys: its cluster's name, its `model` label and its image.
#[derive(Clone, Default)]
pub(super) struct Census(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    /// By UID: the keys, and whether it is ready.
    pods: HashMap<String, ([String; 3], bool)>,
    counts: HashMap<String, Sender<Count>>,
}

impl Census {
    pub(super) fn note(&self, change: &Change) {
        let mut ledger = self.0.lock();
        match change {
            Change::Written(pod) => ledger.put(pod),
            Change::Deleted(pod) => ledger.remove(pod.uid()),
            Change::Listed(pods) => {
                let listed = crate::uids(pods);
                let gone: Vec<_> = ledger.pods.keys().filter(|uid| !listed.contains(*uid)).cloned().collect();
                gone.iter().for_each(|uid| ledger.remove(uid));
                pods.iter().for_each(|pod| ledger.put(pod));
            }
        }
    }

    pub(super) async fn until(&self, key: &str, holds: impl Fn(&Count) -> bool) {
        let mut count = self.0.lock().counter(key).subscribe();
        count.wait_for(holds).await.unwrap();
    }
}

impl Ledger {
    fn counter(&mut self, key: &str) -> &Sender<Count> {
        self.counts.entry(key.into()).or_default()
    }

    fn put(&mut self, pod: &Value) {
        let label = |key| format!("{key}={}", pod.label(key).unwrap_or_default());
        let keys = [label(CLUSTER), label(MODEL), pod.text("/spec/containers/0/image").into()];
        let is_ready = pod.is("Ready") && !pod.is_terminating();
        let before = self.pods.insert(pod.uid().into(), (keys.clone(), is_ready));
        for key in &keys {
            self.counter(key).send_modify(|count| {
                count.existing += usize::from(before.is_none());
                count.ready = count.ready + usize::from(is_ready) - usize::from(matches!(before, Some((_, true))));
            });
        }
    }

    fn remove(&mut self, uid: &str) {
        let Some((keys, was_ready)) = self.pods.remove(uid) else { return };
        for key in &keys {
            self.counter(key).send_modify(|count| {
                (count.existing, count.ready) = (count.existing - 1, count.ready - usize::from(was_ready));
            });
        }
    }
}

const CLUSTER: &str = "ray.io/cluster";
const MODEL: &str = "model";

/// The key of a RayCluster's pods.
pub(super) fn of_cluster(name: &str) -> String {
    format!("{CLUSTER}={name}")
}

/// The key of the pods that come of the manifest with this name.
pub(super) fn of_model(name: &str) -> String {
    format!("{MODEL}={name}")
}
