//! Label and annotation keys, and the fixed values that go with them.

/// On pods and Services: the RayCluster's name.
pub const CLUSTER: &str = "ray.io/cluster";
/// On pods: [`HEAD`] or [`WORKER`].
pub const NODE_TYPE: &str = "ray.io/node-type";
/// The head's [`NODE_TYPE`].
pub const HEAD: &str = "head";
/// A worker's [`NODE_TYPE`].
pub const WORKER: &str = "worker";
/// On pods: the worker group's name, or [`HEAD_GROUP`].
pub const GROUP: &str = "ray.io/group";
/// The head's [`GROUP`]. Ray's autoscaler depends on it.
pub const HEAD_GROUP: &str = "headgroup";
/// On pods and the head Service: `<cluster>-<node type>`.
pub const IDENTIFIER: &str = "ray.io/identifier";
/// On every Ray pod: `yes`.
pub const IS_RAY_NODE: &str = "ray.io/is-ray-node";
/// On a cluster's children: `kuberay`, which existing selectors and dashboards expect.
pub const APP_NAME: &str = "app.kubernetes.io/name";
/// On a cluster's children: `kuberay-operator`, for the same reason.
pub const CREATED_BY: &str = "app.kubernetes.io/created-by";
/// On workers: the replica's number within its group.
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
/// On multi-host workers: the name that the pods of one replica share.
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
/// On multi-host workers: the pod's number within its replica.
pub const HOST_INDEX: &str = "ray.io/replica-host-index";
/// On clusters that a RayJob or RayService made: that kind.
pub const ORIGIN_KIND: &str = "ray.io/originated-from-crd";
/// Beside [`ORIGIN_KIND`]: that object's name.
pub const ORIGIN_NAME: &str = "ray.io/originated-from-cr-name";
/// On a RayService's pods and on the serve Service.
pub const SERVE: &str = "ray.io/serve";
/// The only label of the workers' headless Service: the cluster's name.
pub const HEADLESS_SERVICE: &str = "ray.io/headless-worker-svc";
/// On fleets and pods: the model's name, by which AIBrix routes requests.
pub const MODEL_NAME: &str = "model.aibrix.ai/name";

/// Environment variable of the Ray container: how Ray authenticates requests.
pub const AUTH_MODE_VARIABLE: &str = "RAY_AUTH_MODE";
/// Environment variable of the Ray container: the whole `ray start` command for its node, with `--block`.
pub const RAY_START_VARIABLE: &str = "KUBERAY_GEN_RAY_START_CMD";

/// Annotation on a cluster or pod template: `true` leaves the Ray container's command as written.
pub const OVERWRITE_COMMAND: &str = "ray.io/overwrite-container-cmd";
/// Annotation on a cluster: `true` asks for the serve Service.
pub const ENABLE_SERVE_SERVICE: &str = "ray.io/enable-serve-service";
/// Annotation on a cluster and its head: whether GCS fault tolerance is on.
pub const FAULT_TOLERANCE: &str = "ray.io/ft-enabled";
/// Annotation on a cluster and its head: the prefix of its keys in Redis.
pub const STORAGE_NAMESPACE: &str = "ray.io/external-storage-namespace";
/// Annotation on the head: a digest of the spec that it was made from.
pub const SPEC_HASH: &str = "ray.io/upgrade-strategy-recreate-hash";
/// Annotation on the head: who computed [`SPEC_HASH`].
pub const OPERATOR_VERSION: &str = "ray.io/kuberay-version";
/// Annotation on a cluster: `true` leaves a provisioned cluster's lost head missing.
pub const NO_HEAD_RESTART: &str = "ray.io/disable-provisioned-head-restart";
/// Annotation on a cluster: the seconds that its deletion waits for Redis to be cleaned.
pub const CLEANUP_TIMEOUT: &str = "ray.io/gcs-ft-deletion-timeout";
/// Finalizer on a cluster whose keys are in Redis.
pub const CLEANUP_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";
/// Annotation on a cleanup Job, which has no owner: its cluster's UID.
pub const CLUSTER_UID: &str = "rayfleet.dev/cluster-uid";
/// Annotation on multi-host workers until all pods of their replica exist.
pub const ASSEMBLING: &str = "rayfleet.dev/assembling";
/// Annotation on a Service or Ingress: the labels that came from the spec, and that go when the spec drops them.
pub const COPIED_LABELS: &str = "rayfleet.dev/copied-labels";
/// The same for annotations. On a ReplicaSet it names those that came from the fleet.
pub const COPIED_ANNOTATIONS: &str = "rayfleet.dev/copied-annotations";

