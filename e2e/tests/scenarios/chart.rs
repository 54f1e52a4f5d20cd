//! The chart and the rendered manifests, on a control plane that runs none of their pods.

use std::fs;
use std::path::Path;

use e2e::chart::Scratch;
use e2e::kind::{BUDGET, CLUSTER_ROLE, CRD, DEPLOYMENT};
use e2e::prelude::*;
use e2e::{Launch, chart, checkout, crds};

fn kinds(values: Value) -> Vec<String> {
    chart::render("ns", &values)
        .unwrap()
        .iter()
        .map(|object| format!("{} {}", object.text("/kind"), object.name()))
        .collect()
}

#[test]
fn each_controller_and_crd_has_its_own_switches() {
    let objects =
        kinds(json!({"fleet": {"replicas": 2}, "raycluster": {"enabled": false}, "crds": {"rayCluster": false}}));
    assert!(
        !objects.iter().any(|object| object.contains("raycluster-controller") || object.ends_with("ray.io")),
        "{objects:?}"
    );
    let budgets: Vec<_> = objects.iter().filter(|object| object.starts_with(BUDGET.name)).collect();
    assert_eq!(budgets, ["PodDisruptionBudget rayfleet-fleet-controller"]);

    let namespaced = kinds(json!({"watchNamespaces": ["a", "b"]}));
    assert!(!namespaced.iter().any(|object| object.starts_with(CLUSTER_ROLE.name)), "{namespaced:?}");
    let monitored = kinds(json!({"monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true}}));
    for object in ["ServiceMonitor rayfleet", "PrometheusRule rayfleet", "ConfigMap rayfleet-dashboard"] {
        assert!(monitored.iter().any(|other| other == object), "{monitored:?}");
    }
}

fn render_with_monitoring(chart: &Scratch) -> Result<Vec<Value>, String> {
    let args = ["template", "rayfleet", chart.path(), "--set", "monitoring.alerts=true,monitoring.dashboard=true"];
    chart::helm(Path::new("/dev/null"), &args, None).map(|text| chart::objects(&text))
}

#[test]
fn the_chart_holds_no_link_and_alone_gives_the_present_crds_alerts_and_dashboard() {
    let objects = render_with_monitoring(&Scratch::ours()).unwrap();
    let specs = |kind: &str| -> Vec<_> {
        objects.iter().filter(|object| object["kind"] == kind).map(|object| object["spec"].clone()).collect()
    };
    let crds: Vec<_> = crds::ours().iter().map(|crd| crd["spec"].clone()).collect();
    assert!(specs(CRD.name) == crds, "the chart's CRDs differ from deploy/crds: run hack/manifests");

    let source = |name: &str| checkout::read_yaml(&checkout::path("deploy/monitoring").join(name));
    assert!(specs("PrometheusRule") == [source("alerts.yaml")], "the alerts differ: run hack/manifests");
    let dashboard = objects.iter().find(|object| object.name() == "rayfleet-dashboard").unwrap();
    let dashboard = chart::objects(dashboard.text("/data/rayfleet.json"));
    assert!(dashboard == [source("dashboard.json")], "the dashboard differs: run hack/manifests");
}

#[test]
fn a_chart_that_lacks_a_file_is_refused_by_its_name() {
    let crds = crds::ours().into_iter().map(|crd| format!("files/crds/{}.yaml", crd.name()));
    for file in crds.chain(["files/monitoring/alerts.yaml".into(), "files/monitoring/dashboard.json".into()]) {
        let chart = Scratch::ours();
        fs::remove_file(Path::new(chart.path()).join(&file)).unwrap();
        let error = render_with_monitoring(&chart).map(drop).unwrap_err();
        assert!(error.contains(&format!("the chart lacks {file}")), "{error}");
    }
}

#[test]
fn a_dry_run_release_has_no_right_to_write_and_no_crd() {
    for object in chart::render("ns", &json!({"dryRun": true})).unwrap() {
        assert!(
            object["kind"] != CRD.name
                && object.items("/rules").iter().all(|rule| rule["verbs"] == json!(["list", "watch"])),
            "{object}"
        );
    }
}

#[test]
fn a_mistake_in_the_values_is_refused_by_name() {
    for (values, name) in [
        (json!({"fleet": {"replica": 2}}), "replica"),
        (json!({"raycluster": {"featureGates": [{"name": "Nonsense", "enabled": true}]}}), "featureGates"),
        (json!({"watchNamespaces": "a,b"}), "watchNamespaces"),
    ] {
        assert!(chart::render("ns", &values).unwrap_err().contains(name));
    }
}

#[test]
fn the_arguments_and_the_configuration_that_the_chart_renders_start_the_controller() {
    let mut s = Scenario::without_controllers();
    let raycluster = json!({
        "featureGates": [{"name": "RayMultiHostIndexing", "enabled": false}, {"name": "RayCronJob", "enabled": true}],
        "configuration": {"defaultPodLabels": {"team": "search"}},
        "lease": {"namespace": s.namespace()},
    });
    let objects =
        chart::render(s.namespace(), &json!({"watchNamespaces": [s.namespace()], "raycluster": raycluster})).unwrap();
    let find = |kind: &str| {
        objects.iter().find(|object| object["kind"] == kind && object.name().contains("-raycluster-")).unwrap()
    };
    let file = checkout::scratch_path();
    let own_ports = "\nmetricsAddr: 127.0.0.1:0\nprobeAddr: 127.0.0.1:0";
    fs::write(&file, find("ConfigMap").text("/data/configuration.yaml").to_owned() + own_ports).unwrap();
    let arguments = find("Deployment").items("/spec/template/spec/containers/0/args").iter();
    let flags = arguments.map(|argument| argument.as_str().unwrap().split_once('=').unwrap());
    let launch = flags.fold(s.launch(Daemon::RayCluster), |launch, (name, value)| launch.flag(name, value));
    s.run(launch.flag("--config", file.to_str().unwrap()));
    fs::remove_file(file).unwrap();
    s.apply(&manifest::cluster("ray", 1));
    s.until_ready(CLUSTER, "ray", 1);
    let worker = s.pods("worker").remove(0);
    assert_eq!((worker.label("team"), worker.label("ray.io/worker-group-replica-index")), (Some("search"), None));
}

#[test]
fn installing_over_other_crds_and_uninstalling_by_either_means_leave_fleets_running() {
    let plane = ControlPlane::private(&crds::foreign());
    let mut s = Scenario::on(plane.clone());
    s.run_all(|launch| launch);
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    let before = s.all_uids();
    let path = |relative: &str| checkout::path(relative).display().to_string();
    let system = s.within("rayfleet-system");
    let kubectl = |args: &[&str]| s.kubectl().within(system.namespace()).run(args);
    // Their namespace enforces `restricted`, so the pods exist only if they pass it.
    let runs_three = || drop(system.until_count(POD, 3));

    kubectl(&["apply", "--server-side", "--force-conflicts", "-f", &path("deploy/crds")]);
    kubectl(&["apply", "-f", &path("deploy/install.yaml")]);
    runs_three();
    s.until(FLEET, "llm", "gain repair", |fleet| !fleet.is("RepairDisabled"));
    for daemon in Daemon::ALL {
        assert!(
            kubectl(&["apply", "-k", &path(&format!("deploy/kustomize/{daemon}"))])
                .lines()
                .all(|line| line.ends_with(" unchanged"))
        );
    }
    s.kubectl().within("").run(&["delete", "-f", &path("deploy/install.yaml")]);

    let helm = |args: &[&str], values: Option<&Value>| {
        chart::helm(&plane.kubeconfig(), &[args, &["--namespace", "helm"]].concat(), values)
    };
    helm(&["install", "rayfleet", "--create-namespace", "--take-ownership", "--force-conflicts"], Some(&json!({})))
        .unwrap();
    s.within("helm").until_count(DEPLOYMENT, 3);
    let second = helm(&["install", "second"], Some(&json!({"crds": {"fleet": false, "rayCluster": false}})));
    assert!(second.unwrap_err().contains("rayfleet-lease-"));
    helm(&["uninstall", "rayfleet"], None).unwrap();
    s.within("helm").until_count(DEPLOYMENT, 0);

    s.swap(Daemon::Fleet, Launch::new(Daemon::Fleet, &plane));
    s.settle();
    assert_eq!((s.list(CRD).len(), s.all_uids()), (3, before));
}

#[test]
fn the_vllm_example_comes_up_with_simulated_pods_and_keeps_its_command() {
    let s = Scenario::start();
    let engines = s.engines();
    let example = fs::read_to_string(checkout::path("deploy/examples/vllm-fleet.yaml")).unwrap();
    let example = example.replace("metricsPort: 8000", &format!("metricsPort: {}", engines.port()));
    assert!(s.kubectl().attempt(&["apply", "-f", "-"], &example).succeeded);
    s.until_ready(FLEET, "vllm", 1);
    let head = s.pods("head").remove(0);
    assert!(head.text("/spec/containers/0/command/2").starts_with("eval "));
    assert_eq!(head.text("/spec/containers/0/args/0"), "Qwen/Qwen3-235B-A22B");
    let selector = s.get(SERVICE, "qwen")["spec"]["selector"].take();
    s.until(POD, head.name(), "be selected", |head| {
        head.label("model.aibrix.ai/name") == selector["model.aibrix.ai/name"].as_str()
    });
}

#[test]
fn jobs_and_services_are_served_only_on_request_and_with_the_clusters_image_and_settings() {
    let gates = json!([{"name": "RayCronJob", "enabled": true}]);
    let raycluster = json!({"featureGates": gates, "image": {"tag": "next"}, "lease": {"namespace": "kuberay"}});
    for (key, folder) in [("rayjob", "deploy/crds/rayjob"), ("rayservice", "deploy/crds/rayservice")] {
        assert!(!kinds(json!({})).iter().any(|object| object.contains(key) || object.contains("cronjob")));
        let objects = chart::render("ns", &json!({key: {"enabled": true}, "raycluster": raycluster})).unwrap();
        let container = |key: &str| {
            let name = format!("rayfleet-{key}-controller");
            let found = objects.iter().find(|object| object["kind"] == DEPLOYMENT.name && object.name() == name);
            found.unwrap()["spec"]["template"]["spec"]["containers"][0].clone()
        };
        let (clusters, own) = (container("raycluster"), container(key));
        assert!(own["image"] == clusters["image"] && own["command"] == json!([format!("/{key}-controller")]), "{own}");
        for flag in ["--feature-gates=RayCronJob=true", "--leader-election-namespace=kuberay"] {
            assert!(own.items("/args").contains(&json!(flag)), "{own}");
        }
        assert!(clusters.items("/args").contains(&json!(format!("--{key}s-are-served=true"))));
        for crd in crds::read(&checkout::path(folder)) {
            let is_current = objects.iter().any(|object| object["spec"] == crd["spec"]);
            assert!(is_current, "{} differs: run hack/manifests", crd.name());
        }
    }
}
