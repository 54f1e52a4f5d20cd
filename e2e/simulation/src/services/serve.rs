//! Ray Serve in the heads. Each config has one application, whose import path is its version.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::conditions::after;
use reconcile_kit::{Call, Response};
use serde_json::{Value, json};

use crate::api::Change;
use crate::calls::Heads;
use crate::object::Kind;

/// Ray refuses a config of this version.
pub const REJECTED: &str = "rejected";
/// Ray takes a config of this version, and fails to deploy it. The replicas that it had go on.
pub const BROKEN: &str = "broken";

#[derive(Default)]
pub struct Serve {
    /// By the pod's name.
    heads: BTreeMap<String, Head>,
    processes: u32,
    /// Each cluster and version that has run, and from when.
    runs: Vec<(String, String, Timestamp)>,
    pub hides_loading: bool,
}

pub struct Head {
    cluster: String,
    process: u32,
    /// Empty until it has a config.
    pub version: String,
    pub capacity: Option<i64>,
    runs_from: Timestamp,
    /// When it first had replicas.
    serves_from: Option<Timestamp>,
}

impl Head {
    pub fn serves(&self, now: Timestamp) -> bool {
        self.serves_from.is_some_and(|from| from <= now)
    }

    /// The replicas of an earlier version may serve meanwhile.
    pub fn is_loading(&self, now: Timestamp) -> bool {
        now < self.runs_from
    }
}

impl Serve {
    pub fn note(&mut self, Change { after: pod, is_removal, .. }: &Change, now: Timestamp) {
        if pod.kind != Kind::Pod || !pod.is_head() {
            return;
        }
        if *is_removal {
            self.heads.remove(pod.name());
        } else if pod.is_ready() && !self.heads.contains_key(pod.name()) {
            self.start(pod.name(), &pod.meta.labels["ray.io/cluster"], now);
        }
    }

    /// Starts the head in this pod, or starts it again with no applications.
    pub fn start(&mut self, pod: &str, cluster: &str, now: Timestamp) {
        self.processes += 1;
        let (cluster, process, version) = (cluster.into(), self.processes, String::new());
        self.heads
            .insert(pod.into(), Head { cluster, process, version, capacity: None, runs_from: now, serves_from: None });
    }

    pub fn of_cluster(&self, cluster: &str) -> Option<&Head> {
        self.heads.values().filter(|head| head.cluster == cluster).max_by_key(|head| head.process)
    }

    pub fn has_run(&self, cluster: &str, version: &str, now: Timestamp) -> bool {
        self.runs.iter().any(|run| (run.0.as_str(), run.1.as_str()) == (cluster, version) && run.2 <= now)
    }

    /// Gives the status.
    fn put(&mut self, call: &Call, now: Timestamp, rng: &mut Rng) -> u16 {
        let (head, config) =
            (self.heads.get_mut(&*call.pod).unwrap(), serde_json::from_str::<Value>(&call.body).unwrap());
        let version = config["applications"][0]["import_path"].as_str().unwrap();
        let capacity = config["target_capacity"].as_f64().map(|capacity| capacity as i64);
        if version == REJECTED {
            return 400;
        }
        let needs_replicas = version != head.version || capacity.unwrap_or(100) != head.capacity.unwrap_or(100);
        (head.version, head.capacity) = (version.into(), capacity);
        if needs_replicas {
            head.runs_from = after(now, rng.choice([0, 0, 3, 8]).unwrap());
            // A load that this interrupts does not end.
            self.runs.retain(|run| run.0 != head.cluster || run.2 <= now);
            head.serves_from = head.serves_from.filter(|from| *from <= now);
            if version != BROKEN {
                head.serves_from.get_or_insert(head.runs_from);
                self.runs.push((head.cluster.clone(), version.into(), head.runs_from));
            }
        }
        200
    }

    fn list(&self, head: &Head, now: Timestamp) -> String {
        let status = match head.version.as_str() {
            "" => return r#"{"applications":{}}"#.into(),
            BROKEN => "DEPLOY_FAILED",
            _ if head.is_loading(now) && !self.hides_loading => "DEPLOYING",
            _ => "RUNNING",
        };
        let application =
            format!(r#"{{"status":"{status}","deployed_app_config":{{"import_path":"{}"}}}}"#, head.version);
        format!(r#"{{"applications":{{"default":{application}}},"target_capacity":{}}}"#, json!(head.capacity))
    }
}

impl Heads for Serve {
    fn process(&self, pod: &str, _: Timestamp) -> Option<u32> {
        self.heads.get(pod).map(|head| head.process)
    }

    fn answer(&mut self, call: &Call, now: Timestamp, rng: &mut Rng) -> Response {
        let head = &self.heads[&*call.pod];
        let (status, body) = if call.path == "/-/healthz" {
            (if head.serves(now) { 200 } else { 503 }, String::new())
        } else if call.body.is_empty() {
            (200, self.list(head, now))
        } else {
            (self.put(call, now, rng), String::new())
        };
        Response { status, body: body.into() }
    }
}
