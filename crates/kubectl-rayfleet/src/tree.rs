//! A fleet as a tree of revisions, clusters and pods, with the cause of each thing that is not ready.

use anyhow::Result;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ray_api::cluster::PROVISIONED;
use ray_api::conditions::Cause;
use ray_api::pod::{PodSpecView, PodState, PodStatusView, Role};
use ray_api::ready::{Member, Needs, Severity, TERMINATING};
use ray_api::replica_set::CLUSTERS_READY;
use ray_api::rollout::DEADLINE_PAUSED;
use ray_api::serving::{ENGINE_NOT_ANSWERING, ENGINE_STALLED};
use ray_api::{RayCluster, RayClusterFleet, RayClusterReplicaSet, fleet, keys};
use serde::{Deserialize, Serialize};

use crate::api::{self, Api, annotation, controls, name, revision};
use crate::output::{Colour, Output, plain};
use crate::progress::{Progress, State};

/// So many clusters' names fit a request.
const NAMES_AT_ONCE: usize = 25;

#[derive(Default, Serialize)]
struct Node {
    kind: &'static str,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<i64>,
    ready: bool,
    summary: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    /// A fleet's conditions that call for attention.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    conditions: Vec<fleet::FleetCondition>,
    children: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: ObjectMeta,
    spec: PodSpecView,
    status: PodStatusView,
}

pub(crate) async fn show(api: &Api, fleet: &RayClusterFleet, out: &Output) -> Result<()> {
    let sets = api.revisions(fleet).await?;
    let mut clusters = api.list::<RayCluster, RayCluster>(&api::selector(fleet)).await?;
    clusters.retain(|cluster| sets.iter().any(|set| controls(&set.metadata, &cluster.metadata)));
    let mut pods = Vec::new();
    for some in clusters.chunks(NAMES_AT_ONCE) {
        let names: Vec<_> = some.iter().map(|cluster| name(&cluster.metadata)).collect();
        pods.extend(api.list::<core::Pod, Pod>(&format!("{} in ({})", keys::CLUSTER, names.join(","))).await?);
    }
    let tree = of_fleet(fleet, sets.iter().filter_map(|set| of_set(set, &clusters, &pods)).collect());
    if out.json {
        out.document(&tree);
    } else {
        tree.print("", "", out);
    }
    Ok(())
}

fn of_fleet(fleet: &RayClusterFleet, children: Vec<Node>) -> Node {
    let progress = Progress::of(fleet);
    let mut conditions = fleet.status.clone().unwrap_or_default().conditions;
    let ordinary = [fleet::AVAILABLE, fleet::PROGRESSING, fleet::RECONCILING, fleet::STALLED, CLUSTERS_READY];
    conditions.retain(|condition| !ordinary.contains(&condition.kind.as_str()));
    // What the line of the fleet says need not be said again.
    let is_a_condition = |cause: &Cause| {
        conditions.iter().any(|condition| condition.kind != DEADLINE_PAUSED && condition.message == cause.message)
    };
    let cause = progress.cause.filter(|cause| !is_a_condition(cause));
    let node = Node::new("RayClusterFleet", &fleet.metadata, progress.summary, cause);
    Node { ready: progress.state == State::Complete, conditions, children, ..node }
}

fn of_set(set: &RayClusterReplicaSet, clusters: &[RayCluster], pods: &[Pod]) -> Option<Node> {
    let own = clusters.iter().filter(|cluster| controls(&set.metadata, &cluster.metadata));
    let children: Vec<_> = own.map(|cluster| of_cluster(set, cluster, pods)).collect();
    let (status, wanted) = (set.status.clone().unwrap_or_default(), set.spec.replicas());
    let is_short = status.ready_replicas < wanted;
    let unready = status.conditions.iter().find(|it| it.type_ == CLUSTERS_READY && it.status != "True");
    // A cause that one of its clusters has is shown there.
    let cause = unready.filter(|unready| children.iter().all(|child| child.reason != unready.reason)).map(Cause::from);
    let summary = format!("{} of {wanted} available", status.available_replicas);
    let node = Node::new("RayClusterReplicaSet", &set.metadata, summary, cause);
    (wanted > 0 || !children.is_empty()).then(|| Node {
        revision: Some(revision(&set.metadata)),
        ready: !is_short,
        children,
        ..node
    })
}

