//! `replace`: asks for one cluster to be replaced, by an annotation on it. With `-o json` it prints that cluster.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use ray_api::{RayCluster, keys};
use serde_json::json;

use crate::api::{Api, annotation, name};
use crate::objects::Objects;
use crate::output::Output;

pub(crate) async fn run(api: &Api, fleet: &str, cluster: &str, cancel: bool, out: &Output) -> Result<()> {
    let fleet = api.fleet(fleet).await?;
    // Our CRD always fills in `repair`.
    ensure!(fleet.spec.repair.is_some(), "replacing a cluster needs rayfleet's CRDs for fleets and ReplicaSets");
    let objects = Objects::of(&fleet, api).await?;
    let clusters: Vec<_> = objects.replica_sets.iter().flat_map(|set| objects.clusters_of(set)).collect();
    let wanted = cluster.rsplit('/').next().unwrap_or(cluster);
    let Some(RayCluster { metadata, .. }) = clusters.iter().find(|it| name(&it.metadata) == wanted) else {
        let names: Vec<_> = clusters.iter().map(|it| name(&it.metadata)).collect();
        bail!("fleet {} has no cluster {wanted:?}; its clusters are [{}]", name(&fleet.metadata), names.join(", "));
    };
    ensure!(metadata.deletion_timestamp.is_none(), "cluster {wanted} has been deleted already");
    let is_on_hold = annotation(metadata, keys::HOLD).is_some();
    ensure!(cancel || !is_on_hold, "cluster {wanted} is on hold; remove its annotation {} first", keys::HOLD);
    let is_requested = annotation(metadata, keys::REPLACE).is_some();
    ensure!(
        !cancel || is_requested,
        "nobody has asked for cluster {wanted} to be replaced; a cordon ends by an uncordon"
    );

    let has_surge = fleet.spec.strategy.bounds(fleet.spec.replicas()).is_ok_and(|bounds| bounds.surge > 0);
    let outcome = if cancel {
        "stays, unless its replacement is ready already"
    } else if has_surge {
        "is to be replaced"
    } else {
        "is to be replaced, and goes before its replacement starts, as the fleet has no surge"
    };
    let value = if cancel { None } else { Some(format!("{:.0}", Timestamp::now())) };
    let patch = json!({"metadata": {"uid": metadata.uid, "annotations": {keys::REPLACE: value}}});
    out.edited(api.patch::<RayCluster>(wanted, patch).await?, &format!("raycluster.ray.io/{wanted} {outcome}"));
    Ok(())
}
