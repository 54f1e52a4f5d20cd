//! RayJobs and RayCronJobs, against simulated dashboards. `node/jobs.rs` has real Ray.

mod calls;
mod cleanup;
mod cron;
mod lifecycle;
mod others;
mod waits;

use e2e::prelude::*;
use e2e::{Dashboards, Launch};

fn start() -> (Scenario, Dashboards) {
    start_with(|launch| launch)
}

fn start_with(adjust: impl Fn(Launch) -> Launch) -> (Scenario, Dashboards) {
    let mut s = Scenario::without_controllers();
    let ray = s.dashboards();
    s.run_for_jobs(adjust);
    (s, ray)
}

/// A job that the controller submits.
fn http_job(ray: &Dashboards, name: &str, entrypoint: &str) -> Value {
    ray.serving(&manifest::job(name, "HTTPMode", entrypoint))
}

/// A copy whose cluster goes at its end, without which it cannot be suspended.
fn with_shutdown(job: &Value) -> Value {
    job.with("/spec/shutdownAfterJobFinishes", true)
}

fn submitters() -> Pods {
    Pods::all().label("ray.io/originated-from-crd", "RayJob")
}
