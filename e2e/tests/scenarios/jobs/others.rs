//! Jobs beside KubeRay, Kueue and Volcano.

use e2e::kind::{JOB, LEASE, RAY_JOB, VOLCANO_GROUP};
use e2e::kueue::{Kueue, PRIORITY_LABEL, QUEUE_LABEL, URGENT, queued};
use e2e::prelude::*;
use e2e::{Dashboards, Launch, Peer, checkout};

use super::{http_job, start_with, submitters, with_shutdown};

fn electing(s: &Scenario) -> impl Fn(Launch) -> Launch + use<> {
    let namespace = s.namespace().to_owned();
    move |launch| launch.flag("--enable-leader-election", "true").flag("--leader-election-namespace", &namespace)
}

#[test]
fn the_controller_stands_by_for_as_long_as_kuberay_holds_its_lease() {
    let mut s = Scenario::without_controllers();
    let ray = s.dashboards();
    let lease = |holder: &str| {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": now});
        manifest::object(LEASE, Daemon::RayCluster.lease(), json!({"spec": spec}))
    };
    let until_standing_by = |s: &mut Scenario, times: usize| {
        let controller = s.controller(Daemon::RayJob);
        eventually("it to stand by", || {
            let told = controller.log().lines().iter().filter(|line| line.contains("standing by until")).count();
            ensure!(told == times && controller.metrics().sum("rayfleet_leader", &[]) == Some(0.0));
            Ok(())
        });
    };
    s.apply(&lease("kuberay-operator_1"));
    s.apply(&http_job(&ray, "train", "train"));
    s.run(s.launch(Daemon::RayCluster).flag("--rayjobs-are-served", "true"));
    s.run(electing(&s)(s.launch(Daemon::RayJob))).until_ready();
    until_standing_by(&mut s, 1);
    assert_eq!(s.audit().writes(Daemon::RayJob), [""; 0]);

    s.apply(&lease(""));
    let job = s.until_job("train", "Running RUNNING");
    s.apply(&lease("kuberay-operator_2"));
    until_standing_by(&mut s, 2);
    s.delete(RAY_JOB, "train", Cascade::Background);
    assert!(s.controller(Daemon::RayJob).terminate().success());
    assert!(ray.status(&job) == "RUNNING" && s.find(RAY_JOB, "train").is_some());
}

/// Has the present operator start jobs in both usual modes, and leave one of each initialising, running and finished.
fn start_jobs(s: &Scenario, ray: &Dashboards, by: &str) -> e2e::kubelet::Rule {
    let held = s.kubelet().rule(Pods::all().image(V2), Behaviour::HoldStart);
    for (mode, short) in [("HTTPMode", "http"), ("K8sJobMode", "k8s")] {
        let [initialising, running, finished] = ["new", "busy", "done"].map(|stage| format!("{by}-{short}-{stage}"));
        let job = |name: &str| ray.serving(&manifest::job(name, mode, "train"));
        s.apply(&job(&initialising).with("/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/image", V2));
        [&running, &finished].into_iter().for_each(|name| drop(s.apply(&job(name))));
        s.until(RAY_JOB, &initialising, "have a cluster", |job| {
            s.find(CLUSTER, job.text("/status/rayClusterName")).is_some_and(|it| it["spec"].is_object())
        });
        until_running(s, ray, &running);
        finish(s, ray, &finished);
    }
    held
}

fn until_running(s: &Scenario, ray: &Dashboards, name: &str) -> Value {
    let job = s.until_job(name, "Running");
    if job["spec"]["submissionMode"] == "K8sJobMode" && ray.runs(name).is_empty() {
        ray.submit(&job, job.text("/status/jobId"));
    }
    s.until_job(name, "Running RUNNING")
}

fn finish(s: &Scenario, ray: &Dashboards, name: &str) {
    ray.end(&until_running(s, ray, name), "SUCCEEDED");
    s.kubelet().rule(submitters().label("ray.io/originated-from-cr-name", name), Behaviour::Succeeded);
    s.until_job(name, "Complete SUCCEEDED");
}

