//! The head group and worker groups.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::IngressTLS;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pod::PodTemplate;
use crate::shared::Shared;
use crate::{StringMap, is_default, keys};

/// The head pod and its Service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeadGroup {
    /// The head pod. Its first container runs Ray.
    pub template: Shared<PodTemplate>,
    /// Flags for `ray start`. They reach a shell unquoted.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub ray_start_params: StringMap,
    /// The resources that the node advertises to Ray, instead of those derived from its container.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub resources: StringMap,
    /// Labels for both the Ray node and the pod.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// The head Service's type. Without one, or with ClusterIP, it is headless.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service_type: String,
    /// A Service to build the head Service on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_service: Option<Shared<Service>>,
    /// Makes an Ingress for the dashboard.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enable_ingress: bool,
    /// The Ingress's rule and TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress_options: Option<Box<IngressOptions>>,
}

/// The dashboard Ingress's rule and TLS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressOptions {
    /// The host to match. Default: any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The path to match. Default: /.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// How the path matches. Default: Prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Exact", "Prefix", "ImplementationSpecific"]))]
    pub path_type: Option<String>,
    /// The Ingress's TLS settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tls: Vec<IngressTLS>,
}

/// A group of identical workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerGroup {
    /// The group's name, unique in the cluster.
    pub group_name: String,
    /// Each worker pod. Its first container runs Ray.
    pub template: Shared<PodTemplate>,
    /// The number of replicas, held between minReplicas and maxReplicas.
    #[serde(default)]
    pub replicas: i32,
    /// The fewest replicas.
    #[serde(default)]
    pub min_replicas: i32,
    /// The most replicas.
    #[serde(default = "unbounded")]
    pub max_replicas: i32,
    /// The pods in each replica, which start and stop together.
    #[serde(default = "one")]
    pub num_of_hosts: i32,
    /// Removes the group's pods.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Flags for `ray start`. They reach a shell unquoted.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub ray_start_params: StringMap,
    /// The resources that each node advertises to Ray, instead of those derived from its container.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub resources: StringMap,
    /// Labels for both the Ray nodes and the pods.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// Pods to remove. Ray's autoscaler writes this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale_strategy: ScaleStrategy,
    /// For autoscaler v2: groups with a higher priority are grown first.
    #[serde(default)]
    pub priority: i32,
    /// For autoscaler v2: how long a worker may be idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<i32>,
}

fn unbounded() -> i32 {
    i32::MAX
}

fn one() -> i32 {
    1
}

/// Pods to remove from a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleStrategy {
    /// Names of this group's pods to delete, whatever replicas says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workers_to_delete: Vec<String>,
}

/// What the head group and a worker group have in common.
#[derive(Clone, Copy, Debug)]
pub struct Group<'a> {
    /// The value of the group label.
    pub name: &'a str,
    /// Whether this is the head group. A worker group may have its name.
    pub is_head: bool,
    /// The pod template.
    pub template: &'a Shared<PodTemplate>,
    /// `rayStartParams`.
    pub params: &'a StringMap,
    /// The group's `resources`.
    pub resources: &'a StringMap,
    /// The group's `labels`.
    pub labels: &'a StringMap,
    /// How many pods it has.
    pub size: GroupSize,
}

impl HeadGroup {
    /// What it has in common with worker groups.
    pub fn group(&self) -> Group<'_> {
        Group {
            name: keys::HEAD_GROUP,
            is_head: true,
            template: &self.template,
            params: &self.ray_start_params,
            resources: &self.resources,
            labels: &self.labels,
            size: GroupSize { min: 1, desired: 1, max: 1, hosts: 1 },
        }
    }
}

impl WorkerGroup {
    /// What it has in common with the head group.
    pub fn group(&self) -> Group<'_> {
        Group {
            name: &self.group_name,
            is_head: false,
            template: &self.template,
            params: &self.ray_start_params,
            resources: &self.resources,
            labels: &self.labels,
            size: self.size(),
        }
    }

    /// Its bounds and its clamped replicas. All are zero while the group is suspended.
    pub fn size(&self) -> GroupSize {
        // Go clients omit a zero here, which the CRD then defaults to one.
        let hosts = self.num_of_hosts.max(1);
        if self.suspend {
            return GroupSize { min: 0, desired: 0, max: 0, hosts };
        }
        let (min, max) = (self.min_replicas.max(0), self.max_replicas.max(0));
        GroupSize { min, desired: self.replicas.min(max).max(min), max, hosts }
    }
}

/// The size of a group, in replicas of `hosts` pods each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupSize {
    /// The fewest replicas.
    pub min: i32,
    /// The replicas to run now.
    pub desired: i32,
    /// The most replicas.
    pub max: i32,
    /// The pods in each replica.
    pub hosts: i32,
}

impl GroupSize {
    /// The pods to run now.
    pub fn desired_pods(self) -> i32 {
        self.desired.saturating_mul(self.hosts)
    }

    /// The fewest pods.
    pub fn min_pods(self) -> i32 {
        self.min.saturating_mul(self.hosts)
    }

    /// The most pods.
    pub fn max_pods(self) -> i32 {
        self.max.saturating_mul(self.hosts)
    }
}
