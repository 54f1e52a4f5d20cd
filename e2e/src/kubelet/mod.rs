//! A simulated scheduler and kubelet, which run no container and misbehave on request.
//!
//! Pods are bound to a made-up Node, since the API server deletes an unbound pod at once and a
//! bound one gracefully. With no rule, a pod is ready as soon as it is bound, and gone as soon as
//! it is deleted.

mod node;
mod rules;
mod status;
mod step;
mod sync;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedSender};

pub(crate) use self::node::LABEL as SIMULATED_LABEL;
pub use self::rules::{Behaviour, Pods, Rule};
use self::{node::Node, rules::Rules, sync::Wake};
use crate::Client;
use crate::kind::POD;
use crate::runtime::{Task, block_on};
use crate::watch::{Change, follow};

/// A running simulation. Dropping it removes its Node and the pods on it.
pub struct Kubelet {
    node: Node,
    rules: Arc<Mutex<Rules>>,
    wake: UnboundedSender<Wake>,
    tasks: Vec<Task>,
    is_abandoned: bool,
}

impl Kubelet {
    /// Starts serving the pods of one namespace, or of all. Refuses a cluster that has a real node.
    pub fn start(client: Client, namespace: Option<&str>) -> Result<Self> {
        Self::observed(client, namespace, |_| {})
    }

    /// The same, and shows `observer` each change to a pod.
    pub(crate) fn observed(
        client: Client,
        namespace: Option<&str>,
        observer: impl Fn(&Change) + Send + 'static,
    ) -> Result<Self> {
        let name = namespace.map_or_else(|| "simulated".to_owned(), |namespace| format!("simulated-{namespace}"));
        Self::named(name, client, namespace, observer)
    }

    /// Another Node for the same namespace. Only the real scheduler puts pods on it.
    pub fn add_node(&self, suffix: &str) -> Self {
        let (name, client) = (format!("{}-{suffix}", self.node.name), self.node.client.clone());
        Self::named(name, client, self.node.namespace.as_deref(), |_| {}).unwrap()
    }

    /// Its Node's name.
    pub fn node_name(&self) -> &str {
        &self.node.name
    }

    fn named(
        name: String,
        client: Client,
        namespace: Option<&str>,
        observer: impl Fn(&Change) + Send + 'static,
    ) -> Result<Self> {
        let node = block_on(Node::register(name, client.clone(), namespace))?;
        let rules = Arc::default();
        let (wake, woken) = mpsc::unbounded_channel();
        let changes = wake.clone();
        let tasks = vec![
            Task::spawn(node.clone().keep_alive()),
            Task::spawn(follow(client, POD.path(namespace), move |change| {
                observer(&change);
                let _ = changes.send(Wake::Pod(change));
            })),
            Task::spawn(sync::run(node.clone(), Arc::clone(&rules), woken)),
        ];
        Ok(Self { node, rules, wake, tasks, is_abandoned: false })
    }

    /// Stops, and leaves the Node and the pods as they are.
    pub(crate) fn abandon(mut self) {
        self.is_abandoned = true;
    }

    /// Makes these pods, present and future, behave so. Where rules disagree, the latest wins.
    pub fn rule(&self, pods: Pods, behaviour: Behaviour) -> Rule {
        let rule = self.rules.lock().add(pods, behaviour);
        let _ = self.wake.send(Wake::Rules);
        rule
    }

    /// Only where a test listens at them, as Kubernetes refuses such addresses in a Service's endpoints.
    pub(crate) fn use_loopback(&self) {
        self.rules.lock().loopback = true;
    }

    /// Gives the Node this much of a resource.
    pub fn advertise(&self, resource: &str, amount: u32) {
        let amounts = json!({resource: amount.to_string()});
        block_on(self.node.report(json!({"capacity": amounts, "allocatable": amounts}))).unwrap();
    }

    /// A pod that has these is left to the real scheduler, which can put it only on a Node of its namespace.
    pub fn tolerations(&self) -> Value {
        json!([self.node.taint()])
    }

    /// Withdraws a rule, so that its pods recover or finish terminating.
    pub fn lift(&self, rule: Rule) {
        self.rules.lock().remove(rule);
        let _ = self.wake.send(Wake::Rules);
    }
}

/// The address of a scenario's pod of this number, after [`Kubelet::use_loopback`].
pub(crate) fn loopback_address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 128, 0, 1).to_bits() + number)
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.tasks.clear();
        if !self.is_abandoned {
            // The control plane may be gone already, and then there is nothing to remove.
            let _ = block_on(self.node.remove());
        }
    }
}
