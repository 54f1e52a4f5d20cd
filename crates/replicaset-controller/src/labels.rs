//! Keeps the serving labels on the pods of the clusters that serve, and off all others.

use ray_api::pod::Role;
use ray_api::{StringMap, keys};
use reconcile_kit::{Action, Held, Reasons, Step};
use serde_json::{Map, Value, json};

use crate::census::Census;
use crate::observed::{Originals, Pod};

/// `serves` says it of each member by its position, or gives None to leave that one as it is.
pub(crate) fn step(labels: &StringMap, census: &Census, serves: impl Fn(usize) -> Option<bool>) -> Step {
    let members = census.members.iter().enumerate().filter_map(|(at, member)| Some((member, serves(at)?)));
    // With `serving` removed, these would get their template's labels back, and traffic, just as they go.
    let going = census.draining.iter().flat_map(|member| &member.pods).chain(&census.doomed_heads);
    let going = going.filter(|pod| labels.keys().any(|key| pod.label(key).is_some()));
    let mut pods: Vec<_> = members
        .flat_map(|(member, serves)| member.pods.iter().map(move |pod| (pod, serves && !pod.meta.is_terminating())))
        .chain(going.map(|pod| (pod, false)))
        .filter_map(|(pod, serves)| Some((serves, pod.role != Role::Head, patch(labels, pod, serves)?)))
        .collect();
    // Taking traffic away is the more urgent.
    pods.sort_by_key(|(serves, is_worker, _)| (*serves, *is_worker));
    Step::new(Reasons::new("", "FailedToLabel"), pods.into_iter().map(|(.., patch)| patch))
}

/// Whether a Service that selects on `labels` selects this pod.
pub(crate) fn are_on(labels: &StringMap, pod: &Pod) -> bool {
    labels.iter().all(|(key, value)| pod.label(key) == Some(value))
}

fn patch(labels: &StringMap, pod: &Held<Pod>, serves: bool) -> Option<Action> {
    let (mut changes, mut originals) = (Map::new(), Originals::new());
    for key in labels.keys().chain(pod.originals.keys()) {
        let original = pod.originals.get(key).map_or(pod.label(key), Option::as_deref);
        let wanted = match labels.get(key) {
            // A worker gets only what its template gave it.
            Some(value) => (serves && (pod.role == Role::Head || original.is_some())).then_some(value.as_str()),
            None => original,
        };
        if wanted != pod.label(key) {
            changes.insert(key.clone(), json!(wanted));
        }
        if wanted != original {
            originals.insert(key.clone(), original.map(Into::into));
        }
    }
    if changes.is_empty() && originals == pod.originals {
        return None;
    }
    let note = if originals.is_empty() { Value::Null } else { json!(originals).to_string().into() };
    Some(Action::merge(pod, json!({"metadata": {"labels": changes, "annotations": {keys::ORIGINAL_LABELS: note}}})))
}
