//! The nodes, their scheduler and the namespace's quota. Each pod takes all the GPUs of one node.

use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::runtime::{Error, Request, Verb};
use serde_json::json;

use crate::api::{Api, Change};
use crate::images;
use crate::maintenance::SPOT_NOTICE;
use crate::mischief::STRANGER;
use crate::object::{Document, Kind, Object};

/// More nodes than any fleet here can use.
pub const PLENTY: usize = 24;

/// What schedulers say of full nodes. Before Kubernetes 1.34 they say the same of nodes that are too small.
const REFUSALS: [&str; 4] = [
    "0/4 nodes are available: 4 Insufficient nvidia.com/gpu. preemption: 0/4 nodes are available: 4 No preemption \
     victims found for incoming pod.",
    "0/4 nodes are available: 4 Insufficient nvidia.com/gpu. preemption: not eligible due to preemptionPolicy=Never.",
    "0/4 nodes are available: 4 node(s) didn't have free ports for the requested pod ports.",
    "another scheduler has found no room",
];

#[derive(Debug)]
pub struct Platform {
    nodes: usize,
    cordoned: BTreeSet<String>,
    /// The cordoned nodes that their cloud is about to stop.
    spot_notices: BTreeSet<String>,
    /// The most pods that the namespace may have.
    quota: Option<usize>,
    refusal: &'static str,
    /// Whether the scheduler may find something to do.
    pub has_work: bool,
}

impl Default for Platform {
    fn default() -> Self {
        let (cordoned, spot_notices) = Default::default();
        Self { nodes: PLENTY, cordoned, spot_notices, quota: None, refusal: REFUSALS[0], has_work: false }
    }
}

impl Platform {
    /// For a fleet of so many clusters of so many pods. Often it has no room to spare.
    pub fn any(clusters: usize, pods: usize, rng: &mut Rng) -> Self {
        let exact = clusters * pods;
        Self {
            nodes: rng.choice([PLENTY, PLENTY, PLENTY, exact, exact, exact + 1, exact + pods]).unwrap(),
            quota: rng.choice([None, None, None, None, Some(exact), Some(exact + pods)]).unwrap(),
            refusal: rng.choice(REFUSALS).unwrap(),
            ..Self::default()
        }
    }

    /// Takes room away, and leaves the pods that are running. Gives the name of what was done.
    pub fn shrink(&mut self, rng: &mut Rng) -> &'static str {
        if rng.bool() {
            self.cordoned.insert(format!("n{}", rng.usize(..4)));
            return "cordon";
        }
        self.quota = Some(rng.usize(1..4));
        "lower-quota"
    }

    pub fn cordon(&mut self, node: String) {
        self.cordoned.insert(node);
    }

    pub fn give_spot_notice(&mut self, node: String) {
        self.cordoned.insert(node.clone());
        self.spot_notices.insert(node);
    }

    /// Shows the cordons and notices on the Node objects, if the story has any.
    pub fn update_nodes(&self, api: &mut Api) {
        for node in api.all(Kind::Node).cloned().collect::<Vec<_>>() {
            let spec = if self.spot_notices.contains(node.name()) {
                json!({"taints": [{"key": SPOT_NOTICE, "effect": "NoSchedule"}]})
            } else if self.cordoned.contains(node.name()) {
                json!({"unschedulable": true})
            } else {
                json!({})
            };
            if *node.spec.value() != spec {
                api.update(&node, |node| node.spec = Document::new(spec));
            }
        }
    }

    pub fn has_room_for(&self, pods: usize) -> bool {
        self.nodes >= pods && self.quota.is_none_or(|quota| quota >= pods)
    }

    /// Also uncordons every node.
    pub fn make_room_for(&mut self, pods: usize) {
        self.cordoned.clear();
        self.spot_notices.clear();
        self.nodes = self.nodes.max(pods);
        self.quota = self.quota.map(|quota| quota.max(pods));
        self.has_work = true;
    }

    pub fn note(&mut self, change: &Change) {
        self.has_work |= change.after.kind == Kind::Pod;
    }

    /// Gives one pod a node, or tells it why it has none.
    pub fn schedule(&mut self, api: &mut Api, rng: &mut Rng) {
        let mut waiting: Vec<_> = counted_pods(api).filter(|pod| pod.node().is_none()).cloned().collect();
        rng.shuffle(&mut waiting);
        for pod in waiting {
            if pod.image() != images::OVERSIZE
                && let Some(node) = self.free_node(api, &pod)
            {
                return bind(api, &pod, &node);
            }
            if !pod.status.text.contains("Unschedulable") {
                let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": self.refusal});
                api.update(&pod, |pod| pod.status = Document::new(json!({"conditions": [refused]})));
                return;
            }
        }
        self.has_work = false;
    }

    /// The first of those that the fewest of the pod's preferences are against.
    fn free_node(&self, api: &Api, pod: &Object) -> Option<String> {
        let taken: Vec<_> = counted_pods(api).filter_map(|pod| pod.node()).collect();
        let names = (0..self.nodes).map(|number| format!("n{number}"));
        let mut free = names.filter(|name| !taken.contains(&name.as_str()) && !self.cordoned.contains(name));
        if !pod.spec.text.contains("NotIn") {
            return free.next();
        }
        free.min_by_key(|name| pod.spec.text.matches(&format!(r#""values":["{name}"]"#)).count())
    }

    /// Carries out a controller's request, with the quota's admission and the lookups of nodes, clusters and events.
    pub fn serve(&self, api: &mut Api, request: &Request) -> Result<String, Error> {
        if let Verb::Select { fields, .. } = &request.verb {
            let mut name = fields.strip_prefix("metadata.name=");
            if Kind::of(request.kind) == Some(Kind::Cluster) {
                name = name.filter(|name| api.named(Kind::Cluster, name).is_some());
            }
            let items = name.map(|name| json!({"spec": {"unschedulable": self.cordoned.contains(name)}}));
            return Ok(json!({"items": Vec::from_iter(items)}).to_string());
        }
        let creates_a_pod = request.verb == Verb::Create && Kind::of(request.kind) == Some(Kind::Pod);
        if creates_a_pod && let Some(quota) = self.quota {
            let used = counted_pods(api).count();
            if used >= quota {
                let message = format!("exceeded quota: q, requested: pods=1, used: pods={used}, limited: pods={quota}");
                return Err(Error { code: 403, reason: "Forbidden".into(), message });
            }
        }
        api.serve(request)
    }
}

/// The pods that take a node and count against the quota.
fn counted_pods(api: &Api) -> impl Iterator<Item = &Rc<Object>> {
    api.all(Kind::Pod).filter(|pod| pod.owner() != Some(STRANGER) && !pod.status.text.contains(r#""phase":"Failed""#))
}

fn bind(api: &mut Api, pod: &Rc<Object>, node: &str) {
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": format!("{:.0}", api.now)});
    api.update(pod, |pod| {
        pod.spec = Document::new(pod.spec.text.replacen('{', &format!(r#"{{"nodeName":"{node}","#), 1));
        pod.status = Document::new(json!({"conditions": [scheduled]}));
    });
}
