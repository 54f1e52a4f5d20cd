//! Which objects a watch or a request is about.

/// A kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    /// The group and version, such as `batch/v1`.
    pub api_version: &'static str,
    /// The name, such as `Job`.
    pub name: &'static str,
    /// The name in URLs, such as `jobs`.
    pub plural: &'static str,
}

impl Kind {
    /// The kind of a k8s-openapi type.
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { api_version: K::API_VERSION, name: K::KIND, plural: K::URL_PATH_SEGMENT }
    }

    /// The API group, which is empty for the core kinds.
    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The name by which kubectl and RBAC know it, such as `jobs.batch`.
    pub fn resource(self) -> String {
        match self.group() {
            "" => self.plural.into(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// Every object of this kind.
    pub const fn all(self) -> Source {
        Source { kind: self, label: None }
    }

    /// The objects of this kind that have the label `key`.
    pub const fn labelled(self, key: &'static str) -> Source {
        Source { kind: self, label: Some(key) }
    }
}

/// The objects that one watch delivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    /// Their kind.
    pub kind: Kind,
    /// A label that they all have. The cache indexes them by its value.
    pub label: Option<&'static str>,
}
