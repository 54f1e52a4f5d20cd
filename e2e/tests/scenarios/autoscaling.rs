//! Scaling on load: the series, the examples under the real HorizontalPodAutoscaler controller, and AIBrix's autoscaler.

use std::collections::BTreeSet;
use std::time::Duration;

use e2e::kind::{HPA, POD_AUTOSCALER, SCALED_OBJECT};
use e2e::prelude::*;
use e2e::{Answer, ExternalMetrics, History, Peer, Prometheus, checkout, crds, eventually_within};

use crate::serving;

const REQUESTS: &str = "rayfleet_fleet_requests";
const KV_CACHE: &str = "rayfleet_fleet_kv_cache_usage";
const SERVERS: &str = "rayfleet_fleet_model_servers";

fn example(file: &str) -> Value {
    checkout::read_yaml(&checkout::path(&format!("deploy/examples/autoscaling/{file}")))
}

/// Prometheus on the controllers' metrics, and the example's rule between it and the autoscaler.
fn serve_metrics(s: &mut Scenario) -> (Prometheus, ExternalMetrics) {
    let target = json!([{"targets": [s.controller(Daemon::ReplicaSet).metrics_address()]}]);
    // Every series is there twice, as it may be just after a change of leader.
    let jobs = ["old-leader", "new-leader"].map(|job| json!({"job_name": job, "static_configs": target}));
    let prometheus = Prometheus::start(s.plane(), json!(jobs));
    let config: Value = serde_yaml::from_str(example("prometheus-adapter.yaml").text("/data/config.yaml")).unwrap();
    let adapter = s.external_metrics(&prometheus, config.text("/externalRules/0/metricsQuery"));
    (prometheus, adapter)
}

/// The example for this fleet, with 12 requests to a replica and with short windows. Its limit on scaling up stays.
fn autoscaler(fleet: &str, scale_down_window: i64) -> Value {
    example("hpa.yaml")
        .with("/metadata/name", fleet)
        .with("/spec/scaleTargetRef/name", fleet)
        .with("/spec/metrics/0/external/metric/selector/matchLabels/name", fleet)
        .with("/spec/metrics/1/external/metric/selector/matchLabels/name", fleet)
        .with("/spec/metrics/0/external/target/averageValue", "12")
        .with("/spec/behavior/scaleUp/stabilizationWindowSeconds", 2)
        .with("/spec/behavior/scaleDown/stabilizationWindowSeconds", scale_down_window)
}

/// Each value that the fleet's `replicas` has had, in order.
fn sizes(history: &History) -> Vec<i64> {
    let mut sizes = Vec::new();
    history.replay(|now| sizes.extend(now.all(FLEET).filter_map(|fleet| fleet["spec"]["replicas"].as_i64())));
    sizes.dedup();
    sizes
}

#[test]
fn only_the_leader_exports_the_load_and_leaves_out_clusters_that_load_or_drain() {
    let mut s = Scenario::without_controllers();
    let electing = |s: &Scenario| {
        let launch = s.launch(Daemon::ReplicaSet).flag("--enable-leader-election", "true");
        launch.flag("--leader-election-namespace", s.namespace())
    };
    [Daemon::Fleet, Daemon::RayCluster].into_iter().for_each(|daemon| s.run(s.launch(daemon)).until_ready());
    let mut leader = electing(&s).start();
    leader.until_exported("rayfleet_leader", &[], Some(1.0));
    let standby = electing(&s).start();
    let engines = s.engines();
    engines.set_usual(Answer::Working(10));
    let fleet = manifest::with_bounds(&serving::fleet(1, json!({"metricsPort": engines.port()})), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let old_set = s.only(REPLICA_SET);
    let old = ("revision", old_set.name().strip_prefix("llm-").unwrap());
    leader.until_exported(REQUESTS, &[("name", "llm"), old, ("state", "running")], Some(8.0));
    leader.until_exported(REQUESTS, &[("name", "llm"), old, ("state", "waiting")], Some(2.0));
    leader.until_exported(KV_CACHE, &[("namespace", s.namespace()), ("replicaset", old_set.name())], Some(0.5));
    standby.until_ready();
    assert_eq!([REQUESTS, KV_CACHE, SERVERS].map(|name| standby.metrics().sum(name, &[])), [None; 3]);

    leader.terminate();
    let leader = standby;
    leader.until_exported(REQUESTS, &[], Some(10.0));

    // The new head answers, while its worker is not there yet.
    let starting = s.kubelet().rule(Pods::workers().image(V2), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V2));
    let is_new_head = |pod: &Value| pod.text("/spec/containers/0/image") == V2 && pod.is("Ready");
    let pods = s.until_all(POD, "have a new head", |pods| pods.iter().any(is_new_head));
    let new_head = pods.iter().find(|pod| is_new_head(pod)).unwrap();
    engines.set(new_head, Answer::Working(3));
    engines.until_scraped(new_head, 2);
    assert_eq!([REQUESTS, SERVERS].map(|name| leader.metrics().sum(name, &[])), [Some(10.0), Some(1.0)]);

    // The old cluster never finishes its requests.
    s.kubelet().lift(starting);
    s.until_condition(FLEET, "llm", "ClustersDraining", "True FinishingRequests");
    leader.until_exported(REQUESTS, &[], Some(3.0));
    assert_eq!((leader.metrics().sum(SERVERS, &[old]), s.list(CLUSTER).len()), (None, 2));

    engines.set(new_head, Answer::Silence);
    leader.until_exported(SERVERS, &[("state", "unknown")], Some(1.0));
    assert_eq!([REQUESTS, KV_CACHE].map(|name| leader.metrics().sum(name, &[])), [None; 2]);
    s.delete(FLEET, "llm", Cascade::Background);
    leader.until_exported(SERVERS, &[], None);
}

