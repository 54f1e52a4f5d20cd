use reconcile_kit::testing::patch_of;

use super::*;
use crate::scrape::{CheckOutcome, Counts, Load, Reading, ScrapeError, Scrapes, Target};

pub(super) fn load((requests, tokens): (i64, i64)) -> Load {
    Load { total: Counts { requests: Reading::Value(requests), tokens: Reading::Value(tokens) }, ..Load::default() }
}

pub(super) fn timed_out() -> ScrapeError {
    ScrapeError::Inconclusive("no answer within 3 s".into())
}

fn refused() -> ScrapeError {
    ScrapeError::Down("nothing listens there".into())
}

fn error_500() -> CheckOutcome {
    CheckOutcome::Failed("status 500".into())
}

fn no_token() -> CheckOutcome {
    CheckOutcome::TimedOut("no token".into())
}

fn wrong_key() -> CheckOutcome {
    CheckOutcome::Rejected("status 401".into())
}

impl World {
    fn target(&mut self, cluster: &str) -> Target {
        self.bench.put::<ReplicaSet>(self.set.clone()).unwrap();
        let all = Scrapes::default().due(&self.bench.cache, self.bench.now).scrapes;
        all.into_iter().find(|target| *target.pod == format!("{cluster}-head")).unwrap()
    }

    pub(super) fn answer(&mut self, cluster: &str, second: i64, outcome: Result<Load, ScrapeError>) {
        let target = self.target(cluster);
        let scrapes = self.bench.controller.scrapes.get_mut();
        scrapes.begin_scrape(&target, at(second));
        scrapes.end_scrape(&target, at(second), outcome);
    }

    fn check(&mut self, second: i64, outcome: CheckOutcome) {
        let target = self.target("c");
        let scrapes = self.bench.controller.scrapes.get_mut();
        scrapes.begin_check(&target);
        scrapes.end_check(&target, at(second), outcome);
    }

    fn is_due_for_check(&mut self, second: i64) -> bool {
        self.bench.put::<ReplicaSet>(self.set.clone()).unwrap();
        !self.bench.controller.scrapes.get_mut().due(&self.bench.cache, at(second)).checks.is_empty()
    }

    pub(super) fn restart_controller(&mut self) {
        self.bench.controller.scrapes.take();
    }
}

pub(super) fn starting(serving: Value) -> World {
    let mut world = World::new(json!({"serving": merged(json!({"metricsPort": 80}), serving)}));
    world.add("c", json!({}));
    world.reconcile();
    world
}

/// One idle cluster that has answered, and has passed any token check.
pub(super) fn up(serving: Value) -> World {
    let mut world = starting(serving);
    world.answer("c", 1000, Ok(load((0, 7))));
    world.check(1000, CheckOutcome::Passed);
    assert_eq!(world.ready(), 1);
    world
}

#[test]
fn only_fifteen_seconds_of_refusals_take_a_server_out() {
    let (down, lost, fine) = (Err(refused()), Err(timed_out()), Ok(load((0, 7))));
    for (case, answers, ready) in [
        ("refused", vec![(1001, &down), (1016, &down)], 0),
        ("not for long enough", vec![(1001, &down), (1015, &down)], 1),
        ("an answer in between", vec![(1001, &down), (1008, &fine), (1016, &down)], 1),
        ("time-outs", vec![(1001, &lost), (9000, &lost)], 1),
        ("a time-out in between", vec![(1001, &down), (1008, &lost), (1016, &down)], 1),
        ("it answers again", vec![(1001, &down), (1016, &down), (1017, &fine)], 1),
    ] {
        let mut world = up(json!({}));
        for (second, answer) in answers {
            world.answer("c", second, answer.clone());
            world.reconcile();
        }
        assert_eq!(world.ready(), ready, "{case}");
        assert_eq!([1059, 9000].map(|second| world.deleted_at(second).len() as i64), [0, 1 - ready], "{case}");
    }
}

#[test]
fn a_stored_failure_or_stall_keeps_a_server_out_and_deletes_nothing_until_it_is_seen_again() {
    for (answer, reason) in [(Err(refused()), "EngineDown"), (Ok(load((2, 7))), "EngineStalled")] {
        let mut world = up(json!({"stallSeconds": 15}));
        [1001, 1016].into_iter().for_each(|second| world.answer("c", second, answer.clone()));
        world.reconcile();
        world.restart_controller();
        assert_eq!((world.deleted_at(2000), world.ready()), (vec![], 0));
        assert_eq!(world.condition("ClustersReady"), format!("False {reason}"));
        [2001, 2016].into_iter().for_each(|second| world.answer("c", second, answer.clone()));
        world.deleted_at(2016);
        assert_eq!(world.deleted_at(2076), ["c"]);
    }
}

