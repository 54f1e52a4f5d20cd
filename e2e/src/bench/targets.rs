//! What rayfleet aims for, and whether the medians reach it.

use super::contender::Contender::{self, Floor, Peers, Rayfleet, Tuned};
use super::report::{Figures, Results, number};
use super::workloads::Workload::{self, A, B, C, D, E};
use crate::Daemon;

pub(super) fn render(results: &Results) -> String {
    let ours = |workload, key: &str| results.summary(workload, Rayfleet, key).filter(|ours| !ours.is_unfinished);
    let ratio = |workload, key, other: Contender| {
        Some(ours(workload, key)?.median / results.summary(workload, other, key)?.median)
    };
    let mut text = String::from("| Target | At most | Measured | |\n|---|---|---|---|\n");
    let mut row = |what: String, limit: f64, measured: Option<f64>| {
        if let Some(measured) = measured.filter(|measured| measured.is_finite()) {
            let verdict = if measured <= limit { "met" } else { "**missed**" };
            text += &format!("| {what} | {} | {} | {verdict} |\n", number(limit), number(measured));
        }
    };
    for (other, name, limit) in
        [(Floor, "floor's", 1.25), (Peers, "peers' at defaults", 1.0 / 3.0), (Tuned, "tuned peers'", 1.0)]
    {
        for workload in [A, B, C] {
            row(format!("{workload:?}: time ÷ the {name}"), limit, ratio(workload, "seconds", other));
        }
    }
    row("C: the small cluster's wait ÷ KubeRay's at defaults".into(), 0.1, ratio(C, "small", Peers));
    // Against whichever setting suits the peers best.
    let worst =
        |workload, key| [Peers, Tuned].into_iter().filter_map(|other| ratio(workload, key, other)).reduce(f64::max);
    row("A: CPU ÷ the peers' least".into(), 1.0 / 3.0, worst(A, "cpu"));
    row("A: writes ÷ the peers' fewest".into(), 0.5, worst(A, "writes"));
    row("D: memory ÷ the peers' least".into(), 0.2, worst(D, "memory"));
    let memory = |workload, key, daemon: Daemon| Some(ours(workload, &format!("{key}/{daemon}"))?.median);
    row("D: raycluster-controller's memory, MiB".into(), 50.0, memory(D, "memory", Daemon::RayCluster));
    row("D: writes, in the worst round".into(), 0.0, ours(D, "writes").map(|writes| writes.most));
    let largest = Daemon::ALL.into_iter().filter_map(|daemon| memory(E, "empty", daemon)).reduce(f64::max);
    row("E: the largest controller with no objects, MiB".into(), 15.0, largest);
    for workload in [A, B, C] {
        let time = growth(results, workload, |figures| figures.get("seconds").copied());
        row(format!("{workload:?}: time per object ÷ that at a tenth of the size"), 1.2, time);
        let memory = growth(results, workload, |figures| Some(figures.get("memory")? - figures.get("warm")?));
        row(format!("{workload:?}: added memory per object, likewise"), 1.2, memory);
    }
    text
}

fn growth(results: &Results, workload: Workload, cost: impl Fn(&Figures) -> Option<f64> + Copy) -> Option<f64> {
    let [full, tenth] = [false, true].map(|tenth| results.summarise(workload, Rayfleet, tenth, cost));
    Some(full.filter(|full| !full.is_unfinished)?.median / 10.0 / tenth?.median)
}
