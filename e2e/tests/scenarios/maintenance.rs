//! `disruption.policy: ReplaceFirst` under the real scheduler, the real disruption controller and `kubectl drain`.

use std::time::Duration;

use e2e::kind::{BUDGET, NODE};
use e2e::patching::{Cost, Patching};
use e2e::prelude::*;
use e2e::{NodePool, Peer, Printed, checkout, crds};

use crate::serving::{LABEL, until_selected};

const OUTGOING: &str = "ClustersOutgoing";

fn scenario() -> Scenario {
    let mut s = Scenario::on(ControlPlane::with_scheduler());
    s.allow_nodes();
    s.run_all(|launch| launch);
    s
}

/// A fleet that is serving, and has its budgets. Its drains take a second.
fn start(nodes: usize, replicas: i64, spec: Value) -> (Scenario, NodePool) {
    let s = scenario();
    let pool = s.node_pool(nodes);
    let serving = json!({"labels": {LABEL: "qwen"}, "drainSeconds": 1});
    let fleet = pool.fleet(replicas).with("/spec/serving", serving).with("/spec/rollout/capacityWaitSeconds", 1);
    s.apply(&fleet.with("/spec/disruption/policy", "ReplaceFirst"));
    s.patch(FLEET, "llm", &json!({"spec": spec}));
    s.until_ready(FLEET, "llm", replicas);
    s.until_count(BUDGET, replicas as usize);
    (s, pool)
}

pub fn evict(s: &Scenario, pod: &Value) -> Printed {
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", s.namespace(), pod.name());
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    s.kubectl().attempt(&["create", "--raw", &path, "-f", "-"], &eviction.to_string())
}

#[track_caller]
pub fn assert_eviction_is_refused(s: &Scenario, pod: &Value) {
    // Until the disruption controller has seen a budget, every eviction is refused with an order to retry.
    let name = pod.label("ray.io/cluster").unwrap();
    s.until(BUDGET, name, "be counted", |budget| budget.is_observed() && budget.count("currentHealthy") == 2);
    let printed = evict(s, pod);
    assert!(printed.stderr.contains("TooManyRequests") && printed.stderr.contains("disruption budget"), "{printed:?}");
}

fn node_of(pod: &Value) -> &str {
    pod.text("/spec/nodeName")
}

fn until_gone(s: &Scenario, pod: &Value) {
    s.until_all(CLUSTER, "lose that cluster", |clusters| !uids(clusters).contains(pod.owner().unwrap()));
    s.until_all(POD, "lose its pods", |pods| pods.iter().all(|other| other.owner() != pod.owner()));
}

/// Kills one controller after another, each while a node waits.
fn patch_with_kills(s: &mut Scenario, patching: &Patching, daemons: &[Daemon]) -> Cost {
    let mut victims = daemons.iter().cycle();
    let kill = |node: &str| {
        eventually("the drain to be noticed or over", || {
            let is_empty = s.list(POD).iter().all(|pod| node_of(pod) != node);
            ensure!(is_empty || s.only(FLEET).is(OUTGOING), "{node} has a pod");
            Ok(())
        });
        s.controller(*victims.next().unwrap()).crash_and_restart();
    };
    let cost = patching.run(kill).unwrap();
    assert!(!cost.is_unfinished, "{cost:?}");
    cost
}

fn in_place() -> Value {
    json!({"whenNoCapacity": "ReplaceInPlace", "capacityWaitSeconds": 1})
}

#[test]
fn with_a_spare_pair_every_node_is_patched_with_all_serving_while_the_controllers_are_killed() {
    let mut s = scenario();
    let patching = Patching::new(&s, 8, Duration::from_secs(1));
    let history = s.record(&[FLEET, CLUSTER, POD]);
    s.apply(&patching.fleet());
    let cost = patch_with_kills(&mut s, &patching, &[Daemon::ReplicaSet, Daemon::Fleet, Daemon::RayCluster]);
    assert!(cost.fewest_serving == 3 && cost.requests_lost == 0 && (3..=8).contains(&cost.loads), "{cost:?}");
    history.assert_bounds_held();
}

