//! Patching every node of a [`NodePool`] under steady requests, and what that costs.
//!
//! The model behaves as vLLM does. It loads once both its pods run, and its head is ready only after that. It must load
//! again when either pod is deleted, which also cuts its requests. A request goes to a ready head that has the label.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kind::POD;
use crate::kubelet::{Behaviour, Kubelet, Pods, Rule};
use crate::runtime::Task;
use crate::watch::{Change, follow};
use crate::{Answer, Api, Engines, NodePool, Object, Scenario};

/// The label of the heads that get requests.
pub const LABEL: &str = "model.aibrix.ai/name";
/// The clusters of the fleet.
pub const REPLICAS: usize = 3;
/// One request is sent in each.
const TICK: Duration = Duration::from_millis(50);
const REQUEST_TIME: Duration = Duration::from_secs(2);
/// How long a drained node stays cordoned.
const PATCH_TIME: Duration = Duration::from_secs(1);
/// How long one node may take to drain, and the fleet to serve again after the last.
const LIMIT: Duration = Duration::from_secs(90);

/// What the patching has cost, from the first cordon until every replica serves again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The fewest clusters that served at any moment.
    pub fewest_serving: usize,
    /// The clusters that were missing, summed over time.
    pub replica_seconds_lost: f64,
    /// The requests that were sent.
    pub requests: usize,
    /// Those that found no server or a broken one, or were cut short.
    pub requests_lost: usize,
    /// The loads of the model that were begun.
    pub loads: usize,
    /// The time that it all took.
    pub seconds: f64,
    /// Whether a node could not be drained, or the fleet did not recover. The other figures then end at the time limit.
    pub is_unfinished: bool,
}

/// The nodes, and the model servers on them.
pub struct Patching {
    api: Api,
    pool: NodePool,
    engines: Engines,
    load_time: Duration,
}

/// The model in one cluster whose pods both run.
struct Model<'a> {
    head: Value,
    pods: BTreeSet<String>,
    loaded_at: Instant,
    /// The rule that makes its head ready.
    ready: Option<(&'a Kubelet, Rule)>,
    /// When each request in flight ends.
    requests: VecDeque<Instant>,
}

#[derive(Default)]
struct Totals {
    serving: usize,
    cost: Cost,
}

impl Patching {
    /// With so many nodes, and a model that takes so long to load.
    pub fn new(scenario: &Scenario, nodes: usize, load_time: Duration) -> Self {
        let pool = scenario.node_pool(nodes);
        for kubelet in &pool.kubelets {
            kubelet.rule(Pods::heads(), Behaviour::Loading);
        }
        Self { api: Api::clone(scenario), pool, engines: scenario.engines(), load_time }
    }

    /// A fleet that uses none of our own fields.
    pub fn plain_fleet(&self) -> Value {
        let labels = "/spec/template/spec/headGroupSpec/template/metadata/labels";
        self.pool.fleet(REPLICAS as i64).with(labels, json!({LABEL: "llm"}))
    }

    /// The same with `serving` and `ReplaceFirst`.
    pub fn fleet(&self) -> Value {
        self.plain_fleet()
            .with("/spec/serving", json!({"labels": {LABEL: "llm"}, "metricsPort": self.engines.port()}))
            .with("/spec/disruption/policy", "ReplaceFirst")
    }

    /// Waits for the fleet to serve, and then drains and uncordons each node in turn. `meanwhile` runs during each drain.
    pub fn run(&self, mut meanwhile: impl FnMut(&str)) -> Result<Cost> {
        let (totals, has_ended) = (Mutex::new(Totals::default()), AtomicBool::new(false));
        let all_serve_in_time = || {
            let began = Instant::now();
            while totals.lock().serving < REPLICAS && began.elapsed() < LIMIT {
                thread::sleep(TICK);
            }
            totals.lock().serving >= REPLICAS
        };
        thread::scope(|scope| {
            scope.spawn(|| self.serve(&totals, &has_ended));
            let _stop = StopOnDrop(&has_ended);
            ensure!(all_serve_in_time(), "the fleet did not start to serve");
            totals.lock().cost = Cost { fewest_serving: REPLICAS, ..Cost::default() };
            let began = Instant::now();
            let mut patch = |node| {
                let drain = scope.spawn(move || self.pool.drain(node, LIMIT.as_secs()));
                meanwhile(node);
                let is_drained = drain.join().unwrap().succeeded;
                thread::sleep(PATCH_TIME);
                self.pool.run("uncordon", &[node]);
                is_drained
            };
            let is_finished = self.pool.names().into_iter().all(&mut patch) && all_serve_in_time();
            Ok(Cost { seconds: began.elapsed().as_secs_f64(), is_unfinished: !is_finished, ..totals.lock().cost })
        })
    }

