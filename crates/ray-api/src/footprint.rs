//! What a template's pods take of nodes and of quotas.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::StringMap;
use crate::cluster::{ClusterSpec, Group};
use crate::pod::{Container, PodSpec, Role};
use crate::quantity::{Amount, Quantity};
use crate::template::ClusterTemplate;

/// The name under which each pod counts as one, on a node and in a quota.
pub const PODS: &str = "pods";

/// What the name of a device claim starts with, among a pod's requests.
pub const CLAIM: &str = "claim ";

/// The fields of a pod that can keep it off a node, and that we can compare only for equality.
const OPAQUE_FIELDS: [&str; 10] = [
    "/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
    "/topologySpreadConstraints",
    "/nodeName",
    "/schedulerName",
    "/schedulingGates",
    "/runtimeClassName",
    "/overhead",
    "/resources",
    "/os",
];
const POD_AFFINITY: &str = OPAQUE_FIELDS[0];
const KEEPING_APART: [&str; 2] = [OPAQUE_FIELDS[1], OPAQUE_FIELDS[2]];
const NODE_AFFINITY: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";

/// Amounts by the name of the resource.
pub type Amounts = BTreeMap<String, Amount>;

/// One cluster of a template. The default has no pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    /// The head, and then each worker group.
    pub groups: Vec<GroupFootprint>,
}

/// The pods of one group.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupFootprint {
    /// Which pods these are.
    pub role: Role,
    /// How many there are.
    pub pods: i32,
    /// What each takes of its node. Beside its requests, that is one of [`PODS`], its host ports and its claims.
    pub requests: Amounts,
    /// The limits of each, which only a quota counts.
    pub limits: Amounts,
    /// Their PriorityClass, to which a quota may be scoped.
    pub priority_class: String,
    /// Which nodes they accept.
    pub constraints: Constraints,
}

/// What a pod asks of a node, beside room.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraints {
    node_selector: StringMap,
    node_affinity: Option<Value>,
    tolerations: Vec<Value>,
    /// A volume may be attachable only in one zone, or on one node.
    volume_claims: BTreeSet<String>,
    opaque: BTreeMap<&'static str, Value>,
}

impl Footprint {
    /// None if the template cannot be read.
    pub fn of(template: &ClusterTemplate) -> Option<Self> {
        let mut spec = template.spec.as_ref()?.to_value().ok()?;
        crate::identity::normalise_spec(&mut spec);
        let spec: ClusterSpec = serde_json::from_str(&spec.to_string()).ok()?;
        Some(Self { groups: spec.groups().map(GroupFootprint::of).collect::<Option<_>>()? })
    }

    /// The group with this role.
    pub fn group(&self, role: &Role) -> Option<&GroupFootprint> {
        self.groups.iter().find(|group| group.role == *role)
    }

    /// Whether one of these clusters fits wherever one of `other` does.
    pub fn is_within(&self, other: &Self) -> bool {
        self.groups.iter().filter(|group| group.pods > 0).all(|group| {
            let Some(other) = other.group(&group.role) else { return false };
            let is_covered = |(name, amount): (&String, &Amount)| other.requests.get(name) >= Some(amount);
            group.pods <= other.pods
                && group.requests.iter().all(is_covered)
                && group.constraints.selects_nodes_of(&other.constraints)
                && group.constraints.differs_otherwise(&other.constraints).is_none()
        })
    }
}

impl GroupFootprint {
    fn of(group: Group<'_>) -> Option<Self> {
        let pod = group.template.view().ok()?.spec;
        let whole = serde_json::to_value(&pod).ok()?;
        let mut requests = of_pod(&pod, |container| {
            // A limit with no request is also the request.
            let mut requests = container.resources.limits.clone();
            requests.extend(container.resources.requests.clone());
            requests
        });
        for name in [PODS.into()].into_iter().chain(host_ports(&pod)).chain(device_claims(&whole)) {
            requests.insert(name, Amount::ONE);
        }
        Some(Self {
            role: if group.is_head { Role::Head } else { Role::Worker(group.name.into()) },
            pods: group.size.desired_pods(),
            requests,
            limits: of_pod(&pod, |container| container.resources.limits.clone()),
            priority_class: whole["priorityClassName"].as_str().unwrap_or_default().into(),
            constraints: Constraints::of(&whole),
        })
    }
}

