//! The workload of `--maintenance`: every node is drained in turn, under three replicas of two nodes each.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;

use super::Options;
use super::report::Summary;
use crate::kind::BUDGET;
use crate::patching::{Cost, Patching, REPLICAS};
use crate::{ControlPlane, Object, Peer, Scenario, crds, manifest};

/// These stand for half an hour, and for the default of a minute.
const LOAD_TIME: Duration = Duration::from_secs(15);
const CAPACITY_WAIT_SECONDS: i32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setup {
    Rayfleet,
    Peers,
    PeersWithBudget,
}

#[derive(Clone, Copy)]
struct Case {
    setup: Setup,
    has_spare_pair: bool,
}

pub(super) fn run(options: &Options) -> Result<String> {
    let plane = |crds| ControlPlane::private_with_scheduler(&[crds, crds::stand_ins()].concat());
    let ours = plane(crds::ours());
    let theirs = options.peer_crds.as_deref().map(|folder| plane(crds::read(folder)));
    let mut peers = Vec::new();
    if let (Some(plane), Some(kuberay), Some(aibrix)) = (&theirs, &options.kuberay, &options.aibrix) {
        peers.extend([Peer::kuberay(kuberay, plane, &[]), Peer::aibrix(aibrix, plane, &[])]);
    }
    let mut cases = Vec::new();
    for has_spare_pair in [true, false] {
        cases.push((Case { setup: Setup::Rayfleet, has_spare_pair }, &ours));
        for setup in [Setup::Peers, Setup::PeersWithBudget] {
            cases.extend(theirs.as_ref().map(|plane| (Case { setup, has_spare_pair }, plane)));
        }
    }

    // Each run has a namespace and nodes of its own, and mostly waits, so the cases of a round run side by side.
    let mut costs = vec![Vec::new(); cases.len()];
    for round in 1..=options.rounds {
        eprintln!("hack/bench: maintenance, round {round} of {}", options.rounds);
        thread::scope(|scope| {
            let runs: Vec<_> = cases.iter().map(|(case, plane)| scope.spawn(move || case.run(plane))).collect();
            for ((run, costs), (case, _)) in runs.into_iter().zip(&mut costs).zip(&cases) {
                costs.push(run.join().ok().context("a run has failed")?.with_context(|| case.label())?);
            }
            anyhow::Ok(())
        })?;
    }
    let mut report = String::from(
        "| Median (range) | Fewest serving | Replica-seconds lost | Requests lost | Requests sent | Model loads | Time, s | Rounds given up |\n\
         |---|---|---|---|---|---|---|---|\n",
    );
    for ((case, _), costs) in cases.iter().zip(&costs) {
        let given_up = costs.iter().filter(|cost| cost.is_unfinished).count();
        report += &format!("| {} | {} | {given_up} of {} |\n", case.label(), cells(costs).join(" | "), costs.len());
    }
    Ok(report)
}

impl Case {
    fn run(self, plane: &Arc<ControlPlane>) -> Result<Cost> {
        let mut scenario = Scenario::on(plane.clone());
        let nodes = 2 * (REPLICAS + usize::from(self.has_spare_pair));
        let patching = Patching::new(&scenario, nodes, LOAD_TIME);
        let mut fleet = patching.plain_fleet();
        if self.setup == Setup::Rayfleet {
            scenario.allow_nodes();
            scenario.run_all(|launch| launch);
            fleet = patching.fleet();
            if !self.has_spare_pair {
                let rollout = json!({"whenNoCapacity": "ReplaceInPlace", "capacityWaitSeconds": CAPACITY_WAIT_SECONDS});
                fleet = fleet.with("/spec/rollout", rollout);
            }
        }
        if self.setup == Setup::PeersWithBudget {
            // One pod may go at a time, and the next only when the model has loaded again. Any stricter blocks every drain.
            let spec =
                json!({"minAvailable": 2 * REPLICAS - 1, "selector": {"matchLabels": {"ray.io/is-ray-node": "yes"}}});
            scenario.apply(&manifest::object(BUDGET, "llm", json!({"spec": spec})));
        }
        scenario.apply(&fleet);
        patching.run(|_| {})
    }

    fn label(self) -> String {
        let setup = match self.setup {
            Setup::Rayfleet => "rayfleet",
            Setup::Peers => "peers",
            Setup::PeersWithBudget => "peers with a budget",
        };
        format!("{}: {setup}", if self.has_spare_pair { "8 nodes" } else { "6 nodes" })
    }
}

fn cells(costs: &[Cost]) -> [String; 6] {
    let figures: [fn(&Cost) -> f64; 6] = [
        |cost| cost.fewest_serving as f64,
        |cost| cost.replica_seconds_lost.round(),
        |cost| cost.requests_lost as f64,
        |cost| cost.requests as f64,
        |cost| cost.loads as f64,
        |cost| cost.seconds.round(),
    ];
    figures.map(|figure| Summary::of(costs.iter().map(figure).collect()).map(|it| it.to_string()).unwrap_or_default())
}
