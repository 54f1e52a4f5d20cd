//! Checks on a RayCluster.

use std::collections::HashSet;

use super::checked::{CheckedCluster, CheckedGroup, GroupPath};
use super::{Invalid, autoscaling, fault_tolerance, labels, not_negative, refuse_if};
use crate::cluster::{AuthMode, ClusterSpec, Group, WorkerGroup};
use crate::version::RayVersion;
use crate::{StringMap, keys, names};

/// Checks that a cluster's name can start the names of its Services.
pub fn cluster_name(name: &str) -> Result<(), Invalid> {
    refuse_if(
        name.len() > names::MAX_CLUSTER_NAME || !names::is_dns_1035_label(name),
        "metadata.name",
        "cannot be used in Service names; use at most 53 lower-case letters, digits and dashes, starting with a letter",
    )
}

/// Checks a cluster's spec together with its labels and annotations.
pub fn cluster<'a>(
    spec: &'a ClusterSpec,
    labels: &'a StringMap,
    annotations: &'a StringMap,
) -> Result<CheckedCluster<'a>, Invalid> {
    let head = group(spec.head_group_spec.group(), GroupPath(None))?;
    let mut workers = Vec::new();
    let mut names = HashSet::new();
    for (index, worker) in spec.worker_group_specs.iter().enumerate() {
        let path = GroupPath(Some(index));
        refuse_if(
            !names.insert(&worker.group_name),
            format_args!("{path}.groupName"),
            "is used twice; rename one group",
        )?;
        worker_group(worker, path)?;
        workers.push(group(worker.group(), path)?);
    }
    let origin = labels.get(keys::ORIGIN_KIND).map(String::as_str);
    refuse_if(
        spec.upgrade_strategy.kind.is_some() && matches!(origin, Some("RayJob" | "RayService")),
        "spec.upgradeStrategy.type",
        "cannot be set on a cluster that a RayJob or RayService manages; remove it",
    )?;
    auth(spec)?;
    let checked = CheckedCluster { spec, labels, annotations, head, workers };
    autoscaling::check(&checked)?;
    fault_tolerance::check(&checked)?;
    Ok(checked)
}

fn group(spec: Group<'_>, path: GroupPath) -> Result<CheckedGroup<'_>, Invalid> {
    let mut rest = spec
        .template
        .view()
        .map_err(|error| Invalid::new(format!("{path}.template"), format!("cannot be read: {error}")))?;
    refuse_if(
        rest.spec.containers.is_empty(),
        format_args!("{path}.template.spec.containers"),
        "is empty; add the container that runs Ray",
    )?;
    for param in ["num-cpus", "num-gpus", "memory", "resources"] {
        refuse_if(
            !spec.resources.is_empty() && spec.params.contains_key(param),
            format_args!("{path}.rayStartParams[{param}]"),
            "conflicts with the group's resources; move it there",
        )?;
    }
    refuse_if(
        spec.params.contains_key("labels"),
        format_args!("{path}.rayStartParams[labels]"),
        "is not supported; move them to the group's labels",
    )?;
    labels(spec.labels, format_args!("{path}.labels"))?;
    Ok(CheckedGroup { spec, ray: rest.spec.containers.remove(0), rest, path })
}

fn worker_group(group: &WorkerGroup, path: GroupPath) -> Result<(), Invalid> {
    refuse_if(
        !names::is_label_value(&group.group_name),
        format_args!("{path}.groupName"),
        "is not a valid label value; use at most 63 letters, digits and inner '-', '_' or '.'",
    )?;
    not_negative(group.min_replicas, format_args!("{path}.minReplicas"))?;
    not_negative(group.max_replicas, format_args!("{path}.maxReplicas"))?;
    not_negative(group.num_of_hosts, format_args!("{path}.numOfHosts"))?;
    refuse_if(
        group.min_replicas > group.max_replicas,
        format_args!("{path}.minReplicas"),
        "is greater than maxReplicas; lower it, or raise maxReplicas",
    )
}

fn auth(spec: &ClusterSpec) -> Result<(), Invalid> {
    let Some(auth) = &spec.auth_options else { return Ok(()) };
    let token = auth.mode == Some(AuthMode::Token);
    let too_old = |minor| !spec.ray_at_least(RayVersion(2, minor, 0));
    refuse_if(token && too_old(52), "spec.rayVersion", "must be 2.52.0 or later for token authentication; set it")?;
    if auth.kubernetes_tokens {
        refuse_if(!token, "spec.authOptions.mode", "must be token for enableK8sTokenAuth; set it")?;
        refuse_if(too_old(55), "spec.rayVersion", "must be 2.55.0 or later for enableK8sTokenAuth; set it")?;
        refuse_if(
            !auth.secret_name.is_empty(),
            "spec.authOptions.secretName",
            "has no use with enableK8sTokenAuth; remove it",
        )?;
    }
    Ok(())
}