#[test]
fn refusals_at_a_port_that_has_never_answered_are_only_reported() {
    let mut world = up(json!({}));
    world.set["spec"]["serving"]["metricsPort"] = 81.into();
    [1001, 2000].into_iter().for_each(|second| world.answer("c", second, Err(refused())));
    assert_eq!((world.deleted_at(9000), world.ready()), (vec![], 1));
    assert_eq!(world.condition("MetricsUnreadable"), "True ScrapeFailing");
}

#[test]
fn a_new_server_gets_traffic_only_after_its_first_token() {
    let mut world = starting(json!({"tokenCheck": {}}));
    assert!(!world.is_due_for_check(1000));
    world.answer("c", 1000, Ok(load((0, 0))));
    assert_eq!((world.ready(), world.is_due_for_check(1000)), (0, true));
    world.check(1001, wrong_key());
    assert_eq!((world.ready(), world.condition("ClustersReady")), (0, "False TokenCheckRejected".into()));
    assert_eq!([1005, 1006].map(|second| world.is_due_for_check(second)), [false, true]);
    world.check(1006, CheckOutcome::Passed);
    assert_eq!(world.ready(), 1);
}

#[test]
fn only_an_idle_server_that_is_awake_and_not_draining_is_asked() {
    let asleep = Load { is_asleep: true, ..load((0, 7)) };
    for (case, load, is_draining, is_asked) in [
        ("idle", load((0, 7)), false, true),
        ("with a request", load((1, 7)), false, false),
        ("with a recent token", load((0, 8)), false, false),
        ("asleep", asleep, false, false),
        ("draining", load((0, 7)), true, false),
    ] {
        let mut world = up(json!({"tokenCheck": {}}));
        if is_draining {
            world.cluster("c", json!({"metadata": {"annotations": {"rayfleet.dev/draining-since": at(1000)}}}));
        }
        world.answer("c", 1005, Ok(load));
        assert_eq!([1009, 1010].map(|second| world.is_due_for_check(second)), [false, is_asked], "{case}");
    }
}

#[test]
fn a_failed_check_counts_only_if_the_server_is_known_to_have_had_nothing_else_to_do() {
    let (idle, busy, moving) = (Ok(load((0, 7))), Ok(load((3, 7))), Ok(load((0, 8))));
    let (down, lost) = (Err(refused()), Err(timed_out()));
    for (case, checks, ready) in [
        ("two errors", vec![(error_500(), &idle), (error_500(), &idle)], 0),
        ("two errors, and it exits", vec![(error_500(), &down), (error_500(), &down)], 0),
        ("one error", vec![(error_500(), &idle)], 1),
        ("errors from overload", vec![(error_500(), &busy), (error_500(), &busy)], 1),
        ("a hang on the first step", vec![(no_token(), &idle)], 0),
        ("behind other requests", vec![(no_token(), &busy)], 1),
        ("behind other tokens", vec![(no_token(), &moving)], 1),
        ("so overloaded that its metrics time out", vec![(error_500(), &lost), (error_500(), &lost)], 1),
        ("a broken network", vec![(no_token(), &lost), (no_token(), &lost)], 1),
        ("a changed key", vec![(wrong_key(), &idle), (wrong_key(), &idle)], 1),
        ("it passes again", vec![(no_token(), &idle), (CheckOutcome::Passed, &idle)], 1),
        ("a user gets a token", vec![(no_token(), &idle), (wrong_key(), &moving)], 1),
    ] {
        let mut world = up(json!({"tokenCheck": {}}));
        for (second, (outcome, scrape)) in (1010..).zip(checks) {
            world.check(second, outcome);
            world.answer("c", second, scrape.clone());
            world.reconcile();
        }
        assert_eq!(world.ready(), ready, "{case}");
        assert_eq!([1059, 9000].map(|second| world.deleted_at(second).len() as i64), [0, 1 - ready], "{case}");
    }
}

#[test]
fn a_failed_server_that_can_no_longer_be_asked_stays_out_and_is_not_deleted() {
    let (mut unreachable, mut rekeyed) = (up(json!({})), up(json!({"tokenCheck": {}})));
    for (second, error) in [(1001, refused()), (1016, refused()), (1017, timed_out())] {
        unreachable.answer("c", second, Err(error));
        unreachable.reconcile();
    }
    for (second, outcome) in [(1010, no_token()), (1011, wrong_key())] {
        rekeyed.check(second, outcome);
        rekeyed.answer("c", second, Ok(load((0, 7))));
        rekeyed.reconcile();
    }
    for mut world in [unreachable, rekeyed] {
        assert_eq!((world.deleted_at(9000), world.ready()), (vec![], 0));
    }
}

