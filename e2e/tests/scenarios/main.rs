//! The end-to-end scenarios. They are one binary so that they can share control planes.
//!
//! Every scenario also fails if a controller logs an error, draws an API warning or dies.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

mod absurd_input;
mod autoscaling;
mod bad_input;
mod bad_nodes;
mod batch;
mod bench;
mod bounds;
mod canary;
mod chain;
mod chart;
mod cluster_conditions;
mod cluster_features;
mod concurrent_edits;
mod crds;
mod daemon;
mod deadline;
mod deletion;
mod deployment_parity;
mod drain_on_deletion;
mod dry_run;
mod faults;
mod fleet_lifecycle;
mod foreign_crds;
mod gateways;
mod gitops;
mod head_service;
mod held_back;
mod install;
mod jobs;
mod kueue;
mod leader_election;
mod maintenance;
mod manifests;
mod model_server;
mod monitoring;
mod node;
mod peers;
mod plugin;
mod pods;
mod refusals;
mod repair;
mod restarts;
mod rolling;
mod scaling;
mod scarce_gpus;
mod scripts;
mod serve;
mod server_health;
mod services;
mod serving;
mod simulated_kubelet;
mod stalls;
mod startup;
mod suspension;
mod unserved;
mod upgrade;
mod vllm;
mod warnings;
