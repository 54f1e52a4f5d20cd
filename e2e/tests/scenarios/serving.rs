//! Traffic follows the whole cluster: labels, the engine's first answer, drains and stalls.

use e2e::prelude::*;
use e2e::{Answer, Engines, History, Peer, checkout};

pub const LABEL: &str = "model.aibrix.ai/name";
const DRAINING: &str = "/metadata/annotations/rayfleet.dev~1draining-since";

pub fn fleet(replicas: i64, serving: Value) -> Value {
    manifest::fleet("llm", replicas).with("/spec/serving", serving.with("/labels", json!({LABEL: "qwen"})))
}

pub fn start(replicas: i64, serving: Value) -> (Scenario, Engines) {
    let s = Scenario::start();
    let engines = s.engines();
    s.apply(&fleet(replicas, serving.with("/metricsPort", engines.port())));
    s.until_ready(FLEET, "llm", replicas);
    (s, engines)
}

pub fn until_selected(s: &Scenario, count: usize) {
    let selected = |pods: &[Value]| pods.iter().filter(|pod| pod.label(LABEL).is_some()).count();
    s.until_all(POD, &format!("have {count} with the label"), |pods| selected(pods) == count);
}

fn until_draining(s: &Scenario) -> Value {
    s.until_condition(FLEET, "llm", "ClustersDraining", "True FinishingRequests");
    let cluster = s.list(CLUSTER).into_iter().find(|cluster| !cluster.text(DRAINING).is_empty()).unwrap();
    s.pods("head").into_iter().find(|head| head.owner() == Some(cluster.uid())).unwrap()
}

fn assert_no_traffic_at_a_deletion(history: &History) {
    history.replay(|now| {
        for pod in now.all(POD).filter(|pod| pod.label(LABEL).is_some()) {
            assert!(now.all(CLUSTER).any(|cluster| pod.owner() == Some(cluster.uid()) && !cluster.is_terminating()));
        }
    });
}

fn labels_follow_the_whole_cluster(s: &Scenario) {
    let starting = s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    let history = s.record(&[CLUSTER, POD]);
    s.apply(&fleet(1, json!({"drainSeconds": 1})));
    s.until_all(POD, "have a ready head", |pods| pods.len() == 2 && pods.iter().any(|pod| pod.is("Ready")));
    s.until(FLEET, "llm", "count it", |fleet| fleet.count("replicas") == 1);
    history.replay(|now| assert!(now.all(POD).all(|pod| pod.label(LABEL).is_none())));
    s.kubelet().lift(starting);
    s.until_ready(FLEET, "llm", 1);
    assert_eq!([s.pods("head")[0].label(LABEL), s.pods("worker")[0].label(LABEL)], [Some("qwen"), None]);

    let lost = s.kubelet().rule(Pods::workers(), Behaviour::Unready);
    until_selected(s, 0);
    s.kubelet().lift(lost);
    until_selected(s, 1);
    s.scale(FLEET, "llm", 0);
    s.until_count(CLUSTER, 0);
    assert_no_traffic_at_a_deletion(&history);
}

#[test]
fn a_head_has_the_labels_only_while_its_whole_cluster_is_ready() {
    labels_follow_the_whole_cluster(&Scenario::start());
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn so_it_is_over_kuberay() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    let mut s = Scenario::without_controllers();
    for daemon in [Daemon::Fleet, Daemon::ReplicaSet] {
        s.run(s.launch(daemon));
    }
    let _peer = Peer::kuberay(&binary, s.plane(), &[format!("--watch-namespace={}", s.namespace())]);
    labels_follow_the_whole_cluster(&s);
}

#[test]
fn a_label_from_the_template_is_taken_over_and_given_back_with_no_rollout() {
    let s = Scenario::start();
    let own = json!({LABEL: "old"});
    let plain = manifest::fleet("llm", 1)
        .with("/spec/template/spec/headGroupSpec/template/metadata/labels", own.clone())
        .with("/spec/template/spec/workerGroupSpecs/0/template/metadata/labels", own);
    s.apply(&plain);
    s.until_ready(FLEET, "llm", 1);
    s.settle();
    let (before, original) = (s.all_uids(), s.list(POD));

    s.apply(&plain.with("/spec/serving/labels", json!({LABEL: "qwen", "extra": "yes"})));
    s.until_all(POD, "have the new value", |pods| pods.iter().all(|pod| pod.label(LABEL) == Some("qwen")));
    assert_eq!([s.pods("head")[0].label("extra"), s.pods("worker")[0].label("extra")], [Some("yes"), None]);
    s.kubelet().rule(Pods::workers(), Behaviour::Unready);
    until_selected(&s, 0);

    s.apply(&plain);
    let marks = |pods: &[Value]| -> Vec<_> {
        pods.iter().map(|pod| ["labels", "annotations"].map(|field| pod["metadata"][field].clone())).collect()
    };
    s.until_all(POD, "be as they were", |pods| marks(pods) == marks(&original));
    s.settle();
    assert_eq!(s.all_uids(), before);
}

