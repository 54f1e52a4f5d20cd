//! The end-to-end scenarios. They are one binary so that they can share control planes.
//!
//! Every scenario also fails if a controller logs an error, draws an API warning or dies.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod bad_input;
mod chain;
mod concurrent_edits;
mod crds;
mod daemon;
mod deletion;
mod head_service;
mod leader_election;
mod node;
mod pods;
mod restarts;
mod rolling;
mod scaling;
mod simulated_kubelet;
mod startup;
