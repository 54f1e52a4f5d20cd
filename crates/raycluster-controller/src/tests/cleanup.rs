use reconcile_kit::testing::at;

use super::*;
use crate::observed::Job;

const FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

fn protected() -> Value {
    json!({"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}})
}

/// Deleted at 960 s.
fn deleted(spec: Value) -> World {
    let mut world = World::new(spec);
    world.edit(merged(terminating(), json!({"metadata": {"finalizers": [FINALIZER, "theirs"]}})));
    world
}

fn is_released(world: &mut World) -> bool {
    patch_of(&world.reconcile(), "c")["metadata"]["finalizers"] == json!(["theirs"])
}

fn put_job(world: &mut World, uid: &str, end: &str) {
    let metadata = json!({"name": "c-redis-cleanup", "annotations": {"rayfleet.dev/cluster-uid": uid}});
    world
        .bench
        .put::<Job>(json!({"metadata": metadata, "status": {"conditions": [{"type": end, "status": "True"}]}}))
        .unwrap();
}

#[test]
fn the_finalizer_precedes_every_child() {
    let plan = World::new(protected()).reconcile();
    assert_eq!((plan.steps.len(), &patch_of(&plan, "c")["metadata"]["finalizers"]), (1, &json!([FINALIZER])));
}

#[test]
fn the_job_runs_once_the_head_is_gone_and_needs_nothing_that_the_cluster_owns() {
    let extras = json!({"enableInTreeAutoscaling": true, "rayVersion": "2.58", "authOptions": {"mode": "token"}});
    let mut world = deleted(merged(protected(), extras));
    world.head("head", json!({}));
    let plan = world.reconcile();
    assert_eq!((names(&plan, "delete", "Pod").len(), created(&plan, "Job").len()), (1, 0));

    world.bench.remove::<Pod>("head");
    let plan = world.reconcile();
    let job = created(&plan, "Job")[0];
    let pod = &job.fields["spec"]["template"]["spec"];
    assert!(!job.owned && pod["serviceAccountName"].is_null() && !pod.to_string().contains("secretKeyRef"), "{pod}");
    assert_eq!(pod["containers"].as_array().unwrap().len(), 1);
}

#[test]
fn the_finalizer_goes_when_this_clusters_job_ends_in_any_way() {
    for (uid, end, released) in [
        ("c", "Complete", true),
        ("c", "FailureTarget", true),
        ("c", "Suspended", false),
        ("earlier", "Complete", false),
    ] {
        let mut world = deleted(protected());
        put_job(&mut world, uid, end);
        assert_eq!(is_released(&mut world), released, "{uid} {end}");
    }
}

#[test]
fn nothing_keeps_the_finalizer_past_its_time_out() {
    let invalid = merged(protected(), json!({"headGroupSpec": {"rayStartParams": {"labels": "a"}}}));
    for (spec, stuck_head) in
        [(protected(), false), (protected(), true), (invalid, false), (json!({"suspend": 1}), false)]
    {
        let mut world = deleted(spec);
        world.edit(json!({"metadata": {"annotations": {"ray.io/gcs-ft-deletion-timeout": "50"}}}));
        if stuck_head {
            world.head("head", terminating());
        }
        assert_eq!((world.reconcile().wake, world.condition("Ready")), (Some(at(1010)), "False CleaningRedis".into()));
        assert!(!is_released(&mut world));
        world.bench.now = at(1010);
        assert!(is_released(&mut world));
    }
}

#[test]
fn it_goes_at_once_if_there_is_nothing_to_clean_or_the_head_was_orphaned() {
    assert!(is_released(&mut deleted(json!({}))));
    let mut world = deleted(protected());
    world.head("head", json!({"metadata": {"ownerReferences": []}}));
    assert!(is_released(&mut world));
    let mut world = deleted(protected());
    world.bench.controller.settings.clean_redis = false;
    assert!(is_released(&mut world));
}

#[test]
fn a_job_that_has_not_ended_neither_outlives_its_cluster_nor_runs_beside_a_namesakes_head() {
    let mut world = deleted(protected());
    put_job(&mut world, "c", "Suspended");
    world.bench.now = at(2000);
    assert_eq!(names(&world.reconcile(), "delete", "Job"), ["c-redis-cleanup"]);

    let mut namesake = World::new(protected());
    namesake.cluster["metadata"]["finalizers"] = json!([FINALIZER]);
    for (end, pods) in [("Suspended", 0), ("Failed", 1)] {
        put_job(&mut namesake, "earlier", end);
        assert_eq!(namesake.pod_changes().0, pods);
    }
}

#[test]
fn the_pods_stay_while_the_cluster_finishes_its_requests() {
    let mut world = deleted(protected());
    world.edit(json!({"metadata": {"finalizers": [FINALIZER, "rayfleet.dev/drain"]}}));
    world.head("head", json!({}));
    assert!(world.reconcile().steps.is_empty());
}
