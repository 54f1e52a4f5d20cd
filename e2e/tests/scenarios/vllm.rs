//! Real vLLM on the real node, with a small model split between a head and a worker. These run one at a time.

use std::sync::{Arc, LazyLock};

use e2e::prelude::*;
use e2e::{Extremes, checkout};

use crate::model_server::{example, stops_as_vllm_does};
use crate::node::{outcomes, stop_client};

const NAME: &str = "vllm";
const ARGS: &str = "/spec/template/spec/headGroupSpec/template/spec/containers/0/args";

fn start() -> Scenario {
    static NODE: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| ControlPlane::with_images(&["vllm"]));
    let mut s = Scenario::on(NODE.clone());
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
    s.delete(POD, s.pods("worker")[0].name(), Cascade::Background);
    s.until_all(CLUSTER, "be another", |now| matches!(now, [cluster] if cluster.uid() != good.uid()));
    s.until_ready(CLUSTER, s.only(CLUSTER).name(), 1);
    assert_eq!(s.only(CLUSTER).owner(), good.owner());
    assert_answers(&s);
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
