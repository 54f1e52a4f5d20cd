//! The benchmark behind `hack/bench`. docs/performance.md has the method.

mod arena;
mod chart;
mod contender;
mod floor;
mod footprint;
mod jobs;
mod maintenance;
mod pods;
mod reactions;
mod report;
mod requests;
mod shapes;
mod targets;
mod workloads;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arena::Arena;
use clap::Parser;
use contender::{Contender, Crds, release_folder};
use report::{Results, Run};
use workloads::Workload;

use crate::{ControlPlane, crds};

/// The options that `hack/bench --help` describes.
#[derive(Parser)]
#[command(name = "hack/bench", bin_name = "hack/bench")]
pub struct Options {
    #[arg(long, value_name = "FILE", requires = "peer_crds")]
    kuberay: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "kuberay")]
    aibrix: Option<PathBuf>,
    #[arg(long, value_name = "FOLDER", requires = "kuberay")]
    peer_crds: Option<PathBuf>,
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    workloads: Vec<Workload>,
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    contenders: Vec<Contender>,
    #[arg(long, value_name = "N", default_value_t = 3)]
    rounds: usize,
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    size: u16,
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = clap::value_parser!(u32).range(1..))]
    idle: u32,
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    limit: u32,
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[arg(long)]
    reuse: bool,
    #[arg(long, conflicts_with_all = ["maintenance", "jobs"])]
    release: bool,
    #[arg(long, conflicts_with_all = ["workloads", "contenders", "size", "idle", "limit", "out", "reuse"])]
    maintenance: bool,
    #[arg(long, conflicts_with_all = ["workloads", "idle", "out", "reuse", "maintenance"])]
    jobs: bool,
}

impl Options {
    fn limit(&self) -> Duration {
        Duration::from_secs(self.limit.into())
    }

    fn check(&self) -> Result<()> {
        for (flag, file) in [("--kuberay", &self.kuberay), ("--aibrix", &self.aibrix)] {
            ensure!(file.as_ref().is_none_or(|file| file.is_file()), "{flag}: no such file; give the built binary");
        }
        ensure!(self.peer_crds.as_ref().is_none_or(|folder| folder.is_dir()), "--peer-crds: no such folder");
        ensure!(self.jobs || self.kuberay.is_some() == self.aibrix.is_some(), "--kuberay: fleets also need --aibrix");
        let wants_peers = self.contenders.iter().any(|contender| contender.is_peer());
        ensure!(
            self.kuberay.is_some() || !wants_peers,
            "--contenders: the peers need --kuberay, --aibrix and --peer-crds"
        );
        let wants_release = self.contenders.contains(&Contender::Release);
        ensure!(self.release || !wants_release, "--contenders: the last release needs --release");
        ensure!(
            self.rounds > 0 || self.out.as_ref().is_some_and(|folder| folder.is_dir()),
            "--rounds: 0 needs --out, with the folder of an earlier run"
        );
        Ok(())
    }

    fn has_chosen(&self, contender: Contender) -> bool {
        match self.contenders.as_slice() {
            [] => match contender.crds() {
                Crds::Ours => true,
                Crds::Release => self.release,
                Crds::Peers => self.kuberay.is_some(),
            },
            chosen => chosen.contains(&contender),
        }
    }

    /// Every run, in order. The contenders take turns at going first.
    fn schedule(&self) -> Vec<Run> {
        let mut runs = Vec::new();
        for round in 0..self.rounds {
            for workload in
                Workload::ALL.into_iter().filter(|it| self.workloads.is_empty() || self.workloads.contains(it))
            {
                let mut contenders = Contender::ALL;
                contenders.rotate_left(round % Contender::ALL.len());
                for contender in contenders.into_iter().filter(|it| self.has_chosen(*it) && workload.is_for(*it)) {
                    let run = |tenth| Run { workload, contender, tenth, round, size: self.size, ..Run::default() };
                    runs.push(run(false));
                    runs.extend((contender == Contender::Rayfleet && workload.has_tenth()).then(|| run(true)));
                }
            }
        }
        // Restarts go last, and those over the same objects in a row, as making these takes minutes.
        runs.sort_by_key(|run| (run.workload == Workload::D).then(|| run.contender.crds()));
        runs
    }

    fn control_plane(&self, whose: Crds) -> std::sync::Arc<ControlPlane> {
        let crds = match whose {
            Crds::Ours => crds::ours(),
            Crds::Release => crds::read(&release_folder().join("source/deploy/crds")),
            Crds::Peers => crds::read(self.peer_crds.as_deref().expect("the options have been checked")),
        };
        ControlPlane::private(&[crds, crds::stand_ins()].concat())
    }
}

/// Runs what the options ask for, and gives the report.
pub fn run(options: &Options) -> Result<String> {
    options.check()?;
    if options.maintenance {
        return maintenance::run(options);
    }
    if options.jobs {
        return jobs::run(options);
    }
    let mut results = Results::open(options.out.as_deref()).context("--out")?;
    let mut schedule = options.schedule();
    schedule.iter().try_for_each(|run| results.check_size(run)).context("--out")?;
    schedule.retain(|run| !results.has(run));
    let (total, mut planes) = (schedule.len(), BTreeMap::new());
    let mut runs = schedule.into_iter().enumerate().peekable();
    let mut populated = None;
    while let Some((number, mut run)) = runs.next() {
        eprintln!("hack/bench: {} of {total}: {run}", number + 1);
        let crds = run.contender.crds();
        let arena = populated
            .take()
            .unwrap_or_else(|| Arena::new(planes.remove(&crds).unwrap_or_else(|| options.control_plane(crds)), number));
        run.figures = workloads::run(&run, &arena, options).with_context(|| run.to_string())?;
        eprintln!("hack/bench:   {}", run.headline());
        if run.workload == Workload::D && runs.peek().is_some_and(|(_, next)| next.contender.crds() == crds) {
            populated = Some(arena);
        } else if options.reuse {
            arena.clear();
            planes.insert(crds, arena.plane.clone());
        }
        results.add(run).context("--out")?;
    }
    let report = report::render(&results)?;
    if let Some(folder) = &options.out {
        fs::write(folder.join("report.md"), &report).context("--out")?;
        fs::write(folder.join("chart.svg"), chart::draw(&results)).context("--out")?;
    }
    Ok(report)
}
