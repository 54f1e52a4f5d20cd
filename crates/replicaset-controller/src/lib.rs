//! Keeps the RayClusters of each RayClusterReplicaSet, and judges each cluster as a whole.
//!
//! Start at `reconcile.rs`.

mod assess;
mod compat;
mod deadlock;
mod disruption;
mod drain;
pub mod model;
mod ownership;
mod reconcile;
mod repair;
mod room;
mod scale;
pub mod scrape;
mod snapshot;
mod status;
mod stuck;
mod surge;
#[cfg(test)]
mod tests;
mod traffic;
mod unplaced;
mod validate;

use std::cell::RefCell;
use std::process::ExitCode;

use clap::Parser;
use jiff::Timestamp;
use model::{Cluster, Pod, ReplicaSet};
use ray_api::limits::Limits;
use ray_api::replica_set::FullStatus;
use reconcile_kit::daemon::{self, Flags, Handle, Identity};
use reconcile_kit::runtime::Runtime;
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
    daemon::run_with_handle(
        &IDENTITY,
        &flags,
        ReplicaSetController { limits, ..ReplicaSetController::default() },
        scrape_model_servers,
    )
}

async fn scrape_model_servers(runtime: &Runtime<ReplicaSetController>, daemon: &Handle<'_>) {
    scrape::run(runtime, &runtime.controller().scrapes, daemon).await;
}

/// The decisions for RayClusterReplicaSets.
#[derive(Default)]
pub struct ReplicaSetController {
    /// What has been scraped from the model servers. A reconcile only reads it.
    pub scrapes: RefCell<scrape::Scrapes>,
    /// How large an object may be.
    pub limits: Limits,
}

impl Controller for ReplicaSetController {
    type Primary = ReplicaSet;
    type Status = FullStatus;

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Cluster>(), Watch::of::<Pod>()]
    }

    fn map_to_primaries(&self, source: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        let sets_where = |concerns: &dyn Fn(&ReplicaSet) -> bool| {
            let sets = cache.within::<ReplicaSet>(&changed.namespace);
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

    fn plan(&self, set: &Object<ReplicaSet>, cache: &Cache, context: &mut Context) -> Plan<FullStatus> {
        reconcile::reconcile(set, self.limits, &self.scrapes.borrow(), cache, context)
    }

    fn finalize_status(
        &self,
        set: &Object<ReplicaSet>,
        planned: FullStatus,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<FullStatus> {
        status::finalize(set, planned, failures, now)
    }

    fn status_can_be_deferred(&self, set: &Object<ReplicaSet>, status: &FullStatus) -> bool {
        status::can_be_deferred(set, status)
    }
}
