//! Checks on a RayJob.

use super::embedded::{embedded_cluster, short_name};
use super::{Invalid, not_negative, refuse_if};
use crate::StringMap;
use crate::cluster::ClusterSpec;
use crate::job::{DeletionPolicy, DeletionRule, DeletionStrategy, JobSpec, MAX_JOB_NAME, SubmissionMode};
use crate::limits::{self, Limits, MAX_TEMPLATE_BYTES};
use crate::version::RayVersion;

const CLUSTER: &str = "spec.rayClusterSpec";
const STRATEGY: &str = "spec.deletionStrategy";
/// Linux takes 128 KiB for one argument, and the submitter's script is one.
const MAX_SCRIPT_INPUT_BYTES: usize = 60_000;

/// Checks that a RayJob's name can start the names of its cluster and that cluster's Services.
pub fn job_name(name: &str) -> Result<(), Invalid> {
    short_name(name, MAX_JOB_NAME)
}

/// Checks a RayJob's spec. Its cluster gets its labels and annotations.
pub fn job(spec: &JobSpec, labels: &StringMap, annotations: &StringMap, limits: Limits) -> Result<(), Invalid> {
    let cluster = cluster_source(spec, labels, annotations, limits)?;
    submission(spec, cluster.as_ref())?;
    mode(spec, cluster.as_ref())?;
    not_negative(spec.backoff_limit, "spec.backoffLimit")?;
    not_negative(spec.submitter_backoff_limit(), "spec.submitterConfig.backoffLimit")?;
    for (field, seconds) in [
        ("spec.activeDeadlineSeconds", spec.active_deadline_seconds),
        ("spec.preRunningDeadlineSeconds", spec.pre_running_deadline_seconds),
    ] {
        refuse_if(seconds.is_some_and(|seconds| seconds < 1), field, "must be 1 or more; remove it to allow any time")?;
    }
    cleanup(spec, cluster.as_ref())
}

/// Gives the spec of the job's own cluster, if it has one.
fn cluster_source(
    spec: &JobSpec,
    labels: &StringMap,
    annotations: &StringMap,
    limits: Limits,
) -> Result<Option<ClusterSpec>, Invalid> {
    if let Some(name) = spec.selected_cluster() {
        refuse_if(name.is_empty(), "spec.clusterSelector", "names no cluster; give its name under ray.io/cluster")?;
        let shared = "cannot be used with clusterSelector, as the cluster is not the job's own; remove one of the two";
        refuse_if(spec.suspend, "spec.suspend", shared)?;
        refuse_if(spec.backoff_limit > 0, "spec.backoffLimit", shared)?;
        refuse_if(spec.submission_mode == SubmissionMode::Sidecar, "spec.submissionMode", shared)?;
        return Ok(None);
    }
    let Some(shared) = &spec.ray_cluster_spec else {
        return Err(Invalid::new(CLUSTER, "is missing; give it, or name a cluster in spec.clusterSelector"));
    };
    limits::size(CLUSTER, shared.text().len(), MAX_TEMPLATE_BYTES)?;
    embedded_cluster(shared, CLUSTER, "RayJob", labels, annotations, limits).map(Some)
}

fn submission(spec: &JobSpec, cluster: Option<&ClusterSpec>) -> Result<(), Invalid> {
    let has_script = matches!(spec.submission_mode, SubmissionMode::K8sJob | SubmissionMode::Sidecar);
    let most = if has_script { MAX_SCRIPT_INPUT_BYTES } else { MAX_TEMPLATE_BYTES };
    limits::size("spec.runtimeEnvYAML", spec.runtime_env_yaml.len(), most)?;
    limits::size("spec.entrypoint", spec.entrypoint.len(), most)?;
    refuse_if(spec.job_id.contains('/'), "spec.jobId", "is part of a URL's path in Ray's API; remove the slash")?;
    let runtime_env = spec.runtime_env();
    let runtime_env =
        runtime_env.map_err(|error| Invalid::new("spec.runtimeEnvYAML", format!("is not YAML: {error}")))?;
    refuse_if(
        runtime_env.is_some_and(|env| !env.is_object()),
        "spec.runtimeEnvYAML",
        "is not a map; write fields such as `pip:` and `env_vars:`",
    )?;
    refuse_if(
        spec.resources().is_err(),
        "spec.entrypointResources",
        "is not a JSON object of numbers; write it as '{\"NPU\": 1}'",
    )?;
    let is_too_old =
        |cluster: &ClusterSpec| RayVersion::parse(&cluster.ray_version).is_some_and(|it| it < RayVersion(2, 6, 0));
    refuse_if(
        has_script && !spec.metadata.is_empty() && cluster.is_some_and(is_too_old),
        "spec.metadata",
        "needs Ray 2.6.0 or later; remove it, or use HTTPMode",
    )
}

