//! Fleets that the release left in the middle of something go on under today's controllers and CRDs.

use std::collections::BTreeMap;
use std::thread;

use e2e::kind::CRD;
use e2e::prelude::*;
use e2e::{Answer, crds};

use super::release;

const NAME: &str = "llm";
const GPU: &str = "nvidia.com/gpu";

/// Brings a fleet into some state, calls `upgrade`, and checks that the fleet goes on from there.
type Story = fn(Scenario, upgrade: &dyn Fn(&mut Scenario));

const STORIES: [(&str, Story); 6] = [
    ("mid-rollout", mid_rollout),
    ("awaiting promotion", awaiting_promotion),
    ("rolled back", rolled_back),
    ("draining", draining),
    ("in repair", in_repair),
    ("making room", making_room),
];

#[test]
fn all_three_controllers_are_upgraded() {
    tell_every_story(&Daemon::ALL);
}

#[test]
fn fleet_controller_is_upgraded_alone() {
    tell_every_story(&[Daemon::Fleet]);
}

#[test]
fn replicaset_controller_is_upgraded_alone() {
    tell_every_story(&[Daemon::ReplicaSet]);
}

#[test]
fn raycluster_controller_is_upgraded_alone() {
    tell_every_story(&[Daemon::RayCluster]);
}

/// Each story has a control plane of its own, as its fleet must be stored under the release's CRDs.
fn tell_every_story(upgraded: &[Daemon]) {
    for (name, story) in STORIES {
        eprintln!("{}: {name}", thread::current().name().unwrap_or_default());
        let mut s = Scenario::on(ControlPlane::with_scheduler_and(&release("source/deploy/crds")));
        for daemon in Daemon::ALL {
            s.run(s.launch(daemon).with_binary(release("bin").join(daemon.binary()))).until_ready();
        }
        story(s, &|s| upgrade(s, upgraded));
    }
}

/// Applies today's CRDs, and replaces these controllers one after another. Nothing that is stored may change.
///
/// A change to a CRD expires the watches of its kind, so a story records its history only afterwards.
fn upgrade(s: &mut Scenario, daemons: &[Daemon]) {
    s.settle();
    let (objects, mut before) = (s.all_uids(), stored(s));
    for crd in crds::ours() {
        s.apply(&crd);
        s.until(CRD, crd.name(), "be established", |crd| crd.is("Established"));
    }
    for &daemon in daemons {
        s.swap(daemon, s.launch(daemon));
        s.settle();
        assert_eq!(s.all_uids(), objects, "after {daemon}");
        if daemon == Daemon::Fleet {
            before.values_mut().for_each(correct_reason_after_rollback);
        }
        let after = stored(s);
        for (name, before) in &before {
            assert_kept(before, &after[name], &format!("after {daemon}, {name}"));
        }
    }
}

/// The release says `AllClustersReady` of a fleet that has been rolled back, which hides the failure.
fn correct_reason_after_rollback(object: &mut Value) {
    let conditions = &mut object["status"]["conditions"];
    if conditions["RolloutFailed"][0] == "True" && conditions["ClustersReady"][1] == "AllClustersReady" {
        conditions["ClustersReady"][1] = "RolloutFailed".into();
    }
}

/// Every object, without what any write changes and without the wording of its conditions.
fn stored(s: &Scenario) -> BTreeMap<String, Value> {
    let mut objects = BTreeMap::new();
    for kind in [FLEET, REPLICA_SET, CLUSTER, POD] {
        for object in s.list(kind) {
            let mut status = object["status"].clone().with("/lastUpdateTime", Value::Null);
            status["conditions"] = json!({});
            for condition in object.items("/status/conditions") {
                let kept = ["status", "reason", "lastTransitionTime"].map(|field| &condition[field]);
                status["conditions"][condition.text("/type")] = json!(kept);
            }
            let kept = json!({
                "labels": object["metadata"]["labels"],
                "annotations": object["metadata"]["annotations"],
                "deletionTimestamp": object["metadata"]["deletionTimestamp"],
                "spec": object["spec"],
                "status": status,
            });
            objects.insert(format!("{kind} {}", object.name()), kept);
        }
    }
    objects
}

/// A later version may add fields, and may neither drop nor change one.
fn assert_kept(before: &Value, after: &Value, path: &str) {
    let Some(fields) = before.as_object() else { return assert_eq!(before, after, "{path}") };
    for (field, value) in fields {
        assert_kept(value, &after[field], &format!("{path}/{field}"));
    }
}

/// Applies the fleet, and gives it with the next image once it is ready.
fn start(s: &Scenario, fleet: &Value) -> Value {
    s.apply(fleet);
    s.until_ready(FLEET, NAME, fleet["spec"]["replicas"].as_i64().unwrap());
    manifest::with_image(fleet, V2)
}

fn fleet(replicas: i64) -> Value {
    manifest::with_bounds(&manifest::fleet(NAME, replicas), 1, 0)
}

fn head_images(s: &Scenario) -> Vec<String> {
    s.pods("head").iter().map(|head| head.text("/spec/containers/0/image").into()).collect()
}

/// With `onPodRestart: Replace`, a change to how pods are remembered would replace every cluster.
fn mid_rollout(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    let next = start(&s, &fleet(3).with("/spec/repair/onPodRestart", "Replace"));
    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Loading);
    s.apply(
        &next.with("/spec/template/spec/headGroupSpec/template/spec/containers/0/startupProbe/tcpSocket/port", 8000),
    );
    s.until_condition(FLEET, NAME, "ClustersLoading", "True WithinStartupProbe");
    // An ordinary start is reported in general terms for its first 30 s.
    s.until_condition(FLEET, NAME, "ClustersReady", "False ContainersNotReady");

    upgrade(&mut s);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    s.kubelet().lift(loading);
    s.until_ready(FLEET, NAME, 3);
    assert_eq!((head_images(&s), history.ever(CLUSTER)), (vec![V2.to_owned(); 3], 6));
    history.assert_bounds_held();
}

