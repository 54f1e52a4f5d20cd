//! KubeRay's three series for each service, on which existing dashboards rest.

use ray_api::service::{READY, UPGRADE_IN_PROGRESS};
use reconcile_kit::conditions::holds;
use reconcile_kit::{Gauge, Object};

use crate::model::RayService;

pub(crate) fn of(service: &Object<RayService>) -> Vec<Gauge> {
    let gauge = |name, help, condition: Option<&str>| {
        let mut labels = vec![("uid", service.meta.uid.to_string())];
        labels.extend(condition.map(|kind| ("condition", holds(&service.status.conditions, kind).to_string())));
        Gauge { name, help, labels, value: 1.0 }
    };
    vec![
        gauge("kuberay_service_info", "Each RayService.", None),
        gauge("kuberay_service_condition_ready", "Whether each RayService is ready.", Some(READY)),
        gauge(
            "kuberay_service_condition_upgrade_in_progress",
            "Whether each RayService is upgrading.",
            Some(UPGRADE_IN_PROGRESS),
        ),
    ]
}
