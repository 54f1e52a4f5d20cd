//! Numbers beyond the limits, text that looks like code, and objects that point at someone else's.

use std::process::Command;

use e2e::prelude::*;
use ray_api::quantity::Amount;

const GROUP: &str = "/spec/workerGroupSpecs/0";

#[test]
fn an_absurd_size_is_refused_and_loses_nothing_also_across_a_restart_and_a_flag_raises_the_limit() {
    let mut s = Scenario::start();
    let kinds = [
        (FLEET, "fleet", "--max-replicas"),
        (REPLICA_SET, "set", "--max-replicas"),
        (CLUSTER, "ray", "--max-pods-per-cluster"),
    ];
    for (kind, name, _) in kinds {
        s.apply(&manifest::replicated(kind, name, 1));
        s.until_ready(kind, name, 1);
    }
    s.settle();
    let (before, history) = (s.all_uids(), s.record(&[CLUSTER, POD]));
    s.set(CLUSTER, "ray", &format!("{GROUP}/maxReplicas"), i32::MAX);
    for (kind, name, flag) in kinds {
        s.scale(kind, name, i32::MAX.into());
        let refused = s.until(kind, name, "be refused", |object| object.is("InvalidSpec"));
        assert!(refused.condition("InvalidSpec").text("/message").contains(flag));
    }
    s.set(CLUSTER, "ray", &format!("{GROUP}/numOfHosts"), i32::MAX);
    Daemon::ALL.into_iter().for_each(|daemon| s.controller(daemon).crash_and_restart());
    s.settle();
    assert_eq!((s.all_uids(), history.ever(POD)), (before, 6));

    s.scale(FLEET, "fleet", 3);
    s.until_ready(FLEET, "fleet", 3);
    for (limit, is_refused) in [("2", true), ("3", false)] {
        s.swap(Daemon::Fleet, s.launch(Daemon::Fleet).flag("--max-replicas", limit));
        s.until(FLEET, "fleet", "follow the flag", |fleet| fleet.is("InvalidSpec") == is_refused);
    }
}

#[test]
fn the_largest_value_of_every_other_number_is_harmless() {
    let s = Scenario::start();
    let most = i32::MAX;
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), most.into(), most.into())
        .with("/spec/revisionHistoryLimit", most)
        .with("/spec/progressDeadlineSeconds", most - 1)
        .with("/spec/repair", json!({"graceSeconds": most, "startupSeconds": most}))
        .with("/spec/serving/drainSeconds", most)
        .with("/spec/rollout", json!({"capacityWaitSeconds": most, "canaryReplicas": most}))
        .with("/metadata/annotations/deployment.kubernetes.io~1revision", i64::MAX.to_string())
        .with(&format!("/spec/template{GROUP}/template/spec/terminationGracePeriodSeconds"), i64::MAX)
        .with(&format!("/spec/template{GROUP}/template/spec/containers/0/resources/limits/memory"), "9e99");
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_condition(FLEET, "llm", "AwaitingPromotion", "True CanaryAvailable");

    // A pause shares out the whole surge.
    let fleet = manifest::with_bounds(&manifest::fleet("paused", 2), most.into(), 0);
    s.apply(&fleet);
    s.until_ready(FLEET, "paused", 2);
    s.kubelet().rule(Pods::all().image(V3), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V3));
    s.until(FLEET, "paused", "be midway", |fleet| fleet.count("replicas") == 4);
    s.set(FLEET, "paused", "/spec/paused", true);
    s.settle();
    assert!(s.list(REPLICA_SET).iter().all(|set| set["spec"]["replicas"].as_i64() <= Some(2)));
}

#[test]
fn names_of_resources_reach_ray_as_text_and_labels_that_could_be_code_are_refused() {
    let s = Scenario::start();
    let names = ["a'; echo ran; '", "$(echo ran)", "`echo ran`", "b\" \\ *\nc", "$HOME"];
    let resources: Value = names.iter().map(|name| (*name, "1")).collect();
    s.apply(&manifest::cluster("ray", 0).with("/spec/headGroupSpec/resources", resources));
    let script = s.until_count(POD, 1)[0].text("/spec/containers/0/args/0").to_owned();
    // The kubelet would expand this before the shell saw it.
    assert!(!script.contains("$("), "{script}");
    let output =
        Command::new("bash").arg("-c").arg(format!("ray() {{ printf '%s\\n' \"$@\"; }}; {script}")).output().unwrap();
    let words = String::from_utf8(output.stdout).unwrap();
    let given = words.lines().find_map(|word| word.strip_prefix("--resources=")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(given).unwrap(), names.iter().map(|name| (*name, 1)).collect::<Value>());

    for (name, field, value) in
        [("label", "labels", json!({"a": "$(echo ran)"})), ("group", "groupName", json!("g; echo ran"))]
    {
        s.apply(&manifest::cluster(name, 1).with(&format!("{GROUP}/{field}"), value));
        assert!(s.until_condition(CLUSTER, name, "InvalidSpec", "True InvalidRayClusterSpec").contains(field));
    }
    s.apply(&manifest::cluster("service", 1).with("/spec/headGroupSpec/headService/metadata/name", "s; echo ran"));
    s.until_condition(CLUSTER, "service", "Ready", "False FailedToCreateService");
    assert_eq!(s.list(POD).len(), 1);
}

