//! Objects as they arrive, and as the cache keeps them.

use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{Source, StringMap};

/// An object's identity. Names are reused, and this is not.
pub type Uid = Arc<str>;

/// An object in the cache.
pub type Cached<T> = Arc<Object<T>>;

/// What a controller keeps of each object from a source.
pub trait Projection: Sized + 'static {
    /// The objects to watch.
    const SOURCE: Source;

    /// It cannot fail, so that one unreadable object does not stop a whole list.
    fn project(raw: RawObject) -> Self;
}

/// A projection with its object's identity.
#[derive(Clone, Debug)]
pub struct Object<T> {
    /// What is kept of every object's metadata.
    pub meta: Meta,
    /// The projection.
    pub body: T,
}

impl<T: Projection> Object<T> {
    /// Projects `raw`.
    pub fn new(raw: RawObject) -> Self {
        Self { meta: Meta::new(&raw.metadata, T::SOURCE), body: T::project(raw) }
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.body
    }
}

/// What is kept of every object's metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    /// Its UID.
    pub uid: Uid,
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
    /// Its resourceVersion, which grows with every write to its kind.
    pub version: u64,
    /// Its generation.
    pub generation: i64,
    /// When it was created.
    pub created: Timestamp,
    /// Once it is being deleted: the end of its grace period.
    pub deleted: Option<Timestamp>,
    /// Its owners, in order.
    pub owners: Box<[Uid]>,
    /// The owner that controls it.
    pub controller: Option<Uid>,
    /// The value of its source's label.
    pub label: Option<Arc<str>>,
}

impl Meta {
    pub(crate) fn new(raw: &RawMeta, source: Source) -> Self {
        let owners = &raw.owner_references;
        Self {
            uid: raw.uid.clone(),
            namespace: raw.namespace.clone(),
            name: raw.name.clone(),
            version: raw.version(),
            generation: raw.generation,
            created: raw.creation_timestamp.unwrap_or_default(),
            deleted: raw.deletion_timestamp,
            owners: owners.iter().map(|owner| owner.uid.clone()).collect(),
            controller: owners.iter().find(|owner| owner.controller).map(|owner| owner.uid.clone()),
            label: source.label.and_then(|key| raw.labels.get(key)).map(|value| value.as_str().into()),
        }
    }

    /// Uses `other`'s copy of each string that the two have in common.
    pub(crate) fn reuse_strings_of(&mut self, other: &Meta) {
        let theirs = || std::iter::once(&other.namespace).chain(&other.label).chain(&other.controller);
        let ours = std::iter::once(&mut self.namespace).chain(&mut self.label).chain(&mut self.controller);
        for text in ours.chain(&mut self.owners) {
            if let Some(same) = theirs().find(|same| **same == *text) {
                *text = same.clone();
            }
        }
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.deleted.is_some()
    }

    /// Whether `owner` controls it.
    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller.as_ref() == Some(&owner.uid)
    }
}

/// Any object, with its spec and status still as text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RawObject {
    /// Its metadata.
    pub metadata: RawMeta,
    /// Whom a RoleBinding binds, which it keeps in place of a spec.
    pub subjects: Vec<k8s_openapi::api::rbac::v1::Subject>,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl RawObject {
    /// The spec, or else the field that cannot be read and why.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        let text = self.spec.as_deref().map_or("{}", RawValue::get);
        // Tracking the path is slow, so it is done only once decoding has failed.
        serde_json::from_str(text).or_else(|_| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
                let field = format!("spec.{}", error.path());
                let problem = error.into_inner().to_string();
                let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
                format!("{}: cannot be read ({problem}); correct it", field.trim_end_matches('.'))
            })
        })
    }

    /// The size of the spec as JSON.
    pub fn spec_bytes(&self) -> usize {
        self.spec.as_deref().map_or(0, |spec| spec.get().len())
    }

    /// The status. One that is missing or unreadable counts as empty.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        self.status.as_deref().and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default()
    }
}

/// An object's metadata. The fields are Kubernetes' own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs)]
pub struct RawMeta {
    pub uid: Uid,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub generate_name: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(deserialize_with = "any_time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "any_time")]
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: StringMap,
    #[serde(deserialize_with = "annotations")]
    pub annotations: StringMap,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
}

impl RawMeta {
    pub(crate) fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }
}

/// The part of an owner reference that matters here.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    /// The owner's UID.
    pub uid: Uid,
    /// Whether the owner controls the object.
    pub controller: bool,
}

/// A huge grace period gives a deletion time beyond the calendar.
fn any_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(|text| text.parse().unwrap_or(Timestamp::MAX)))
}

/// kubectl's copy of the manifest would double what an object costs, and must not be copied to children.
fn annotations<'de, D: Deserializer<'de>>(deserializer: D) -> Result<StringMap, D::Error> {
    let mut annotations = StringMap::deserialize(deserializer)?;
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    Ok(annotations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_spec_names_its_field_and_leaves_the_metadata_readable() {
        #[derive(Debug, Deserialize)]
        struct Spec {
            #[serde(rename = "sizes")]
            _sizes: Vec<i32>,
        }
        let text = r#"{"metadata": {"name": "a", "deletionTimestamp": "99999-01-01T00:00:00Z"},
                       "spec": {"sizes": [1, "two"]}, "status": 7}"#;
        let raw: RawObject = serde_json::from_str(text).unwrap();
        assert_eq!(raw.metadata.deletion_timestamp, Some(Timestamp::MAX));
        assert_eq!(
            raw.spec::<Spec>().unwrap_err(),
            "spec.sizes[1]: cannot be read (invalid type: string \"two\", expected i32); correct it"
        );
        assert_eq!(raw.status::<StringMap>(), StringMap::new());
    }
}
