//! Token authentication.

use ray_api::cluster::AuthMode;
use ray_api::keys::AUTH_MODE_VARIABLE;
use ray_api::pod::{Container, EnvVar, VolumeMount};
use ray_kit::auth::{token_secret, variables};
use serde_json::json;

use super::volumes::{at, mount};
use super::{Node, autoscaler, env, wait_for_head};

impl Node<'_> {
    pub(super) fn require_token(&mut self) {
        let spec = self.of.cluster.spec;
        if spec.auth_options.as_ref().is_none_or(|auth| auth.mode != Some(AuthMode::Token)) {
            return;
        }
        let secret = token_secret(&self.of.meta.name, spec);
        let (mut inits, mut others) =
            (std::mem::take(&mut self.pod.spec.init_containers), std::mem::take(&mut self.pod.spec.containers));
        let waiter = inits.iter_mut().filter(|init| init.name == wait_for_head::NAME);
        let autoscaler = others.iter_mut().filter(|other| other.name == autoscaler::NAME);
        for container in std::iter::once(&mut self.ray).chain(waiter).chain(autoscaler) {
            authenticate(secret.as_deref(), &mut self.pod.spec, container);
        }
        (self.pod.spec.init_containers, self.pod.spec.containers) = (inits, others);
    }
}

/// With no Secret, the token is that of the pod's ServiceAccount.
fn authenticate(secret: Option<&str>, pod: &mut ray_api::pod::PodSpec, container: &mut Container) {
    if let Some(secret) = secret {
        return env::default(container, variables(secret));
    }
    let place = VolumeMount { read_only: true, ..at("ray-token", "/var/run/secrets/ray.io/serviceaccount") };
    mount(pod, container, place, "projected", json!({"sources": [{"serviceAccountToken": {"path": "token"}}]}));
    env::default(
        container,
        [EnvVar::new(AUTH_MODE_VARIABLE, "token"), EnvVar::new("RAY_ENABLE_K8S_TOKEN_AUTH", "true")],
    );
}
