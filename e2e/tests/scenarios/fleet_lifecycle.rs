//! Timers, history, ownership and identity of a fleet.

use e2e::Admission;
use e2e::kind::{HPA, POD_METRICS};
use e2e::prelude::*;

const HEAD: &str = "/spec/template/spec/headGroupSpec/template/spec/containers/0";

fn running(fleet: &Value) -> Scenario {
    let s = Scenario::start();
    s.apply(fleet);
    s.until_ready(FLEET, fleet.name(), fleet["spec"]["replicas"].as_i64().unwrap());
    s
}

#[test]
fn a_timer_makes_a_ready_cluster_available_and_kubectl_can_wait_for_that() {
    let s = Scenario::start();
    let history = s.record(&[FLEET]);
    s.apply(&manifest::fleet("llm", 1).with("/spec/minReadySeconds", 4));
    s.kubectl().run(&["wait", "--for=condition=Available", "--timeout=25s", "rayclusterfleet/llm"]);
    let mut waited = false;
    history.replay(|now| {
        waited |= now.all(FLEET).any(|fleet| fleet.count("readyReplicas") > fleet.count("availableReplicas"))
    });
    assert!(waited);
}

#[test]
fn the_deadline_waits_for_a_startup_probe_and_kstatus_can_tell_done_from_rolling_from_stalled() {
    let kstatus = |fleet: &Value| (fleet.is("Reconciling"), fleet.is("Stalled"));
    let probe = json!({"tcpSocket": {"port": 8000}, "failureThreshold": 180});
    let fleet = manifest::fleet("llm", 1).with(&format!("{HEAD}/startupProbe"), probe);
    let s = running(&fleet);
    assert_eq!(kstatus(&s.only(FLEET)), (false, false));

    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Loading);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_condition(FLEET, "llm", "ClustersLoading", "True WithinStartupProbe");
    s.set(FLEET, "llm", "/spec/progressDeadlineSeconds", 1);
    // A fleet with a longer deadline is the clock.
    s.kubelet().rule(Pods::all().label("orchestration.aibrix.ai/raycluster-fleet-name", "clock"), Behaviour::HoldStart);
    s.apply(&manifest::fleet("clock", 1).with("/spec/progressDeadlineSeconds", 3));
    s.until_condition(FLEET, "clock", "Progressing", "False ProgressDeadlineExceeded");
    assert_eq!(kstatus(&s.get(FLEET, "llm")), (true, false));

    let crashing = s.kubelet().rule(Pods::heads().image(V2), Behaviour::CrashLoopBackOff);
    assert!(s.until_condition(FLEET, "llm", "Stalled", "True ProgressDeadlineExceeded").contains("CrashLoopBackOff"));
    assert_eq!(kstatus(&s.get(FLEET, "llm")), (false, true));

    [loading, crashing].into_iter().for_each(|rule| s.kubelet().lift(rule));
    assert_eq!(kstatus(&s.until_ready(FLEET, "llm", 1)), (false, false));
}

#[test]
fn a_cause_three_levels_down_reaches_the_fleet_and_kubectl_get() {
    let s = Scenario::start();
    let reaches_the_top = |name: &str, reason: &str, detail: &str| {
        let fleet = s.apply(&manifest::fleet(name, 1));
        let message = s.until_condition(FLEET, name, "ClustersReady", &format!("False {reason}"));
        let cluster = s.children(CLUSTER, &s.children(REPLICA_SET, &fleet)[0]).remove(0);
        assert!(message.contains(cluster.name()) && message.contains(detail), "{message}");
        assert!(s.kubectl().run(&["get", "rayclusterfleet", name]).contains(reason));
    };
    for (name, behaviour, reason, detail) in [
        (
            "gpu",
            Behaviour::Unschedulable("Insufficient nvidia.com/gpu".into()),
            "Unschedulable",
            "Insufficient nvidia.com/gpu",
        ),
        ("image", Behaviour::ImagePullBackOff, "ImagePullBackOff", manifest::IMAGE),
        ("crash", Behaviour::CrashLoopBackOff, "CrashLoopBackOff", "its last words"),
    ] {
        s.kubelet().rule(Pods::workers().label("orchestration.aibrix.ai/raycluster-fleet-name", name), behaviour);
        reaches_the_top(name, reason, detail);
    }
    s.apply(&manifest::quota("pods", 7));
    s.until(kind::QUOTA, "quota", "be in force", |quota| quota["status"]["used"]["pods"] == "6");
    reaches_the_top("quota", "FailedCreateWorkerPod", "exceeded quota");
}

