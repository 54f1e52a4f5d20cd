use reconcile_kit::testing::{at, merged, names, patch_of};
use serde_json::{Value, json};

use super::{CLUSTER, Ray, World};
use crate::model::{Cluster, ClusterPod};

/// At 990 s.
fn ended(spec: Value, state: &str, ray_status: &str) -> World {
    let mut world = World::running("HTTPMode", spec);
    let ray_end = (ray_status != "RUNNING").then(|| at(990));
    let status = json!({"jobDeploymentStatus": state, "jobStatus": ray_status, "endTime": at(990), "rayJobInfo": {"endTime": ray_end}});
    world.edit(json!({"status": status}));
    world
}

#[test]
fn of_the_policies_that_are_due_the_one_that_deletes_most_applies() {
    let shutdown = |ttl| json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": ttl});
    let by_result =
        json!({"deletionStrategy": {"onSuccess": {"policy": "DeleteNone"}, "onFailure": {"policy": "DeleteSelf"}}});
    let rule =
        |policy, field: &str, value, ttl| json!({"policy": policy, "condition": {field: value, "ttlSeconds": ttl}});
    let rules = json!({"deletionStrategy": {"deletionRules": [
        rule("DeleteWorkers", "jobStatus", "SUCCEEDED", 0),
        rule("DeleteSelf", "jobStatus", "SUCCEEDED", 11),
        rule("DeleteWorkers", "jobStatus", "FAILED", 0),
        rule("DeleteCluster", "jobDeploymentStatus", "Failed", 10),
    ]}});
    let selecting = merged(by_result.clone(), json!({"clusterSelector": {"ray.io/cluster": CLUSTER}}));
    for (spec, state, ray_status, expected) in [
        (&json!({}), "Complete", "SUCCEEDED", ""),
        (&shutdown(10), "Complete", "SUCCEEDED", "delete RayCluster"),
        (&shutdown(11), "Complete", "SUCCEEDED", ""),
        (&by_result, "Complete", "SUCCEEDED", ""),
        (&by_result, "Complete", "STOPPED", "delete RayJob"),
        (&selecting, "Failed", "RUNNING", "delete RayJob"),
        (&rules, "Complete", "SUCCEEDED", "update RayCluster"),
        (&rules, "Failed", "FAILED", "delete RayCluster"),
        (&rules, "Failed", "RUNNING", "delete RayCluster"),
    ] {
        let plan = ended(spec.clone(), state, ray_status).plan();
        let done: String =
            plan.actions().map(|it| format!("{} {}", it.verbs().0, it.subjects()[0].0.kind.name)).collect();
        assert_eq!(done, expected, "{spec} {state} {ray_status}");
    }
    assert_eq!(ended(shutdown(11), "Complete", "SUCCEEDED").plan().wake, Some(at(1001)));
}

#[test]
fn a_failure_outside_ray_stops_the_job_and_its_submitter() {
    let mut world = ended(json!({}), "Failed", "RUNNING");
    world.submitter(None);
    world.ray = Ray::Has("RUNNING");
    assert!(world.plan().steps.is_empty(), "the submitter is given time to end by itself");
    assert!(world.has_called("POST /api/jobs/id/stop") && world.outcome() == "Failed RUNNING");
    world.bench.now = at(1020);
    assert_eq!(patch_of(&world.plan(), "j"), json!({"spec": {"suspend": true}}));

    let done = ended(json!({}), "Complete", "SUCCEEDED");
    assert!(done.plan().status.is_none() && done.calls.borrow().is_empty());
}

#[test]
fn the_finalizer_goes_after_one_attempt_to_stop_the_job_whatever_comes_of_that() {
    for (ray, is_released) in [(Ray::Asked, false), (Ray::Has("RUNNING"), true), (Ray::Down, true)] {
        let mut world = World::running("HTTPMode", json!({}));
        world.edit(json!({"metadata": {"deletionTimestamp": at(999)}}));
        world.ray = ray;
        assert_eq!(patch_of(&world.plan(), "j")["metadata"]["finalizers"] == json!([]), is_released, "{ray:?}");
        assert!(world.has_called("POST /api/jobs/id/stop"));
    }
}

#[test]
fn an_attempt_is_over_only_when_its_cluster_and_its_pods_are_gone() {
    for (state, next) in [("Suspending", "Suspended"), ("Retrying", "")] {
        let mut world = World::new(json!({})).in_state(state).with_cluster();
        world.edit(json!({"status": {"failed": 1}}));
        assert_eq!(names(&world.plan(), "delete", "RayCluster"), [CLUSTER]);
        world.bench.remove::<Cluster>(CLUSTER);
        assert_eq!(world.outcome(), state);
        world.bench.remove::<ClusterPod>("head");
        let status = world.status();
        assert!(world.outcome() == next && status["failed"] == 1 && status["jobId"].is_null(), "{status}");
    }
}

#[test]
fn a_cluster_whose_new_head_would_submit_a_finished_job_again_is_suspended() {
    let world = ended(json!({"submissionMode": "SidecarMode"}), "Complete", "SUCCEEDED");
    assert_eq!(patch_of(&world.plan(), CLUSTER), json!({"spec": {"suspend": true}}));
}

#[test]
fn a_deleted_job_is_stopped_on_a_selected_cluster_only_once_no_submission_can_follow() {
    let selecting = json!({"clusterSelector": {"ray.io/cluster": CLUSTER}});
    for (mode, second, is_stopped) in
        [("HTTPMode", 1013, false), ("HTTPMode", 1014, true), ("K8sJobMode", 1058, false), ("K8sJobMode", 1059, true)]
    {
        let mut world = World::running(mode, selecting.clone()).with_cluster_disowned();
        if mode == "K8sJobMode" {
            world.submitter(None);
        }
        world.edit(json!({"metadata": {"deletionTimestamp": at(999)}}));
        world.bench.now = at(second);
        world.plan();
        assert_eq!(world.has_called("POST /api/jobs/id/stop"), is_stopped, "{mode} {second}");
    }
}
