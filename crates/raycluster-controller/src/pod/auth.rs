//! Token authentication.

use ray_api::cluster::{AuthMode, AuthOptions, ClusterSpec};
use ray_api::names;
use ray_api::pod::{Container, EnvVar, VolumeMount};
use serde_json::json;

use super::volumes::{at, mount};
use super::{Node, autoscaler, env, wait_for_head};

pub(super) const MODE: &str = ray_api::keys::AUTH_MODE_VARIABLE;
pub(super) const TOKEN: &str = "RAY_AUTH_TOKEN";

/// The name of the Secret that has to be made for the cluster called `name`, if any.
pub(crate) fn generated_secret(name: &str, spec: &ClusterSpec) -> Option<String> {
    let auth = spec.auth_options.as_ref()?;
    let needed = auth.mode != Some(AuthMode::Disabled) && auth.secret_name.is_empty() && !auth.kubernetes_tokens;
    needed.then(|| names::clip(name))
}

impl Node<'_> {
    pub(super) fn require_token(&mut self) {
        let spec = self.of.cluster.spec;
        let Some(auth) = spec.auth_options.as_ref().filter(|auth| auth.mode == Some(AuthMode::Token)) else { return };
        let secret = generated_secret(&self.of.meta.name, spec).unwrap_or_else(|| auth.secret_name.clone());
        let (mut inits, mut others) =
            (std::mem::take(&mut self.pod.spec.init_containers), std::mem::take(&mut self.pod.spec.containers));
        let waiter = inits.iter_mut().filter(|init| init.name == wait_for_head::NAME);
        let autoscaler = others.iter_mut().filter(|other| other.name == autoscaler::NAME);
        for container in std::iter::once(&mut self.ray).chain(waiter).chain(autoscaler) {
            authenticate(auth, &secret, &mut self.pod.spec, container);
        }
        (self.pod.spec.init_containers, self.pod.spec.containers) = (inits, others);
    }
}

fn authenticate(auth: &AuthOptions, secret: &str, pod: &mut ray_api::pod::PodSpec, container: &mut Container) {
    let credential = if auth.kubernetes_tokens {
        let place = VolumeMount { read_only: true, ..at("ray-token", "/var/run/secrets/ray.io/serviceaccount") };
        mount(pod, container, place, "projected", json!({"sources": [{"serviceAccountToken": {"path": "token"}}]}));
        EnvVar::new("RAY_ENABLE_K8S_TOKEN_AUTH", "true")
    } else {
        EnvVar::from_source(TOKEN, json!({"secretKeyRef": {"name": secret, "key": "auth_token"}}))
    };
    env::default(container, [EnvVar::new(MODE, "token"), credential]);
}