/// The autoscaler shows the total divided by the number of clusters, whether or not they serve.
#[track_caller]
fn until_autoscaler_sees(s: &Scenario, average: &str) {
    s.until(HPA, "llm", &format!("see {average} requests to a replica"), |hpa| {
        hpa.text("/status/currentMetrics/0/external/current/averageValue") == average && hpa.is("ScalingActive")
    });
}

#[test]
fn the_example_neither_runs_away_while_clusters_load_nor_scales_down_on_a_load_that_is_unknown() {
    let mut s = Scenario::on(ControlPlane::private(&crds::ours()));
    s.run_all(|launch| launch);
    let (prometheus, _adapter) = serve_metrics(&mut s);
    let engines = s.engines();
    engines.set_usual(Answer::Working(18));
    let serving = json!({"metricsPort": engines.port(), "drainSeconds": 1});
    let fleet = manifest::with_bounds(&serving::fleet(1, serving), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 1);
    let history = s.record(&[FLEET]);

    // KEDA's queries give what the adapter's do.
    for (trigger, expected) in example("keda.yaml").items("/spec/triggers").iter().zip(["18", "0.5"]) {
        let query = trigger.text("/metadata/query").replace("default", s.namespace()).replace("vllm", "llm");
        eventually(&query, || {
            let series = prometheus.query(&query)?;
            ensure!(series.len() == 1 && series[0]["value"][1] == expected, "{series:?}");
            Ok(())
        });
    }

    let loading = s.kubelet().rule(Pods::workers(), Behaviour::HoldStart);
    s.apply(&autoscaler("llm", 0));
    until_autoscaler_sees(&s, "9");
    s.until_condition(HPA, "llm", "ScalingLimited", "False DesiredWithinRange");
    // The queue grows while the second cluster loads.
    engines.set_usual(Answer::Working(500));
    until_autoscaler_sees(&s, "250");
    s.until_condition(HPA, "llm", "ScalingLimited", "True ScaleUpLimit");
    engines.set_usual(Answer::Working(18));
    until_autoscaler_sees(&s, "9");
    s.kubelet().lift(loading);
    s.until_ready(FLEET, "llm", 2);
    until_autoscaler_sees(&s, "18");

    // A rollout's surge is a third cluster, and asks for nothing.
    engines.set_usual(Answer::Working(9));
    s.kubelet().rule(Pods::workers().image(V2), Behaviour::HoldStart);
    let heads = s.pods("head");
    s.set(FLEET, "llm", "/spec/template/spec/workerGroupSpecs/0/template/spec/containers/0/image", V2);
    until_autoscaler_sees(&s, "6");
    s.until_condition(HPA, "llm", "ScalingLimited", "False DesiredWithinRange");

    // The 12 requests that are known would fit one replica.
    engines.set(&heads[0], Answer::Silence);
    s.controller(Daemon::ReplicaSet).until_exported(SERVERS, &[("state", "unknown")], Some(1.0));
    engines.set(&heads[1], Answer::Working(12));
    until_autoscaler_sees(&s, "8");
    engines.set(&heads[1], Answer::Silence);
    s.until_condition(HPA, "llm", "ScalingActive", "False FailedGetExternalMetric");
    assert_eq!(sizes(&history), [1, 2]);

    heads.iter().for_each(|head| engines.set(head, Answer::Working(0)));
    s.until(FLEET, "llm", "be scaled down", |fleet| fleet["spec"]["replicas"] == 1);
}