    /// Plays the model servers and their clients.
    fn serve(&self, totals: &Mutex<Totals>, has_ended: &AtomicBool) {
        let seen = Arc::new(Mutex::new(BTreeMap::new()));
        let (path, pods) = (POD.path(Some(self.api.namespace())), seen.clone());
        let _watch = Task::spawn(follow(self.api.client.clone(), path, move |change| match change {
            Change::Listed(all) => *pods.lock() = all.into_iter().map(|pod| (pod.uid().to_owned(), pod)).collect(),
            Change::Written(pod) => drop(pods.lock().insert(pod.uid().to_owned(), pod)),
            Change::Deleted(pod) => drop(pods.lock().remove(pod.uid())),
        }));
        let (mut models, mut last_tick) = (Vec::new(), Instant::now());
        while !has_ended.load(Ordering::Relaxed) {
            thread::sleep(TICK);
            let (seen, mut totals) = (seen.lock(), totals.lock());
            let running: Vec<_> =
                seen.values().filter(|pod| pod["status"]["phase"] == "Running" && !pod.is_terminating()).collect();
            self.update_models(&mut models, &running, &mut totals.cost);
            self.send_request(&mut models, &running, &mut totals);

            let missing = REPLICAS.saturating_sub(totals.serving);
            totals.cost.fewest_serving = totals.cost.fewest_serving.min(totals.serving);
            totals.cost.replica_seconds_lost += missing as f64 * last_tick.elapsed().as_secs_f64();
            last_tick = Instant::now();
        }
    }

    fn update_models<'a>(&'a self, models: &mut Vec<Model<'a>>, running: &[&Value], cost: &mut Cost) {
        let pods_beside = |head: &Value| -> BTreeSet<String> {
            running.iter().filter(|pod| pod.owner() == head.owner()).map(|pod| pod.uid().to_owned()).collect()
        };
        for dead in models.extract_if(.., |model| model.pods != pods_beside(&model.head)) {
            cost.requests_lost += dead.requests.len();
            dead.ready.into_iter().for_each(|(kubelet, rule)| kubelet.lift(rule));
        }
        for head in running.iter().filter(|pod| pod.label("ray.io/node-type") == Some("head")) {
            let pods = pods_beside(head);
            if pods.len() == 2 && !models.iter().any(|model| model.pods == pods) {
                let (head, loaded_at) = (Value::clone(head), Instant::now() + self.load_time);
                models.push(Model { head, pods, loaded_at, ready: None, requests: VecDeque::new() });
                cost.loads += 1;
            }
        }
        for model in models.iter_mut().filter(|model| model.ready.is_none() && model.loaded_at <= Instant::now()) {
            let kubelet = self.pool.kubelets.iter().find(|it| it.node_name() == model.head.text("/spec/nodeName"));
            // This has no effect on a pod that runs, except that it overrides the rule that it is loading.
            let (head, behaviour) = (Pods::all().name(model.head.name()), Behaviour::StartAfter(Duration::ZERO));
            model.ready = kubelet.map(|kubelet| (kubelet, kubelet.rule(head, behaviour)));
        }
    }

    fn send_request(&self, models: &mut [Model<'_>], running: &[&Value], totals: &mut Totals) {
        let endpoints: Vec<_> = running.iter().filter(|pod| pod.label(LABEL).is_some() && pod.is("Ready")).collect();
        let is_loaded_in = |model: &Model<'_>, head: &Value| model.ready.is_some() && model.head.uid() == head.uid();
        totals.serving = endpoints.iter().filter(|head| models.iter().any(|model| is_loaded_in(model, head))).count();

        totals.cost.requests += 1;
        let chosen = endpoints.get(totals.cost.requests % endpoints.len().max(1));
        match chosen.and_then(|head| models.iter_mut().find(|model| is_loaded_in(model, head))) {
            Some(model) => model.requests.push_back(Instant::now() + REQUEST_TIME),
            None => totals.cost.requests_lost += 1,
        }
        for model in models {
            model.requests.retain(|end| *end > Instant::now());
            self.engines.set(&model.head, Answer::Working(model.requests.len() as u32));
        }
    }
}

/// Ends the servers' thread even if the patching panics.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
