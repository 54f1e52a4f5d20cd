//! The states Initializing and Waiting: the cluster starts, and the job has not been submitted.

use ray_api::cluster::HEAD_RESTART_DISABLED;
use ray_api::job::{APP_FAILED, State, SubmissionMode};
use ray_kit::cluster::{no_dashboard_port, starting};
use ray_kit::scheduler::Scheduler;
use ray_kit::{dashboard, origin};
use reconcile_kit::conditions::after;
use reconcile_kit::{Action, Cached, Event, Reasons, Step};

use super::deadline::Deadline;
use super::draft::Draft;
use super::poll::{ANSWER_SECONDS, POLL_SECONDS};
use super::running::fail_if_cluster_is_gone;
use super::session::{self, Session};
use super::snapshot::Snapshot;
use super::{attempt, children, pod_group, waits};
use crate::model::{Cluster, Submitter};

/// An object that has a child's name does not wake this job when it goes.
const RECHECK_SECONDS: i64 = 5;

pub(super) fn initialize(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if let Some(cluster) = snapshot.cluster {
        draft.status.ray_cluster_status.clone_from(&cluster.state.status);
    }
    // The job may have run by now, and only Ray can say whether a suspension or a deadline comes too late.
    if snapshot.submitter.is_some() || snapshot.mode() == SubmissionMode::Sidecar && snapshot.sidecar_has_started() {
        draft.status.dashboard_url = dashboard_url(snapshot).unwrap_or_default();
        return enter(State::Running, draft);
    }
    suspend_or_fail_if_late(snapshot, draft);
    if !draft.keeps_state(snapshot) {
        return;
    }
    // A sidecar can run its job and be lost unseen, so only a retry gets another cluster or head.
    if snapshot.mode() == SubmissionMode::Sidecar {
        if snapshot.live_cluster().is_none() && snapshot.stored.ray_cluster_status.is_some() {
            return fail_if_cluster_is_gone(snapshot, draft);
        }
        let trouble = snapshot.live_cluster().and_then(|cluster| cluster.state.operator_error.as_ref());
        if trouble.is_some_and(|cause| cause.reason == HEAD_RESTART_DISABLED) {
            return draft.fail(snapshot, APP_FAILED, waits::HEAD_IS_GONE);
        }
    }
    if let Some(selected) = snapshot.spec.selected_cluster()
        && selected != snapshot.stored.ray_cluster_name
        && snapshot.own_cluster().is_none()
    {
        // The selector has been corrected.
        (draft.status.ray_cluster_name, draft.status.ray_cluster_status) = (selected.into(), None);
    } else if let Err(wait) = advance(snapshot, draft) {
        draft.status.message = wait;
    }
}

/// Ray need not be asked first, as the job has not been submitted.
fn suspend_or_fail_if_late(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if snapshot.is_to_be_suspended() {
        return draft.begin_suspending();
    }
    for deadline in [Deadline::active(snapshot.spec), Deadline::pre_running(snapshot.spec)] {
        if draft.keeps_state(snapshot) {
            deadline.enforce(snapshot.now, snapshot, draft);
        }
    }
}

