//! What is known of a ReplicaSet, its clusters and their pods. This is data alone, and decides nothing.

mod cluster_state;
mod kueue;
mod node;
mod objects;
mod owned_clusters;

pub(crate) use cluster_state::{ClusterState, RESTART_LIMIT, crashes_since, head_of};
pub(crate) use kueue::Admission;
pub use kueue::{LocalQueue, Workload};
pub use node::Node;
pub(crate) use node::tolerates;
pub use objects::{Budget, Cluster, Pod, ReplicaSet};
pub(crate) use objects::{Finalizers, OriginalLabels};
pub(crate) use owned_clusters::{OwnedClusters, StuckCluster, belongs_by_name, siblings, stuck_at};