/// Has the present operator finish what the other has left.
fn finish_jobs(s: &Scenario, ray: &Dashboards, before: &[Value]) {
    for was in before {
        if was["status"]["jobDeploymentStatus"] != "Complete" {
            finish(s, ray, was.name());
        }
        let job = s.get(RAY_JOB, was.name());
        assert_eq!((job.count("succeeded"), job.count("failed"), ray.runs(was.name()).len()), (1, 0, 1), "{job}");
        for field in ["jobId", "rayClusterName", "startTime", "endTime"] {
            assert!(was["status"][field].is_null() || was["status"][field] == job["status"][field], "{field} of {job}");
        }
    }
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn kuberay_and_ours_swap_in_both_directions_and_no_job_is_rerun_or_failed() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    for plane in [ControlPlane::shared(), ControlPlane::foreign()] {
        let mut s = Scenario::on(plane);
        let (ray, namespace) = (s.dashboards(), s.namespace().to_owned());
        let flags = [
            "--enable-leader-election=true".into(),
            format!("--leader-election-namespace={namespace}"),
            format!("--watch-namespace={namespace}"),
        ];
        let peer = Peer::kuberay_with_dashboards(&binary, s.plane(), &flags, &ray);
        s.run_for_jobs(electing(&s));
        let (history, held) = (s.record(&[CLUSTER, JOB]), start_jobs(&s, &ray, "theirs"));
        assert_eq!(s.audit().writes(Daemon::RayJob), [""; 0]);
        let before = s.list(RAY_JOB);
        drop(peer);
        s.kubelet().lift(held);
        finish_jobs(&s, &ray, &before);

        let held = start_jobs(&s, &ray, "ours");
        [Daemon::RayJob, Daemon::RayCluster].into_iter().for_each(|daemon| _ = s.controller(daemon).terminate());
        let before = s.list(RAY_JOB);
        let _peer = Peer::kuberay_with_dashboards(&binary, s.plane(), &flags, &ray);
        s.kubelet().lift(held);
        finish_jobs(&s, &ray, &before);
        assert_eq!((history.ever(CLUSTER), history.ever(JOB)), (12, 6));
    }
}

#[test]
#[cfg_attr(not(has_kueue), ignore = "needs RAYFLEET_KUEUE")]
fn under_real_kueue_a_job_is_queued_admitted_preempted_and_finished() {
    let (mut s, queue) = Kueue::Real.start(0);
    let ray = s.dashboards();
    s.run(s.launch(Daemon::RayJob));
    s.apply(&queued(&with_shutdown(&http_job(&ray, "train", "train"))));
    s.until_job("train", "Suspended");
    assert!(s.list(CLUSTER).is_empty());
    queue.set_quota(&s, 1);
    s.until_job("train", "Running RUNNING");

    let history = s.record(&[POD]);
    let urgent = queued(&with_shutdown(&http_job(&ray, "urgent", "train")));
    let labels = json!({QUEUE_LABEL: urgent.label(QUEUE_LABEL), PRIORITY_LABEL: URGENT});
    s.apply(&urgent.with("/metadata/labels", labels));
    let urgent = s.until_job("urgent", "Running RUNNING");
    s.until_job("train", "Suspended");
    history.replay(|now| assert!(now.all(POD).count() <= 2, "the pods of both jobs overlapped"));
    ray.end(&urgent, "SUCCEEDED");
    ray.end(&s.until_job("train", "Running RUNNING"), "SUCCEEDED");
    s.until_all(kind::WORKLOAD, "be finished", |all| all.len() == 2 && all.iter().all(|it| it.is("Finished")));
    assert_eq!((s.until_job("train", "Complete SUCCEEDED").count("failed"), ray.runs("train").len()), (0, 2));
}

#[test]
fn under_volcano_the_jobs_gang_has_room_for_its_submitter_and_gives_it_up_at_the_end() {
    let (s, ray) = start_with(|launch| launch.flag("--batch-scheduler", "volcano"));
    s.apply(&with_shutdown(&ray.serving(&manifest::job("train", "K8sJobMode", "train"))));
    until_running(&s, &ray, "train");
    let group = s.only(VOLCANO_GROUP);
    assert_eq!(group["spec"], json!({"minMember": 2, "minResources": {"cpu": "2500m", "memory": "2248Mi"}}));
    for pod in s.until_count(POD, 3) {
        assert_eq!(pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"], "ray-train-pg");
    }
    finish(&s, &ray, "train");
    s.until(VOLCANO_GROUP, group.name(), "shrink", |group| group["spec"]["minMember"] == 0);
}