/// Takes the next step towards a running job. An error says what it waits for.
fn advance(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Result<(), String> {
    check_scheduler(snapshot)?;
    let Some(cluster) = snapshot.live_cluster() else { return Err(create_cluster(snapshot, draft)) };
    if !cluster.has_been_ready || snapshot.mode() == SubmissionMode::Sidecar {
        return Err(waits::of_cluster(snapshot, cluster));
    }
    let url = dashboard_url(snapshot).ok_or_else(|| no_dashboard_port(&cluster.meta.name))?;
    match snapshot.mode() {
        SubmissionMode::Interactive => enter(State::Waiting, draft),
        SubmissionMode::Http => enter(State::Running, draft),
        SubmissionMode::K8sJob | SubmissionMode::Sidecar => return create_submitter(snapshot, cluster, &url, draft),
    }
    draft.status.dashboard_url = url;
    Ok(())
}

fn enter(state: State, draft: &mut Draft<'_>) {
    draft.status.state = state;
    draft.status.message.clear();
}

/// Under these, the job's pods would stay pending with no word of why.
fn check_scheduler(snapshot: &Snapshot<'_>) -> Result<(), String> {
    let problem = match snapshot.settings.scheduler {
        Some(Scheduler::Volcano) if snapshot.spec.selected_cluster().is_some() => {
            "spec.clusterSelector: Volcano needs the job's whole gang; give rayClusterSpec instead"
        }
        Some(Scheduler::Kai) if snapshot.mode() == SubmissionMode::K8sJob => {
            "spec.submissionMode: KAI cannot schedule a submitter that comes after its gang; use HTTPMode or SidecarMode"
        }
        Some(Scheduler::Plugins) => "scheduler-plugins does not support RayJobs; use another --batch-scheduler",
        _ => return Ok(()),
    };
    Err(problem.into())
}

/// Gives what the job waits for.
fn create_cluster(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> String {
    let name = &snapshot.stored.ray_cluster_name;
    if snapshot.spec.selected_cluster().is_some() {
        let message = format!("RayCluster {name} of spec.clusterSelector does not exist; create it");
        draft.plan.notices.push(Event::warning("RayClusterNotFound", &message));
        return message;
    }
    if snapshot.cache.named::<Cluster>(&snapshot.meta.namespace, name).is_some() {
        return format!("waiting for another RayCluster {name} to go");
    }
    if let Err(refusal) = attempt::validate(snapshot) {
        return refusal.note;
    }
    // The cache may show the loss of a cluster before it shows the deletion of its job.
    if snapshot.stored.ray_cluster_status.is_some() {
        draft.plan.push(Step::confirm_owner());
    }
    pod_group::grow(snapshot, draft);
    let create = children::cluster(snapshot).map(Action::Create);
    draft.plan.push(Step::new(origin::CREATE_CLUSTER, create));
    starting(name)
}

fn create_submitter(
    snapshot: &Snapshot<'_>,
    cluster: &Cached<Cluster>,
    url: &str,
    draft: &mut Draft<'_>,
) -> Result<(), String> {
    let name = &snapshot.meta.name;
    if snapshot.cache.named::<Submitter>(&snapshot.meta.namespace, name).is_some() {
        draft.plan.wake_at(after(snapshot.now, RECHECK_SECONDS));
        return Err(format!("waiting for another Job {name} to go; delete it, or give the RayJob another name"));
    }
    attempt::validate(snapshot).map_err(|refusal| refusal.note)?;
    let call = snapshot.dashboard()?.get_session();
    draft.context.calls.send_every(&call, POLL_SECONDS);
    let Some(answer) = draft.context.calls.last_answer(&call, ANSWER_SECONDS) else { return Ok(()) };
    let session = answer.result.and_then(|response| dashboard::session(&response));
    let session = session.map_err(|why| waits::of_dashboard(&why))?;
    if session::pin(&session, snapshot, draft) != Session::Pinned {
        return Ok(());
    }
    let create = children::submitter(snapshot, cluster, url, &session).map(Action::Create);
    draft.plan.push(Step::new(Reasons::new("CreatedRayJobSubmitter", "FailedToCreateRayJobSubmitter"), create));
    Ok(())
}

fn dashboard_url(snapshot: &Snapshot<'_>) -> Option<String> {
    let service = snapshot.head_service()?;
    let (port, domain) = (service.dashboard.as_ref()?.of_service, &snapshot.settings.cluster_domain);
    Some(format!("{}.{}.svc.{domain}:{port}", service.meta.name, snapshot.meta.namespace))
}

/// In InteractiveMode.
pub(super) fn wait_for_user(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if !snapshot.spec.job_id.is_empty() {
        draft.status.job_id.clone_from(&snapshot.spec.job_id);
        return enter(State::Running, draft);
    }
    suspend_or_fail_if_late(snapshot, draft);
    if !draft.keeps_state(snapshot) {
        return;
    }
    match snapshot.live_cluster() {
        Some(cluster) => {
            draft.status.ray_cluster_status.clone_from(&cluster.state.status);
            draft.status.message = "submit the job to the cluster, and then put its ID in spec.jobId".into();
        }
        None => draft.fail(snapshot, APP_FAILED, waits::cluster_is_gone(snapshot)),
    }
}
