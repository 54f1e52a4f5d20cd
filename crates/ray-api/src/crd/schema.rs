//! Turns the JSON Schema of a type into the structural schema that a CRD needs.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::identity::fields;
use crate::template::EmbeddedMeta;

const QUANTITY: &str = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,9})?$";

/// The schema of a whole object.
pub(super) fn of_kind<Spec: JsonSchema, Status: JsonSchema>(description: &str) -> Value {
    let mut generator = SchemaGenerator::default();
    let (spec, status) = (generator.subschema_for::<Spec>(), generator.subschema_for::<Status>());
    let metadata = generator.subschema_for::<EmbeddedMeta>().to_value();
    let converter = Converter { definitions: generator.take_definitions(false), metadata };
    let mut status = converter.convert("status", status.as_value(), true);
    if status["properties"].get("conditions").is_some() {
        describe_conditions(&mut status);
    }
    json!({
        "description": description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": converter.convert("spec", spec.as_value(), true),
            "status": status,
        },
    })
}

fn describe_conditions(status: &mut Value) {
    status["properties"]["conditions"]["x-kubernetes-list-type"] = "map".into();
    status["properties"]["conditions"]["x-kubernetes-list-map-keys"] = json!(["type"]);
    // kstatus, by which Helm and Flux wait, takes an object with no `observedGeneration` for one that is ready. The API
    // server fills these defaults in as it reads, so they cost no write. To a typed client, 0 is the same as absent.
    status["default"] = json!({});
    status["properties"]["observedGeneration"]["default"] = 0.into();
}

/// The schema with its pod templates left unchecked and no descriptions. Two whole versions of RayCluster would come
/// too near the 256 KiB that plain `kubectl apply` allows.
pub(super) fn outline(schema: &Value) -> Value {
    let mut schema = schema.clone();
    cut(&mut schema);
    schema
}

fn cut(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("description");
    schema.get_mut("items").into_iter().for_each(cut);
    for (field, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        match field.as_str() {
            "template" | "submitterPodTemplate" => {
                *property = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
            }
            _ => cut(property),
        }
    }
}

struct Converter {
    definitions: Map<String, Value>,
    metadata: Value,
}

impl Converter {
    /// Converts the schema of the field `name`. Kubernetes' own types lose their descriptions, which are six times the
    /// size of all the rest.
    fn convert(&self, name: &str, schema: &Value, describe: bool) -> Value {
        let mut converted = if let Some(reference) = schema["$ref"].as_str() {
            self.definition(name, reference.trim_start_matches("#/$defs/"), describe)
        } else if let Some(some) = schema["anyOf"].get(0) {
            // An `Option`. The API server prunes nulls, so it is simply not required.
            self.convert(name, some, describe)
        } else if let Some(variants) = schema["oneOf"].as_array() {
            json!({"type": "string", "enum": variants.iter().map(|variant| &variant["const"]).collect::<Vec<_>>()})
        } else {
            self.plain(name, schema, describe)
        };
        // serde's own defaults stay out of the CRD, as storing one could change a template.
        if let Some(default) = schema.get("x-default") {
            converted["default"] = default.clone();
        }
        if describe && let Some(description) = schema["description"].as_str() {
            converted["description"] = description.replace('\n', " ").into();
        }
        converted
    }

    fn definition(&self, name: &str, definition: &str, describe: bool) -> Value {
        let int_or_string =
            || json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]});
        match definition.strip_prefix("io.k8s.apimachinery.pkg.") {
            Some("apis.meta.v1.ObjectMeta") => self.convert(name, &self.metadata, false),
            Some("util.intstr.IntOrString") => int_or_string(),
            Some("api.resource.Quantity") => {
                let mut quantity = int_or_string();
                quantity["pattern"] = QUANTITY.into();
                quantity
            }
            _ => {
                let schema = self.definitions.get(definition).unwrap_or(&Value::Null);
                self.convert(name, schema, describe && !definition.starts_with("io.k8s."))
            }
        }
    }

    fn plain(&self, name: &str, schema: &Value, describe: bool) -> Value {
        let mut converted = json!({"type": schema["type"].get(0).unwrap_or(&schema["type"])});
        for keyword in ["format", "enum", "minimum", "maximum"] {
            if let Some(value) = schema.get(keyword) {
                converted[keyword] = value.clone();
            }
        }
        for nested in ["items", "additionalProperties"] {
            if let Some(schema) = schema.get(nested) {
                converted[nested] = self.convert(name, schema, describe);
            }
        }
        let mut required = Vec::new();
        for (field, property) in schema["properties"].as_object().into_iter().flatten() {
            let mut property = self.convert(fields::as_parent(name, field), property, describe);
            if let Some(preset) = fields::preset(name, field) {
                property["default"] = preset.to_value();
            } else if field == "metadata" {
                // k8s-openapi requires it of every kind, but an embedded object needs none.
            } else if schema["required"].as_array().is_some_and(|fields| fields.iter().any(|known| known == field)) {
                required.push(field.as_str());
            }
            converted["properties"][field] = property;
        }
        if !required.is_empty() {
            converted["required"] = required.into();
        }
        converted
    }
}