#[test]
fn with_no_spare_pair_replace_in_place_keeps_two_serving_while_the_controllers_are_killed() {
    let mut s = scenario();
    let patching = Patching::new(&s, 6, Duration::from_secs(1));
    s.apply(&patching.fleet().with("/spec/rollout", in_place()));
    let cost = patch_with_kills(&mut s, &patching, &[Daemon::ReplicaSet, Daemon::Fleet]);
    assert!(cost.fewest_serving == 2 && cost.requests_lost == 0, "{cost:?}");
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn both_hold_over_kuberay() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    let plane = ControlPlane::private_with_scheduler(&[crds::ours(), crds::stand_ins()].concat());
    let _peer = Peer::kuberay(&binary, &plane, &[]);
    std::thread::scope(|scope| {
        for (nodes, rollout, fewest) in [(8, json!({}), 3), (6, in_place(), 2)] {
            let mut s = Scenario::on(plane.clone());
            scope.spawn(move || {
                s.allow_nodes();
                let daemons = [Daemon::ReplicaSet, Daemon::Fleet];
                daemons.into_iter().for_each(|daemon| s.run(s.launch(daemon)).until_ready());
                let patching = Patching::new(&s, nodes, Duration::from_secs(1));
                s.apply(&patching.fleet().with("/spec/rollout", rollout));
                let cost = patch_with_kills(&mut s, &patching, &daemons);
                assert!(cost.fewest_serving == fewest && cost.requests_lost == 0, "{cost:?}");
            });
        }
    });
}

#[test]
fn a_blocked_drain_names_the_node_and_the_way_out_and_ends_by_an_uncordon_or_the_time_limit() {
    let (mut s, pool) = start(4, 2, json!({}));
    let (before, worker) = (uids(&s.list(POD)), s.pods("worker").remove(0));
    let node = node_of(&worker);
    assert_eviction_is_refused(&s, &worker);
    pool.run("cordon", &[node]);
    let message = s.until_condition(FLEET, "llm", OUTGOING, "True NoCapacity");
    assert!(
        message.contains(node) && message.contains("ReplaceInPlace") && message.contains("Insufficient"),
        "{message}"
    );
    assert!(s.until_event(&s.only(FLEET), "ReplacementBlocked").contains(node));
    let status = s.kubectl().plugin(&["status", "llm"], "").stdout;
    assert!(status.contains(&format!("it waits for its replacement, as node {node} is cordoned")), "{status}");
    eventually("the metrics of the wait", || {
        let metrics = s.controller(Daemon::Fleet).metrics();
        ensure!(metrics.sum("rayfleet_fleet_node_wait_seconds", &[("waiting_node", node)]) >= Some(1.0), "{metrics:?}");
        ensure!(metrics.sum("rayfleet_fleet_outgoing_clusters", &[]) == Some(1.0), "{metrics:?}");
        Ok(())
    });
    assert!(!s.only(FLEET).is("Reconciling") && !s.only(FLEET).is("WaitingForCapacity"));

    pool.run("uncordon", &[node]);
    s.until(FLEET, "llm", "call it off", |fleet| !fleet.is(OUTGOING));
    assert_eq!(uids(&s.until_count(POD, 4)), before);

    s.set(FLEET, "llm", "/spec/disruption/timeoutSeconds", 2);
    let history = s.record(&[CLUSTER]);
    assert!(pool.drain(node, 60).succeeded);
    assert!(history.has_seen(|now| {
        let is_draining = |it: &Value| it.pointer("/metadata/annotations/rayfleet.dev~1draining-since").is_some();
        now.all(CLUSTER).any(|it| Some(it.uid()) == worker.owner() && is_draining(it))
    }));
    pool.run("uncordon", &[node]);
    s.until_ready(FLEET, "llm", 2);
}

#[test]
fn a_cordon_of_every_node_costs_nothing_and_replace_then_picks_the_cluster_that_goes_early() {
    let (s, pool) = start(4, 2, json!({"rollout": in_place()}));
    let (before, head) = (uids(&s.list(POD)), s.pods("head").remove(1));
    pool.run("cordon", &pool.names());
    assert!(
        s.until_condition(FLEET, "llm", OUTGOING, "True MostNodesCordoned").contains("kubectl rayfleet replace llm")
    );
    s.settle();
    assert!(uids(&s.list(POD)).is_superset(&before) && s.only(FLEET).count("availableReplicas") == 2);

    let unknown = s.kubectl().plugin(&["replace", "llm", "other"], "");
    assert!(!unknown.succeeded && unknown.stderr.contains(head.label("ray.io/cluster").unwrap()), "{unknown:?}");
    assert!(s.kubectl().plugin(&["replace", "llm", head.label("ray.io/cluster").unwrap()], "").succeeded);
    until_gone(&s, &head);
    s.until_condition(FLEET, "llm", OUTGOING, "True BelowReplicas");
    s.settle();
    assert_eq!(s.only(FLEET).count("availableReplicas"), 1);
}

