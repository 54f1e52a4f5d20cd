//! A job from its creation to its end, in each mode.

use e2e::kind::{JOB, RAY_JOB};
use e2e::prelude::*;
use e2e::{Proxy, Trouble};

use super::{http_job, start, submitters, with_shutdown};

#[test]
fn a_job_is_submitted_once_and_ends_as_ray_reports_under_either_crd() {
    for plane in [ControlPlane::shared(), ControlPlane::foreign()] {
        let mut s = Scenario::on(plane);
        let ray = s.dashboards();
        s.run_for_jobs(|launch| launch);
        s.apply(&http_job(&ray, "train", "train").with("/spec/runtimeEnvYAML", "eager: yes"));
        let job = s.until_job("train", "Running RUNNING");
        let (cluster, service) = (s.only(CLUSTER), s.get(SERVICE, "train-head-svc"));
        assert!(cluster.owner() == Some(job.uid()) && job["status"]["rayClusterStatus"]["state"] == "ready");
        assert_eq!(service["spec"]["selector"]["ray.io/cluster"], cluster.name());
        assert!(job.text("/status/dashboardURL").starts_with(&format!(
            "{}-head-svc.{}.svc",
            cluster.name(),
            s.namespace()
        )));

        ray.end(&job, "SUCCEEDED");
        let job = s.until_job("train", "Complete SUCCEEDED -");
        assert!(job.count("succeeded") == 1 && job.is_observed() && job["status"]["endTime"].is_string(), "{job}");
        assert_eq!(
            ray.runs("train").iter().map(|run| &run["runtime_env"]).collect::<Vec<_>>(),
            [&json!({"eager": true})]
        );
        let complete = [("deployment_status", "Complete")];
        s.controller(Daemon::RayJob).until_exported("kuberay_job_deployment_status", &complete, Some(1.0));
    }
}

#[test]
fn a_submitter_that_dies_fails_no_job_that_ray_runs_and_one_that_never_submits_does() {
    let (s, ray) = start();
    for name in ["submitted", "lost"] {
        s.apply(
            &ray.serving(&manifest::job(name, "K8sJobMode", "train")).with("/spec/submitterConfig/backoffLimit", 0),
        );
    }
    let job = s.until_job("submitted", "Running");
    ray.submit(&job, job.text("/status/jobId"));
    s.until_job("submitted", "Running RUNNING");
    s.kubelet().rule(submitters(), Behaviour::Failed);
    s.until_job("lost", "Failed - SubmissionFailed");
    s.until_event(&job, "SubmitterEnded");
    s.delete(JOB, "submitted", Cascade::Background);
    ray.end(&job, "SUCCEEDED");
    s.until_job("submitted", "Complete SUCCEEDED");
    assert!(s.find(JOB, "submitted").is_none());
}

#[test]
fn a_sidecars_job_runs_before_its_workers_and_fails_with_its_head() {
    let (s, ray) = start();
    s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    s.apply(&ray.serving(&manifest::job("train", "SidecarMode", "train")));
    let job = s.until_job("train", "Running");
    ray.submit(&job, job.text("/status/jobId"));
    s.until_job("train", "Running RUNNING");
    let head = s.pods("head").remove(0);
    assert!(head["spec"]["containers"][1]["name"] == "ray-job-submitter" && head["spec"]["restartPolicy"] == "Never");

    s.kubelet().rule(Pods::heads(), Behaviour::HoldStart);
    s.delete(POD, head.name(), Cascade::Background);
    s.until_job("train", "Failed RUNNING AppFailed");
    s.until_count(POD, 0);
}

#[test]
fn an_interactive_job_waits_for_its_id() {
    let (s, ray) = start();
    s.apply(&ray.serving(&manifest::job("train", "InteractiveMode", "true")));
    let job = s.until_job_says("train", "spec.jobId");
    s.set(RAY_JOB, "train", "/spec/jobId", "mine");
    s.until_job_says("train", "does not have the job mine; submit it");
    ray.submit(&job, "mine");
    s.until_job("train", "Complete SUCCEEDED");
}

