//! Real vLLM on the real node, with a small model split between a head and a worker. These run one at a time.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use e2e::prelude::*;
use e2e::{Extremes, checkout};

use crate::maintenance::assert_eviction_is_refused;
use crate::model_server::{example, stops_as_vllm_does};
use crate::node::{outcomes, stop_client};
use crate::server_health::allow_key;
use crate::serving::LABEL;

const NAME: &str = "vllm";
const ARGS: &str = "/spec/template/spec/headGroupSpec/template/spec/containers/0/args";

fn start() -> Scenario {
    static NODE: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| ControlPlane::with_images(&["vllm"]));
    let mut s = Scenario::on(NODE.clone());
    s.allow_nodes();
    s.run_all(|launch| launch);
    s
}

fn apply(s: &Scenario, folder: &str) {
    for object in example(s, folder) {
        s.apply(&object);
    }
}

fn assert_answers(s: &Scenario) {
    let client = std::fs::read_to_string(checkout::path("deploy/examples/client/client.py")).unwrap();
    let (head, question) = (s.pods("head").remove(0), "--ask=What is the capital of France?");
    // The Service's rules follow the head's label by a moment.
    eventually("the model's answer", || {
        let printed = s.kubectl().attempt(&["exec", "-i", head.name(), "--", "python", "-", "smol", question], &client);
        ensure!(printed.succeeded, "{printed:?}");
        assert!(printed.stdout.contains("Paris"), "{printed:?}");
        Ok(())
    });
}

/// Runs `change` under load, and then lets the requests in flight end. None may fail or be cut.
fn loses_no_request(s: &Scenario, what: &str, change: impl FnOnce()) {
    apply(s, "vllm/client");
    s.until(POD, "client", "get an answer", |pod| pod.is("Ready") && !outcomes(s).is_empty());
    change();
    let outcomes = stop_client(s);
    let lost: Vec<_> = outcomes.iter().filter(|line| !line.starts_with("ok ")).collect();
    eprintln!("{what}: {} requests, {} failed or cut", outcomes.len(), lost.len());
    assert!(lost.is_empty(), "{what}: {lost:?}");
}

/// One scenario, as every step needs a fleet that is serving and a load takes minutes.
#[test]
fn a_fleet_loses_no_request_in_a_rollout_a_scale_down_or_a_rollback_and_repairs_a_lost_worker() {
    let s = start();
    apply(&s, "vllm/cpu");
    s.until_ready(FLEET, NAME, 1);
    assert_answers(&s);
    let events = s.events(&s.only(FLEET));
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");

    loses_no_request(&s, "a rollout", || {
        let (old, history) = (s.only(CLUSTER), s.record(&[CLUSTER, POD]));
        s.set(FLEET, NAME, &format!("{ARGS}/-"), "--seed=1");
        s.until_ready(FLEET, NAME, 1);
        assert_ne!(s.only(CLUSTER).uid(), old.uid());
        assert_eq!(history.extremes(), Extremes { most_occupying: 2, fewest_serving: 1 });
    });

    loses_no_request(&s, "a scale-up and a scale-down", || {
        s.scale(FLEET, NAME, 2);
        s.until_ready(FLEET, NAME, 2);
        // Whichever cluster goes, it must have a request to finish.
        s.until_all(POD, "both be busy", |_| s.pods("head").iter().all(|head| is_busy(&s, head)));
        s.scale(FLEET, NAME, 1);
        s.until_ready(FLEET, NAME, 1);
    });

    let good = s.only(CLUSTER);
    loses_no_request(&s, "a rollback", || {
        s.set(FLEET, NAME, &format!("{ARGS}/-"), "--no-such-flag");
        let failure = s.until_condition(FLEET, NAME, "RolloutFailed", "True CrashLoopBackOff");
        assert!(failure.contains("unrecognized arguments: --no-such-flag"), "{failure}");
        assert_eq!(s.until_count(CLUSTER, 1)[0].uid(), good.uid());
    });

    // The spec still has the bad flag, so this also shows that a replacement is of the last good revision.
    s.kubectl().run(&["exec", s.pods("worker")[0].name(), "-c=ray", "--", "pkill", "-KILL", "-x", "raylet"]);
    let evidence = e2e::eventually("the fleet's event about the worker", || {
        let is_about_it =
            |event: &Value| event["reason"] == "ClusterBroken" && event.text("/message").contains(good.name());
        let event = s.events(&s.only(FLEET)).into_iter().find(is_about_it);
        event.map(|event| event.text("/message").to_owned()).ok_or_else(|| anyhow::anyhow!("there is none"))
    });
    eprintln!("{evidence}");
    assert!(evidence.contains("raylet [exit code=-9]") && !evidence.contains("ray[default]"), "{evidence}");
    s.until_all(CLUSTER, "be another", |now| matches!(now, [cluster] if cluster.uid() != good.uid()));
    s.until_ready(CLUSTER, s.only(CLUSTER).name(), 1);
    assert_eq!(s.only(CLUSTER).owner(), good.owner());
    assert_answers(&s);
    s.delete(FLEET, NAME, Cascade::Foreground);
    s.until_count(FLEET, 0);
}

