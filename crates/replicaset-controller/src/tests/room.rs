use super::start::{FULL, unschedulable};
use super::*;

const NEVER_PREEMPTS: &str =
    "0/2 nodes are available: 2 Insufficient nvidia.com/gpu. preemption: not eligible due to preemptionPolicy=Never.";

pub(super) fn template(gpus: u32, more: Value) -> Value {
    let container = json!({"name": "ray", "resources": {"limits": {"nvidia.com/gpu": gpus}}});
    let pod = json!({"spec": merged(json!({"containers": [container]}), more)});
    let group = json!({"groupName": "g", "replicas": 1, "template": pod});
    json!({"spec": {"template": {"spec": {"headGroupSpec": {"template": pod}, "workerGroupSpecs": [group]}}}})
}

/// The ReplicaSet `other` has the cluster `old`, with 8 GPUs on each of two nodes. Ours has `new`, with no pods yet.
pub(super) fn rollout(new_template: Value) -> World {
    let of_fleet = |name| json!({"metadata": {"name": name, "ownerReferences": owned_by("f")}});
    let mut world = World::new(json!({}));
    let other = merged(merged(world.set.clone(), template(8, json!({}))), of_fleet("other"));
    world.bench.put::<ReplicaSet>(other).unwrap();
    world.set = merged(merged(world.set.take(), new_template), of_fleet("s"));
    world.add("old", json!({"metadata": {"ownerReferences": owned_by("other")}}));
    world.pod("old", "worker", json!({"spec": {"nodeName": "node-2"}}));
    world.cluster("new", json!({}));
    world.answer_nodes(json!({}));
    world
}

impl World {
    fn answer_nodes(&mut self, spec: Value) {
        self.bench.answers = Box::new(move |query| {
            Some(if query.kind.name == "Node" { vec![json!({"spec": spec})] } else { Vec::new() })
        });
    }

    fn refuse(&mut self, message: &str) {
        ["head", "worker"].into_iter().for_each(|role| self.pod("new", role, unschedulable(message)));
    }

    /// "yes", or why deleting the old cluster is not known to make room.
    pub(super) fn makes_room(&mut self) -> String {
        self.reconcile();
        let room = &self.set["status"]["rollout"]["room"][0];
        if room["isEnough"] == true { "yes".into() } else { room["message"].as_str().unwrap_or("not judged").into() }
    }
}

#[test]
fn room_is_judged_by_requests_and_constraints_and_not_by_the_schedulers_wording() {
    let (same, oversize) = (template(8, json!({})), template(16, json!({})));
    let elsewhere = template(8, json!({"nodeSelector": {"pool": "b"}}));
    let some_are_not_selected = "0/3 nodes are available: 1 Insufficient nvidia.com/gpu, 2 node(s) didn't match Pod's \
                                 node affinity/selector.";
    for (new, message, expected) in [
        (&same, FULL, "yes"),
        (&template(4, json!({})), FULL, "yes"),
        (&same, "0/2 nodes are available: 2 node(s) didn't have free ports for the requested pod ports.", "yes"),
        (&same, "0/2 nodes are available: 2 cannot allocate all claims.", "yes"),
        (&same, "the words of another scheduler", "yes"),
        (&same, "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.", "not judged"),
        (&template(8, json!({"resourceClaims": [{"name": "nic", "resourceClaimName": "a"}]})), FULL, "of claim nic"),
        (&merged(same.clone(), json!({"spec": {"template": {"metadata": {"labels": {"queue": "b"}}}}})), FULL, "queue"),
        (&oversize, NEVER_PREEMPTS, "a new pod needs 16 of nvidia.com/gpu, and 8 would be left on node node-1"),
        (&oversize, FULL, "a new pod needs 16"),
        (&oversize, "the words of another scheduler", "a new pod needs 16"),
        (&elsewhere, NEVER_PREEMPTS, "yes"),
        (&elsewhere, some_are_not_selected, "differ in their nodeSelector"),
        (&template(8, json!({"runtimeClassName": "other"})), FULL, "differ in their runtimeClassName"),
    ] {
        let mut world = rollout(new.clone());
        world.refuse(message);
        let answer = world.makes_room();
        assert!(answer.contains(expected), "{message}: {answer}");
        if expected == "yes" {
            assert_eq!(world.condition("ClustersUnplaced"), "True InsufficientResources", "{message}");
        }
    }
}

