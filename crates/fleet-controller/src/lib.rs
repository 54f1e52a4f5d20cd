//! Rolls out RayClusterFleets, as Kubernetes does Deployments.
//!
//! Start at `reconcile.rs`.

mod compat;
mod copied_annotations;
mod gauges;
mod history;
pub mod model;
mod ownership;
mod reconcile;
mod replica_set_writer;
mod rollout;
mod sizing;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod validate;

use std::process::ExitCode;

use clap::Parser;
use jiff::Timestamp;
use model::{Fleet, ReplicaSet};
use ray_api::fleet::FleetStatus;
use ray_api::limits::Limits;
use reconcile_kit::daemon::{self, Flags, Identity};
use reconcile_kit::hash::Fingerprint;
use reconcile_kit::{Cache, Context, Controller, Failure, Gauge, Meta, Object, Plan, Source, Uid, Watch};
use serde_json::Value;

const IDENTITY: Identity = Identity {
    name: "fleet-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "raycluster-fleet-controller",
    lease: "rayfleet-fleet-controller",
    rival: None,
    install: ray_api::crd::how_to_install,
};

/// Rolls out RayClusterFleets.
#[derive(Parser)]
#[command(name = IDENTITY.name, version, args_override_self = true)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    limits: Limits,
}

/// Reads the command line, and runs `controller` until stopped.
pub fn run(controller: FleetController) -> ExitCode {
    let Arguments { flags, limits } = Arguments::parse();
    daemon::run(&IDENTITY, &flags, FleetController { limits, ..controller })
}

/// The decisions for RayClusterFleets.
pub struct FleetController {
    /// The hash function that names revisions.
    pub digest: fn(Value) -> Fingerprint,
    /// How large an object may be.
    pub limits: Limits,
}

impl Default for FleetController {
    fn default() -> Self {
        Self { digest: Fingerprint::of, limits: Limits::default() }
    }
}

impl Controller for FleetController {
    type Primary = Fleet;
    type Status = FleetStatus;

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<ReplicaSet>()]
    }

    fn map_to_primaries(&self, _: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        ownership::fleets_concerned_by(changed, cache)
    }

    fn is_urgent(&self, fleet: &Object<Fleet>, _: Source, changed: &Meta, cache: &Cache) -> bool {
        let Some(set) = cache.get::<ReplicaSet>(&changed.uid) else { return false };
        let sets = cache.controlled::<ReplicaSet>(&fleet.meta);
        let ready = sets.iter().map(|set| set.status.ready_replicas).fold(0, i32::saturating_add);
        let has_lost_a_cluster = ready < fleet.status.ready_replicas && set.status.ready_replicas < set.desired;
        has_lost_a_cluster || set.has_trouble()
    }

    fn plan(&self, fleet: &Object<Fleet>, cache: &Cache, context: &mut Context) -> Plan<FleetStatus> {
        reconcile::reconcile(fleet, self.limits, self.digest, cache, context)
    }

    fn finalize_status(
        &self,
        fleet: &Object<Fleet>,
        planned: FleetStatus,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<FleetStatus> {
        status::finalize(fleet, planned, failures, now)
    }

    fn status_can_be_deferred(&self, fleet: &Object<Fleet>, status: &FleetStatus) -> bool {
        status::can_be_deferred(&fleet.status, status)
    }

    fn gauges(&self, fleet: &Object<Fleet>, cache: &Cache, now: Timestamp) -> Vec<Gauge> {
        gauges::of(fleet, cache, now)
    }
}
