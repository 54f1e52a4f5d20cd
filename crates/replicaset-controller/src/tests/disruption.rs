use reconcile_kit::testing::patch_of;

use super::*;
use crate::model::{Budget, Node};

const BUDGET: &str = "PodDisruptionBudget";

/// Clusters whose heads and workers each have a node of their own, named as the pod is.
fn world(clusters: &[&str], spec: Value) -> World {
    let base = json!({"replicas": clusters.len(), "disruption": {"policy": "ReplaceFirst"}, "replacementLimits": {}});
    let mut world = World::new(merged(base, spec));
    clusters.iter().for_each(|name| add(&mut world, name, json!({})));
    world.reconcile();
    world
}

fn add(world: &mut World, cluster: &str, pods: Value) {
    world.cluster(cluster, json!({}));
    for role in ["head", "worker"] {
        let node = format!("{cluster}-{role}");
        world.pod(cluster, role, merged(json!({"spec": {"nodeName": node}}), pods.clone()));
        set_node(world, &node, json!({}));
    }
}

fn set_node(world: &mut World, name: &str, spec: Value) {
    world.bench.put::<Node>(json!({"metadata": {"name": name, "namespace": ""}, "spec": spec})).unwrap();
}

fn cordon(world: &mut World, nodes: &[&str]) {
    nodes.iter().for_each(|node| set_node(world, node, json!({"unschedulable": true})));
}

fn taint(key: &str, effect: &str) -> Value {
    json!({"taints": [{"key": key, "effect": effect, "timeAdded": at(1000)}]})
}

fn outgoing(world: &World) -> Vec<String> {
    let entries = world.set["status"]["disruption"]["outgoing"].as_array().into_iter().flatten();
    entries.map(|it| ["cluster", "reason", "stage"].map(|field| it[field].as_str().unwrap()).join(" ")).collect()
}

#[test]
fn each_sign_on_a_node_has_its_effect() {
    let tolerating = |seconds: Value| json!([{"key": "repair", "operator": "Exists", "tolerationSeconds": seconds}]);
    let none = json!([]);
    for (node, tolerations, expected) in [
        (json!({}), &none, None),
        (json!({"unschedulable": true}), &none, Some("a NodeCordoned Waiting")),
        (taint("karpenter.sh/disrupted", "NoSchedule"), &none, Some("a NodeCordoned Waiting")),
        (taint("ToBeDeletedByClusterAutoscaler", "NoSchedule"), &none, Some("a NodeCordoned Waiting")),
        (taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule"), &none, None),
        (taint("nvidia.com/gpu", "NoSchedule"), &none, None),
        (taint("node.kubernetes.io/unreachable", "NoExecute"), &none, None),
        (taint("aws-node-termination-handler/spot-itn", "NoSchedule"), &none, Some("a NodeTerminating Leaving")),
        (taint("repair", "NoExecute"), &none, Some("a NodeTainted Leaving")),
        (taint("repair", "NoExecute"), &tolerating(json!(300)), Some("a NodeTainted Leaving")),
        (taint("repair", "NoExecute"), &tolerating(json!(301)), Some("a NodeTainted Waiting")),
        (taint("repair", "NoExecute"), &tolerating(json!(i64::MAX)), Some("a NodeTainted Waiting")),
        (taint("repair", "NoExecute"), &tolerating(Value::Null), None),
    ] {
        let mut world = world(&["a"], json!({"serving": {"drainSeconds": 300}}));
        add(&mut world, "a", json!({"spec": {"tolerations": tolerations}}));
        set_node(&mut world, "a-worker", node.clone());
        world.reconcile();
        assert_eq!(outgoing(&world), Vec::from_iter(expected), "{node} {tolerations}");
    }
}

#[test]
fn an_outgoing_cluster_goes_only_as_far_as_the_limits_allow() {
    let (surge, unavailable) = (json!({"maxSurge": 1}), json!({"maxUnavailable": 1}));
    for (limits, cordoned, replacement, creates, deletes) in [
        (json!({}), &["a-head"][..], None, 0, &[][..]),
        (surge.clone(), &[], None, 0, &[]),
        (surge.clone(), &["a-head"], None, 1, &[]),
        (surge.clone(), &["a-head", "b-head"], Some(loading(0)), 0, &[]),
        (surge.clone(), &["a-head", "b-head"], Some(json!({})), 0, &["a"]),
        (surge.clone(), &[], Some(loading(0)), 0, &["new"]),
        (json!({"maxSurge": 2}), &["a-head", "b-head"], Some(loading(0)), 1, &[]),
        (
            json!({"maxSurge": 2}),
            &["a-head", "b-head"],
            Some(merged(unready(), json!({"spec": {"nodeName": ""}}))),
            0,
            &[],
        ),
        (unavailable.clone(), &["b-head", "c-head"], None, 0, &["b"]),
        (unavailable.clone(), &["a-head", "a-worker", "b-head", "c-head"], None, 0, &[]),
    ] {
        let mut world = world(&["a", "b", "c"], json!({"replacementLimits": limits}));
        cordon(&mut world, cordoned);
        replacement.iter().for_each(|pods| add(&mut world, "new", pods.clone()));
        let plan = world.reconcile();
        assert_eq!(created(&plan, "RayCluster").len(), creates, "{limits} {cordoned:?}");
        assert_eq!(names(&plan, "delete", "RayCluster"), deletes, "{limits} {cordoned:?}");
    }
}

#[test]
fn the_drain_of_an_outgoing_cluster_is_called_off_by_an_uncordon_or_a_loss_unless_its_node_is_stopping() {
    let spot = taint("aws-node-termination-handler/spot-itn", "NoSchedule");
    for (node, loses_another, is_called_off) in [
        (json!({"unschedulable": true}), false, false),
        (json!({"unschedulable": true}), true, true),
        (json!({}), false, true),
        (spot, true, false),
    ] {
        let mut world =
            world(&["a", "b"], json!({"serving": {"drainSeconds": 300}, "replacementLimits": {"maxUnavailable": 1}}));
        world.cluster("a", json!({"metadata": {"annotations": {"rayfleet.dev/draining-since": at(999)}}}));
        set_node(&mut world, "a-head", node.clone());
        if loses_another {
            world.pod("b", "worker", unready());
        }
        assert_eq!(patch_of(&world.reconcile(), "a")["metadata"]["annotations"].is_object(), is_called_off, "{node}");
    }
}

#[test]
fn the_time_limit_runs_for_one_cluster_at_a_time() {
    let mut world = world(&["a", "b"], json!({"disruption": {"timeoutSeconds": 100}}));
    cordon(&mut world, &["a-head", "a-worker", "b-head", "b-worker"]);
    assert_eq!(world.reconcile().wake, Some(at(1100)));
    assert_eq!(world.deleted_at(1099), NONE);
    assert_eq!(world.deleted_at(1100), ["a"]);
    world.bench.remove::<Cluster>("a");
    ["a-head", "a-worker"].into_iter().for_each(|pod| world.bench.remove::<Pod>(pod));
    assert_eq!(world.deleted_at(1110), NONE);
    assert_eq!(world.deleted_at(1209), NONE);
    assert_eq!(world.deleted_at(1210), ["b"]);
}

#[test]
fn a_scale_down_takes_an_outgoing_cluster_first() {
    let mut world = world(&["a", "b", "c"], json!({}));
    world.cluster("b", json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "9"}}}));
    cordon(&mut world, &["b-worker"]);
    world.set["spec"]["replicas"] = 2.into();
    assert_eq!(world.deleted_at(1000), ["b"]);
}

