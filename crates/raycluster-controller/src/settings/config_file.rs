//! KubeRay's `Configuration` file.

use clap::{Parser, ValueEnum};
use ray_api::pod::{Container, EnvVar};
use ray_api::{StringMap, yaml};
use reconcile_kit::daemon::{Flags, LogFormat, namespace};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Additions;
use super::command_line::Arguments;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Configuration {
    api_version: String,
    kind: String,
    metrics_addr: String,
    probe_addr: String,
    enable_leader_election: Option<bool>,
    leader_election_namespace: String,
    watch_namespace: String,
    reconcile_concurrency: u32,
    qps: Option<f64>,
    burst: Option<u32>,
    log_file: String,
    log_file_encoder: String,
    log_stdout_encoder: String,
    batch_scheduler: String,
    enable_batch_scheduler: bool,
    enable_metrics: bool,
    head_sidecar_containers: Vec<Container>,
    worker_sidecar_containers: Vec<Container>,
    default_container_envs: Vec<EnvVar>,
    default_pod_labels: StringMap,
    default_pod_annotations: StringMap,
    #[serde(rename = "useKubernetesProxy")]
    _for_ray_jobs: IgnoredAny,
    #[serde(rename = "deleteRayJobAfterJobFinishes")]
    _also_for_ray_jobs: IgnoredAny,
}

/// Puts the file's settings in place of the flags. As in KubeRay, a field that the file omits takes its default, and
/// not the flag's value.
pub(super) fn apply(text: &str, arguments: &mut Arguments) -> Result<Additions, String> {
    let document = yaml::parse(text).map_err(|error| error.to_string())?;
    let file: Configuration = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
    if (file.api_version.as_str(), file.kind.as_str()) != ("config.ray.io/v1alpha1", "Configuration") {
        return Err("write apiVersion: config.ray.io/v1alpha1 and kind: Configuration".into());
    }
    let default = Arguments::parse_from(["raycluster-controller"]).flags;
    let encoder = |text: &str| LogFormat::from_str(text, false).map_err(|_| "write json or console".to_owned());
    let namespaces = |text: &str| text.split(',').map(namespace).collect();
    let given = &arguments.flags;
    arguments.flags = Flags {
        metrics_addr: field("metricsAddr", &file.metrics_addr, str::parse, default.metrics_addr)?,
        health_probe_bind_address: field("probeAddr", &file.probe_addr, str::parse, default.health_probe_bind_address)?,
        watch_namespace: field("watchNamespace", &file.watch_namespace, namespaces, Vec::new())?,
        reconcile_concurrency: Some(file.reconcile_concurrency)
            .filter(|n| *n > 0)
            .unwrap_or(default.reconcile_concurrency),
        qps: file.qps.unwrap_or(default.qps),
        burst: file.burst.unwrap_or(default.burst),
        enable_leader_election: file.enable_leader_election.unwrap_or(default.enable_leader_election),
        leader_election_namespace: field(
            "leaderElectionNamespace",
            &file.leader_election_namespace,
            namespace,
            String::new(),
        )?,
        log_file_path: Some(file.log_file.into()),
        log_file_encoder: field("logFileEncoder", &file.log_file_encoder, encoder, given.log_file_encoder)?,
        log_stdout_encoder: field("logStdoutEncoder", &file.log_stdout_encoder, encoder, given.log_stdout_encoder)?,
        ..given.clone()
    };
    arguments.batch_scheduler = file.batch_scheduler;
    arguments.enable_batch_scheduler = file.enable_batch_scheduler;
    arguments.enable_metrics = file.enable_metrics;
    Ok(Additions {
        head_sidecars: file.head_sidecar_containers,
        worker_sidecars: file.worker_sidecar_containers,
        env: file.default_container_envs,
        labels: file.default_pod_labels,
        annotations: file.default_pod_annotations,
    })
}

fn field<T>(name: &str, text: &str, read: impl Fn(&str) -> Result<T, String>, default: T) -> Result<T, String> {
    if text.is_empty() { Ok(default) } else { read(text).map_err(|problem| format!("{name}: {problem}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = "apiVersion: config.ray.io/v1alpha1\nkind: Configuration\n";

    fn read(body: &str) -> Result<(Arguments, Additions), String> {
        let flags = ["x", "--qps=5", "--watch-namespace=flag", "--log-stdout-encoder=console", "--zap-devel"];
        let mut arguments = Arguments::parse_from(flags);
        apply(&format!("{HEADER}{body}"), &mut arguments).map(|additions| (arguments, additions))
    }

    #[test]
    fn the_file_supersedes_the_flags_but_for_the_log_format() {
        let (arguments, additions) = read("watchNamespace: a,b\nheadSidecarContainers: [{name: log}]").unwrap();
        assert_eq!(arguments.flags.watch_namespace, ["a", "b"]);
        assert_eq!((arguments.flags.qps, arguments.flags.log_stdout_encoder), (1000.0, LogFormat::Console));
        assert_eq!(additions.head_sidecars[0].name, "log");
    }

    #[test]
    fn a_mistake_is_refused_by_field() {
        for (body, field) in
            [("watchNamespaces: a", "watchNamespaces"), ("burst: many", "burst"), ("probeAddr: x", "probeAddr")]
        {
            assert!(read(body).unwrap_err().contains(field), "{body}");
        }
    }
}
