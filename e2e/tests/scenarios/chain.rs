//! From a fleet down to pods, and status back up.

use e2e::prelude::*;

const HASH: &str = "pod-template-hash";
const FLEET_NAME: &str = "orchestration.aibrix.ai/raycluster-fleet-name";

#[test]
fn a_fleet_owns_a_replica_set_of_clusters_that_each_own_pods_and_a_service() {
    let s = Scenario::start();
    let fleet = s.apply(&manifest::fleet("llm", 2));
    s.until_ready(FLEET, "llm", 2);
    s.settle();

    let set = s.only(REPLICA_SET);
    assert_eq!(set.owner(), Some(fleet.uid()));
    let clusters = s.children(CLUSTER, &set);
    assert_eq!(clusters.len(), 2);
    for cluster in &clusters {
        assert!(cluster.name().starts_with(&format!("{}-", set.name())), "{}", cluster.name());
        assert_eq!((s.children(POD, cluster).len(), s.children(SERVICE, cluster).len()), (2, 1));
    }
    assert_eq!([CLUSTER, POD, SERVICE].map(|kind| s.list(kind).len()), [2, 4, 2]);
    for child in [REPLICA_SET, CLUSTER, POD, SERVICE].into_iter().flat_map(|kind| s.list(kind)) {
        let owners = child.items("/metadata/ownerReferences");
        assert!(matches!(owners, [owner] if owner["blockOwnerDeletion"] == true), "{}: {owners:?}", child.name());
    }
}

#[test]
fn each_level_reports_ready_only_once_the_last_worker_is() {
    let s = Scenario::start();
    let held = s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    s.apply(&manifest::fleet("llm", 2));
    s.until_count(POD, 4);
    s.settle();

    let counts = ["replicas", "readyReplicas", "availableReplicas"];
    let (fleet, set) = (s.only(FLEET), s.only(REPLICA_SET));
    assert_eq!(counts.map(|field| set.count(field)), [2, 0, 0]);
    assert_eq!(counts.map(|field| fleet.count(field)), [2, 0, 0]);
    assert_eq!((fleet.count("updatedReplicas"), fleet.count("unavailableReplicas")), (2, 2));
    assert_eq!(fleet.condition("Available")["reason"], "MinimumReplicasUnavailable");
    for cluster in s.list(CLUSTER) {
        assert!(cluster.is("HeadPodReady") && !cluster.is("RayClusterProvisioned"), "{}", cluster.summary());
        assert_eq!((cluster.text("/status/state"), cluster.count("readyWorkerReplicas")), ("", 0));
    }

    s.kubelet().lift(held);
    let fleet = s.until_ready(FLEET, "llm", 2);
    assert!(fleet.is("Available") && fleet.count("unavailableReplicas") == 0, "{}", fleet.summary());
    assert_eq!(fleet.condition("Progressing")["reason"], "NewReplicaSetAvailable");
    assert_eq!(s.until_ready(REPLICA_SET, set.name(), 2).count("fullyLabeledReplicas"), 2);
    for cluster in s.list(CLUSTER) {
        assert!(s.until_ready(CLUSTER, cluster.name(), 1).is("RayClusterProvisioned"));
    }
}

#[test]
fn a_cluster_whose_worker_turns_unready_stops_counting_until_it_recovers() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    s.until_ready(FLEET, "llm", 2);
    let before = s.all_uids();

    let unready = s.kubelet().rule(Pods::all().name(s.pods("worker")[0].name()), Behaviour::Unready);
    let fleet = s.until(FLEET, "llm", "lose a ready cluster", |fleet| fleet.count("readyReplicas") == 1);
    assert_eq!((fleet.count("replicas"), fleet.count("availableReplicas")), (2, 1));

    s.kubelet().lift(unready);
    s.until_ready(FLEET, "llm", 2);
    assert_eq!(s.all_uids(), before);
}

