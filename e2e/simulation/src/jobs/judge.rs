//! "At most once" and "no leak", judged by what Ray has run and by the stored objects.

use super::NAME;
use super::ray::Ray;
use super::submitters::has_ended;
use crate::api::{Api, Change};
use crate::object::{Kind, Object};

#[derive(Default)]
pub struct Judge {
    backoff_limit: usize,
    /// How often the user has set `suspend`.
    suspensions: usize,
    is_sidecar: bool,
}

pub fn state(job: &Object) -> &str {
    job.status.value()["jobDeploymentStatus"].as_str().unwrap_or_default()
}

fn is_final(job: &Object) -> bool {
    matches!(state(job), "Complete" | "Failed")
}

fn own_clusters(api: &Api) -> usize {
    api.all(Kind::Cluster).filter(|cluster| cluster.owner().is_some()).count()
}

impl Judge {
    pub fn check_change(
        &mut self,
        api: &Api,
        Change { before, after: job, .. }: &Change,
        ray: &Ray,
    ) -> Result<(), String> {
        if job.kind == Kind::Cluster && own_clusters(api) > 1 {
            return Err("the job has two clusters".into());
        }
        if job.kind != Kind::RayJob {
            return Ok(());
        }
        let spec = job.spec.value();
        self.backoff_limit = spec["backoffLimit"].as_u64().unwrap_or(0) as usize;
        self.is_sidecar = spec["submissionMode"] == "SidecarMode";
        let Some(before) = before else { return Ok(()) };
        self.suspensions += usize::from(spec["suspend"] == true && before.spec.value()["suspend"] != true);
        if state(before) == state(job) {
            return Ok(());
        }
        if is_final(before) {
            return Err(format!("the state {} was left", state(before)));
        }
        if job.count("succeeded") > 0 && ray.runs.last().is_none_or(|run| run.status(api.now) != "SUCCEEDED") {
            return Err("a success was reported that Ray did not have".into());
        }
        Ok(())
    }

    pub fn check_runs(&self, ray: &Ray) -> Result<(), String> {
        // Until a cluster has first been ready, its head is replaced, and a new sidecar knows nothing of the last. So is a
        // cluster that goes before its job's status has shown it.
        let runs: Vec<_> = ray.runs.iter().filter(|run| !(self.is_sidecar && run.lost_head_early)).collect();
        let Some((last, earlier)) = runs.split_last() else { return Ok(()) };
        if earlier.iter().any(|run| run.cluster == last.cluster) {
            return Err(format!("the job ran twice on {}", last.cluster));
        }
        if earlier.len() > self.backoff_limit + self.suspensions {
            return Err(format!("the job ran {} times", runs.len()));
        }
        Ok(())
    }
}

/// Once the faults have stopped, the job is not suspended, and nothing more happens.
pub fn check_at_rest(api: &Api, ray: &Ray) -> Result<(), String> {
    let job = api.named(Kind::RayJob, NAME);
    let (mut keeps_cluster, mut keeps_job) = (false, false);
    if let Some(job) = job {
        if !is_final(job) || job.is_deleted() {
            return Err(format!("the job has not ended: {}", job.status.text));
        }
        let spec = job.spec.value();
        let has_rules = spec["deletionStrategy"].is_object();
        keeps_job = !has_rules || job.status.value()["jobStatus"] != "SUCCEEDED";
        keeps_cluster = spec["shutdownAfterJobFinishes"] != true && !(has_rules && state(job) == "Failed");
    }
    if job.is_some() && !keeps_job || own_clusters(api) > usize::from(keeps_cluster) {
        return Err("something has outlived its rules".into());
    }
    if job.is_none() && api.all(Kind::Job).next().is_some() {
        return Err("a submitter has outlived its job".into());
    }
    if api.all(Kind::Pod).any(|pod| !has_ended(pod) && api.owner(Kind::Cluster, pod).is_none()) {
        return Err("a pod still runs outside any cluster".into());
    }
    if ray.runs.iter().any(|run| api.now < run.ends) {
        return Err("Ray still runs the job".into());
    }
    Ok(())
}