/// On a ReplicaSet, its selector, its template and its clusters: the name of their revision.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// On a fleet's pods: the [`TEMPLATE_HASH`] of their cluster.
pub const POD_REVISION: &str = "rayfleet.dev/revision";
/// On a fleet's pods: the fleet's name, shortened if it does not fit a label.
pub const FLEET_NAME: &str = "orchestration.aibrix.ai/raycluster-fleet-name";

/// Annotation on a fleet and its ReplicaSets: the revision number.
pub const REVISION: &str = "deployment.kubernetes.io/revision";
/// Annotation on a reused ReplicaSet: its former revisions.
pub const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
/// Annotation on a ReplicaSet: the fleet's replicas when it was last sized.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
/// Annotation on a ReplicaSet: the fleet's replicas plus surge when it was last sized.
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
/// Annotation on a fleet: a revision to go back to, or 0 for the previous one.
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// Annotation on a cluster: a scale-down takes lower costs first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// Annotation on a cluster: it is never repaired, so that it can be examined.
pub const HOLD: &str = "rayfleet.dev/hold";
/// Annotation on a cluster, with any value: it is to be replaced, as if its node were cordoned.
pub const REPLACE: &str = "rayfleet.dev/replace";
/// On a PodDisruptionBudget that replicaset-controller has made: its RayCluster's name.
pub const PROTECTS: &str = "rayfleet.dev/protects";
/// Finalizer on a serving cluster and its ReplicaSet: a deletion waits for the requests in flight.
pub const DRAIN_FINALIZER: &str = "rayfleet.dev/drain";
/// Annotation on a ReplicaSet: a digest of the fleet's template that it was made from.
pub const TEMPLATE_DIGEST: &str = "rayfleet.dev/template-digest";
/// Annotation on a ReplicaSet: the UID and last generation of the fleet for which it was the current revision.
pub const CURRENT_FOR: &str = "rayfleet.dev/current-for";
/// Annotation on a pod: as JSON, the values that its serving labels had before they were changed.
pub const ORIGINAL_LABELS: &str = "rayfleet.dev/original-labels";
/// Annotation on a head while it has its serving labels. A suspension waits a little for it to go.
pub const IN_TRAFFIC: &str = "rayfleet.dev/in-traffic";
/// Annotation on a cluster: as JSON, the labels for Kueue that its ReplicaSet passed on to it.
pub const KUEUE_LABELS: &str = "rayfleet.dev/kueue-labels";
/// Annotation on a cluster: when it began to finish its requests, before its deletion.
pub const DRAINING_SINCE: &str = "rayfleet.dev/draining-since";
/// Annotation on a cluster that has been suspended so that another can be scheduled: that other's name.
pub const GAVE_WAY_TO: &str = "rayfleet.dev/gave-way-to";
/// Annotation on a ReplicaSet that has given up a cluster for another: that other's name, and its available clusters.
pub const MADE_ROOM_FOR: &str = "rayfleet.dev/made-room-for";
/// Annotation on a ReplicaSet: `true` if its fleet's strategy is Recreate.
pub const RECREATE: &str = "rayfleet.dev/recreate";
/// Annotation on a fleet: the revision that may go on past its canary.
pub const PROMOTE: &str = "rayfleet.dev/promote";
/// Annotation on a fleet: any new value has a failed revision tried again.
pub const RETRY: &str = "rayfleet.dev/retry";
/// kubectl's record of the last applied manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[expect(deprecated)]
pub use crate::deprecated::current_for;

/// Whether `key` is `true` in any letter case, which is how KubeRay reads its switches.
pub fn is_true(map: &crate::StringMap, key: &str) -> bool {
    map.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