#[test]
fn a_cluster_reports_its_head_its_endpoints_and_its_size() {
    let s = Scenario::start();
    s.apply(&manifest::cluster("ray", 2));
    let cluster = s.until_ready(CLUSTER, "ray", 2);

    let (status, head) = (&cluster["status"], &s.pods("head")[0]);
    let ip = head.text("/status/podIP");
    assert_eq!(
        status["head"],
        json!({"podName": head.name(), "podIP": ip, "serviceName": "ray-head-svc", "serviceIP": ip})
    );
    assert_eq!(
        status["endpoints"],
        json!({"client": "10001", "dashboard": "8265", "gcs-server": "6379", "metrics": "8080", "serve": "8000"})
    );
    assert_eq!((cluster.text("/status/desiredCPU"), cluster.text("/status/desiredMemory")), ("3", "3Gi"));
    assert_eq!((cluster.count("availableWorkerReplicas"), cluster.count("maxWorkerReplicas")), (2, 100));
}

#[test]
fn template_labels_and_annotations_reach_the_clusters_and_pods() {
    let s = Scenario::start();
    let pod_metadata = json!({"labels": {"role": "serving"}, "annotations": {"example.com/scrape": "yes"}});
    s.apply(
        &manifest::fleet("llm", 1)
            .with("/spec/template/metadata/labels/team", "search")
            .with("/spec/template/metadata/annotations/example.com~1note", "kept")
            .with("/spec/template/spec/headGroupSpec/template/metadata", pod_metadata.clone())
            .with("/spec/template/spec/workerGroupSpecs/0/template/metadata", pod_metadata),
    );
    s.until_ready(FLEET, "llm", 1);

    let cluster = s.only(CLUSTER);
    assert_eq!((cluster.label("app"), cluster.label("team")), (Some("llm"), Some("search")));
    assert_eq!(cluster["metadata"]["annotations"]["example.com/note"], "kept");
    for pod in s.until_count(POD, 2) {
        assert_eq!((pod.label("role"), pod.label(FLEET_NAME)), (Some("serving"), Some("llm")));
        assert_eq!(pod["metadata"]["annotations"]["example.com/scrape"], "yes");
    }
}

#[test]
fn no_write_draws_an_api_warning_from_creation_to_deletion() {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1);
    for step in [fleet.clone(), manifest::with_image(&fleet, V2)] {
        assert_eq!(s.try_apply(&step).warnings, [""; 0]);
        s.until_ready(FLEET, "llm", 1);
    }
    s.delete(FLEET, "llm", Cascade::Foreground);
    s.until_count(FLEET, 0);
    s.settle();
    for controller in s.controllers() {
        assert_eq!(controller.log().complaints(), [""; 0]);
    }
}

/// Without this, a controller that dropped warnings would pass every other scenario.
#[test]
fn an_api_warning_is_logged() {
    let mut s = Scenario::start();
    let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
    s.patch(kind::NAMESPACE, s.namespace(), &json!({"metadata": {"labels": labels}}));
    s.apply(&manifest::cluster("ray", 0));

    let controller = s.controller(Daemon::RayCluster);
    controller.expect_complaint("PodSecurity");
    eventually("the warning to be logged", || {
        let records = controller.log().records();
        ensure!(records.iter().any(|record| record.text("/warning").contains("PodSecurity")), "{records:?}");
        Ok(())
    });
}

#[test]
fn the_hash_label_is_on_the_replica_set_its_selector_its_template_and_its_clusters() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    let fleet = s.until_ready(FLEET, "llm", 2);

    let set = s.only(REPLICA_SET);
    let hash = set.label(HASH).expect("a hash label");
    assert_eq!(set.name(), format!("llm-{hash}"));
    assert_eq!(set["spec"]["selector"]["matchLabels"], json!({"app": "llm", HASH: hash}));
    assert_eq!(set["spec"]["template"].label(HASH), Some(hash));
    for cluster in s.until_count(CLUSTER, 2) {
        assert_eq!(cluster.label(HASH), Some(hash));
    }
    assert_eq!(fleet["spec"]["template"].label(HASH), None);
}

#[test]
fn fleets_with_the_same_selector_leave_each_others_clusters_alone() {
    let s = Scenario::start();
    let history = s.record(&[CLUSTER]);
    s.apply(&manifest::fleet("llm", 2));
    s.apply(&manifest::fleet("llm", 1).with("/metadata/name", "twin"));
    s.until_ready(FLEET, "llm", 2);
    s.until_ready(FLEET, "twin", 1);
    s.settle();
    assert_eq!((s.list(CLUSTER).len(), history.ever(CLUSTER)), (3, 3));
}
