//! Fleets under a HorizontalPodAutoscaler.