fn of_cluster(set: &RayClusterReplicaSet, cluster: &RayCluster, pods: &[Pod]) -> Node {
    let pods: Vec<_> = (pods.iter().filter(|pod| controls(&cluster.metadata, &pod.metadata)))
        .map(|pod| {
            (pod, Role::of(&pod.metadata.labels.clone().unwrap_or_default()), PodState::new(&pod.spec, &pod.status))
        })
        .collect();
    let members: Vec<_> = (pods.iter())
        .map(|(pod, role, state)| Member {
            name: name(&pod.metadata),
            role,
            state,
            terminating: pod.metadata.deletion_timestamp.is_some(),
        })
        .collect();
    let status = cluster.status.clone().unwrap_or_default();
    let provisioned = status.conditions.iter().any(|it| it.type_ == PROVISIONED && it.status == "True");
    let has = |key| annotation(&cluster.metadata, key);
    let cause = if cluster.metadata.deletion_timestamp.is_some() {
        Some(Cause::new(TERMINATING, "it is being deleted"))
    } else if let Some(since) = has(keys::DRAINING_SINCE) {
        Some(Cause::new("Draining", format!("it has been finishing its requests since {since}")))
    } else if cluster.spec.suspend {
        let gave_way = |other| Cause::new("GaveWay", format!("it is suspended, so that {other} can be scheduled"));
        Some(has(keys::GAVE_WAY_TO).map_or_else(|| Cause::new("Suspended", "it is suspended"), gave_way))
    } else {
        match Needs::to_serve(&cluster.spec, provisioned).cluster(&members) {
            Ok(_) => model_server_trouble(set, cluster),
            Err(cause) => Some(status.complaint().unwrap_or(cause)),
        }
    };
    let summary = format!("{} of {} pods ready", members.iter().filter(|pod| pod.state.is_ready()).count(), pods.len());
    Node {
        children: members.iter().map(of_pod).collect(),
        ..Node::new("RayCluster", &cluster.metadata, summary, cause)
    }
}

fn model_server_trouble(set: &RayClusterReplicaSet, cluster: &RayCluster) -> Option<Cause> {
    let status = set.status.as_ref()?;
    let port = status.serving.port?;
    let Some(engine) = status.serving.engines.get(cluster.metadata.uid.as_ref()?) else {
        let lead = format!("cluster {}: ", name(&cluster.metadata));
        let told = status.conditions.iter().filter(|it| it.reason == ENGINE_NOT_ANSWERING);
        let told = told.into_iter().find_map(|it| it.message.strip_prefix(&lead)).map(String::from);
        let message = told.unwrap_or_else(|| format!("its model server has not answered on port {port}"));
        return Some(Cause::new(ENGINE_NOT_ANSWERING, message));
    };
    engine.stalled_at.map(|_| Cause::new(ENGINE_STALLED, "its model server has had requests, and counted no token"))
}

fn of_pod(pod: &Member<'_>) -> Node {
    let state = pod.state;
    let mut summary = if *pod.role == Role::Head { keys::HEAD } else { keys::WORKER }.to_owned();
    if !state.node.is_empty() {
        summary += &format!(" on {}", state.node);
    }
    if state.most_restarts > 0 {
        summary += &format!(", restarts: {}", state.most_restarts);
    }
    let cause = match &state.readiness {
        _ if pod.terminating => Some(Cause::new(TERMINATING, "it is being deleted")),
        Err(cause) if state.loading && cause.is_routine() => {
            Some(Cause::new("Starting", "it is within its startup probe"))
        }
        readiness => readiness.clone().err().map(|cause| *cause),
    };
    Node { name: pod.name.into(), ..Node::new("Pod", &ObjectMeta::default(), summary, cause) }
}

impl Node {
    fn new(kind: &'static str, metadata: &ObjectMeta, summary: String, cause: Option<Cause>) -> Self {
        let ready = cause.is_none();
        let (reason, message) = cause.map(|cause| (cause.reason, cause.message)).unwrap_or_default();
        Self { kind, name: name(metadata).into(), ready, summary, reason, message, ..Self::default() }
    }

    /// `first` goes before its own line, and `later` before those under it.
    fn print(&self, first: &str, later: &str, out: &Output) {
        let title = match (self.kind, self.revision) {
            (_, Some(revision)) => format!("revision {revision} ({})", self.name),
            ("RayClusterFleet", _) => format!("fleet {}", self.name),
            ("RayCluster", _) => format!("cluster {}", self.name),
            _ => format!("pod {}", self.name),
        };
        let summary = if self.ready { out.paint(Colour::Green, &self.summary) } else { self.summary.clone() };
        let is_trouble = Severity::of_reason(&self.reason) == Severity::Trouble && self.reason != "Draining";
        let reason = out.paint(if is_trouble { Colour::Red } else { Colour::Yellow }, &plain(&self.reason));
        let is_below = |node: &Self| node.reason == self.reason && self.message.ends_with(&node.message);
        let cause = if self.reason.is_empty() {
            String::new()
        } else if self.children.iter().any(is_below) {
            format!("  {reason}")
        } else {
            format!("  {reason}: {}", plain(&self.message))
        };
        out.line(&format!("{first}{title}: {summary}{cause}"));
        for condition in &self.conditions {
            let kind = out.paint(Colour::Yellow, &condition.kind);
            let is_said_above = condition.message == self.message;
            let message = if is_said_above { String::new() } else { format!(": {}", plain(&condition.message)) };
            out.line(&format!("{later}│  {kind} ({}){message}", condition.reason));
        }
        for (position, child) in self.children.iter().enumerate() {
            let (branch, stem) =
                if position + 1 < self.children.len() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            child.print(&format!("{later}{branch}"), &format!("{later}{stem}"), out);
        }
    }
}
