//! KubeRay's feature gates.

use reconcile_kit::daemon::switch;

/// Gates of other kinds, or of features that are refused whatever the gate says.
const WITHOUT_EFFECT: [&str; 7] = [
    "RayServiceIncrementalUpgrade",
    "RayClusterNetworkPolicy",
    "RayClusterMTLS",
    "RayClusterHistoryServer",
    "GCSFaultToleranceEmbeddedStorage",
    "RayCronJob",
    "SidecarSubmitterRestart",
];

/// The gates that change what is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gates {
    /// `RayClusterStatusConditions`: status has conditions, and suspension goes through them.
    pub conditions: bool,
    /// `RayJobDeletionPolicy`: a worker group may be suspended.
    pub group_suspension: bool,
    /// `RayMultiHostIndexing`: workers are numbered, and the hosts of a replica live and die together.
    pub indexing: bool,
    /// `KubernetesWAS`: clusters that ask for gang scheduling mean Kubernetes' own.
    pub workload_scheduling: bool,
}

impl Default for Gates {
    fn default() -> Self {
        Self { conditions: true, group_suspension: true, indexing: true, workload_scheduling: false }
    }
}

impl Gates {
    /// Reads `Name=true,Name=false`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        let mut known = [
            ("RayClusterStatusConditions", &mut gates.conditions),
            ("RayJobDeletionPolicy", &mut gates.group_suspension),
            ("RayMultiHostIndexing", &mut gates.indexing),
            ("KubernetesWAS", &mut gates.workload_scheduling),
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
        let gates = Gates::parse("RayCronJob=true, RayClusterStatusConditions=false,");
        assert_eq!(gates, Ok(Gates { conditions: false, ..Gates::default() }));
        assert!(Gates::parse("RayClusterConditions=true").unwrap_err().contains("RayClusterConditions is unknown"));
        assert!(Gates::parse("RayCronJob").unwrap_err().contains("RayCronJob=true"));
    }
}
