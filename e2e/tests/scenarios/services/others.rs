//! Services beside KubeRay and Kueue.

use e2e::kind::RAY_SERVICE;
use e2e::kueue::{Kueue, PRIORITY_LABEL, QUEUE, QUEUE_LABEL, URGENT, queued};
use e2e::prelude::*;
use e2e::{Peer, checkout};

use super::*;

const ACTIVE: &str = "/status/activeServiceStatus/rayClusterName";

#[test]
fn a_cluster_with_no_record_or_a_stale_one_is_taken_for_the_config_whatever_its_spec_says() {
    let (mut s, ray) = start();
    s.apply(&service(&ray));
    let name = s.until_settled(NAME);
    let record = "/metadata/annotations/rayfleet.dev~1cluster-config";
    s.set(CLUSTER, &name, "/spec/workerGroupSpecs/0/template/spec/priority", 0);
    for stale in [Value::Null, r#"{"rayVersion": "1"}"#.into(), "[".into()] {
        s.controller(Daemon::RayService).kill();
        let before = s.patch(CLUSTER, &name, &json!({}).with(record, stale));
        s.controller(Daemon::RayService).start();
        let after = s.until(CLUSTER, &name, "be recorded", |it| it.text(record).contains("headGroupSpec"));
        assert_eq!(after["spec"], before["spec"]);
    }
    edit_serve_config(&s, "app:v2");
    until_sent(&ray, &name, &["app:v1", "app:v2"]);
    assert_eq!(s.until_settled(NAME), s.only(CLUSTER).name());
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn kuberay_and_ours_swap_in_both_directions_and_no_cluster_is_replaced_or_resized() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    for plane in [ControlPlane::shared(), ControlPlane::foreign()] {
        let mut s = Scenario::on(plane);
        let ray = s.dashboards();
        let flags = [format!("--watch-namespace={}", s.namespace())];
        let kuberay = |s: &Scenario| Peer::kuberay_with_dashboards(&binary, s.plane(), &flags, &ray);
        let stop_ours =
            |s: &mut Scenario| [Daemon::RayService, Daemon::RayCluster].map(|it| s.controller(it).terminate());
        let until_active =
            |s: &Scenario, name| s.until(RAY_SERVICE, name, "be active", |it| !it.text(ACTIVE).is_empty());
        let autoscaled = service(&ray).with("/spec/rayClusterConfig/enableInTreeAutoscaling", true);

        // KubeRay leaves one service settled and scaled up, and one in mid-upgrade.
        let peer = kuberay(&s);
        s.apply(&autoscaled);
        s.apply(&service(&ray).with("/metadata/name", "moving"));
        let settled = until_active(&s, NAME).text(ACTIVE).to_owned();
        s.scale(CLUSTER, &settled, 3);
        until_active(&s, "moving");
        ray.set_loading(true);
        s.set(RAY_SERVICE, "moving", HEAD_IMAGE, V2);
        let pending = s.until_pending("moving");
        until_sent(&ray, &pending, &["app:v1"]);
        let (pods, history) = (uids(&s.until_count(POD, 8)), s.record(&[CLUSTER]));
        drop(peer);

        s.run_for_services(|launch| launch);
        s.until_service_says(NAME, "Ready", "serves its applications");
        s.until_service_says("moving", UPGRADING, "DEPLOYING");
        assert_eq!((uids(&s.list(POD)), sent(&ray, &settled).len()), (pods, 1));
        ray.set_loading(false);
        assert_eq!(s.until_settled("moving"), pending);

        // We leave a cluster of its own, and one of ours.
        s.set(RAY_SERVICE, "moving", HEAD_IMAGE, V3);
        let ours = s.until_settled("moving");
        let pods = uids(&s.until_count(POD, 6));
        stop_ours(&mut s);
        let _peer = kuberay(&s);
        for (name, cluster) in [(NAME, &settled), ("moving", &ours)] {
            s.set(RAY_SERVICE, name, "/spec/serveConfigV2", manifest::serve_config("app:v2"));
            eventually("KubeRay to send the config", || {
                ensure!(sent(&ray, cluster).last().is_some_and(|path| path == "app:v2"));
                Ok(())
            });
            s.until(RAY_SERVICE, name, "keep its cluster", |it| {
                it.is_observed() && it.text(ACTIVE) == cluster && !it.is(UPGRADING)
            });
        }
        assert_eq!((uids(&s.list(POD)), history.ever(CLUSTER)), (pods, 4));
    }
}

#[test]
#[cfg_attr(not(has_kueue), ignore = "needs RAYFLEET_KUEUE")]
fn under_real_kueue_a_service_is_queued_admitted_preempted_and_admitted_again() {
    let (mut s, queue) = Kueue::Real.start(0);
    let ray = s.dashboards();
    s.run(s.launch(Daemon::RayService));
    s.apply(&queued(&service(&ray)));
    s.until_service_says(NAME, "Ready", "is suspended");
    assert!(s.list(POD).is_empty());
    queue.set_quota(&s, 1);
    s.until_settled(NAME);

    let labels = json!({QUEUE_LABEL: QUEUE, PRIORITY_LABEL: URGENT});
    s.apply(&manifest::cluster("urgent", 1).with("/metadata/labels", labels));
    s.until_ready(CLUSTER, "urgent", 1);
    s.until_condition(RAY_SERVICE, NAME, "Ready", "False ZeroServeEndpoints");
    s.until_count(POD, 2);
    s.delete(CLUSTER, "urgent", Cascade::Background);
    s.until_settled(NAME);
    s.until_count(CLUSTER, 1);
}
