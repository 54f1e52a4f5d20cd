//! What it means for a whole cluster to be ready.
//!
//! Readiness is read from pods and not from the cluster's status, which differs between operators and their versions.

use jiff::Timestamp;

use crate::cluster::ClusterSpec;
use crate::conditions::Cause;
#[expect(deprecated)]
pub use crate::deprecated::urgency;
use crate::pod::{PodState, Role};
use crate::serving::ENGINE_NOT_ANSWERING;

/// A pod, as readiness sees it.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its part in the cluster.
    pub role: &'a Role,
    /// Its state.
    pub state: &'a PodState,
    /// Whether it is being deleted.
    pub terminating: bool,
}

/// Since when something has been ready, or why it is not.
pub type Readiness = Result<Timestamp, Cause>;

/// The reason for a cluster with no head pod.
pub const HEAD_NOT_FOUND: &str = "HeadPodNotFound";
/// The reason for a group with too few pods.
pub const WORKERS_MISSING: &str = "WorkerPodsMissing";
/// The reason for a pod that is being deleted.
pub const TERMINATING: &str = "Terminating";

/// The ready workers that a cluster needs, by group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs(Vec<(Box<str>, i32)>);

impl Needs {
    /// Every worker that the spec asks for.
    pub fn desired(spec: &ClusterSpec) -> Self {
        Self(
            spec.worker_group_specs
                .iter()
                .map(|group| (group.group_name.as_str().into(), group.size().desired_pods()))
                .collect(),
        )
    }

    /// What the cluster needs to serve. Once an autoscaled cluster has been provisioned, workers that are still being
    /// added do not make it unready.
    pub fn to_serve(spec: &ClusterSpec, provisioned: bool) -> Self {
        if !(spec.enable_in_tree_autoscaling && provisioned) {
            return Self::desired(spec);
        }
        Self(
            spec.worker_group_specs
                .iter()
                .map(|group| (group.group_name.as_str().into(), group.size().min_pods()))
                .collect(),
        )
    }

    /// Each group's name and the workers that it needs.
    pub fn groups(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.iter().map(|(name, needed)| (&**name, usize::try_from(*needed).unwrap_or(0)))
    }

