//! The examples for gateways, racks, and prefill and decode.

use std::collections::{BTreeMap, BTreeSet};

use e2e::kind::NODE;
use e2e::kubelet::Kubelet;
use e2e::prelude::*;
use e2e::{Answer, Engines, chart, checkout};

const RACK: &str = "example.com/rack";

/// The objects of one kind in a kustomization under `deploy/examples`.
fn example(s: &Scenario, folder: &str, kind: &str) -> Vec<Value> {
    let path = checkout::path("deploy/examples").join(folder);
    let objects = chart::objects(&s.kubectl().run(&["kustomize", path.to_str().unwrap()]));
    objects.into_iter().filter(|object| object["kind"] == kind).collect()
}

/// Applies a fleet, with its scrapes sent to the simulated model servers.
fn run(s: &Scenario, engines: &Engines, fleet: &Value, replicas: i64) {
    s.apply(&fleet.with("/spec/replicas", replicas).with("/spec/serving/metricsPort", engines.port()));
}

/// Waits until the API server selects exactly these pods for the pool, given any further `labels`.
#[track_caller]
fn until_selects(s: &Scenario, pool: &Value, labels: &[&str], expected: &[Value]) {
    let own = pool["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let mut terms: Vec<_> = own.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    terms.extend(labels.iter().map(|label| label.to_string()));
    let expected: BTreeSet<_> = expected.iter().map(|pod| format!("pod/{}", pod.name())).collect();
    eventually(&format!("the pool to select {expected:?}"), || {
        let found = s.kubectl().run(&["get", "pods", "--selector", &terms.join(","), "--output=name"]);
        ensure!(found.lines().map(String::from).collect::<BTreeSet<_>>() == expected, found);
        Ok(())
    });
}

/// The name of the container that declares the pool's one port.
fn target<'a>(pool: &Value, head: &'a Value) -> &'a str {
    let [port] = pool.items("/spec/targetPorts") else { panic!("{pool}") };
    let listens = |container: &&Value| container.items("/ports").iter().any(|it| it["containerPort"] == port["number"]);
    head.items("/spec/containers").iter().find(listens).expect("a container on the pool's port").text("/name")
}

fn heads_of(s: &Scenario, app: &str) -> Vec<Value> {
    s.pods("head").into_iter().filter(|head| head.label("app") == Some(app)).collect()
}

#[test]
fn the_inference_pool_selects_exactly_the_heads_that_serve() {
    let s = Scenario::start();
    let engines = s.engines();
    let fleet = example(&s, "vllm/gpu", FLEET.name).remove(0);
    let pool = example(&s, "inference-pool", "InferencePool").remove(0);
    assert_eq!(pool["spec"]["targetPorts"], json!([{"number": fleet["spec"]["serving"]["metricsPort"]}]));

    engines.set_usual(Answer::Status(503));
    run(&s, &engines, &fleet, 2);
    s.until_all(POD, "be ready", |pods| pods.len() == 4 && pods.iter().all(|pod| pod.is("Ready")));
    let heads = s.pods("head");
    assert_eq!(target(&pool, &heads[0]), "ray");
    engines.set(&heads[0], Answer::Working(0));
    until_selects(&s, &pool, &[], &heads[..1]);
    engines.set(&heads[1], Answer::Working(0));
    until_selects(&s, &pool, &[], &heads);

    let of_first = Pods::workers().label("ray.io/cluster", heads[0].label("ray.io/cluster").unwrap());
    let lost = s.kubelet().rule(of_first, Behaviour::Unready);
    until_selects(&s, &pool, &[], &heads[1..]);
    s.kubelet().lift(lost);
    until_selects(&s, &pool, &[], &heads);

    // A head that drains is out of the pool, and still runs.
    heads.iter().for_each(|head| engines.set(head, Answer::Working(3)));
    s.scale(FLEET, fleet.name(), 0);
    until_selects(&s, &pool, &[], &[]);
    assert!(heads.iter().all(|head| s.get(POD, head.name()).is("Ready")));
}

#[test]
#[cfg_attr(not(has_inference_pool_crd), ignore = "needs RAYFLEET_INFERENCE_POOL_CRD")]
fn the_real_crd_admits_the_inference_pool() {
    let [crd] = checkout::required(["RAYFLEET_INFERENCE_POOL_CRD"]);
    let s = Scenario::on(ControlPlane::private(&[checkout::read_yaml(&crd)]));
    s.kubectl().run(&[
        "apply",
        "--validate=strict",
        "-k",
        checkout::path("deploy/examples/inference-pool").to_str().unwrap(),
    ]);

    let without_port = example(&s, "inference-pool", "InferencePool")[0].with("/spec/targetPorts", json!([]));
    let printed = s.kubectl().attempt(&["apply", "-f", "-"], &without_port.to_string());
    assert!(!printed.succeeded && printed.stderr.contains("spec.targetPorts"), "{printed:?}");
}

