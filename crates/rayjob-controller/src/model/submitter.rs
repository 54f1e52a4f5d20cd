//! What submits a job to Ray: a Kubernetes Job and its pods, or a container in the head.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use ray_api::conditions::Cause;
use ray_api::job::{SUBMITTER_CONTAINER, TARGET_CLUSTER};
use ray_api::keys;
use ray_api::pod::{Phase, PodSpecView, PodState};
use reconcile_kit::{Kind, Projection, RawObject, Source};
use serde::Deserialize;

/// How far a submitter is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Active,
    Succeeded { at: Timestamp },
    Failed { at: Timestamp, why: String },
}

impl Progress {
    pub(crate) fn ended_at(&self) -> Option<Timestamp> {
        match self {
            Self::Active => None,
            Self::Succeeded { at } | Self::Failed { at, .. } => Some(*at),
        }
    }
}

/// A Job with a RayJob's label.
#[derive(Debug)]
pub struct Submitter {
    pub(crate) progress: Progress,
    pub(crate) is_suspended: bool,
    /// The cluster for which it was made. KubeRay does not record that.
    pub(crate) cluster: Option<String>,
}

impl Projection for Submitter {
    const SOURCE: Source = Kind::of::<batch::Job>().labelled(keys::ORIGIN_NAME);

    fn project(mut raw: RawObject) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            suspend: bool,
        }
        let conditions = raw.status::<batch::JobStatus>().conditions.unwrap_or_default();
        let mut holding = conditions.into_iter().filter(|condition| condition.status == "True");
        let progress = holding.find_map(|condition| {
            let at = condition.last_transition_time.map(|time| time.0).unwrap_or_default();
            match condition.type_.as_str() {
                "Complete" => Some(Progress::Succeeded { at }),
                "Failed" => Some(Progress::Failed { at, why: condition.message.unwrap_or_default() }),
                _ => None,
            }
        });
        Self {
            progress: progress.unwrap_or(Progress::Active),
            is_suspended: raw.spec::<Spec>().unwrap_or_default().suspend,
            cluster: raw.metadata.annotations.remove(TARGET_CLUSTER),
        }
    }
}

/// A pod with a RayJob's label.
#[derive(Debug)]
pub struct SubmitterPod {
    pub(crate) has_ended: bool,
    /// Why it is not running, unless that is an ordinary step of its start.
    pub(crate) trouble: Option<Box<Cause>>,
}

impl Projection for SubmitterPod {
    const SOURCE: Source = Kind::of::<core::Pod>().labelled(keys::ORIGIN_NAME);

    fn project(raw: RawObject) -> Self {
        let state = PodState::new(&raw.spec::<PodSpecView>().unwrap_or_default(), &raw.status());
        let trouble = state.readiness.err().filter(|cause| !cause.is_routine() && state.phase != Phase::Succeeded);
        Self { has_ended: matches!(state.phase, Phase::Succeeded | Phase::Failed), trouble }
    }
}

/// The container that submits a job in SidecarMode.
#[derive(Debug)]
pub(crate) struct Sidecar {
    pub(crate) has_started: bool,
    /// How it has ended, if it is not running now.
    pub(crate) state: Progress,
    /// How it ended before its last restart.
    pub(crate) last_state: Progress,
    pub(crate) restarts: i32,
}

impl Sidecar {
    pub(super) fn in_pod(pod: &RawObject) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            container_statuses: Vec<core::ContainerStatus>,
        }
        let status = pod.status::<Status>().container_statuses.into_iter().find(|it| it.name == SUBMITTER_CONTAINER)?;
        let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
        let (state, last_state) = (progress(status.state), progress(status.last_state));
        let has_started = is_running || state != Progress::Active || last_state != Progress::Active;
        Some(Self { has_started, state, last_state, restarts: status.restart_count })
    }
}

fn progress(state: Option<core::ContainerState>) -> Progress {
    let Some(terminated) = state.and_then(|state| state.terminated) else { return Progress::Active };
    let at = terminated.finished_at.map(|time| time.0).unwrap_or_default();
    match terminated.exit_code {
        0 => Progress::Succeeded { at },
        code => {
            let reason = terminated.reason.unwrap_or_default();
            Progress::Failed { at, why: format!("container {SUBMITTER_CONTAINER} exited with code {code} ({reason})") }
        }
    }
}