#[test]
fn only_a_cluster_that_serves_and_that_a_cordon_would_move_has_a_budget() {
    let mut world = world(&["serving", "loading", "held", "tolerant"], json!({}));
    add(&mut world, "loading", loading(0));
    world.cluster("held", json!({"metadata": {"annotations": {"rayfleet.dev/hold": ""}}}));
    let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "PodScheduled", "status": "True", "lastTransitionTime": at(1001)}]);
    add(&mut world, "tolerant", json!({"status": {"conditions": conditions}}));
    let cordoned = merged(taint("node.kubernetes.io/unschedulable", "NoSchedule"), json!({"unschedulable": true}));
    ["held-head", "tolerant-head"].into_iter().for_each(|node| set_node(&mut world, node, cordoned.clone()));
    let plan = world.reconcile();
    assert_eq!((names(&plan, "create", BUDGET), outgoing(&world)), (vec!["serving".to_owned()], vec![]));
    assert_eq!(created(&plan, BUDGET)[0].fields["spec"]["minAvailable"], 2);

    for name in ["serving", "loading"] {
        let metadata = json!({"name": name, "uid": format!("budget-{name}"), "ownerReferences": owned_by("s")});
        world.bench.put::<Budget>(json!({"metadata": metadata, "spec": {"minAvailable": 1}})).unwrap();
    }
    let plan = world.reconcile();
    assert_eq!(names(&plan, "update", BUDGET), ["serving"]);
    assert_eq!(names(&plan, "delete", BUDGET), ["loading"]);

    world.bench.forbid::<Node>();
    assert_eq!(names(&world.reconcile(), "delete", BUDGET), ["loading", "serving"]);
    assert_eq!(world.condition("ReplaceFirstDisabled"), "True NodesForbidden");
}

#[test]
fn a_lost_pod_breaks_a_cluster_at_once_only_under_replace_first() {
    for (policy, expected) in [("ReplaceFirst", &["a"][..]), ("None", &[])] {
        let mut world = world(&["a"], json!({"disruption": {"policy": policy}}));
        world.pod("a", "worker", deleted_at(1030));
        assert_eq!(world.deleted_at(1001), expected);
    }
}