#[test]
fn prefill_and_decode_share_a_pool_and_scale_and_roll_apart() {
    let s = Scenario::start();
    let engines = s.engines();
    let pool = example(&s, "prefill-decode", "InferencePool").remove(0);
    let fleets = example(&s, "prefill-decode", FLEET.name);
    assert_eq!(fleets.iter().map(Object::name).collect::<Vec<_>>(), ["decode", "prefill"]);
    assert!(example(&s, "prefill-decode", SERVICE.name).is_empty());
    for (fleet, entry) in fleets.iter().zip(["routing", "ray"]) {
        run(&s, &engines, fleet, 1);
        s.until_ready(FLEET, fleet.name(), 1);
        let head = heads_of(&s, fleet.name()).remove(0);
        assert_eq!(target(&pool, &head), entry);
        let port = format!("--port={} ", fleet["spec"]["serving"]["metricsPort"]);
        assert!(head.text("/spec/containers/0/command/2").contains(&port), "{port} in {head}");
    }

    let prefill = heads_of(&s, "prefill");
    run(&s, &engines, &manifest::with_image(&fleets[0], V2), 2);
    s.until_ready(FLEET, "decode", 2);
    until_selects(&s, &pool, &[], &s.pods("head"));
    until_selects(&s, &pool, &["llm-d.ai/role=decode"], &heads_of(&s, "decode"));
    until_selects(&s, &pool, &["llm-d.ai/role=prefill"], &prefill);
}

/// A node that has room for one pod of the example.
fn add_node(s: &Scenario, rack: &str, number: usize) -> Kubelet {
    let kubelet = s.kubelet().add_node(&format!("{rack}-{number}"));
    s.patch(NODE, kubelet.node_name(), &json!({"metadata": {"labels": {RACK: rack}}}));
    s.patch_status(NODE, kubelet.node_name(), &json!({"allocatable": {"ephemeral-storage": "1Ti"}}));
    kubelet.advertise("nvidia.com/gpu", 8);
    kubelet
}

/// The fleet of the example, on the real scheduler and with no model server to wait for.
fn fleet_for_racks() -> (Scenario, Value) {
    let mut s = Scenario::on(ControlPlane::with_scheduler());
    s.run_all(|launch| launch);
    let mut fleet = example(&s, "one-rack", FLEET.name).remove(0).with("/spec/serving", json!({}));
    for group in ["headGroupSpec", "workerGroupSpecs/0"] {
        fleet =
            fleet.with(&format!("/spec/template/spec/{group}/template/spec/tolerations"), s.kubelet().tolerations());
    }
    (s, fleet)
}

#[track_caller]
fn assert_each_in_one_rack(s: &Scenario, clusters: usize) {
    let mut racks: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for pod in s.list(POD) {
        let node = s.get(NODE, pod.text("/spec/nodeName"));
        racks.entry(pod.label("ray.io/cluster").unwrap().into()).or_default().insert(node.label(RACK).unwrap().into());
    }
    assert!(racks.len() == clusters && racks.values().all(|racks| racks.len() == 1), "{racks:?}");
}

#[test]
fn a_replica_waits_for_room_in_its_rack_rather_than_span_two() {
    let (s, fleet) = fleet_for_racks();
    let mut nodes = vec![add_node(&s, "a", 0), add_node(&s, "b", 0)];
    s.apply(&fleet);
    s.until(FLEET, "vllm", "wait for its rack", |fleet| {
        fleet.condition("ClustersReady").text("/message").contains("didn't match pod affinity rules")
    });
    nodes.extend([add_node(&s, "a", 1), add_node(&s, "b", 1)]);
    s.until_ready(FLEET, "vllm", 1);
    // The first replica has filled its rack, and must not draw the second there.
    s.scale(FLEET, "vllm", 2);
    s.until_ready(FLEET, "vllm", 2);
    assert_each_in_one_rack(&s, 2);
}

#[test]
fn replicas_that_begin_in_the_same_rack_give_way_and_end_in_one_each() {
    let (s, fleet) = fleet_for_racks();
    let mut nodes = vec![add_node(&s, "a", 0), add_node(&s, "a", 1)];
    // Only the heads can be scheduled at first, so that each takes one node of the rack.
    let late = "/spec/template/spec/workerGroupSpecs/0/template/spec/nodeSelector";
    s.apply(&fleet.with("/spec/replicas", 2).with(late, json!({"example.com/open": "true"})));
    s.until_all(POD, "have two heads running", |pods| pods.iter().filter(|pod| pod.is("Ready")).count() == 2);
    nodes.extend([add_node(&s, "b", 0), add_node(&s, "b", 1)]);
    for node in &nodes {
        s.patch(NODE, node.node_name(), &json!({"metadata": {"labels": {"example.com/open": "true"}}}));
    }
    s.set(FLEET, "vllm", "/spec/rollout/capacityWaitSeconds", 1);
    s.until_ready(FLEET, "vllm", 2);
    assert_each_in_one_rack(&s, 2);
}
