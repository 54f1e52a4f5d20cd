use ray_kit::scheduler::Scheduler;
use reconcile_kit::testing::{at, names, owned_by, patch_of};
use serde_json::json;

use super::{CLUSTER, Ray, World, cluster_spec};
use crate::model::Cluster;
use crate::settings::Settings;

#[test]
fn names_are_stored_before_anything_is_created_under_them() {
    let world = World::new(json!({}));
    let status = world.status();
    assert!(world.plan().steps.is_empty() && status["jobDeploymentStatus"] == "Initializing");
    assert!(status["jobId"].as_str().unwrap().len() == 7 && status["jobId"] != status["rayClusterName"], "{status}");
    assert_eq!(World::new(json!({"jobId": "mine"})).status()["jobId"], "mine");
    assert_eq!(names(&world.in_state("Initializing").plan(), "create", "RayCluster"), [CLUSTER]);
}

#[test]
fn each_mistake_is_refused_by_its_field() {
    let selector = json!({"ray.io/cluster": "c"});
    let rule = |policy, ttl| json!({"policy": policy, "condition": {"jobStatus": "FAILED", "ttlSeconds": ttl}});
    let rules = |rules| json!({"deletionStrategy": {"deletionRules": rules}});
    for (spec, field) in [
        (json!({"rayClusterSpec": null}), "spec.rayClusterSpec: "),
        (
            json!({"rayClusterSpec": {"headGroupSpec": {"template": {"spec": {"containers": []}}}}}),
            "spec.rayClusterSpec.headGroupSpec",
        ),
        (json!({"submissionMode": "Other"}), "submissionMode"),
        (json!({"runtimeEnvYAML": "- a"}), "spec.runtimeEnvYAML"),
        (json!({"entrypoint": "a".repeat(70_000)}), "spec.entrypoint"),
        (json!({"entrypointResources": "{\"a\": \"1\"}"}), "spec.entrypointResources"),
        (json!({"activeDeadlineSeconds": 0}), "spec.activeDeadlineSeconds"),
        (json!({"jobId": "../version"}), "spec.jobId"),
        (json!({"backoffLimit": -1}), "spec.backoffLimit"),
        (json!({"ttlSecondsAfterFinished": 1}), "spec.ttlSecondsAfterFinished"),
        (json!({"suspend": true}), "spec.suspend"),
        (json!({"clusterSelector": {"app": "c"}}), "spec.clusterSelector"),
        (json!({"clusterSelector": selector, "backoffLimit": 1}), "spec.backoffLimit"),
        (json!({"submissionMode": "InteractiveMode", "backoffLimit": 1}), "spec.backoffLimit"),
        (json!({"submissionMode": "SidecarMode", "submitterConfig": {"backoffLimit": 1}}), "spec.submitterConfig"),
        (rules(json!([rule("DeleteSelf", 1), rule("DeleteCluster", 2)])), "deletionRules[1].condition.ttlSeconds"),
        (rules(json!([rule("DeleteSelf", 1), rule("DeleteSelf", 2)])), "deletionRules[1]: repeats"),
        (json!({"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}), "onFailure.policy"),
    ] {
        let status = World::new(spec).status();
        assert!(
            status["reason"] == "ValidationFailed" && status["message"].as_str().unwrap().contains(field),
            "{field}: {status}"
        );
    }
    let mut suspended = World::new(rules(json!([rule("DeleteCluster", 0)])));
    suspended.edit(json!({"spec": {"suspend": true}}));
    assert_eq!(suspended.outcome(), "Suspended");
}

#[test]
fn a_refused_job_is_revived_once_it_is_valid_unless_it_has_started_or_kuberay_refused_it() {
    for (generation, observed, cluster, expected) in
        [(1, 1, "", ""), (2, 1, "", ""), (2, 0, "", "ValidationFailed"), (2, 1, CLUSTER, "ValidationFailed")]
    {
        let mut world = World::new(json!({}));
        let status = json!({"jobDeploymentStatus": "ValidationFailed", "observedGeneration": observed, "rayClusterName": cluster});
        world.edit(json!({"metadata": {"generation": generation}, "status": status}));
        assert_eq!(world.outcome(), expected);
        world.edit(json!({"metadata": {"generation": observed}, "spec": {"backoffLimit": -1}}));
        assert_eq!(world.outcome(), "ValidationFailed");
    }
}

#[test]
fn a_corrected_selector_or_id_is_taken_until_ray_has_the_job() {
    let world = World::new(json!({"clusterSelector": {"ray.io/cluster": "right"}})).in_state("Initializing");
    assert_eq!(world.status()["rayClusterName"], "right");
    let mut world = World::running("InteractiveMode", json!({"jobId": "right"}));
    assert_eq!(world.status()["jobId"], "right");
    world.edit(json!({"status": {"jobStatus": "RUNNING"}}));
    assert_eq!(world.status()["jobId"], "id");
}

#[test]
fn a_start_ends_by_its_mode_a_suspension_or_a_deadline() {
    for (state, spec, expected) in [
        ("Initializing", json!({"submissionMode": "HTTPMode"}), "Running"),
        ("Initializing", json!({"submissionMode": "InteractiveMode"}), "Waiting"),
        ("Initializing", json!({"submissionMode": "SidecarMode"}), "Initializing"),
        ("Initializing", json!({"suspend": true}), "Suspending"),
        ("Initializing", json!({"activeDeadlineSeconds": 100, "backoffLimit": 1}), "Failed DeadlineExceeded"),
        ("Initializing", json!({"preRunningDeadlineSeconds": 100}), "Failed PreRunningDeadlineExceeded"),
        (
            "Initializing",
            json!({"preRunningDeadlineSeconds": 100, "backoffLimit": 1}),
            "Retrying PreRunningDeadlineExceeded",
        ),
        ("Waiting", json!({"jobId": "mine"}), "Running"),
        ("Waiting", json!({"suspend": true}), "Suspending"),
        ("Waiting", json!({"activeDeadlineSeconds": 100}), "Failed DeadlineExceeded"),
    ] {
        assert_eq!(World::new(spec.clone()).in_state(state).with_cluster().outcome(), expected, "{spec}");
    }
    let early = World::new(json!({"preRunningDeadlineSeconds": 101})).in_state("Initializing");
    assert_eq!(early.plan().wake, Some(at(1001)));
}

#[test]
fn a_submitter_is_made_once_the_heads_session_is_known_and_one_that_exists_is_kept() {
    let mut world = World::new(json!({})).in_state("Initializing").with_cluster();
    let pinned = |session| json!({"metadata": {"annotations": {"rayfleet.dev/pinned-session": format!("j/{CLUSTER}/{session}")}}});
    assert!(patch_of(&world.plan(), "j") == pinned("s1") && names(&world.plan(), "create", "Job").is_empty());
    world.edit(pinned("s0"));
    assert!(world.outcome() == "Failed AppFailed" && world.plan().steps.is_empty());
    world.edit(pinned("s1"));
    for (ray, made) in [(Ray::Asked, 0), (Ray::Down, 0), (Ray::Lacks, 1)] {
        world.ray = ray;
        assert_eq!(names(&world.plan(), "create", "Job").len(), made, "{ray:?}");
    }
    world.submitter(None);
    assert!(world.outcome() == "Running" && world.plan().steps.is_empty());
}

#[test]
fn a_scheduler_that_would_hang_the_job_is_named_and_another_managers_job_is_left_alone() {
    for (scheduler, spec, expected) in [
        (Scheduler::Volcano, json!({"clusterSelector": {"ray.io/cluster": CLUSTER}}), "Volcano"),
        (Scheduler::Kai, json!({}), "KAI"),
        (Scheduler::Plugins, json!({}), "scheduler-plugins"),
    ] {
        let world = World::with_settings(Settings { scheduler: Some(scheduler), ..Settings::default() }, spec);
        let world = world.in_state("Initializing");
        assert!(world.plan().steps.is_empty() && world.status()["message"].as_str().unwrap().contains(expected));
    }
    let plan = World::new(json!({"managedBy": "kueue.x-k8s.io/multikueue"})).plan();
    assert!(plan.steps.is_empty() && plan.status.is_none());
}

#[test]
fn a_sidecars_job_fails_if_its_cluster_or_its_only_head_goes_before_it_was_seen_to_start() {
    let mut world = World::new(json!({"submissionMode": "SidecarMode"})).in_state("Initializing");
    assert_eq!(names(&world.plan(), "create", "RayCluster"), [CLUSTER]);
    world.edit(json!({"status": {"rayClusterStatus": {"observedGeneration": 1}}}));
    assert!(world.outcome() == "Failed AppFailed" && world.plan().steps.is_empty());

    let lost = json!({"type": "Ready", "status": "False", "reason": "HeadRestartDisabled", "message": "", "lastTransitionTime": at(990)});
    let metadata = json!({"name": CLUSTER, "ownerReferences": owned_by("j")});
    world
        .bench
        .put::<Cluster>(json!({"metadata": metadata, "spec": cluster_spec(), "status": {"conditions": [lost]}}))
        .unwrap();
    assert_eq!(world.outcome(), "Failed AppFailed");
}