#[test]
fn a_replica_set_that_is_refused_stalls_the_fleet_at_its_deadline() {
    let s = Scenario::start();
    s.apply(&manifest::quota(&format!("count/{}", REPLICA_SET.crd()), 0));
    s.until(kind::QUOTA, "quota", "be in force", |quota| quota["status"]["used"].is_object());
    s.apply(&manifest::fleet("llm", 1).with("/spec/progressDeadlineSeconds", 1));
    assert!(s.until_condition(FLEET, "llm", "Stalled", "True ReplicaSetCreateError").contains("exceeded quota"));
    s.delete(kind::QUOTA, "quota", Cascade::Background);
    assert!(!s.until_ready(FLEET, "llm", 1).is("Stalled"));
}

#[test]
fn a_paused_fleet_rolls_on_resume_and_history_is_pruned() {
    let fleet = manifest::fleet("llm", 1).with("/spec/revisionHistoryLimit", 0);
    let s = running(&fleet);
    let old = s.only(REPLICA_SET);
    let edited = s.apply(&manifest::with_image(&fleet, V2).with("/spec/paused", true));
    s.until_condition(FLEET, "llm", "Progressing", "Unknown DeploymentPaused");
    s.settle();
    assert_eq!(s.only(REPLICA_SET).uid(), old.uid());
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_all(REPLICA_SET, "be the new one alone", |sets| matches!(sets, [set] if set.uid() != old.uid()));
    assert!(s.until_event(&edited, "ScalingReplicaSet").starts_with("Scaled up"));
}

#[test]
fn scale_down_takes_the_unready_and_then_the_cheapest() {
    let s = running(&manifest::fleet("llm", 3));
    let [dear, cheap, down] = s.list(CLUSTER).try_into().unwrap();
    for (cluster, cost) in [(&dear, "2"), (&cheap, "1"), (&down, "3")] {
        s.patch(
            CLUSTER,
            cluster.name(),
            &json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}}),
        );
    }
    s.kubelet().rule(Pods::workers().label("ray.io/cluster", down.name()), Behaviour::Unready);
    s.settle();
    for kept in [vec![dear.clone(), cheap], vec![dear]] {
        s.scale(FLEET, "llm", kept.len() as i64);
        assert_eq!(uids(&s.until_count(CLUSTER, kept.len())), uids(&kept));
    }
}

#[test]
fn orphans_are_adopted_at_each_level_and_a_relabelled_cluster_is_released() {
    let fleet = manifest::fleet("llm", 2);
    let s = running(&fleet);
    let pods = uids(&s.list(POD));
    let set = s.only(REPLICA_SET);
    s.kubectl().run(&["delete", "rayclusterfleet", "llm", "--cascade=orphan"]);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(s.only(REPLICA_SET).uid(), set.uid());
    s.kubectl().run(&["delete", "rayclusterreplicaset", set.name(), "--cascade=orphan"]);
    s.settle();
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(uids(&s.list(POD)), pods);

    let kept = s.list(CLUSTER).remove(0);
    s.patch(CLUSTER, kept.name(), &json!({"metadata": {"labels": {"app": "debug"}}}));
    s.until_count(CLUSTER, 3);
    assert_eq!(s.get(CLUSTER, kept.name()).owner(), None);
}

#[test]
fn a_build_with_another_hash_function_rolls_nothing() {
    let fleet = manifest::fleet("llm", 2);
    let mut s = running(&fleet);
    let before = s.all_uids();
    s.swap(Daemon::Fleet, s.launch(Daemon::Fleet).with_other_hash());
    s.scale(FLEET, "llm", 3);
    s.until_ready(FLEET, "llm", 3);
    assert!(s.all_uids().is_superset(&before));
    let hash = s.only(REPLICA_SET).label("pod-template-hash").unwrap().to_owned();

    let twin = s.apply(&fleet.with("/metadata/name", "twin"));
    s.until_ready(FLEET, "twin", 2);
    assert_ne!(s.children(REPLICA_SET, &twin)[0].label("pod-template-hash"), Some(&*hash), "the builds hash alike");
}

#[test]
fn respelling_a_template_rolls_nothing() {
    let fleet = manifest::fleet("llm", 1);
    let s = running(&fleet);
    let before = s.all_uids();
    let respelt = fleet.with(&format!("{HEAD}/resources/limits"), json!({"cpu": "1000m", "memory": "1024Mi"}));
    assert_eq!(s.apply(&respelt.with(&format!("{HEAD}/args"), json!([])))["metadata"]["generation"], 2);
    s.settle();
    assert_eq!(s.all_uids(), before);
}

