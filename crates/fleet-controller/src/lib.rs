//! Rolls out RayClusterFleets.
