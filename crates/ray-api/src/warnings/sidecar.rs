//! A pod whose first container is not the one that was meant to run Ray.

use super::Warning;
use crate::pod::{Container, is_gpu};
use crate::script::Script;
use crate::validate::CheckedGroup;

const RAY_CONTAINER_NAMES: [&str; 4] = ["ray", "ray-head", "ray-worker", "ray-node"];
/// The last part of the names of images that can run Ray.
const RAY_IMAGES: [&str; 7] = ["ray", "ray-ml", "ray-llm", "vllm", "vllm-openai", "vllm-ray", "sglang"];

pub(super) fn listed_first(group: &CheckedGroup<'_>) -> Option<Warning> {
    if looks_like_ray(&group.ray) {
        return None;
    }
    let meant = group.rest.spec.containers.iter().find(|container| looks_like_ray(container))?;
    Some(Warning {
        reason: "SidecarListedFirst",
        field: format!("{}.template.spec.containers[0]", group.path),
        problem: format!(
            "Ray runs in the first container, which is {}, but {} looks like the Ray container; list that one first",
            group.ray.name, meant.name
        ),
    })
}

fn looks_like_ray(container: &Container) -> bool {
    if RAY_CONTAINER_NAMES.contains(&container.name.as_str()) || Script::of(container).starts_ray() {
        return true;
    }
    let image = container.image.rsplit('/').next().and_then(|name| name.split([':', '@']).next());
    let could_run_ray = image.is_some_and(|image| RAY_IMAGES.contains(&image))
        || container.resources.limits.keys().any(|resource| is_gpu(resource));
    // One with a command of its own is doing something else, such as serving the model beside Ray.
    could_run_ray && container.command.is_empty()
}
