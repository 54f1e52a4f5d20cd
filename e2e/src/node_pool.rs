//! Simulated GPU nodes under the real scheduler, and a fleet for them whose pods each fill one.

use serde_json::{Value, json};

use crate::kind::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING};
use crate::kubelet::Kubelet;
use crate::{Kubectl, Object, Printed, Scenario, manifest};

const GPU: &str = "nvidia.com/gpu";
const GPUS_PER_NODE: u32 = 8;
const POD_TEMPLATES: [&str; 2] =
    ["/spec/template/spec/headGroupSpec/template", "/spec/template/spec/workerGroupSpecs/0/template"];

/// Nodes that only one scenario's pods tolerate.
pub struct NodePool {
    pub(crate) kubelets: Vec<Kubelet>,
    kubectl: Kubectl,
}

impl Scenario {
    /// Adds so many nodes. The control plane must have the scheduler.
    pub fn node_pool(&self, nodes: usize) -> NodePool {
        let add = |number: usize| {
            let kubelet = self.kubelet().add_node(&format!("gpu-{number}"));
            kubelet.use_loopback();
            kubelet.advertise(GPU, GPUS_PER_NODE);
            kubelet
        };
        NodePool { kubelets: (0..nodes).map(add).collect(), kubectl: self.kubectl() }
    }

    /// Lets this namespace's replicaset-controller watch nodes, which the chart does not under `watchNamespaces`.
    pub fn allow_nodes(&self) {
        let name = format!("nodes-for-{}", self.namespace());
        let rule = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]});
        self.apply(&manifest::object(CLUSTER_ROLE, &name, json!({"rules": [rule]})));
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": "rayfleet-replicaset-controller", "namespace": self.namespace()}],
        });
        self.apply(&manifest::object(CLUSTER_ROLE_BINDING, &name, binding));
    }
}

impl NodePool {
    /// The nodes' names.
    pub fn names(&self) -> Vec<&str> {
        self.kubelets.iter().map(Kubelet::node_name).collect()
    }

    /// The nodes' kubelets.
    pub fn kubelets(&self) -> &[Kubelet] {
        &self.kubelets
    }

    /// The fleet `llm`, with a surge of 1 and none unavailable. Each of its clusters takes two of these nodes.
    pub fn fleet(&self, replicas: i64) -> Value {
        let mut fleet = manifest::with_bounds(&manifest::fleet("llm", replicas), 1, 0);
        for template in POD_TEMPLATES {
            fleet = fleet
                .with(&format!("{template}/spec/containers/0/resources/limits"), json!({GPU: GPUS_PER_NODE}))
                .with(&format!("{template}/spec/tolerations"), self.kubelets[0].tolerations());
        }
        fleet
    }

    /// Runs `kubectl drain`, which gives up after so many seconds.
    pub fn drain(&self, node: &str, seconds: u64) -> Printed {
        self.kubectl.attempt(&["drain", node, "--delete-emptydir-data", &format!("--timeout={seconds}s")], "")
    }

    /// Runs `kubectl cordon` or `kubectl uncordon`.
    pub fn run(&self, verb: &str, nodes: &[&str]) {
        self.kubectl.run(&[&[verb], nodes].concat());
    }
}
