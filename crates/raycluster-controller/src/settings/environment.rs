//! KubeRay's environment switches.

use ray_kit::environment::Environment;

use super::Settings;

pub(super) const HELP: &str = "\
Environment, with defaults:
  CLUSTER_DOMAIN=cluster.local                The DNS suffix of Services
  ENABLE_INIT_CONTAINER_INJECTION=true        Workers wait for their head
  ENABLE_PROBES_INJECTION=true                Ray containers get the probes that they lack
  ENABLE_GCS_FT_REDIS_CLEANUP=true            A deleted cluster's keys are removed from Redis
  ENABLE_RANDOM_POD_DELETE=false              Surplus workers go even under Ray's autoscaler
  ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE=false    The head Service is not headless
  ENABLE_LOGIN_SHELL=false                    Ray starts under a login shell
  ENABLE_DETERMINISTIC_HEAD_POD_NAME=false    A head pod is called CLUSTER-head
  USE_INGRESS_ON_OPENSHIFT=false              enableIngress makes an Ingress on OpenShift too
  RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV=300  How often each cluster is looked at unprompted";

pub(super) fn apply(read: impl Fn(&str) -> Option<String>, settings: &mut Settings) -> Result<(), String> {
    let environment = Environment(read);
    let mut webhooks = false;
    for (name, switch) in [
        ("ENABLE_INIT_CONTAINER_INJECTION", &mut settings.inject_init_container),
        ("ENABLE_PROBES_INJECTION", &mut settings.inject_probes),
        ("ENABLE_GCS_FT_REDIS_CLEANUP", &mut settings.clean_redis),
        ("ENABLE_RANDOM_POD_DELETE", &mut settings.delete_despite_autoscaler),
        ("ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE", &mut settings.head_cluster_ip),
        ("ENABLE_LOGIN_SHELL", &mut settings.login_shell),
        ("ENABLE_DETERMINISTIC_HEAD_POD_NAME", &mut settings.fixed_head_name),
        ("USE_INGRESS_ON_OPENSHIFT", &mut settings.ingress_on_openshift),
        ("ENABLE_WEBHOOKS", &mut webhooks),
    ] {
        environment.switch(name, switch)?;
    }
    if webhooks {
        return Err("ENABLE_WEBHOOKS is true, but no webhook is served: the CRD and the controller make its checks; \
                    unset it, and delete KubeRay's ValidatingWebhookConfiguration"
            .into());
    }
    environment.text("CLUSTER_DOMAIN", &mut settings.cluster_domain);
    environment.seconds("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", &mut settings.resync_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, String> {
        let mut settings = Settings::default();
        apply(|asked| (asked == name).then(|| value.into()), &mut settings).map(|()| settings)
    }

    #[test]
    fn switches_are_read_in_any_case_and_nonsense_is_refused_by_name() {
        assert!(!with("ENABLE_PROBES_INJECTION", "False").unwrap().inject_probes);
        assert!(with("ENABLE_PROBES_INJECTION", "").unwrap().inject_probes);
        for (name, value) in [("ENABLE_LOGIN_SHELL", "yes"), ("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "5m")] {
            assert!(with(name, value).unwrap_err().starts_with(name));
        }
    }
}