/// Starts a client of the stand-in that keeps this many requests in flight.
fn start_client(s: &Scenario, name: &str, users: u32) {
    let client = checkout::read_yaml(&checkout::path("deploy/examples/stand-in/client.yaml"));
    // By address, as a lookup that times out on a starved machine says nothing about the fleet.
    let service = s.get(SERVICE, "stand-in");
    let command = json!(["python", "/app/client.py", service.text("/spec/clusterIP"), format!("--users={users}")]);
    s.apply(&client.with("/metadata/name", name).with("/spec/containers/0/command", command));
    s.until(POD, name, "run", |pod| pod.is("Ready"));
}

fn outcomes(s: &Scenario, client: &str) -> Vec<String> {
    s.kubectl().run(&["logs", client]).lines().map(Into::into).collect()
}

/// Lets its requests end, and gives the outcome of every one.
fn stop_client(s: &Scenario, name: &str) -> Vec<String> {
    s.kubectl().run(&["exec", name, "--", "bash", "-c", "kill -USR1 1"]);
    s.until(POD, name, "end", |pod| pod["status"]["phase"] == "Succeeded");
    outcomes(s, name)
}

/// Waits until every cluster has answered a request of this client, from now on.
fn until_all_answer(s: &Scenario, client: &str) {
    let (earlier, heads) = (outcomes(s, client).len(), s.pods("head"));
    eventually_within(Duration::from_secs(300), "answers from every cluster", || {
        let later = outcomes(s, client).split_off(earlier);
        let has_answered = |head: &Value| later.iter().any(|line| line.contains(head.name()));
        ensure!(heads.iter().all(has_answered), "{later:?}");
        Ok(())
    });
}

/// On the real node. It leaves the fleet `stand-in` behind.
pub fn follows_the_stand_ins_load_through_a_rollout(s: &mut Scenario) {
    const FLEET_NAME: &str = "stand-in";
    let _metrics = serve_metrics(s);
    let example = checkout::path("deploy/examples/stand-in").display().to_string();
    s.kubectl().run(&["apply", "--kustomize", &example]);
    s.scale(FLEET, FLEET_NAME, 1);
    s.until_ready(FLEET, FLEET_NAME, 1);
    let history = s.record(&[FLEET]);
    // The window outlasts a drain, during which the old cluster's requests are not counted.
    s.apply(&autoscaler(FLEET_NAME, 30));
    start_client(s, "steady", 4);
    until_all_answer(s, "steady");

    start_client(s, "peak", 12);
    s.until_ready(FLEET, FLEET_NAME, 2);
    until_all_answer(s, "peak");
    s.set(FLEET, FLEET_NAME, "/spec/template/spec/headGroupSpec/template/spec/containers/0/env/0/value", "v2");
    s.until_ready(FLEET, FLEET_NAME, 2);
    until_all_answer(s, "peak");
    assert_eq!(sizes(&history), [1, 2]);

    let mut lines = stop_client(s, "peak");
    s.until_ready(FLEET, FLEET_NAME, 1);
    until_all_answer(s, "steady");
    lines.extend(stop_client(s, "steady"));
    let (answered, lost): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.starts_with("ok"));
    eprintln!("under the autoscaler: {} requests answered and {} lost", answered.len(), lost.len());
    assert!(lost.is_empty(), "{lost:?}");
    assert!([" v1 ", " v2 "].iter().all(|version| answered.iter().any(|line| line.contains(version))));
    assert_eq!(sizes(&history), [1, 2, 1]);
}

#[test]
fn the_keda_example_has_the_settings_of_the_hpa_example() {
    let (hpa, keda) = (example("hpa.yaml")["spec"].take(), example("keda.yaml")["spec"].take());
    assert_eq!(keda["advanced"]["horizontalPodAutoscalerConfig"]["behavior"], hpa["behavior"]);
    assert_eq!(keda["scaleTargetRef"], hpa["scaleTargetRef"]);
    assert_eq!([&keda["minReplicaCount"], &keda["maxReplicaCount"]], [&hpa["minReplicas"], &hpa["maxReplicas"]]);
    assert_eq!(keda.items("/triggers").len(), hpa.items("/metrics").len());
    for (trigger, metric) in keda.items("/triggers").iter().zip(hpa.items("/metrics")) {
        let target = &metric["external"]["target"];
        assert_eq!(
            [&trigger["metricType"], &trigger["metadata"]["threshold"]],
            [&target["type"], &target["averageValue"]]
        );
        assert!(trigger.text("/metadata/query").contains(metric.text("/external/metric/name")));
        assert_eq!(trigger["metadata"]["ignoreNullValues"], "false");
    }
}

