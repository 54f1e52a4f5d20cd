//! Checks on specs. Each refusal names the field and the fix.

mod autoscaling;
mod checked;
mod cluster;
#[cfg(feature = "cron")]
mod cron_job;
mod embedded;
mod fault_tolerance;
mod job;
mod replicated;
mod service;

pub use checked::{CheckedCluster, CheckedGroup, GroupPath};
pub use cluster::{cluster, cluster_name};
#[cfg(feature = "cron")]
pub use cron_job::{cron_job, cron_job_name};
pub use job::{job, job_name};
pub use replicated::{fleet, replica_set, serving};
pub use service::{CheckedService, service, service_name};

pub use crate::invalid::Invalid;

fn refuse_if(broken: bool, field: impl std::fmt::Display, problem: &str) -> Result<(), Invalid> {
    if broken { Err(Invalid::new(field.to_string(), problem)) } else { Ok(()) }
}

fn not_negative(value: i32, field: impl std::fmt::Display) -> Result<(), Invalid> {
    refuse_if(value < 0, field, "is negative; set it to 0 or more")
}

/// Checks that Kubernetes accepts these labels.
pub fn labels(labels: &crate::StringMap, field: impl std::fmt::Display) -> Result<(), Invalid> {
    use crate::names::{is_label_key, is_label_value};
    match labels.iter().find(|(key, value)| !is_label_key(key) || !is_label_value(value)) {
        Some((key, _)) => Err(Invalid::new(
            format!("{field}[{key}]"),
            "is not a valid label; use at most 63 letters, digits and inner '-', '_' or '.', after an optional prefix/",
        )),
        None => Ok(()),
    }
}
