//! What must hold once nothing more happens: the spec is reached, nothing is left over, and every status is true.

use crate::api::Api;
use crate::bounds::is_whole;
use crate::maintenance;
use crate::mischief::STRANGER;
use crate::object::{Kind, Object};
use crate::user::{self, SERVING_LABEL};

macro_rules! require {
    ($object:expr, $condition:expr) => {
        if !$condition {
            let object: &Object = &$object;
            return Err(format!(
                "at rest, not {} for {}: {}",
                stringify!($condition),
                object.name(),
                object.status.text
            ));
        }
    };
}

pub fn check(api: &Api) -> Result<(), String> {
    let fleet = user::fleet(api);
    let ours = |kind| api.all(kind).filter(|object| object.owner() != Some(STRANGER));
    let (replicas, workers, has_failed) = (fleet.replicas(), user::workers(&fleet), fleet.holds("RolloutFailed"));
    let totals = [Kind::Cluster, Kind::Pod, Kind::Service].map(|kind| ours(kind).count());
    require!(fleet, totals == [replicas, replicas * (1 + workers), replicas]);
    require!(fleet, ours(Kind::Budget).count() == if maintenance::replaces_first(&fleet) { replicas } else { 0 });
    require!(fleet, !fleet.holds("ClustersOutgoing"));

    for object in [Kind::Fleet, Kind::Set, Kind::Cluster].into_iter().flat_map(ours) {
        require!(object, object.count("observedGeneration") as i64 == object.meta.generation);
        let troubles = ["ReplicaFailure", "InvalidSpec", "ClustersBroken", "ClustersTerminating", "ClustersDraining"];
        require!(object, !object.is_deleted() && !troubles.iter().any(|condition| object.holds(condition)));
    }
    let counts = |object: &Object| {
        ["replicas", "readyReplicas", "availableReplicas", "terminatingReplicas"].map(|it| object.count(it))
    };
    require!(fleet, counts(&fleet) == [replicas, replicas, replicas, 0]);
    require!(fleet, fleet.count("updatedReplicas") == if has_failed { 0 } else { replicas });
    require!(fleet, fleet.holds("Available") && fleet.holds("ClustersReady") && !fleet.holds("Reconciling"));
    require!(fleet, fleet.holds("Stalled") == has_failed && fleet.holds("Progressing") != has_failed);
    for set in ours(Kind::Set) {
        let size = api.children(Kind::Cluster, set).count();
        require!(set, set.spec.value()["replacementLimits"].is_null());
        require!(set, set.meta.finalizers.is_empty() != (size > 0 && maintenance::replaces_first(&fleet)));
        require!(set, set.is_owned_by(&fleet) && size == set.replicas() && counts(set) == [size, size, size, 0]);
    }
    for cluster in ours(Kind::Cluster) {
        require!(
            cluster,
            is_whole(api, cluster) && !cluster.is_draining() && (cluster.image() == fleet.image()) != has_failed
        );
        let (status, head) =
            (cluster.status.value(), api.children(Kind::Pod, cluster).find(|pod| pod.is_head()).unwrap());
        require!(
            cluster,
            status["state"] == "ready" && cluster.holds("Ready") && status["head"]["podName"] == head.name()
        );
        require!(cluster, cluster.count("readyWorkerReplicas") == workers);
        require!(head, head.meta.labels.contains_key(SERVING_LABEL) == fleet.spec.value()["serving"].is_object());
    }
    Ok(())
}
