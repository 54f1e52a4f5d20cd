//! The names that users of the release have written down still exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use e2e::prelude::*;
use e2e::{chart, checkout, crds};

use super::release;

#[track_caller]
fn assert_all_remain(what: &str, released: &BTreeSet<String>, today: &BTreeSet<String>) {
    assert!(!released.is_empty(), "the release seems to have no {what}");
    let gone: Vec<_> = released.difference(today).collect();
    assert!(gone.is_empty(), "{what} of the release that are gone: {gone:?}");
}

fn help(program: &Path, command: &[&str]) -> String {
    let output = Command::new(program).args(command).arg("--help").output().unwrap();
    assert!(output.status.success(), "{} {command:?}: {output:?}", program.display());
    String::from_utf8(output.stdout).unwrap()
}

/// The flags that a help text defines. Each definition begins a line, such as `-n, --namespace <NAME>`.
fn flags(help: &str) -> BTreeSet<String> {
    let definitions = help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
    definitions.map(|flag| flag.trim_end_matches(|c: char| !c.is_alphanumeric()).into()).collect()
}

#[test]
fn flags_and_commands_remain() {
    for daemon in Daemon::ALL {
        let [released, today] = [release("bin").join(daemon.binary()), checkout::binary(daemon.binary())];
        assert_all_remain(&format!("flags of {daemon}"), &flags(&help(&released, &[])), &flags(&help(&today, &[])));
    }
    let [released, today] = [release("bin/kubectl-rayfleet"), checkout::binary("kubectl-rayfleet")];
    let overview = help(&released, &[]);
    let listing = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    // A description that wraps is indented further.
    let commands = listing.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let commands: Vec<_> = commands.filter(|command| *command != "help").collect();
    assert!(commands.contains(&"status"), "{overview}");
    for command in commands {
        let [released, today] = [&released, &today].map(|program| flags(&help(program, &[command])));
        assert_all_remain(&format!("flags of {command}"), &released, &today);
    }
}

/// The path and type of every field of a JSON schema, and every value that it enumerates.
fn schema_entries(schema: &Value, path: &str, entries: &mut BTreeSet<String>) {
    entries.insert(format!("{path}: {}", schema["type"]));
    entries.extend(schema.items("/enum").iter().map(|value| format!("{path} = {value}")));
    for nesting in ["properties", "definitions", "$defs"] {
        for (field, inner) in schema[nesting].as_object().into_iter().flatten() {
            schema_entries(inner, &format!("{path}.{field}"), entries);
        }
    }
    for nesting in ["items", "additionalProperties"] {
        if schema[nesting].is_object() {
            schema_entries(&schema[nesting], &format!("{path}[]"), entries);
        }
    }
}

#[test]
fn crd_fields_remain_with_their_types() {
    let [released, today] = [release("source/deploy/crds"), checkout::path("deploy/crds")].map(|folder| {
        let mut crds = crds::read(&folder);
        if folder.join("rayjob").is_dir() {
            crds.extend(crds::read(&folder.join("rayjob")));
        }
        let mut entries = BTreeSet::new();
        for crd in &crds {
            for version in crd.items("/spec/versions") {
                let path = format!("{}/{}", crd.name(), version.text("/name"));
                schema_entries(&version["schema"]["openAPIV3Schema"], &path, &mut entries);
            }
        }
        entries
    });
    assert_all_remain("CRD fields", &released, &today);
}

#[test]
fn chart_values_remain_and_render_the_same_objects() {
    let [released, today] = [release("source/deploy/chart"), checkout::path("deploy/chart")].map(|chart| {
        let mut entries = BTreeSet::new();
        schema_entries(&checkout::read_yaml(&chart.join("values.schema.json")), "", &mut entries);
        entries
    });
    assert_all_remain("chart values", &released, &today);

    let names = |objects: &[Value]| objects.iter().map(|it| format!("{} {}", it["kind"], it.name())).collect();
    let installed = fs::read_to_string(release("source/deploy/install.yaml")).unwrap();
    let installed = installed.split("\n---\n").map(|document| serde_yaml::from_str::<Value>(document).unwrap());
    let installed: Vec<_> = installed.filter(|object| object.is_object() && object["kind"] != "Namespace").collect();
    let values = fs::read_to_string(release("source/deploy/chart/values.yaml")).unwrap();
    let mut values: serde_yaml::Value = serde_yaml::from_str(&values).unwrap();
    values.apply_merge().unwrap();
    let rendered = chart::render("rayfleet-system", &json!(values)).unwrap();
    assert_all_remain("objects of the chart", &names(&installed), &names(&rendered));
}

fn rust_files(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        }
        if path.is_dir() {
            rust_files(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
}

/// The string literals of one word in the product's code, tests and comments aside.
fn one_word_literals(crates: &Path) -> BTreeSet<String> {
    let mut files = Vec::new();
    rust_files(crates, &mut files);
    let is_word = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    let mut literals = BTreeSet::new();
    for file in files {
        let source = fs::read_to_string(file).unwrap();
        let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for line in product.lines().filter(|line| !line.trim_start().starts_with("//")) {
            literals.extend(line.split('"').skip(1).step_by(2).filter(is_word).map(String::from));
        }
    }
    literals
}

/// An `apiVersion`, such as `ray.io/v1`, has the shape of a key but is none.
fn is_label_or_annotation(word: &str) -> bool {
    let Some((domain, name)) = word.split_once('/') else { return false };
    let is_api_version = name.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    !is_api_version && [".io", ".dev", ".ai"].iter().any(|suffix| domain.contains(suffix))
}

/// No run shows every reason or metric, so this reads the source of both versions.
#[test]
fn reasons_metrics_keys_and_routes_remain() {
    let (released, today) =
        (one_word_literals(&release("source/crates")), one_word_literals(&checkout::path("crates")));
    let check = |what: &str, example: &str, is_one: fn(&str) -> bool| {
        let names: BTreeSet<_> = released.iter().filter(|literal| is_one(literal)).cloned().collect();
        assert!(names.contains(example), "{example} is not among the release's {what}");
        assert_all_remain(what, &names, &today);
    };
    check("condition types, reasons and variables", "CanaryAvailable", |word| word.starts_with(char::is_uppercase));
    check("metrics", "rayfleet_fleet_clusters", |word| word.starts_with("rayfleet_") || word.starts_with("kuberay_"));
    check("labels and annotations", "rayfleet.dev/hold", is_label_or_annotation);
    check("routes", "/readyz", |word| ["/healthz", "/readyz", "/metrics"].contains(&word));
}
