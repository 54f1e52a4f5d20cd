//! Controllers that stop, or are killed, and start again.

use e2e::prelude::*;

/// Enough children that making or deleting them takes longer than a signal does.
const STEP: usize = 24;
const ATTEMPTS: usize = 5;

#[test]
fn restarting_the_controllers_writes_nothing() {
    let mut s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    s.until_ready(FLEET, "llm", 2);
    s.settle();
    let before = s.audit();

    for daemon in Daemon::ALL {
        let controller = s.controller(daemon);
        controller.terminate();
        controller.start();
        controller.until_ready();
        controller.crash_and_restart();
    }
    s.settle();

    let after = s.audit();
    for daemon in Daemon::ALL {
        assert_ne!(before.writes(daemon), [""; 0], "the audit log does not show {daemon}");
        assert_eq!(after.writes(daemon), before.writes(daemon));
    }
}

/// Scales, and kills the controller at its first write. Tells whether it died with work left to do.
fn scale_and_crash(s: &mut Scenario, daemon: Daemon, replicas: usize, children: usize) -> bool {
    let (kind, child) = (daemon.kind(), daemon.child());
    let live = |s: &Scenario| s.list(child).iter().filter(|child| !child.is_terminating()).count();
    let (before, watcher) = (live(s), s.record(&[child]));
    s.scale(kind, "llm", replicas as i64);
    watcher.until("scaling to begin", |now| now.live(child) != before);
    s.controller(daemon).kill();
    let midway = live(s) != children;
    s.controller(daemon).start();
    s.until_ready(kind, "llm", replicas as i64);
    s.until_count(child, children);
    midway
}

fn survives_sigkill_while_scaling(daemon: Daemon, manifest: &Value, fixed_children: usize) {
    let mut s = Scenario::start();
    let child = daemon.child();
    s.apply(manifest);
    s.until_ready(daemon.kind(), "llm", 2);

    // The kill races the controller, so go on until it has won in each direction.
    let (mut up, mut down) = (false, false);
    for _ in 0..ATTEMPTS {
        let history = s.record(&[child]);
        up |= scale_and_crash(&mut s, daemon, STEP, STEP + fixed_children);
        down |= scale_and_crash(&mut s, daemon, 2, 2 + fixed_children);
        s.settle();
        // One deletion too many would show as well, by its replacement.
        assert_eq!(history.ever(child), STEP + fixed_children);
        if up && down {
            return;
        }
    }
    panic!("{daemon} always finished before it was killed");
}

#[test]
fn replicaset_controller_killed_while_scaling_creates_and_deletes_nothing_extra() {
    let set = manifest::without_workers(&manifest::replicated(REPLICA_SET, "llm", 2));
    survives_sigkill_while_scaling(Daemon::ReplicaSet, &set, 0);
}

#[test]
fn raycluster_controller_killed_while_scaling_creates_and_deletes_nothing_extra() {
    survives_sigkill_while_scaling(Daemon::RayCluster, &manifest::cluster("llm", 2), 1);
}

#[test]
fn fleet_controller_killed_at_each_step_of_a_rollout_creates_and_deletes_nothing_extra() {
    let mut s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 3), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 3);
    let old = s.only(REPLICA_SET);
    let history = s.record(&[REPLICA_SET, CLUSTER, POD]);

    s.apply(&manifest::with_image(&fleet, V2));
    for size in 1..=3 {
        history.until("the new ReplicaSet to grow", |now| {
            now.all(REPLICA_SET).any(|set| set.uid() != old.uid() && set["spec"]["replicas"].as_i64() >= Some(size))
        });
        s.controller(Daemon::Fleet).crash_and_restart();
    }
    s.until_ready(FLEET, "llm", 3);
    s.settle();

    assert_eq!((history.ever(REPLICA_SET), history.ever(CLUSTER)), (2, 6));
    assert_eq!(history.extremes(), e2e::Extremes { most_occupying: 4, fewest_serving: 3 });
}
