//! Runs the pods and Services of each RayCluster.
