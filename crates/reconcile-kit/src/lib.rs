//! A small runtime for Kubernetes controllers whose decisions are pure functions. It knows nothing about Ray.
//!
//! A [`Controller`] turns what the [`Cache`] holds into a [`Plan`]. The [`runtime`] carries plans out and does no I/O
//! of its own, so that it also runs in a simulation. The [`daemon`] connects it to a real API server.

pub mod conditions;
pub mod daemon;
pub mod hash;
pub mod runtime;
pub mod testing;

mod action;
mod cache;
mod calls;
mod controller;
mod deprecated;
mod lookups;
mod names;
mod object;
mod plan;
mod retry;
mod source;

pub use action::{Action, NewObject, Patch, Target};
pub use cache::{Cache, Change, Watch};
pub use calls::{Answer, Call, Calls, Response, Token};
pub use controller::{Context, Controller, Gauge};
#[expect(deprecated)]
pub use deprecated::{Held, engine};
pub use lookups::{Lookup, Lookups, Query};
pub use names::Names;
pub use object::{Cached, Meta, Object, OwnerReference, Projection, RawMeta, RawObject, Uid};
pub use plan::{Event, Failure, MAX_CREATES, Plan, RELEASE, Reasons, Step, count, length, summarise};
pub use source::{Kind, Source};

/// Labels and annotations.
pub type StringMap = std::collections::BTreeMap<String, String>;
