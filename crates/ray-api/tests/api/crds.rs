use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use ray_api::{crd, yaml};
use serde_json::Value;

use crate::{schema_of, walk};

fn all() -> [Value; 6] {
    [crd::fleet(), crd::replica_set(), crd::cluster(), crd::job(), crd::cron_job(), crd::service()]
}

fn fields(schema: &Value) -> BTreeMap<String, Value> {
    let mut fields = BTreeMap::new();
    walk(schema, &mut Vec::new(), &mut |path, schema| {
        let mut own = schema.as_object().unwrap().clone();
        own.retain(|key, _| matches!(key.as_str(), "type" | "default" | "required" | "x-kubernetes-int-or-string"));
        fields.insert(path.join("."), own.into());
    });
    fields
}

#[test]
fn the_committed_crds_are_those_that_the_types_generate() {
    let folder = PathBuf::from(env::var("CARGO_MANIFEST_DIR").unwrap()).join("../../deploy/crds");
    for (folder, files, folders) in [
        (folder.join("rayjob"), crd::job_files().unwrap(), 0),
        (folder.join("rayservice"), crd::service_files().unwrap(), 0),
        (folder, crd::files().unwrap(), 2),
    ] {
        for (name, contents) in &files {
            assert!(
                fs::read_to_string(folder.join(name)).unwrap() == *contents,
                "{name} is out of date: run hack/crds"
            );
        }
        assert_eq!(fs::read_dir(folder).unwrap().count(), files.len() + folders);
    }
}

#[test]
fn each_crd_fits_the_annotation_that_kubectl_apply_writes() {
    for crd in all() {
        assert!(crd.to_string().len() < 240 * 1024, "{}", crd["metadata"]["name"]);
    }
}

#[test]
fn every_version_of_every_crd_gives_a_new_object_a_generation_that_is_not_yet_observed() {
    for (name, contents) in crd::files().unwrap() {
        let crd: Value = yaml::parse(&contents).unwrap();
        for version in crd["spec"]["versions"].as_array().unwrap() {
            let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
            let generation = &status["properties"]["observedGeneration"];
            assert!(status["default"].is_object(), "{name} {}", version["name"]);
            assert!(generation["type"] == "integer" && generation["default"] == 0, "{name} {}", version["name"]);
        }
    }
}

#[test]
fn all_kinds_describe_and_default_a_cluster_alike() {
    let [fleet, set, cluster, job, _, service] = all();
    let cluster = fields(&schema_of(&cluster)["properties"]["spec"]);
    assert!(fields(&schema_of(&job)["properties"]["spec"]["properties"]["rayClusterSpec"]) == cluster);
    assert!(fields(&schema_of(&service)["properties"]["spec"]["properties"]["rayClusterConfig"]) == cluster);
    for crd in [fleet, set] {
        assert!(
            fields(&schema_of(&crd)["properties"]["spec"]["properties"]["template"]["properties"]["spec"]) == cluster
        );
    }
}

#[test]
#[ignore = "needs RAYFLEET_UPSTREAM, with which hack/test runs it"]
fn whatever_upstreams_crds_admit_is_admitted_with_the_same_type_and_default() {
    let upstream = env::var_os("RAYFLEET_UPSTREAM").expect("RAYFLEET_UPSTREAM is not set");
    let mut differences = Vec::new();
    for crd in all() {
        let (group, plural) =
            (crd["spec"]["group"].as_str().unwrap(), crd["spec"]["names"]["plural"].as_str().unwrap());
        let folder =
            if plural.ends_with("jobs") || plural == "rayservices" { "crds-jobs-and-services" } else { "crds" };
        let theirs = PathBuf::from(&upstream).join(format!("{folder}/{group}_{plural}.yaml"));
        let theirs = fs::read_to_string(theirs).unwrap();
        let ours = fields(schema_of(&crd));
        for (path, theirs) in fields(schema_of(&yaml::parse(&theirs).unwrap())) {
            let Some(ours) = ours.get(&path) else {
                differences.push(format!("{plural} {path}: missing"));
                continue;
            };
            let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
            // Nothing can run without these, so we require them although upstream does not.
            let ours_to_require = matches!(path.as_str(), "" | "spec" | "spec.template");
            if ours["type"] != theirs["type"]
                || !theirs["default"].is_null() && ours["default"] != theirs["default"]
                || !ours_to_require && required(ours).iter().any(|field| !required(&theirs).contains(field))
            {
                differences.push(format!("{plural} {path}: {ours} against {theirs}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
