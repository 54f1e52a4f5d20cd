//! Checks on the settings for Ray's autoscaler.

use super::{CheckedCluster, Invalid, not_negative, refuse_if};
use crate::cluster::AutoscalerVersion;
use crate::version::RayVersion;

const V2_SWITCH: &str = "RAY_enable_autoscaler_v2";

pub(super) fn check(cluster: &CheckedCluster<'_>) -> Result<(), Invalid> {
    let spec = cluster.spec;
    let version = spec.autoscaler_version();
    let switch = cluster.head.ray.variable(V2_SWITCH);
    let switched_on = switch.is_some_and(|switch| matches!(switch.value.as_str(), "1" | "true"));
    let v2 = version == Some(AutoscalerVersion::V2) || switched_on;
    let needs_v2 = "needs autoscaler v2; set spec.autoscalerOptions.version to v2, or remove it";

    for (group, checked) in cluster.worker_groups() {
        let path = checked.path;
        not_negative(group.idle_timeout_seconds.unwrap_or(0), format_args!("{path}.idleTimeoutSeconds"))?;
        refuse_if(group.idle_timeout_seconds.is_some() && !v2, format_args!("{path}.idleTimeoutSeconds"), needs_v2)?;
        refuse_if(group.priority != 0 && !v2, format_args!("{path}.priority"), needs_v2)?;
        refuse_if(
            group.priority != 0 && !spec.ray_at_least(RayVersion(2, 56, 0)),
            format_args!("{path}.priority"),
            "needs Ray 2.56.0 or later; set spec.rayVersion, or remove it",
        )?;
        refuse_if(
            group.suspend && spec.enable_in_tree_autoscaling,
            format_args!("{path}.suspend"),
            "cannot be combined with enableInTreeAutoscaling; set the group's maxReplicas to 0 instead",
        )?;
    }
    if let Some(options) = &spec.autoscaler_options {
        not_negative(options.idle_timeout_seconds.unwrap_or(0), "spec.autoscalerOptions.idleTimeoutSeconds")?;
        refuse_if(
            options.env.iter().any(|variable| variable.name == "KUBERAY_GEN_AUTOSCALER_START_CMD"),
            "spec.autoscalerOptions.env[KUBERAY_GEN_AUTOSCALER_START_CMD]",
            "is set by the controller; remove it",
        )?;
    }
    let switch_path = cluster.head.env_path(V2_SWITCH);
    if !spec.enable_in_tree_autoscaling {
        return refuse_if(
            switched_on,
            switch_path,
            "needs the autoscaler; set spec.enableInTreeAutoscaling, or remove it",
        );
    }
    refuse_if(switch.is_some() && version.is_some(), switch_path, "repeats spec.autoscalerOptions.version; remove it")?;
    for group in cluster.groups() {
        refuse_if(
            version == Some(AutoscalerVersion::V2) && !matches!(group.rest.spec.restart_policy.as_str(), "" | "Never"),
            format_args!("{}.template.spec.restartPolicy", group.path),
            "must be Never under autoscaler v2; set it so, or remove it",
        )?;
    }
    Ok(())
}
