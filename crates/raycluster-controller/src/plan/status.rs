//! A cluster's status.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ray_api::cluster::{self, ClusterSpec, ClusterStatus, GroupSize, HeadInfo};
use ray_api::conditions::{Cause, INVALID_SPEC, REPLICA_FAILURE, STALLED};
use ray_api::pod::{self, Role, is_gpu};
use ray_api::quantity::Amount;
use ray_api::ready::{self, Member, Needs, Readiness, Severity};
use ray_kit::service::HEADLESS;
use ray_kit::totals;
use reconcile_kit::conditions::{self, Editor};
use reconcile_kit::{Event, Failure, Object, Plan, summarise};

use super::draft::Draft;
use super::snapshot::Snapshot;
use super::support::ValidationError;
use super::suspend::Phase;
use crate::observed::{Cluster, HeadService};
use crate::pod::Blueprint;
use crate::settings::Settings;

/// The stored status, but not ready for this cause.
pub(super) fn unready(snapshot: &Snapshot<'_>, cause: &Cause) -> ClusterStatus {
    let mut status = ClusterStatus { observed_generation: snapshot.meta.generation, ..snapshot.status.clone() };
    Editor::new(&mut status.conditions, snapshot.meta.generation, snapshot.now).set(
        cluster::READY,
        false,
        &cause.reason,
        &cause.message,
    );
    status
}

pub(super) fn report(
    checked: &Result<Blueprint<'_>, ValidationError>,
    phase: Phase,
    snapshot: &Snapshot<'_>,
    draft: Draft<'_>,
) -> Plan<ClusterStatus> {
    let Draft { mut plan, wait, ignored, spared, .. } = draft;
    let stored = &snapshot.status;
    let mut status = ClusterStatus { observed_generation: snapshot.meta.generation, ..stored.clone() };
    let mut readiness = Ok(snapshot.now);
    if let Ok(spec) = &snapshot.spec {
        count(spec, snapshot, &mut status);
        readiness = set_pod_conditions(spec, phase, spared.len(), snapshot, &mut status);
    } else if phase != Phase::Active || Phase::stored(snapshot) != phase {
        set_suspension(phase, &mut Editor::new(&mut status.conditions, snapshot.meta.generation, snapshot.now));
    }
    if phase == Phase::Suspended {
        status.state = cluster::STATE_SUSPENDED.into();
    }
    if let Ok(blueprint) = checked {
        add_resources(blueprint, &mut status);
        locate_head(blueprint, snapshot, &mut status);
    }

    let error = checked.as_ref().err().map(|error| Cause::new(error.reason, &error.message));
    let ignored = ignored.first().map(|first| {
        Cause::new(&first.reason, ignored.iter().map(|cause| &*cause.message).collect::<Vec<_>>().join(". "))
    });
    let mut editor = Editor::new(&mut status.conditions, snapshot.meta.generation, snapshot.now);
    editor.flag(INVALID_SPEC, error.as_ref().map(Cause::parts));
    editor.flag(STALLED, error.as_ref().map(Cause::parts));
    editor.flag(cluster::SETTING_IGNORED, ignored.as_ref().map(Cause::parts));
    editor.flag(cluster::TAKEN_OVER, snapshot.is_taken_over().then(|| takeover(&spared)).as_ref().map(Cause::parts));
    set(&mut editor, cluster::READY, &error.or(wait).map_or(readiness, Err), "AllPodsReady");

    let is_news = |kind| conditions::news(&status.conditions, &stored.conditions, kind);
    if let Err(error) = checked {
        plan.events.extend(is_news(INVALID_SPEC).map(|note| Event::warning(error.reason, note)));
    }
    plan.events.extend(is_news(cluster::SETTING_IGNORED).map(|note| Event::warning(cluster::SETTING_IGNORED, note)));
    match (Phase::stored(snapshot), phase) {
        (Phase::Suspended, Phase::Active) => plan.events.push(Event::normal("Resumed", "Creating the pods again")),
        (before, Phase::Suspended) if before != phase => plan.events.push(Event::normal("Suspended", "No pod is left")),
        _ => {}
    }
    Plan { status: Some(status), ..plan }
}