#[test]
fn a_cluster_that_holds_no_node_makes_no_room() {
    let mut world = rollout(template(8, json!({})));
    world.refuse(FULL);
    ["head", "worker"].into_iter().for_each(|role| world.pod("old", role, unschedulable(FULL)));
    assert_eq!(world.makes_room(), "cluster old holds no node");
}

#[test]
fn no_room_is_made_while_an_old_revision_lacks_a_cluster_or_has_one_waiting() {
    let mut world = rollout(template(8, json!({})));
    world.refuse(FULL);
    let other = json!({"metadata": {"name": "other"}, "spec": {"replicas": 2}});
    world.bench.put::<ReplicaSet>(merged(world.set.clone(), other)).unwrap();
    assert_eq!(world.makes_room(), "its clusters are still being created or deleted");

    let expensive = json!({"controller.kubernetes.io/pod-deletion-cost": "9"});
    world.cluster("waiting", json!({"metadata": {"ownerReferences": owned_by("other"), "annotations": expensive}}));
    world.pod("old", "head", unready());
    assert_eq!(world.makes_room(), "cluster waiting is waiting for room too, and may take it");
}

#[test]
fn a_node_that_has_been_closed_since_makes_no_room() {
    let tainted = |effect| json!({"taints": [{"key": "repair", "effect": effect}]});
    for (node, expected) in [
        (json!({"unschedulable": true}), "node node-2 is cordoned"),
        (tainted("NoSchedule"), "node node-2 has been given the taint repair"),
        (tainted("PreferNoSchedule"), "yes"),
    ] {
        let mut world = rollout(template(8, json!({})));
        world.refuse(FULL);
        world.answer_nodes(node);
        assert_eq!(world.makes_room(), expected);
    }
}

#[test]
fn without_the_right_to_list_nodes_any_cordon_is_a_doubt() {
    let with_cordon = "0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient nvidia.com/gpu.";
    for (message, expected) in [(FULL, "yes"), (with_cordon, "may be cordoned")] {
        let mut world = rollout(template(8, json!({})));
        world.refuse(message);
        world.bench.answers = Box::new(|_| None);
        assert!(world.makes_room().contains(expected), "{message}");
    }
}

#[test]
fn a_quotas_numbers_show_whether_one_cluster_is_enough() {
    let refusal = |name: &str, [requested, used, limit]: [u32; 3]| {
        format!("exceeded quota: q, requested: {name}={requested}, used: {name}={used}, limited: {name}={limit}")
    };
    for (gpus, message, expected) in [
        (8, refusal("pods", [1, 2, 2]), "yes"),
        (8, refusal("pods", [1, 2, 1]), "would still bring pods to 2, and the quota is 1"),
        (8, refusal("pods", [1, 9, 8]), "would still bring pods to 9"),
        (8, refusal("requests.nvidia.com/gpu", [8, 16, 16]), "yes"),
        (16, refusal("requests.nvidia.com/gpu", [16, 16, 16]), "to 32, and the quota is 16"),
        (16, refusal("pods", [1, 2, 2]), "a new pod needs 16"),
        (8, "exceeded quota: in other words".into(), "the quota's numbers cannot be read"),
    ] {
        let mut world = rollout(template(gpus, json!({})));
        world.cluster("new", json!({"status": {"reason": message}}));
        let answer = world.makes_room();
        assert!(answer.contains(expected), "{message}: {answer}");
    }
}

#[test]
fn a_node_autoscaler_is_waited_for_until_it_would_have_given_up() {
    for (second, reason) in [(1899, "True AwaitingNode"), (1900, "True InsufficientResources")] {
        let mut world = rollout(template(8, json!({})));
        world.refuse(FULL);
        let event = json!({"metadata": {"creationTimestamp": at(1000)}, "involvedObject": {"name": "new-head"}});
        world.bench.answers =
            Box::new(move |query| Some(vec![if query.kind.name == "Event" { event.clone() } else { json!({}) }]));
        world.bench.now = at(second);
        assert_eq!(world.makes_room() == "yes", second == 1900);
        assert_eq!(world.condition("ClustersUnplaced"), reason);
    }
}

#[test]
fn a_quota_may_be_scoped_to_a_priority_class() {
    let mut world = rollout(template(8, json!({"priorityClassName": "other"})));
    let reason = "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2";
    world.cluster("new", json!({"status": {"reason": reason}}));
    assert!(world.makes_room().contains("another priorityClassName"));
}
