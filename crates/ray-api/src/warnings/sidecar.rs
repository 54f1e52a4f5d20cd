//! A pod whose first container is not the one that was meant to run Ray.

use super::{Warning, command};
use crate::pod::{Container, is_gpu};
use crate::validate::CheckedGroup;

const RAY_CONTAINER_NAMES: [&str; 6] = ["ray", "ray-head", "ray-worker", "ray-node", "head", "worker"];
/// Words in the names of images that can run Ray.
const RAY_IMAGE_WORDS: [&str; 4] = ["ray", "rayproject", "vllm", "sglang"];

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
    let mut image_words = container.image.split(|c: char| !c.is_ascii_alphanumeric());
    RAY_CONTAINER_NAMES.contains(&container.name.as_str())
        || image_words.any(|word| RAY_IMAGE_WORDS.contains(&word))
        || container.resources.limits.keys().any(|resource| is_gpu(resource))
        || command::mentions_ray_start(container)
}