#[test]
#[cfg_attr(not(has_keda_crd), ignore = "needs RAYFLEET_KEDA_CRD")]
fn kedas_crd_accepts_the_example() {
    let [crd] = checkout::required(["RAYFLEET_KEDA_CRD"]);
    let s = Scenario::on(ControlPlane::private(&[checkout::read_yaml(&crd)]));
    let example = example("keda.yaml");
    s.apply(&example);
    assert_eq!(s.only(SCALED_OBJECT)["spec"]["triggers"], example["spec"]["triggers"]);
    assert!(s.try_apply(&example.with("/spec/minReplicas", 1)).accepted().is_err(), "the CRD checks nothing");
}

#[test]
fn status_selector_finds_the_heads_of_every_revision_and_no_other_pod() {
    let s = Scenario::start();
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    s.kubelet().rule(Pods::all().image(V2), Behaviour::Loading);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_count(POD, 6);
    let heads: BTreeSet<_> = s.pods("head").iter().map(|head| format!("pod/{}", head.name())).collect();
    s.apply(&manifest::fleet("other", 1));
    s.until_ready(FLEET, "other", 1);

    let fleet = s.get(FLEET, "llm");
    let found = s.kubectl().run(&["get", "pods", "--output=name", "--selector", fleet.text("/status/selector")]);
    assert_eq!(found.lines().map(String::from).collect::<BTreeSet<_>>(), heads);
}

#[test]
fn under_aibrixs_crd_which_would_drop_the_selector_a_fleet_at_rest_is_not_written() {
    let mut s = Scenario::on(ControlPlane::foreign());
    s.run_all(|launch| launch);
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    s.settle();
    let status_writes = |s: &Scenario| {
        let audit = s.audit();
        let is_about_llm = |request: &&Value| request["objectRef"]["name"] == "llm" && request["verb"] != "get";
        audit.requests(Daemon::Fleet).filter(is_about_llm).count()
    };
    let before = status_writes(&s);
    // A restart reconciles every fleet.
    s.swap(Daemon::Fleet, s.launch(Daemon::Fleet));
    s.settle();
    assert!(before > 0);
    assert_eq!((status_writes(&s), s.get(FLEET, "llm").text("/status/selector")), (before, ""));
}

#[test]
#[cfg_attr(not(has_aibrix), ignore = "needs RAYFLEET_AIBRIX")]
fn aibrixs_pod_autoscaler_finds_the_heads_and_scales_the_fleet_both_ways() {
    let [binary] = checkout::required(["RAYFLEET_AIBRIX"]);
    let mut s = Scenario::on(ControlPlane::private(&[crds::ours(), vec![crds::stand_in(POD_AUTOSCALER)]].concat()));
    s.run_all(|launch| launch);
    let _peer = Peer::aibrix_autoscaler(&binary, s.plane());
    let engines = s.engines();
    engines.set_usual(Answer::Working(8));
    // No pod has the label of the fleet's `spec.selector`, which AIBrix would fall back on.
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    assert!(s.list(POD).iter().all(|pod| pod.label("app").is_none()));

    let source = json!({
        "metricSourceType": "pod",
        "protocolType": "http",
        "port": engines.port().to_string(),
        "path": "metrics",
        "targetMetric": "num_requests_running",
        "targetValue": "4",
    });
    let spec = json!({
        "scaleTargetRef": {"apiVersion": FLEET.api_version, "kind": FLEET.name, "name": "llm"},
        "scalingStrategy": "APA",
        "minReplicas": 1,
        "maxReplicas": 2,
        "observeWindowSeconds": 5,
        "panicWindowSeconds": 5,
        "metricsSources": [source],
    });
    let annotations = json!({"autoscaling.aibrix.ai/scale-down-cooldown-window": "0s"});
    s.apply(&manifest::object(POD_AUTOSCALER, "llm", json!({"metadata": {"annotations": annotations}, "spec": spec})));
    s.until_ready(FLEET, "llm", 2);
    engines.set_usual(Answer::Working(1));
    s.until_ready(FLEET, "llm", 1);
}
