//! Who is measured, and their processes.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Options;
use super::arena::Arena;
use super::report::{Figures, UNFINISHED};
use crate::peer::{AIBRIX_FLAGS, KUBERAY_FLAGS};
use crate::{Daemon, checkout, runtime};

/// The rates are rayfleet's defaults. AIBrix has no flag for its concurrency.
const TUNED_KUBERAY: [&str; 3] = ["--reconcile-concurrency=16", "--qps=1000", "--burst=1000"];
const TUNED_AIBRIX: [&str; 2] = ["--kube-api-qps=1000", "--kube-api-burst=1000"];
/// Linux fixes the unit of the times in /proc.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Contender {
    /// A bare client that makes only the unavoidable writes
    Floor,
    /// The three controllers
    #[default]
    Rayfleet,
    /// The same, of the last release
    Release,
    /// KubeRay and AIBrix at their defaults
    Peers,
    /// KubeRay and AIBrix with concurrency and rates raised
    Tuned,
}

/// Whose CRDs a contender runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Crds {
    Ours,
    Release,
    Peers,
}

impl Contender {
    pub(super) const ALL: [Self; 5] = [Self::Floor, Self::Rayfleet, Self::Release, Self::Peers, Self::Tuned];

    pub(super) fn crds(self) -> Crds {
        match self {
            Self::Floor | Self::Rayfleet => Crds::Ours,
            Self::Release => Crds::Release,
            Self::Peers | Self::Tuned => Crds::Peers,
        }
    }

    pub(super) fn is_peer(self) -> bool {
        self.crds() == Crds::Peers
    }

    /// The floor needs ours, to show it what to write.
    fn programs(self, options: &Options) -> Vec<Program> {
        let Some(kuberay) = options.kuberay.clone().filter(|_| self.is_peer()) else {
            let ours = |daemon: Daemon, flags: &[_]| Program {
                name: daemon.binary(),
                binary: match self {
                    Self::Release => release_folder().join("bin-optimised").join(daemon.binary()),
                    _ => checkout::binary(daemon.binary()),
                },
                flags: [&KUBERAY_FLAGS, flags].concat(),
            };
            if options.jobs {
                return vec![ours(Daemon::RayCluster, &["--rayjobs-are-served=true"]), ours(Daemon::RayJob, &[])];
            }
            return Daemon::ALL.map(|daemon| ours(daemon, &[])).into();
        };
        let flags = |own: &[_], tuned: &[_]| [own, if self == Self::Tuned { tuned } else { &[] }].concat();
        let mut programs =
            vec![Program { name: "kuberay", binary: kuberay, flags: flags(&KUBERAY_FLAGS, &TUNED_KUBERAY) }];
        if let Some(aibrix) = options.aibrix.clone().filter(|_| !options.jobs) {
            programs.push(Program { name: "aibrix", binary: aibrix, flags: flags(&AIBRIX_FLAGS, &TUNED_AIBRIX) });
        }
        programs
    }
}

/// Where `hack/bench --release` has put the last release's source and programs.
pub(super) fn release_folder() -> PathBuf {
    let [folder] = checkout::required(["RAYFLEET_RELEASE"]);
    folder
}

struct Program {
    name: &'static str,
    binary: PathBuf,
    flags: Vec<&'static str>,
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Floor => "Floor",
            Self::Rayfleet => "rayfleet",
            Self::Release => "Last release",
            Self::Peers => "Peers, defaults",
            Self::Tuned => "Peers, tuned",
        })
    }
}

/// A contender's running programs. Dropping it kills them.
#[derive(Default)]
pub(super) struct Processes(Vec<Process>);

struct Process {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Processes {
    pub(super) fn start(contender: Contender, arena: &Arena, options: &Options) -> Self {
        Self::start_with(contender, arena, options, &BTreeMap::new())
    }

    pub(super) fn start_with(
        contender: Contender,
        arena: &Arena,
        options: &Options,
        env: &BTreeMap<String, String>,
    ) -> Self {
        let start = |Program { name, binary, flags }| {
            let log = arena.plane.dir().join(format!("log/{name}.log"));
            let file = File::create(&log).unwrap();
            let mut command = runtime::command(&binary, flags.into_iter().map(String::from), &arena.kubeconfig, env);
            command.stdout(file.try_clone().unwrap()).stderr(file);
            Process { name, child: runtime::start(command), log }
        };
        Self(contender.programs(options).into_iter().map(start).collect())
    }

    /// Fails if one has ended.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(Process { name, log, .. }) = self.0.iter().find(|process| process.peak_memory().is_none()) {
            let log = fs::read_to_string(log).unwrap_or_default();
            bail!("{name} has ended; its last line was: {}", log.lines().last().unwrap_or_default());
        }
        Ok(())
    }

    /// Times `work`, and gives it up at the limit. Fails if one of them ends.
    pub(super) fn timed<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(Figures, Option<T>)> {
        let start = Instant::now();
        let watchdog = async {
            while start.elapsed() < limit {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.check()?;
            }
            anyhow::Ok(None)
        };
        let outcome = runtime::block_on(async {
            tokio::select! {
                done = work => done.map(Some),
                given_up = watchdog => given_up,
            }
        })?;
        let mut figures = Figures::from([("seconds".into(), start.elapsed().as_secs_f64())]);
        figures.extend(outcome.is_none().then(|| (UNFINISHED.into(), 1.0)));
        Ok((figures, outcome))
    }

    /// Waits until they have spent next to no time for half a second, as they do once they have started.
    pub(super) fn until_started(&self) {
        for _ in 0..60 {
            let before = self.cpu_seconds();
            thread::sleep(Duration::from_millis(500));
            if self.cpu_seconds() - before < 0.02 {
                return;
            }
        }
    }

    pub(super) fn cpu_seconds(&self) -> f64 {
        self.0.iter().filter_map(Process::cpu_seconds).sum()
    }

    /// The peak resident memory in MiB: of all under `key`, and of each under `key/name`.
    pub(super) fn memory(&self, key: &str) -> Figures {
        let peaks =
            self.0.iter().filter_map(|process| Some((format!("{key}/{}", process.name), process.peak_memory()?)));
        let mut figures: Figures = peaks.collect();
        figures.extend(figures.values().copied().reduce(|a, b| a + b).map(|sum| (key.into(), sum)));
        figures
    }
}

impl Process {
    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).ok()
    }

    /// User and system time.
    fn cpu_seconds(&self) -> Option<f64> {
        let stat = self.read("stat")?;
        let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2).map(|field| field.parse::<f64>().ok());
        Some(ticks.sum::<Option<f64>>()? / TICKS_PER_SECOND)
    }

    fn peak_memory(&self) -> Option<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(line.trim().trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
