//! The RayClusterFleet, RayClusterReplicaSet, RayCluster, RayJob, RayCronJob and RayService APIs: types, CRDs,
//! validation, names and what "ready" means. Nothing here does I/O.

pub mod annotations;
pub mod cluster;
pub mod conditions;
pub mod crd;
pub mod cron_job;
pub mod disruption;
pub mod fleet;
pub mod footprint;
pub mod identity;
pub mod job;
pub mod keys;
pub mod kueue;
pub mod limits;
pub mod names;
pub mod pod;
pub mod pool;
pub mod quantity;
pub mod ready;
pub mod repair;
pub mod replica_set;
pub mod rollout;
#[cfg(feature = "cron")]
pub mod schedule;
mod script;
pub mod selector;
pub mod service;
pub mod serving;
pub mod shared;
pub mod start_params;
pub mod strategy;
pub mod template;
pub mod validate;
pub mod version;
pub mod warnings;
pub mod yaml;

mod deprecated;
mod embedded_meta;
mod install;
mod invalid;
mod object;

pub use object::{RayCluster, RayClusterFleet, RayClusterReplicaSet, RayCronJob, RayJob, RayService};

/// Labels, annotations and the other string maps of the API.
pub type StringMap = std::collections::BTreeMap<String, String>;

/// For `skip_serializing_if`: the upstream APIs omit zero values.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
