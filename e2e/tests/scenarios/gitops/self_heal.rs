//! What is left of a command's effect once the manifest in Git has been applied again.

use e2e::prelude::*;

use crate::canary::until_heads;

const V1: &str = manifest::IMAGE;

/// Argo CD's default way to apply, and the way of its option ServerSideApply and of Flux.
const WAYS: [&[&str]; 2] = [&[], &["--server-side", "--force-conflicts", "--field-manager=gitops"]];

struct Git {
    s: Scenario,
    flags: &'static [&'static str],
}

impl Git {
    /// With this fleet running.
    fn start(flags: &'static [&'static str], fleet: &Value) -> Self {
        let git = Self { s: Scenario::start(), flags };
        git.sync(fleet);
        git.s.until_ready(FLEET, "llm", fleet["spec"]["replicas"].as_i64().unwrap());
        git
    }

    #[track_caller]
    fn sync(&self, fleet: &Value) {
        let printed = self.s.kubectl().attempt(&[&["apply", "-f", "-"], self.flags].concat(), &fleet.to_string());
        assert!(printed.succeeded, "{printed:?}");
    }

    #[track_caller]
    fn plugin(&self, args: &[&str]) {
        let printed = self.s.kubectl().plugin(args, "");
        assert!(printed.succeeded, "{printed:?}");
    }
}

fn fleet(replicas: i64, rollout: Value) -> Value {
    manifest::with_bounds(&manifest::fleet("llm", replicas), 1, 0).with("/spec/rollout", rollout)
}

#[test]
fn an_undo_is_reverted_and_can_leave_a_template_that_was_never_in_git() {
    const PARAMS: &str = "/spec/template/spec/headGroupSpec/rayStartParams";
    for flags in WAYS {
        let first = fleet(1, json!({})).with(PARAMS, json!({"num-cpus": "1", "num-gpus": "0"}));
        let git = Git::start(flags, &first);
        let second = manifest::with_image(&first, V2).with(PARAMS, json!({"num-cpus": "1"}));
        git.sync(&second);
        until_heads(&git.s, &[V2]);
        git.plugin(&["undo", "llm"]);
        until_heads(&git.s, &[V1]);

        git.sync(&second);
        until_heads(&git.s, &[V2]);
        assert_eq!(git.s.only(FLEET).pointer(PARAMS), first.pointer(PARAMS), "{flags:?}");
        assert_eq!(git.s.list(REPLICA_SET).len(), 3, "{flags:?}");
    }
}

#[test]
fn a_rollback_a_retry_and_a_promotion_all_outlast_a_sync() {
    for flags in WAYS {
        let first = fleet(2, json!({"canaryReplicas": 1, "onFailure": "Rollback"}));
        let (git, next) = (Git::start(flags, &first), manifest::with_image(&first, V2));
        let s = &git.s;
        let crashing = s.kubelet().rule(Pods::heads().image(V2), Behaviour::KeepsCrashing);
        git.sync(&next);
        s.until_condition(FLEET, "llm", "Stalled", "True RolloutFailed");
        until_heads(s, &[V1, V1]);
        s.kubelet().lift(crashing);
        git.sync(&next);
        s.settle();
        assert!(s.only(FLEET).is("RolloutFailed") && s.list(CLUSTER).len() == 2, "{flags:?}");

        git.plugin(&["retry", "llm"]);
        git.sync(&next);
        s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");

        // Held, so that the sync comes in the midst of the rollout.
        let held = s.kubelet().rule(Pods::heads(), Behaviour::HoldStart);
        git.plugin(&["promote", "llm"]);
        git.sync(&next);
        s.kubelet().lift(held);
        until_heads(s, &[V2, V2]);
    }
}

#[test]
fn a_replacement_a_restart_and_a_pause_all_outlast_a_sync() {
    for flags in WAYS {
        let fleet = fleet(1, json!({}));
        let git = Git::start(flags, &fleet);
        let s = &git.s;
        let first = s.only(CLUSTER);
        for command in [&["replace", "llm", first.name()][..], &["restart", "llm"]] {
            let before = s.only(CLUSTER);
            git.plugin(command);
            git.sync(&fleet);
            s.until_all(CLUSTER, "be replaced", |now| now.len() == 1 && now[0].uid() != before.uid());
            s.until_ready(FLEET, "llm", 1);
        }
        git.plugin(&["pause", "llm"]);
        git.sync(&fleet);
        assert_eq!(s.only(FLEET)["spec"]["paused"], true, "{flags:?}");
    }
}

#[test]
fn replicas_is_reset_while_git_has_it_and_as_it_leaves_git_but_not_afterwards() {
    for flags in WAYS {
        let with_replicas = fleet(2, json!({}));
        let mut without = with_replicas.clone();
        without["spec"].as_object_mut().unwrap().remove("replicas");
        let git = Git::start(flags, &with_replicas);
        let scale = || git.s.kubectl().run(&["scale", FLEET.plural, "llm", "--replicas=3"]);
        let after_sync = |fleet: &Value| {
            git.sync(fleet);
            git.s.only(FLEET)["spec"]["replicas"].take()
        };
        scale();
        assert_eq!(after_sync(&with_replicas), 2, "{flags:?}");
        assert_eq!(after_sync(&without), 1, "{flags:?}");
        scale();
        assert_eq!(after_sync(&without), 3, "{flags:?}");
    }
}

/// Flux removes what a field manager whose name begins with `kubectl` has added.
#[test]
fn removing_the_annotations_stops_a_promoted_rollout_and_not_a_retry() {
    let (s, next) = crate::canary::running(3, json!({"canaryReplicas": 1, "onFailure": "Rollback"}));
    let remove = |key: &str| s.patch(FLEET, "llm", &json!({"metadata": {"annotations": {key: null}}}));
    let crashing = s.kubelet().rule(Pods::heads().image(V2), Behaviour::KeepsCrashing);
    s.apply(&next);
    s.until_condition(FLEET, "llm", "Stalled", "True RolloutFailed");
    until_heads(&s, &[V1; 3]);
    s.kubelet().lift(crashing);
    assert!(s.kubectl().plugin(&["retry", "llm"], "").succeeded);
    until_heads(&s, &[V1, V1, V2]);
    remove("rayfleet.dev/retry");
    s.settle();
    assert!(s.only(FLEET).is("AwaitingPromotion"));

    let held = s.kubelet().rule(Pods::heads(), Behaviour::HoldStart);
    assert!(s.kubectl().plugin(&["promote", "llm"], "").succeeded);
    s.until_count(CLUSTER, 5);
    remove("rayfleet.dev/promote");
    s.settle();
    s.kubelet().lift(held);
    until_heads(&s, &[V1, V2, V2, V2]);
    assert!(s.only(FLEET).is("AwaitingPromotion"));
}
