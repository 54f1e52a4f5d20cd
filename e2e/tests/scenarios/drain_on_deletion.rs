//! Deleting what serves under `ReplaceFirst`. The finalizer is set only by a controller that watches every namespace.

use e2e::kind::{BUDGET, NAMESPACE};
use e2e::prelude::*;
use e2e::{Answer, Launch, crds};

use crate::serving::{self, until_selected};

fn until_held(s: &Scenario, fleet: &Value) -> Value {
    s.apply(fleet);
    s.until_ready(FLEET, "llm", 1);
    s.until_count(BUDGET, 1);
    let is_held = |clusters: &[Value]| matches!(clusters, [one] if one["metadata"]["finalizers"] == json!(["rayfleet.dev/drain"]));
    s.until_all(CLUSTER, "have the finalizer", is_held);
    s.pods("head").remove(0)
}

/// One scenario, as it needs a control plane to itself.
#[test]
fn a_deletion_waits_for_the_requests_where_it_can_and_nothing_hangs_or_is_left() {
    let plane = ControlPlane::private(&crds::ours());
    let mut s = Scenario::on(plane.clone());
    Daemon::ALL.into_iter().for_each(|daemon| s.run(Launch::new(daemon, &plane)).until_ready());
    let engines = s.engines();
    engines.set_usual(Answer::Working(3));
    let fleet =
        serving::fleet(1, json!({"metricsPort": engines.port()})).with("/spec/disruption/policy", "ReplaceFirst");
    let drains_and_goes = |head: &Value| {
        s.until(POD, head.name(), "lose its traffic", |pod| pod.label(serving::LABEL).is_none());
        engines.until_scraped(head, 3);
        assert!(!s.get(POD, head.name()).is_terminating());
        engines.set(head, Answer::Working(0));
        s.until_all(CLUSTER, "lose it", |clusters| !uids(clusters).contains(head.owner().unwrap()));
    };
    let until_nothing_is_left = || [REPLICA_SET, CLUSTER, POD, BUDGET].map(|kind| s.until_count(kind, 0));

    let head = until_held(&s, &fleet);
    s.delete(CLUSTER, s.only(CLUSTER).name(), Cascade::Background);
    s.until_count(POD, 4);
    drains_and_goes(&head);

    let head = until_held(&s, &fleet);
    s.delete(FLEET, "llm", Cascade::Background);
    drains_and_goes(&head);
    until_nothing_is_left();

    until_held(&s, &fleet);
    s.delete(FLEET, "llm", Cascade::Foreground);
    promptly("a foreground deletion", until_nothing_is_left);
    s.until_count(FLEET, 0);

    // Orphans keep their pods and their traffic, and nothing of ours that nobody would remove.
    let head = until_held(&s, &fleet);
    s.delete(FLEET, "llm", Cascade::Orphan);
    s.until_count(FLEET, 0);
    s.delete(REPLICA_SET, s.only(REPLICA_SET).name(), Cascade::Orphan);
    s.until_count(REPLICA_SET, 0);
    assert!(s.list(BUDGET).is_empty() && s.only(CLUSTER)["metadata"]["finalizers"].is_null());
    until_selected(&s, 1);

    assert_eq!(until_held(&s, &fleet).uid(), head.uid());
    s.delete(NAMESPACE, s.namespace(), Cascade::Background);
    s.until_all(NAMESPACE, "lack it", |all| all.iter().all(|it| it.name() != s.namespace()));
}
