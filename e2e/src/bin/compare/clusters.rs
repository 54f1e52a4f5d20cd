//! What the two operators make of a RayCluster.

use e2e::kind::*;
use e2e::prelude::*;
use e2e::{Api, Launch, Peer};

use crate::Comparison;
use crate::flatten::{self, Fields};

pub const KINDS: [Kind; 10] =
    [CLUSTER, POD, SERVICE, INGRESS, SERVICE_ACCOUNT, ROLE, ROLE_BINDING, SECRET, VOLCANO_GROUP, PLUGINS_GROUP];

/// Ours and theirs. None stands for a refusal.
pub fn outcomes(comparison: &Comparison, number: usize, cluster: &Value) -> [Option<Fields>; 2] {
    let namespace = format!("manifest-{number}");
    let apis = comparison.planes.each_ref().map(|plane| Api::create_namespace(plane, &namespace));
    let [ours, theirs] = &comparison.planes;
    let launch = Launch::new(Daemon::RayCluster, ours).flag("--watch-namespace", &namespace);
    let _controller = comparison.with_flags(launch).start();
    let _peer = Peer::kuberay(&comparison.peer, theirs, &comparison.peer_flags(&namespace));
    for api in &apis {
        admit_pods(api, &cluster["spec"]);
        api.apply(cluster);
    }
    apis.map(|api| outcome(&api, cluster.name()))
}

/// Creates what the pods of a cluster with this spec need in order to be admitted.
pub fn admit_pods(api: &Api, spec: &Value) {
    for group in spec.items("/workerGroupSpecs").iter().chain([&spec["headGroupSpec"]]) {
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
            .flat_map(|(kind, object)| flatten::fields(kind, object, &[(cluster.uid().into(), "CLUSTER-UID")]))
            .collect(),
    )
}
