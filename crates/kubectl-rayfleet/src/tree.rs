//! A fleet as a tree of revisions, clusters and pods, with the cause of each thing that is not ready.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use ray_api::conditions::Cause;
use ray_api::disruption::{Outgoing, Stage};
use ray_api::pod::Role;
use ray_api::ready::{Severity, TERMINATING};
use ray_api::replica_set::{CLUSTERS_READY, ContainerFailure};
use ray_api::rollout::DEADLINE_PAUSED;
use ray_api::{RayCluster, RayClusterFleet, fleet, keys};
use serde::Serialize;

use crate::api::{annotation, name, revision};
use crate::objects::{Objects, Pod, ReplicaSet, describe_failure};
use crate::output::{Colour, Output, plain};
use crate::progress::{Progress, State};
use crate::why_unready::{self, DRAINING};

/// Of a termination message. `kubectl rayfleet logs` and the JSON output have it all.
const LINES_SHOWN: usize = 10;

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
    #[serde(rename = "lastFailure", skip_serializing_if = "Option::is_none")]
    last_failure: Option<ContainerFailure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outgoing: Option<Outgoing>,
    children: Vec<Node>,
}

pub(crate) fn show(fleet: &RayClusterFleet, objects: &Objects, out: &Output) {
    let tree = of_fleet(fleet, objects);
    if out.json {
        out.document(&tree);
    } else {
        tree.print("", "", out);
    }
}

fn of_fleet(fleet: &RayClusterFleet, objects: &Objects) -> Node {
    let children = objects.replica_sets.iter().filter_map(|set| of_set(objects, fleet, set)).collect();
    let progress = Progress::confirmed(fleet, objects);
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

/// None for a revision that has no cluster, wants none, and has not failed.
fn of_set(objects: &Objects, fleet: &RayClusterFleet, set: &ReplicaSet) -> Option<Node> {
    let mut children: Vec<_> = objects.clusters_of(set).map(|cluster| of_cluster(objects, set, cluster)).collect();
    children.extend(objects.deleted_clusters_of(set).map(|(name, pods)| of_deleted_cluster(name, pods)));
    let (status, wanted, has_failed) = (&set.status, set.spec.replicas(), set.has_failed(fleet));
    if wanted == 0 && children.is_empty() && !has_failed {
        return None;
    }
    let unready = status.conditions.iter().find(|it| it.type_ == CLUSTERS_READY && it.status != "True");
    // A cause that one of its clusters has is shown there.
    let cause = unready.filter(|unready| children.iter().all(|child| child.reason != unready.reason)).map(Cause::from);
    let mut summary = format!("{} of {wanted} available", status.available_replicas);
    if has_failed {
        summary += ", failed";
    }
    Some(Node {
        revision: Some(revision(&set.metadata)),
        ready: status.ready_replicas >= wanted && !has_failed,
        last_failure: set.recent_failure(fleet).cloned(),
        children,
        ..Node::new("RayClusterReplicaSet", &set.metadata, summary, cause)
    })
}

fn of_cluster(objects: &Objects, set: &ReplicaSet, cluster: &RayCluster) -> Node {
    let children: Vec<_> = objects.pods_of(cluster).map(of_pod).collect();
    let ready = objects.pods_of(cluster).filter(|pod| pod.state().is_ready()).count();
    let mut summary = format!("{ready} of {} pods ready", children.len());
    if annotation(&cluster.metadata, keys::HOLD).is_some() {
        summary += "; it is on hold, and so is not repaired";
    }
    let outgoing = set.status.disruption.outgoing.iter().find(|it| it.cluster == name(&cluster.metadata)).cloned();
    // At a later stage, its cause says that it is draining or being deleted.
    if let Some(outgoing) = outgoing.as_ref().filter(|outgoing| outgoing.stage == Stage::Waiting) {
        summary += &plain(&format!("; it {outgoing}"));
    }
    let cause = why_unready::of_cluster(objects, set, cluster);
    Node { outgoing, children, ..Node::new("RayCluster", &cluster.metadata, summary, cause) }
}

fn of_deleted_cluster(name: &str, pods: &[Pod]) -> Node {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    let cause = Cause::new(TERMINATING, "it is being deleted");
    let node = Node::new("RayCluster", &metadata, format!("pods left: {}", pods.len()), Some(cause));
    Node { children: pods.iter().map(of_pod).collect(), ..node }
}

fn of_pod(pod: &Pod) -> Node {
    let state = pod.state();
    let mut summary = if pod.role() == Role::Head { keys::HEAD } else { keys::WORKER }.to_owned();
    if !state.node.is_empty() {
        summary += &format!(" on {}", state.node);
    }
    if state.most_restarts > 0 {
        summary += &format!(", restarts: {}", state.most_restarts);
    }
    let cause = match &state.readiness {
        _ if pod.metadata.deletion_timestamp.is_some() => Some(Cause::new(TERMINATING, "it is being deleted")),
        Err(cause) if state.loading && cause.is_routine() => {
            Some(Cause::new("Starting", "it is within its startup probe"))
        }
        readiness => readiness.clone().err().map(|cause| *cause),
    };
    Node::new("Pod", &pod.metadata, summary, cause)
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
        let is_trouble = Severity::of_reason(&self.reason) == Severity::Trouble && self.reason != DRAINING;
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
        if let Some(failure) = &self.last_failure {
            out.line(&format!(
                "{later}│  {}: {}",
                out.paint(Colour::Yellow, "last failure"),
                describe_failure(failure)
            ));
            let lines: Vec<_> = failure.exit.message.lines().collect();
            for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
                out.line(&format!("{later}│    {}", plain(line)));
            }
        }
        for (position, child) in self.children.iter().enumerate() {
            let (branch, stem) =
                if position + 1 < self.children.len() { ("├─ ", "│  ") } else { ("└─ ", "   ") };
            child.print(&format!("{later}{branch}"), &format!("{later}{stem}"), out);
        }
    }
}