#[test]
fn a_cluster_is_ready_only_once_its_engine_has_given_a_proper_answer() {
    let mut s = Scenario::start();
    let engines = s.engines();
    engines.set_usual(Answer::Status(503));
    s.apply(&fleet(1, json!({"metricsPort": engines.port()})).with("/spec/progressDeadlineSeconds", 1));
    s.until_condition(FLEET, "llm", "ClustersLoading", "True AwaitingEngine");
    for (answer, why) in [
        (Answer::Redirect, "the status 307"),
        (Answer::Silence, "no answer within 3 s"),
        (Answer::Flood, "is over 8 MiB"),
    ] {
        engines.set_usual(answer);
        let fleet = s.until(FLEET, "llm", why, |fleet| fleet.condition("ClustersReady").text("/message").contains(why));
        assert!(!fleet.is("Stalled") && fleet.count("readyReplicas") == 0 && s.pods("head")[0].label(LABEL).is_none());
    }
    engines.set_usual(Answer::Working(0));
    s.until_ready(FLEET, "llm", 1);

    // Neither a later time-out nor a restart of the controller takes it out of service.
    let (history, head) = (s.record(&[FLEET, POD]), s.pods("head").remove(0));
    engines.set_usual(Answer::Silence);
    s.controller(Daemon::ReplicaSet).crash_and_restart();
    engines.until_scraped(&head, 2);
    s.settle();
    history.replay(|now| {
        assert!(now.all(FLEET).all(|fleet| fleet.count("readyReplicas") == 1));
        assert!(now.all(POD).any(|pod| pod.label(LABEL).is_some()));
    });
    assert_eq!(engines.scrapes(&s.pods("worker")[0]), 0);
}

#[test]
fn a_wrong_port_is_reported_and_takes_no_running_cluster_out_of_service() {
    let s = Scenario::start();
    let engines = s.engines();
    engines.set_usual(Answer::Status(404));
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    s.apply(&fleet(1, json!({"metricsPort": engines.port()})));
    assert!(s.until_event(&s.only(REPLICA_SET), "EngineNotAnswering").contains("check serving.metricsPort"));
    s.settle();
    assert_eq!((s.only(FLEET).count("availableReplicas"), s.pods("head")[0].label(LABEL)), (1, Some("qwen")));
}

#[test]
fn scale_down_drains_the_least_busy_with_its_workers_alive_also_across_a_restart() {
    let (mut s, engines) = start(3, json!({}));
    let heads = s.pods("head");
    heads.iter().zip([5, 2, 9]).for_each(|(head, requests)| engines.set(head, Answer::Working(requests)));
    engines.until_scraped(&heads[0], 2);
    let history = s.record(&[CLUSTER, POD]);
    s.scale(FLEET, "llm", 2);
    assert_eq!(until_draining(&s).name(), heads[1].name());
    until_selected(&s, 2);
    assert_eq!(["replicas", "terminatingReplicas"].map(|field| s.only(FLEET).count(field)), [2, 1]);

    s.controller(Daemon::ReplicaSet).crash_and_restart();
    // A failed scrape is not an idle engine.
    engines.set(&heads[1], Answer::Status(500));
    engines.until_scraped(&heads[1], 8);
    history.replay(|now| assert_eq!((now.live(CLUSTER), now.live(POD)), (3, 6)));
    engines.set(&heads[1], Answer::Working(0));
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(uids(&s.pods("head")), uids(&[heads[0].clone(), heads[2].clone()]));
    assert_no_traffic_at_a_deletion(&history);
}