fn mode(spec: &JobSpec, cluster: Option<&ClusterSpec>) -> Result<(), Invalid> {
    match spec.submission_mode {
        SubmissionMode::Interactive => refuse_if(
            spec.backoff_limit > 0,
            "spec.backoffLimit",
            "has no use in InteractiveMode, where only you can submit the job again; remove it",
        ),
        SubmissionMode::Sidecar => {
            let unused = "has no use in SidecarMode; remove it";
            refuse_if(spec.submitter_pod_template.is_some(), "spec.submitterPodTemplate", unused)?;
            refuse_if(spec.submitter_config.is_some(), "spec.submitterConfig", unused)?;
            let head = cluster.and_then(|cluster| cluster.head_group_spec.template.view().ok());
            refuse_if(
                head.is_some_and(|head| !matches!(&*head.spec.restart_policy, "" | "Never")),
                format_args!("{CLUSTER}.headGroupSpec.template.spec.restartPolicy"),
                "would run the job again in SidecarMode; remove it, or set it to Never",
            )
        }
        SubmissionMode::K8sJob => {
            let Some(template) = &spec.submitter_pod_template else { return Ok(()) };
            refuse_if(
                !template.view().is_ok_and(|template| !template.spec.containers.is_empty()),
                "spec.submitterPodTemplate.spec.containers",
                "is empty; add the container that submits the job",
            )
        }
        SubmissionMode::Http => Ok(()),
    }
}

fn cleanup(spec: &JobSpec, cluster: Option<&ClusterSpec>) -> Result<(), Invalid> {
    let ttl = "spec.ttlSecondsAfterFinished";
    not_negative(spec.ttl_seconds_after_finished, ttl)?;
    let needs_shutdown = "needs spec.shutdownAfterJobFinishes; set that to true";
    refuse_if(spec.ttl_seconds_after_finished > 0 && !spec.shutdown_after_job_finishes, ttl, needs_shutdown)?;
    let has_rules = spec.deletion_strategy.as_ref().is_some_and(|strategy| strategy.deletion_rules.is_some());
    refuse_if(spec.suspend && !spec.shutdown_after_job_finishes && !has_rules, "spec.suspend", needs_shutdown)?;
    let Some(strategy) = &spec.deletion_strategy else { return Ok(()) };
    for (field, policy) in policies(spec, strategy)? {
        let touches_cluster = matches!(policy, DeletionPolicy::DeleteWorkers | DeletionPolicy::DeleteCluster);
        refuse_if(
            touches_cluster && cluster.is_none(),
            &field,
            "would change a cluster that is not the job's own; use DeleteSelf",
        )?;
        refuse_if(
            policy == DeletionPolicy::DeleteWorkers
                && cluster.is_some_and(|cluster| cluster.enable_in_tree_autoscaling),
            &field,
            "cannot be used with Ray's autoscaler, which removes idle workers itself; use another policy",
        )?;
    }
    Ok(())
}

/// Checks the strategy's form, and gives each policy with its field.
fn policies(spec: &JobSpec, strategy: &DeletionStrategy) -> Result<Vec<(String, DeletionPolicy)>, Invalid> {
    if let Some(rules) = &strategy.deletion_rules {
        let field = format!("{STRATEGY}.deletionRules");
        let has_other =
            strategy.on_success.is_some() || strategy.on_failure.is_some() || spec.shutdown_after_job_finishes;
        refuse_if(has_other, &field, "excludes onSuccess, onFailure and shutdownAfterJobFinishes; remove those")?;
        refuse_if(rules.is_empty(), &field, "is empty; add a rule, or remove deletionStrategy")?;
        let mut policies = Vec::new();
        for (index, checked) in rules.iter().enumerate() {
            rule(checked, &rules[..index], &format!("{field}[{index}]"))?;
            policies.push((format!("{field}[{index}].policy"), checked.policy));
        }
        return Ok(policies);
    }
    let mut policies = Vec::new();
    for (name, given) in [("onSuccess", strategy.on_success), ("onFailure", strategy.on_failure)] {
        let field = format!("{STRATEGY}.{name}.policy");
        let Some(policy) = given.and_then(|given| given.policy) else {
            return Err(Invalid::new(field, "is missing; give both onSuccess and onFailure, or use deletionRules"));
        };
        let contradicts = policy == DeletionPolicy::DeleteNone && spec.shutdown_after_job_finishes;
        refuse_if(contradicts, &field, "contradicts spec.shutdownAfterJobFinishes; remove that")?;
        policies.push((field, policy));
    }
    Ok(policies)
}

fn rule(rule: &DeletionRule, earlier: &[DeletionRule], field: &str) -> Result<(), Invalid> {
    let condition = &rule.condition;
    refuse_if(
        condition.job_status.is_some() == condition.job_deployment_status.is_some(),
        format_args!("{field}.condition"),
        "needs exactly one of jobStatus and jobDeploymentStatus",
    )?;
    not_negative(condition.ttl_seconds, format_args!("{field}.condition.ttlSeconds"))?;
    let end = |rule: &DeletionRule| (rule.condition.job_status, rule.condition.job_deployment_status);
    for other in earlier.iter().filter(|other| end(other) == end(rule)) {
        refuse_if(other.policy == rule.policy, field, "repeats an earlier rule's policy and condition; remove one")?;
        let (lesser, greater) = if other.policy < rule.policy { (other, rule) } else { (rule, other) };
        refuse_if(
            lesser.policy != DeletionPolicy::DeleteNone && lesser.condition.ttl_seconds > greater.condition.ttl_seconds,
            format_args!("{field}.condition.ttlSeconds"),
            "is out of order; let the workers go no later than the cluster, and that no later than the RayJob",
        )?;
    }
    Ok(())
}
