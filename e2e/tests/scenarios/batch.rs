//! RayJobs on real Ray, in each mode of submission.

use e2e::kind::{JOB, RAY_JOB};
use e2e::prelude::*;
use e2e::{Launch, checkout};

/// Runs until the test gives it an exit code. Each start leaves a line, in a volume that outlives the head's container.
const UNTIL_TOLD: &str =
    "bash -c 'echo >>/shared/starts; until [ -s /shared/code ]; do sleep 0.2; done; exit `cat /shared/code`'";
const HEAD: &str = "/spec/rayClusterSpec/headGroupSpec/template/spec";

pub fn example() -> Value {
    checkout::read_yaml(&checkout::path("deploy/examples/cpu-job.yaml"))
}

/// The example without its worker, running [`UNTIL_TOLD`] behind a token.
fn job(mode: &str) -> Value {
    example()
        .with("/metadata/name", "train")
        .with("/spec/submissionMode", mode)
        .with("/spec/entrypoint", UNTIL_TOLD)
        .with("/spec/backoffLimit", 0)
        .with("/spec/ttlSecondsAfterFinished", 3600)
        .with("/spec/rayClusterSpec/authOptions/mode", "token")
        .with("/spec/rayClusterSpec/workerGroupSpecs", json!([]))
        .with(&format!("{HEAD}/terminationGracePeriodSeconds"), 2)
        .with(&format!("{HEAD}/volumes"), json!([{"name": "shared", "emptyDir": {}}]))
        .with(&format!("{HEAD}/containers/0/volumeMounts"), json!([{"name": "shared", "mountPath": "/shared"}]))
}

pub fn start(adjust: impl Fn(Launch) -> Launch) -> Scenario {
    let mut s = Scenario::on(ControlPlane::with_node());
    s.run_for_jobs(adjust);
    s
}

fn in_head(s: &Scenario, script: &str) -> String {
    s.kubectl().run(&["exec", s.pods("head")[0].name(), "--container=ray", "--", "bash", "-c", script])
}

/// Frees the node for the next scenario.
pub fn finish(s: &Scenario, name: &str) {
    s.delete(RAY_JOB, name, Cascade::Background);
    s.until_count(POD, 0);
}

#[test]
fn a_job_is_retried_on_a_new_cluster_and_suspended_and_resumed_and_then_succeeds() {
    let s = start(|launch| launch);
    let history = s.record(&[CLUSTER, JOB]);
    s.apply(&job("K8sJobMode").with("/spec/backoffLimit", 1));
    s.until_job("train", "Running RUNNING");
    in_head(&s, "echo 3 >/shared/code");
    s.until(RAY_JOB, "train", "run again", |job| job.count("failed") == 1 && job["status"]["jobStatus"] == "RUNNING");

    s.set(RAY_JOB, "train", "/spec/suspend", true);
    s.until_job("train", "Suspended");
    assert!(s.pods("head").is_empty());
    s.set(RAY_JOB, "train", "/spec/suspend", false);
    s.until_job("train", "Running RUNNING");
    in_head(&s, "echo 0 >/shared/code");
    let job = s.until_job("train", "Complete SUCCEEDED -");
    assert_eq!((job.count("failed"), job.count("succeeded"), history.ever(CLUSTER), history.ever(JOB)), (1, 1, 3, 3));
    finish(&s, "train");
}

#[test]
fn a_job_that_the_controller_submits_through_the_api_server_fails_in_rays_words() {
    let s = start(|launch| match launch.daemon() {
        Daemon::RayJob => launch.flag("--use-kubernetes-proxy", "true"),
        _ => launch,
    });
    s.apply(&job("HTTPMode").with("/spec/jobId", "a b?c#d"));
    s.until_job("train", "Running RUNNING");
    in_head(&s, "echo 3 >/shared/code");
    let job = s.until_job("train", "Failed FAILED AppFailed");
    assert!(job.text("/status/message").contains("exit code 3"), "{job}");
    finish(&s, "train");
}

#[test]
fn a_job_in_a_sidecar_is_stopped_in_ray_at_its_deadline() {
    let s = start(|launch| launch);
    s.apply(&job("SidecarMode"));
    s.until_job("train", "Running RUNNING");
    s.set(RAY_JOB, "train", "/spec/activeDeadlineSeconds", 1);
    s.until_job("train", "Failed RUNNING DeadlineExceeded");
    eventually("Ray to stop the job", || {
        let log = s.kubectl().run(&["logs", s.pods("head")[0].name(), "--container=ray-job-submitter"]);
        ensure!(log.contains("was stopped"), "{log}");
        Ok(())
    });
    finish(&s, "train");
}

#[test]
fn a_submitter_does_not_give_its_job_to_a_head_that_has_restarted() {
    let mut s = start(|launch| launch);
    s.apply(&job("K8sJobMode").with("/spec/submitterConfig/backoffLimit", 1));
    s.until_job("train", "Running RUNNING");
    // So that only the submitter's own check stands between the job and a second run.
    s.controller(Daemon::RayJob).kill();
    s.plane().kill_container(&s.pods("head")[0]);
    let first = s.children(POD, &s.only(JOB)).remove(0);
    s.kubectl().attempt(&["delete", "pod", first.name(), "--grace-period=1"], "");
    s.until(JOB, "train", "fail", |job| job.is("Failed"));
    assert!(s.kubectl().run(&["logs", "job/train"]).contains("The head has restarted"));
    assert_eq!(in_head(&s, "wc -l </shared/starts").trim(), "1");
    s.controller(Daemon::RayJob).start();
    s.until_job("train", "Failed RUNNING AppFailed");
    finish(&s, "train");
}
