//! Runs the pods and Services of each RayCluster.

mod gauges;
pub mod observed;
mod packed;
mod plan;
mod pod;
pub mod settings;
mod spec_hash;
#[cfg(test)]
mod tests;
pub mod unserved;

use std::process::ExitCode;

use jiff::Timestamp;
use observed::{Account, Binding, Cluster, HeadService, Ingress, Job, PeerService, Pod};
use observed::{PluginsGroup, Role, Route, ServeService, VolcanoGroup};
use ray_api::cluster::ClusterStatus;
use ray_api::keys;
use reconcile_kit::daemon::{self, Identity};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Cache, Context, Controller, Failure, Gauge, Meta, Object, Plan, Projection, Source, Uid, Watch};
use serde_json::Value;
use settings::{Scheduler, Settings};

const IDENTITY: Identity = Identity {
    name: "raycluster-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "raycluster-controller",
    // KubeRay's, so that the two never work at once.
    lease: ray_kit::KUBERAY_LEASE,
    rival: Some(ray_kit::KUBERAY),
    install: ray_api::crd::how_to_install,
};

/// Reads the command line and the environment, and runs the controller that `adjust` gives until it is stopped.
pub fn run(adjust: fn(ClusterController) -> ClusterController) -> ExitCode {
    match settings::load() {
        Ok((flags, settings)) => {
            daemon::run_with_handle(&IDENTITY, &flags, adjust(ClusterController::new(settings)), unserved::warn)
        }
        Err(problem) => daemon::refuse(&IDENTITY, &problem),
    }
}

/// The decisions for RayClusters.
pub struct ClusterController {
    /// What the flags, the configuration file and the environment ask for.
    pub settings: Settings,
    /// The hash function behind `upgradeStrategy: Recreate`.
    pub digest: fn(Value) -> Fingerprint,
}

impl ClusterController {
    /// A controller with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings, digest: Fingerprint::of }
    }
}

impl Controller for ClusterController {
    type Primary = Cluster;
    type Status = ClusterStatus;

    fn watches(&self) -> Vec<Watch> {
        let mut watches = vec![
            Watch::of::<Pod>(),
            Watch::of::<HeadService>(),
            Watch::of::<PeerService>(),
            Watch::of::<ServeService>(),
            Watch::of::<Ingress>(),
            Watch::of::<Account>(),
            Watch::of::<Role>(),
            Watch::of::<Binding>(),
            Watch::of::<Job>(),
        ];
        match self.settings.scheduler {
            Some(Scheduler::Volcano) => watches.push(Watch::of::<VolcanoGroup>()),
            Some(Scheduler::Plugins) => watches.push(Watch::of::<PluginsGroup>()),
            _ => {}
        }
        if !self.settings.ingress_on_openshift {
            watches.push(Watch::if_installed::<Route>());
        }
        watches.extend(unserved::watches(&self.settings));
        watches
    }

    fn map_to_primaries(&self, _: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        let named = changed.label.as_ref().and_then(|name| cache.named::<Cluster>(&changed.namespace, name));
        let owners = changed.owners.iter().filter_map(|owner| cache.get::<Cluster>(owner));
        named.into_iter().chain(owners).map(|cluster| cluster.meta.uid.clone()).collect()
    }

    fn is_urgent(&self, cluster: &Object<Cluster>, source: Source, changed: &Meta, cache: &Cache) -> bool {
        let pod = cache.get::<Pod>(&changed.uid).filter(|pod| !pod.meta.is_terminating());
        source == Pod::SOURCE && ray_api::pod::is_urgent(pod.map(|pod| &pod.state), cluster.is_ready)
    }

    fn plan(&self, cluster: &Object<Cluster>, cache: &Cache, context: &mut Context) -> Plan<ClusterStatus> {
        plan::plan(self, cluster, cache, context)
    }

    fn finalize_status(
        &self,
        cluster: &Object<Cluster>,
        planned: ClusterStatus,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<ClusterStatus> {
        plan::status::finalize_status(&self.settings, cluster, planned, failures, now)
    }

    fn status_can_be_deferred(&self, cluster: &Object<Cluster>, status: &ClusterStatus) -> bool {
        // A RayService waits for HeadPodReady, and its workers are unready until it has acted on that.
        let is_for_service = cluster.labels.get(keys::ORIGIN_KIND).is_some_and(|kind| kind == "RayService");
        !is_for_service && plan::status::status_can_be_deferred(&cluster.status.unpack(), status)
    }

    fn startup_blocker(&self, cache: &Cache) -> Option<String> {
        unserved::startup_blocker(cache)
    }

    fn other_gauges(&self, cache: &Cache) -> Vec<Gauge> {
        unserved::gauges(cache)
    }

    fn gauges(&self, cluster: &Object<Cluster>, _: &Cache, _: Timestamp) -> Vec<Gauge> {
        if self.settings.cluster_metrics { gauges::of(cluster) } else { Vec::new() }
    }
}
