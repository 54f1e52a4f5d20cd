//! Keeps the RayClusters of each RayClusterReplicaSet.
