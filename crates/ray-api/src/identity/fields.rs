//! What the Kubernetes and Ray APIs say about single fields, each known by its name and its parent's.
//!
//! Tests hold these tables against the generated CRDs. A field that is not listed keeps its zero value, so a newer
//! Kubernetes cannot make a real change go unnoticed.

use serde_json::Value;

/// The name under which a field is the parent of others. Pods, claims and Services all have a `spec`, and the last
/// two a `selector` of different types.
pub(crate) fn as_parent<'a>(parent: &str, field: &'a str) -> &'a str {
    if matches!((parent, field), ("headService" | "serveService", "spec")) { "serviceSpec" } else { field }
}

/// A default in the CRDs.
#[derive(Clone, Copy)]
pub(crate) enum Preset {
    Text(&'static str),
    Number(i32),
    False,
}

impl Preset {
    pub(crate) fn to_value(self) -> Value {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.into(),
            Self::False => false.into(),
        }
    }
}

/// The default that all three CRDs give a field. They are KubeRay's, and Ray's autoscaler needs them stored.
pub(crate) fn preset(parent: &str, field: &str) -> Option<Preset> {
    use Preset::{False, Number, Text};
    Some(match (parent, field) {
        ("workerGroupSpecs", "replicas" | "minReplicas" | "priority") => Number(0),
        ("workerGroupSpecs", "maxReplicas") => Number(i32::MAX),
        ("workerGroupSpecs", "numOfHosts") => Number(1),
        ("networkPolicy", "mode") => Text("DenyAll"),
        ("ports", "protocol") => Text("TCP"),
        ("grpc", "service") => Text(""),
        ("configMap" | "configMapKeyRef" | "configMapRef" | "imagePullSecrets", "name") => Text(""),
        ("secret" | "secretKeyRef" | "secretRef" | "nodePublishSecretRef", "name") => Text(""),
        ("fileKeyRef", "optional") | ("azureDisk", "readOnly") => False,
        ("azureDisk", "fsType") => Text("ext4"),
        ("iscsi", "iscsiInterface") => Text("default"),
        ("rbd", "keyring") => Text("/etc/ceph/keyring"),
        ("rbd", "pool") => Text("rbd"),
        ("rbd", "user") => Text("admin"),
        ("scaleIO", "fsType") => Text("xfs"),
        ("scaleIO", "storageMode") => Text("ThinProvisioned"),
        _ => return None,
    })
}

/// Whether the field is a map with keys of the user's choosing.
pub(crate) fn is_map(parent: &str, field: &str) -> bool {
    holds_quantities(field)
        || matches!(
            (parent, field),
            (_, "labels" | "annotations" | "matchLabels" | "nodeSelector" | "rayStartParams")
                | (_, "headServiceAnnotations" | "volumeAttributes" | "userAnnotations")
                | ("flexVolume", "options")
                | ("serviceSpec", "selector")
                | ("headGroupSpec" | "workerGroupSpecs", "resources")
        )
}

/// Whether the field is a map of quantities.
pub(crate) fn holds_quantities(field: &str) -> bool {
    matches!(field, "limits" | "requests" | "overhead")
}

/// Whether the field is a quantity.
pub(crate) fn is_quantity(field: &str) -> bool {
    matches!(field, "sizeLimit" | "divisor" | "size")
}

/// Whether the field with this normalised value says no more than its absence would. That holds for a default, and
/// for a zero that Go does not tell from absence.
pub(crate) fn means_absent(parent: &str, field: &str, value: &Value) -> bool {
    preset(parent, field).is_some_and(|preset| preset.to_value() == *value)
        || match value {
            Value::Null => true,
            Value::Array(items) => items.is_empty(),
            Value::Bool(set) => !set && is_plain_bool(parent, field),
            Value::Number(number) => number.as_i64() == Some(0) && is_plain_number(field),
            Value::String(text) if field == "divisor" => text == "0",
            Value::String(text) => text.is_empty() && !empty_text_has_meaning(parent, field),
            Value::Object(object) => object.is_empty() && is_plain_object(parent, field),
        }
}

fn is_plain_bool(parent: &str, field: &str) -> bool {
    match field {
        "readOnly" => parent != "csi",
        "stdin" | "stdinOnce" | "tty" | "hostIPC" | "hostNetwork" | "hostPID" | "publishNotReadyAddresses" => true,
        "chapAuthDiscovery" | "chapAuthSession" | "sslEnabled" => true,
        _ => false,
    }
}

fn is_plain_number(field: &str) -> bool {
    matches!(
        field,
        "initialDelaySeconds" | "timeoutSeconds" | "periodSeconds" | "successThreshold" | "failureThreshold"
    ) || matches!(field, "hostPort" | "nodePort" | "targetPort" | "healthCheckNodePort" | "partition" | "numOfHosts")
}

fn empty_text_has_meaning(parent: &str, field: &str) -> bool {
    matches!(
        (parent, field),
        (_, "storageClassName" | "volumeAttributesClassName" | "runtimeClassName" | "hostnameOverride")
            | ("options", "value")
            | ("autoscalerOptions" | "collectorOptions", "image" | "imagePullPolicy")
    )
}

fn is_plain_object(parent: &str, field: &str) -> bool {
    match (parent, field) {
        (_, "rayStartParams") | ("autoscalerOptions" | "collectorOptions", "resources") => false,
        (_, "metadata" | "resources" | "scaleStrategy" | "loadBalancer") => true,
        ("headService" | "template", "spec" | "status") => true,
        _ => is_map(parent, field),
    }
}