    /// The readiness of the head and the workers together.
    pub fn cluster(&self, pods: &[Member<'_>]) -> Readiness {
        both(head(pods), self.workers(pods))
    }

    /// The readiness of the workers.
    pub fn workers(&self, pods: &[Member<'_>]) -> Readiness {
        self.0.iter().map(|(name, needed)| group(name, *needed, pods)).fold(Ok(Timestamp::UNIX_EPOCH), both)
    }
}

/// The readiness of the head.
pub fn head(pods: &[Member<'_>]) -> Readiness {
    let head =
        pods.iter().filter(|pod| *pod.role == Role::Head).min_by_key(|pod| (pod.terminating, !pod.state.is_ready()));
    let head = head.ok_or_else(|| Cause { reason: HEAD_NOT_FOUND.into(), message: "there is no head pod".into() })?;
    of_pod(head).map_err(|cause| Cause { message: format!("head pod {}: {}", head.name, cause.message), ..cause })
}

fn group(name: &str, needed: i32, pods: &[Member<'_>]) -> Readiness {
    let members = || pods.iter().filter(|pod| pod.role.is_worker_of(name));
    let mut ready: Vec<Timestamp> =
        members().filter(|pod| !pod.terminating).filter_map(|pod| pod.state.readiness.as_ref().ok().copied()).collect();
    let Some(last_needed) = usize::try_from(needed).ok().and_then(|needed| needed.checked_sub(1)) else {
        return Ok(Timestamp::UNIX_EPOCH);
    };
    ready.sort_unstable();
    ready.get(last_needed).copied().ok_or_else(|| {
        let count = format!("group {name} has {} of {needed} workers ready", ready.len());
        let unready = members().filter_map(|pod| Some((pod.name, of_pod(pod).err()?)));
        match unready.min_by_key(|(pod, cause)| (Severity::of(cause), *pod)) {
            Some((pod, cause)) => Cause { message: format!("{count}; pod {pod}: {}", cause.message), ..cause },
            None => Cause { reason: WORKERS_MISSING.into(), message: format!("{count}; the others do not exist") },
        }
    })
}

fn of_pod(pod: &Member<'_>) -> Readiness {
    if pod.terminating {
        return Err(Cause::new(TERMINATING, "it is being deleted"));
    }
    pod.state.readiness.clone().map_err(|cause| *cause)
}

/// Ready since the later time, or else the more severe cause.
pub fn both(first: Readiness, second: Readiness) -> Readiness {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok(first.max(second)),
        (Err(first), Err(second)) if Severity::of(&second) < Severity::of(&first) => Err(second),
        (Err(cause), _) | (_, Err(cause)) => Err(cause),
    }
}

/// How much a cause of unreadiness matters. The most severe sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Something is wrong, or the reason is one that we do not know.
    Trouble,
    /// A pod does not exist yet, or is being deleted.
    MissingPod,
    /// A step of an ordinary start.
    Starting,
}

impl Severity {
    /// The severity of a cause.
    pub fn of(cause: &Cause) -> Self {
        match cause.reason.as_str() {
            HEAD_NOT_FOUND | WORKERS_MISSING | TERMINATING => Self::MissingPod,
            ENGINE_NOT_ANSWERING => Self::Starting,
            _ if cause.is_routine() => Self::Starting,
            _ => Self::Trouble,
        }
    }

    /// The severity of a condition's reason.
    pub fn of_reason(reason: &str) -> Self {
        Self::of(&Cause::new(reason, ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    /// Each pod is its group, and the second since which it is ready or the reason why it is not.
    fn judge(needs: &Needs, pods: &[(&str, Result<i64, &str>)]) -> Result<i64, String> {
        let pods: Vec<_> = pods
            .iter()
            .map(|(group, readiness)| {
                let role = if *group == "head" { Role::Head } else { Role::Worker((*group).into()) };
                let readiness = readiness
                    .map(|second| Timestamp::from_second(second).unwrap())
                    .map_err(|reason| Box::new(Cause { reason: reason.into(), message: String::new() }));
                (role, PodState { readiness, ..PodState::new(&Default::default(), &Default::default()) })
            })
            .collect();
        let members: Vec<_> =
            pods.iter().map(|(role, state)| Member { name: "p", role, state, terminating: false }).collect();
        needs.cluster(&members).map(|since| since.as_second()).map_err(|cause| cause.reason)
    }

    fn spec(autoscaling: bool) -> ClusterSpec {
        serde_json::from_value(json!({
            "enableInTreeAutoscaling": autoscaling,
            "headGroupSpec": {"template": {}},
            "workerGroupSpecs": [
                {"groupName": "a", "template": {}, "replicas": 1, "numOfHosts": 2},
                {"groupName": "b", "template": {}, "replicas": 5, "suspend": true},
            ],
        }))
        .unwrap()
    }

    #[test]
    fn a_cluster_is_ready_since_its_last_needed_pod_is() {
        let needs = Needs::desired(&spec(false));
        assert_eq!(judge(&needs, &[("head", Ok(5)), ("a", Ok(9)), ("a", Ok(7)), ("a", Ok(99))]), Ok(9));
        assert_eq!(judge(&needs, &[("head", Ok(5)), ("a", Ok(9)), ("b", Ok(7))]), Err(WORKERS_MISSING.into()));
        assert_eq!(judge(&needs, &[("a", Ok(9)), ("a", Ok(7))]), Err(HEAD_NOT_FOUND.into()));
    }

    #[test]
    fn trouble_is_reported_before_an_ordinary_start() {
        let pods = [("head", Err("ContainerCreating")), ("a", Err("PodInitializing")), ("a", Err("Unschedulable"))];
        assert_eq!(judge(&Needs::desired(&spec(false)), &pods), Err("Unschedulable".into()));
    }

    #[test]
    fn only_a_provisioned_autoscaled_cluster_is_ready_while_it_grows() {
        let pods = [("head", Ok(5)), ("a", Err("ContainerCreating"))];
        assert!(judge(&Needs::to_serve(&spec(true), true), &pods).is_ok());
        assert!(judge(&Needs::to_serve(&spec(true), false), &pods).is_err());
        assert!(judge(&Needs::to_serve(&spec(false), true), &pods).is_err());
    }
}