#[test]
fn a_job_that_its_head_has_lost_runs_again_only_as_a_retry_on_a_new_cluster() {
    let (mut s, ray) = start();
    s.apply(&http_job(&ray, "train", "train").with("/spec/backoffLimit", 1));
    let first = s.until_job("train", "Running RUNNING");
    let service = s.get(SERVICE, "train-head-svc");
    ray.restart_head(&first);
    let second = s.until(RAY_JOB, "train", "run again", |job| {
        job.count("failed") == 1
            && job["status"]["jobStatus"] == "RUNNING"
            && job["status"]["jobId"] != first["status"]["jobId"]
    });
    let (cluster, repointed) = (s.only(CLUSTER), s.get(SERVICE, "train-head-svc"));
    assert!(cluster.name() != first["status"]["rayClusterName"] && repointed.uid() == service.uid());
    assert_eq!(repointed["spec"]["selector"]["ray.io/cluster"], cluster.name());

    ray.restart_head(&second);
    assert_eq!(s.until_job("train", "Failed RUNNING AppFailed").count("failed"), 2);
    assert_eq!(ray.runs("train").len(), 2);
    let controller = s.controller(Daemon::RayJob);
    controller.until_exported("kuberay_job_deployment_status", &[("deployment_status", "Failed")], Some(1.0));
    let metrics = controller.metrics();
    for labels in [
        [("job_deployment_status", "Retrying"), ("retry_count", "0")],
        [("job_deployment_status", "Failed"), ("retry_count", "1")],
    ] {
        assert!(metrics.sum("kuberay_job_execution_duration_seconds", &labels).is_some(), "{labels:?}");
    }
}

#[test]
fn a_job_is_suspended_only_once_its_pods_are_gone_and_then_starts_afresh() {
    let (s, ray) = start();
    s.apply(&with_shutdown(&http_job(&ray, "train", "train")));
    s.until_job("train", "Running RUNNING");
    let slow = s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    s.set(RAY_JOB, "train", "/spec/suspend", true);
    s.until_job_says("train", "-small-worker-");
    s.until_job("train", "Suspending");
    s.kubelet().lift(slow);
    assert!(s.until_job("train", "Suspended - -")["status"]["rayClusterName"].is_null() && s.list(POD).is_empty());

    s.set(RAY_JOB, "train", "/spec/suspend", false);
    ray.end(&s.until_job("train", "Running RUNNING"), "SUCCEEDED");
    assert_eq!((s.until_job("train", "Complete").count("failed"), ray.runs("train").len()), (0, 2));
}

#[test]
fn a_deadline_stops_the_job_in_ray_and_is_not_retried() {
    let (s, ray) = start();
    s.apply(&http_job(&ray, "train", "train").with("/spec/backoffLimit", 3));
    let job = s.until_job("train", "Running RUNNING");
    s.set(RAY_JOB, "train", "/spec/activeDeadlineSeconds", 1);
    s.until_job("train", "Failed RUNNING DeadlineExceeded");
    eventually("Ray to stop it", || {
        ensure!(ray.status(&job) == "STOPPED");
        Ok(())
    });
}

#[test]
fn a_job_that_succeeded_while_the_controller_was_down_is_neither_suspended_nor_late() {
    let (mut s, ray) = start();
    s.apply(&with_shutdown(&http_job(&ray, "train", "train")));
    let job = s.until_job("train", "Running RUNNING");
    s.controller(Daemon::RayJob).kill();
    ray.end(&job, "SUCCEEDED");
    s.patch(RAY_JOB, "train", &json!({"spec": {"suspend": true, "activeDeadlineSeconds": 1}}));
    s.controller(Daemon::RayJob).start();
    s.until_job("train", "Complete SUCCEEDED");
}

#[test]
fn a_controller_that_is_killed_at_every_write_runs_each_attempt_once_and_leaks_nothing() {
    let mut s = Scenario::without_controllers();
    let ray = s.dashboards();
    s.run(s.launch(Daemon::RayCluster).flag("--rayjobs-are-served", "true"));
    let (history, crashing) = (s.record(&[CLUSTER]), s.launch(Daemon::RayJob).crashing(Proxy::start(s.plane())));
    s.apply(&with_shutdown(&http_job(&ray, "train", "false")).with("/spec/backoffLimit", 1));
    assert_eq!(s.until_job("train", "Failed FAILED AppFailed").count("failed"), 2);
    s.until_count(CLUSTER, 0);
    assert_eq!((ray.runs("train").len(), history.ever(CLUSTER)), (2, 2));
    assert!(crashing.stop() > 10);
}

#[test]
fn deleting_a_job_stops_it_on_a_shared_cluster_and_waits_for_no_silent_one() {
    let (s, ray) = start();
    s.apply(&ray.serving(&manifest::cluster("shared", 0)));
    let selecting =
        manifest::job("guest", "HTTPMode", "train").with("/spec/clusterSelector", json!({"ray.io/cluster": "shared"}));
    s.apply(&selecting);
    s.apply(&http_job(&ray, "silent", "train"));
    let [guest, _] = ["guest", "silent"].map(|name| s.until_job(name, "Running RUNNING"));
    ray.set_trouble("silent", Some(Trouble::Silence));
    ["guest", "silent"].into_iter().for_each(|name| s.delete(RAY_JOB, name, Cascade::Background));
    s.until_count(RAY_JOB, 0);
    assert_eq!(ray.status(&guest), "STOPPED");
    assert_eq!(s.until_count(CLUSTER, 1)[0].name(), "shared");
}
