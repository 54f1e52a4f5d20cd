use reconcile_kit::testing::{at, names, patch_of};
use serde_json::{Value, json};

use super::{CLUSTER, Ray, World};
use crate::model::Cluster;

const SUBMIT: &str = "POST /api/jobs/";

#[test]
fn rays_result_wins_over_a_deadline_and_a_suspension() {
    let (late, suspended) = (json!({"activeDeadlineSeconds": 1}), json!({"suspend": true}));
    for (spec, ray, expected) in [
        (json!({}), Ray::Has("PENDING"), "Running PENDING"),
        (json!({}), Ray::Has("STOPPED"), "Complete STOPPED"),
        (json!({}), Ray::Has("FAILED"), "Failed FAILED AppFailed"),
        (json!({"backoffLimit": 1}), Ray::Has("FAILED"), "Retrying FAILED AppFailed"),
        (late.clone(), Ray::Asked, "Running"),
        (late.clone(), Ray::Has("SUCCEEDED"), "Complete SUCCEEDED"),
        (late.clone(), Ray::Has("RUNNING"), "Failed RUNNING DeadlineExceeded"),
        (late, Ray::Down, "Failed DeadlineExceeded"),
        (suspended.clone(), Ray::Asked, "Running"),
        (suspended.clone(), Ray::Has("SUCCEEDED"), "Complete SUCCEEDED"),
        (suspended.clone(), Ray::Has("RUNNING"), "Suspending RUNNING"),
        (suspended, Ray::Down, "Suspending"),
    ] {
        let mut world = World::running("HTTPMode", spec.clone());
        world.ray = ray;
        assert_eq!(world.outcome(), expected, "{spec} {ray:?}");
    }
}

#[test]
fn a_submitters_end_counts_only_where_ray_does_not_have_the_job() {
    for (condition, ray, expected) in [
        (None, Ray::Lacks, "Running"),
        (None, Ray::Has("SUCCEEDED"), "Running SUCCEEDED"),
        (Some("Complete"), Ray::Has("SUCCEEDED"), "Complete SUCCEEDED"),
        (Some("Complete"), Ray::Has("RUNNING"), "Running RUNNING"),
        (Some("Complete"), Ray::Lacks, "Failed AppFailed"),
        (Some("Failed"), Ray::Has("RUNNING"), "Running RUNNING"),
        (Some("Failed"), Ray::Has("FAILED"), "Failed FAILED AppFailed"),
        (Some("Failed"), Ray::Lacks, "Failed SubmissionFailed"),
        (Some("Failed"), Ray::Down, "Running"),
    ] {
        let mut world = World::running("K8sJobMode", json!({}));
        world.submitter(condition);
        world.ray = ray;
        assert_eq!(world.outcome(), expected, "{condition:?} {ray:?}");
        assert!(!world.has_called(SUBMIT));
    }
}

#[test]
fn each_timer_ends_the_job_on_time_and_not_before() {
    let silent_since = |second| json!({"jobStatus": "RUNNING", "jobStatusCheckFailureStartTime": at(second)});
    let ended_at = |second| json!({"jobStatus": "SUCCEEDED", "rayJobInfo": {"endTime": at(second)}});
    const GRACE: &str = "JobDeploymentStatusTransitionGracePeriodExceeded";
    for (condition, status, expected) in [
        (None, silent_since(731), "Running RUNNING".into()),
        (None, silent_since(730), "Failed RUNNING JobStatusCheckTimeoutExceeded".into()),
        (Some("Complete"), silent_since(1001), "Running RUNNING".into()),
        (Some("Complete"), silent_since(1000), format!("Failed FAILED {GRACE}")),
        (None, ended_at(731), "Running SUCCEEDED".into()),
        (None, ended_at(730), format!("Complete SUCCEEDED {GRACE}")),
    ] {
        let mut world = World::running("K8sJobMode", json!({}));
        world.submitter(condition);
        world.edit(json!({"status": status}));
        (world.ray, world.bench.now) = (Ray::Down, at(1030));
        assert_eq!(world.outcome(), expected, "{status}");
    }
}

#[test]
fn a_job_that_ray_has_had_is_never_submitted_again() {
    let seen = |start| json!({"status": {"jobStatus": "RUNNING", "rayJobInfo": {"startTime": at(start)}}});
    for (start, ray, expected) in [
        (950, Ray::Has("RUNNING"), "Running RUNNING"),
        (940, Ray::Has("RUNNING"), "Failed RUNNING AppFailed"),
        (950, Ray::Lacks, "Failed RUNNING AppFailed"),
    ] {
        let mut world = World::running("HTTPMode", json!({}));
        world.edit(seen(start));
        world.ray = ray;
        assert!(world.outcome() == expected && !world.has_called(SUBMIT), "{start} {ray:?}");
    }
}

#[test]
fn a_job_is_submitted_only_to_the_session_that_is_stored_for_its_attempt() {
    let stored = |value: &str| json!({"metadata": {"annotations": {"rayfleet.dev/pinned-session": value}}});
    let own = stored(&format!("j/{CLUSTER}/s1"));
    for (annotation, ray, is_submitted, patch, expected) in [
        (json!({}), Ray::Lacks, false, own.clone(), "Running"),
        (stored("j/j-former/s0"), Ray::Lacks, false, own.clone(), "Running"),
        (stored(&format!("j/{CLUSTER}/s0")), Ray::Lacks, false, Value::Null, "Failed AppFailed"),
        (own.clone(), Ray::Lacks, true, Value::Null, "Running"),
        (own.clone(), Ray::Refuses(400), true, Value::Null, "Failed SubmissionFailed"),
        (own.clone(), Ray::Refuses(500), true, Value::Null, "Running"),
    ] {
        let mut world = World::running("HTTPMode", json!({}));
        world.edit(annotation.clone());
        world.ray = ray;
        let found = (patch_of(&world.plan(), "j"), world.has_called(SUBMIT), world.outcome());
        assert_eq!(found, (patch, is_submitted, expected.into()), "{annotation} {ray:?}");
    }
}

#[test]
fn a_lost_cluster_is_not_made_again_and_fails_the_job_once_the_api_server_confirms_it() {
    let mut world = World::running("HTTPMode", json!({}));
    world.bench.remove::<Cluster>(CLUSTER);
    assert!(world.outcome() == "Failed AppFailed" && names(&world.plan(), "create", "RayCluster").is_empty());
    world.bench.answers = Box::new(|_| Some(vec![json!({})]));
    assert_eq!(world.outcome(), "Running");
}

#[test]
fn a_submitter_that_died_long_ago_does_not_shorten_the_wait_for_a_silent_ray() {
    let mut world = World::running("K8sJobMode", json!({"backoffLimit": 1}));
    world.submitter(Some("Failed"));
    world.edit(json!({"status": {"jobStatus": "RUNNING", "jobStatusCheckFailureStartTime": at(5000)}}));
    world.ray = Ray::Down;
    for (second, expected) in [(5299, "Running RUNNING"), (5300, "Failed RUNNING JobStatusCheckTimeoutExceeded")] {
        world.bench.now = at(second);
        assert_eq!(world.outcome(), expected);
    }
}

#[test]
fn a_job_on_a_selected_cluster_is_followed_and_never_attempt_durations_its_selector_is_removed() {
    let mut world = World::running("HTTPMode", json!({"backoffLimit": 1})).with_cluster_disowned();
    for (ray, expected) in [("RUNNING", "Running RUNNING"), ("FAILED", "Failed FAILED AppFailed")] {
        world.ray = Ray::Has(ray);
        assert_eq!(world.outcome(), expected);
    }
}
