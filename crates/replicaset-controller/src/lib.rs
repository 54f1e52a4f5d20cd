//! Keeps the RayClusters of each RayClusterReplicaSet, and judges each cluster as a whole.

mod census;
mod drain;
pub mod engine;
mod give_way;
mod health;
mod labels;
pub mod observed;
mod plan;
mod repair;
mod start;
mod status;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::process::ExitCode;

use clap::Parser;
use jiff::Timestamp;
use observed::{Cluster, Pod, Set};
use ray_api::limits::Limits;
use ray_api::replica_set::ReplicaSetStatus;
use reconcile_kit::daemon::{self, Flags, Identity};
use reconcile_kit::{Cache, Context, Controller, Failure, Meta, Object, Plan, Projection, Source, Uid, Watch};

const IDENTITY: Identity = Identity {
    name: "replicaset-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "raycluster-replicaset-controller",
    lease: "rayfleet-replicaset-controller",
    rival: None,
    install: ray_api::crd::how_to_install,
};

/// Keeps the RayClusters of each RayClusterReplicaSet.
#[derive(Parser)]
#[command(name = IDENTITY.name, version, args_override_self = true)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    limits: Limits,
}

/// Reads the command line, and runs until stopped.
pub fn run() -> ExitCode {
    let Arguments { flags, limits } = Arguments::parse();
    daemon::run_with(&IDENTITY, &flags, SetController { limits, ..SetController::default() }, engine::run)
}

/// The decisions for RayClusterReplicaSets.
#[derive(Default)]
pub struct SetController {
    /// What has been scraped from the engines, by their cluster's UID. A plan only reads it.
    pub readings: RefCell<engine::Readings>,
    /// How large an object may be.
    pub limits: Limits,
}

impl Controller for SetController {
    type Primary = Set;
    type Status = ReplicaSetStatus;

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Cluster>(), Watch::of::<Pod>()]
    }

    fn concerned(&self, source: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        let sets_where = |concerns: &dyn Fn(&Set) -> bool| {
            let sets = cache.within::<Set>(&changed.namespace);
            sets.filter(|set| concerns(set)).map(|set| set.meta.uid.clone()).collect()
        };
        match (&changed.controller, &changed.label) {
            (None, _) if source == Cluster::SOURCE => match cache.get::<Cluster>(&changed.uid) {
                Some(orphan) => sets_where(&|set| set.selects(orphan)),
                None => Vec::new(),
            },
            (Some(owner), Some(name)) => match cache.get::<Cluster>(owner) {
                Some(cluster) => cluster.meta.controller.iter().cloned().collect(),
                None => sets_where(&|set| set.could_have_named(name)),
            },
            _ => Vec::new(),
        }
    }

    fn plan(&self, set: &Object<Set>, cache: &Cache, context: &mut Context) -> Plan<ReplicaSetStatus> {
        plan::plan(self, set, cache, context)
    }

    fn conclude(
        &self,
        set: &Object<Set>,
        planned: ReplicaSetStatus,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<ReplicaSetStatus> {
        status::conclude(set, planned, failures, now)
    }

    fn is_interim(&self, set: &Object<Set>, status: &ReplicaSetStatus) -> bool {
        status::is_interim(set, status)
    }
}