#[test]
fn a_canary_stays_its_size_and_in_mid_rollout_the_new_revision_is_the_replacement() {
    let (s, pool) = start(8, 2, json!({"rollout": {"canaryReplicas": 1}}));
    let heads_of = |image| s.pods("head").into_iter().filter(move |pod| pod.text("/spec/containers/0/image") == image);
    let image = "/spec/template/spec/headGroupSpec/template/spec/containers/0/image";
    s.set(FLEET, "llm", image, V2);
    s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");
    s.until_count(POD, 4);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    for image in [V2, manifest::IMAGE] {
        let head = heads_of(image).next().unwrap();
        pool.run("cordon", &[node_of(&head)]);
        until_gone(&s, &head);
        assert_eq!([heads_of(V2).count(), heads_of(manifest::IMAGE).count()], [1, 1]);
        pool.run("uncordon", &[node_of(&head)]);
    }

    let loading: Vec<_> =
        pool.kubelets().iter().map(|it| it.rule(Pods::heads().image(V3), Behaviour::Loading)).collect();
    let template = s.only(FLEET).with(image, V3)["spec"]["template"].take();
    s.patch(FLEET, "llm", &json!({"spec": {"rollout": {"canaryReplicas": null}, "template": template}}));
    s.until_count(POD, 6);
    // Of the two old revisions, the rollout would otherwise take from the older first.
    let (outgoing, made) = (heads_of(V2).next().unwrap(), history.ever(CLUSTER));
    pool.run("cordon", &[node_of(&outgoing)]);
    s.until_condition(FLEET, "llm", OUTGOING, "True AwaitingRollout");
    pool.kubelets().iter().zip(loading).for_each(|(kubelet, rule)| kubelet.lift(rule));
    s.until_ready(FLEET, "llm", 2);
    assert!(history.has_seen(|now| {
        let images: Vec<_> = now.all(POD).map(|pod| pod.text("/spec/containers/0/image")).collect();
        images.contains(&V3) && images.contains(&manifest::IMAGE) && !images.contains(&V2)
    }));
    assert_eq!(history.ever(CLUSTER), made + 1);
    history.assert_bounds_held();
}

#[test]
fn what_cannot_be_refused_takes_the_cluster_out_of_traffic_and_starts_its_replacement_at_once() {
    let (s, pool) = start(8, 1, json!({"serving": {"drainSeconds": 600}}));
    let taint = |pod: &Value, taint: &str| s.kubectl().run(&["taint", "node", node_of(pod), taint]);
    let serving_head = || s.pods("head").into_iter().find(|head| head.label(LABEL).is_some()).unwrap();
    let replaced_beside = |head: &Value| {
        promptly("a replacement", || {
            s.until_all(POD, "have another that serves", |pods| {
                pods.iter().filter(|pod| pod.label(LABEL).is_some()).map(Object::uid).ne([head.uid()])
                    && pods.iter().any(|pod| pod.label(LABEL).is_some())
            })
        });
        s.until_all(POD, "have only that one serving", |pods| {
            pods.iter().filter(|it| it.label(LABEL).is_some()).count() == 1
        });
    };

    let (head, history) = (serving_head(), s.record(&[POD]));
    taint(&head, "aws-node-termination-handler/spot-itn=x:NoSchedule");
    replaced_beside(&head);
    assert!(history.has_seen(|now| now.all(POD).all(|pod| pod.label(LABEL).is_none())));
    assert!(!s.get(POD, head.name()).is_terminating(), "it finishes its requests");
    s.delete(POD, head.name(), Cascade::Background);
    until_gone(&s, &head);

    // Its pods linger, and the grace of a repair is a minute.
    pool.kubelets().iter().for_each(|kubelet| _ = kubelet.rule(Pods::all(), Behaviour::HoldTermination));
    let head = serving_head();
    taint(&s.pods("worker").into_iter().find(|it| it.owner() == head.owner()).unwrap(), "repair=now:NoExecute");
    replaced_beside(&head);
}

