//! What the two operators make of a RayJob or a RayCronJob. Pods and dashboards are simulated.

use e2e::kind::{JOB, RAY_CRON_JOB, RAY_JOB};
use e2e::prelude::*;
use jiff::{SignedDuration, Timestamp};

use crate::flatten::{self, Fields};
use crate::side::Side;
use crate::{Comparison, clusters};

const TICK: &str = "/metadata/annotations/ray.io~1cronjob-scheduled-timestamp";

impl Side {
    /// Gives the job's name.
    fn submit(&self, job: &Value) -> String {
        let mut job = job.clone();
        if let Some(prefix) = job["metadata"]["generateName"].take().as_str() {
            job["metadata"]["name"] = format!("{prefix}x").into();
        }
        match job["spec"]["clusterSelector"]["ray.io/cluster"].as_str() {
            Some(selected) => _ = self.s.apply(&self.ray.serving(&manifest::cluster(selected, 1))),
            None => {
                clusters::admit_pods(&self.s, &job["spec"]["rayClusterSpec"]);
                job = self.ray.serving(&job);
            }
        }
        self.s.apply(&job).name().into()
    }

    /// Every field of what the operator has made, once the job runs or waits for its user. None if it is refused.
    fn outcome(&self, name: &str) -> Option<Fields> {
        let s = &self.s;
        let state = |job: &Value| job.text("/status/jobDeploymentStatus").to_owned();
        let job =
            s.until(RAY_JOB, name, "start", |job| ["Running", "Waiting", "ValidationFailed"].contains(&&*state(job)));
        if state(&job) == "ValidationFailed" {
            return None;
        }
        if state(&job) == "Running" {
            if job["spec"]["submissionMode"] != "HTTPMode" {
                self.ray.submit(&job, job.text("/status/jobId"));
            }
            s.until_job(name, "Running RUNNING");
        }
        let cluster =
            s.until(CLUSTER, job.text("/status/rayClusterName"), "be ready", |it| it["status"]["state"] == "ready");
        let mut placeholders = vec![
            (job.uid().to_owned(), "RAYJOB-UID"),
            (cluster.uid().into(), "CLUSTER-UID"),
            (cluster.name().into(), "CLUSTER"),
            (s.namespace().into(), "NAMESPACE"),
            (self.ray.port().to_string(), "8265"),
        ];
        placeholders.extend(job["status"]["jobId"].as_str().map(|id| (id.into(), "JOB-ID")));
        for submitter in s.list(JOB) {
            s.until(JOB, name, "have its pod", |it| it.count("active") == 1);
            placeholders.push((submitter.uid().into(), "JOB-UID"));
        }
        let mut fields = Fields::new();
        for kind in clusters::KINDS.into_iter().chain([RAY_JOB, JOB]) {
            fields.extend(s.list(kind).into_iter().flat_map(|object| flatten::fields(kind, object, &placeholders)));
        }
        Some(fields)
    }

    fn add_cron_job(&self, cron_job: &Value, last_tick: Timestamp) -> Value {
        self.s.apply(cron_job);
        self.s.patch_status(RAY_CRON_JOB, cron_job.name(), &json!({"lastScheduleTime": format!("{last_tick:.0}")}))
    }

    /// The first RayJob of a RayCronJob, without its status.
    fn first_job(&self, cron_job: &Value) -> (Value, Fields) {
        let jobs = self.s.until_all(RAY_JOB, "have a finalizer", |jobs| {
            jobs.first().is_some_and(|job| !job.items("/metadata/finalizers").is_empty())
        });
        let job = jobs[0].with("/status", Value::Null);
        let placeholders = [(cron_job.uid().to_owned(), "CRON-UID"), (self.s.namespace().into(), "NAMESPACE")];
        let mut fields = flatten::fields(RAY_JOB, job.clone(), &placeholders);
        flatten::walk(format!("RayJob[{}].spec", job.name()), &job["spec"], &mut fields);
        // Go writes out a struct that is empty.
        fields.retain(|_, value| value != "{}");
        (job, fields)
    }
}

/// Ours and theirs. None stands for a refusal.
pub fn outcomes(comparison: &Comparison, job: &Value) -> [Option<Fields>; 2] {
    let mut sides = [0, 1].map(|index| Side::new(comparison, index));
    sides[0].s.run_for_jobs(Side::adjustment(comparison));
    sides[1].run_theirs(comparison);
    let names = sides.each_ref().map(|side| side.submit(job));
    sides.each_ref().map(|side| side.outcome(&names[0]))
}

/// Ours runs the latest tick of the last year. Theirs must then take the same moment for a tick.
pub fn cron_outcomes(comparison: &Comparison, cron_job: &Value) -> [Option<Fields>; 2] {
    let [mut ours, mut theirs] = [0, 1].map(|index| Side::new(comparison, index));
    let stored = ours.add_cron_job(cron_job, Timestamp::now() - SignedDuration::from_hours(24 * 366));
    ours.s.run_for_jobs(Side::adjustment(comparison));
    let (job, our_fields) = ours.first_job(&stored);
    let stored =
        theirs.add_cron_job(cron_job, job.text(TICK).parse::<Timestamp>().unwrap() - SignedDuration::from_secs(1));
    theirs.run_theirs(comparison);
    [Some(our_fields), Some(theirs.first_job(&stored).1)]
}
