//! A harness that runs the controllers' binaries against real Kubernetes control planes.
//!
//! Start from [`Scenario`]: a namespace, a simulated kubelet and the three controllers. Calls block,
//! objects are JSON, and a failure panics, so a test is a plain `#[test]` function:
//!
//! ```text
//! let s = Scenario::start();
//! s.apply(&manifest::fleet("llm", 2));
//! s.until_ready(FLEET, "llm", 2);
//! s.settle();
//! assert_eq!(s.list(POD).len(), 4);
//! ```
//!
//! docs/development.md lists the variables that name other binaries and manifests to test with.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod access;
mod api;
mod audit;
mod barrier;
pub mod bench;
mod capacity;
pub mod chart;
pub mod checkout;
mod client;
mod control_plane;
mod controller;
mod crashing;
pub mod crds;
mod dashboards;
mod engines;
mod external_metrics;
mod history;
mod jobs;
pub mod kind;
mod kubectl;
pub mod kubelet;
pub mod kueue;
mod log;
pub mod manifest;
mod metrics;
mod node_pool;
mod object;
pub mod patching;
mod peer;
mod prometheus;
mod proxy;
mod runtime;
mod scenario;
mod services;
mod traefik;
mod wait;
mod watch;
mod webhook;

pub use api::{Api, Cascade};
pub use audit::{Audit, Tally};
pub use capacity::Extremes;
pub use client::{Client, Reply};
pub use control_plane::ControlPlane;
pub use controller::{Controller, Daemon, Launch};
pub use crashing::Crashing;
pub use dashboards::{Dashboards, Trouble};
pub use engines::{Answer, Engines};
pub use external_metrics::ExternalMetrics;
pub use history::{History, Snapshot};
pub use kubectl::{Kubectl, Printed};
pub use log::Log;
pub use metrics::Metrics;
pub use node_pool::NodePool;
pub use object::{Object, uids};
pub use peer::Peer;
pub use prometheus::Prometheus;
pub use proxy::{Call, Fault, Proxy};
pub use scenario::Scenario;
pub use traefik::Traefik;
pub use wait::{eventually, eventually_within, promptly};
pub use webhook::{Admission, Webhook};

/// What nearly every test needs.
pub mod prelude {
    pub use anyhow::ensure;
    pub use serde_json::{Value, json};

    pub use crate::kind::{CLUSTER, FLEET, Kind, POD, REPLICA_SET, SERVICE};
    pub use crate::kubelet::{Behaviour, Pods};
    pub use crate::manifest::{V2, V3};
    pub use crate::{Cascade, ControlPlane, Daemon, Object, Scenario, eventually, kind, manifest, promptly, uids};
}
