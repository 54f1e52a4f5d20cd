//! Runs each RayJob on a RayCluster, at most once for each attempt, and creates the RayJobs of each RayCronJob.
//!
//! Start at `plan/mod.rs`.

mod cron;
mod gauges;
pub mod model;
mod plan;
pub mod settings;
mod submitter;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

pub use cron::CronJobController;
use jiff::Timestamp;
use model::{Cluster, ClusterPod, ClusterService, JobService, PodGroup, RayJob, Submitter, SubmitterPod};
use ray_api::job::JobStatus;
use ray_kit::scheduler::Scheduler;
use reconcile_kit::daemon::{self, Daemon, Identity};
use reconcile_kit::{Cache, Context, Controller, Failure, Gauge, Meta, Object, Plan, Projection, Source, Uid, Watch};
use settings::Settings;

const IDENTITY: Identity = Identity {
    name: "rayjob-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "rayjob-controller",
    lease: "rayfleet-rayjob-controller",
    rival: Some(ray_kit::KUBERAY),
    install: ray_api::crd::how_to_install,
};

/// Reads the command line and the environment, and runs until stopped.
pub fn run() -> ExitCode {
    let (flags, settings) = match settings::load() {
        Ok(loaded) => loaded,
        Err(problem) => return daemon::refuse(&IDENTITY, &problem),
    };
    let daemon =
        Daemon { rival_lease: ray_kit::KUBERAY_LEASE, route: settings.route, ..Daemon::new(&IDENTITY, &flags) };
    let cron = settings.gates.cron_jobs.then_some(CronJobController { limits: settings.limits });
    daemon.run(JobController { settings }, cron, async |_, _| {})
}

/// The decisions for RayJobs.
#[derive(Default)]
pub struct JobController {
    /// What the flags and the environment ask for.
    pub settings: Settings,
}

impl Controller for JobController {
    type Primary = RayJob;
    type Status = JobStatus;

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![
            Watch::of::<Cluster>(),
            Watch::of::<ClusterPod>(),
            Watch::of::<Submitter>(),
            Watch::of::<SubmitterPod>(),
            Watch::of::<ClusterService>(),
            Watch::of::<JobService>(),
        ];
        if self.settings.scheduler == Some(Scheduler::Volcano) {
            watches.push(Watch::of::<PodGroup>());
        }
        watches
    }

    fn map_to_primaries(&self, source: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        if source == Cluster::SOURCE {
            return jobs_on(&changed.name, &changed.namespace, cache);
        }
        let Some(label) = &changed.label else { return Vec::new() };
        if source == ClusterPod::SOURCE || source == ClusterService::SOURCE {
            return jobs_on(label, &changed.namespace, cache);
        }
        // The label of the other sources is a RayJob's name.
        cache.named::<RayJob>(&changed.namespace, label).map(|job| job.meta.uid.clone()).into_iter().collect()
    }

    fn plan(&self, job: &Object<RayJob>, cache: &Cache, context: &mut Context) -> Plan<JobStatus> {
        plan::plan(&self.settings, job, cache, context)
    }

    fn finalize_status(
        &self,
        job: &Object<RayJob>,
        planned: JobStatus,
        failures: &[Failure],
        _: Timestamp,
    ) -> Option<JobStatus> {
        plan::finalize_status(job, planned, failures)
    }

    fn gauges(&self, job: &Object<RayJob>, _: &Cache, _: Timestamp) -> Vec<Gauge> {
        if self.settings.job_metrics { gauges::of(job) } else { Vec::new() }
    }
}

/// The RayJobs that use the cluster of this name, which may have gone.
fn jobs_on(cluster: &str, namespace: &str, cache: &Cache) -> Vec<Uid> {
    let named_after = cluster.rsplit_once('-').and_then(|(job, _)| cache.named::<RayJob>(namespace, job));
    if let Some(job) = named_after.filter(|job| job.status.ray_cluster_name == cluster) {
        return vec![job.meta.uid.clone()];
    }
    // Any cluster can be selected, so only a search finds those jobs.
    let selecting = cache.within::<RayJob>(namespace).filter(|job| job.status.ray_cluster_name == cluster);
    selecting.map(|job| job.meta.uid.clone()).collect()
}
