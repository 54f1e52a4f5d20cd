//! Workloads G and H: what it costs to hold many nodes, and to scrape many model servers.

use std::fs;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;

use super::contender::Processes;
use super::report::Figures;
use super::shapes::{self, IMAGE};
use super::workloads::Trial;
use crate::engines::Answer;
use crate::{Object, checkout};

/// What a real vLLM serves at /metrics.
const METRICS_PAGE: &str = "crates/replicaset-controller/src/scrape/captured/vllm-0.11.0-idle.txt";

impl Trial<'_> {
    /// The controllers start again over the nodes, as a list takes more memory than a watch.
    pub(super) fn many_nodes(&mut self) -> Result<Figures> {
        let (arena, before) = (self.arena, self.processes.memory("memory")["memory"]);
        let names = self.names("node", 5000);
        self.prepare(try_join_all(names.iter().map(|name| arena.create(&arena.main, shapes::node(name)))))?;
        self.processes = Processes::default();
        self.processes = Processes::start(self.run.contender, arena, self.options);
        let mut figures = self.measure(async { self.bring_up_aside("newcomer").await.map(|()| Figures::new()) })?;
        figures.insert("added".into(), figures["memory"] - before);
        Ok(figures)
    }

    /// Each fleet is one head, which serves.
    pub(super) fn many_servers(&self) -> Result<Figures> {
        let (arena, names) = (self.arena, self.names("fleet", 1000));
        let engines = arena.engines(names.len().try_into()?);
        engines.set_usual(Answer::Page(fs::read_to_string(checkout::path(METRICS_PAGE))?.into()));
        let fleet = |name| {
            shapes::fleet(name, 1, IMAGE)
                .with("/spec/template/spec/workerGroupSpecs", json!([]))
                .with("/spec/serving", json!({"metricsPort": engines.port()}))
        };
        self.prepare(async {
            try_join_all(names.iter().map(|name| arena.create(&arena.main, fleet(name)))).await?;
            self.until_available(names.len(), 1).await
        })?;
        arena.until_quiet();

        let (cpu, scrapes) = (self.processes.cpu_seconds(), engines.total_scrapes());
        let seconds = f64::from(self.options.idle);
        thread::sleep(Duration::from_secs_f64(seconds));
        Ok(Figures::from([
            ("millicores".into(), 1000.0 * (self.processes.cpu_seconds() - cpu) / seconds),
            ("scrapes".into(), f64::from(engines.total_scrapes() - scrapes) / seconds),
        ]))
    }
}
