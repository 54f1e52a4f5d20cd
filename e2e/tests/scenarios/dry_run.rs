//! `--dry-run`.

use e2e::Controller;
use e2e::prelude::*;

fn until_logged(controller: &Controller, text: &str) {
    eventually(&format!("{} to log {text:?}", controller.daemon()), || {
        let lines = controller.log().lines();
        ensure!(lines.iter().any(|line| line.contains(text)), "{lines:#?}");
        Ok(())
    });
}

#[test]
fn it_logs_what_it_would_do_and_writes_nothing_not_even_a_lease() {
    let mut s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    s.apply(&manifest::cluster("ray", 2));
    s.until_ready(FLEET, "llm", 2);
    s.settle();
    for daemon in Daemon::ALL {
        s.swap(daemon, s.launch(daemon).flag("--dry-run", "true").flag("--enable-leader-election", "true"));
        until_logged(s.controller(daemon), "dry run: 0 to create, 0 to delete, 0 to update");
    }
    let writes = |s: &Scenario| {
        let audit = s.audit();
        let requests = Daemon::ALL.into_iter().flat_map(|daemon| audit.requests(daemon));
        requests.filter(|entry| !matches!(entry.text("/verb"), "list" | "watch")).count()
    };
    let before = writes(&s);

    let set = s.only(REPLICA_SET);
    s.scale(FLEET, "llm", 5);
    s.scale(REPLICA_SET, set.name(), 1);
    s.scale(CLUSTER, "ray", 3);
    s.apply(&manifest::cluster("secure", 0).with("/spec/tlsOptions/enabled", true));
    let [fleets, sets, clusters] = s.controllers() else { unreachable!() };
    until_logged(fleets, &format!("would update RayClusterReplicaSet {}", set.name()));
    until_logged(fleets, ".spec.replicas=5");
    until_logged(sets, &format!("would delete RayCluster {}-", set.name()));
    until_logged(clusters, "would create Pod ray-small-worker-");
    until_logged(clusters, "would warn UnsupportedFeature: spec.tlsOptions.enabled");

    s.patch(CLUSTER, "ray", &json!({"metadata": {"labels": {"touched": "yes"}}}));
    s.delete(CLUSTER, "secure", Cascade::Background);
    s.apply(&manifest::cluster("last", 0));
    until_logged(clusters, "would create Pod last-head-");
    assert_eq!(clusters.log().lines().iter().filter(|line| line.contains("would create Pod ray-")).count(), 1);
    Daemon::ALL.into_iter().for_each(|daemon| assert!(s.controller(daemon).terminate().success()));
    assert_eq!(writes(&s), before);
}
