//! Keeps the RayClusters of each RayClusterReplicaSet, and judges each cluster as a whole.
//!
//! Start at `reconcile.rs`.

mod assess;
mod compat;
mod deadlock;
mod disruption;
mod drain;
mod gauges;
mod kueue_labels;
pub mod model;
mod ownership;
mod reconcile;
mod removal;
mod repair;
mod revision_label;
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
use model::{Budget, Cluster, LocalQueue, Node, Pod, ReplicaSet, Workload};
use ray_api::limits::Limits;
use ray_api::pod;
use ray_api::replica_set::FullStatus;
use reconcile_kit::daemon::{self, Flags, Handle, Identity};
use reconcile_kit::runtime::Runtime;
use reconcile_kit::{Cache, Context, Controller, Failure, Gauge, Meta, Object, Plan, Projection, Source, Uid, Watch};

const IDENTITY: Identity = Identity {
    name: "replicaset-controller",
    version: env!("CARGO_PKG_VERSION"),
    reporter: "raycluster-replicaset-controller",
    lease: "rayfleet-replicaset-controller",
    rival: None,
    install: ray_api::crd::how_to_install,
};

/// It exists only in a pod.
const OWN_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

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
    let mut namespaces_without_finalizers = flags.watch_namespace.clone();
    namespaces_without_finalizers.extend(std::fs::read_to_string(OWN_NAMESPACE_FILE));
    let controller = ReplicaSetController { limits, namespaces_without_finalizers, ..ReplicaSetController::default() };
    daemon::run_with_handle(&IDENTITY, &flags, controller, scrape_model_servers)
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
    /// The namespaces that hold this controller or its Roles. It could not remove a finalizer while one of them is
    /// being deleted, so it sets none there.
    pub namespaces_without_finalizers: Vec<String>,
}

impl Controller for ReplicaSetController {
    type Primary = ReplicaSet;
    type Status = FullStatus;

    fn watches(&self) -> Vec<Watch> {
        vec![
            Watch::of::<Cluster>(),
            Watch::of::<Pod>(),
            Watch::if_permitted::<Budget>(),
            Watch::if_permitted::<Node>().cluster_scoped(),
            Watch::best_effort::<Workload>(),
            Watch::best_effort::<LocalQueue>(),
        ]
    }

    fn map_to_primaries(&self, source: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        if source == Node::SOURCE {
            return disruption::concerned_by_node(changed, cache);
        }
        if source == Budget::SOURCE {
            let cluster = cache.named::<Cluster>(&changed.namespace, &changed.name);
            return cluster.and_then(|cluster| cluster.meta.controller.clone()).into_iter().collect();
        }
        if source == Workload::SOURCE {
            let cluster = changed.controller.as_ref().and_then(|owner| cache.get::<Cluster>(owner));
            return cluster.and_then(|cluster| cluster.meta.controller.clone()).into_iter().collect();
        }
        let sets_where = |concerns: &dyn Fn(&ReplicaSet) -> bool| {
            let sets = cache.within::<ReplicaSet>(&changed.namespace);
            sets.filter(|set| concerns(set)).map(|set| set.meta.uid.clone()).collect()
        };
        match (&changed.controller, &changed.label) {
            (None, _) if source == Cluster::SOURCE => match cache.get::<Cluster>(&changed.uid) {
                Some(orphan) => sets_where(&|set| set.selects(orphan) || set.finalizers.has_ours()),
                None => Vec::new(),
            },
            (Some(owner), Some(name)) => match cache.get::<Cluster>(owner) {
                Some(cluster) => cluster.meta.controller.iter().cloned().collect(),
                None => sets_where(&|set| set.could_have_named(name)),
            },
            _ => Vec::new(),
        }
    }

    fn is_urgent(&self, set: &Object<ReplicaSet>, source: Source, changed: &Meta, cache: &Cache) -> bool {
        if source == Pod::SOURCE {
            let pod = cache.get::<Pod>(&changed.uid).filter(|pod| !pod.meta.is_terminating());
            // The pods of a cluster that is starting, or has been deleted, are no loss.
            let cluster = changed.controller.as_ref().and_then(|owner| cache.get::<Cluster>(owner));
            let has_been_up = cluster.is_some_and(|cluster| cluster.provisioned == Some(true));
            return pod::is_urgent(pod.map(|pod| &pod.state), has_been_up && set.status.ready_replicas > 0);
        }
        cache.get::<Cluster>(&changed.uid).is_some_and(|cluster| cluster.operator_error.is_some())
    }

    fn plan(&self, set: &Object<ReplicaSet>, cache: &Cache, context: &mut Context) -> Plan<FullStatus> {
        reconcile::reconcile(self, set, cache, context)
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

    fn gauges(&self, set: &Object<ReplicaSet>, cache: &Cache, now: Timestamp) -> Vec<Gauge> {
        gauges::of(set, cache, &self.scrapes.borrow(), now)
    }
}