fn takeover(spared: &[String]) -> Cause {
    match spared {
        [] => Cause::new("SpecUnchanged", "another operator made this cluster's pods"),
        _ => {
            let names = summarise(spared.iter().map(String::as_str));
            Cause::new("PodsSpared", format!("the spec does not ask for {names}; they go when it next changes"))
        }
    }
}

fn count(spec: &ClusterSpec, snapshot: &Snapshot<'_>, status: &mut ClusterStatus) {
    let sum = |pods: fn(GroupSize) -> i32| {
        spec.worker_group_specs.iter().map(|group| pods(group.size())).fold(0, i32::saturating_add)
    };
    let workers = |counts: fn(&pod::PodState) -> bool| {
        let workers = snapshot.pods.iter().filter(|pod| pod.role != Role::Head && !snapshot.is_stuck(pod));
        reconcile_kit::count(workers.filter(|pod| counts(&pod.state)).count())
    };
    status.desired_worker_replicas = sum(GroupSize::desired_pods);
    status.min_worker_replicas = sum(GroupSize::min_pods);
    status.max_worker_replicas = sum(GroupSize::max_pods);
    status.available_worker_replicas = workers(|state| state.phase == pod::Phase::Running);
    status.ready_worker_replicas = workers(pod::PodState::is_ready);
}

/// Sets what follows from the pods, and gives the readiness of the whole cluster.
fn set_pod_conditions(
    spec: &ClusterSpec,
    phase: Phase,
    spared: usize,
    snapshot: &Snapshot<'_>,
    status: &mut ClusterStatus,
) -> Readiness {
    let members = snapshot.pods.iter().map(|pod| Member {
        name: &pod.meta.name,
        role: &pod.role,
        state: &pod.state,
        terminating: pod.meta.is_terminating(),
    });
    let members: Vec<_> = members.collect();
    let (head, workers) = (ready::head(&members), Needs::desired(spec).workers(&members));
    let mut editor = Editor::new(&mut status.conditions, snapshot.meta.generation, snapshot.now);
    set(&mut editor, cluster::HEAD_POD_READY, &head, "HeadPodRunningAndReady");
    set(&mut editor, cluster::WORKERS_READY, &workers, "AllWorkersReady");
    set_suspension(phase, &mut editor);
    let readiness = match phase {
        Phase::Active => ready::both(head, workers),
        Phase::Suspending => {
            let names = summarise(snapshot.pods.iter().map(|pod| &*pod.meta.name));
            let mut message = format!("waiting for {names} to go");
            if let Some(stuck) = snapshot.pods.iter().find(|pod| snapshot.is_stuck(pod)) {
                message += &format!("; {}", pod::describe_stuck(&stuck.meta.name, &stuck.state.node));
            }
            Err(Cause::new("Suspending", message))
        }
        Phase::Suspended => Err(Cause::new("Suspended", "set spec.suspend to false to resume")),
    };
    let provisioned = readiness.is_ok() || phase != Phase::Suspended && snapshot.holds(cluster::PROVISIONED);
    let reason = if provisioned { "AllPodRunningAndReadyFirstTime" } else { "RayClusterPodsProvisioning" };
    editor.set(cluster::PROVISIONED, provisioned, reason, "");

    // Otherwise the state keeps its value: Kueue reads `ready` as "still active" too.
    let present = snapshot.pods.iter().filter(|pod| !snapshot.is_stuck(pod)).count();
    let exact = usize::try_from(spec.desired_workers()).is_ok_and(|workers| present == workers + 1 + spared);
    if readiness.is_ok() && exact {
        status.state = cluster::STATE_READY.into();
    }
    readiness
}

fn set_suspension(phase: Phase, editor: &mut Editor<'_>) {
    editor.set(cluster::SUSPENDING, phase == Phase::Suspending, cluster::SUSPENDING, "");
    editor.set(cluster::SUSPENDED, phase == Phase::Suspended, cluster::SUSPENDED, "");
}

fn set(editor: &mut Editor<'_>, kind: &str, readiness: &Readiness, ready: &str) {
    let (reason, message) = readiness.as_ref().map_or_else(Cause::parts, |_| (ready, ""));
    editor.set(kind, readiness.is_ok(), reason, message);
}

