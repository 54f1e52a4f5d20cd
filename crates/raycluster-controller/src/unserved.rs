//! RayJobs and RayServices that nothing serves, as KubeRay cannot run beside this controller.
//!
//! They keep it from starting only at the first takeover, where they would be abandoned half done. Later they are only
//! reported, or any tenant could stop all clusters from being served.

use std::collections::HashSet;
use std::time::Duration;

use ray_api::cluster::READY;
use ray_api::job::{JobSpec, JobStatus, State};
use ray_api::service::{RayServiceSpec, RayServiceStatus};
use reconcile_kit::daemon::Handle;
use reconcile_kit::runtime::Runtime;
use reconcile_kit::{Cache, Cached, Event, Gauge, Kind, Meta, Projection, RawObject, Source, Watch, summarise};

use crate::ClusterController;
use crate::observed::Cluster;
use crate::settings::Settings;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What an object needs of a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Need {
    Nothing,
    /// No controller has begun it, or ours has and is now switched off.
    ToBeServed,
    /// KubeRay has begun it, and has more to do.
    ToBeFinished,
}

/// A RayJob, while rayjob-controller is not said to run.
#[derive(Debug)]
pub struct RayJob {
    need: Need,
    /// For a job that has ended: the cluster that is to be deleted. The need lasts only while that exists.
    cluster_to_delete: Option<String>,
}

impl Projection for RayJob {
    const SOURCE: Source = Kind::of::<ray_api::RayJob>().all();

    fn project(raw: RawObject) -> Self {
        let (spec, status) = (raw.spec::<JobSpec>().unwrap_or_default(), raw.status::<JobStatus>());
        let has_ended = status.state.is_final() || status.state == State::ValidationFailed;
        // Its finalizer holds up a deletion.
        let is_terminating = raw.metadata.deletion_timestamp.is_some();
        // KubeRay never sets the generation.
        let is_kuberays = status.state != State::New && status.observed_generation == 0;
        let need = if is_kuberays { Need::ToBeFinished } else { Need::ToBeServed };
        let nothing = Self { need: Need::Nothing, cluster_to_delete: None };
        if spec.is_managed_elsewhere() {
            return nothing;
        }
        if !has_ended || is_terminating {
            return Self { need, cluster_to_delete: None };
        }
        if spec.shutdown_after_job_finishes && spec.selected_cluster().is_none() {
            return Self { need, cluster_to_delete: Some(status.ray_cluster_name) };
        }
        nothing
    }
}

/// A RayService, while rayservice-controller is not said to run.
#[derive(Debug)]
pub struct RayService(Need);

impl Projection for RayService {
    const SOURCE: Source = Kind::of::<ray_api::RayService>().all();

    fn project(raw: RawObject) -> Self {
        if raw.spec::<RayServiceSpec>().is_ok_and(|spec| spec.is_managed_elsewhere()) {
            return Self(Need::Nothing);
        }
        let is_begun = raw.status::<RayServiceStatus>() != RayServiceStatus::default();
        Self(if is_begun { Need::ToBeFinished } else { Need::ToBeServed })
    }
}

pub(crate) fn watches(settings: &Settings) -> Vec<Watch> {
    let mut watches = Vec::new();
    if !settings.ignore_jobs_and_services {
        if !settings.services_are_served {
            watches.push(Watch::if_installed::<RayService>());
        }
        if !settings.jobs_are_served {
            watches.push(Watch::if_installed::<RayJob>());
        }
    }
    watches
}

struct Unserved<'a> {
    kind: Kind,
    meta: &'a Meta,
    need: Need,
    fix: &'static str,
}

fn all(cache: &Cache) -> impl Iterator<Item = Unserved<'_>> {
    let has_work_left = |job: &&Cached<RayJob>| {
        job.cluster_to_delete.as_ref().is_none_or(|name| cache.named::<Cluster>(&job.meta.namespace, name).is_some())
    };
    let jobs = cache.all::<RayJob>().filter(has_work_left).map(|job| Unserved {
        kind: RayJob::SOURCE.kind,
        meta: &job.meta,
        need: job.need,
        fix: "ask your administrator to set rayjob.enabled in rayfleet's chart",
    });
    let services = cache.all::<RayService>().map(|service| Unserved {
        kind: RayService::SOURCE.kind,
        meta: &service.meta,
        need: service.body.0,
        fix: "ask your administrator to set rayservice.enabled in rayfleet's chart",
    });
    jobs.chain(services).filter(|it| it.need != Need::Nothing)
}

pub(crate) fn startup_blocker(cache: &Cache) -> Option<String> {
    let begun = all(cache).filter(|it| it.need == Need::ToBeFinished);
    let found: Vec<_> = begun.map(|it| format!("{} {}/{}", it.kind.name, it.meta.namespace, it.meta.name)).collect();
    if found.is_empty() || !is_first_takeover(cache) {
        return None;
    }
    Some(format!(
        "found {}, which KubeRay has begun, and it cannot run beside this controller; set rayjob.enabled or \
         rayservice.enabled in the chart to have that kind served, or keep KubeRay and run just fleet-controller and \
         replicaset-controller over it, or pass --ignore-rayjobs-and-rayservices to leave them unserved",
        summarise(found.iter().map(String::as_str))
    ))
}

/// Whether there are clusters, and none has the condition that only this controller sets.
fn is_first_takeover(cache: &Cache) -> bool {
    let mut clusters = cache.all::<Cluster>().peekable();
    clusters.peek().is_some() && !clusters.any(|it| it.status.unpack().conditions.iter().any(|it| it.type_ == READY))
}

pub(crate) fn gauges(cache: &Cache) -> Vec<Gauge> {
    let gauge = |Unserved { kind, meta, .. }| Gauge {
        name: "rayfleet_unserved_object",
        help: "1 for each RayJob or RayService that no controller serves.",
        labels: vec![
            ("namespace", meta.namespace.to_string()),
            ("name", meta.name.to_string()),
            ("kind", kind.name.into()),
        ],
        value: 1.0,
    };
    all(cache).map(gauge).collect()
}

/// Gives each of them one event.
pub(crate) async fn warn(runtime: &Runtime<ClusterController>, daemon: &Handle<'_>) {
    let mut warned = HashSet::new();
    loop {
        let before = std::mem::take(&mut warned);
        for Unserved { kind, meta, fix, .. } in all(&runtime.cache()) {
            if !before.contains(&meta.uid) {
                let note = format!("No controller serves this {}; {fix}", kind.name);
                daemon.record(kind, meta, Event::warning("NotServed", note));
            }
            warned.insert(meta.uid.clone());
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
