//! KubeRay's three series for each job, on which existing dashboards rest.

use ray_api::job::State;
use reconcile_kit::{Gauge, Object};
use serde_json::json;

use crate::model::RayJob;

pub(crate) fn of(job: &Object<RayJob>) -> Vec<Gauge> {
    let gauge = |name, help, labels: Vec<(&'static str, String)>, value| {
        let labels = [("uid", job.meta.uid.to_string())].into_iter().chain(labels).collect();
        Gauge { name, help, labels, value }
    };
    let duration = |end: State, retries: usize, seconds: f64| {
        let labels = vec![("job_deployment_status", name_of(end)), ("retry_count", retries.to_string())];
        gauge("kuberay_job_execution_duration_seconds", "How long each attempt took.", labels, seconds)
    };
    let status = &job.status;
    let state = vec![("deployment_status", name_of(status.state))];
    let mut gauges = vec![
        gauge("kuberay_job_info", "Each RayJob.", Vec::new(), 1.0),
        gauge("kuberay_job_deployment_status", "The state of each RayJob.", state, 1.0),
    ];
    for (retries, seconds) in job.attempt_durations().into_iter().enumerate() {
        gauges.push(duration(State::Retrying, retries, seconds.into()));
    }
    if status.state.is_final()
        && let (Some(start), Some(end)) = (&status.start_time, &status.end_time)
    {
        let retries = reconcile_kit::length(status.failed.saturating_sub(i32::from(status.state == State::Failed)));
        gauges.push(duration(status.state, retries, end.0.duration_since(start.0).as_secs_f64()));
    }
    gauges
}

fn name_of(state: State) -> String {
    json!(state).as_str().unwrap_or_default().into()
}