#[test]
fn a_webhook_that_edits_replica_sets_or_clusters_does_not_multiply_them() {
    let edits = [
        (REPLICA_SET, "/spec/template/spec/rayVersion", json!("2.99")),
        (REPLICA_SET, "/metadata/labels/app", json!("edited")),
        (CLUSTER, "/spec/rayVersion", json!("2.99")),
        (CLUSTER, "/metadata/labels/app", json!("edited")),
    ];
    for (kind, path, value) in edits {
        let s = Scenario::start();
        let sample = manifest::replicated(kind, "sample", 1).with("/metadata/labels/app", "sample");
        let _webhook =
            s.webhook(&sample, move |_| Admission::Patch(json!([{"op": "add", "path": path, "value": value}])));
        let history = s.record(&[REPLICA_SET, CLUSTER]);
        s.apply(&manifest::fleet("llm", 1));
        for replicas in [1, 2, 1] {
            s.scale(FLEET, "llm", replicas);
            s.until_ready(FLEET, "llm", replicas);
        }
        if path.contains("labels") {
            assert!(s.until_condition(FLEET, "llm", "ReplicaFailure", "True FailedRelease").contains("webhook"));
        }
        assert_eq!((history.ever(REPLICA_SET), history.ever(CLUSTER)), (1, 2), "{kind} {path}");
    }
}

#[test]
fn any_valid_name_works() {
    let s = Scenario::start();
    for name in ["7b.qwen2.5".to_owned(), "x".repeat(252) + "a", "x".repeat(252) + "b"] {
        s.apply(&manifest::fleet("llm", 1).with("/metadata/name", name.as_str()));
        s.until_ready(FLEET, &name, 1);
    }
    assert_eq!(s.list(POD).len(), 6);
}

#[test]
fn a_serving_head_without_a_probe_draws_a_warning() {
    let s = running(&manifest::with_image(&manifest::fleet("llm", 1), "example.invalid/vllm-openai"));
    assert!(s.until_event(&s.only(FLEET), "NoServingProbe").contains("startupProbe"));
}

#[test]
fn a_real_horizontal_pod_autoscaler_scales_a_fleet_by_its_heads_alone() {
    let s = running(&manifest::fleet("llm", 1));
    for (node_type, memory) in [("head", "300Mi"), ("worker", "900Mi")] {
        let pod = s.pods(node_type).remove(0);
        let usage = json!({"timestamp": pod["metadata"]["creationTimestamp"], "window": "30s", "containers": [{"name": "ray", "usage": {"memory": memory}}]});
        s.apply(&manifest::object(
            POD_METRICS,
            pod.name(),
            usage.with("/metadata/labels", pod["metadata"]["labels"].clone()),
        ));
    }
    let target = json!({"apiVersion": FLEET.api_version, "kind": FLEET.name, "name": "llm"});
    let metric = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "100Mi"}}});
    s.apply(&manifest::object(
        HPA,
        "llm",
        json!({"spec": {"scaleTargetRef": target, "maxReplicas": 9, "metrics": [metric]}}),
    ));
    let autoscaler = s.until(HPA, "llm", "act", |autoscaler| autoscaler.count("desiredReplicas") > 1);
    assert_eq!(autoscaler.text("/status/currentMetrics/0/resource/current/averageValue"), "300Mi");
    s.until_ready(FLEET, "llm", 3);
}

#[test]
fn what_a_rule_can_refuse_is_refused_at_apply_with_the_field_and_the_fix() {
    let s = Scenario::without_controllers();
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet);
    let (rolling, group) = ("/spec/strategy/rollingUpdate", &fleet["spec"]["template"]["spec"]["workerGroupSpecs"][0]);
    let relabelled = fleet.with("/spec/template/metadata/labels/tier", "a");
    for (edited, field, fix) in [
        (relabelled.with("/spec/selector/matchLabels/tier", "a"), "spec.selector", "create a new object"),
        (fleet.with("/spec/replicas", -1), "spec.replicas", "greater than or equal to 0"),
        (fleet.with("/spec/repair/graceSeconds", -1), "spec.repair.graceSeconds", "greater than or equal to 0"),
        (fleet.with("/spec/repair/policy", "Restart"), "spec.repair.policy", "\"Replace\", \"None\""),
        (fleet.with(rolling, json!({"maxSurge": "25"})), "maxSurge", "such as 25%"),
        (fleet.with(rolling, json!({"maxUnavailable": "101%"})), "maxUnavailable", "up to 100%"),
        (fleet.with(rolling, json!({"maxSurge": "00%", "maxUnavailable": 0})), "maxUnavailable", "raise one"),
        (fleet.with("/spec/template/spec/workerGroupSpecs/0/minReplicas", 101), "minReplicas", "lower it"),
        (fleet.with("/spec/template/spec/workerGroupSpecs/0/replicas", -1), "[0].replicas", "equal to 0"),
        (fleet.with("/spec/minReadySeconds", 600), "spec.progressDeadlineSeconds", "raise it"),
        (fleet.with("/spec/template/spec/workerGroupSpecs", json!([group, group])), "workerGroupSpecs", "rename one"),
    ] {
        let printed =
            s.kubectl().attempt(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &edited.to_string());
        assert!(!printed.succeeded && printed.stderr.contains(field) && printed.stderr.contains(fix), "{printed:?}");
    }
}
