//! What a spec asks to have deleted once its job has ended, and when.

use jiff::Timestamp;
use ray_api::job::{DeletionPolicy, DeletionRule, JobSpec, JobStatus, RayStatus, State};
use reconcile_kit::Event;
use reconcile_kit::conditions::after;

use crate::settings::Settings;

/// Each policy that applies to this end, with its time.
pub(super) fn schedule(spec: &JobSpec, status: &JobStatus, settings: &Settings) -> Vec<(Timestamp, DeletionPolicy)> {
    let Some(end) = &status.end_time else { return Vec::new() };
    let at = |seconds: i32| after(end.0, seconds.into());
    let strategy = if settings.gates.deletion_policy { spec.deletion_strategy.as_ref() } else { None };
    let policy = match strategy {
        Some(strategy) => {
            if let Some(rules) = &strategy.deletion_rules {
                let matching = rules.iter().filter(|rule| matches(rule, status));
                return matching.map(|rule| (at(rule.condition.ttl_seconds), rule.policy)).collect();
            }
            let has_succeeded = status.state == State::Complete && status.ray_status == RayStatus::Succeeded;
            let chosen = if has_succeeded { strategy.on_success } else { strategy.on_failure };
            chosen.and_then(|chosen| chosen.policy)
        }
        None if !spec.shutdown_after_job_finishes => None,
        None if settings.shutdown_deletes_job => Some(DeletionPolicy::DeleteSelf),
        None => Some(DeletionPolicy::DeleteCluster),
    };
    policy.map(|policy| (at(spec.ttl_seconds_after_finished), policy)).into_iter().collect()
}

fn matches(rule: &DeletionRule, status: &JobStatus) -> bool {
    rule.condition.job_status == Some(status.ray_status) || rule.condition.job_deployment_status == Some(status.state)
}

/// The warning for an end that the rules have not foreseen.
pub(super) fn no_rule_matches(spec: &JobSpec, status: &JobStatus) -> Option<Event> {
    let rules = spec.deletion_strategy.as_ref()?.deletion_rules.as_ref()?;
    if rules.iter().any(|rule| matches(rule, status)) {
        return None;
    }
    let note = "No rule in spec.deletionStrategy.deletionRules matches this end, so nothing is deleted. A rule with \
                jobDeploymentStatus: Failed covers every failure";
    Some(Event::warning("NoDeletionRuleMatches", note))
}
