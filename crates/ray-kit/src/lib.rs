//! What the controllers of KubeRay's kinds share: its settings, gang scheduling, and the client of Ray's dashboard.
//! Nothing here does I/O.

pub mod auth;
pub mod dashboard;
pub mod environment;
pub mod gang;
pub mod gates;
pub mod scheduler;
pub mod totals;

/// The name under which the other operator is reported.
pub const KUBERAY: &str = "KubeRay";
/// The Lease by which KubeRay leads.
pub const KUBERAY_LEASE: &str = "ray-operator-leader";