#[test]
fn no_finalizer_is_set_in_a_namespace_whose_deletion_would_stop_the_controller() {
    let mut world = world(&["a"], json!({"serving": {"drainSeconds": 300}}));
    let ours = json!(["rayfleet.dev/drain"]);
    let finalizers = |world: &mut World| {
        let plan = world.reconcile();
        ["s", "a"].map(|name| patch_of(&plan, name)["metadata"]["finalizers"].take())
    };
    assert_eq!(finalizers(&mut world), [ours.clone(), Value::Null]);
    world.set["metadata"]["finalizers"] = ours.clone();
    assert_eq!(finalizers(&mut world), [Value::Null, ours]);

    world.set["spec"]["serving"] = Value::Null;
    assert_eq!(finalizers(&mut world), [Value::Null, Value::Null]);

    world.bench.controller.namespaces_without_finalizers = vec!["ns".into()];
    assert_eq!(finalizers(&mut world), [json!([]), Value::Null]);
}

#[test]
fn a_deleted_replica_set_waits_for_its_clusters_to_drain_and_no_longer() {
    let mut world = world(&["a"], json!({"serving": {"drainSeconds": 300}}));
    let deleted = json!({"metadata": {"deletionTimestamp": at(1000), "finalizers": ["rayfleet.dev/drain"]}});
    world.set = merged(world.set.take(), deleted);
    let plan = world.reconcile();
    assert!(patch_of(&plan, "a")["metadata"]["annotations"]["rayfleet.dev/draining-since"].is_string());
    assert!(patch_of(&plan, "s").is_null());
    world.bench.now = at(1330);
    assert_eq!(patch_of(&world.reconcile(), "s")["metadata"]["finalizers"], json!([]));
}

#[test]
fn one_failed_probe_costs_neither_an_outgoing_cluster_nor_its_replacement() {
    let mut world = world(&["a"], json!({"replacementLimits": {"maxSurge": 1}}));
    cordon(&mut world, &["a-head"]);
    let plan = world.reconcile();
    assert!(created(&plan, "RayCluster")[0].fields.to_string().contains(r#""operator":"NotIn","values":["a-head"]"#));
    add(&mut world, "new", loading(0));
    world.pod("a", "worker", unready());
    assert_eq!(world.deleted_at(1001), NONE);
    assert_eq!(outgoing(&world), ["a NodeCordoned Waiting"]);
    assert_eq!(world.deleted_at(1061), ["a"]);
}

#[test]
fn a_toleration_runs_from_when_the_pod_meets_the_taint_and_not_from_an_earlier_cordon() {
    let tolerant =
        json!({"spec": {"tolerations": [{"key": "repair", "operator": "Exists", "tolerationSeconds": 100}]}});
    let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "PodScheduled", "status": "True", "lastTransitionTime": at(5000)}]);
    for (pods, time_added) in [(json!({}), None), (json!({"status": {"conditions": conditions}}), Some(at(1000)))] {
        let mut world = world(&["a"], json!({}));
        add(&mut world, "a", merged(tolerant.clone(), pods));
        cordon(&mut world, &["a-head"]);
        world.reconcile();
        set_node(
            &mut world,
            "a-head",
            json!({"taints": [{"key": "repair", "effect": "NoExecute", "timeAdded": time_added}]}),
        );
        assert_eq!([5000, 5099].map(|second| world.deleted_at(second)), [NONE, NONE]);
        assert_eq!(world.deleted_at(5100), ["a"]);
    }
}

#[test]
fn a_deleted_cluster_keeps_its_finalizer_until_its_drain_ends_although_a_probe_fails() {
    let mut world = world(&["a"], json!({"serving": {"drainSeconds": 300}}));
    let ours = json!({"metadata": {"finalizers": ["rayfleet.dev/drain"]}});
    world.set = merged(world.set.take(), ours.clone());
    world.cluster("a", merged(deleted_at(1000), ours));
    world.pod("a", "head", unready());
    assert!(patch_of(&world.reconcile(), "a").is_null());
    world.bench.now = at(1300);
    assert_eq!(patch_of(&world.reconcile(), "a")["metadata"]["finalizers"], json!([]));
}

#[test]
fn a_cluster_that_has_its_pods_back_before_repair_gets_to_it_is_left_to_load() {
    let mut world = world(&["a"], json!({}));
    world.pod("a", "worker", deleted_at(1030));
    world.reconcile();
    assert_eq!(world.condition("ClustersBroken"), "True PodLost");
    world.pod("a", "worker", loading(0));
    assert_eq!(world.deleted_at(1001), NONE);
}

#[test]
fn a_cluster_that_is_not_ready_has_its_budget_for_as_long_as_its_head_gets_traffic() {
    for (label, budgets) in [(json!("m"), 1), (Value::Null, 0)] {
        let mut world = world(&["a"], json!({"serving": {"labels": {"model": "m"}}}));
        world.pod("a", "head", json!({"metadata": {"labels": {"model": label}}}));
        world.pod("a", "worker", unready());
        assert_eq!(created(&world.reconcile(), BUDGET).len(), budgets);
    }
}
