use super::*;

fn host(replica: &str, index: u32, assembling: bool) -> Value {
    let labels = json!({
        "ray.io/worker-group-replica-name": replica,
        "ray.io/worker-group-replica-index": "0",
        "ray.io/replica-host-index": index.to_string(),
    });
    json!({"metadata": {"labels": labels, "annotations": {"rayfleet.dev/assembling": assembling.then_some("true")}}})
}

#[test]
fn the_hosts_of_a_replica_share_a_name_and_an_index() {
    let plan = World::of_group(json!({"replicas": 2, "numOfHosts": 2})).reconcile();
    let label = |key: &str| created(&plan, "Pod").iter().map(|pod| pod.labels[key].clone()).collect::<Vec<_>>();
    assert_eq!(label("ray.io/worker-group-replica-index"), ["0", "0", "1", "1"]);
    assert_eq!(label("ray.io/replica-host-index"), ["0", "1", "0", "1"]);
    let replicas = label("ray.io/worker-group-replica-name");
    assert!(replicas[0] == replicas[1] && replicas[1] != replicas[2] && replicas[0].starts_with("g-"), "{replicas:?}");
    assert_eq!(names(&plan, "create", "Service"), ["c-headless", "c-head-svc"]);
}

#[test]
fn a_replica_lives_and_dies_whole() {
    let (a, b) = (host("g-a", 0, false), host("g-a", 1, false));
    for (case, pods, expected) in [
        ("whole", vec![a.clone(), b.clone()], changes(0, &[])),
        ("one has failed", vec![a.clone(), merged(b.clone(), failed())], changes(0, &["w0", "w1"])),
        ("one is going", vec![a.clone(), merged(b.clone(), terminating())], changes(0, &["w0"])),
        ("one is gone", vec![a.clone()], changes(0, &["w0"])),
        ("numOfHosts was lowered", vec![a.clone(), b.clone(), host("g-a", 2, false)], changes(0, &["w0", "w1", "w2"])),
        ("one was never made", vec![host("g-a", 0, true)], changes(1, &[])),
        ("pods from before it had replicas count", vec![json!({}), json!({})], changes(0, &[])),
        ("and are topped up", vec![json!({})], changes(1, &[])),
        ("and go first", vec![a, b, json!({}), json!({})], changes(0, &["w2", "w3"])),
    ] {
        let mut world = World::of_group(json!({"replicas": 1, "numOfHosts": 2}));
        pods.into_iter().enumerate().for_each(|(number, pod)| world.worker(&format!("w{number}"), pod));
        assert_eq!(world.pod_changes(), expected, "{case}");
    }
}

#[test]
fn with_the_gate_off_hosts_are_independent_and_unnumbered() {
    let mut world = World::of_group(json!({"replicas": 1, "numOfHosts": 2}));
    world.bench.controller.settings.gates.indexing = false;
    world.worker("w", host("g-a", 0, false));
    let plan = world.reconcile();
    assert!(matches!(created(&plan, "Pod")[..], [pod] if !pod.labels.keys().any(|key| key.contains("index"))));
    assert_eq!(names(&plan, "delete", "Pod"), NONE);
}
