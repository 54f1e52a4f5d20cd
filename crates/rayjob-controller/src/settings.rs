//! What applies to all jobs: flags and the environment, under KubeRay's names.

use clap::Parser;
use ray_api::limits::Limits;
use ray_kit::environment::Environment;
use ray_kit::flags::OwnerFlags;
use ray_kit::gates::Gates;
use ray_kit::scheduler::Scheduler;
use reconcile_kit::daemon::{Flags, Route};

const ENVIRONMENT_HELP: &str = "\
Environment, with defaults:
  CLUSTER_DOMAIN=cluster.local                  The DNS suffix of Services
  ENABLE_LOGIN_SHELL=false                      The submitter runs under a login shell
  DELETE_RAYJOB_CR_AFTER_JOB_FINISHES=false     shutdownAfterJobFinishes deletes the RayJob too
  RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS=300       How long Ray may fail to answer before a job fails
  RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS=300
                                                How long a submitter may outlast its job";

/// Runs RayJobs, and with the feature gate RayCronJob that kind too.
#[derive(Parser)]
#[command(name = "rayjob-controller", version, args_override_self = true, after_help = ENVIRONMENT_HELP)]
struct Arguments {
    #[command(flatten)]
    flags: OwnerFlags,
    /// The same as raycluster-controller has: volcano, yunikorn, kai-scheduler or scheduler-plugins
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    batch_scheduler: String,
}

/// The settings that plans depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `--feature-gates`.
    pub gates: Gates,
    /// `--batch-scheduler`.
    pub scheduler: Option<Scheduler>,
    /// `--use-kubernetes-proxy`.
    pub route: Route,
    /// `--enable-metrics`.
    pub job_metrics: bool,
    /// How large a cluster may be.
    pub limits: Limits,
    /// `CLUSTER_DOMAIN`.
    pub cluster_domain: String,
    /// `ENABLE_LOGIN_SHELL`.
    pub login_shell: bool,
    /// `DELETE_RAYJOB_CR_AFTER_JOB_FINISHES`.
    pub shutdown_deletes_job: bool,
    /// `RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS`.
    pub silence_seconds: u32,
    /// `RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS`.
    pub submitter_grace_seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            gates: Gates::default(),
            scheduler: None,
            route: Route::Direct,
            job_metrics: false,
            limits: Limits::default(),
            cluster_domain: "cluster.local".into(),
            login_shell: false,
            shutdown_deletes_job: false,
            silence_seconds: 300,
            submitter_grace_seconds: 300,
        }
    }
}

/// Reads this process's arguments and environment. A mistake in the arguments ends it.
pub(crate) fn load() -> Result<(Flags, Settings), String> {
    let Arguments { flags, batch_scheduler } = Arguments::parse();
    let mut settings = Settings {
        gates: Gates::parse(&flags.feature_gates)?,
        scheduler: Scheduler::choose(&batch_scheduler, false)?,
        route: flags.route(),
        job_metrics: flags.enable_metrics,
        limits: flags.limits,
        ..Settings::default()
    };
    let environment = Environment(|name: &str| std::env::var(name).ok());
    environment.text("CLUSTER_DOMAIN", &mut settings.cluster_domain);
    environment.switch("ENABLE_LOGIN_SHELL", &mut settings.login_shell)?;
    environment.switch("DELETE_RAYJOB_CR_AFTER_JOB_FINISHES", &mut settings.shutdown_deletes_job)?;
    environment.seconds("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", &mut settings.silence_seconds)?;
    environment
        .seconds("RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS", &mut settings.submitter_grace_seconds)?;
    if settings.silence_seconds == 0 {
        return Err("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS is 0, so one lost call would fail a job; raise it".into());
    }
    Ok((flags.daemon, settings))
}
