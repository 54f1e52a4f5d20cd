//! Bounds far above real use, which keep a mistyped number from flooding the API server. Flags can raise them.

use crate::cluster::ClusterSpec;
use crate::validate::Invalid;

/// The default of `--max-replicas`. A ReplicaSet's status has a record of each cluster, and must fit one object.
pub const MAX_REPLICAS: u32 = 2000;
/// The default of `--max-pods-per-cluster`.
pub const MAX_PODS: u32 = 10_000;
/// The default of `--max-worker-groups`, and the most that our CRDs admit.
pub const MAX_GROUPS: u32 = 256;

/// Checks the `replicas` of a fleet or a ReplicaSet.
pub fn replicas(replicas: i32, most: u32) -> Result<(), Invalid> {
    within(replicas.into(), most, ("spec.replicas", "clusters"), "--max-replicas")
}

/// Checks the size of a cluster.
pub fn cluster(spec: &ClusterSpec, most_pods: u32, most_groups: u32) -> Result<(), Invalid> {
    let (groups, field) = (&spec.worker_group_specs, "spec.workerGroupSpecs");
    within(i64::try_from(groups.len()).unwrap_or(i64::MAX), most_groups, (field, "groups"), "--max-worker-groups")?;
    let pods = groups.iter().map(|group| i64::from(group.size().desired) * i64::from(group.size().hosts));
    within(pods.fold(1, i64::saturating_add), most_pods, (field, "pods"), "--max-pods-per-cluster")
}

fn within(count: i64, most: u32, (field, unit): (&str, &str), flag: &str) -> Result<(), Invalid> {
    if count <= most.into() {
        return Ok(());
    }
    Err(Invalid::new(
        field,
        format!("asks for {count} {unit}, and the limit is {most}; lower it, or raise the controller's {flag}"),
    ))
}