#[test]
fn a_server_that_fails_before_its_cluster_is_first_ready_is_replaced_too() {
    let mut world = World::new(json!({"serving": {"metricsPort": 80}}));
    world.add("c", json!({}));
    world.pod("c", "worker", unready());
    for (second, answer) in [(1000, Ok(load((0, 7)))), (1001, Err(refused())), (1016, Err(refused()))] {
        world.answer("c", second, answer);
        world.reconcile();
    }
    assert_eq!([1059, 1060].map(|second| world.deleted_at(second).len()), [0, 1]);
}

#[test]
fn of_two_starting_clusters_a_scale_down_takes_the_newer_although_the_older_has_answered() {
    let mut world = World::new(json!({"replicas": 2, "serving": {"metricsPort": 80}}));
    for (name, created) in [("older", 900), ("newer", 950)] {
        world.add(name, created_at(created));
        world.pod(name, "head", unready());
    }
    world.answer("older", 1000, Ok(load((0, 0))));
    world.reconcile();
    world.set["spec"]["replicas"] = 1.into();
    assert_eq!(world.deleted_at(1000), ["newer"]);
}

#[test]
fn a_rejected_check_does_not_make_a_start_time_out() {
    for (outcome, deleted) in [(wrong_key(), 0), (error_500(), 1)] {
        let mut world = starting(json!({"tokenCheck": {}}));
        world.set["spec"]["repair"]["startupSeconds"] = 100.into();
        world.answer("c", 1000, Ok(load((0, 7))));
        world.check(1000, outcome);
        world.reconcile();
        assert_eq!(world.deleted_at(9000).len(), deleted);
    }
}

#[test]
fn a_check_that_a_running_server_has_never_passed_is_only_reported() {
    for (outcome, reason) in [(wrong_key(), "Rejected"), (error_500(), "NeverPassed")] {
        let mut world = up(json!({"tokenCheck": {}}));
        world.set["spec"]["serving"]["tokenCheck"]["port"] = 81.into();
        for second in 1001..1004 {
            world.answer("c", second, Ok(load((0, 7))));
            world.check(second, outcome.clone());
        }
        assert_eq!((world.deleted_at(9000), world.ready()), (vec![], 1));
        assert_eq!(world.condition("TokenCheckUnusable"), format!("True {reason}"));
    }
}

#[test]
fn one_hung_engine_is_a_stall_that_the_others_tokens_do_not_end_and_sleep_is_none() {
    let engines = |first: i64, second: i64| Load {
        engines: [("0".into(), load((1, first)).total), ("1".into(), load((1, second)).total)].into(),
        ..load((2, first + second))
    };
    let asleep = Load { is_asleep: true, ..load((2, 7)) };
    for (case, loads, ready) in [
        ("both work", vec![engines(1, 1), engines(2, 2), engines(3, 3)], 1),
        ("one hangs", vec![engines(1, 1), engines(2, 1), engines(3, 1), engines(4, 1)], 0),
        ("it recovers", vec![engines(1, 1), engines(2, 1), engines(3, 1), engines(3, 2)], 1),
        ("asleep", vec![asleep.clone(), asleep.clone(), asleep.clone()], 1),
        ("just woken", vec![load((2, 7)), asleep, load((2, 7))], 1),
    ] {
        let mut world = up(json!({"stallSeconds": 120}));
        for (second, load) in (1001..).step_by(60).zip(loads) {
            world.answer("c", second, Ok(load));
            world.reconcile();
        }
        assert_eq!(world.ready(), ready, "{case}");
        assert_eq!(world.message("ClustersBroken").contains("engine \"1\""), ready == 0, "{case}");
    }
}

#[test]
fn stalled_clusters_keep_their_traffic_only_while_no_other_can_take_it() {
    let serving = json!({"metricsPort": 80, "stallSeconds": 10, "labels": {"a": "1"}});
    for (tokens_of_other, label) in [([7, 7], None), ([7, 8], Some(Value::Null))] {
        let mut world = World::new(json!({"replicas": 2, "serving": serving}));
        for (name, tokens) in [("c", [7, 7]), ("other", tokens_of_other)] {
            world.add(name, json!({}));
            world.pod(name, "head", json!({"metadata": {"labels": {"a": "1"}}}));
            world.answer(name, 1000, Ok(load((2, tokens[0]))));
            world.answer(name, 1010, Ok(load((2, tokens[1]))));
        }
        let patch = patch_of(&world.reconcile(), "c-head");
        assert_eq!(patch.pointer("/metadata/labels/a"), label.as_ref());
        assert_eq!(world.condition("ClustersBroken"), "True EngineStalled");
    }
}

