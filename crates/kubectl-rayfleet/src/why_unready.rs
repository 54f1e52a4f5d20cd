//! Why one of a fleet's clusters does not serve.

use ray_api::cluster::PROVISIONED;
use ray_api::conditions::Cause;
use ray_api::ready::{Member, Needs, TERMINATING};
use ray_api::serving::{ENGINE_NOT_ANSWERING, ENGINE_STALLED, TOKEN_CHECK_REJECTED};
use ray_api::{RayCluster, keys};

use crate::api::{annotation, name};
use crate::objects::{Objects, ReplicaSet};

pub(crate) const DRAINING: &str = "Draining";

pub(crate) fn of_cluster(objects: &Objects, set: &ReplicaSet, cluster: &RayCluster) -> Option<Cause> {
    let has = |key| annotation(&cluster.metadata, key);
    if cluster.metadata.deletion_timestamp.is_some() {
        return Some(Cause::new(TERMINATING, "it is being deleted"));
    }
    if let Some(since) = has(keys::DRAINING_SINCE) {
        return Some(Cause::new(DRAINING, format!("it has been finishing its requests since {since}")));
    }
    if cluster.spec.suspend {
        let gave_way = |other| Cause::new("GaveWay", format!("it is suspended, so that {other} can be scheduled"));
        return Some(has(keys::GAVE_WAY_TO).map_or_else(|| Cause::new("Suspended", "it is suspended"), gave_way));
    }
    let pods: Vec<_> = objects.pods_of(cluster).map(|pod| (pod, pod.role(), pod.state())).collect();
    let members = pods.iter().map(|(pod, role, state)| Member {
        name: name(&pod.metadata),
        role,
        state,
        terminating: pod.metadata.deletion_timestamp.is_some(),
    });
    let status = cluster.status.clone().unwrap_or_default();
    let provisioned = status.conditions.iter().any(|it| it.type_ == PROVISIONED && it.status == "True");
    match Needs::to_serve(&cluster.spec, provisioned).cluster(&members.collect::<Vec<_>>()) {
        Ok(_) => of_model_server(set, cluster),
        Err(cause) => Some(status.complaint().unwrap_or(cause)),
    }
}

fn of_model_server(set: &ReplicaSet, cluster: &RayCluster) -> Option<Cause> {
    let (serving, uid) = (&set.status.serving, cluster.metadata.uid.as_ref()?);
    let port = serving.port?;
    let Some(engine) = serving.engines.get(uid) else {
        let lead = format!("cluster {}: ", name(&cluster.metadata));
        let reasons = [ENGINE_NOT_ANSWERING, TOKEN_CHECK_REJECTED];
        let mut told = set.status.conditions.iter().filter(|it| reasons.contains(&it.reason.as_str()));
        let told = told.find_map(|it| Some(Cause::new(&it.reason, it.message.strip_prefix(&lead)?)));
        let message = format!("its model server has not answered on port {port}");
        return told.or(Some(Cause::new(ENGINE_NOT_ANSWERING, message)));
    };
    if let Some(details) = serving.details.get(uid).filter(|details| !details.failure_reason.is_empty()) {
        let message = format!("its model server has failed: {}", details.failure_message);
        return Some(Cause::new(&details.failure_reason, message));
    }
    engine.stalled_at.map(|_| Cause::new(ENGINE_STALLED, "its model server has had requests, and counted no token"))
}
