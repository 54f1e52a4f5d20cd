//! A tiny run keeps the benchmark working. It holds counts, and never times.

use std::fs;
use std::process::Command;

use e2e::checkout;
use e2e::prelude::*;

#[test]
fn a_tiny_benchmark_runs_every_workload_and_counts_the_requests() {
    let out = checkout::scratch_path();
    let bench = |arguments: &str| {
        let mut command = Command::new(checkout::binary("bench"));
        let output = command.args(arguments.split(' ')).arg("--out").arg(&out).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (succeeded, report, progress) = bench("--size 1 --rounds 1 --idle 1 --limit 300 --reuse");
    assert!(succeeded, "{progress}");
    let runs = fs::read_to_string(out.join("runs.jsonl")).unwrap();
    let runs: Vec<Value> = runs.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(runs.len() == 17 && runs.iter().all(|run| run["figures"]["unfinished"].is_null()), "{progress}");
    let figure = |workload: &str, contender: &str, key: &str| {
        let is_it =
            |run: &&Value| run["workload"] == workload && run["contender"] == contender && run["tenth"] == false;
        runs.iter().find(is_it).unwrap()["figures"][key].as_f64().unwrap()
    };
    // A ReplicaSet, a cluster, a Service, four pods and three statuses, for each of ten fleets.
    assert_eq!(figure("A", "floor", "writes"), 100.0);
    for (workload, pods) in [("A", 40.0), ("B", 40.0), ("C", 2.0)] {
        assert_eq!(figure(workload, "floor", "request/create pods 201"), pods);
        let small = if workload == "C" { 4.0 } else { 0.0 };
        assert_eq!(figure(workload, "rayfleet", "request/create pods 201"), pods + small);
    }
    assert_eq!(figure("D", "rayfleet", "writes"), 0.0);
    assert!(figure("D", "rayfleet", "reads") > 0.0 && figure("D", "rayfleet", "memory") > 0.0);
    assert!(figure("F", "rayfleet", "loss") >= figure("F", "rayfleet", "loss_median"));
    assert!(figure("F", "rayfleet", "trouble") > 0.0);
    assert!(report.contains("| G: added memory, MiB |") && report.contains("| H: CPU, millicores |"), "{report}");
    assert!(report.contains("| D: writes, in the worst round | 0 | 0 | met |"), "{report}");
    assert!(fs::read_to_string(out.join("chart.svg")).unwrap().contains(">rayfleet</text>"));

    assert_eq!(bench("--size 1 --rounds 1"), (true, report, String::new()), "finished runs are not repeated");
    assert!(bench("--size 2").2.contains("give --size 1"));
    fs::remove_dir_all(out).unwrap();
}

#[test]
fn a_tiny_benchmark_of_jobs_finishes_the_healthy_ones() {
    let arguments = "--jobs --size 2 --rounds 1 --limit 300".split(' ');
    let output = Command::new(checkout::binary("bench")).args(arguments).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("| rayfleet | ") && !report.contains("over"), "{output:?}");
}
