//! Fleets under Helm, Flux and Argo CD.