#[test]
fn karpenters_and_the_autoscalers_taints_count_as_cordons_and_an_unrelated_node_does_not() {
    let (s, pool) = start(7, 1, json!({}));
    let in_use: Vec<_> = s.list(POD).iter().map(|pod| node_of(pod).to_owned()).collect();
    let unrelated = pool.names().into_iter().find(|node| !in_use.iter().any(|used| used == node)).unwrap();
    let history = s.record(&[FLEET, CLUSTER, POD]);
    pool.run("cordon", &[unrelated]);
    s.kubectl().run(&["taint", "node", &in_use[0], "DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule"]);
    s.settle();
    assert_eq!(history.ever(CLUSTER), 1);
    for taint in ["karpenter.sh/disrupted:NoSchedule", "ToBeDeletedByClusterAutoscaler=1:NoSchedule"] {
        let worker = s.pods("worker").remove(0);
        s.kubectl().run(&["taint", "node", node_of(&worker), taint]);
        until_gone(&s, &worker);
        s.until_count(POD, 2);
    }
    assert_eq!(history.extremes().fewest_serving, 1);
    assert!(s.within("").get(NODE, unrelated)["spec"]["unschedulable"] == true);
}

#[test]
fn only_a_serving_cluster_has_a_budget_and_none_is_left_when_the_field_is_removed() {
    let (s, pool) = start(4, 2, json!({"repair": {"policy": "None"}}));
    let [unready, serving] = <[Value; 2]>::try_from(s.pods("worker")).unwrap();
    pool.kubelets().iter().for_each(|kubelet| _ = kubelet.rule(Pods::all().name(unready.name()), Behaviour::Unready));
    s.until_count(BUDGET, 1);
    assert!(evict(&s, &s.pods("head").into_iter().find(|it| it.owner() == unready.owner()).unwrap()).succeeded);
    assert_eviction_is_refused(&s, &serving);

    // Kubernetes evicts no pod that has two budgets, whatever they allow.
    let own = json!({"spec": {"minAvailable": 0, "selector": {"matchLabels": {"ray.io/is-ray-node": "yes"}}}});
    s.apply(&manifest::object(BUDGET, "own", own));
    assert!(evict(&s, &serving).stderr.contains("more than one PodDisruptionBudget"));
    s.delete(BUDGET, "own", Cascade::Background);

    let before = uids(&s.list(CLUSTER));
    s.patch(FLEET, "llm", &json!({"spec": {"disruption": null}}));
    s.until_count(BUDGET, 0);
    assert!(evict(&s, &serving).succeeded);
    assert_eq!(uids(&s.list(CLUSTER)), before);
}

#[test]
fn without_the_right_to_watch_nodes_the_fleet_works_says_so_and_can_still_replace_by_hand() {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1).with("/spec/serving/labels", json!({LABEL: "qwen"}));
    s.apply(&fleet.with("/spec/serving/drainSeconds", 1).with("/spec/disruption/policy", "ReplaceFirst"));
    s.until_ready(FLEET, "llm", 1);
    assert!(s.until_condition(FLEET, "llm", "ReplaceFirstDisabled", "True NodesForbidden").contains("ClusterRole"));
    let (cluster, history) = (s.only(CLUSTER), s.record(&[FLEET, CLUSTER, POD]));
    assert!(s.list(BUDGET).is_empty() && cluster["metadata"]["finalizers"].is_null());

    let loading = s.kubelet().rule(Pods::heads(), Behaviour::HoldStart);
    let replace = |flags: &[&str]| {
        assert!(s.kubectl().plugin(&[&["replace", "llm", cluster.name()], flags].concat(), "").succeeded)
    };
    replace(&[]);
    s.until_count(CLUSTER, 2);
    replace(&["--cancel"]);
    assert_eq!(s.until_count(CLUSTER, 1)[0].uid(), cluster.uid());
    s.kubelet().lift(loading);
    replace(&[]);
    s.until_all(CLUSTER, "be another", |now| matches!(now, [only] if only.uid() != cluster.uid()));
    until_selected(&s, 1);
    assert_eq!(history.extremes().fewest_serving, 1);
}