#[test]
fn under_load_an_eviction_is_refused_and_replace_loses_no_request() {
    let s = start();
    apply(&s, "vllm/cpu");
    s.until_ready(FLEET, NAME, 1);
    assert_answers(&s);
    loses_no_request(&s, "a replacement", || {
        let (old, history) = (s.only(CLUSTER), s.record(&[CLUSTER, POD]));
        assert_eviction_is_refused(&s, &s.pods("worker")[0]);
        assert!(s.kubectl().plugin(&["replace", NAME, old.name()], "").succeeded);
        s.until_all(CLUSTER, "be another", |now| matches!(now, [cluster] if cluster.uid() != old.uid()));
        assert_eq!(history.extremes(), Extremes { most_occupying: 2, fewest_serving: 1 });
    });
    s.delete(FLEET, NAME, Cascade::Foreground);
    s.until_count(FLEET, 0);
}

fn is_busy(s: &Scenario, head: &Value) -> bool {
    let path = format!("/api/v1/namespaces/{}/pods/{}:8000/proxy/metrics", s.namespace(), head.name());
    let metrics = s.kubectl().run(&["get", "--raw", &path]);
    metrics.lines().any(|line| line.starts_with("vllm:num_requests_running") && !line.ends_with(" 0.0"))
}

#[test]
fn it_stops_as_the_stand_in_does() {
    stops_as_vllm_does(&start(), "vllm/cpu", "smol");
}

const API_KEY: &str = "a-key-for-the-test";

/// Sends `signal` to vLLM's process on the worker. Ray and the container live on.
fn signal_worker_process(s: &Scenario, signal: &str) {
    s.kubectl().run(&[
        "exec",
        s.pods("worker")[0].name(),
        "-c=ray",
        "--",
        "pkill",
        signal,
        "-f",
        "^ray::RayWorkerWrapper",
    ]);
}

/// Keeps twelve long prompts at the head, where vLLM runs four at a time. Each ends in a line of the pod's log.
fn overload(s: &Scenario) {
    let head = s.pods("head").remove(0);
    let command = json!(["python", "-u", "-c", include_str!("overload.py"), head["status"]["podIP"], API_KEY]);
    let container = json!({"name": "load", "image": head["spec"]["containers"][0]["image"], "command": command});
    let spec = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]});
    s.apply(&manifest::object(POD, "load", json!({"spec": spec})));
    s.until_all(POD, "be busy", |_| is_busy(s, &head));
}

/// One scenario, for the same reason. vLLM has an API key throughout.
#[test]
fn a_dead_worker_process_and_a_frozen_one_are_found_and_an_overload_is_no_alarm() {
    let s = start();
    s.kubectl().run(&["create", "secret", "generic", "key", &format!("--from-literal=api={API_KEY}")]);
    allow_key(&s, "key");
    let key = json!({"name": "key", "key": "api"});
    for mut object in example(&s, "vllm/cpu") {
        if object["kind"] == "RayClusterFleet" {
            let variable = json!({"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": key}});
            object = object
                .with(&ARGS.replace("args", "env"), json!([variable]))
                .with("/spec/serving/tokenCheck/apiKeySecretRef", key.clone())
                .with("/spec/serving/stallSeconds", 120);
        }
        s.apply(&object);
    }
    s.until_ready(FLEET, NAME, 1);

    let (head, history) = (s.pods("head").remove(0), s.record(&[POD]));
    overload(&s);
    let began = Instant::now();
    s.until(POD, "load", "run for five minutes", |_| began.elapsed() > Duration::from_secs(300));
    let answers = s.kubectl().run(&["logs", "load"]);
    eprintln!("an overload of {:.0?}: {} requests ended", began.elapsed(), answers.lines().count());
    assert!(!answers.is_empty() && answers.lines().all(|line| line == "200"), "{answers}");
    history.replay(|now| assert!(now.all(POD).any(|pod| pod.uid() == head.uid() && pod.label(LABEL).is_some())));
    let events = s.events(&s.only(FLEET));
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");

    signal_worker_process(&s, "-STOP");
    let frozen = Instant::now();
    assert!(s.until_event(&s.only(FLEET), "ClusterBroken").contains("counted no token for 120 s"));
    eprintln!("frozen under load: found after {:.0?}", frozen.elapsed());
    s.delete(POD, "load", Cascade::Background);
    s.until_all(POD, "lose that head", |pods| !uids(pods).contains(head.uid()));
    s.until_ready(FLEET, NAME, 1);

    let head = s.pods("head").remove(0);
    signal_worker_process(&s, "-KILL");
    let killed = Instant::now();
    s.until_all(POD, "get no traffic", |pods| pods.iter().all(|pod| pod.label(LABEL).is_none()));
    eprintln!("killed while idle: out of traffic after {:.0?}", killed.elapsed());
    assert!(killed.elapsed() < Duration::from_secs(30));
    s.until_all(POD, "lose that head", |pods| !uids(pods).contains(head.uid()));
    s.delete(FLEET, NAME, Cascade::Foreground);
    s.until_count(FLEET, 0);
}
