//! The kinds of object that tests handle.

use std::fmt;

use serde_json::Value;

/// What it takes to address objects of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    /// The `apiVersion` of a manifest.
    pub api_version: &'static str,
    /// The `kind` of a manifest.
    pub name: &'static str,
    /// The resource's name in URLs and in the audit log.
    pub plural: &'static str,
    namespaced: bool,
}

macro_rules! kinds {
    ($($constant:ident = $api_version:literal $name:literal $plural:literal namespaced: $namespaced:literal;)*) => {
        $(
            #[doc = concat!("`", $name, "` of `", $api_version, "`.")]
            pub const $constant: Kind =
                Kind { api_version: $api_version, name: $name, plural: $plural, namespaced: $namespaced };
        )*
        const ALL: &[Kind] = &[$($constant),*];
    };
}

kinds! {
    FLEET = "orchestration.aibrix.ai/v1alpha1" "RayClusterFleet" "rayclusterfleets" namespaced: true;
    REPLICA_SET = "orchestration.aibrix.ai/v1alpha1" "RayClusterReplicaSet" "rayclusterreplicasets" namespaced: true;
    CLUSTER = "ray.io/v1" "RayCluster" "rayclusters" namespaced: true;
    POD = "v1" "Pod" "pods" namespaced: true;
    SERVICE = "v1" "Service" "services" namespaced: true;
    EVENT = "v1" "Event" "events" namespaced: true;
    QUOTA = "v1" "ResourceQuota" "resourcequotas" namespaced: true;
    SERVICE_ACCOUNT = "v1" "ServiceAccount" "serviceaccounts" namespaced: true;
    LEASE = "coordination.k8s.io/v1" "Lease" "leases" namespaced: true;
    SECRET = "v1" "Secret" "secrets" namespaced: true;
    CONFIG_MAP = "v1" "ConfigMap" "configmaps" namespaced: true;
    LIMIT_RANGE = "v1" "LimitRange" "limitranges" namespaced: true;
    ROLE = "rbac.authorization.k8s.io/v1" "Role" "roles" namespaced: true;
    ROLE_BINDING = "rbac.authorization.k8s.io/v1" "RoleBinding" "rolebindings" namespaced: true;
    INGRESS = "networking.k8s.io/v1" "Ingress" "ingresses" namespaced: true;
    JOB = "batch/v1" "Job" "jobs" namespaced: true;
    DEPLOYMENT = "apps/v1" "Deployment" "deployments" namespaced: true;
    NATIVE_REPLICA_SET = "apps/v1" "ReplicaSet" "replicasets" namespaced: true;
    HPA = "autoscaling/v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" namespaced: true;
    SCALED_OBJECT = "keda.sh/v1alpha1" "ScaledObject" "scaledobjects" namespaced: true;
    POD_AUTOSCALER = "autoscaling.aibrix.ai/v1alpha1" "PodAutoscaler" "podautoscalers" namespaced: true;
    API_SERVICE = "apiregistration.k8s.io/v1" "APIService" "apiservices" namespaced: false;
    POD_METRICS = "metrics.k8s.io/v1beta1" "PodMetrics" "pods" namespaced: true;
    RAY_JOB = "ray.io/v1" "RayJob" "rayjobs" namespaced: true;
    RAY_CRON_JOB = "ray.io/v1" "RayCronJob" "raycronjobs" namespaced: true;
    RAY_SERVICE = "ray.io/v1" "RayService" "rayservices" namespaced: true;
    GATEWAY = "gateway.networking.k8s.io/v1" "Gateway" "gateways" namespaced: true;
    GATEWAY_CLASS = "gateway.networking.k8s.io/v1" "GatewayClass" "gatewayclasses" namespaced: false;
    HTTP_ROUTE = "gateway.networking.k8s.io/v1" "HTTPRoute" "httproutes" namespaced: true;
    ENDPOINT_SLICE = "discovery.k8s.io/v1" "EndpointSlice" "endpointslices" namespaced: true;
    ROUTE = "route.openshift.io/v1" "Route" "routes" namespaced: true;
    VOLCANO_GROUP = "scheduling.volcano.sh/v1beta1" "PodGroup" "podgroups" namespaced: true;
    PLUGINS_GROUP = "scheduling.x-k8s.io/v1alpha1" "PodGroup" "podgroups" namespaced: true;
    WORKLOAD = "kueue.x-k8s.io/v1beta2" "Workload" "workloads" namespaced: true;
    LOCAL_QUEUE = "kueue.x-k8s.io/v1beta2" "LocalQueue" "localqueues" namespaced: true;
    CLUSTER_QUEUE = "kueue.x-k8s.io/v1beta2" "ClusterQueue" "clusterqueues" namespaced: false;
    FLAVOR = "kueue.x-k8s.io/v1beta2" "ResourceFlavor" "resourceflavors" namespaced: false;
    TOPOLOGY = "kueue.x-k8s.io/v1beta2" "Topology" "topologies" namespaced: false;
    WORKLOAD_PRIORITY = "kueue.x-k8s.io/v1beta2" "WorkloadPriorityClass" "workloadpriorityclasses" namespaced: false;
    VALIDATING_WEBHOOKS = "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "validatingwebhookconfigurations" namespaced: false;
    RUNTIME_CLASS = "node.k8s.io/v1" "RuntimeClass" "runtimeclasses" namespaced: false;
    PRIORITY_CLASS = "scheduling.k8s.io/v1" "PriorityClass" "priorityclasses" namespaced: false;
    WEBHOOKS = "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" namespaced: false;
    BUDGET = "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" namespaced: true;
    CLUSTER_ROLE = "rbac.authorization.k8s.io/v1" "ClusterRole" "clusterroles" namespaced: false;
    CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "clusterrolebindings" namespaced: false;
    NAMESPACE = "v1" "Namespace" "namespaces" namespaced: false;
    NODE = "v1" "Node" "nodes" namespaced: false;
    CRD = "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" namespaced: false;
}

/// A fleet and everything under it, from the top down.
pub const CHAIN: [Kind; 5] = [FLEET, REPLICA_SET, CLUSTER, POD, SERVICE];

impl Kind {
    /// The kind of a manifest.
    pub fn of(object: &Value) -> Self {
        let found = ALL.iter().find(|kind| object["kind"] == kind.name && object["apiVersion"] == kind.api_version);
        *found.unwrap_or_else(|| panic!("add {} of {} to the harness's kinds", object["kind"], object["apiVersion"]))
    }

    /// The name of a custom kind's CRD.
    pub fn crd(self) -> String {
        format!("{}.{}", self.plural, self.api_version.split('/').next().unwrap())
    }

    /// The path of the collection, in one namespace or in all.
    pub(crate) fn path(self, namespace: Option<&str>) -> String {
        let Self { api_version, plural, .. } = self;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{api_version}/{plural}"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
