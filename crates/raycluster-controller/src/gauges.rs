//! KubeRay's three series for each cluster, on which existing dashboards rest.

use ray_api::cluster::PROVISIONED;
use ray_api::keys;
use reconcile_kit::{Gauge, Object, conditions};

use crate::observed::Cluster;

pub(crate) fn of(cluster: &Object<Cluster>) -> Vec<Gauge> {
    let gauge = |name, help, label: Option<(&'static str, String)>, value| {
        let labels = std::iter::once(("uid", cluster.meta.uid.to_string())).chain(label).collect();
        Gauge { name, help, labels, value }
    };
    let owner = cluster.labels.get(keys::ORIGIN_KIND).map_or("None", String::as_str);
    let status = cluster.status.unpack();
    let provisioned = conditions::holding(&status.conditions, PROVISIONED);
    let mut gauges = vec![
        gauge(
            "kuberay_cluster_info",
            "Each cluster, and the kind that made it.",
            Some(("owner_kind", owner.into())),
            1.0,
        ),
        gauge(
            "kuberay_cluster_condition_provisioned",
            "Whether all of a cluster's pods have been ready at once.",
            Some(("condition", provisioned.is_some().to_string())),
            1.0,
        ),
    ];
    gauges.extend(provisioned.map(|condition| {
        let seconds = condition.last_transition_time.0.duration_since(cluster.meta.created).as_secs_f64();
        gauge("kuberay_cluster_provisioned_duration_seconds", "From a cluster's creation to then.", None, seconds)
    }));
    gauges
}
