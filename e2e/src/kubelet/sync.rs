//! The loop that keeps each pod where the rules want it.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout_at};

use super::node::Node;
use super::rules::Rules;
use super::step::{self, Step};
use crate::client::{JSON, MERGE_PATCH};
use crate::kind::POD;
use crate::watch::Change;
use crate::{Object, uids};

// Enough to keep an API server on two cores busy.
const CONCURRENCY: usize = 16;
const RETRY: Duration = Duration::from_millis(500);
const FIRST_IP: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);

pub(super) enum Wake {
    Pod(Change),
    Rules,
}

struct Tracked {
    pod: Arc<Value>,
    number: u32,
    /// When the pod was first seen, bound or deleted, whichever is latest.
    since: Instant,
    due: Option<Instant>,
}

#[derive(Default)]
struct Tracker {
    pods: HashMap<String, Tracked>,
    addresses: u32,
}

impl Tracker {
    fn note(&mut self, wake: Wake) {
        match wake {
            Wake::Rules => self.pods.values_mut().for_each(|tracked| tracked.due = Some(Instant::now())),
            Wake::Pod(Change::Written(pod)) => self.track(pod),
            Wake::Pod(Change::Deleted(pod)) => drop(self.pods.remove(pod.uid())),
            Wake::Pod(Change::Listed(pods)) => {
                let listed = uids(&pods);
                self.pods.retain(|uid, _| listed.contains(uid));
                pods.into_iter().for_each(|pod| self.track(pod));
            }
        }
    }

    fn track(&mut self, pod: Value) {
        let (pod, now) = (Arc::new(pod), Instant::now());
        let tracked = self.pods.entry(pod.uid().to_owned()).or_insert_with(|| {
            self.addresses += 1;
            Tracked { pod: pod.clone(), number: self.addresses - 1, since: now, due: None }
        });
        let stage = |pod: &Value| (pod["spec"]["nodeName"].is_string(), pod.is_terminating());
        if stage(&tracked.pod) != stage(&pod) {
            tracked.since = now;
        }
        (tracked.pod, tracked.due) = (pod, Some(now));
    }

    /// The requests that are due. The watch shows each one's effect, which brings on the next.
    fn plan(&mut self, node: &str, rules: &Rules) -> Vec<(Arc<Value>, Step)> {
        let now = Instant::now();
        let mut requests = Vec::new();
        for tracked in self.pods.values_mut().filter(|tracked| tracked.due.is_some_and(|due| due <= now)) {
            tracked.due = None;
            let ip = match rules.loopback {
                true => super::loopback_address(tracked.number),
                false => Ipv4Addr::from_bits(FIRST_IP.to_bits() + tracked.number),
            };
            match step::next(&tracked.pod, node, &ip.to_string(), rules.behaviour(&tracked.pod), now - tracked.since) {
                Step::Rest => {}
                Step::Wait(delay) => tracked.due = Some(now + delay),
                request => requests.push((tracked.pod.clone(), request)),
            }
        }
        requests
    }
}

pub(super) async fn run(node: Node, rules: Arc<Mutex<Rules>>, mut woken: UnboundedReceiver<Wake>) {
    let mut tracker = Tracker::default();
    loop {
        let first = match tracker.pods.values().filter_map(|tracked| tracked.due).min() {
            Some(due) => timeout_at(due, woken.recv()).await.ok(),
            None => Some(woken.recv().await),
        };
        match first {
            Some(Some(wake)) => tracker.note(wake),
            Some(None) => return,
            None => {}
        }
        while let Ok(wake) = woken.try_recv() {
            tracker.note(wake);
        }

        let requests = tracker.plan(&node.name, &rules.lock());
        let sends: Vec<_> = requests.into_iter().map(|(pod, step)| attempt(&node, pod, step)).collect();
        let failed: Vec<_> = stream::iter(sends).buffer_unordered(CONCURRENCY).collect().await;
        for uid in failed.into_iter().flatten() {
            tracker.pods.entry(uid).and_modify(|tracked| tracked.due = Some(Instant::now() + RETRY));
        }
    }
}

/// Returns the pod's UID if the step must be tried again.
async fn attempt(node: &Node, pod: Arc<Value>, step: Step) -> Option<String> {
    let error = send(node, &pod, step).await.err()?;
    eprintln!("simulated kubelet: pod {}: {error:#}", pod.name());
    Some(pod.uid().to_owned())
}

async fn send(node: &Node, pod: &Value, step: Step) -> Result<()> {
    let (method, tail, media, body) = match step {
        Step::Bind => {
            let metadata = json!({"name": pod.name(), "uid": pod.uid()});
            let binding =
                json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node.name}});
            (Method::POST, "/binding", JSON, binding)
        }
        Step::Report(status) => {
            let patch = json!({"metadata": {"resourceVersion": pod.version()}, "status": status});
            (Method::PATCH, "/status", MERGE_PATCH, patch)
        }
        Step::Remove => {
            (Method::DELETE, "", JSON, json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}}))
        }
        Step::Wait(_) | Step::Rest => return Ok(()),
    };
    let path = format!("{}/{}{tail}", POD.path(Some(pod.text("/metadata/namespace"))), pod.name());
    let reply = node.client.send(method, &path, Some((media, &body))).await?;
    // Either means that the pod has changed, and the watch is about to say how.
    if !matches!(reply.code, 404 | 409) {
        reply.accepted()?;
    }
    Ok(())
}
