//! Objects that must be refused, by our CRDs or else by the controllers.

use e2e::prelude::*;

/// Each with its name and what the refusal must say.
fn bad_selectors() -> [(&'static str, Value, &'static str); 3] {
    let expression = json!({"key": "app", "operator": "DoesNotExist"});
    [
        ("empty", json!({}), "is empty"),
        ("labels", json!({"matchLabels": {"app": "other"}}), "does not match"),
        ("expressions", json!({"matchExpressions": [expression]}), "does not match"),
    ]
}

#[test]
fn a_selector_that_is_empty_or_misses_the_template_is_refused_at_apply() {
    let s = Scenario::without_controllers();
    for kind in [FLEET, REPLICA_SET] {
        for (name, selector, why) in bad_selectors() {
            let reply = s.try_apply(&manifest::replicated(kind, name, 1).with("/spec/selector", selector));
            let message = reply.body.text("/message");
            assert!(reply.code == 422 && message.contains("spec.selector") && message.contains(why), "{reply:?}");
        }
    }
}

#[test]
fn under_a_lax_crd_a_bad_selector_is_reported_and_creates_nothing_until_it_is_fixed() {
    for daemon in [Daemon::Fleet, Daemon::ReplicaSet] {
        let mut s = Scenario::on(ControlPlane::lax());
        s.run_all(|launch| launch);
        let kind = daemon.kind();
        let history = s.record(&[daemon.child()]);

        for (name, selector, why) in bad_selectors() {
            s.apply(&manifest::replicated(kind, name, 1).with("/spec/selector", selector));
            let object = s.until(kind, name, "be refused", |object| object.is("InvalidSpec"));
            let message = object.condition("InvalidSpec").text("/message");
            assert!(message.contains("spec.selector") && message.contains(why), "{message}");
            eventually("a warning event", || {
                let events = s.events(&object);
                ensure!(
                    events.iter().any(|e| e["type"] == "Warning" && e.text("/message").contains(why)),
                    "{events:?}"
                );
                Ok(())
            });
        }
        s.settle();
        assert_eq!(history.ever(daemon.child()), 0);

        s.apply(&manifest::replicated(kind, "labels", 1));
        assert!(!s.until_ready(kind, "labels", 1).is("InvalidSpec"));
    }
}

#[test]
fn an_object_that_cannot_be_decoded_affects_only_itself() {
    let mut s = Scenario::on(ControlPlane::lax());
    let kinds = [(FLEET, "fleet"), (REPLICA_SET, "set"), (CLUSTER, "cluster")];
    let apply_garbled = |s: &Scenario, when: &str| {
        for (kind, name) in kinds {
            let field = if kind == CLUSTER { "/spec/enableInTreeAutoscaling" } else { "/spec/minReadySeconds" };
            s.apply(&manifest::replicated(kind, &format!("{when}-{name}"), 1).with(field, "perhaps"));
        }
    };
    // One of each arrives in the first list, and one by the watch.
    apply_garbled(&s, "listed");
    s.run_all(|launch| launch);
    apply_garbled(&s, "watched");

    s.apply(&manifest::fleet("sound", 1));
    s.until_ready(FLEET, "sound", 1);
    s.settle();
    assert_eq!(s.list(POD).len(), 2);

    for (kind, name) in kinds {
        let name = format!("listed-{name}");
        s.apply(&manifest::replicated(kind, &name, 1));
        s.until_ready(kind, &name, 1);
    }
}

#[test]
fn a_child_that_can_no_longer_be_decoded_is_neither_replaced_nor_deleted() {
    let mut s = Scenario::on(ControlPlane::lax());
    s.run_all(|launch| launch);
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    let before = s.all_uids();

    for (kind, field) in [(CLUSTER, "enableInTreeAutoscaling"), (REPLICA_SET, "minReadySeconds")] {
        s.patch(kind, s.only(kind).name(), &json!({"spec": {field: "perhaps"}}));
        s.settle();
        assert_eq!(s.all_uids(), before, "after garbling the {kind}");
    }
}
