//! A fleet whose template cannot be rolled out obeys `replicas`, and grows no revision that has been rejected.

use e2e::prelude::*;

use crate::canary::{running, until_heads};

const V1: &str = manifest::IMAGE;

fn paused_with_v3(fleet: &Value) -> Value {
    manifest::with_image(fleet, V3).with("/spec/paused", true)
}

fn with_invalid_template(fleet: &Value) -> Value {
    fleet.with("/spec/template/metadata/labels/tier", "not valid!")
}

fn scale_to_zero_and_back(s: &Scenario, replicas: i64) {
    s.scale(FLEET, "llm", 0);
    s.until_count(CLUSTER, 0);
    s.scale(FLEET, "llm", replicas);
}

#[test]
fn a_failed_revision_does_not_come_back_in_a_scale_up() {
    for hold_back in [paused_with_v3, with_invalid_template] {
        let (s, next) = running(2, json!({"onFailure": "Rollback"}));
        s.kubelet().rule(Pods::heads().image(V2), Behaviour::Failed);
        s.apply(&next);
        s.until_condition(FLEET, "llm", "RolloutFailed", "True CrashLoopBackOff");
        until_heads(&s, &[V1; 2]);
        let listed = s.kubectl().run(&["get", "rayclusterfleets", "-o", "wide"]);
        assert!(listed.contains("RolloutFailed") && listed.contains("revision 2 has failed"), "{listed}");

        s.apply(&hold_back(&next));
        scale_to_zero_and_back(&s, 2);
        until_heads(&s, &[V1; 2]);
        assert!(s.only(FLEET).is("RolloutFailed"));
    }
}

#[test]
fn a_canary_does_not_grow_while_the_fleet_is_paused_with_another_template() {
    let (s, next) = running(2, json!({"canaryReplicas": 1}));
    s.apply(&next);
    until_heads(&s, &[V1, V2]);
    s.apply(&paused_with_v3(&next));
    s.scale(FLEET, "llm", 5);
    until_heads(&s, &[V1, V1, V1, V1, V2]);
    scale_to_zero_and_back(&s, 2);
    until_heads(&s, &[V1; 2]);
}

#[test]
fn a_paused_fleet_with_two_revisions_scales_to_zero_under_recreate() {
    let (s, next) = running(2, json!({}));
    s.kubelet().rule(Pods::all().image(V2), Behaviour::Unready);
    s.apply(&next);
    s.until_count(CLUSTER, 4);
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    s.patch(FLEET, "llm", &json!({"spec": {"paused": true, "strategy": strategy}}));
    s.scale(FLEET, "llm", 0);
    s.until_count(CLUSTER, 0);
}

#[test]
fn a_promotion_from_before_a_restore_skips_no_canary() {
    let (s, next) = running(2, json!({"canaryReplicas": 1}));
    s.apply(&next);
    s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");
    assert!(s.kubectl().plugin(&["promote", "llm"], "").succeeded);
    until_heads(&s, &[V2; 2]);

    let backup = next.with("/metadata/annotations", s.only(FLEET)["metadata"]["annotations"].clone());
    s.delete(FLEET, "llm", Cascade::Foreground);
    s.until_count(FLEET, 0);
    s.apply(&backup);
    s.until_ready(FLEET, "llm", 2);
    s.set(FLEET, "llm", "/spec/template", manifest::with_image(&next, V3)["spec"]["template"].clone());
    s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");
    until_heads(&s, &[V2, V3]);
}
