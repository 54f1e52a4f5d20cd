//! Working with KubeRay's and AIBrix's own controllers, and taking over from them. Each needs their binaries.

use std::path::Path;

use e2e::prelude::*;
use e2e::{Peer, checkout, crds};

fn kuberay(s: &Scenario, binary: &Path) -> Peer {
    Peer::kuberay(binary, s.plane(), &[format!("--watch-namespace={}", s.namespace())])
}

/// AIBrix serves all namespaces, so it needs a control plane to itself.
fn private(crds: Vec<Value>) -> Scenario {
    Scenario::on(ControlPlane::private(&[crds, crds::stand_ins()].concat()))
}

fn until_workers(s: &Scenario, name: &str, count: i64) {
    s.until(CLUSTER, name, "have its workers", |cluster| {
        cluster.count("readyWorkerReplicas") == count && cluster["status"]["state"] == "ready"
    });
}

/// Ours takes over the peer's clusters, and hands them back. Each proves that it has acted by adding a worker.
fn swaps_with_no_restart(binary: &Path, plane: std::sync::Arc<ControlPlane>) {
    let mut s = Scenario::on(plane);
    let base = manifest::cluster("plain", 1);
    let (hosts, named) = ("/spec/workerGroupSpecs/0/numOfHosts", |name| base.with("/metadata/name", name));
    let clusters = [
        base.clone(),
        named("recreate").with("/spec/upgradeStrategy/type", "Recreate"),
        named("autoscaled").with("/spec/enableInTreeAutoscaling", true),
        named("redis").with("/metadata/annotations/ray.io~1ft-enabled", "true"),
        named("exposed")
            .with("/spec/headGroupSpec/serviceType", "NodePort")
            .with("/spec/headGroupSpec/enableIngress", true),
        named("hosts").with(hosts, 2),
    ];
    let grow = |s: &Scenario, replicas: i64| {
        let before = s.all_uids();
        for cluster in &clusters {
            s.scale(CLUSTER, cluster.name(), replicas);
            until_workers(s, cluster.name(), replicas * cluster.pointer(hosts).and_then(Value::as_i64).unwrap_or(1));
        }
        assert!(s.all_uids().is_superset(&before), "something was replaced at {replicas} replicas");
    };
    let peer = kuberay(&s, binary);
    clusters.iter().for_each(|cluster| drop(s.apply(cluster)));
    grow(&s, 1);
    drop(peer);

    let before = s.all_uids();
    s.run_all(|launch| launch);
    s.settle();
    let new: Vec<_> =
        kind::CHAIN.into_iter().flat_map(|kind| s.list(kind)).filter(|object| !before.contains(object.uid())).collect();
    assert!(
        s.all_uids().is_superset(&before) && new.is_empty(),
        "{:?}",
        new.iter().map(Object::name).collect::<Vec<_>>()
    );
    assert!(s.list(CLUSTER).iter().all(|cluster| cluster.is("Ready") && cluster.is("TakenOver")));
    grow(&s, 2);
    s.apply(&named("ours").with("/spec/upgradeStrategy/type", "Recreate"));
    s.until_ready(CLUSTER, "ours", 1);
    s.controller(Daemon::RayCluster).terminate();

    let before = s.all_uids();
    let _peer = kuberay(&s, binary);
    grow(&s, 3);
    s.scale(CLUSTER, "ours", 2);
    until_workers(&s, "ours", 2);
    assert!(s.all_uids().is_superset(&before));
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn kuberay_and_ours_swap_in_both_directions_under_either_crd() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    swaps_with_no_restart(&binary, ControlPlane::shared());
    swaps_with_no_restart(&binary, ControlPlane::foreign());
}

#[test]
#[cfg_attr(not(has_kuberay_1_2), ignore = "needs RAYFLEET_KUBERAY_1_2")]
fn kuberay_1_2_and_ours_swap_in_both_directions() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY_1_2"]);
    swaps_with_no_restart(&binary, ControlPlane::shared());
}

#[test]
#[cfg_attr(not(has_kuberay), ignore = "needs RAYFLEET_KUBERAY")]
fn ours_waits_for_kuberays_lease_and_spares_a_removed_groups_pods_until_the_spec_changes() {
    let [binary] = checkout::required(["RAYFLEET_KUBERAY"]);
    let mut s = Scenario::without_controllers();
    let namespace = s.namespace().to_owned();
    let flags = [
        "--enable-leader-election=true".into(),
        format!("--leader-election-namespace={namespace}"),
        format!("--watch-namespace={namespace}"),
    ];
    let peer = Peer::kuberay(&binary, s.plane(), &flags);
    let electing = s.launch(Daemon::RayCluster).flag("--enable-leader-election", "true");
    s.run(electing.flag("--leader-election-namespace", &namespace)).until_ready();
    s.apply(&manifest::cluster("ray", 2));
    until_workers(&s, "ray", 2);
    s.apply(&manifest::without_workers(&manifest::cluster("ray", 2)));
    s.until(CLUSTER, "ray", "be seen by KubeRay", Object::is_observed);
    assert_eq!(s.audit().writes(Daemon::RayCluster), [""; 0]);

    drop(peer);
    s.until_condition(CLUSTER, "ray", "TakenOver", "True PodsSpared");
    assert_eq!(s.pods("worker").iter().filter(|pod| !pod.is_terminating()).count(), 2);
    s.set(CLUSTER, "ray", "/spec/rayVersion", "2.58.3");
    s.until_count(POD, 1);
}

