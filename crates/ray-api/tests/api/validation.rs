use ray_api::{RayCluster, RayClusterFleet, RayService, validate};
use serde_json::{Value, from_value, json};

use crate::{cluster_spec, set};

fn edited(mut object: Value, edits: &[(&str, Value)]) -> Value {
    for (path, value) in edits {
        set(&mut object, path, value.clone());
    }
    object
}

/// The field for which a cluster with these edits is refused, or nothing.
fn refused_cluster(edits: &[(&str, Value)]) -> String {
    let cluster: RayCluster = from_value(edited(json!({"spec": cluster_spec()}), edits)).unwrap();
    let (labels, annotations) =
        (cluster.metadata.labels.unwrap_or_default(), cluster.metadata.annotations.unwrap_or_default());
    validate::cluster(&cluster.spec, &labels, &annotations).err().map(|invalid| invalid.field).unwrap_or_default()
}

fn refused_fleet(edits: &[(&str, Value)]) -> String {
    let template = json!({"metadata": {"labels": {"app": "llm"}}, "spec": cluster_spec()});
    let fleet = json!({"spec": {"selector": {"matchLabels": {"app": "llm"}}, "template": template}});
    let fleet: RayClusterFleet = from_value(edited(fleet, edits)).unwrap();
    validate::fleet(&fleet.spec).err().map(|invalid| invalid.field).unwrap_or_default()
}

#[test]
fn a_bad_fleet_is_refused_by_field() {
    assert_eq!(refused_fleet(&[]), "");
    for (path, value, field) in [
        ("spec/replicas", json!(-1), "spec.replicas"),
        ("spec/selector", json!({}), "spec.selector"),
        ("spec/selector", json!({"matchLabels": {}, "matchExpressions": []}), "spec.selector"),
        ("spec/selector/matchLabels/app", json!("other"), "spec.selector"),
        ("spec/selector/matchExpressions", json!([{"key": "tier", "operator": "Exists"}]), "spec.selector"),
        (
            "spec/selector/matchExpressions",
            json!([{"key": "pod-template-hash", "operator": "DoesNotExist"}]),
            "spec.selector",
        ),
        ("spec/minReadySeconds", json!(600), "spec.progressDeadlineSeconds"),
        ("spec/strategy/type", json!("Rolling"), "spec.strategy.type"),
        ("spec/template/metadata/labels/x", json!("a b"), "spec.template.metadata.labels[x]"),
        ("spec/template/spec", Value::Null, "spec.template.spec"),
        ("spec/template/spec/suspend", json!("yes"), "spec.template.spec"),
        (
            "spec/template/spec/workerGroupSpecs/0/minReplicas",
            json!(-1),
            "spec.template.spec.workerGroupSpecs[0].minReplicas",
        ),
    ] {
        assert_eq!(refused_fleet(&[(path, value)]), field, "{path}");
    }
}

#[test]
fn a_bad_group_is_refused_by_field() {
    assert_eq!(refused_cluster(&[]), "");
    let twin = cluster_spec()["workerGroupSpecs"][0].clone();
    assert_eq!(refused_cluster(&[("spec/workerGroupSpecs/1", twin)]), "spec.workerGroupSpecs[1].groupName");
    for (edits, field) in [
        (vec![("template/spec/containers", json!([]))], "template.spec.containers"),
        (vec![("template/spec/containers", json!("ray"))], "template"),
        (vec![("groupName", json!("a b"))], "groupName"),
        (vec![("minReplicas", json!(3)), ("maxReplicas", json!(2))], "minReplicas"),
        (vec![("resources/CPU", json!("1")), ("rayStartParams/num-cpus", json!("1"))], "rayStartParams[num-cpus]"),
        (vec![("rayStartParams/labels", json!("a=b"))], "rayStartParams[labels]"),
        (vec![("labels/a", json!("b;c"))], "labels[a]"),
        (vec![("idleTimeoutSeconds", json!(5))], "idleTimeoutSeconds"),
        (vec![("priority", json!(1))], "priority"),
    ] {
        let paths: Vec<_> = edits.iter().map(|(path, _)| format!("spec/workerGroupSpecs/0/{path}")).collect();
        let edits: Vec<_> = paths.iter().map(String::as_str).zip(edits.into_iter().map(|(_, value)| value)).collect();
        assert_eq!(refused_cluster(&edits), format!("spec.workerGroupSpecs[0].{field}"));
    }
}

