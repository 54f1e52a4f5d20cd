//! Commands with which Ray and the model server never both run.

use super::Warning;
use crate::keys::{OVERWRITE_COMMAND, RAY_START_VARIABLE};
use crate::pod::{ACCELERATORS, Container, is_gpu};
use crate::script::{self, Expansion, Script};
use crate::start_params::{self, Reader};
use crate::validate::{CheckedCluster, CheckedGroup};

/// A model server that runs before Ray has started, or in place of it.
pub(super) fn server_without_ray(cluster: &CheckedCluster<'_>, group: &CheckedGroup<'_>) -> Option<Warning> {
    let script = Script::of(&group.ray);
    let mistake = if has_only_entrypoint_arguments(&group.ray) {
        "are arguments for the image's entrypoint, which either gives way to `ray start` or starts no Ray"
    } else if cluster.keeps_command(group) && script.serves_before_ray() {
        "runs the model server before anything has started Ray"
    } else if !cluster.keeps_command(group) && script.ends_only_with_server() {
        "`ray start` is appended to it, so Ray starts only once the model server has ended"
    } else {
        return None;
    };
    let problem = format!(
        "{mistake}; set the annotation {OVERWRITE_COMMAND}: \"true\" on the pod template, and run a bash script that \
         begins with eval \"${{{RAY_START_VARIABLE}/ --block/}}\" and then starts the server"
    );
    Some(Warning { reason: "ServerBeforeRay", field: script_field(group), problem })
}

/// Arguments such as `--model X` or `X --port 8000`, for an image whose entrypoint is the model server.
fn has_only_entrypoint_arguments(ray: &Container) -> bool {
    let is_server_image = ray.image.contains("vllm-openai");
    let Some(first) = ray.args.first() else { return false };
    let is_model_name = first.contains('/') && !first.starts_with(['/', '.']) && !first.contains(' ');
    ray.command.is_empty()
        && (first.starts_with("--model") || is_server_image && (first.starts_with('-') || is_model_name))
}

/// A `ray start --block` in the foreground, with the model server after it.
pub(super) fn ray_blocks_server(cluster: &CheckedCluster<'_>, group: &CheckedGroup<'_>) -> Option<Warning> {
    if !cluster.keeps_command(group) || !Script::of(&group.ray).blocks_before_server() {
        return None;
    }
    let problem = format!(
        "starts Ray with --block, which never returns, so the model server after it never starts; remove the flag, as \
         in eval \"${{{RAY_START_VARIABLE}/ --block/}}\", since block: \"false\" in rayStartParams does not remove it"
    );
    Some(Warning { reason: "RayBlocksServer", field: script_field(group), problem })
}

/// The shell splits a variable's value into words, and does not interpret the quotes or variables in it.
pub(super) fn start_command_without_eval(group: &CheckedGroup<'_>) -> Option<Warning> {
    let effect = match Script::of(&group.ray).start_variable_without_eval()? {
        Expansion::Quoted => "its whole value is taken for a program's name".to_owned(),
        Expansion::Bare => {
            let param = param_that_needs_a_shell(group)?;
            format!("the quotes or variables in its flag --{param} reach Ray as they are written")
        }
    };
    let problem = format!(
        "runs ${RAY_START_VARIABLE} without eval, so {effect}, and Ray does not start; write eval \
         \"${RAY_START_VARIABLE}\""
    );
    Some(Warning { reason: "StartCommandNeedsEval", field: script_field(group), problem })
}

fn param_that_needs_a_shell<'a>(group: &'a CheckedGroup<'_>) -> Option<&'a str> {
    let needs_a_shell = |value: &str| {
        // The kubelet itself expands $(VARIABLE).
        let word = start_params::spell(value, Reader::WordSplitting).replace("$(", "");
        // The quotes of plain JSON are meant for Ray.
        let is_json = start_params::plain_json(value).is_some();
        word.contains('$') || !is_json && word.contains(['"', '\''])
    };
    if let Some((name, _)) = group.spec.params.iter().find(|(_, value)| needs_a_shell(value)) {
        return Some(name);
    }
    // raycluster-controller passes these as quoted JSON.
    let is_custom = |name: String| name != "cpu" && name != "memory" && !is_gpu(&name);
    let has_custom_resource = group.spec.resources.keys().map(|name| name.to_lowercase()).any(is_custom);
    let has_accelerator = ACCELERATORS.iter().any(|(name, _)| group.ray.resources.limit(name).is_some());
    (has_custom_resource || has_accelerator).then_some("resources")
}

/// The field that holds the script: `args` after `bash -c` or with no command, and otherwise `command`.
fn script_field(group: &CheckedGroup<'_>) -> String {
    let is_in_args = script::after_shell(&group.ray.command).is_empty();
    format!("{}.template.spec.containers[0].{}", group.path, if is_in_args { "args" } else { "command" })
}