fn add_resources(blueprint: &Blueprint<'_>, status: &mut ClusterStatus) {
    let totals = totals::of_cluster(&blueprint.cluster, GroupSize::desired_pods);
    let sum = |counts: fn(&str) -> bool| {
        Some(
            totals
                .iter()
                .filter(|(name, _)| counts(name))
                .map(|(_, amount)| *amount)
                .fold(Amount::default(), Amount::plus)
                .into(),
        )
    };
    status.desired_cpu = sum(|name| name == "cpu");
    status.desired_memory = sum(|name| name == "memory");
    status.desired_gpu = sum(is_gpu);
    status.desired_tpu = sum(|name| name == "google.com/tpu");
}

fn locate_head(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, status: &mut ClusterStatus) {
    status.head = HeadInfo::default();
    status.endpoints.clear();
    if let Some(pod) = snapshot.head() {
        (status.head.pod_name, status.head.pod_ip) = (pod.meta.name.to_string(), pod.state.ip.to_string());
    }
    let service = snapshot.named::<HeadService>(&blueprint.head_service_name());
    let Some(service) = service.filter(|service| service.meta.is_controlled_by(snapshot.meta)) else { return };
    let spec = service.spec.unpack();
    let address = if spec.cluster_ip == HEADLESS { &status.head.pod_ip } else { &spec.cluster_ip };
    (status.head.service_ip, status.head.service_name) = (address.clone(), service.meta.name.to_string());
    for port in &spec.ports {
        let target = match port.node_port.map(IntOrString::Int).or(port.target_port.clone()) {
            Some(IntOrString::Int(number)) => number.to_string(),
            Some(IntOrString::String(name)) => name,
            None => port.port.to_string(),
        };
        status.endpoints.extend(port.name.clone().map(|name| (name, target)));
    }
}

pub(crate) fn finalize_status(
    settings: &Settings,
    cluster: &Object<Cluster>,
    mut status: ClusterStatus,
    failures: &[Failure],
    now: Timestamp,
) -> Option<ClusterStatus> {
    let stored = cluster.status.unpack();
    let failure = failures.first().map(|failure| (failure.reasons.condition, failure.message.as_str()));
    let mut editor = Editor::new(&mut status.conditions, cluster.meta.generation, now);
    editor.flag(REPLICA_FAILURE, failure);
    status.reason = failure.map(|(_, message)| conditions::valid_message(message)).unwrap_or_default();
    if let Some((reason, message)) = failure {
        editor.set(cluster::READY, false, reason, message);
        if status.state == cluster::STATE_READY {
            status.state.clone_from(&stored.state);
        }
    }
    conditions::keep_times(&mut status.conditions, &stored.conditions);
    if !settings.gates.conditions {
        if let Some(error) = conditions::holding(&status.conditions, INVALID_SPEC) {
            status.reason.clone_from(&error.message);
        }
        status.conditions.clear();
    }
    if status.state != stored.state {
        status.state_transition_times.insert(status.state.clone(), conditions::time(now));
    }
    (status != stored).then(|| ClusterStatus { last_update_time: Some(conditions::time(now)), ..status })
}

/// Whether a cluster that was on its way up still is, with nothing lost or edited, and no trouble come or gone.
pub(crate) fn status_can_be_deferred(stored: &ClusterStatus, status: &ClusterStatus) -> bool {
    const PARTS: [&str; 2] = [cluster::HEAD_POD_READY, cluster::WORKERS_READY];
    let is_troubled = |status: &ClusterStatus| {
        let found =
            PARTS.into_iter().chain([cluster::READY]).filter_map(|kind| conditions::find(&status.conditions, kind));
        found
            .filter(|found| found.status != "True")
            .any(|found| Severity::of_reason(&found.reason) == Severity::Trouble)
    };
    let mut kinds = stored.conditions.iter().chain(&status.conditions).map(|condition| condition.type_.as_str());
    let is_steady = kinds.all(|kind| match [stored, status].map(|one| conditions::holds(&one.conditions, kind)) {
        [false, true] => PARTS.contains(&kind),
        [before, after] => before == after,
    });
    let is_unready = conditions::find(&status.conditions, cluster::READY).is_some_and(|ready| ready.status != "True");
    let goes_on = [0, status.observed_generation].contains(&stored.observed_generation)
        && status.state == stored.state
        && status.ready_worker_replicas >= stored.ready_worker_replicas;
    is_unready && is_steady && goes_on && !is_troubled(stored) && !is_troubled(status)
}
