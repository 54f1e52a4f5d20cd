//! The init container that holds a worker back until its head answers.

use ray_api::pod::{Container, Resources};

use super::Node;

pub(super) const NAME: &str = "wait-gcs-ready";

impl Node<'_> {
    pub(super) fn add_wait_for_head(&mut self) {
        if self.is_head() || !self.of.controller.settings.inject_init_container {
            return;
        }
        // A head that is merely starting makes Ray print a stack trace, so that is hidden for two minutes.
        let script = format!(
            "exec 3>/dev/null\n\
             until ray health-check --address {address} >&3 2>&3; do\n\
             \x20 echo \"No answer from {address} after $SECONDS s.\"\n\
             \x20 if ((SECONDS >= 120)); then exec 3>&1; fi\n\
             \x20 sleep 5\n\
             done\n\
             echo 'The head answers.'\n",
            address = self.head_address()
        );
        let ray = self.ray.clone();
        self.pod.spec.init_containers.push(Container {
            name: NAME.into(),
            image: ray.image,
            image_pull_policy: ray.image_pull_policy,
            command: self.of.shell(),
            args: vec![script],
            env: ray.env,
            env_from: ray.env_from,
            resources: Resources::guaranteed("200m", "256Mi"),
            volume_mounts: ray.volume_mounts,
            security_context: ray.security_context,
            ..Container::default()
        });
    }
}
