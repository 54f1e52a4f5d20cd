//! Starting the controllers of jobs, and waiting for jobs.

use serde_json::Value;

use crate::kind::RAY_JOB;
use crate::{Api, Daemon, Launch, Object, Scenario};

impl Scenario {
    /// Starts raycluster-controller and rayjob-controller as the chart does, each adjusted by `adjust`, and waits until
    /// they are ready.
    pub fn run_for_jobs(&mut self, adjust: impl Fn(Launch) -> Launch) {
        let clusters = self.launch(Daemon::RayCluster).flag("--rayjobs-are-served", "true");
        for launch in [clusters, self.launch(Daemon::RayJob).flag("--enable-metrics", "true")] {
            self.run(adjust(launch)).until_ready();
        }
    }
}

impl Api {
    /// Waits until a RayJob's state, Ray's status and the reason begin as expected, such as "Failed FAILED AppFailed".
    /// A dash stands for one that is empty.
    #[track_caller]
    pub fn until_job(&self, name: &str, expected: &str) -> Value {
        self.until(RAY_JOB, name, &format!("be {expected}"), |job| {
            let words = ["jobDeploymentStatus", "jobStatus", "reason"].map(|field| job["status"][field].as_str());
            words.map(|word| word.unwrap_or("-")).join(" ").starts_with(expected)
        })
    }

    /// Waits until a RayJob's message contains a text.
    #[track_caller]
    pub fn until_job_says(&self, name: &str, text: &str) -> Value {
        self.until(RAY_JOB, name, &format!("say {text:?}"), |job| job.text("/status/message").contains(text))
    }
}
