//! JSON that is carried whole and stored once.
//!
//! Typed structs drop the fields that they do not know, but whatever the installed CRD admits must reach the pod.
//! Templates therefore stay text, which is also several times smaller than a parsed tree.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::pool::Pool;

/// JSON text with the schema of `T`. Copies with equal text share one allocation, and only they compare equal.
pub struct Shared<T> {
    text: Arc<Text>,
    view: PhantomData<fn() -> T>,
}

impl<T> Shared<T> {
    /// The typed view.
    pub fn view(&self) -> Result<T, serde_json::Error>
    where
        T: DeserializeOwned,
    {
        serde_json::from_str(self.text.0.get())
    }

    /// The whole document. Fails only when it is nested deeper than the parser allows.
    pub fn to_value(&self) -> Result<Value, serde_json::Error> {
        serde_json::from_str(self.text.0.get())
    }

    /// The JSON text.
    pub fn text(&self) -> &str {
        self.text.0.get()
    }
}

struct Text(Box<RawValue>);

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.get().hash(state);
    }
}

impl<'de, T> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static POOL: LazyLock<Mutex<Pool<Text>>> = LazyLock::new(Mutex::default);
        let text = Text(Box::<RawValue>::deserialize(deserializer)?);
        Ok(Self { text: POOL.lock().share(text), view: PhantomData })
    }
}

impl<T> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.0.serialize(serializer)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), view: PhantomData }
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// Shows the size only: templates hold environment values, which must not reach a log.
impl<T> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes of JSON>", self.text().len())
    }
}

impl<T: JsonSchema> JsonSchema for Shared<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_copies_share_their_text() {
        let [a, b]: [Shared<Value>; 2] = serde_json::from_str(r#"[{"new":1},{"new":1}]"#).unwrap();
        assert!(Arc::ptr_eq(&a.text, &b.text));
        assert_eq!(serde_json::to_string(&a).unwrap(), r#"{"new":1}"#);
    }
}
