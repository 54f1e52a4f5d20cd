//! GCS fault tolerance with Redis: what Ray's pods need for it, and the Job that cleans up afterwards.

use ray_api::cluster::Credential;
use ray_api::pod::{Container, EnvVar, Resources};
use ray_api::{keys, names};
use ray_kit::auth::TOKEN_VARIABLE;
use reconcile_kit::{NewObject, Projection};
use serde_json::json;

use super::{Blueprint, Node, env, map};
use crate::observed::Job;

/// How long a deletion waits for the cleanup by default, and the Job runs at most.
pub(crate) const CLEANUP_SECONDS: i64 = 300;
/// A failed Job stays this long, for its log.
const KEEP_SECONDS: i64 = 3600;

impl Node<'_> {
    pub(super) fn connect_to_redis(&mut self) {
        let cluster = &self.of.cluster;
        if !cluster.is_fault_tolerant() {
            return;
        }
        if !self.is_head() {
            // Long enough for a new head to start.
            return env::default(&mut self.ray, [EnvVar::new("RAY_gcs_rpc_server_reconnect_timeout_s", "600")]);
        }
        let options = cluster.spec.gcs_fault_tolerance_options.as_deref();
        let chosen = [
            options.map(|options| &options.external_storage_namespace),
            cluster.annotations.get(keys::STORAGE_NAMESPACE),
        ];
        let namespace = chosen.into_iter().flatten().map(String::as_str).find(|name| !name.is_empty());
        let namespace = namespace.unwrap_or(&self.of.meta.uid);
        self.pod.metadata.annotations.insert(keys::STORAGE_NAMESPACE.into(), namespace.into());
        env::default(&mut self.ray, [EnvVar::new("RAY_external_storage_namespace", namespace)]);

        let Some(options) = options else {
            let password = self.params.get("redis-password").map(|password| EnvVar::new("REDIS_PASSWORD", password));
            return env::default(&mut self.ray, password);
        };
        self.ray.env.push(EnvVar::new("RAY_REDIS_ADDRESS", &options.redis_address));
        for (param, name, credential) in [
            ("redis-username", "REDIS_USERNAME", &options.redis_username),
            ("redis-password", "REDIS_PASSWORD", &options.redis_password),
        ] {
            if let Some(Credential { value, value_from }) = credential.clone() {
                self.ray.env.push(EnvVar { value_from, ..EnvVar::new(name, value) });
                self.params.insert(param.into(), format!("${name}"));
            }
        }
    }
}

impl Blueprint<'_> {
    /// The Job that removes the cluster's keys. A foreground deletion collects all that the cluster owns, so the Job
    /// has no owner, and uses neither the generated ServiceAccount nor the generated Secret.
    pub(crate) fn cleanup_job(&self) -> NewObject {
        let head = &self.cluster.head;
        let mut pod = self.ray_pod(head);
        pod.metadata.labels.insert(keys::NODE_TYPE.into(), "redis-cleanup".into());
        pod.spec.restart_policy = "Never".into();
        pod.spec.service_account_name.clone_from(&head.rest.spec.service_account_name);
        pod.spec.containers.truncate(1);
        for ray in &mut pod.spec.containers {
            ray.env.retain(|variable| ![keys::AUTH_MODE_VARIABLE, TOKEN_VARIABLE].contains(&variable.name.as_str()));
            ray.env.extend([
                EnvVar::new("RAY_redis_db_connect_retries", "120"),
                EnvVar::new("RAY_redis_db_connect_wait_milliseconds", "500"),
            ]);
            // A hook is written for a running Ray.
            ray.other.remove("lifecycle");
            *ray = Container {
                command: self.shell(),
                args: vec![format!("python - <<'END'\n{}END\n", include_str!("clean_redis.py"))],
                resources: Resources::guaranteed("200m", "256Mi"),
                liveness_probe: None,
                readiness_probe: None,
                startup_probe: None,
                ..std::mem::take(ray)
            };
        }
        let (labels, annotations) = (pod.metadata.labels, pod.metadata.annotations);
        let spec = json!({
            "backoffLimit": 0,
            "activeDeadlineSeconds": CLEANUP_SECONDS,
            "ttlSecondsAfterFinished": KEEP_SECONDS,
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": pod.spec},
        });
        let job = NewObject::new(Job::SOURCE, names::cleanup_job(&self.meta.name), labels, json!({"spec": spec}));
        NewObject { owned: false, annotations: map([(keys::CLUSTER_UID, &self.meta.uid)]), ..job }
    }
}