/// Containers and sidecars run together, and each other init container runs before them.
fn of_pod(pod: &PodSpec, quantities: impl Fn(&Container) -> BTreeMap<String, Quantity>) -> Amounts {
    let is_sidecar = |init: &&Container| init.other.get("restartPolicy").is_some_and(|policy| policy == "Always");
    let (sidecars, inits): (Vec<_>, Vec<_>) = pod.init_containers.iter().partition(is_sidecar);
    let mut amounts = Amounts::new();
    for (name, quantity) in pod.containers.iter().chain(sidecars).flat_map(&quantities) {
        let sum = amounts.entry(name).or_default();
        *sum = sum.plus(quantity.amount().unwrap_or_default());
    }
    for (name, quantity) in inits.into_iter().flat_map(&quantities) {
        let most = amounts.entry(name).or_default();
        *most = quantity.amount().unwrap_or_default().max(*most);
    }
    amounts.retain(|_, amount| !amount.is_zero());
    amounts
}

fn host_ports(pod: &PodSpec) -> Vec<String> {
    let is_on_host_network = pod.other.get("hostNetwork").is_some_and(|value| value == true);
    let mut names = Vec::new();
    for port in pod.containers.iter().chain(&pod.init_containers).flat_map(|container| &container.ports) {
        let host_port = port.other.get("hostPort").and_then(Value::as_i64);
        let number = if is_on_host_network { Some(port.container_port.into()) } else { host_port };
        names.extend(number.map(|number| format!("host port {number}")));
    }
    names
}

fn device_claims(pod: &Value) -> impl Iterator<Item = String> {
    items(pod, "resourceClaims").iter().map(|claim| {
        let source = claim["resourceClaimTemplateName"].as_str().or(claim["resourceClaimName"].as_str());
        format!("{CLAIM}{} from {}", claim["name"].as_str().unwrap_or_default(), source.unwrap_or_default())
    })
}

fn items<'a>(pod: &'a Value, field: &str) -> &'a [Value] {
    pod[field].as_array().map_or(&[], Vec::as_slice)
}

impl Constraints {
    fn of(pod: &Value) -> Self {
        let claim = |volume: &Value| {
            let claim = volume.pointer("/persistentVolumeClaim/claimName").or(volume.get("ephemeral"));
            claim.map(Value::to_string)
        };
        Self {
            node_selector: serde_json::from_value(pod["nodeSelector"].clone()).unwrap_or_default(),
            node_affinity: pod.pointer(NODE_AFFINITY).cloned(),
            tolerations: items(pod, "tolerations").to_vec(),
            volume_claims: items(pod, "volumes").iter().filter_map(claim).collect(),
            opaque: OPAQUE_FIELDS.into_iter().filter_map(|path| Some((path, pod.pointer(path)?.clone()))).collect(),
        }
    }

    /// Whether its node selector and node affinity are sure to match any node that those of `other` do.
    pub fn selects_nodes_of(&self, other: &Self) -> bool {
        self.node_selector.iter().all(|(key, value)| other.node_selector.get(key) == Some(value))
            && (self.node_affinity.is_none() || self.node_affinity == other.node_affinity)
    }

    /// Any other field by which it may reject a node that `other` accepts.
    pub fn differs_otherwise(&self, other: &Self) -> Option<&'static str> {
        if !other.tolerations.iter().all(|toleration| self.tolerations.contains(toleration)) {
            return Some("tolerations");
        }
        if !self.volume_claims.is_subset(&other.volume_claims) {
            return Some("volumes");
        }
        let path = OPAQUE_FIELDS.into_iter().find(|path| self.opaque.get(path) != other.opaque.get(path))?;
        path.split('/').nth(1)
    }

    /// Whether it has anti-affinity or spread constraints.
    pub fn keeps_pods_apart(&self) -> bool {
        KEEPING_APART.iter().any(|path| self.opaque.contains_key(path))
    }

    /// Whether the nodes that it accepts depend on where other pods have landed.
    pub fn has_pod_affinity(&self) -> bool {
        self.opaque.contains_key(POD_AFFINITY)
    }
}
