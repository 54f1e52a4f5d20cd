//! The flags that rayjob-controller and rayservice-controller share, under KubeRay's names.

use clap::{ArgAction, Args};
use ray_api::limits::Limits;
use reconcile_kit::daemon::{Flags, Route, switch};

/// The flags of a controller that makes RayClusters and calls their dashboards.
#[derive(Args)]
pub struct OwnerFlags {
    /// Those of every controller.
    #[command(flatten)]
    pub daemon: Flags,
    /// KubeRay's feature gates, as Name=true,Name=false
    #[arg(long, value_name = "GATES", default_value = "", hide_default_value = true)]
    pub feature_gates: String,
    /// Call Ray through the API server, for a controller that cannot reach the pods
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    use_kubernetes_proxy: bool,
    /// Serve KubeRay's three series for each object
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub enable_metrics: bool,
    /// How large a cluster may be.
    #[command(flatten)]
    pub limits: Limits,
}

impl OwnerFlags {
    /// How calls reach the pods.
    pub fn route(&self) -> Route {
        if self.use_kubernetes_proxy { Route::ThroughApiServer } else { Route::Direct }
    }
}
