//! RayJobs and RayServices that no controller serves.

use e2e::kind::RAY_JOB;
use e2e::prelude::*;

/// As KubeRay leaves a job that it runs.
fn begun_by_kuberay(s: &Scenario) {
    s.apply(&manifest::job("train", "K8sJobMode", "train"));
    s.patch_status(RAY_JOB, "train", &json!({"jobDeploymentStatus": "Running"}));
}

#[test]
fn the_first_takeover_waits_until_kuberays_jobs_end_or_are_served_or_are_waved_through() {
    for flag in [None, Some("--rayjobs-are-served"), Some("--ignore-rayjobs-and-rayservices")] {
        let mut s = Scenario::without_controllers();
        begun_by_kuberay(&s);
        s.apply(&manifest::cluster("ray", 0));
        let controller = s.run(s.launch(Daemon::RayCluster));
        eventually("the controller to explain", || {
            let (code, body) = controller.probe("/readyz");
            ensure!(code == 503 && body.contains("/train") && body.contains("rayjob.enabled"), "{body}");
            Ok(())
        });
        assert_eq!(s.audit().writes(Daemon::RayCluster), [""; 0]);
        match flag {
            Some(flag) => s.swap(Daemon::RayCluster, s.launch(Daemon::RayCluster).flag(flag, "true")),
            None => _ = s.patch_status(RAY_JOB, "train", &json!({"jobDeploymentStatus": "Complete"})),
        }
        s.until_ready(CLUSTER, "ray", 0);
    }
}

#[test]
fn later_they_are_reported_and_clusters_are_served_across_a_restart() {
    let mut s = Scenario::without_controllers();
    let service = s.apply(&manifest::service("serve"));
    s.apply(&manifest::cluster("ray", 0));
    s.run(s.launch(Daemon::RayCluster));
    s.until_ready(CLUSTER, "ray", 0);
    assert!(s.until_event(&service, "NotServed").contains("rayservice.enabled"));

    begun_by_kuberay(&s);
    assert!(promptly("the warning", || s.until_event(&s.only(RAY_JOB), "NotServed")).contains("rayjob.enabled"));
    s.controller(Daemon::RayCluster).crash_and_restart();
    s.controller(Daemon::RayCluster).until_ready();
    s.scale(CLUSTER, "ray", 1);
    s.until_ready(CLUSTER, "ray", 1);
    s.controller(Daemon::RayCluster).until_exported("rayfleet_unserved_object", &[], Some(2.0));
}

#[test]
fn a_job_that_has_ended_is_reported_until_the_cluster_that_it_was_to_shut_down_has_gone() {
    let mut s = Scenario::without_controllers();
    s.apply(&manifest::cluster("ray", 0));
    s.run(s.launch(Daemon::RayCluster));
    s.until_ready(CLUSTER, "ray", 0);
    s.apply(&manifest::job("train", "K8sJobMode", "train").with("/spec/shutdownAfterJobFinishes", true));
    s.patch_status(RAY_JOB, "train", &json!({"jobDeploymentStatus": "Complete", "rayClusterName": "ray"}));
    // So that it has seen only the ended job.
    s.controller(Daemon::RayCluster).crash_and_restart();
    for expected in [Some(1.0), None] {
        s.controller(Daemon::RayCluster).until_exported("rayfleet_unserved_object", &[], expected);
        if expected.is_some() {
            s.delete(CLUSTER, "ray", Cascade::Background);
        }
    }
}
