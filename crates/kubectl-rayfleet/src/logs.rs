//! The log of the pod that is the cause of a fleet's trouble.

use std::io::Write;

use anyhow::{Context, Result, bail};
use ray_api::RayClusterFleet;
use ray_api::pod::Role;
use ray_api::ready::{Severity, TERMINATING};

use crate::api::{Api, name, revision};
use crate::arguments::LogOptions;
use crate::objects::{Objects, Pod, ReplicaSet, describe_failure};
use crate::output::{Output, plain};
use crate::why_unready::{self, DRAINING};

pub(crate) async fn run(api: &Api, fleet: &str, options: &LogOptions, out: &Output) -> Result<()> {
    if out.json {
        bail!("a log is text; leave out -o json");
    }
    let fleet = api.fleet(fleet).await?;
    let objects = Objects::of(&fleet, api).await?;
    let ranked = ranked_pods(&objects);
    let chosen = match &options.pod {
        Some(wanted) => Some(named(&ranked, wanted)?),
        None => ranked.first(),
    };
    let is_no_trouble = chosen.is_none_or(|chosen| chosen.trouble != Trouble::Failing);
    if options.pod.is_none()
        && is_no_trouble
        && let Some(set) = objects.replica_sets.iter().find(|set| explains_more(set, &fleet, options, &ranked))
    {
        show_kept_message(set, out);
        return Ok(());
    }
    let Some(Ranked { pod, trouble, .. }) = chosen else {
        bail!("the fleet has no pod; `kubectl rayfleet status {}` says why", name(&fleet.metadata));
    };
    let container = options.container.clone().unwrap_or_else(|| container_to_show(pod, *trouble));
    let has_log = pod.status.has_run_a_container();
    let (pod, state) = (name(&pod.metadata), pod.state());
    if let Err(cause) = &state.readiness {
        if state.node.is_empty() {
            bail!("pod {pod} has no node, and so no log: {}", plain(&cause.message));
        }
        if !has_log {
            bail!(
                "pod {pod} has started no container, and so has no log: {}: {}",
                plain(&cause.reason),
                plain(&cause.message)
            );
        }
    }
    eprintln!("container {} of pod {pod} on node {}:", plain(&container), state.node);
    if state.crashes > 0 && state.exit.as_ref().is_some_and(|exit| exit.container == container) && !options.previous {
        eprintln!("it has restarted, and --previous shows the run before");
    }
    let mut stdout = std::io::stdout();
    let write = |bytes: &[u8]| stdout.write_all(bytes).and_then(|()| stdout.flush());
    api.stream_log(pod, &container, options, write).await.with_context(|| format!("cannot read the log of pod {pod}"))
}

/// How a pod's cluster fares. The worst sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trouble {
    Failing,
    Starting,
    None,
    Leaving,
}

struct Ranked<'a> {
    pod: &'a Pod,
    cluster: &'a str,
    trouble: Trouble,
}

/// The likeliest cause comes first. With nothing wrong, that is a head of the newest revision.
fn ranked_pods(objects: &Objects) -> Vec<Ranked<'_>> {
    let mut ranked = Vec::new();
    for set in &objects.replica_sets {
        for cluster in objects.clusters_of(set) {
            let has_crashed = objects.pods_of(cluster).any(|pod| pod.state().crashes > 0);
            let trouble = match why_unready::of_cluster(objects, set, cluster) {
                None => Trouble::None,
                Some(cause) if [TERMINATING, DRAINING].contains(&cause.reason.as_str()) => Trouble::Leaving,
                Some(cause) if has_crashed || Severity::of(&cause) == Severity::Trouble => Trouble::Failing,
                Some(_) => Trouble::Starting,
            };
            let mut pods: Vec<_> = objects.pods_of(cluster).collect();
            pods.sort_by_cached_key(|pod| rank_in_cluster(pod, trouble));
            ranked.extend(pods.into_iter().map(|pod| Ranked { pod, cluster: name(&cluster.metadata), trouble }));
        }
    }
    ranked.sort_by_key(|ranked| ranked.trouble);
    ranked
}

/// Workers stop when their head does, so a worker comes first only if it has crashed more often, or fails alone.
fn rank_in_cluster(pod: &Pod, trouble: Trouble) -> impl Ord + use<> {
    let state = pod.state();
    let is_failing = trouble == Trouble::Failing;
    let crashes = if is_failing { state.crashes } else { 0 };
    let is_at_fault = is_failing && state.readiness.as_ref().is_err_and(|cause| !cause.is_routine());
    std::cmp::Reverse((crashes, is_at_fault, pod.role() == Role::Head))
}

/// A cluster's name stands for its first pod.
fn named<'a>(ranked: &'a [Ranked<'a>], wanted: &str) -> Result<&'a Ranked<'a>> {
    let wanted = wanted.strip_prefix("pod/").unwrap_or(wanted);
    let found = ranked.iter().find(|ranked| name(&ranked.pod.metadata) == wanted || ranked.cluster == wanted);
    found.with_context(|| format!("the fleet has no pod or cluster {wanted:?}; `kubectl rayfleet status` lists them"))
}

fn container_to_show(pod: &Pod, trouble: Trouble) -> String {
    if trouble == Trouble::Failing
        && let Some(exit) = pod.state().exit
    {
        return exit.container;
    }
    pod.status.running_init_container().or(pod.spec.ray_container()).unwrap_or_default().into()
}

/// Whether what a revision has kept of a deleted pod is what the user is after.
fn explains_more(set: &ReplicaSet, fleet: &RayClusterFleet, options: &LogOptions, pods: &[Ranked<'_>]) -> bool {
    let Some(failure) = set.recent_failure(fleet) else { return false };
    let is_deleted =
        pods.iter().all(|ranked| ranked.trouble == Trouble::Leaving || name(&ranked.pod.metadata) != failure.pod);
    is_deleted && !options.follow && (set.has_failed(fleet) || options.previous)
}

fn show_kept_message(set: &ReplicaSet, out: &Output) {
    let Some(failure) = &set.status.last_failure else { return };
    eprintln!("revision {} has kept this: {}", revision(&set.metadata), describe_failure(failure));
    eprintln!("for the log of a running pod, add --pod or --follow");
    for line in failure.exit.message.lines() {
        out.line(&plain(line));
    }
}
