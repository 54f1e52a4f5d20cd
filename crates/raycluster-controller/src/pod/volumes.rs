//! The volumes that Ray needs.

use ray_api::pod::{Container, PodSpec, Volume, VolumeMount};
use serde_json::{Value, json};

use super::Node;

impl Node<'_> {
    /// Ray's object store lives in /dev/shm, of which a container has only 64 MiB.
    pub(super) fn add_shared_memory(&mut self) {
        if self.params.contains_key("plasma-directory") {
            return;
        }
        let resources = &self.ray.resources;
        let mut source = json!({"medium": "Memory"});
        if let Some(size) = resources.limits.get("memory").or(resources.requests.get("memory")) {
            source["sizeLimit"] = json!(size);
        }
        mount(&mut self.pod.spec, &mut self.ray, at("shared-mem", "/dev/shm"), "emptyDir", source);
    }
}

pub(super) fn at(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..VolumeMount::default() }
}

/// Mounts a volume, unless something is mounted there. A volume of that name is used if the pod has one.
pub(super) fn mount(pod: &mut PodSpec, container: &mut Container, mount: VolumeMount, kind: &str, source: Value) {
    if container.volume_mounts.iter().any(|other| other.mount_path == mount.mount_path) {
        return;
    }
    if !pod.volumes.iter().any(|volume| volume.name == mount.name) {
        pod.volumes.push(Volume { name: mount.name.clone(), source: [(kind.into(), source)].into_iter().collect() });
    }
    container.volume_mounts.push(mount);
}
