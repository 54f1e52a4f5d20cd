//! One RayJob and what belongs to its present attempt, as the cache shows them.

use jiff::Timestamp;
use ray_api::job::{JobSpec, JobStatus, SubmissionMode};
use ray_kit::cluster;
use ray_kit::dashboard::Dashboard;
use reconcile_kit::{Cache, Cached, Meta, Object};

use crate::model::{Cluster, ClusterPod, ClusterService, Progress, RayJob, Sidecar, Submitter, SubmitterPod};
use crate::settings::Settings;

/// With the gate `SidecarSubmitterRestart`, a sidecar has failed once it has been restarted so often.
const SIDECAR_RESTART_LIMIT: i32 = 2;

pub(super) struct Snapshot<'a> {
    pub(super) settings: &'a Settings,
    pub(super) job: &'a Object<RayJob>,
    pub(super) meta: &'a Meta,
    pub(super) spec: &'a JobSpec,
    pub(super) stored: &'a JobStatus,
    pub(super) cache: &'a Cache,
    pub(super) now: Timestamp,
    /// The cluster that the status names, if it is the job's own or the selected one. It may be terminating.
    pub(super) cluster: Option<&'a Cached<Cluster>>,
    /// The Job that was made for that cluster.
    pub(super) submitter: Option<&'a Cached<Submitter>>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        job: &'a Object<RayJob>,
        spec: &'a JobSpec,
        cache: &'a Cache,
        now: Timestamp,
    ) -> Self {
        let (meta, stored) = (&job.meta, &job.body.status);
        let name = &stored.ray_cluster_name;
        // Once the job may have been submitted, no edit of the selector takes its cluster from it.
        let may_be_unowned = spec.selected_cluster().is_some() || job.spec.is_err() || !stored.dashboard_url.is_empty();
        let cluster = cache.named::<Cluster>(&meta.namespace, name);
        let cluster = cluster.filter(|cluster| may_be_unowned || cluster.meta.is_controlled_by(meta));
        let is_for_this_attempt = |it: &Submitter| !name.is_empty() && it.cluster.as_ref().is_none_or(|it| it == name);
        let submitter = cache.named::<Submitter>(&meta.namespace, &meta.name);
        let submitter = submitter.filter(|it| it.meta.is_controlled_by(meta) && is_for_this_attempt(it));
        Self { settings, job, meta, spec, stored, cache, now, cluster, submitter }
    }

    /// The cluster, unless it is being deleted.
    pub(super) fn live_cluster(&self) -> Option<&'a Cached<Cluster>> {
        self.cluster.filter(|cluster| !cluster.meta.is_terminating())
    }

    /// The same, if the job has made it. No other cluster is ever changed.
    pub(super) fn own_cluster(&self) -> Option<&'a Cached<Cluster>> {
        self.live_cluster().filter(|cluster| cluster.meta.is_controlled_by(self.meta))
    }

    /// The mode in which this attempt began.
    pub(super) fn mode(&self) -> SubmissionMode {
        if self.submitter.is_some() {
            return SubmissionMode::K8sJob;
        }
        self.own_cluster().and_then(|cluster| cluster.submission_mode).unwrap_or(self.spec.submission_mode)
    }

    /// Only a cluster of the job's own can be deleted, which is what makes sure that an attempt is over.
    pub(super) fn can_start_again(&self) -> bool {
        self.spec.selected_cluster().is_none() && self.cluster.is_none_or(|it| it.meta.is_controlled_by(self.meta))
    }

    pub(super) fn is_to_be_suspended(&self) -> bool {
        self.spec.suspend && self.can_start_again()
    }

    pub(super) fn cluster_pods(&self) -> Vec<Cached<ClusterPod>> {
        self.cluster.map(|cluster| self.cache.controlled(&cluster.meta)).unwrap_or_default()
    }

    /// The oldest head that is not being deleted.
    pub(super) fn head(&self) -> Option<Cached<ClusterPod>> {
        cluster::head(&self.cluster_pods())
    }

    pub(super) fn head_service(&self) -> Option<Cached<ClusterService>> {
        ClusterService::of_head(&self.cluster?.meta, self.cache)
    }

    /// The dashboard to call, or why there is none.
    pub(super) fn dashboard(&self) -> Result<Dashboard, String> {
        let name = &self.stored.ray_cluster_name;
        let cluster = self.cluster.ok_or_else(|| format!("RayCluster {name} is missing"))?;
        cluster.state.dashboard(name, self.head().as_deref(), self.head_service().as_deref())
    }

    pub(super) fn sidecar_has_started(&self) -> bool {
        self.head().is_some_and(|head| head.sidecar.as_ref().is_some_and(|sidecar| sidecar.has_started))
    }

    pub(super) fn submitter_pods(&self) -> Vec<Cached<SubmitterPod>> {
        self.submitter.map(|submitter| self.cache.controlled(&submitter.meta)).unwrap_or_default()
    }

    /// How far the submitter of a running job is. None in a mode that has no submitter.
    pub(super) fn submitter_progress(&self) -> Option<Progress> {
        // When it went is not known, so any answer from Ray counts as later.
        let gone = |why: &str| Progress::Failed { at: Timestamp::UNIX_EPOCH, why: why.into() };
        match self.mode() {
            SubmissionMode::Http | SubmissionMode::Interactive => None,
            SubmissionMode::K8sJob => {
                Some(self.submitter.map_or_else(|| gone("its Job has been deleted"), |job| job.progress.clone()))
            }
            SubmissionMode::Sidecar => {
                let progress = self.head().and_then(|head| Some(self.sidecar_progress(head.sidecar.as_ref()?)));
                Some(progress.unwrap_or_else(|| gone("the head pod has gone")))
            }
        }
    }

    fn sidecar_progress(&self, sidecar: &Sidecar) -> Progress {
        let will_restart = self.settings.gates.sidecar_restart && sidecar.restarts < SIDECAR_RESTART_LIMIT;
        match &sidecar.state {
            Progress::Succeeded { .. } => sidecar.state.clone(),
            _ if will_restart => Progress::Active,
            Progress::Failed { .. } => sidecar.state.clone(),
            Progress::Active => sidecar.last_state.clone(),
        }
    }
}
