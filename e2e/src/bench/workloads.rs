//! What the contenders are asked to do.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use futures::future::try_join_all;
use futures::try_join;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Options;
use super::arena::{Arena, Made};
use super::contender::{Contender, Processes};
use super::floor::Floor;
use super::pods::of_model;
use super::report::{Figures, Run, median};
use super::shapes::{self, IMAGE, NEXT_IMAGE, PODS, WORKERS};
use crate::kind::{CLUSTER, FLEET};
use crate::{Api, Object};

/// The image of the fleets aside, whose pods must not be counted with the workload's.
pub(super) const ASIDE_IMAGE: &str = "example.invalid/vllm:0";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "UPPER")]
pub(super) enum Workload {
    /// 1,000 fleets of one cluster
    #[default]
    A,
    /// One fleet from 0 to 500 clusters, then a rolling update
    B,
    /// 100 clusters scaled to 100 workers each, and meanwhile a small new one
    C,
    /// A restart over 2,500 clusters among 10,000 unrelated pods, then idleness
    D,
    /// One fleet on an idle system
    E,
    /// A again, while serving fleets lose workers and other fleets cannot pull their image
    F,
    /// A restart over 5,000 nodes
    G,
    /// 1,000 model servers to scrape
    H,
}

impl Workload {
    pub(super) const ALL: [Self; 8] = [Self::A, Self::B, Self::C, Self::D, Self::E, Self::F, Self::G, Self::H];

    pub(super) fn is_for(self, contender: Contender) -> bool {
        match self {
            Self::A | Self::B | Self::C | Self::E => true,
            // The floor has nothing to restart.
            Self::D => contender != Contender::Floor,
            // These need features that the others lack.
            Self::F => matches!(contender, Contender::Rayfleet | Contender::Release),
            Self::G | Self::H => contender == Contender::Rayfleet,
        }
    }

    /// Whether rayfleet also runs it at a tenth of the size.
    pub(super) fn has_tenth(self) -> bool {
        matches!(self, Self::A | Self::B | Self::C | Self::G | Self::H)
    }
}

/// One run in progress.
pub(super) struct Trial<'a> {
    pub(super) run: &'a Run,
    pub(super) arena: &'a Arena,
    pub(super) options: &'a Options,
    pub(super) processes: Processes,
    floor: Option<Floor<'a>>,
}

pub(super) fn run(run: &Run, arena: &Arena, options: &Options) -> Result<Figures> {
    if run.workload == Workload::D {
        return Trial { run, arena, options, processes: Processes::default(), floor: None }.restart();
    }
    let processes = Processes::start(run.contender, arena, options);
    processes.until_started();
    let mut figures = processes.memory("empty");
    let mut trial = Trial { run, arena, options, processes, floor: None };
    trial.prepare(trial.bring_up_aside("sample"))?;
    arena.until_quiet();
    if run.contender == Contender::Floor {
        (trial.processes, trial.floor) = (Processes::default(), Some(Floor::new(arena)?));
        figures.clear();
    }
    figures.extend(trial.processes.memory("warm"));
    figures.extend(match run.workload {
        Workload::A => trial.many_fleets(),
        Workload::B => trial.large_fleet(),
        Workload::C => trial.large_clusters(),
        Workload::D => unreachable!("D has no warm-up"),
        Workload::E => trial.one_fleet(),
        Workload::F => trial.reactions(),
        Workload::G => trial.many_nodes(),
        Workload::H => trial.many_servers(),
    }?);
    trial.processes.check()?;
    Ok(figures)
}

