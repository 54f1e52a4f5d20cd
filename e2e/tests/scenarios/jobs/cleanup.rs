//! What is deleted when a job has ended.

use e2e::kind::RAY_JOB;
use e2e::prelude::*;

use super::{http_job, start};

#[test]
fn rules_delete_the_workers_the_cluster_and_the_job_as_each_falls_due() {
    let (s, ray) = start();
    let rules = |cluster: i32, own: i32| {
        let rule = |policy, ttl| json!({"policy": policy, "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": ttl}});
        let rules = [rule("DeleteWorkers", 0), rule("DeleteCluster", cluster), rule("DeleteSelf", own)];
        http_job(&ray, "train", "true").with("/spec/deletionStrategy/deletionRules", rules)
    };
    s.apply(&rules(3600, 3600));
    s.until_job("train", "Complete");
    assert_eq!(s.until_count(POD, 1)[0].label("ray.io/node-type"), Some("head"));
    s.apply(&rules(2, 3600));
    s.until_count(CLUSTER, 0);
    assert_eq!(s.until_count(SERVICE, 1)[0].name(), "train-head-svc");
    s.apply(&rules(2, 4));
    s.until_count(RAY_JOB, 0);
    s.until_count(SERVICE, 0);
}

#[test]
fn a_stopped_job_counts_as_a_failure_for_its_strategy_and_is_warned_of_under_rules() {
    let (s, ray) = start();
    let by_result = json!({"onSuccess": {"policy": "DeleteNone"}, "onFailure": {"policy": "DeleteCluster"}});
    let by_rules = json!({"deletionRules": [{"policy": "DeleteCluster", "condition": {"jobStatus": "FAILED"}}]});
    for (name, strategy) in [("result", by_result), ("rules", by_rules)] {
        s.apply(&http_job(&ray, name, "train").with("/spec/deletionStrategy", strategy));
    }
    ["result", "rules"].into_iter().for_each(|name| ray.end(&s.until_job(name, "Running RUNNING"), "STOPPED"));
    s.until_event(&s.until_job("rules", "Complete STOPPED"), "NoDeletionRuleMatches");
    assert!(s.until_count(CLUSTER, 1)[0].name().starts_with("rules-"));
}
