//! The model servers that there are to watch.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ray_api::pod::Phase;
use ray_api::serving::TokenCheck;
use ray_api::validate;
use reconcile_kit::{Cache, Uid};

use super::state::Endpoint;
use crate::model::{Cluster, Pod, ReplicaSet, head_of};

/// One model server.
#[derive(Clone)]
pub struct Target {
    /// The ReplicaSet to wake when there is news of it.
    pub replica_set: Uid,
    /// Its head pod's name.
    pub pod: Arc<str>,
    pub(super) namespace: Arc<str>,
    pub(super) cluster: Uid,
    pub(super) address: SocketAddr,
    pub(super) endpoint: Endpoint,
    pub(super) stall_seconds: Option<i32>,
    pub(super) token_check: Option<Arc<TokenCheck>>,
    pub(super) is_draining: bool,
    /// Whether it is draining, and has lost its labels.
    pub(super) is_out_of_service: bool,
    /// Whether the stored status counts it as up.
    pub(super) is_up: bool,
    /// Whether the stored status records a stall.
    pub(super) is_stalled: bool,
}

pub(super) fn all(cache: &Cache) -> Vec<Target> {
    let mut targets = Vec::new();
    for set in cache.all::<ReplicaSet>() {
        let Some(serving) = set.spec.as_ref().ok().and_then(|spec| spec.serving.as_ref()) else { continue };
        let Some(port) = serving.metrics_port.and_then(|port| u16::try_from(port).ok()) else { continue };
        let is_valid = validate::serving(serving).is_ok();
        let token_check = if is_valid { serving.token_check.clone().map(Arc::new) } else { None };
        for cluster in cache.controlled::<Cluster>(&set.meta) {
            let is_draining = cluster.draining_since.is_some();
            if cluster.meta.is_terminating() && !is_draining {
                continue;
            }
            let pods = cache.controlled::<Pod>(&cluster.meta);
            // The address of a pod that has ended may be another's by now.
            let Some(head) = head_of(&pods).filter(|head| head.state.phase == Phase::Running) else { continue };
            let Ok(ip) = head.state.ip.parse::<IpAddr>() else { continue };
            let endpoint = Endpoint::new(head, port.into());
            let stored = set.status.serving.engines.get(&*cluster.meta.uid).filter(|it| it.head == endpoint.head);
            targets.push(Target {
                replica_set: set.meta.uid.clone(),
                pod: head.meta.name.clone(),
                namespace: set.meta.namespace.clone(),
                cluster: cluster.meta.uid.clone(),
                address: SocketAddr::new(ip, port),
                endpoint,
                stall_seconds: serving.stall_seconds,
                token_check: token_check.clone(),
                is_draining,
                is_out_of_service: is_draining && serving.labels.keys().all(|key| head.label(key).is_none()),
                is_up: stored.is_some(),
                is_stalled: stored.is_some_and(|stored| stored.stalled_at.is_some()),
            });
        }
    }
    targets
}
