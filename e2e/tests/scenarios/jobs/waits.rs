//! A job that waits says why.

use e2e::kind::{JOB, QUOTA, RAY_JOB};
use e2e::prelude::*;

use super::{http_job, start, submitters};

#[test]
fn each_refusal_by_a_quota_is_quoted_and_fails_nothing() {
    let (s, ray) = start();
    let limit = |resource: &str, most: u32| {
        s.apply(&manifest::quota(resource, most));
        s.until(QUOTA, "quota", "take effect", |it| {
            it["status"]["hard"] == it["spec"]["hard"] && it["status"]["used"][resource].is_string()
        });
    };
    limit("count/rayclusters.ray.io", 0);
    s.apply(&ray.serving(&manifest::job("train", "K8sJobMode", "true")));
    s.until_job_says("train", "exceeded quota: quota, requested: count/rayclusters.ray.io=1");
    let held = s.kubelet().rule(Pods::all(), Behaviour::HoldStart);
    s.apply(&manifest::object(QUOTA, "pods", json!({"spec": {"hard": {"pods": "1"}}})));
    s.until(QUOTA, "pods", "take effect", |it| it["status"]["used"]["pods"].is_string());
    s.delete(QUOTA, "quota", Cascade::Background);
    s.until_job_says("train", "limited: pods=1");
    s.set(QUOTA, "pods", "/spec/hard/pods", "2");
    s.kubelet().lift(held);
    let job = s.until_job_says("train", "the submitter's pod is refused");
    assert!(job.text("/status/message").contains("limited: pods=2") && job.count("failed") == 0, "{job}");
}

#[test]
fn an_unschedulable_head_and_a_bad_image_are_named() {
    let (s, ray) = start();
    let full = s.kubelet().rule(Pods::heads(), Behaviour::Unschedulable("0/4 nodes are available".into()));
    let bad = s.kubelet().rule(Pods::workers(), Behaviour::ImagePullBackOff);
    s.kubelet().rule(submitters(), Behaviour::ImagePullBackOff);
    s.apply(&ray.serving(&manifest::job("train", "K8sJobMode", "true")));
    s.until_job_says("train", "0/4 nodes are available");
    s.kubelet().lift(full);
    s.until_job_says("train", "ImagePullBackOff");
    s.kubelet().lift(bad);
    assert!(s.until_job_says("train", "the submitter's pod train-").text("/status/message").contains(manifest::IMAGE));
}

#[test]
fn a_missing_cluster_and_a_strangers_job_are_waited_out() {
    let (s, ray) = start();
    let template = manifest::pod("x")["spec"].with("/restartPolicy", "Never");
    let stranger = s.apply(&manifest::object(JOB, "train", json!({"spec": {"template": {"spec": template}}})));
    s.apply(
        &manifest::job("train", "K8sJobMode", "true")
            .with("/spec/clusterSelector", json!({"ray.io/cluster": "shared"})),
    );
    s.until_event(
        &s.until_job_says("train", "RayCluster shared of spec.clusterSelector does not exist"),
        "RayClusterNotFound",
    );
    s.apply(&ray.serving(&manifest::cluster("shared", 0)));
    s.until_job_says("train", "cannot create Job train");
    assert_eq!(s.only(JOB).uid(), stranger.uid());
    s.delete(JOB, "train", Cascade::Background);
    let job = s.until_job("train", "Running");
    assert_eq!(s.only(JOB).owner(), Some(job.uid()));
}

#[test]
fn a_bad_spec_is_refused_until_it_is_mended_and_later_only_warned_of() {
    let (s, ray) = start();
    let job = http_job(&ray, "train", "train");
    s.apply(&job.with("/spec/entrypointResources", "NPU=1"));
    assert!(s.until_job("train", "ValidationFailed").text("/status/message").starts_with("spec.entrypointResources: "));
    s.apply(&job);
    let running = s.until_job("train", "Running RUNNING");
    s.set(RAY_JOB, "train", "/spec/backoffLimit", -1);
    s.until(RAY_JOB, "train", "be seen", Object::is_observed);
    ray.end(&running, "SUCCEEDED");
    s.until_job("train", "Complete SUCCEEDED");
    assert_eq!(s.try_apply(&job.with("/spec/submissionMode", "HttpMode")).code, 422);
}
