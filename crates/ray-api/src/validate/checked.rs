//! A RayCluster's spec once it has passed validation.

use std::fmt;

use crate::cluster::{ClusterSpec, Group, StorageBackend, WorkerGroup};
use crate::pod::{Container, PodTemplate};
use crate::{StringMap, keys};

/// A spec that passed every check, with its pod templates parsed.
#[derive(Debug)]
pub struct CheckedCluster<'a> {
    /// The spec.
    pub spec: &'a ClusterSpec,
    /// The cluster's labels.
    pub labels: &'a StringMap,
    /// The cluster's annotations.
    pub annotations: &'a StringMap,
    /// The head group.
    pub head: CheckedGroup<'a>,
    /// The worker groups, in the spec's order.
    pub workers: Vec<CheckedGroup<'a>>,
}

impl<'a> CheckedCluster<'a> {
    /// The head group and then the worker groups.
    pub fn groups(&self) -> impl Iterator<Item = &CheckedGroup<'a>> {
        std::iter::once(&self.head).chain(&self.workers)
    }

    /// Each worker group beside its spec.
    pub fn worker_groups(&self) -> impl Iterator<Item = (&'a WorkerGroup, &CheckedGroup<'a>)> {
        self.spec.worker_group_specs.iter().zip(&self.workers)
    }

    /// Whether a group's Ray container keeps the command that it was given. Otherwise `ray start` is appended to it.
    pub fn keeps_command(&self, group: &CheckedGroup<'_>) -> bool {
        keys::is_true(self.annotations, keys::OVERWRITE_COMMAND)
            || keys::is_true(&group.rest.metadata.annotations, keys::OVERWRITE_COMMAND)
            || group.ray.command.iter().chain(&group.ray.args).any(|word| word.contains("ray start"))
    }

    /// Whether the head may stay unready until its workers have joined, as it does when a probe waits for a model that
    /// spans them. The workers must then be able to reach an unready head.
    pub fn head_may_wait_for_workers(&self) -> bool {
        let can_have_workers = self.spec.worker_group_specs.iter().any(|group| group.size().max_pods() > 0);
        let servers = self.head.rest.spec.containers.iter().filter(|container| container.mentions_model_server());
        can_have_workers && std::iter::once(&self.head.ray).chain(servers).any(Container::probes_more_than_ray)
    }

    /// Whether GCS fault tolerance is on, by options or by annotation.
    pub fn is_fault_tolerant(&self) -> bool {
        self.spec.gcs_fault_tolerance_options.is_some() || keys::is_true(self.annotations, keys::FAULT_TOLERANCE)
    }

    /// Whether that is with Redis.
    pub fn uses_redis(&self) -> bool {
        let backend = self.spec.gcs_fault_tolerance_options.as_ref().and_then(|options| options.backend);
        self.is_fault_tolerant() && backend != Some(StorageBackend::Rocksdb)
    }
}

/// A group whose template has a Ray container.
#[derive(Debug)]
pub struct CheckedGroup<'a> {
    /// The group as the spec has it.
    pub spec: Group<'a>,
    /// The first container, which runs Ray.
    pub ray: Container,
    /// The template, with the containers that follow the first.
    pub rest: PodTemplate,
    /// Where the group is in the object.
    pub path: GroupPath,
}

impl CheckedGroup<'_> {
    /// All of the template's containers.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        std::iter::once(&self.ray).chain(&self.rest.spec.containers)
    }

    pub(super) fn env_path(&self, variable: &str) -> String {
        format!("{}.template.spec.containers[0].env[{variable}]", self.path)
    }
}

/// Prints the path of a group's field.
#[derive(Clone, Copy, Debug)]
pub struct GroupPath(pub(super) Option<usize>);

impl fmt::Display for GroupPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => f.write_str("spec.headGroupSpec"),
            Some(index) => write!(f, "spec.workerGroupSpecs[{index}]"),
        }
    }
}
