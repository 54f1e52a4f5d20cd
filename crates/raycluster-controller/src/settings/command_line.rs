//! raycluster-controller's flags.

use clap::{ArgAction, Parser};
use reconcile_kit::daemon::{Flags, switch};

/// Runs the pods and Services of each RayCluster.
#[derive(Debug, Parser)]
#[command(name = "raycluster-controller", version, args_override_self = true, after_help = super::environment::HELP)]
pub(super) struct Arguments {
    #[command(flatten)]
    pub(super) flags: Flags,
    /// A KubeRay Configuration file. It supersedes every flag that it has a field for
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<String>,
    /// KubeRay's feature gates, as Name=true,Name=false
    #[arg(long, value_name = "GATES", default_value = "", hide_default_value = true)]
    pub(super) feature_gates: String,
    /// The scheduler for all pods: volcano, yunikorn, kai-scheduler or scheduler-plugins
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    pub(super) batch_scheduler: String,
    /// The same as --batch-scheduler=volcano
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub(super) enable_batch_scheduler: bool,
    /// Serve KubeRay's three series for each cluster
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub(super) enable_metrics: bool,
    /// Do not look for RayJobs or RayServices that nothing serves
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub(super) ignore_rayjobs_and_rayservices: bool,
    /// Do not look for RayJobs, as rayjob-controller serves them
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub(super) rayjobs_are_served: bool,
    /// Do not look for RayServices, as rayservice-controller serves them
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub(super) rayservices_are_served: bool,
    #[command(flatten)]
    pub(super) limits: ray_api::limits::Limits,
    /// KubeRay's flags that have nothing to act on here
    #[arg(long = "use-kubernetes-proxy", hide = true, num_args = 0..=1, aliases = [
        "forced-cluster-upgrade", "zap-devel", "zap-encoder", "zap-stacktrace-level", "zap-time-encoding",
    ])]
    _inert: Option<Option<String>>,
}
