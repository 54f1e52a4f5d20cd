//! Ray's autoscaler, which runs beside the head.

use ray_api::cluster::AutoscalerVersion;
use ray_api::names;
use ray_api::pod::{Container, EnvVar, Resources};
use serde_json::json;

use super::volumes::{at, mount};
use super::{Blueprint, Node, env};

pub(super) const NAME: &str = "autoscaler";
const COMMAND: &str =
    "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)";
const LOGS: &str = "/tmp/ray";

impl Blueprint<'_> {
    /// The ServiceAccount that the head's template names.
    pub(crate) fn own_account(&self) -> Option<&str> {
        Some(self.cluster.head.rest.spec.service_account_name.as_str()).filter(|name| !name.is_empty())
    }

    /// The ServiceAccount under which the autoscaler runs.
    pub(crate) fn autoscaler_account(&self) -> String {
        self.own_account().map_or_else(|| names::clip(&self.meta.name), Into::into)
    }
}

impl Node<'_> {
    pub(super) fn add_autoscaler(&mut self) {
        let spec = self.of.cluster.spec;
        if !spec.enable_in_tree_autoscaling {
            return;
        }
        let v2 = spec.autoscaler_version().map(|version| version == AutoscalerVersion::V2);
        // v2 takes a pod's name for one Ray node's, so a node must not come back in the same pod.
        if v2 == Some(true) {
            self.pod.spec.restart_policy = "Never".into();
        }
        if !self.is_head() {
            return;
        }
        self.ray.env.extend(v2.map(|v2| EnvVar::new("RAY_enable_autoscaler_v2", v2.to_string())));
        self.pod.spec.service_account_name = self.of.autoscaler_account();

        let options = spec.autoscaler_options.as_deref().cloned().unwrap_or_default();
        let or = |own: Vec<String>, default| if own.is_empty() { default } else { own };
        let own_env = [
            EnvVar::from_field("RAY_HEAD_POD_NAME", "metadata.name"),
            EnvVar::new("KUBERAY_CRD_VER", "v1"),
            EnvVar::new("KUBERAY_GEN_AUTOSCALER_START_CMD", COMMAND),
        ];
        let mut autoscaler = Container {
            name: NAME.into(),
            image: options.image.unwrap_or_else(|| self.ray.image.clone()),
            image_pull_policy: options.image_pull_policy.unwrap_or_else(|| "IfNotPresent".into()),
            command: or(options.command, self.of.shell()),
            args: or(options.args, vec![COMMAND.into()]),
            env: env::cluster_identity().into_iter().chain(own_env).chain(options.env).collect(),
            env_from: options.env_from,
            resources: options.resources.unwrap_or_else(|| Resources::guaranteed("500m", "512Mi")),
            volume_mounts: options.volume_mounts,
            security_context: options.security_context,
            ..Container::default()
        };
        // The two must share this folder, so whatever the user has mounted there serves both.
        mount(&mut self.pod.spec, &mut self.ray, at("ray-logs", LOGS), "emptyDir", json!({}));
        if !autoscaler.volume_mounts.iter().any(|own| own.mount_path == LOGS) {
            autoscaler
                .volume_mounts
                .extend(self.ray.volume_mounts.iter().find(|logs| logs.mount_path == LOGS).cloned());
        }
        self.pod.spec.containers.push(autoscaler);
    }
}
