//! A pod template that can be read and edited without loss: what we touch is typed, and the rest rides along in
//! `other`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::embedded_meta::EmbeddedMeta;
use crate::is_default;
use crate::quantity::{Amount, Quantity};

/// A pod's metadata and spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    /// Labels, annotations and finalizers.
    pub metadata: EmbeddedMeta,
    /// The pod's spec.
    pub spec: PodSpec,
}

/// A pod's spec. The fields are Kubernetes' own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct PodSpec {
    pub containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub restart_policy: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A container. The fields are Kubernetes' own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct Container {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub image_pull_policy: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<EnvVar>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<ContainerPort>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<VolumeMount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_probe: Option<Value>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Container {
    /// The entry for the variable `name` that takes effect, which is the last.
    pub fn variable(&self, name: &str) -> Option<&EnvVar> {
        self.env.iter().rfind(|variable| variable.name == name)
    }

    /// Whether its image, command or arguments name vLLM or SGLang.
    pub fn mentions_model_server(&self) -> bool {
        let mut words = self.command.iter().chain(&self.args).chain([&self.image]);
        words.any(|word| word.contains("vllm") || word.contains("sglang"))
    }
}

/// An environment variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct EnvVar {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<Value>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl EnvVar {
    /// A variable with a literal value.
    pub fn new(name: &str, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into(), ..Self::default() }
    }

    /// A variable with the value of `source`, an `EnvVarSource`.
    pub fn from_source(name: &str, source: Value) -> Self {
        Self { name: name.into(), value_from: Some(source), ..Self::default() }
    }

    /// A variable with the value of one of the pod's own fields.
    pub fn from_field(name: &str, path: &str) -> Self {
        Self::from_source(name, json!({"fieldRef": {"fieldPath": path}}))
    }
}

/// A port that a container declares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct ContainerPort {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub container_port: i32,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub protocol: String,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A container's requests and limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs)]
pub struct Resources {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<String, Quantity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Quantity>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Resources {
    /// The same CPU and memory as both request and limit.
    pub fn guaranteed(cpu: &str, memory: &str) -> Self {
        let amounts =
            BTreeMap::from([("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))]);
        Self { limits: amounts.clone(), requests: amounts, other: Map::new() }
    }

    /// The limit on `resource`, unless it is missing, malformed or zero.
    pub fn limit(&self, resource: &str) -> Option<Amount> {
        self.limits.get(resource)?.amount().filter(|amount| !amount.is_zero())
    }

    /// The request for `resource`, unless it is missing, malformed or zero.
    pub fn request(&self, resource: &str) -> Option<Amount> {
        self.requests.get(resource)?.amount().filter(|amount| !amount.is_zero())
    }
}

/// Kubernetes' name for each accelerator that is not a GPU, and Ray's.
pub const ACCELERATORS: [(&str, &str); 2] = [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];

/// Whether a resource name counts as a GPU: it ends in `gpu`, or is an NVIDIA MIG profile.
pub fn is_gpu(resource: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_digit());
    let mig = || resource.rsplit_once("nvidia.com/mig-")?.1.strip_suffix("gb")?.split_once("g.");
    resource.ends_with("gpu") || mig().is_some_and(|(slices, memory)| is_number(slices) && is_number(memory))
}

/// A volume's place in a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct VolumeMount {
    pub name: String,
    pub mount_path: String,
    #[serde(skip_serializing_if = "is_default")]
    pub read_only: bool,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A pod's volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs)]
pub struct Volume {
    pub name: String,
    #[serde(flatten)]
    pub source: Map<String, Value>,
}

/// A view is described by the schema of the whole Kubernetes type.
macro_rules! schema_of {
    ($($view:ty => $whole:ty),*) => {$(
        impl JsonSchema for $view {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($view).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                generator.subschema_for::<$whole>()
            }
        }
    )*};
}

schema_of! {
    PodTemplate => core::PodTemplateSpec,
    EnvVar => core::EnvVar,
    Resources => core::ResourceRequirements,
    VolumeMount => core::VolumeMount
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_from_a_later_kubernetes_survive_at_every_level() {
        let template = json!({"metadata": {}, "spec": {
            "later": {"a": [1]},
            "volumes": [{"name": "v", "later": {}}],
            "containers": [{
                "name": "ray",
                "later": false,
                "env": [{"name": "A", "later": 1, "valueFrom": {"laterRef": {}}}],
                "ports": [{"containerPort": 1, "later": 1}],
                "resources": {"limits": {"cpu": "1"}, "later": []},
                "volumeMounts": [{"name": "v", "mountPath": "/v", "later": ""}],
            }],
        }});
        let view: PodTemplate = serde_json::from_value(template.clone()).unwrap();
        assert_eq!(json!(view), template);
    }

    #[test]
    fn gpus_of_every_vendor_and_mig_profiles_count() {
        for name in ["nvidia.com/gpu", "amd.com/gpu", "nvidia.com/mig-1g.10gb"] {
            assert!(is_gpu(name), "{name}");
        }
        for name in ["cpu", "nvidia.com/gpumem", "nvidia.com/mig-g.10gb", "google.com/tpu"] {
            assert!(!is_gpu(name), "{name}");
        }
    }
}