#[test]
fn one_tenant_cannot_reach_another_namespace_or_an_object_that_is_not_its_own() {
    let [mut s, other] = [(); 2].map(|()| Scenario::without_controllers());
    let both = format!("{},{}", s.namespace(), other.namespace());
    s.run_all(|launch| launch.flag("--watch-namespace", &both));
    other.apply(&manifest::fleet("llm", 1));
    other.until_ready(FLEET, "llm", 1);
    let theirs = other.until_ready(CLUSTER, other.only(CLUSTER).name(), 1);
    let bystander = s.apply(&manifest::pod("bystander"));
    let service = s.apply(&manifest::object(SERVICE, "taken", json!({"spec": {"clusterIP": "None"}})));
    s.until(POD, "bystander", "run", |pod| pod.is("Ready"));
    s.settle();
    let touches = || {
        Daemon::ALL.map(|daemon| {
            other
                .audit()
                .requests(daemon)
                .filter(|it| it["objectRef"]["resource"] != "events" && it["verb"] != "watch")
                .count()
        })
    };
    let (touched, bystander) = (touches(), s.get(POD, bystander.name()));

    let elsewhere = json!({"namespace": other.namespace()});
    let victims = json!(["bystander", other.pods("worker")[0].name()]);
    s.apply(&manifest::fleet("llm", 1).with("/spec/template/metadata/namespace", other.namespace()));
    s.apply(
        &manifest::cluster(theirs.name(), 1)
            .with("/spec/headGroupSpec/template/metadata", elsewhere.clone())
            .with("/spec/headGroupSpec/headService/metadata", elsewhere)
            .with(&format!("{GROUP}/scaleStrategy/workersToDelete"), victims),
    );
    s.apply(&manifest::cluster("head", 0).with("/spec/headGroupSpec/template/metadata/name", "bystander"));
    s.apply(&manifest::cluster("service", 0).with("/spec/headGroupSpec/headService/metadata/name", "taken"));
    // A pod that claims the other tenant's cluster as its owner, and to be its second head.
    let owner = json!([{"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": theirs.name(), "uid": theirs.uid(), "controller": true}]);
    let labels = other.pods("head")[0]["metadata"]["labels"].clone();
    s.apply(&manifest::pod("claimant").with("/metadata/labels", labels).with("/metadata/ownerReferences", owner));
    s.until_ready(FLEET, "llm", 1);
    s.until_ready(CLUSTER, theirs.name(), 1);
    s.set(CLUSTER, theirs.name(), "/spec/suspend", true);
    s.until_condition(CLUSTER, theirs.name(), "Ready", "False Suspended");
    for name in ["head", "service"] {
        s.until(CLUSTER, name, "say that the name is taken", |cluster| cluster.condition("Ready")["status"] == "False");
    }
    s.settle();
    assert_eq!((touches(), s.get(POD, "bystander"), s.get(SERVICE, "taken")), (touched, bystander, service));
}

#[test]
fn a_quantity_means_to_us_what_it_means_to_the_api_server() {
    let s = Scenario::without_controllers();
    let numbers =
        ["0", "1", "+7", "007", "1.", ".5", "1.50", "0.0000000001", "1023", "1024", "123456.789", "1.2.3", "--1", "1 "];
    let suffixes =
        ["", "n", "u", "m", "k", "K", "M", "G", "E", "Ki", "ki", "Mi", "Gi", "Pi", "e3", "E+2", "e-4", "e1.5", "GB"];
    let mut compared = 0;
    for text in numbers.iter().flat_map(|number| suffixes.map(|suffix| format!("{number}{suffix}"))) {
        // The one quantity that the API server stores without rounding it to thousandths.
        let reply = s.dry_run(
            &manifest::pod("p").with("/spec/volumes", json!([{"name": "v", "emptyDir": {"sizeLimit": text}}])),
        );
        let theirs = reply.body.pointer("/spec/volumes/0/emptyDir/sizeLimit").and_then(Value::as_str);
        // The CRDs' pattern refuses the spaces that a pod's decoder trims.
        let ours = Amount::parse(text.trim());
        assert_eq!(ours.is_some(), theirs.is_some(), "{text:?}: {reply:?}");
        if let Some((ours, theirs)) = ours.zip(theirs).filter(|(ours, _)| !ours.is_saturated()) {
            assert_eq!(Some(ours), Amount::parse(theirs), "{text:?} is {theirs}");
            compared += 1;
        }
    }
    assert!(compared > 150);
}