impl Trial<'_> {
    fn many_fleets(&self) -> Result<Figures> {
        let fleets = self.names("fleet", 1000);
        self.measure(async {
            let apply = try_join_all(fleets.iter().map(|name| self.apply_fleet(name, 1)));
            try_join!(apply, self.until_available(fleets.len(), 1))?;
            self.until_clusters_ready(fleets.len(), IMAGE).await;
            Ok(Figures::new())
        })
    }

    fn large_fleet(&self) -> Result<Figures> {
        let (arena, replicas) = (self.arena, self.scaled(500));
        self.measure(async {
            let start = Instant::now();
            let (fleet, old) = self.apply_fleet("fleet", replicas).await?;
            self.until_available(1, replicas).await?;
            self.until_clusters_ready(replicas, IMAGE).await;
            let up = start.elapsed().as_secs_f64();

            let template = shapes::fleet(&fleet.name, replicas, NEXT_IMAGE)["spec"]["template"].take();
            arena.edit(&fleet, "/spec/template", template).await?;
            if let Some((floor, old)) = self.floor.as_ref().zip(old) {
                floor.roll(&fleet, &old).await?;
            }
            arena.pods.until(IMAGE, |count| count.existing == 0).await;
            self.until_available(1, replicas).await?;
            self.until_clusters_ready(replicas, NEXT_IMAGE).await;
            Ok([("up".into(), up), ("rollout".into(), start.elapsed().as_secs_f64() - up)].into())
        })
    }

    fn large_clusters(&self) -> Result<Figures> {
        // A tenth is as many clusters with fewer workers, as a cost that is not linear would lie within each.
        let (arena, count, workers) = (self.arena, usize::from(self.run.size.clamp(2, 100)), self.scaled(100));
        let open = async |number| {
            let cluster = arena.create(&arena.main, shapes::cluster(&format!("large-{number}"), 0)).await?;
            self.as_floor(async |floor| floor.open(&cluster).await).await?;
            arena.pods.until(&of_model(&cluster.name), |pods| pods.ready >= 1).await;
            Ok(cluster)
        };
        let clusters = self.prepare(try_join_all((0..count).map(open)))?;
        arena.until_quiet();
        let grow = async |cluster| {
            arena.edit(cluster, "/spec/workerGroupSpecs/0/replicas", json!(workers)).await?;
            self.as_floor(async |floor| floor.grow(cluster, workers).await).await
        };
        self.measure(async {
            let large = async {
                try_join_all(clusters.iter().map(grow)).await?;
                let is_ready = move |cluster: &Value| {
                    cluster.name() != "small" && cluster["status"]["readyWorkerReplicas"] == workers
                };
                arena.until(&arena.main, CLUSTER, count, is_ready).await;
                Ok(())
            };
            let small = async {
                if self.floor.is_some() {
                    return anyhow::Ok(Figures::new());
                }
                arena.pods.until(IMAGE, |pods| pods.existing >= count + count * workers / 10).await;
                let start = Instant::now();
                arena.create(&arena.main, shapes::cluster("small", WORKERS)).await?;
                arena.pods.until(&of_model("small"), |pods| pods.existing >= PODS).await;
                Ok([("small".into(), start.elapsed().as_secs_f64())].into())
            };
            Ok(try_join!(large, small)?.1)
        })
    }

    fn populate(&mut self) -> Result<()> {
        let (arena, fleets) = (self.arena, self.names("fleet", 250));
        // Only the restart is measured, so the peers may get there at their best speed.
        let builder = if self.run.contender.is_peer() { Contender::Tuned } else { self.run.contender };
        self.processes = Processes::start(builder, arena, self.options);
        self.prepare(async {
            try_join_all(fleets.iter().map(|name| self.apply_fleet(name, 10))).await?;
            self.until_available(fleets.len(), 10).await?;
            self.until_clusters_ready(fleets.len() * 10, IMAGE).await;
            Ok(())
        })?;
        let others = Api::create_namespace(&arena.plane, &format!("{}-others", arena.main.namespace()));
        let names = self.names("other", 10_000);
        self.prepare(try_join_all(names.iter().map(|name| arena.create(&others, shapes::unrelated_pod(name)))))?;
        arena.until_quiet();
        self.processes = Processes::default();
        Ok(())
    }

    fn restart(&mut self) -> Result<Figures> {
        let arena = self.arena;
        if arena.main.find(FLEET, "fleet-0").is_none() {
            self.populate()?;
        }
        arena.until_quiet();
        let newcomer = format!("newcomer-{}", arena.aside.list(FLEET).len());
        let mark = arena.mark();
        self.processes = Processes::start(self.run.contender, arena, self.options);
        let (mut figures, _) = self.timed(self.bring_up_aside(&newcomer))?;
        thread::sleep(Duration::from_secs(self.options.idle.into()));
        self.processes.check()?;
        figures.insert("cpu".into(), self.processes.cpu_seconds());
        figures.extend(self.processes.memory("memory").into_iter().chain(arena.requests_since(&mark)));
        Ok(figures)
    }

    fn one_fleet(&self) -> Result<Figures> {
        let mut times = Vec::new();
        let mut figures = self.measure(async {
            for (earlier, name) in self.names("fleet", 21).into_iter().enumerate() {
                let (start, pods) = (Instant::now(), of_model(&name));
                let created = async {
                    self.arena.pods.until(&pods, |count| count.existing >= PODS).await;
                    Ok(start.elapsed().as_secs_f64())
                };
                times.push(try_join!(self.apply_fleet(&name, 1), created)?.1);
                self.until_available(earlier + 1, 1).await?;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            Ok(Figures::new())
        })?;
        figures.extend(median(times).map(|seconds| ("latency".into(), seconds * 1000.0)));
        Ok(figures)
    }

    fn scaled(&self, full: usize) -> usize {
        (full * usize::from(self.run.size) / if self.run.tenth { 1000 } else { 100 }).max(1)
    }

    pub(super) fn names(&self, stem: &str, full: usize) -> Vec<String> {
        (0..self.scaled(full)).map(|number| format!("{stem}-{number}")).collect()
    }

    /// Gives the fleet, and what the floor has made of it.
    async fn apply_fleet(&self, name: &str, replicas: usize) -> Result<(Made, Option<(Made, Vec<Made>)>)> {
        let fleet = self.arena.create(&self.arena.main, shapes::fleet(name, replicas, IMAGE)).await?;
        let children = self.as_floor(async |floor| floor.fill(&fleet, replicas).await).await?;
        Ok((fleet, children))
    }

    pub(super) async fn bring_up_aside(&self, name: &str) -> Result<()> {
        let (arena, wanted) = (self.arena, name.to_owned());
        arena.create(&arena.aside, shapes::fleet(name, 1, ASIDE_IMAGE)).await?;
        arena.until(&arena.aside, FLEET, 1, move |fleet| fleet.name() == wanted && is_available(fleet, 1)).await;
        arena.pods.until(&of_model(name), |count| count.ready >= PODS).await;
        Ok(())
    }

    pub(super) async fn until_available(&self, fleets: usize, replicas: usize) -> Result<()> {
        self.arena.until(&self.arena.main, FLEET, fleets, move |fleet| is_available(fleet, replicas)).await;
        Ok(())
    }

    /// A fleet can be available before its clusters say that they are ready. A pod too many is not held against anyone.
    async fn until_clusters_ready(&self, clusters: usize, image: &str) {
        self.arena.pods.until(image, |count| count.ready >= clusters * PODS).await;
        let is_ready = |cluster: &Value| cluster["status"]["state"] == "ready" && !cluster.is_terminating();
        self.arena.until(&self.arena.main, CLUSTER, clusters, is_ready).await;
    }

    /// Has the floor, if it is the contender, do what the controllers do unasked.
    async fn as_floor<T>(&self, work: impl AsyncFnOnce(&Floor<'_>) -> Result<T>) -> Result<Option<T>> {
        let Some(floor) = &self.floor else { return Ok(None) };
        work(floor).await.map(Some)
    }

    /// Runs what must be done before the measurement.
    pub(super) fn prepare<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.timed(work)?.1.context("the preparations did not finish in time; raise --limit")
    }

    /// Takes the time of `work`, and all that the contender spends on it and in its wake.
    pub(super) fn measure(&self, work: impl Future<Output = Result<Figures>>) -> Result<Figures> {
        let (mark, cpu) = (self.arena.mark(), self.processes.cpu_seconds());
        let (mut figures, own) = self.timed(work)?;
        self.arena.until_quiet();
        figures.extend(self.floor.is_none().then(|| ("cpu".into(), self.processes.cpu_seconds() - cpu)));
        figures.extend(own.into_iter().flatten().chain(self.processes.memory("memory")));
        figures.extend(self.arena.requests_since(&mark));
        Ok(figures)
    }

    /// Gives up on `work` at the limit, and fails if a process ends meanwhile.
    fn timed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<(Figures, Option<T>)> {
        self.processes.timed(self.options.limit(), work)
    }
}

fn is_available(fleet: &Value, replicas: usize) -> bool {
    ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|field| fleet["status"][field] == replicas)
}
