//! What applies to all clusters: flags, the configuration file and the environment, under KubeRay's names.

mod command_line;
mod config_file;
mod environment;

use clap::Parser;
use ray_api::StringMap;
use ray_api::limits::Limits;
use ray_api::pod::{Container, EnvVar};
pub use ray_kit::gates::Gates;
pub use ray_kit::scheduler::Scheduler;
use reconcile_kit::daemon::Flags;

/// The settings that plans depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `--feature-gates`.
    pub gates: Gates,
    /// `--batch-scheduler`.
    pub scheduler: Option<Scheduler>,
    /// `--enable-metrics`.
    pub cluster_metrics: bool,
    /// `--ignore-rayjobs-and-rayservices`.
    pub ignore_jobs_and_services: bool,
    /// `--rayjobs-are-served`.
    pub jobs_are_served: bool,
    /// `--rayservices-are-served`.
    pub services_are_served: bool,
    /// How large an object may be.
    pub limits: Limits,
    /// What the configuration file adds to every pod.
    pub additions: Additions,
    /// `CLUSTER_DOMAIN`.
    pub cluster_domain: String,
    /// `RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV`.
    pub resync_seconds: u32,
    /// `ENABLE_INIT_CONTAINER_INJECTION`.
    pub inject_init_container: bool,
    /// `ENABLE_PROBES_INJECTION`.
    pub inject_probes: bool,
    /// `ENABLE_GCS_FT_REDIS_CLEANUP`.
    pub clean_redis: bool,
    /// `ENABLE_RANDOM_POD_DELETE`.
    pub delete_despite_autoscaler: bool,
    /// `ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE`.
    pub head_cluster_ip: bool,
    /// `USE_INGRESS_ON_OPENSHIFT`.
    pub ingress_on_openshift: bool,
    /// `ENABLE_LOGIN_SHELL`.
    pub login_shell: bool,
    /// `ENABLE_DETERMINISTIC_HEAD_POD_NAME`.
    pub fixed_head_name: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            gates: Gates::default(),
            scheduler: None,
            cluster_metrics: false,
            ignore_jobs_and_services: false,
            jobs_are_served: false,
            services_are_served: false,
            limits: Limits::default(),
            additions: Additions::default(),
            cluster_domain: "cluster.local".into(),
            resync_seconds: 300,
            inject_init_container: true,
            inject_probes: true,
            clean_redis: true,
            delete_despite_autoscaler: false,
            head_cluster_ip: false,
            ingress_on_openshift: false,
            login_shell: false,
            fixed_head_name: false,
        }
    }
}

/// What the configuration file adds to every pod.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    /// The last containers of each head.
    pub head_sidecars: Vec<Container>,
    /// The last containers of each worker.
    pub worker_sidecars: Vec<Container>,
    /// Variables for each Ray container that lacks them.
    pub env: Vec<EnvVar>,
    /// Labels for each pod that lacks them.
    pub labels: StringMap,
    /// Annotations for each pod that lacks them.
    pub annotations: StringMap,
}

/// Reads this process's arguments and environment. A mistake in the arguments ends it.
pub(crate) fn load() -> Result<(Flags, Settings), String> {
    let mut arguments = command_line::Arguments::parse();
    let mut additions = Additions::default();
    if let Some(path) = arguments.config.take().filter(|path| !path.is_empty()) {
        let text = std::fs::read_to_string(&path).map_err(|error| error.to_string());
        let applied = text.and_then(|text| config_file::apply(&text, &mut arguments));
        additions = applied.map_err(|problem| format!("--config {path}: {problem}"))?;
    }
    let mut settings = Settings {
        gates: Gates::parse(&arguments.feature_gates)?,
        scheduler: Scheduler::choose(&arguments.batch_scheduler, arguments.enable_batch_scheduler)?,
        cluster_metrics: arguments.enable_metrics,
        ignore_jobs_and_services: arguments.ignore_rayjobs_and_rayservices,
        jobs_are_served: arguments.rayjobs_are_served,
        services_are_served: arguments.rayservices_are_served,
        limits: arguments.limits,
        additions,
        ..Settings::default()
    };
    environment::apply(|name| std::env::var(name).ok(), &mut settings)?;
    Ok((arguments.flags, settings))
}
