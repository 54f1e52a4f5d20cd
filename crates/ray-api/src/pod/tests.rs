use super::*;
use serde_json::{Value, from_value, json};

fn state(restart_policy: &str, status: Value) -> PodState {
    let spec = json!({"restartPolicy": restart_policy, "containers": [{"name": "ray"}, {"name": "log"}]});
    PodState::new(&from_value(spec).unwrap(), &from_value(status).unwrap())
}

#[test]
fn the_most_specific_reason_wins() {
    let not_ready = json!([{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]);
    let waiting = |reason: &str| json!({"name": "ray", "state": {"waiting": {"reason": reason}}});
    let looping = |last: &str| {
        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        json!([{"name": "ray", "state": state, "lastState": {"terminated": {"reason": last, "exitCode": 137}}}])
    };
    let done = json!({"name": "init", "state": {"terminated": {"reason": "Completed", "exitCode": 0}}});
    for (status, reason) in [
        (json!({}), "Unknown"),
        (json!({"conditions": [{"type": "Ready", "status": "False"}]}), "Unknown"),
        (json!({"conditions": not_ready}), "ContainersNotReady"),
        (
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}),
            "Unschedulable",
        ),
        (json!({"phase": "Failed", "reason": "Evicted", "conditions": not_ready}), "Evicted"),
        (json!({"containerStatuses": [waiting("ContainerCreating"), waiting("ErrImagePull")]}), "ErrImagePull"),
        (
            json!({"initContainerStatuses": [waiting("ImagePullBackOff")], "containerStatuses": [waiting("PodInitializing")]}),
            "ImagePullBackOff",
        ),
        (json!({"initContainerStatuses": [done], "conditions": not_ready}), "ContainersNotReady"),
        (json!({"containerStatuses": looping("Error")}), "CrashLoopBackOff"),
        (json!({"containerStatuses": looping("OOMKilled")}), "OOMKilled"),
    ] {
        assert_eq!(state("Always", status.clone()).readiness.unwrap_err().reason, reason, "{status}");
    }
}

#[test]
fn a_running_ray_container_that_fails_rays_own_probe_is_told_of_the_missing_agent() {
    let (http, exec) = (
        json!({"httpGet": {"path": "/api/healthz", "port": 52365}}),
        json!({"exec": {"command": ["bash", "-c", "wget localhost:52365/api/local_raylet_healthz"]}}),
    );
    for (probe, started, ready, is_told) in [
        (&http, true, false, true),
        (&exec, true, false, true),
        (&json!({"exec": {"command": ["wget api/local_raylet_healthz && curl :8000/health"]}}), true, false, false),
        (&http, false, false, false),
        (&http, true, true, false),
        (&json!({"httpGet": {"path": "/health", "port": "serve"}}), true, false, false),
    ] {
        let spec = json!({"containers": [{"name": "ray", "readinessProbe": probe}]});
        let status = json!({
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}],
            "containerStatuses": [{"name": "ray", "state": {"running": {}}, "started": started, "ready": ready}],
        });
        let cause = PodState::new(&from_value(spec).unwrap(), &from_value(status).unwrap()).readiness.unwrap_err();
        assert_eq!(cause.reason, "ContainersNotReady");
        assert_eq!(cause.message.contains("ray[default]"), is_told, "{probe} {started} {ready}");
    }
}

#[test]
fn a_long_termination_message_keeps_its_last_lines() {
    let long = "é".repeat(200);
    for (message, expected) in [
        ("no model\nat /model\n".to_owned(), "no model\nat /model".to_owned()),
        ("\x1b[37mraylet\x1b[39m\n\x1b[1mexited\x1b[22m".to_owned(), "raylet\nexited".to_owned()),
        (format!("{long}\nTraceback:\nValueError: no\n"), "... Traceback:\nValueError: no".to_owned()),
        (format!("INFO\nValueError: {long}\n"), format!("... ValueError: {long}")),
        (long.clone(), long),
    ] {
        let end = json!({"terminated": {"reason": "Error", "exitCode": 1, "message": message}});
        let state = state("Always", json!({"containerStatuses": [{"name": "ray", "state": end}]}));
        assert_eq!(state.readiness.unwrap_err().message, format!("container ray exited with code 1: {expected}"));
    }
}

#[test]
fn a_second_container_that_exits_with_code_0_shows_behind_an_init_container_that_has_retried_more() {
    let ended = |code: i32, time: &str| json!({"terminated": {"exitCode": code, "finishedAt": time}});
    let (earlier, later) = ("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z");
    let status = json!({
        "initContainerStatuses": [{"name": "fetch", "restartCount": 5, "state": ended(0, later)}],
        "containerStatuses": [
            {"name": "ray", "restartCount": 1, "state": {"running": {}}, "lastState": ended(1, earlier)},
            {"name": "log", "restartCount": 2, "state": ended(0, later)},
        ],
    });
    let state = state("Always", status);
    assert_eq!((state.most_restarts, state.crashes, state.total_restarts), (5, 2, 8));
    assert_eq!(state.last_exit.as_deref(), Some("container log exited with code 0"));
}

#[test]
fn a_pod_is_disrupted_only_by_what_comes_from_outside() {
    let failed = |reason: &str, message: &str| json!({"phase": "Failed", "reason": reason, "message": message});
    for (status, expected) in [
        (json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]}), true),
        (failed("Evicted", "The node was low on resource: memory."), true),
        (failed("Terminated", "the node is shutting down"), true),
        (failed("UnexpectedAdmissionError", ""), false),
        (failed("Evicted", "Usage of EmptyDir volume \"shm\" exceeds the limit \"1Gi\"."), false),
        (failed("Evicted", "The node was low on resource: memory. Container ray was using 9Gi, request is 1Gi"), false),
        (failed("DeadlineExceeded", ""), false),
        (failed("", ""), false),
    ] {
        assert_eq!(state("Always", status.clone()).disrupted, expected, "{status}");
    }
}

#[test]
fn only_a_pod_in_which_ray_cannot_come_back_has_ended() {
    let stopped =
        |name: &str| json!({"phase": "Running", "containerStatuses": [{"name": name, "state": {"terminated": {}}}]});
    assert!(state("Never", stopped("ray")).ended);
    assert!(!state("Never", stopped("log")).ended);
    assert!(!state("Always", stopped("ray")).ended);
    assert!(state("Always", json!({"phase": "Succeeded"})).ended);
    assert!(!state("Always", json!({"phase": "Unknown"})).ended);
}
