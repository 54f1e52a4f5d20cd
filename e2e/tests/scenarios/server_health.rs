//! Model servers that fail under a healthy pod, and the token check that finds them.

use e2e::prelude::*;
use e2e::{Answer, chart};

use crate::serving::{LABEL, fleet, start, until_selected};

/// Applies what the chart renders for this Secret in `apiKeySecrets`.
pub fn allow_key(s: &Scenario, name: &str) {
    let values = json!({"apiKeySecrets": [{"namespace": s.namespace(), "name": name}]});
    for object in chart::render(s.namespace(), &values).unwrap() {
        if object.name().ends_with(&format!("-key-{name}")) {
            s.apply(&object);
        }
    }
}

fn checked() -> Value {
    json!({"tokenCheck": {"periodSeconds": 1, "timeoutSeconds": 5}})
}

#[test]
fn a_server_that_only_gives_errors_loses_its_traffic_regains_it_and_is_replaced_after_the_grace() {
    let (s, engines) = start(3, json!({}));
    s.set(FLEET, "llm", "/spec/repair/graceSeconds", 600);
    let [recovers, dead, unreachable] = s.pods("head").try_into().unwrap();
    engines.set(&unreachable, Answer::Silence);
    [&recovers, &dead].into_iter().for_each(|head| engines.set(head, Answer::Status(503)));
    until_selected(&s, 1);
    assert!(s.until_condition(FLEET, "llm", "ClustersReady", "False EngineDown").contains("the status 503"));
    assert!(s.until_condition(FLEET, "llm", "MetricsUnreadable", "True ScrapeFailing").contains("no answer within"));

    engines.set(&recovers, Answer::Working(0));
    until_selected(&s, 2);
    s.set(FLEET, "llm", "/spec/repair/graceSeconds", 1);
    s.until_all(POD, "lose the dead one", |pods| !uids(pods).contains(dead.uid()));
    s.until_ready(FLEET, "llm", 3);
    assert!(uids(&s.pods("head")).is_superset(&uids(&[recovers, unreachable])));
}

#[test]
fn a_token_check_finds_a_dead_worker_and_an_idle_hang_and_holds_up_no_drain() {
    let (s, engines) = start(3, checked());
    let [dead, hung, busy] = s.pods("head").try_into().unwrap();
    engines.set(&busy, Answer::Stuck(4));
    engines.set(&dead, Answer::WorkerDead);
    engines.set(&hung, Answer::HungWhileIdle);
    until_selected(&s, 1);
    assert_eq!(s.get(POD, busy.name()).label(LABEL), Some("qwen"));
    s.until_condition(FLEET, "llm", "ClustersReady", "False TokenCheckFailed");

    [&dead, &hung, &busy].into_iter().for_each(|head| engines.set(head, Answer::Working(0)));
    until_selected(&s, 3);
    s.scale(FLEET, "llm", 0);
    promptly("the drains", || s.until_count(CLUSTER, 0));
}

#[test]
fn a_new_cluster_waits_for_its_token_and_the_key_is_read_only_once_the_chart_allows_it() {
    let s = Scenario::start();
    let engines = s.engines();
    engines.require_key(manifest::SECRET);
    s.kubectl().run(&["create", "secret", "generic", "key", &format!("--from-literal=api={}\n", manifest::SECRET)]);
    s.apply(&fleet(1, checked().with("/metricsPort", engines.port())));
    let message = s.until_condition(FLEET, "llm", "ClustersReady", "False TokenCheckRejected");
    assert!(message.contains("status 401; check serving.tokenCheck.apiKeySecretRef"), "{message}");

    s.set(FLEET, "llm", "/spec/serving/tokenCheck/apiKeySecretRef", json!({"name": "key", "key": "api"}));
    s.until(FLEET, "llm", "name the chart's value", |fleet| {
        fleet.condition("ClustersReady").text("/message").contains("apiKeySecrets")
    });
    assert_eq!(s.pods("head")[0].label(LABEL), None);
    allow_key(&s, "key");
    s.until_ready(FLEET, "llm", 1);

    engines.require_key("another");
    s.until_condition(FLEET, "llm", "TokenCheckUnusable", "True Rejected");
    assert_eq!(s.pods("head")[0].label(LABEL), Some("qwen"));
}

#[test]
fn clusters_that_all_stall_keep_their_traffic_and_a_token_spares_them() {
    let (s, engines) = start(3, json!({"stallSeconds": 2}));
    let before = uids(&s.list(CLUSTER));
    // The replacement of the first never loads.
    engines.set_usual(Answer::Status(503));
    let heads = s.pods("head");
    heads.iter().for_each(|head| engines.set(head, Answer::Stuck(2)));
    s.until(FLEET, "llm", "have no ready cluster", |fleet| fleet.count("readyReplicas") == 0);
    s.until_all(CLUSTER, "have one replaced", |now| now.len() == 3 && uids(now) != before);
    until_selected(&s, 2);

    heads.iter().for_each(|head| engines.set(head, Answer::Working(2)));
    s.until(FLEET, "llm", "have two ready", |fleet| fleet.count("readyReplicas") == 2);
    assert_eq!(uids(&s.list(CLUSTER)).intersection(&before).count(), 2);
}

#[test]
fn a_port_with_other_metrics_is_reported() {
    let (s, engines) = start(1, json!({}));
    engines.set_usual(Answer::OtherMetrics);
    s.until_condition(FLEET, "llm", "MetricsUnreadable", "True NoKnownSeries");
    assert!(s.until_event(&s.only(FLEET), "MetricsUnreadable").contains("check that serving.metricsPort"));
    assert_eq!(s.only(FLEET).count("readyReplicas"), 1);
}
