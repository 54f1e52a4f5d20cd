//! The health checks in `deploy/argocd`, run by Lua on objects as the API server gives them.

use std::fs;
use std::process::Command;

use e2e::kind::CONFIG_MAP;
use e2e::prelude::*;
use e2e::{Peer, checkout};

use super::{NO_ROOM, run_with_limit, too_large};

const PATCH: &str = "deploy/argocd/health.yaml";

/// Runs `script` on `obj` with fewer globals than Argo CD gives it, and like Argo CD with no methods on strings.
const RUNNER: &str = r#"
local strings = getmetatable("")
if strings then strings.__index = nil end
local check = assert(loadstring(script))
setfenv(check, {obj = obj, ipairs = ipairs, pairs = pairs})
local health = check()
print(health.status .. ": " .. health.message)
"#;

fn to_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    let quoted = |text: &str| format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte}")).collect::<String>());
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => quoted(text),
        Value::Array(items) => table(items.iter().map(to_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{}] = {}", quoted(key), to_lua(value))).collect())
        }
    }
}

/// The health and its message. `RAYFLEET_LUA` may name another interpreter, such as the one that Argo CD embeds.
fn health(object: &Value) -> String {
    let (group, _) = object.text("/apiVersion").split_once('/').unwrap();
    let key = format!("resource.customizations.health.{group}_{}", object.text("/kind"));
    let script = checkout::read_yaml(&checkout::path(PATCH))["data"][key].take();
    let program = checkout::scratch_path();
    fs::write(&program, format!("local script, obj = {}, {}{RUNNER}", to_lua(&script), to_lua(object))).unwrap();
    let lua = checkout::variable("RAYFLEET_LUA").unwrap_or_else(|| checkout::tool("lua"));
    let output = Command::new(lua).arg(&program).output().expect("lua is missing: run hack/tools");
    fs::remove_file(program).unwrap();
    assert!(output.status.success(), "{}\n{}", String::from_utf8_lossy(&output.stderr), object.summary());
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_health(object: &Value, status: &str, message: &str) {
    let health = health(object);
    assert!(health.starts_with(status) && health.contains(message), "{health}{}", object.summary());
}

#[track_caller]
fn until_says(s: &Scenario, kind: Kind, text: &str) -> Value {
    s.until(kind, "llm", &format!("say {text:?}"), |it| it.is_observed() && it["status"].to_string().contains(text))
}

#[test]
fn the_patch_adds_a_check_for_every_crd_and_keeps_other_settings() {
    let s = Scenario::without_controllers();
    s.apply(&manifest::object(CONFIG_MAP, "argocd-cm", json!({"data": {"url": "https://argocd.example.com"}})));
    s.kubectl().run(&["patch", "configmap", "argocd-cm", "--patch-file", checkout::path(PATCH).to_str().unwrap()]);
    let data = s.get(CONFIG_MAP, "argocd-cm")["data"].take();
    assert!(data["url"].is_string());
    for crd in e2e::crds::ours() {
        let key =
            format!("resource.customizations.health.{}_{}", crd.text("/spec/group"), crd.text("/spec/names/kind"));
        assert!(data[&key].is_string(), "{key}");
    }
}

#[test]
fn each_kind_is_progressing_until_it_is_ready_and_degraded_while_it_is_invalid() {
    for kind in [FLEET, REPLICA_SET, CLUSTER] {
        let mut s = Scenario::without_controllers();
        let object = manifest::replicated(kind, "llm", 1);
        assert_health(&s.apply(&object), "Progressing", "not yet acted");

        let full = s.kubelet().rule(Pods::workers(), Behaviour::Unschedulable(NO_ROOM.into()));
        run_with_limit(&mut s);
        assert_health(&until_says(&s, kind, NO_ROOM), "Progressing", NO_ROOM);
        s.kubelet().lift(full);
        assert_health(&s.until_ready(kind, "llm", 1), "Healthy", "");

        // The answer to an edit still has the old status.
        assert_health(&s.apply(&too_large(&object)), "Progressing", "not yet acted");
        assert_health(&until_says(&s, kind, "InvalidSpec"), "Degraded", "--max-pods-per-cluster");
        assert_health(&s.apply(&manifest::replicated(kind, "llm", 0)), "Progressing", "not yet acted");
        assert_health(&s.until_ready(kind, "llm", 0), "Healthy", "");
    }
}

#[test]
fn a_fleet_is_suspended_at_a_canary_or_a_pause_and_degraded_from_a_rollback_until_a_retry() {
    let (s, next) = crate::canary::running(2, json!({"canaryReplicas": 1, "onFailure": "Rollback"}));
    let crashing = s.kubelet().rule(Pods::heads().image(V2), Behaviour::KeepsCrashing);
    s.apply(&next);
    assert_health(&until_says(&s, FLEET, "RolloutFailed"), "Degraded", "revision 2 has failed");
    crate::canary::until_heads(&s, &[manifest::IMAGE; 2]);
    let retry = |token| s.patch(FLEET, "llm", &json!({"metadata": {"annotations": {"rayfleet.dev/retry": token}}}));
    assert_health(&retry("first"), "Progressing", "retry");
    let failed_again = s.until(FLEET, "llm", "fail again", |it| it.text("/status/rollout/failure/retry") == "first");
    assert_health(&failed_again, "Degraded", "revision 2 has failed");
    crate::canary::until_heads(&s, &[manifest::IMAGE; 2]);

    s.kubelet().lift(crashing);
    retry("second");
    assert_health(&until_says(&s, FLEET, "AwaitingPromotion"), "Suspended", "kubectl rayfleet promote llm");
    assert!(s.kubectl().plugin(&["promote", "llm"], "").succeeded);
    assert_health(&s.until_ready(FLEET, "llm", 2), "Healthy", "2 of 2 updated, 2 available");
    s.set(FLEET, "llm", "/spec/paused", true);
    assert_health(&s.until_ready(FLEET, "llm", 2), "Suspended", "paused");
}

/// Takes a cluster through a start, the loss of its head and a suspension, by what both operators report.
fn follow_a_cluster(s: &Scenario) {
    let until = |what: &str, holds: &dyn Fn(&Value) -> bool| s.until(CLUSTER, "ray", what, holds);
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    assert_health(&s.apply(&manifest::cluster("ray", 1)), "Progressing", "not yet acted");
    assert_health(&until("have its head", &|cluster| cluster.is("HeadPodReady")), "Progressing", "");
    s.kubelet().lift(held);
    assert_health(&s.until_ready(CLUSTER, "ray", 1), "Healthy", "");

    s.kubelet().rule(Pods::heads(), Behaviour::Unready);
    assert_health(&until("lose its head", &|cluster| !cluster.is("HeadPodReady")), "Progressing", "");
    assert_health(&s.set(CLUSTER, "ray", "/spec/suspend", true), "Progressing", "");
    assert_health(&until("be suspended", &|cluster| cluster["status"]["state"] == "suspended"), "Suspended", "");
}

#[test]
fn a_cluster_is_followed_through_a_loss_and_a_suspension() {
    follow_a_cluster(&Scenario::start());
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn so_is_a_cluster_of_kuberays() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    let s = Scenario::without_controllers();
    let _peer = Peer::kuberay(&binary, s.plane(), &[format!("--watch-namespace={}", s.namespace())]);
    follow_a_cluster(&s);
}

#[test]
fn a_cluster_without_conditions_is_judged_by_its_state_and_its_counts() {
    let mut s = Scenario::without_controllers();
    s.run(s.launch(Daemon::RayCluster).flag("--feature-gates", "RayClusterStatusConditions=false"));
    s.apply(&manifest::cluster("ray", 1));
    assert_health(&s.until(CLUSTER, "ray", "be ready", |it| it["status"]["state"] == "ready"), "Healthy", "");
    s.kubelet().rule(Pods::workers(), Behaviour::Unready);
    let cluster = s.until(CLUSTER, "ray", "lose its worker", |it| it.count("readyWorkerReplicas") == 0);
    assert_health(&cluster, "Progressing", "0 of 1 workers");
}

#[test]
fn a_fleet_or_a_replica_set_without_conditions_is_judged_by_its_counts() {
    let s = Scenario::without_controllers();
    for (kind, counts, expected) in [
        (FLEET, json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 1}), "Progressing"),
        (FLEET, json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 2}), "Progressing"),
        (FLEET, json!({"replicas": 3, "updatedReplicas": 2, "availableReplicas": 2}), "Progressing"),
        (FLEET, json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}), "Healthy"),
        (REPLICA_SET, json!({"replicas": 2, "availableReplicas": 1}), "Progressing"),
        (REPLICA_SET, json!({"replicas": 2, "availableReplicas": 2}), "Healthy"),
    ] {
        s.apply(&manifest::replicated(kind, "llm", 2));
        assert_health(&s.patch_status(kind, "llm", &counts.with("/observedGeneration", 1)), expected, "available");
    }
}

#[test]
fn a_clusters_status_that_another_controller_has_copied_or_kept_is_read_as_such() {
    let s = Scenario::start();
    s.apply(&manifest::cluster("remote", 1));
    let ready = s.until_ready(CLUSTER, "remote", 1)["status"].take();
    // MultiKueue resumes the local cluster, which raises its generation, and copies the remote one's status to it.
    let local = manifest::cluster("local", 1).with("/spec/managedBy", "kueue.x-k8s.io/multikueue");
    s.apply(&local.with("/spec/suspend", true));
    assert_health(&s.apply(&local), "Progressing", "not yet acted");
    assert_health(&s.patch_status(CLUSTER, "local", &ready), "Healthy", "");

    // As KubeRay leaves it: our Ready condition is True still, and of an earlier generation.
    let lost = s.patch_status(CLUSTER, "local", &json!({"observedGeneration": 2, "readyWorkerReplicas": 0}));
    assert_health(&lost, "Progressing", "0 of 1 workers");
}
