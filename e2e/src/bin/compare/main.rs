//! Compares what raycluster-controller and KubeRay's operator make of the same manifests.

#![allow(clippy::unwrap_used, reason = "the harness fails by panicking")]

mod expected;
mod flatten;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use e2e::kind::*;
use e2e::prelude::*;
use e2e::{Api, Launch, Peer, checkout, crds};
use flatten::Fields;

const KINDS: [Kind; 10] =
    [CLUSTER, POD, SERVICE, INGRESS, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, SECRET, VOLCANO_GROUP, PLUGINS_GROUP];

/// Gives each manifest to raycluster-controller and to KubeRay's operator, on a throwaway control plane each, and
/// prints how the objects that they create differ. Fails on a difference that docs/compatibility.md does not list.
/// Run it through cargo, after `cargo build --workspace`.
#[derive(Parser)]
#[command(name = "compare")]
struct Args {
    /// KubeRay's operator
    peer: PathBuf,
    /// A folder of files that each hold one RayCluster
    manifests: PathBuf,
    /// Flags for both controllers, each as --name=value
    #[arg(last = true)]
    flags: Vec<String>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let manifests = checkout::read_folder(&args.manifests);
    let [ours, theirs] = [(); 2].map(|()| ControlPlane::private(&[crds::ours(), crds::stand_ins()].concat()));
    let flags = args.flags.iter().map(|flag| flag.split_once('=').unwrap_or((flag, "true")));
    let _controller =
        flags.fold(Launch::new(Daemon::RayCluster, &ours), |launch, (name, value)| launch.flag(name, value)).start();
    let _peer = Peer::kuberay(&args.peer, &theirs, &args.flags);

    let (mut listed, mut unlisted) = (BTreeMap::<_, BTreeSet<_>>::new(), 0);
    let (mut refused, mut fields) = (Vec::new(), 0);
    for (number, (file, manifest)) in manifests.iter().enumerate() {
        let apis = [&ours, &theirs].map(|plane| submit(plane, &format!("manifest-{number}"), manifest));
        let [ours, theirs] = apis.map(|api| outcome(&api, manifest.name()));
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

/// Applies the manifest in a new namespace, after what its pods need in order to be admitted.
fn submit(plane: &ControlPlane, namespace: &str, cluster: &Value) -> Api {
    let api = Api::create_namespace(plane, namespace);
    for group in cluster.items("/spec/workerGroupSpecs").iter().chain([&cluster["spec"]["headGroupSpec"]]) {
        for (field, kind, fields) in [
            ("serviceAccountName", SERVICE_ACCOUNT, json!({})),
            ("runtimeClassName", RUNTIME_CLASS, json!({"handler": "runc"})),
            ("priorityClassName", PRIORITY_CLASS, json!({"value": 1})),
        ] {
            if let Some(name) = group["template"]["spec"][field].as_str() {
                api.apply(&manifest::object(kind, name, fields));
            }
        }
    }
    api.apply(cluster);
    api
}

/// Every field of what the controller has made, once it has made it all. None if it refuses the cluster.
fn outcome(api: &Api, name: &str) -> Option<Fields> {
    let cluster = eventually(&format!("the pods of {name} in {}", api.namespace()), || {
        let cluster = api.get(CLUSTER, name);
        let events = api.events(&cluster);
        let is_refusal = |event: &Value| {
            ["InvalidRayCluster", "UnsupportedFeature"].iter().any(|start| event.text("/reason").starts_with(start))
        };
        if events.iter().any(is_refusal) {
            return Ok(None);
        }
        let (pods, wanted) = (api.list(POD).len() as i64, cluster.count("desiredWorkerReplicas") + 1);
        ensure!(!cluster.text("/status/head/podName").is_empty() && pods == wanted, "{pods} of {wanted}; {events:?}");
        Ok(Some(cluster))
    })?;
    Some(
        KINDS
            .into_iter()
            .flat_map(|kind| api.list(kind).into_iter().map(move |object| (kind, object)))
            .flat_map(|(kind, object)| flatten::fields(kind, object, &cluster))
            .collect(),
    )
}
