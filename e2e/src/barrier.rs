//! Proving that nothing more will happen, without sleeping.
//!
//! A watch delivers changes in order. So once a probe fleet has gone down the whole chain, come up
//! ready and been collected, every controller, the kubelet and the garbage collector have seen all
//! that was written before it. If the queues are then empty and no object has changed meanwhile,
//! only a timer or the test can cause another write.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;
use serde_json::Value;

use crate::kind::{CHAIN, CLUSTER, FLEET};
use crate::{Cascade, Object, Scenario, eventually, manifest};

const PREFIX: &str = "barrier-";

/// Whether an object is a probe or under one. Lists, histories, audits and kubelet rules skip these.
pub(crate) fn is_probe(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// What changes whenever an object is written. The scheduler's message counts the nodes of other scenarios too, and is
/// rewritten as those come and go. So an object that quotes it is judged by all but its messages.
fn state_of(object: &Value) -> String {
    if !object["status"].to_string().contains(" nodes are available") {
        return object.version().to_string();
    }
    let mut object = object.clone();
    remove_fields(&mut object, &["message", "lastUpdateTime", "resourceVersion", "managedFields"]);
    let mut hasher = DefaultHasher::new();
    object.to_string().hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

fn remove_fields(value: &mut Value, names: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| !names.contains(&name.as_str()));
            fields.values_mut().for_each(|inner| remove_fields(inner, names));
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| remove_fields(inner, names)),
        _ => {}
    }
}

impl Scenario {
    /// Returns once the controllers have acted on everything so far and have nothing left to do.
    /// All three must be running, and the namespace must admit one more cluster with one pod.
    #[track_caller]
    pub fn settle(&self) {
        eventually("the controllers to come to rest", || {
            let before = self.versions();
            self.send_probe();
            self.until_queues_empty();
            let after = self.versions();
            ensure!(before == after, "changes to {:?}", before.symmetric_difference(&after).collect::<Vec<_>>());
            Ok(())
        });
    }

    fn versions(&self) -> BTreeSet<String> {
        let objects = CHAIN.into_iter().flat_map(|kind| self.list(kind));
        objects.map(|object| format!("{}@{}", object.name(), state_of(&object))).collect()
    }

    fn send_probe(&self) {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("{PREFIX}{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let probes = |kind| self.list_with_probes(kind).into_iter().filter(|object| is_probe(object.name()));

        self.apply(&manifest::without_workers(&manifest::fleet(&name, 1)));
        self.until_ready(FLEET, &name, 1);
        // The fleet can be ready before raycluster-controller has seen the pod.
        eventually("the probe's cluster to be ready", || {
            ensure!(probes(CLUSTER).any(|cluster| cluster["status"]["state"] == "ready"), "it is not");
            Ok(())
        });
        self.delete(FLEET, &name, Cascade::Background);
        for kind in CHAIN {
            eventually("the probe to be collected", || {
                ensure!(probes(kind).next().is_none(), "its {kind} remains");
                Ok(())
            });
        }
    }

    fn until_queues_empty(&self) {
        for controller in self.controllers().iter().filter(|controller| controller.is_running()) {
            eventually(&format!("the queue of {} to empty", controller.daemon()), || {
                let [depth, leads] =
                    ["queue_depth", "leader"].map(|name| controller.metrics().sum(&format!("rayfleet_{name}"), &[]));
                // A standby takes nothing from its queue.
                ensure!(depth == Some(0.0) || leads == Some(0.0), "a depth of {depth:?}");
                Ok(())
            });
        }
    }
}
