//! KubeRay's feature gates.

use reconcile_kit::daemon::switch;

/// Gates of features that are refused whatever the gate says.
const WITHOUT_EFFECT: [&str; 4] =
    ["RayClusterNetworkPolicy", "RayClusterMTLS", "RayClusterHistoryServer", "GCSFaultToleranceEmbeddedStorage"];

/// The gates that change what is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    /// `RayClusterStatusConditions`: status has conditions, and suspension goes through them.
    pub conditions: bool,
    /// `RayJobDeletionPolicy`: a RayJob may have a `deletionStrategy`, and a worker group may be suspended.
    pub deletion_policy: bool,
    /// `RayMultiHostIndexing`: workers are numbered, and the hosts of a replica live and die together.
    pub indexing: bool,
    /// `KubernetesWAS`: clusters that ask for gang scheduling mean Kubernetes' own.
    pub workload_scheduling: bool,
    /// `RayCronJob`: that kind is served.
    pub cron_jobs: bool,
    /// `SidecarSubmitterRestart`: a submitter in the head is restarted when it fails.
    pub sidecar_restart: bool,
    /// `RayServiceIncrementalUpgrade`: a RayService may upgrade in steps.
    pub incremental_upgrade: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            conditions: true,
            deletion_policy: true,
            indexing: true,
            workload_scheduling: false,
            cron_jobs: false,
            sidecar_restart: false,
            incremental_upgrade: true,
        }
    }
}

impl Gates {
    /// Reads `Name=true,Name=false`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        let mut known = [
            ("RayClusterStatusConditions", &mut gates.conditions),
            ("RayJobDeletionPolicy", &mut gates.deletion_policy),
            ("RayMultiHostIndexing", &mut gates.indexing),
            ("KubernetesWAS", &mut gates.workload_scheduling),
            ("RayCronJob", &mut gates.cron_jobs),
            ("SidecarSubmitterRestart", &mut gates.sidecar_restart),
            ("RayServiceIncrementalUpgrade", &mut gates.incremental_upgrade),
        ];
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, value) = entry.split_once('=').map_or((entry, ""), |(name, value)| (name.trim(), value.trim()));
            let value = switch(value).map_err(|_| format!("--feature-gates: write {name}=true or {name}=false"))?;
            if let Some((_, gate)) = known.iter_mut().find(|(known, _)| *known == name) {
                **gate = value;
            } else if !WITHOUT_EFFECT.contains(&name) {
                let names: Vec<_> = known.iter().map(|(name, _)| *name).chain(WITHOUT_EFFECT).collect();
                return Err(format!("--feature-gates: {name} is unknown; the gates are {}", names.join(", ")));
            }
        }
        Ok(gates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_gate_of_kuberay_is_accepted_and_no_other() {
        let gates = Gates::parse("RayClusterMTLS=true, RayClusterStatusConditions=false,");
        assert_eq!(gates, Ok(Gates { conditions: false, ..Gates::default() }));
        assert!(Gates::parse("RayClusterConditions=true").unwrap_err().contains("RayClusterConditions is unknown"));
        assert!(Gates::parse("RayCronJob").unwrap_err().contains("RayCronJob=true"));
    }
}
