//! The environment of the Ray container and the init containers.

use ray_api::keys;
use ray_api::pod::{Container, EnvVar};
use ray_kit::OPERATOR;

use super::Node;

impl Node<'_> {
    /// What is pushed follows the user's entries, and so overrides them.
    pub(super) fn set_env(&mut self, ray_start: String) {
        let head = [EnvVar::new("FQ_RAY_IP", self.head_host()), EnvVar::new("RAY_IP", &self.service)];
        let (port, origin) = (self.head_port().to_owned(), self.of.origin());
        let address = if self.is_head() { format!("127.0.0.1:{port}") } else { self.head_address() };
        for init in &mut self.pod.spec.init_containers {
            init.env.extend(head.clone());
        }

        let ray = &mut self.ray;
        default(ray, self.of.controller.settings.additions.env.clone());
        ray.env.extend(cluster_identity());
        ray.env.extend([
            EnvVar::from_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
            from_label("RAY_NODE_TYPE_NAME", keys::GROUP),
            EnvVar::new(keys::RAY_START_VARIABLE, ray_start),
        ]);
        if self.group.spec.is_head {
            let tags = format!("kuberay_version={OPERATOR};kuberay_crd={origin}");
            ray.env.push(EnvVar::new("RAY_USAGE_STATS_EXTRA_TAGS", tags));
        } else {
            ray.env.extend(head);
        }
        default(
            ray,
            [
                EnvVar::new("RAY_PORT", port),
                EnvVar::new("RAY_ADDRESS", address),
                // Ray chooses autoscaler v2 only if it sees this.
                EnvVar::new("RAY_USAGE_STATS_KUBERAY_IN_USE", "1"),
                EnvVar::new("RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1"),
            ],
        );
        if origin == "RayService" {
            let timeouts = [
                ("RAY_timeout_ms_task_wait_for_death_info", "0"),
                ("RAY_gcs_server_request_timeout_seconds", "5"),
                ("RAY_SERVE_KV_TIMEOUT_S", "5"),
            ];
            default(ray, timeouts.map(|(name, value)| EnvVar::new(name, value)));
        }
    }
}

/// Adds the variables that the container lacks.
pub(super) fn default(container: &mut Container, variables: impl IntoIterator<Item = EnvVar>) {
    for variable in variables {
        if container.variable(&variable.name).is_none() {
            container.env.push(variable);
        }
    }
}

pub(super) fn cluster_identity() -> [EnvVar; 2] {
    [from_label("RAY_CLUSTER_NAME", keys::CLUSTER), EnvVar::from_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace")]
}

fn from_label(name: &str, label: &str) -> EnvVar {
    EnvVar::from_field(name, &format!("metadata.labels['{label}']"))
}
