//! Reading and editing Kubernetes objects as JSON.

use std::collections::BTreeSet;

use serde_json::Value;

/// Accessors for any Kubernetes object. Absent strings read as empty.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON pointer, empty if absent.
    fn items(&self, pointer: &str) -> &[Value];

    /// A counter in `status`. Zero counters are omitted, so absent reads as 0.
    fn count(&self, field: &str) -> i64;

    /// One label.
    fn label(&self, key: &str) -> Option<&str>;

    /// The condition of that type, or null.
    fn condition(&self, type_: &str) -> &Value;

    /// Whether the status was written for the present spec.
    fn is_observed(&self) -> bool;

    /// A copy with `value` at a JSON pointer. Missing objects on the way are made.
    #[must_use]
    fn with(&self, pointer: &str, value: impl Into<Value>) -> Value;

    /// One line for a failure message.
    fn summary(&self) -> String;

    /// `metadata.name`.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `metadata.uid`.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `metadata.resourceVersion`.
    fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    /// Whether deletion has begun.
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// Whether the condition of that type is True.
    fn is(&self, type_: &str) -> bool {
        self.condition(type_)["status"] == "True"
    }

    /// The UID of the controlling owner.
    fn owner(&self) -> Option<&str> {
        let mut owners = self.items("/metadata/ownerReferences").iter();
        owners.find(|owner| owner["controller"] == true).map(|owner| owner.text("/uid"))
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn count(&self, field: &str) -> i64 {
        self["status"][field].as_i64().unwrap_or(0)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn condition(&self, type_: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
    }

    fn is_observed(&self) -> bool {
        self["metadata"]["generation"] == self.count("observedGeneration")
    }

    fn with(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let mut copy = self.clone();
        let mut at = &mut copy;
        for step in pointer.split('/').skip(1) {
            at = match step.parse::<usize>() {
                Ok(index) if at.is_array() => &mut at[index],
                _ => &mut at[step.replace("~1", "/").replace("~0", "~")],
            };
        }
        *at = value.into();
        copy
    }

    fn summary(&self) -> String {
        let terminating = if self.is_terminating() { " (terminating)" } else { "" };
        let detail = match self.text("/status/phase") {
            "" => format!(
                "generation={} replicas={} status={}",
                self["metadata"]["generation"], self["spec"]["replicas"], self["status"]
            ),
            phase => format!("{phase} ready={}", self.is("Ready")),
        };
        format!("{}{terminating} {detail}", self.name())
    }
}

/// The UIDs of some objects, to tell whether any was replaced.
pub fn uids(objects: &[Value]) -> BTreeSet<String> {
    objects.iter().map(|object| object.uid().to_owned()).collect()
}

/// One line for each object.
pub(crate) fn summaries(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("\n  {}", object.summary())).collect()
}
