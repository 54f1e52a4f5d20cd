//! The kinds as whole objects.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::cluster::{ClusterSpec, ClusterStatus};
use crate::cron_job::{CronJobSpec, CronJobStatus};
use crate::fleet::{FleetSpec, FleetStatus};
use crate::job::{JobSpec, JobStatus};
use crate::replica_set::{ReplicaSetSpec, ReplicaSetStatus};
use crate::service::{RayServiceSpec, RayServiceStatus};

macro_rules! kind {
    ($(#[$doc:meta])* $kind:ident($spec:ty, $status:ty) in $group:literal / $version:literal as $plural:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Deserialize)]
        pub struct $kind {
            /// Standard object metadata.
            #[serde(default)]
            pub metadata: ObjectMeta,
            /// What is asked for.
            pub spec: $spec,
            /// What the controller last saw.
            pub status: Option<$status>,
        }

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }

        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut object = serializer.serialize_struct(stringify!($kind), 5)?;
                object.serialize_field("apiVersion", <Self as k8s_openapi::Resource>::API_VERSION)?;
                object.serialize_field("kind", stringify!($kind))?;
                object.serialize_field("metadata", &self.metadata)?;
                object.serialize_field("spec", &self.spec)?;
                if let Some(status) = &self.status {
                    object.serialize_field("status", status)?;
                }
                object.end()
            }
        }
    };
}

kind! {
    /// Rolls out identical Ray clusters, as a Deployment does pods.
    RayClusterFleet(FleetSpec, FleetStatus) in "orchestration.aibrix.ai" / "v1alpha1" as "rayclusterfleets"
}

kind! {
    /// Keeps a number of identical Ray clusters.
    RayClusterReplicaSet(ReplicaSetSpec, ReplicaSetStatus)
        in "orchestration.aibrix.ai" / "v1alpha1" as "rayclusterreplicasets"
}

kind! {
    /// One Ray head and its workers.
    RayCluster(ClusterSpec, ClusterStatus) in "ray.io" / "v1" as "rayclusters"
}

kind! {
    /// Runs a command on a Ray cluster.
    RayJob(JobSpec, JobStatus) in "ray.io" / "v1" as "rayjobs"
}

kind! {
    /// Creates RayJobs on a schedule.
    RayCronJob(CronJobSpec, CronJobStatus) in "ray.io" / "v1" as "raycronjobs"
}

kind! {
    /// Serves Ray Serve applications from one cluster after another.
    RayService(RayServiceSpec, RayServiceStatus) in "ray.io" / "v1" as "rayservices"
}
