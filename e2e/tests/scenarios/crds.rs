//! The CRDs, as kubectl shows them. Installing them is part of `startup`.

use std::fs;

use e2e::checkout;
use e2e::prelude::*;

#[test]
fn a_misspelt_pod_field_is_refused_by_name() {
    let s = Scenario::without_controllers();
    for kind in [FLEET, REPLICA_SET, CLUSTER] {
        for group in ["headGroupSpec", "workerGroupSpecs/0"] {
            let field =
                format!("{}/{group}/template/spec/containers/0/resources/limitz", manifest::cluster_spec_of(kind));
            let misspelt = manifest::replicated(kind, "llm", 1).with(&field, json!({"cpu": "1"}));
            let printed = s.kubectl().attempt(&["apply", "-f", "-"], &misspelt.to_string());
            assert!(!printed.succeeded && printed.stderr.contains("resources.limitz"), "{kind} {group}: {printed:?}");
        }
    }
}

#[test]
fn kubectl_scales_fleets_and_replica_sets() {
    let s = Scenario::start();
    for (kind, name) in [(FLEET, "fleet"), (REPLICA_SET, "set")] {
        s.apply(&manifest::replicated(kind, name, 1));
        s.kubectl().run(&["scale", kind.plural, name, "--replicas=2"]);
        s.until_ready(kind, name, 2);
        let scale = s.get(kind, &format!("{name}/scale"));
        assert_eq!((scale["spec"]["replicas"].as_i64(), scale.count("replicas")), (Some(2), 2));
    }
}

#[test]
fn the_selector_of_a_fleets_scale_finds_its_head_pods() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    s.until_ready(FLEET, "llm", 2);

    let scale = s.get(FLEET, "llm/scale");
    let found = s.kubectl().run(&["get", "pods", "--selector", scale.text("/status/selector"), "--output=name"]);
    let heads: Vec<_> = s.pods("head").iter().map(|pod| format!("pod/{}", pod.name())).collect();
    assert_eq!(heads.len(), 2);
    assert_eq!(found.lines().collect::<Vec<_>>(), heads);
}

#[test]
fn kubectl_get_takes_short_names_and_prints_the_counts() {
    let s = Scenario::start();
    s.apply(&manifest::fleet("llm", 2));
    s.until_ready(FLEET, "llm", 2);
    s.settle();

    let tables: [(&str, &[(&str, &str)]); 3] = [
        ("rcf", &[("DESIRED", "2"), ("READY", "2"), ("UP-TO-DATE", "2"), ("AVAILABLE", "2")]),
        ("rcrs", &[("DESIRED", "2"), ("CURRENT", "2"), ("READY", "2")]),
        ("rcl", &[("DESIRED WORKERS", "1"), ("AVAILABLE WORKERS", "1"), ("CPUS", "2"), ("STATUS", "ready")]),
    ];
    for (short_name, cells) in tables {
        let table = s.kubectl().run(&["get", short_name]);
        let (header, row) = table.split_once('\n').unwrap();
        for (column, value) in cells {
            let cell = header.find(column).and_then(|start| row[start..].split(' ').next());
            assert_eq!(cell, Some(*value), "{column} in\n{table}");
        }
    }
}

/// A dry run, as many of the manifests share a name.
fn apply_without_warning(s: &Scenario, folder: &std::path::Path) -> usize {
    let printed = s.kubectl().run(&["apply", "--dry-run=server", "-f", folder.to_str().unwrap()]);
    let files = fs::read_dir(folder).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file());
    assert!(printed.lines().count() >= files.count(), "{printed}");
    printed.lines().count()
}

#[test]
fn our_examples_apply_with_no_warning() {
    assert!(apply_without_warning(&Scenario::without_controllers(), &checkout::path("deploy/examples")) > 0);
}

#[test]
#[cfg_attr(not(has_upstream), ignore = "needs RAYFLEET_UPSTREAM")]
fn every_upstream_manifest_applies_with_no_warning() {
    let [upstream] = checkout::required(["RAYFLEET_UPSTREAM"]);
    let s = Scenario::without_controllers();
    assert_eq!(["raycluster", "fleet"].map(|folder| apply_without_warning(&s, &upstream.join(folder))), [46, 12]);
}
