//! What the controllers of KubeRay's kinds share: its settings, gang scheduling, Services, and the client of Ray's
//! dashboard. Nothing here does I/O.

pub mod auth;
pub mod cluster;
pub mod converge;
pub mod dashboard;
pub mod environment;
pub mod flags;
pub mod gang;
pub mod gates;
pub mod origin;
pub mod scheduler;
pub mod serve;
pub mod service;
pub mod totals;

/// The name under which the other operator is reported.
pub const KUBERAY: &str = "KubeRay";
/// The Lease by which KubeRay leads.
pub const KUBERAY_LEASE: &str = "ray-operator-leader";
/// Stands where KubeRay puts its version.
pub const OPERATOR: &str = concat!("rayfleet-", env!("CARGO_PKG_VERSION"));
/// The port of Serve's proxy, unless the Ray container names another.
pub const SERVE_PORT: i32 = 8000;