#[test]
#[cfg_attr(not(all(has_kuberay, has_kuberay_1_2)), ignore = "needs RAYFLEET_KUBERAY and RAYFLEET_KUBERAY_1_2")]
fn our_fleets_roll_and_repair_over_either_kuberay() {
    let binaries = checkout::required(["RAYFLEET_KUBERAY", "RAYFLEET_KUBERAY_1_2"]);
    for binary in binaries {
        let mut s = Scenario::without_controllers();
        let _peer = kuberay(&s, &binary);
        [Daemon::Fleet, Daemon::ReplicaSet].into_iter().for_each(|daemon| s.run(s.launch(daemon)).until_ready());
        let fleet = manifest::fleet("llm", 3).with("/spec/repair/graceSeconds", 1);
        s.apply(&fleet);
        s.until_ready(FLEET, "llm", 3);
        let history = s.record(&[FLEET, CLUSTER, POD]);
        s.apply(&manifest::with_image(&fleet, V2));
        s.until_ready(FLEET, "llm", 3);
        let worker = s.until_count(POD, 6).remove(1);
        s.kubelet().rule(Pods::all().name(worker.name()), Behaviour::CrashLoopBackOff);
        s.until_all(CLUSTER, "be repaired", |now| now.len() == 3 && !uids(now).contains(worker.owner().unwrap()));
        s.until_ready(FLEET, "llm", 3);
        assert_eq!(history.ever(CLUSTER), 7);
        history.assert_bounds_held();
    }
}

#[test]
#[cfg_attr(not(has_aibrix), ignore = "needs RAYFLEET_AIBRIX")]
fn aibrix_rolls_over_our_raycluster_controller_and_swaps_with_ours_in_both_directions() {
    let [binary] = checkout::required(["RAYFLEET_AIBRIX"]);
    let mut s = private(crds::ours());
    s.run(s.launch(Daemon::RayCluster));
    let peer = Peer::aibrix(&binary, s.plane(), &[]);
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0);
    for manifest in [fleet.clone(), manifest::with_image(&fleet, V2)] {
        s.apply(&manifest);
        s.until_ready(FLEET, "llm", 2);
    }
    s.until_count(POD, 4);
    drop(peer);

    [Daemon::Fleet, Daemon::ReplicaSet].into_iter().for_each(|daemon| s.run(s.launch(daemon)).until_ready());
    s.apply(&manifest::with_image(&fleet, V3));
    s.until_ready(FLEET, "llm", 2);
    s.settle();
    [Daemon::Fleet, Daemon::ReplicaSet].into_iter().for_each(|daemon| _ = s.controller(daemon).terminate());

    let before = s.all_uids();
    let _peer = Peer::aibrix(&binary, s.plane(), &[]);
    s.scale(FLEET, "llm", 3);
    s.until_ready(FLEET, "llm", 3);
    assert!(s.all_uids().is_superset(&before) && s.list(REPLICA_SET).len() == 3);
}

#[test]
#[cfg_attr(
    not(all(has_aibrix, has_kuberay, has_upstream)),
    ignore = "needs RAYFLEET_AIBRIX, RAYFLEET_KUBERAY and RAYFLEET_UPSTREAM"
)]
fn what_aibrix_made_of_each_sample_is_taken_over_as_it_is_and_survives_the_change_of_crds() {
    let [aibrix, kuberay, upstream] = checkout::required(["RAYFLEET_AIBRIX", "RAYFLEET_KUBERAY", "RAYFLEET_UPSTREAM"]);
    let theirs = crds::read(&upstream.join("crds"));
    let plane = ControlPlane::private(&[theirs, crds::stand_ins()].concat());
    let peers = (Peer::aibrix(&aibrix, &plane, &[]), Peer::kuberay(&kuberay, &plane, &[]));
    let samples = checkout::read_folder(&upstream.join("fleet")).into_iter().map(|(file, sample)| {
        let (s, kind) = (Scenario::on(plane.clone()), Kind::of(&sample));
        s.apply(&sample);
        s.until(kind, sample.name(), &format!("be ready, from {file}"), |object| object.count("readyReplicas") == 1);
        (s, sample)
    });
    let mut samples: Vec<_> = samples.collect();
    assert_eq!(samples.len(), 12);
    drop(peers);

    let before: Vec<_> = samples.iter().map(|(s, _)| s.all_uids()).collect();
    for daemon in Daemon::ALL {
        samples[0].0.run(e2e::Launch::new(daemon, &plane)).until_ready();
    }
    for crds_are_ours in [false, true] {
        if crds_are_ours {
            let crds = checkout::path("deploy/crds");
            samples[0].0.kubectl().run(&["apply", "--server-side", "--force-conflicts", "-f", crds.to_str().unwrap()]);
        }
        for (s, sample) in &samples {
            s.until(Kind::of(sample), sample.name(), "be ours", |object| {
                object.is("ClustersReady") && object.is("RepairDisabled") != crds_are_ours
            });
        }
        samples[0].0.settle();
        assert_eq!(samples.iter().map(|(s, _)| s.all_uids()).collect::<Vec<_>>(), before);
    }
}
