//! Real Ray on the real node. These need root, and run one at a time.

use std::collections::BTreeSet;
use std::fs;

use e2e::prelude::*;
use e2e::{Extremes, checkout};

fn example(version: &str) -> Value {
    let env = "template/spec/containers/0/env/0/value";
    checkout::read_yaml(&checkout::path("deploy/examples/cpu-fleet.yaml"))
        .with(&format!("/spec/template/spec/headGroupSpec/{env}"), version)
        .with(&format!("/spec/template/spec/workerGroupSpecs/0/{env}"), version)
}

/// Runs the demo's job on each cluster, and checks that it used all that cluster's pods.
fn every_cluster_runs_a_job(s: &Scenario, version: &str) {
    let job = fs::read_to_string(checkout::path("hack/lib/demo_job.py")).unwrap();
    for cluster in s.until_count(CLUSTER, 2) {
        let head = cluster.text("/status/head/podName");
        let printed = s.kubectl().attempt(&["exec", "--stdin", head, "--container=ray", "--", "python", "-"], &job);
        assert!(printed.succeeded && printed.stdout.contains("total 499999500000"), "{printed:?}");

        let places =
            printed.stdout.lines().filter_map(|line| line.split_once(" ran on pod ")?.1.split_once(" and got "));
        let used: BTreeSet<_> = places.map(|(place, _)| place.to_owned()).collect();
        let pods = s.children(POD, &cluster);
        assert_eq!(used, pods.iter().map(|pod| format!("{} at {version}", pod.name())).collect());
        assert_eq!(used.len(), 2);
    }
}

#[test]
fn a_job_spans_head_and_worker_before_and_after_a_rolling_update() {
    let mut s = Scenario::on(ControlPlane::with_node());
    s.run_all(|launch| launch);
    let fleet = s.apply(&example("v1"));
    s.until_ready(FLEET, fleet.name(), 2);
    every_cluster_runs_a_job(&s, "v1");

    let history = s.record(&[CLUSTER, POD]);
    s.apply(&example("v2"));
    s.until_ready(FLEET, fleet.name(), 2);
    assert_eq!(history.extremes(), Extremes { most_occupying: 3, fewest_serving: 2 });
    every_cluster_runs_a_job(&s, "v2");

    s.delete(FLEET, fleet.name(), Cascade::Foreground);
    s.until_count(POD, 0);
}
