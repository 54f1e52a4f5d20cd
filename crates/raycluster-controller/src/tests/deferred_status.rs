//! Which statuses may wait, and which changes may not.

use reconcile_kit::Action;

use super::*;

fn may_wait(world: &mut World) -> Option<bool> {
    let plan = world.reconcile();
    world.bench.status_can_be_deferred("c", &plan)
}

#[test]
fn only_the_steps_of_an_ordinary_start_may_wait() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let mut world = World::new(json!({"workerGroupSpecs": [group(json!({"replicas": 1}))]}));
    assert_eq!(may_wait(&mut world), Some(true), "no pod yet");
    for (pod, patch, expected, what) in [
        ("head", unready(), true, "the head starts"),
        ("head", json!({}), true, "the head is ready"),
        ("head", unready(), false, "the head is lost again"),
        ("worker", json!({"status": {"phase": "Pending", "conditions": [unschedulable]}}), false, "trouble comes"),
        ("worker", unready(), false, "trouble goes"),
        ("worker", json!({}), true, "the worker is ready"),
        ("head", json!({}), false, "the cluster is ready"),
        ("worker", unready(), false, "the cluster is no longer ready"),
    ] {
        if pod == "head" {
            world.head(pod, patch)
        } else {
            world.worker(pod, patch)
        }
        assert_eq!(may_wait(&mut world), Some(expected), "{what}");
    }
    world.edit(json!({"spec": {"suspend": true}}));
    assert_eq!(may_wait(&mut world), Some(false));
}

#[test]
fn the_owner_is_confirmed_before_a_lost_pod_is_replaced_although_the_status_waits() {
    for has_acted in [false, true] {
        let mut world = World::of_group(json!({"replicas": 1}));
        world.bench.has_acted = has_acted;
        assert_eq!(world.reconcile().actions().next() == Some(&Action::ConfirmOwner), has_acted);
    }
}

#[test]
fn an_edit_or_a_lost_worker_is_reported_at_once_in_the_midst_of_a_start() {
    let mut world = World::of_group(json!({"replicas": 3}));
    world.reconcile();
    world.worker("a", json!({}));
    assert_eq!(may_wait(&mut world), Some(true));
    world.worker("a", unready());
    assert_eq!(may_wait(&mut world), Some(false));
    world.edit(json!({"spec": {"rayVersion": "2.58.3"}}));
    assert_eq!(may_wait(&mut world), Some(false));
}

#[test]
fn a_cluster_goes_first_if_a_pod_has_trouble_or_is_lost() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let unschedulable = json!({"status": {"phase": "Pending", "conditions": [unschedulable]}});
    for (was_ready, worker, expected) in [
        (false, Some(unready()), false),
        (false, Some(unschedulable), true),
        (true, Some(json!({})), false),
        (true, Some(unready()), true),
        (true, None, true),
    ] {
        let mut world = World::of_group(json!({"replicas": 1}));
        world.worker("worker", if was_ready { json!({}) } else { unready() });
        world.reconcile();
        world.reconcile();
        match worker.clone() {
            Some(patch) => world.worker("worker", patch),
            None => world.bench.remove::<Pod>("worker"),
        }
        assert_eq!(world.bench.is_urgent::<Pod>("c", "worker"), Some(expected), "{was_ready} {worker:?}");
    }
}
