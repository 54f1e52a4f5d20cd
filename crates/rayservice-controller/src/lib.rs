//! Runs the Ray Serve applications of each RayService on a RayCluster, and moves them to a new one with no downtime.
//!
//! Start at `plan/mod.rs`.

mod cluster_config;
mod gauges;
mod model;
mod plan;
pub mod settings;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use jiff::Timestamp;
use model::{Cluster, Gateway, Pod, RayService, Route, Service};
use ray_api::service::RayServiceStatus;
use ray_kit::cluster::ClusterService;
use reconcile_kit::daemon::{self, Daemon, Identity};
use reconcile_kit::{Cache, Context, Controller, Failure, Gauge, Meta, Object, Plan, Source, Uid, Watch};
use settings::Settings;

const IDENTITY: Identity = Identity {
    name: "rayservice-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "rayservice-controller",
    lease: "rayfleet-rayservice-controller",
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
    daemon.run(ServiceController { settings }, None::<ServiceController>, async |_, _| {})
}

/// The decisions for RayServices.
#[derive(Default)]
pub struct ServiceController {
    /// What the flags and the environment ask for.
    pub settings: Settings,
}

impl Controller for ServiceController {
    type Primary = RayService;
    type Status = RayServiceStatus;

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::of::<Cluster>(),
            Watch::of::<Pod>(),
            Watch::of::<ClusterService>(),
            Watch::of::<Service>(),
            Watch::best_effort::<Gateway>(),
            Watch::best_effort::<Route>(),
        ]
    }

    fn map_to_primaries(&self, _: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        // What a cluster controls concerns that cluster's RayService.
        let cluster = changed.controller.as_ref().and_then(|owner| cache.get::<Cluster>(owner));
        cluster.and_then(|cluster| cluster.meta.controller.clone()).into_iter().collect()
    }

    fn plan(&self, service: &Object<RayService>, cache: &Cache, context: &mut Context) -> Plan<RayServiceStatus> {
        plan::plan(&self.settings, service, cache, context)
    }

    fn finalize_status(
        &self,
        service: &Object<RayService>,
        planned: RayServiceStatus,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<RayServiceStatus> {
        plan::finalize_status(service, planned, failures, now)
    }

    fn gauges(&self, service: &Object<RayService>, _: &Cache, _: Timestamp) -> Vec<Gauge> {
        if self.settings.service_metrics { gauges::of(service) } else { Vec::new() }
    }
}
