//! All that the runtime needs from the outside.

use std::fmt;

use jiff::Timestamp;

use crate::{Event, Kind, Meta};

/// The API server, the clock and the event sink.
pub trait ApiClient {
    /// The time.
    fn now(&self) -> Timestamp;
    /// Bytes that are fit for a secret.
    fn entropy(&self) -> Result<[u8; 32], String>;
    /// Sends one request, and gives the body of a successful answer.
    fn send(&self, request: Request) -> impl Future<Output = Result<Vec<u8>, Error>>;
    /// Records an event without waiting. It may be lost.
    fn record(&self, kind: Kind, object: &Meta, event: Event);
}

/// What to do with an object or a collection. Reads need only the metadata in their answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Reads the object.
    Get,
    /// Lists what this label selector matches.
    List(String),
    /// Lists what has the request's name, in all namespaces if it names none.
    ListNamed,
    /// Lists what a field selector matches. A kind that has no namespaces is asked for with an empty namespace.
    Select {
        /// The field selector.
        fields: String,
        /// Whether the answer needs only the metadata, as that of any other read does.
        only_metadata: bool,
    },
    /// Creates the object in the body.
    Create,
    /// Answers as a create would, and stores nothing.
    DryRunCreate,
    /// Replaces the object.
    Update,
    /// Applies a JSON merge patch.
    MergePatch,
    /// Applies a JSON Patch.
    JsonPatch,
    /// Applies a JSON Patch to the status.
    StatusPatch,
    /// Deletes the object, with the options in the body.
    Delete,
    /// Deletes what this label selector matched at this resourceVersion.
    DeleteCollection(String, String),
}

impl Verb {
    /// The verb as RBAC knows it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List(_) | Self::ListNamed | Self::Select { .. } => "list",
            Self::Create | Self::DryRunCreate => "create",
            Self::Update => "update",
            Self::MergePatch | Self::JsonPatch | Self::StatusPatch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection(..) => "deletecollection",
        }
    }

    /// Whether it changes nothing.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Get | Self::List(_) | Self::ListNamed | Self::Select { .. })
    }
}

/// A request to the API server.
#[derive(Clone)]
pub struct Request {
    /// What to do.
    pub verb: Verb,
    /// The kind.
    pub kind: Kind,
    /// The namespace.
    pub namespace: String,
    /// The object's name. Empty for a collection.
    pub name: String,
    /// JSON, or nothing.
    pub body: Vec<u8>,
}

/// A request that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// The API server's reason, such as `AlreadyExists`.
    pub reason: String,
    /// Its message, or what went wrong on the way.
    pub message: String,
}

impl Error {
    /// A request with no answer.
    pub fn unanswered(cause: impl fmt::Display) -> Self {
        Self { code: 0, reason: String::new(), message: cause.to_string() }
    }

    /// A failure that we have found ourselves. It is given the status 409, so that it does not count as ambiguous.
    pub(crate) fn unexpected_result(message: String) -> Self {
        Self { code: 409, reason: "Conflict".into(), message }
    }

    /// Whether the request may have taken effect all the same.
    pub fn is_ambiguous(&self) -> bool {
        !(400..500).contains(&self.code) || self.code == 408
    }

    /// Whether the API server has judged this very request and said no, rather than being unwell or overloaded.
    pub(super) fn is_refusal(&self) -> bool {
        !self.is_ambiguous() && !matches!(self.code, 401 | 429)
    }

    /// What may be logged. A refusal's message can quote the object, and with it a pod's environment.
    pub fn loggable(&self) -> String {
        if self.code == 0 { self.message.clone() } else { format!("{} {}", self.code, self.reason) }
    }
}
