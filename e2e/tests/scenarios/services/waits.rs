//! What goes wrong is said on the RayService, and never blocks the edit that mends it.

use e2e::Trouble;
use e2e::kind::{QUOTA, RAY_SERVICE};
use e2e::prelude::*;

use super::*;

#[test]
fn a_quota_and_a_bad_image_are_named_and_the_edit_that_mends_the_image_is_acted_on() {
    let (s, ray) = start();
    s.apply(&manifest::quota("pods", 0));
    s.until(QUOTA, "quota", "count", |quota| quota["status"]["hard"].is_object());
    s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    s.apply(&service(&ray).with(HEAD_IMAGE, V2));
    s.until_service_says(NAME, "Ready", "exceeded quota");
    s.delete(QUOTA, "quota", Cascade::Background);
    s.until_service_says(NAME, "Ready", "ImagePullBackOff");
    edit(&s, HEAD_IMAGE, V3);
    s.until_settled(NAME);
    s.until_count(CLUSTER, 1);
}

#[test]
fn a_dashboard_that_hangs_holds_up_no_other_service_and_no_edit_and_takes_no_head_out() {
    let (s, ray) = start();
    s.apply(&service(&ray));
    let silent = s.until_settled(NAME);
    s.until(RAY_SERVICE, NAME, "count the head", |service| service.count("numServeEndpoints") == 2);
    ray.set_trouble(&silent, Some(Trouble::Silence));
    s.apply(&service(&ray).with("/metadata/name", "other"));
    promptly("the other service", || s.until_settled("other"));
    let service = s.until_service_says(NAME, "Ready", "no answer within 10 s");
    assert_eq!(service.count("numServeEndpoints"), 2, "the controller may be the one that is cut off");
    edit(&s, HEAD_IMAGE, V2);
    assert_ne!(s.until_settled(NAME), silent);
}

#[test]
fn after_a_refused_edit_or_a_rejected_config_a_new_head_gets_the_last_good_one() {
    let (s, ray) = start();
    let created = s.apply(&service(&ray));
    let cluster = s.until_settled(NAME);
    let history = s.record(&[CLUSTER]);
    for (config, complaint) in [
        ("applications: {", "spec.serveConfigV2: is not YAML"),
        ("applications: [{name: a}]", "import_path: Field required"),
    ] {
        edit(&s, "/spec/serveConfigV2", config);
        assert!(s.until_service_says(NAME, "Ready", complaint).is("Ready"));
        let head = s.pods("head").remove(0);
        s.delete(POD, head.name(), Cascade::Background);
        s.until_all(POD, "have a new head in the Service", |pods| {
            pods.len() == 2
                && pods.iter().all(|pod| pod.uid() != head.uid() && pod.label("ray.io/serve") == Some("true"))
        });
        assert_eq!(sent(&ray, &cluster), ["app:v1"]);
    }
    assert!(s.until_event(&created, "InvalidRayServiceSpec").contains("spec.serveConfigV2"));
    assert!(s.until_event(&created, "FailedToUpdateServeApplications").contains("import_path"));
    assert_eq!(history.ever(CLUSTER), 1);
}

#[test]
fn a_service_that_times_out_loses_its_cluster_and_only_a_resumption_revives_it() {
    let (s, ray) = start();
    s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    let timeout = "/metadata/annotations/ray.io~1initializing-timeout";
    s.apply(&service(&ray).with(HEAD_IMAGE, V2).with(timeout, "1h"));
    s.until_service_says(NAME, "Ready", "ImagePullBackOff");
    edit(&s, timeout, "1");
    let message = s.until_condition(RAY_SERVICE, NAME, "Ready", "False InitializingTimeout");
    assert!(message.starts_with("RayService failed to become ready within") && message.contains("ImagePullBackOff"));
    s.until_count(CLUSTER, 0);
    edit(&s, timeout, "1h");
    edit(&s, HEAD_IMAGE, V3);
    let edited = s.until(RAY_SERVICE, NAME, "see the edit", Value::is_observed);
    assert_eq!(edited.text("/status/pendingServiceStatus/rayClusterName"), "");
    edit(&s, "/spec/suspend", true);
    s.until_condition(RAY_SERVICE, NAME, "Suspended", "True SuspendComplete");
    edit(&s, "/spec/suspend", false);
    s.until_settled(NAME);
}
