//! What each binary offers to whoever runs it: probes, metrics, logs and a clean exit.

use e2e::prelude::*;

#[test]
fn a_working_controller_is_live_and_ready_and_exits_with_0_on_sigterm() {
    let mut s = Scenario::start();
    s.apply(&manifest::fleet("llm", 3));
    for daemon in Daemon::ALL {
        let controller = s.controller(daemon);
        assert_eq!(["/healthz", "/readyz"].map(|path| controller.probe(path).0), [200, 200], "{daemon}");
        assert_eq!(promptly("exiting", || controller.terminate()).code(), Some(0), "{daemon}");
    }
}

#[test]
fn metrics_count_passes_requests_and_cached_objects() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    s.settle();

    for controller in s.controllers() {
        let daemon = controller.daemon();
        let created = [("resource", daemon.child().plural), ("code", "201")];
        // The watch may still owe the controller the deletion of the last probe.
        eventually(&format!("the metrics of {daemon}"), || {
            let metrics = controller.metrics();
            ensure!(metrics.sum("rayfleet_reconciles_total", &[]) >= Some(1.0), "passes in {metrics:?}");
            ensure!(metrics.sum("rayfleet_api_requests_total", &created) >= Some(1.0), "creates in {metrics:?}");
            let cached = metrics.sum("rayfleet_cache_objects", &[("resource", daemon.kind().plural)]);
            ensure!(cached == Some(1.0), "cached objects in {metrics:?}");
            ensure!(metrics.sum("rayfleet_leader", &[]) == Some(1.0), "leadership in {metrics:?}");
            Ok(())
        });
    }
}

#[test]
fn logs_are_json_lines_or_plain_text_as_asked() {
    let mut s = Scenario::start();
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    for controller in s.controllers() {
        for line in controller.log().lines() {
            let record: Value = serde_json::from_str(&line).expect(&line);
            assert!(["timestamp", "level", "message"].iter().all(|field| record[field].is_string()), "{line}");
        }
    }

    s.controller(Daemon::Fleet).terminate();
    let console = s.launch(Daemon::Fleet).flag("--log-stdout-encoder", "console").start();
    console.until_ready();
    assert!(console.log().records().is_empty(), "{:?}", console.log().lines());
}

#[test]
fn one_pass_at_a_time_still_serves_every_object() {
    let mut s = Scenario::without_controllers();
    s.run_all(|launch| launch.flag("--reconcile-concurrency", "1"));
    let names = ["a", "b", "c"];
    for name in names {
        s.apply(&manifest::fleet(name, 1));
    }
    for name in names {
        s.until_ready(FLEET, name, 1);
    }
    assert_eq!(s.list(POD).len(), 6);
}

#[test]
fn readiness_names_a_missing_permission_and_returns_with_it() {
    let mut s = Scenario::start();
    let binding = s.get(kind::ROLE_BINDING, "rayfleet-fleet-controller");
    s.delete(kind::ROLE_BINDING, binding.name(), Cascade::Background);
    let controller = s.controller(Daemon::Fleet);
    eventually("/readyz to explain", || {
        controller.crash_and_restart();
        promptly("an answer", || {
            eventually("the first list", || {
                let (_, body) = controller.probe("/readyz");
                ensure!(!body.contains("waiting for the list"), "{body}");
                Ok(body)
            })
        })
        .contains("permission to list and watch rayclusterfleets")
        .then_some(())
        .ok_or(anyhow::anyhow!("the binding is still in force"))
    });
    assert_eq!(controller.probe("/healthz").0, 200);
    s.apply(&binding.with("/metadata", json!({"name": binding.name()})));
    s.controllers()[0].until_ready();
}

#[test]
fn a_refusal_that_quotes_a_pods_environment_stays_out_of_the_log() {
    let s = Scenario::start();
    let _webhook = s.webhook(&manifest::pod("sample"), |_| e2e::Admission::Deny(manifest::SECRET));
    s.apply(&manifest::fleet("llm", 1));
    assert!(s.until_condition(FLEET, "llm", "ClustersReady", "False FailedCreateHeadPod").contains(manifest::SECRET));
    let log = s.controllers()[2].log();
    assert!(log.lines().iter().any(|line| line.contains("cannot create Pod")) && log.complaints().is_empty());
}

#[test]
fn a_policys_warning_that_quotes_a_pods_environment_is_not_logged() {
    let mut s = Scenario::start();
    let _webhook = s.webhook(&manifest::pod("sample"), |_| e2e::Admission::Warn(manifest::SECRET));
    s.apply(&manifest::cluster("ray", 0));
    s.until_ready(CLUSTER, "ray", 0);
    let controller = s.controller(Daemon::RayCluster);
    controller.expect_complaint("withheld");
    let lines = controller.log().lines();
    assert!(lines.iter().any(|line| line.contains("withheld")) && !lines.concat().contains(manifest::SECRET));
}
