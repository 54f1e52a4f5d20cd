//! The heads, and the jobs that they run.

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::conditions::after;
use reconcile_kit::{Call, Response};
use serde_json::{Value, json};

use crate::api::{Api, Change};
use crate::calls::Heads;
use crate::object::Kind;

/// The least time for which a head that restarts is down. The controller relies on it.
const RESTART_SECONDS: i64 = 15;

#[derive(Default)]
pub struct Ray {
    /// By the pod's name.
    heads: BTreeMap<String, Head>,
    pub runs: Vec<Run>,
    processes: u32,
    pub renames_sessions: bool,
}

#[derive(Clone)]
pub struct Head {
    pub cluster: String,
    /// Tells each start of a head from every other.
    pub process: u32,
    pub session: String,
    up_from: Timestamp,
}

/// One run of a job's command.
pub struct Run {
    pub cluster: String,
    process: u32,
    id: String,
    started: Timestamp,
    pub ends: Timestamp,
    /// Ray's status from then on. It is `LOST` if the head has gone before.
    pub result: &'static str,
    /// Whether its head went before its cluster had first been ready.
    pub lost_head_early: bool,
}

impl Run {
    pub fn status(&self, now: Timestamp) -> &'static str {
        if now < self.ends { "RUNNING" } else { self.result }
    }

    fn end(&mut self, result: &'static str, now: Timestamp) {
        if now < self.ends {
            (self.ends, self.result) = (now, result);
        }
    }
}

impl Ray {
    pub fn note(&mut self, api: &Api, Change { after: pod, is_removal, .. }: &Change) {
        if pod.kind != Kind::Pod || !pod.is_head() {
            return;
        }
        let cluster = &pod.meta.labels["ray.io/cluster"];
        if *is_removal || pod.status.text.contains(r#""phase":"Failed""#) {
            let Some(head) = self.heads.remove(pod.name()) else { return };
            let is_early = match api.named(Kind::Cluster, cluster) {
                Some(cluster) => !cluster.holds("RayClusterProvisioned"),
                None => api.all(Kind::RayJob).any(|job| job.status.value()["rayClusterStatus"].is_null()),
            };
            for run in self.runs.iter_mut().filter(|run| run.process == head.process) {
                run.end("LOST", api.now);
                run.lost_head_early = is_early;
            }
        } else if pod.is_ready() && !self.heads.contains_key(pod.name()) {
            self.start(pod.name(), cluster, api.now);
        }
    }

    fn start(&mut self, pod: &str, cluster: &str, up_from: Timestamp) {
        self.processes += 1;
        let session = format!("session-{}.", if self.renames_sessions { self.processes } else { 0 });
        self.heads.insert(pod.into(), Head { cluster: cluster.into(), process: self.processes, session, up_from });
    }

    /// Restarts a head's container. Its pod does not show that.
    pub fn restart(&mut self, pod: &str, now: Timestamp) {
        let Some(head) = self.heads.remove(pod) else { return };
        self.runs.iter_mut().filter(|run| run.process == head.process).for_each(|run| run.end("LOST", now));
        self.start(pod, &head.cluster, after(now, RESTART_SECONDS));
    }

    /// The head in this pod, if it answers.
    pub fn in_pod(&self, pod: &str, now: Timestamp) -> Option<Head> {
        self.heads.get(pod).filter(|head| head.up_from <= now).cloned()
    }

    /// The head that a cluster's Service leads to, if it answers.
    pub fn of_cluster(&self, cluster: &str, now: Timestamp) -> Option<Head> {
        self.heads.values().find(|head| head.cluster == cluster && head.up_from <= now).cloned()
    }

    pub fn find(&mut self, head: &Head, id: &str) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.process == head.process && run.id == id)
    }

    /// Gives whether the ID was new.
    pub fn submit(&mut self, head: &Head, id: &str, now: Timestamp, rng: &mut Rng) -> bool {
        if self.find(head, id).is_some() {
            return false;
        }
        let ends = after(now, rng.choice([0, 2, 20, 60]).unwrap());
        let result = rng.choice(["SUCCEEDED", "SUCCEEDED", "SUCCEEDED", "FAILED", "FAILED", "STOPPED"]).unwrap();
        let (cluster, process) = (head.cluster.clone(), head.process);
        self.runs.push(Run { cluster, process, id: id.into(), started: now, ends, result, lost_head_early: false });
        true
    }
}

impl Heads for Ray {
    fn process(&self, pod: &str, now: Timestamp) -> Option<u32> {
        self.in_pod(pod, now).map(|head| head.process)
    }

    fn answer(&mut self, call: &Call, now: Timestamp, rng: &mut Rng) -> Response {
        let head = &self.heads[&*call.pod].clone();
        let respond = |status, body: &dyn ToString| Response { status, body: body.to_string().into() };
        let Some(id) = call.path.strip_prefix("/api/jobs/") else {
            return respond(200, &json!({"ray_version": "2", "session_name": head.session}));
        };
        if id.is_empty() {
            let body: Value = serde_json::from_str(&call.body).unwrap();
            let is_new = self.submit(head, body["submission_id"].as_str().unwrap(), now, rng);
            return if is_new { respond(200, &"{}") } else { respond(500, &"Please use a different submission_id.") };
        }
        let Some(run) = self.find(head, id.trim_end_matches("/stop")) else {
            return respond(404, &"Job does not exist");
        };
        if id.ends_with("/stop") {
            run.end("STOPPED", now);
        }
        let (start, end) = (run.started.as_millisecond(), (run.ends <= now).then(|| run.ends.as_millisecond()));
        respond(200, &json!({"status": run.status(now), "start_time": start, "end_time": end}))
    }
}
