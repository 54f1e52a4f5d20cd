//! What rayfleet aims for, and whether the medians reach it.

use super::contender::Contender::{self, Floor, Peers, Rayfleet, Release, Tuned};
use super::report::{Figures, Results, number};
use super::workloads::Workload::{self, A, B, C, D, E, F, G, H};
use crate::Daemon;

pub(super) fn render(results: &Results) -> String {
    let ours = |workload, key: &str| results.summary(workload, Rayfleet, key);
    let ratio = |workload, key, other: Contender| {
        Some(ours(workload, key)?.median / results.summary(workload, other, key)?.median)
    };
    let mut text = String::from("| Target | At most | Measured | |\n|---|---|---|---|\n");
    let mut row = |workload, what: &str, limit: f64, measured: Option<f64>| {
        let (measured, is_met) = match measured.filter(|measured| measured.is_finite()) {
            _ if ours(workload, "seconds").is_some_and(|time| time.is_unfinished) => ("unfinished".into(), false),
            Some(measured) => (number(measured), measured <= limit),
            None => return,
        };
        let verdict = if is_met { "met" } else { "**missed**" };
        text += &format!("| {workload:?}: {what} | {} | {measured} | {verdict} |\n", number(limit));
    };
    for (other, name, limit) in
        [(Floor, "floor's", 1.15), (Peers, "peers' at defaults", 1.0 / 3.0), (Tuned, "tuned peers'", 1.0)]
    {
        for workload in [A, B, C] {
            row(workload, &format!("time ÷ the {name}"), limit, ratio(workload, "seconds", other));
        }
    }
    row(C, "the small cluster's wait ÷ KubeRay's at defaults", 0.1, ratio(C, "small", Peers));
    // Against whichever setting suits the peers best.
    let worst =
        |workload, key| [Peers, Tuned].into_iter().filter_map(|other| ratio(workload, key, other)).reduce(f64::max);
    row(A, "CPU ÷ the peers' least", 1.0 / 3.0, worst(A, "cpu"));
    row(A, "writes ÷ the peers' fewest", 0.5, worst(A, "writes"));
    row(D, "memory ÷ the peers' least", 0.1, worst(D, "memory"));
    let memory = |workload, key, daemon: Daemon| Some(ours(workload, &format!("{key}/{daemon}"))?.median);
    row(D, "raycluster-controller's memory, MiB", 50.0, memory(D, "memory", Daemon::RayCluster));
    row(D, "writes, in the worst round", 0.0, ours(D, "writes").map(|writes| writes.most));
    let largest = Daemon::ALL.into_iter().filter_map(|daemon| memory(E, "empty", daemon)).reduce(f64::max);
    row(E, "the largest controller with no objects, MiB", 15.0, largest);
    for workload in [A, B, C, D] {
        for (key, name) in [("cpu", "CPU"), ("memory", "memory"), ("writes", "writes")] {
            row(workload, &format!("{name} ÷ the last release's"), 1.05, ratio(workload, key, Release));
        }
    }
    row(F, "from a loss to the head's label, at the 99th percentile, s", 1.0, ours(F, "loss").map(|it| it.median));
    row(F, "from trouble to the status, in the worst round, s", 5.0, ours(F, "trouble").map(|it| it.most));
    row(
        G,
        "added memory per node ÷ that at a tenth of the size",
        1.0,
        growth(results, G, |it| it.get("added").copied()),
    );
    row(H, "CPU per server, likewise", 1.0, growth(results, H, |it| it.get("millicores").copied()));
    for workload in [A, B, C] {
        let time = growth(results, workload, |figures| figures.get("seconds").copied());
        row(workload, "time per object ÷ that at a tenth of the size", 1.2, time);
        let memory = growth(results, workload, |figures| Some(figures.get("memory")? - figures.get("warm")?));
        row(workload, "added memory per object, likewise", 1.2, memory);
    }
    text
}

fn growth(results: &Results, workload: Workload, cost: impl Fn(&Figures) -> Option<f64> + Copy) -> Option<f64> {
    // At other sizes the small runs are not a tenth.
    if !results.size(workload)?.is_multiple_of(10) {
        return None;
    }
    let [full, tenth] = [false, true].map(|tenth| results.summarise(workload, Rayfleet, tenth, cost));
    let (full, tenth) = (full?.median, tenth?.median);
    // A difference of two memory readings can be nothing, or less.
    (tenth > 0.0).then(|| full / 10.0 / tenth)
}

#[cfg(test)]
mod tests {
    use super::super::report::{Run, UNFINISHED};
    use super::*;

    #[test]
    fn a_target_is_judged_by_the_medians_and_missed_by_an_unfinished_run() {
        let mut results = Results::open(None).unwrap();
        let times = [(A, Floor, 9.0), (A, Tuned, 9.0), (A, Rayfleet, 9.5), (A, Rayfleet, 10.0), (A, Rayfleet, 99.0)];
        for (workload, contender, seconds) in times.into_iter().chain([(B, Floor, 8.0), (B, Rayfleet, 1.0)]) {
            let mut figures = Figures::from([("seconds".into(), seconds)]);
            figures.extend((seconds == 1.0).then(|| (UNFINISHED.into(), 1.0)));
            results.add(Run { workload, contender, figures, ..Run::default() }).unwrap();
        }
        let table = render(&results);
        for row in [
            "| A: time ÷ the floor's | 1.15 | 1.11 | met |",
            "| A: time ÷ the tuned peers' | 1 | 1.11 | **missed** |",
            "| B: time ÷ the floor's | 1.15 | unfinished | **missed** |",
        ] {
            assert!(table.contains(row), "{table}");
        }
    }
}