#[test]
fn features_that_contradict_each_other_are_refused() {
    let autoscaling = ("spec/enableInTreeAutoscaling", json!(true));
    let v2 = ("spec/autoscalerOptions/version", json!("v2"));
    let env = |name: &str| ("spec/headGroupSpec/template/spec/containers/0/env", json!([{"name": name, "value": "1"}]));
    let redis = ("spec/gcsFaultToleranceOptions/redisAddress", json!("redis:6379"));
    let annotated = ("metadata/annotations/ray.io~ft-enabled", json!("True"));
    let token = ("spec/authOptions/mode", json!("token"));
    let kubernetes = ("spec/authOptions/enableK8sTokenAuth", json!(true));
    let ray = |version: &str| ("spec/rayVersion", json!(version));
    let restart = ("spec/workerGroupSpecs/0/template/spec/restartPolicy", json!("Always"));
    let priority = ("spec/workerGroupSpecs/0/priority", json!(1));
    for (edits, ending) in [
        (vec![env("RAY_enable_autoscaler_v2")], "env[RAY_enable_autoscaler_v2]"),
        (vec![env("RAY_enable_autoscaler_v2"), autoscaling.clone()], ""),
        (vec![env("RAY_enable_autoscaler_v2"), autoscaling.clone(), v2.clone()], "env[RAY_enable_autoscaler_v2]"),
        (vec![autoscaling.clone(), v2.clone(), restart.clone()], "restartPolicy"),
        (vec![autoscaling.clone(), restart], ""),
        (vec![autoscaling.clone(), v2.clone(), priority.clone(), ray("2.55")], "priority"),
        (vec![autoscaling.clone(), v2, priority, ray("2.56")], ""),
        (vec![autoscaling, ("spec/workerGroupSpecs/0/suspend", json!(true))], "suspend"),
        (vec![env("RAY_REDIS_ADDRESS")], "env[RAY_REDIS_ADDRESS]"),
        (vec![env("RAY_REDIS_ADDRESS"), annotated.clone()], ""),
        (vec![env("REDIS_USERNAME"), annotated.clone()], "env[REDIS_USERNAME]"),
        (vec![redis.clone(), annotated], "annotations[ray.io/ft-enabled]"),
        (vec![redis.clone(), env("REDIS_PASSWORD")], "env[REDIS_PASSWORD]"),
        (vec![redis, ("spec/gcsFaultToleranceOptions/storage", json!({}))], "storage"),
        (vec![token.clone()], "rayVersion"),
        (vec![token.clone(), ray("2.52.0")], ""),
        (vec![kubernetes.clone(), ray("2.55.0")], "mode"),
        (vec![token.clone(), kubernetes.clone(), ray("2.54.0")], "rayVersion"),
        (vec![token, kubernetes, ray("2.55.0"), ("spec/authOptions/secretName", json!("s"))], "secretName"),
        (
            vec![
                ("metadata/labels/ray.io~originated-from-crd", json!("RayJob")),
                ("spec/upgradeStrategy/type", json!("None")),
            ],
            "upgradeStrategy.type",
        ),
    ] {
        let field = refused_cluster(&edits);
        assert!(field.ends_with(ending) && field.is_empty() == ending.is_empty(), "{edits:?} gave {field:?}");
    }
}

#[test]
fn a_cluster_name_must_fit_its_services() {
    assert!(validate::cluster_name(&"a".repeat(53)).is_ok());
    for name in ["a".repeat(54).as_str(), "7b", "qwen2.5"] {
        assert_eq!(validate::cluster_name(name).unwrap_err().field, "metadata.name");
    }
}

#[test]
fn a_bad_service_is_refused_by_field() {
    const HEAD: &str = "spec/rayClusterConfig/headGroupSpec";
    let refused = |edits: &[(&str, Value)]| {
        let spec = json!({"rayClusterConfig": cluster_spec(), "serveConfigV2": "applications: [{import_path: 'a:b'}]"});
        let service: RayService = from_value(edited(json!({"spec": spec}), edits)).unwrap();
        let annotations = service.metadata.annotations.unwrap_or_default();
        let checked = validate::service(&service.spec, &Default::default(), &annotations, Default::default());
        checked.err().map(|invalid| invalid.field).unwrap_or_default()
    };
    let timeout = |text| json!({"annotations": {"ray.io/initializing-timeout": text}});
    let (ports, head_service) = (format!("{HEAD}/template/spec/containers/0/ports"), format!("{HEAD}/headService"));
    let aliases = format!("a: &a {}\napplications: [{{args: [{}]}}]", "x".repeat(2000), "*a,".repeat(60));
    for (path, value, end_of_field) in [
        ("metadata", timeout("1h30m"), ""),
        ("metadata", timeout("1.5h"), ""),
        ("metadata", timeout("600"), ""),
        ("metadata", timeout("0"), "initializing-timeout]"),
        ("metadata", timeout("-5m"), "initializing-timeout]"),
        ("metadata", timeout("soon"), "initializing-timeout]"),
        ("spec/serveConfigV2", json!(""), "serveConfigV2"),
        ("spec/serveConfigV2", json!("- import_path: a:b"), "serveConfigV2"),
        ("spec/serveConfigV2", json!("applications: [a]"), "serveConfigV2"),
        ("spec/serveConfigV2", json!(aliases), "serveConfigV2"),
        ("spec/upgradeStrategy", json!({"type": "Rolling"}), "upgradeStrategy.type"),
        ("spec/upgradeStrategy", json!({"type": "NewClusterWithIncrementalUpgrade"}), "clusterUpgradeOptions"),
        ("spec/rayClusterDeletionDelaySeconds", json!(-1), "DelaySeconds"),
        ("spec/serveService", json!({"metadata": {"name": "A"}}), "serveService.metadata.name"),
        ("spec/rayClusterConfig/upgradeStrategy", json!({"type": "Recreate"}), "rayClusterConfig.upgradeStrategy.type"),
        (&head_service, json!({"metadata": {"name": "a"}}), "headService.metadata.name"),
        (&ports, json!([{"name": "dashboard", "containerPort": 8265}]), "ports"),
        (&ports, json!([{"name": "serve-grpc", "containerPort": 9000}]), ""),
    ] {
        let field = refused(&[(path, value.clone())]);
        assert!(field.ends_with(end_of_field) && field.is_empty() == end_of_field.is_empty(), "{value}: {field}");
    }
    for (surge, step, autoscales, end_of_field) in [
        (50, 50, true, ""),
        (50, 0, true, "stepSizePercent"),
        (50, 51, true, "stepSizePercent"),
        (101, 1, true, "maxSurgePercent"),
        (50, 5, false, "Autoscaling"),
    ] {
        let options =
            json!({"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": 1, "gatewayClassName": "a"});
        let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
        let field = refused(&[
            ("spec/upgradeStrategy", strategy),
            ("spec/rayClusterConfig/enableInTreeAutoscaling", json!(autoscales)),
        ]);
        assert!(
            field.ends_with(end_of_field) && field.is_empty() == end_of_field.is_empty(),
            "{surge} {step}: {field}"
        );
    }
}
