//! Services through an upgrade of the controllers.

use e2e::crds;
use e2e::kind::{CRD, RAY_SERVICE};
use e2e::prelude::*;

use super::release;

/// The release has no rayservice-controller, so they start under today's, over the release's raycluster-controller.
#[test]
fn a_service_that_is_settled_and_one_in_mid_upgrade_keep_their_pods_through_an_upgrade() {
    let released = crds::read(&release("source/deploy/crds"));
    let mut s = Scenario::on(ControlPlane::private(&[released, crds::optional()].concat()));
    let ray = s.dashboards();
    let clusters = s.launch(Daemon::RayCluster).with_binary(release("bin/raycluster-controller"));
    s.run(clusters.flag("--ignore-rayjobs-and-rayservices", "true")).until_ready();
    s.run(s.launch(Daemon::RayService)).until_ready();
    let [settled, _] = ["settled", "moving"].map(|name| {
        s.apply(&ray.serving(&manifest::service(name)));
        s.until_settled(name)
    });
    ray.set_loading(true);
    s.set(RAY_SERVICE, "moving", "/spec/rayClusterConfig/rayVersion", "2.59.0");
    let pending = s.until_pending("moving");
    let pods = uids(&s.until_count(POD, 6));

    for crd in crds::ours() {
        s.apply(&crd);
        s.until(CRD, crd.name(), "be established", |crd| crd.is("Established"));
    }
    s.swap(Daemon::RayCluster, s.launch(Daemon::RayCluster).flag("--rayservices-are-served", "true"));
    s.swap(Daemon::RayService, s.launch(Daemon::RayService));
    ray.set_loading(false);
    assert_eq!((s.until_settled("moving"), s.until_settled("settled")), (pending, settled.clone()));
    assert_eq!((uids(&s.list(POD)), ray.serve_configs(&settled).len()), (pods, 1));
}
