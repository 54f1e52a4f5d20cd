//! The calls to Ray's dashboard.

use e2e::Trouble;
use e2e::kind::{RAY_JOB, SECRET};
use e2e::prelude::*;

use super::{http_job, start, start_with};

#[test]
fn a_dashboard_in_trouble_delays_only_its_own_job_and_says_how() {
    let (s, ray) = start_with(|launch| launch.flag("--reconcile-concurrency", "1"));
    let troubles = [
        ("silent", Trouble::Silence, "no answer within 10 s"),
        ("moved", Trouble::Redirect, "the status is 307"),
        ("flood", Trouble::Flood, "over 4 MiB"),
        ("lying", Trouble::Status(500), "the status is 500"),
        ("proxy", Trouble::Status(404), "the status is 404"),
    ];
    troubles.iter().for_each(|(name, ..)| drop(s.apply(&http_job(&ray, name, "train"))));
    for (name, trouble, _) in troubles {
        s.until_job(name, "Running RUNNING");
        ray.set_trouble(name, Some(trouble));
    }
    s.apply(&http_job(&ray, "healthy", "true"));
    s.until_job("healthy", "Complete SUCCEEDED");
    for (name, _, message) in troubles {
        let job = s.until_job_says(name, message);
        assert!(job["status"]["jobStatus"] == "RUNNING" && job["status"]["jobStatusCheckFailureStartTime"].is_string());
        ray.set_trouble(name, None);
    }
    for (name, ..) in troubles {
        s.until(RAY_JOB, name, "recover", |job| job["status"]["jobStatusCheckFailureStartTime"].is_null());
        assert_eq!(ray.runs(name).len(), 1);
    }
    assert!(!ray.requests().iter().any(|request| request.ends_with("/moved")));
}

#[test]
fn a_job_fails_for_good_when_ray_stays_silent() {
    let (s, ray) = start_with(|launch| launch.env("RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS", "2"));
    ray.set_trouble("train", Some(Trouble::Status(503)));
    s.apply(&http_job(&ray, "train", "train").with("/spec/backoffLimit", 1));
    s.until_job("train", "Failed - JobStatusCheckTimeoutExceeded");
}

#[test]
fn the_clusters_token_is_sent_and_is_never_shown() {
    let (s, ray) = start();
    ray.require_token(manifest::SECRET);
    let auth = json!({"mode": "token", "secretName": "token"});
    s.apply(&manifest::object(SECRET, "token", json!({"stringData": {"other": "x"}})));
    s.apply(&http_job(&ray, "train", "true").with("/spec/rayClusterSpec/authOptions", auth));
    s.until_job_says("train", "Secret token cannot be sent: it has no key \"auth_token\"");
    s.apply(&manifest::object(SECRET, "token", json!({"stringData": {"auth_token": manifest::SECRET}})));
    let job = s.until_job("train", "Complete SUCCEEDED");
    assert!(!json!([job["status"], s.events(&job)]).to_string().contains(manifest::SECRET));
}

#[test]
fn a_dry_run_names_its_calls_and_makes_none() {
    let (mut s, ray) = start();
    s.apply(&http_job(&ray, "train", "train"));
    s.until_job("train", "Running RUNNING");
    s.swap(Daemon::RayJob, s.launch(Daemon::RayJob).flag("--dry-run", "true"));
    let writes = s.audit().writes(Daemon::RayJob);
    s.delete(RAY_JOB, "train", Cascade::Background);
    let log = s.controller(Daemon::RayJob).log();
    eventually("the call to be logged", || {
        ensure!(log.lines().iter().any(|line| line.contains("would call POST /api/jobs/train-")));
        Ok(())
    });
    assert!(s.controller(Daemon::RayJob).terminate().success());
    assert!(!ray.requests().iter().any(|request| request.ends_with("/stop")));
    assert_eq!(s.audit().writes(Daemon::RayJob), writes);
}