#[test]
fn a_scale_up_calls_a_drain_off_and_the_limit_ends_one() {
    let (s, engines) = start(1, json!({}));
    engines.set_usual(Answer::Working(1));
    let pods = uids(&s.list(POD));
    s.scale(FLEET, "llm", 0);
    until_draining(&s);
    s.scale(FLEET, "llm", 1);
    s.until_ready(FLEET, "llm", 1);
    assert_eq!((uids(&s.list(POD)), s.pods("head")[0].label(LABEL)), (pods, Some("qwen")));

    s.patch(FLEET, "llm", &json!({"spec": {"replicas": 0, "serving": {"drainSeconds": 3}}}));
    assert!(s.until_event(&s.only(REPLICA_SET), "SuccessfulDelete").contains("still had requests"));
}

#[test]
fn a_rollout_drains_each_cluster_within_its_bounds_and_with_its_deadline_stopped() {
    let (s, engines) = start(2, json!({}));
    engines.set_usual(Answer::Working(1));
    let history = s.record(&[FLEET, CLUSTER, POD]);
    let next = manifest::with_image(&fleet(2, json!({"metricsPort": engines.port()})), V2);
    s.apply(&manifest::with_bounds(&next, 1, 0));
    let head = until_draining(&s);
    s.set(FLEET, "llm", "/spec/progressDeadlineSeconds", 1);
    engines.until_scraped(&head, 5);
    assert!(!s.only(FLEET).is("Stalled") && s.list(CLUSTER).len() == 3);

    engines.set_usual(Answer::Working(0));
    s.until_ready(FLEET, "llm", 2);
    history.assert_bounds_held();
    history.replay(|now| assert!(now.all(POD).filter(|pod| pod.label(LABEL).is_some()).count() >= 2));
    assert_no_traffic_at_a_deletion(&history);
}

#[test]
fn a_hung_engine_is_replaced_and_a_busy_idle_paused_or_mute_one_is_not() {
    let (s, engines) = start(5, json!({"stallSeconds": 2}));
    let heads = s.pods("head");
    let answers = [Answer::Stuck(3), Answer::Working(3), Answer::Stuck(0), Answer::Paused, Answer::Silence];
    heads.iter().zip(answers).for_each(|(head, answer)| engines.set(head, answer));
    let note = s.until_event(&s.only(FLEET), "ClusterBroken");
    assert!(note.contains(heads[0].name()) && note.contains("counted no token for 2 s"), "{note}");
    s.until_all(POD, "lose that head", |pods| !uids(pods).contains(heads[0].uid()));
    s.until_ready(FLEET, "llm", 5);
    assert!(uids(&s.pods("head")).is_superset(&uids(&heads[1..])));
    assert_eq!(s.only(REPLICA_SET)["status"]["repair"]["counts"], json!({"EngineStalled": 1}));
}

#[test]
fn mistakes_are_refused_at_apply_or_else_in_a_condition() {
    let recreate = json!({"strategy": {"type": "Recreate"}, "rollout": {"canaryReplicas": 1}});
    let mut lax = Scenario::on(ControlPlane::lax());
    lax.run(lax.launch(Daemon::Fleet));
    let strict = Scenario::without_controllers();
    for (spec, field, why) in [
        (json!({"serving": {"labels": {"ray.io/cluster": "x"}}}), "spec.serving.labels", "depend on"),
        (json!({"serving": {"labels": {"app.kubernetes.io/name": "x"}}}), "spec.serving.labels", "depend on"),
        (json!({"serving": {"labels": {"model": "Qwen/Qwen3"}}}), "spec.serving.labels[model]", "is not a valid label"),
        (json!({"serving": {"stallSeconds": 9}}), "spec.serving.stallSeconds", "set metricsPort"),
        (json!({"serving": {"tokenCheck": {}}}), "spec.serving.tokenCheck", "set metricsPort"),
        (recreate, "spec.rollout.canaryReplicas", "use RollingUpdate"),
    ] {
        let fields = spec.as_object().unwrap().iter();
        let fleet = fields
            .fold(manifest::fleet("llm", 1), |it, (name, value)| it.with(&format!("/spec/{name}"), value.clone()));
        let reply = strict.try_apply(&fleet);
        lax.apply(&fleet);
        let reported = lax.until(FLEET, "llm", "be refused", |fleet| fleet.is_observed() && fleet.is("InvalidSpec"));
        for message in [reply.body.text("/message"), reported.condition("InvalidSpec").text("/message")] {
            assert!(message.contains(field) && message.contains(why), "{message}");
        }
    }
}
