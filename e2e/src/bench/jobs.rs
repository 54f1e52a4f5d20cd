//! The workload of `--jobs`: many short RayJobs at once, a tenth of which have a dashboard that never answers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::future::{FutureExt, try_join_all};

use super::Options;
use super::arena::Arena;
use super::contender::{Contender, Processes};
use super::report::{Figures, Summary, UNFINISHED};
use crate::kind::RAY_JOB;
use crate::{ControlPlane, Object, Trouble, crds, manifest};

const JOBS: usize = 500;
const HANGING: &str = "hanging";
const HEALTHY: &str = "healthy";
const CONTENDERS: [(Contender, &str); 3] =
    [(Contender::Rayfleet, "rayfleet"), (Contender::Peers, "KubeRay, defaults"), (Contender::Tuned, "KubeRay, tuned")];
const COLUMNS: [(&str, &str); 4] =
    [("seconds", "Time, s"), ("memory", "Memory, MiB"), ("cpu", "CPU, s"), ("writes", "Writes")];

pub(super) fn run(options: &Options) -> Result<String> {
    let mut contenders: Vec<_> = CONTENDERS.iter().filter(|(contender, _)| options.has_chosen(*contender)).collect();
    ensure!(!contenders.is_empty(), "--contenders: --jobs has no floor; give rayfleet, peers or tuned");
    let mut runs = Vec::new();
    for round in 1..=options.rounds {
        for (contender, label) in &contenders {
            let figures = measure(*contender, options).context(*label)?;
            let headline = COLUMNS.map(|(key, _)| format!("{key} {:.1}", figures[key])).join(", ");
            eprintln!("hack/bench: jobs, round {round} of {}: {label}: {headline}", options.rounds);
            runs.push((*contender, figures));
        }
        contenders.rotate_left(1);
    }

    let mut report =
        format!("| Median (range) | {} |\n|---|---|---|---|---|\n", COLUMNS.map(|(_, title)| title).join(" | "));
    for (contender, label) in CONTENDERS.iter().filter(|(contender, _)| options.has_chosen(*contender)) {
        let own: Vec<_> = runs.iter().filter(|(by, _)| by == contender).map(|(_, figures)| figures).collect();
        let is_unfinished = own.iter().any(|figures| figures.contains_key(UNFINISHED));
        let cells = COLUMNS.map(|(key, _)| {
            let summary = Summary::of(own.iter().map(|figures| figures[key]).collect());
            summary.map(|summary| Summary { is_unfinished, ..summary }.to_string()).unwrap_or_default()
        });
        report += &format!("| {label} | {} |\n", cells.join(" | "));
    }
    Ok(report)
}

/// From the first create until every healthy job is Complete.
fn measure(contender: Contender, options: &Options) -> Result<Figures> {
    let crds = match options.peer_crds.as_deref().filter(|_| contender.is_peer()) {
        Some(folder) => crds::read(folder),
        None => [crds::ours(), crds::optional()].concat(),
    };
    let arena = Arena::new(ControlPlane::private(&[crds::stand_ins(), crds].concat()), 0);
    let dashboards = arena.dashboards();
    dashboards.set_trouble(HANGING, Some(Trouble::Silence));
    let mut env = BTreeMap::new();
    if contender.is_peer() {
        env.insert("HTTP_PROXY".into(), dashboards.as_proxy());
    }
    let processes = Processes::start_with(contender, &arena, options, &env);
    processes.until_started();

    let total = JOBS * usize::from(options.size) / 100;
    let names: Vec<_> = (0..total).map(|it| format!("{}-{it}", if it % 10 == 0 { HANGING } else { HEALTHY })).collect();
    let healthy = names.iter().filter(|name| name.starts_with(HEALTHY)).count();
    let job = |name: &String| {
        dashboards.serving(&manifest::job(name, "HTTPMode", "true")).with("/spec/shutdownAfterJobFinishes", true)
    };
    let (mark, cpu_before) = (arena.mark(), processes.cpu_seconds());
    let (mut figures, finished) = processes.timed(options.limit(), async {
        let created = try_join_all(names.iter().map(|name| arena.create(&arena.main, job(name))));
        let complete =
            arena.until(&arena.main, RAY_JOB, healthy, |job| job["status"]["jobDeploymentStatus"] == "Complete");
        tokio::try_join!(created, complete.map(Ok))
    })?;
    figures.insert("cpu".into(), processes.cpu_seconds() - cpu_before);
    figures.extend(processes.memory("memory"));
    figures.extend(arena.requests_since(&mark));
    let runs = dashboards.runs(HEALTHY).len();
    ensure!(finished.is_none() || runs == healthy, "{healthy} healthy jobs had {runs} runs");
    Ok(figures)
}
