//! Checks on the settings for GCS fault tolerance.

use super::{CheckedCluster, Invalid, refuse_if};
use crate::cluster::StorageBackend;
use crate::keys;

pub(super) fn check(cluster: &CheckedCluster<'_>) -> Result<(), Invalid> {
    let head = &cluster.head;
    let refuse_variable = |name, problem| refuse_if(head.ray.variable(name).is_some(), head.env_path(name), problem);
    let refuse_param = |name, problem| {
        refuse_if(head.spec.params.contains_key(name), format_args!("{}.rayStartParams[{name}]", head.path), problem)
    };
    let move_username = "is not supported; use spec.gcsFaultToleranceOptions.redisUsername";
    refuse_param("redis-username", move_username)?;
    refuse_variable("REDIS_USERNAME", move_username)?;
    if !cluster.is_fault_tolerant() {
        return refuse_variable(
            "RAY_REDIS_ADDRESS",
            "needs fault tolerance; use spec.gcsFaultToleranceOptions.redisAddress",
        );
    }

    let Some(options) = &cluster.spec.gcs_fault_tolerance_options else { return Ok(()) };
    let twice = "conflicts with spec.gcsFaultToleranceOptions; keep the setting there alone";
    for key in [keys::FAULT_TOLERANCE, keys::STORAGE_NAMESPACE] {
        let set = cluster.annotations.get(key).is_some_and(|value| !value.is_empty());
        refuse_if(set, format_args!("metadata.annotations[{key}]"), twice)?;
    }
    refuse_param("redis-password", twice)?;
    refuse_variable("REDIS_PASSWORD", twice)?;
    refuse_variable("RAY_REDIS_ADDRESS", twice)?;
    refuse_if(
        options.storage.is_some() && options.backend != Some(StorageBackend::Rocksdb),
        "spec.gcsFaultToleranceOptions.storage",
        "has no use with Redis; remove it",
    )
}
