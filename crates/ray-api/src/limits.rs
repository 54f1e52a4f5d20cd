//! Bounds far above real use, which keep a mistyped number from flooding the API server.

use crate::cluster::ClusterSpec;
use crate::template::ClusterTemplate;
use crate::validate::Invalid;

/// The most worker groups that our CRDs admit.
pub const MAX_GROUPS: u32 = 256;

/// The largest spec of a RayCluster, as JSON. etcd takes 1.5 MiB for an object, of which annotations may have 256 KiB,
/// and the status needs room too.
pub const MAX_SPEC_BYTES: usize = 1 << 20;
/// The same in a fleet's template, to which labels are added on the way down.
pub const MAX_TEMPLATE_BYTES: usize = 1_000_000;

/// Checks the size of a RayCluster's spec, or of the one in a template.
pub fn size(field: &str, bytes: usize, most: usize) -> Result<(), Invalid> {
    if bytes <= most {
        return Ok(());
    }
    let problem = format!("is {bytes} bytes as JSON, and the limit is {most}; move large values to a ConfigMap");
    Err(Invalid::new(field, problem))
}

/// How large an object may be. All controllers must be given the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "flags", derive(clap::Args))]
pub struct Limits {
    /// The most clusters that a fleet or a ReplicaSet may ask for
    #[cfg_attr(feature = "flags", arg(long, value_name = "N", default_value_t = Self::default().max_replicas))]
    pub max_replicas: u32,
    /// The most pods that a cluster may ask for
    #[cfg_attr(feature = "flags", arg(long, value_name = "N", default_value_t = Self::default().max_pods_per_cluster))]
    pub max_pods_per_cluster: u32,
    /// The most worker groups in a cluster
    #[cfg_attr(feature = "flags", arg(long, value_name = "N", default_value_t = MAX_GROUPS))]
    pub max_worker_groups: u32,
}

impl Default for Limits {
    fn default() -> Self {
        // A ReplicaSet's status has a record of each cluster, and must fit one object.
        Self { max_replicas: 2000, max_pods_per_cluster: 10_000, max_worker_groups: MAX_GROUPS }
    }
}

impl Limits {
    /// Checks the `replicas` of a fleet or a ReplicaSet.
    pub fn replicas(self, replicas: i32) -> Result<(), Invalid> {
        within(replicas.into(), self.max_replicas, "spec.replicas", "clusters", "--max-replicas")
    }

    /// Checks its template, if that can be read.
    pub fn template(self, template: &ClusterTemplate) -> Result<(), Invalid> {
        let spec = template.spec.as_ref().and_then(|spec| spec.view().ok());
        spec.iter().try_for_each(|spec| self.cluster(spec)).map_err(|over| over.under("spec.template"))
    }

    /// Checks the size of a cluster. A suspended one asks for no pod, and must be able to give up those that it has.
    pub fn cluster(self, spec: &ClusterSpec) -> Result<(), Invalid> {
        let (groups, field) = (&spec.worker_group_specs, "spec.workerGroupSpecs");
        let count = i64::try_from(groups.len()).unwrap_or(i64::MAX);
        within(count, self.max_worker_groups, field, "groups", "--max-worker-groups")?;
        let pods = groups.iter().map(|group| i64::from(group.size().desired) * i64::from(group.size().hosts));
        let count = if spec.suspend { 0 } else { pods.fold(1, i64::saturating_add) };
        within(count, self.max_pods_per_cluster, field, "pods", "--max-pods-per-cluster")
    }
}

fn within(count: i64, most: u32, field: &str, unit: &str, flag: &str) -> Result<(), Invalid> {
    if count <= most.into() {
        return Ok(());
    }
    Err(Invalid::new(field, format!("asks for {count} {unit}, and the limit is {most}; lower it, or raise {flag}")))
}
