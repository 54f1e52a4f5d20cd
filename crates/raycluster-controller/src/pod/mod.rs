//! Turns a group's template into the pod that runs Ray.

mod auth;
mod autoscaler;
mod command;
mod env;
mod params;
mod probes;
pub(crate) mod redis;
mod volumes;
mod wait_for_head;

use ray_api::pod::{Container, ContainerPort, PodTemplate};
use ray_api::validate::{CheckedCluster, CheckedGroup};
use ray_api::{StringMap, keys, names};
use ray_kit::gang;
use reconcile_kit::{Meta, NewObject, Projection};
use serde_json::json;

use crate::ClusterController;
use crate::observed::Pod;

pub(crate) const METRICS_PORT: i32 = 8080;
pub(crate) const DASHBOARD_PORT: i32 = 8265;

/// A valid cluster, with all else that its children are made from.
pub(crate) struct Blueprint<'a> {
    pub(crate) controller: &'a ClusterController,
    pub(crate) meta: &'a Meta,
    pub(crate) cluster: CheckedCluster<'a>,
    /// The head Service's name, if it has one already. Running workers know it by that.
    pub(crate) service: Option<String>,
}

impl Blueprint<'_> {
    /// The labels that all of a cluster's children have.
    pub(crate) fn standard_labels(&self) -> StringMap {
        map([(keys::CLUSTER, &*self.meta.name), (keys::APP_NAME, "kuberay"), (keys::CREATED_BY, "kuberay-operator")])
    }

    /// The same, with the identifier of a node type.
    pub(crate) fn identified_labels(&self, node_type: &str) -> StringMap {
        let mut labels = self.standard_labels();
        labels.insert(keys::IDENTIFIER.into(), format!("{}-{node_type}", self.meta.name));
        labels
    }

    /// The labels of a group's pods.
    pub(crate) fn pod_labels(&self, group: &CheckedGroup<'_>) -> StringMap {
        let node_type = if group.spec.is_head { keys::HEAD } else { keys::WORKER };
        let mut labels = self.controller.settings.additions.labels.clone();
        labels.extend(self.identified_labels(node_type));
        labels.insert(keys::IS_RAY_NODE.into(), "yes".into());
        labels.extend(group.rest.metadata.labels.clone());
        labels.extend(group.spec.labels.clone());
        labels.extend(map([
            (keys::CLUSTER, &*self.meta.name),
            (keys::NODE_TYPE, node_type),
            (keys::GROUP, group.spec.name),
        ]));
        if self.origin() == "RayService" {
            labels.insert(keys::SERVE.into(), (!group.spec.is_head).to_string());
        }
        labels
    }

    pub(crate) fn head_service_name(&self) -> String {
        self.service.clone().unwrap_or_else(|| self.head_service_name_in_spec())
    }

    pub(crate) fn head_service_name_in_spec(&self) -> String {
        let own = self.cluster.spec.head_group_spec.head_service.as_ref().and_then(|service| service.to_value().ok());
        let own = own.as_ref().and_then(|service| service["metadata"]["name"].as_str()).filter(|name| !name.is_empty());
        own.map_or_else(|| names::head_service(&self.meta.name), Into::into)
    }

    /// A group's pod, as yet without a name.
    pub(crate) fn pod(&self, group: &CheckedGroup<'_>) -> NewObject {
        let mut pod = self.ray_pod(group);
        if let Some(scheduler) = self.controller.settings.scheduler {
            gang::mark(scheduler, &self.meta.name, &self.cluster, group.spec.name, &mut pod);
        }
        let metadata = pod.metadata;
        let object = NewObject::new(Pod::SOURCE, String::new(), metadata.labels, json!({"spec": pod.spec}));
        NewObject { annotations: metadata.annotations, finalizers: metadata.finalizers, ..object }
    }

    fn ray_pod(&self, group: &CheckedGroup<'_>) -> PodTemplate {
        let settings = &self.controller.settings;
        let mut node = Node {
            of: self,
            group,
            service: self.head_service_name(),
            params: StringMap::new(),
            ray: group.ray.clone(),
            pod: group.rest.clone(),
        };
        node.set_metadata();
        node.set_params();
        // Before the Ray container gains anything, as it gets only what the user wrote.
        node.add_wait_for_head();
        node.connect_to_redis();
        node.set_command_and_env();
        node.add_autoscaler();
        node.require_token();
        node.add_shared_memory();
        node.add_probes();
        if !node.ray.ports.iter().any(|port| port.name == "metrics") {
            node.ray.ports.push(ContainerPort {
                name: "metrics".into(),
                container_port: METRICS_PORT,
                ..Default::default()
            });
        }
        let Node { ray, mut pod, .. } = node;
        let sidecars =
            if group.spec.is_head { &settings.additions.head_sidecars } else { &settings.additions.worker_sidecars };
        pod.spec.containers.insert(0, ray);
        pod.spec.containers.extend_from_slice(sidecars);
        pod
    }

    /// The kind of object that the cluster was made for.
    fn origin(&self) -> &str {
        let origin = self.cluster.labels.get(keys::ORIGIN_KIND).map(String::as_str);
        origin.filter(|kind| matches!(*kind, "RayJob" | "RayService")).unwrap_or("RayCluster")
    }

    fn shell(&self) -> Vec<String> {
        ["/bin/bash", if self.controller.settings.login_shell { "-cl" } else { "-c" }, "--"].map(Into::into).into()
    }
}

/// A pod in the making. Each of this module's files adds one concern to it.
struct Node<'a> {
    of: &'a Blueprint<'a>,
    group: &'a CheckedGroup<'a>,
    /// The head Service's name.
    service: String,
    /// The flags for `ray start`.
    params: StringMap,
    ray: Container,
    /// The pod without its Ray container.
    pod: PodTemplate,
}

impl Node<'_> {
    fn is_head(&self) -> bool {
        self.group.spec.is_head
    }

    fn head_host(&self) -> String {
        format!("{}.{}.svc.{}", self.service, self.of.meta.namespace, self.of.controller.settings.cluster_domain)
    }

    fn head_port(&self) -> &str {
        self.of.cluster.head.spec.params.get("port").map_or("6379", String::as_str)
    }

    fn head_address(&self) -> String {
        format!("{}:{}", self.head_host(), self.head_port())
    }

    fn set_metadata(&mut self) {
        let Blueprint { controller, cluster, .. } = self.of;
        self.pod.metadata.labels = self.of.pod_labels(self.group);
        let mut annotations = controller.settings.additions.annotations.clone();
        annotations.extend(ray_api::annotations::for_new_object(std::mem::take(&mut self.pod.metadata.annotations)));
        if keys::is_true(cluster.annotations, keys::OVERWRITE_COMMAND) {
            annotations.insert(keys::OVERWRITE_COMMAND.into(), "true".into());
        }
        if self.is_head() {
            annotations.insert(keys::FAULT_TOLERANCE.into(), cluster.is_fault_tolerant().to_string());
            annotations.insert(keys::SPEC_HASH.into(), controller.spec_hash(cluster.spec));
            annotations.insert(keys::OPERATOR_VERSION.into(), controller.hasher());
        }
        self.pod.metadata.annotations = annotations;
    }
}

/// A map from pairs of text.
pub(crate) fn map<const N: usize>(pairs: [(&str, &str); N]) -> StringMap {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}