fn awaiting_promotion(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    let next = start(&s, &fleet(3).with("/spec/rollout/canaryReplicas", 1));
    s.apply(&next);
    s.until_condition(FLEET, NAME, "AwaitingPromotion", "True CanaryAvailable");
    s.until_count(CLUSTER, 3);

    upgrade(&mut s);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    assert!(s.kubectl().plugin(&["promote", NAME], "").succeeded);
    s.until_ready(FLEET, NAME, 3);
    assert_eq!((head_images(&s), history.ever(CLUSTER)), (vec![V2.to_owned(); 3], 5));
    history.assert_bounds_held();
}

fn rolled_back(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    let next = start(&s, &fleet(2).with("/spec/rollout/onFailure", "Rollback").with("/spec/repair/graceSeconds", 1));
    let unpullable = s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    s.apply(&next);
    s.until_condition(FLEET, NAME, "RolloutFailed", "True ImagePullBackOff");
    s.until_count(CLUSTER, 2);
    // Only the stored failure now keeps the revision from being tried again.
    s.kubelet().lift(unpullable);

    upgrade(&mut s);
    s.scale(FLEET, NAME, 3);
    s.until(FLEET, NAME, "grow", |fleet| fleet.count("availableReplicas") == 3);
    assert_eq!(head_images(&s), [manifest::IMAGE; 3]);
    assert!(s.kubectl().plugin(&["retry", NAME], "").succeeded);
    s.until_ready(FLEET, NAME, 3);
    assert_eq!(head_images(&s), [V2; 3]);
}

fn draining(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    let engines = s.engines();
    engines.set_usual(Answer::Working(1));
    let serving = json!({"labels": {"model": "qwen"}, "metricsPort": engines.port(), "drainSeconds": 3600});
    start(&s, &fleet(2).with("/spec/serving", serving));
    s.scale(FLEET, NAME, 1);
    s.until_condition(FLEET, NAME, "ClustersDraining", "True FinishingRequests");

    upgrade(&mut s);
    let serving = s.pods("head").into_iter().find(|head| head.label("model").is_some()).unwrap();
    engines.set_usual(Answer::Working(0));
    assert_eq!(Some(s.until_count(CLUSTER, 1)[0].uid()), serving.owner());
}

/// One cluster has been replaced, and its replacement is within its grace.
fn in_repair(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    let crash_the_worker = |s: &Scenario| {
        s.kubelet().rule(Pods::all().name(s.pods("worker")[0].name()), Behaviour::CrashLoopBackOff);
        s.only(CLUSTER)
    };
    let until_replaced = |s: &Scenario, broken: &Value| {
        s.until_all(CLUSTER, "be another", |now| matches!(now, [cluster] if cluster.uid() != broken.uid()));
        s.until_ready(FLEET, NAME, 1);
    };
    start(&s, &fleet(1).with("/spec/repair/graceSeconds", 1));
    until_replaced(&s, &crash_the_worker(&s));
    s.set(FLEET, NAME, "/spec/repair/graceSeconds", 3600);
    s.settle();
    let broken = crash_the_worker(&s);
    let since = format!("/status/repair/clusters/{}/since", broken.uid());
    s.until_all(REPLICA_SET, "start the grace", |sets| sets[0].pointer(&since).is_some());

    upgrade(&mut s);
    s.set(FLEET, NAME, "/spec/repair/graceSeconds", 1);
    until_replaced(&s, &broken);
    let record = &s.only(REPLICA_SET)["status"]["repair"];
    assert_eq!((&record["relapses"], &record["counts"]), (&json!(1), &json!({"CrashLoopBackOff": 2})));
}

/// One old cluster has been deleted for a new one, which is still starting. No second one may go meanwhile.
fn making_room(mut s: Scenario, upgrade: &dyn Fn(&mut Scenario)) {
    s.kubelet().advertise(GPU, 2);
    let head = "/spec/template/spec/headGroupSpec/template/spec";
    let fleet = manifest::without_workers(&manifest::with_bounds(&fleet(2), 2, 0))
        .with(&format!("{head}/containers/0/resources/limits"), json!({GPU: 1}))
        .with(&format!("{head}/tolerations"), s.kubelet().tolerations())
        .with("/spec/rollout", json!({"whenNoCapacity": "ReplaceInPlace", "capacityWaitSeconds": 1}));
    start(&s, &fleet);
    let loading = s.kubelet().rule(Pods::heads().image(V2), Behaviour::Unready);
    s.apply(&fleet.with(&format!("{head}/containers/0/image"), V2));
    s.until_condition(FLEET, NAME, "ClustersReady", "False ContainersNotReady");
    let mark = "/metadata/annotations/rayfleet.dev~1made-room-for";
    assert!(s.list(REPLICA_SET).iter().any(|set| set.pointer(mark).is_some()));

    upgrade(&mut s);
    let history = s.record(&[FLEET, CLUSTER, POD]);
    s.kubelet().lift(loading);
    s.until_ready(FLEET, NAME, 2);
    assert_eq!((head_images(&s), history.extremes().fewest_serving), (vec![V2.to_owned(); 2], 1));
}
