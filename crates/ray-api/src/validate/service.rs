//! Checks on a RayService.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Service;
use serde_json::Value;

use super::embedded::{embedded_cluster, short_name};
use super::{Invalid, not_negative, refuse_if};
use crate::cluster::ClusterSpec;
use crate::limits::{self, Limits};
use crate::service::{self, IncrementalOptions, MAX_SERVICE_NAME, RayServiceSpec, Upgrade};
use crate::{StringMap, names, yaml};

const CLUSTER: &str = "spec.rayClusterConfig";
const SERVE_CONFIG: &str = "spec.serveConfigV2";
const OPTIONS: &str = "spec.upgradeStrategy.clusterUpgradeOptions";
/// Both configs are recorded in a cluster's annotations, which may have 256 KiB in all.
const MAX_CLUSTER_CONFIG_BYTES: usize = 150_000;
const MAX_SERVE_CONFIG_BYTES: usize = 100_000;

/// A spec that passed every check, with its parts parsed.
#[derive(Debug)]
pub struct CheckedService<'a> {
    /// The spec.
    pub spec: &'a RayServiceSpec,
    /// `rayClusterConfig`.
    pub cluster: ClusterSpec,
    /// `serveConfigV2` as a JSON object, which has a list of `applications`.
    pub serve_config: Value,
    /// The strategy, if the spec names one.
    pub upgrade: Option<Upgrade>,
    /// How long the service may take to become ready.
    pub initializing_timeout: Option<SignedDuration>,
}

/// Checks that a RayService's name can start the names of its clusters and their Services.
pub fn service_name(name: &str) -> Result<(), Invalid> {
    short_name(name, MAX_SERVICE_NAME)
}

/// Checks a RayService's spec. Its clusters get its labels and annotations.
pub fn service<'a>(
    spec: &'a RayServiceSpec,
    labels: &StringMap,
    annotations: &StringMap,
    limits: Limits,
) -> Result<CheckedService<'a>, Invalid> {
    let initializing_timeout = service::initializing_timeout(annotations)?;
    limits::size(CLUSTER, spec.ray_cluster_config.text().len(), MAX_CLUSTER_CONFIG_BYTES)?;
    let cluster = embedded_cluster(&spec.ray_cluster_config, CLUSTER, "RayService", labels, annotations, limits)?;
    not_negative(spec.ray_cluster_deletion_delay_seconds.unwrap_or(0), "spec.rayClusterDeletionDelaySeconds")?;
    let upgrade = upgrade(spec, &cluster)?;
    services(spec, &cluster, upgrade.as_ref())?;
    let serve_config = serve_config(&spec.serve_config_v2)?;
    Ok(CheckedService { spec, cluster, serve_config, upgrade, initializing_timeout })
}

fn serve_config(text: &str) -> Result<Value, Invalid> {
    limits::size(SERVE_CONFIG, text.len(), MAX_SERVE_CONFIG_BYTES)?;
    let config = yaml::parse_as_kubectl(text);
    let config = config.map_err(|error| Invalid::new(SERVE_CONFIG, format!("is not YAML: {error}")))?;
    // Aliases can make it larger than its text.
    limits::size(SERVE_CONFIG, config.to_string().len(), MAX_SERVE_CONFIG_BYTES)?;
    let applications = config["applications"].as_array().map_or(&[][..], Vec::as_slice);
    refuse_if(
        applications.is_empty() || !applications.iter().all(Value::is_object),
        SERVE_CONFIG,
        "has no list of applications; write `applications:`, and under it `- import_path: module:app`",
    )?;
    Ok(config)
}

fn upgrade(spec: &RayServiceSpec, cluster: &ClusterSpec) -> Result<Option<Upgrade>, Invalid> {
    let strategy = &spec.upgrade_strategy;
    let upgrade = match strategy.kind.as_deref() {
        None => return Ok(None),
        Some("NewCluster") => Upgrade::NewCluster,
        Some("None") => Upgrade::None,
        Some("NewClusterWithIncrementalUpgrade") => {
            let Some(options) = &strategy.cluster_upgrade_options else {
                let problem = "is missing; give stepSizePercent, intervalSeconds and gatewayClassName";
                return Err(Invalid::new(OPTIONS, problem));
            };
            incremental(options, cluster)?;
            Upgrade::Incremental(options.clone())
        }
        Some(_) => {
            let problem = "is unknown; write NewCluster, NewClusterWithIncrementalUpgrade or None";
            return Err(Invalid::new("spec.upgradeStrategy.type", problem));
        }
    };
    Ok(Some(upgrade))
}

fn incremental(options: &IncrementalOptions, cluster: &ClusterSpec) -> Result<(), Invalid> {
    refuse_if(
        !cluster.enable_in_tree_autoscaling,
        format_args!("{CLUSTER}.enableInTreeAutoscaling"),
        "must be true for an incremental upgrade, as the workers have to follow the capacity; set it",
    )?;
    let (surge, step) = (options.max_surge_percent, options.step_size_percent);
    refuse_if(!(1..=100).contains(&surge), format_args!("{OPTIONS}.maxSurgePercent"), "must be from 1 to 100")?;
    refuse_if(
        !(1..=surge).contains(&step),
        format_args!("{OPTIONS}.stepSizePercent"),
        "must be from 1 to maxSurgePercent",
    )?;
    refuse_if(options.interval_seconds < 1, format_args!("{OPTIONS}.intervalSeconds"), "must be 1 or more")?;
    refuse_if(
        options.gateway_class_name.is_empty(),
        format_args!("{OPTIONS}.gatewayClassName"),
        "is empty; give a name from `kubectl get gatewayclass`",
    )
}

fn services(spec: &RayServiceSpec, cluster: &ClusterSpec, upgrade: Option<&Upgrade>) -> Result<(), Invalid> {
    let head = &cluster.head_group_spec;
    let head_service = head.head_service.as_ref().and_then(|service| service.view().ok()).unwrap_or_default();
    refuse_if(
        head_service.metadata.name.as_ref().is_some_and(|name| !name.is_empty()),
        format_args!("{CLUSTER}.headGroupSpec.headService.metadata.name"),
        "would be shared by two clusters during an upgrade; remove it",
    )?;
    // An incremental upgrade has no use for serveService.
    let given = spec.serve_service.as_ref().filter(|_| !matches!(upgrade, Some(Upgrade::Incremental(_))));
    let serve_service = given.and_then(|service| service.view().ok()).unwrap_or_default();
    refuse_if(
        serve_service.metadata.name.as_ref().is_some_and(|name| !name.is_empty() && !names::is_dns_1035_label(name)),
        "spec.serveService.metadata.name",
        "cannot name a Service; use at most 63 lower-case letters, digits and dashes, starting with a letter",
    )?;

    let ray = head.template.view().ok().and_then(|template| template.spec.containers.into_iter().next());
    let mut port_names: Vec<_> = ray.unwrap_or_default().ports.into_iter().map(|port| port.name).collect();
    let has_default_ports = port_names.is_empty();
    port_names.extend(port_names_of(head_service));
    let has_serve_port = has_default_ports || port_names.iter().any(|name| service::is_serve_port(name));
    refuse_if(
        !has_serve_port && port_names_of(serve_service).is_empty(),
        format_args!("{CLUSTER}.headGroupSpec.template.spec.containers[0].ports"),
        "has no port for Ray Serve; add {name: serve, containerPort: 8000}",
    )
}

fn port_names_of(service: Service) -> Vec<String> {
    let ports = service.spec.and_then(|spec| spec.ports).unwrap_or_default();
    ports.into_iter().map(|port| port.name.unwrap_or_default()).collect()
}
