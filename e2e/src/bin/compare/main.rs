//! Compares what our controllers and KubeRay's operator make of the same manifests.

#![allow(clippy::unwrap_used, reason = "the harness fails by panicking")]

mod clusters;
mod expected;
mod flatten;
mod jobs;
mod services;
mod side;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use e2e::kind::{RAY_CRON_JOB, RAY_JOB, RAY_SERVICE};
use e2e::prelude::*;
use e2e::{Launch, crds};
use serde::Deserialize;

/// Gives each manifest to our controllers and to KubeRay's operator, on a throwaway control plane each, and
/// prints how the objects that they create differ. Fails on a difference that docs/compatibility.md does not list.
/// Run it through cargo, after `cargo build --workspace`.
#[derive(Parser)]
#[command(name = "compare")]
struct Args {
    /// KubeRay's operator
    peer: PathBuf,
    /// A folder of files that each hold one RayCluster, RayJob, RayCronJob or RayService
    manifests: PathBuf,
    /// Flags for both sides, each as --name=value
    #[arg(last = true)]
    flags: Vec<String>,
}

struct Comparison {
    /// Ours and theirs.
    planes: [Arc<ControlPlane>; 2],
    peer: PathBuf,
    flags: Vec<String>,
}

impl Comparison {
    fn with_flags(&self, launch: Launch) -> Launch {
        let flags = self.flags.iter().map(|flag| flag.split_once('=').unwrap_or((flag, "true")));
        flags.fold(launch, |launch, (name, value)| launch.flag(name, value))
    }

    fn peer_flags(&self, namespace: &str) -> Vec<String> {
        [&self.flags[..], &[format!("--watch-namespace={namespace}")]].concat()
    }
}

/// Each file's name and its object of a Ray kind, in the order of the names.
fn read_manifests(folder: &Path) -> BTreeMap<String, Value> {
    let mut manifests = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(entry.path()).unwrap();
        let mut objects = serde_yaml::Deserializer::from_str(&text).map(|it| Value::deserialize(it).unwrap());
        let mut object = objects.find(|object| object.text("/apiVersion").starts_with("ray.io/"));
        object.iter_mut().for_each(drop_empty_fields);
        manifests.extend(object.map(|object| (entry.file_name().to_string_lossy().into_owned(), object)));
    }
    manifests
}

/// `kubectl apply` ignores a field that has no value. The harness applies on the server, which refuses one.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_empty_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        _ => {}
    }
}

fn main() -> ExitCode {
    let Args { peer, manifests, flags } = Args::parse();
    let manifests = read_manifests(&manifests);
    let crds = [crds::stand_ins(), crds::ours(), crds::optional(), crds::gateway_api()].concat();
    let comparison = Comparison { planes: [(); 2].map(|()| ControlPlane::private(&crds)), peer, flags };

    let (mut listed, mut unlisted) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    let (mut refused, mut fields) = (Vec::new(), 0);
    for (number, (file, manifest)) in manifests.iter().enumerate() {
        eprintln!("compare: {file}");
        let [ours, theirs] = match Kind::of(manifest) {
            RAY_JOB => jobs::outcomes(&comparison, manifest),
            RAY_CRON_JOB => jobs::cron_outcomes(&comparison, manifest),
            RAY_SERVICE => services::outcomes(&comparison, manifest),
            _ => clusters::outcomes(&comparison, number, manifest),
        };
        if ours.is_none() && theirs.is_none() {
            refused.push(file.as_str());
        }
        let (ours, theirs) = (ours.unwrap_or_default(), theirs.unwrap_or_default());
        let paths: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
        fields += paths.len();
        for path in paths {
            let [ours, theirs] = [&ours, &theirs].map(|fields| fields.get(path).map(String::as_str));
            match expected::explain(path, ours, theirs) {
                _ if ours == theirs => {}
                Some(difference) => _ = listed.entry(difference).or_default().insert(file),
                None => {
                    println!("{file}: {path}\n    ours:   {ours:?}\n    theirs: {theirs:?}");
                    unlisted += 1;
                }
            }
        }
    }
    for (difference, files) in listed {
        println!("listed, in {:2} manifests: {difference}", files.len());
    }
    println!("refused by both: {}", refused.join(", "));
    println!("{} manifests, {fields} fields compared, {unlisted} differences that are not listed", manifests.len());
    if unlisted == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