#[test]
fn a_restart_of_the_second_container_is_seen_behind_an_init_containers_retries() {
    let restarts = |server: i32| {
        let init = json!({"name": "fetch", "restartCount": 5, "state": {"terminated": {"exitCode": 0}}});
        let containers = json!([{"name": "ray"}, {"name": "server", "restartCount": server}]);
        json!({"status": {"initContainerStatuses": [init], "containerStatuses": containers}})
    };
    let mut world = starting(json!({}));
    world.pod("c", "head", restarts(0));
    world.answer("c", 1000, Err(refused()));
    assert_eq!((world.ready(), world.condition("ClustersFailing")), (0, String::new()));
    world.answer("c", 1001, Ok(load((0, 0))));
    assert_eq!(world.ready(), 1);
    world.pod("c", "head", restarts(1));
    assert_eq!(world.ready(), 0);
}

#[test]
fn a_drain_goes_on_while_tokens_move_or_a_count_is_not_known() {
    let with = |requests, tokens| Load { total: Counts { requests, tokens }, ..Load::default() };
    let (zero, unreadable) = (Reading::Value(0), Reading::Unreadable);
    for (case, loads, is_over) in [
        ("at rest", [load((0, 7)), load((0, 7))], true),
        ("in prefill", [load((0, 7)), load((0, 8))], false),
        ("no request yet, and so no counter", [with(zero, Reading::Absent), with(zero, Reading::Absent)], true),
        ("NaN requests", [with(unreadable, zero), with(unreadable, zero)], false),
        ("NaN tokens", [with(zero, unreadable), with(zero, unreadable)], false),
        ("no series", [Load::default(), Load::default()], false),
    ] {
        let mut world = up(json!({}));
        world.set["spec"]["replicas"] = 0.into();
        world.cluster("c", json!({"metadata": {"annotations": {"rayfleet.dev/draining-since": at(1000)}}}));
        [1001, 1006].into_iter().zip(loads).for_each(|(second, load)| world.answer("c", second, Ok(load)));
        assert_eq!(!world.deleted_at(1006).is_empty(), is_over, "{case}");
    }
}

#[test]
fn metrics_that_say_nothing_are_reported_also_across_a_restart() {
    let mut world = up(json!({}));
    world.answer("c", 1001, Ok(Load::default()));
    assert_eq!((world.ready(), world.condition("MetricsUnreadable")), (1, "True NoKnownSeries".into()));
    world.restart_controller();
    assert!(world.reconcile().status.is_none());
    world.answer("c", 1002, Ok(load((0, 0))));
    assert_eq!((world.ready(), world.condition("MetricsUnreadable")), (1, String::new()));
}

#[test]
fn a_wait_gives_the_last_error_and_its_length_in_growing_steps() {
    let mut world = starting(json!({}));
    world.answer("c", 1000, Err(refused()));
    // The pods have been ready since 990.
    for (minutes, shown, next) in [(1, 1, 2), (7, 5, 10), (59, 55, 60)] {
        world.bench.now = at(990 + minutes * 60);
        assert_eq!(world.reconcile().wake, Some(at(990 + next * 60)));
        let expected = format!("port 80: nothing listens there; its pods have been ready for {shown} min");
        for kind in ["ClustersReady", "ClustersLoading"] {
            assert!(world.message(kind).contains(&expected), "{}", world.message(kind));
        }
    }
}

#[test]
fn a_server_that_dies_late_in_every_load_is_repaired_although_its_pod_is_ready() {
    let mut world = up(json!({}));
    for restarts in 1..=4 {
        let (second, ended) = (restarts * 1800, json!({"terminated": {"exitCode": 0}}));
        let status = json!([{"name": "ray", "restartCount": restarts, "lastState": ended}]);
        let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": at(second)}]);
        world.pod("c", "head", json!({"status": {"containerStatuses": status, "conditions": ready}}));
        world.answer("c", second, Err(refused()));
        assert_eq!([second, second + 60].map(|it| world.deleted_at(it).len()), [0, usize::from(restarts == 4)]);
    }
    assert!(world.message("ClustersBroken").contains("exited with code 0"));
}

#[test]
fn a_scale_down_keeps_the_cluster_that_is_loading_over_one_that_has_no_node() {
    let mut world = up(json!({}));
    world.set["spec"]["replicas"] = 2.into();
    world.add("loading", json!({"status": {"state": "ready"}}));
    world.add("unschedulable", created_at(1));
    let refused = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
    let pending = json!({"spec": {"nodeName": ""}, "status": {"phase": "Pending", "conditions": refused}});
    world.pod("unschedulable", "worker", pending);
    assert_eq!(world.deleted_at(1000), ["unschedulable"]);
}
