//! What applies to all services: flags and the environment, under KubeRay's names.

use clap::Parser;
use ray_api::limits::Limits;
use ray_kit::environment::Environment;
use ray_kit::flags::OwnerFlags;
use ray_kit::gates::Gates;
use reconcile_kit::daemon::{Flags, Route};

const ENVIRONMENT_HELP: &str = "\
Environment, with defaults:
  ENABLE_ZERO_DOWNTIME=true    A RayService that names no upgradeStrategy has NewCluster. If false, it has None";

/// Runs RayServices.
#[derive(Parser)]
#[command(name = "rayservice-controller", version, args_override_self = true, after_help = ENVIRONMENT_HELP)]
struct Arguments {
    #[command(flatten)]
    flags: OwnerFlags,
}

/// The settings that plans depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `--feature-gates`.
    pub gates: Gates,
    /// `--use-kubernetes-proxy`.
    pub route: Route,
    /// `--enable-metrics`.
    pub service_metrics: bool,
    /// How large a cluster may be.
    pub limits: Limits,
    /// `ENABLE_ZERO_DOWNTIME`.
    pub upgrades_by_default: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let (gates, route, limits) = Default::default();
        Self { gates, route, service_metrics: false, limits, upgrades_by_default: true }
    }
}

/// Reads this process's arguments and environment. A mistake in the arguments ends it.
pub(crate) fn load() -> Result<(Flags, Settings), String> {
    let Arguments { flags } = Arguments::parse();
    let mut settings = Settings {
        gates: Gates::parse(&flags.feature_gates)?,
        route: flags.route(),
        service_metrics: flags.enable_metrics,
        limits: flags.limits,
        ..Settings::default()
    };
    let environment = Environment(|name: &str| std::env::var(name).ok());
    environment.switch("ENABLE_ZERO_DOWNTIME", &mut settings.upgrades_by_default)?;
    Ok((flags.daemon, settings))
}
