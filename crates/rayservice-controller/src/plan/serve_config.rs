//! Gives a cluster its Serve config.
//!
//! `serveConfigV2` is for the newest cluster, and in a rollback for the active one. Any other keeps the applications that it has, and
//! gets its recorded config back if its head loses them.

use jiff::Timestamp;
use ray_api::service::{NEVER_SERVED, RECORDED_SERVE_CONFIG};
use ray_kit::dashboard::Dashboard;
use ray_kit::serve::{self, Likeness, Listing};
use reconcile_kit::{Action, Cached, Call, Event, Step};
use serde_json::{Value, json};

use super::draft::{Draft, newest};
use super::edits::{self, ANNOTATE_CLUSTER};
use super::snapshot::Snapshot;
use crate::model::Cluster;

const RETRY_SECONDS: i64 = 5;
const RETRY_REJECTED_SECONDS: i64 = 60;

/// A cluster whose dashboard has answered.
pub(super) struct Ray<'a> {
    pub(super) cluster: &'a Cached<Cluster>,
    pub(super) dashboard: &'a Dashboard,
    pub(super) listing: &'a Listing,
    /// When the listing was asked for.
    pub(super) asked_at: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    /// The listing describes the config.
    Delivered,
    OnItsWay,
    /// Ray will never take it, for this reason.
    Rejected(String),
    Failed(String),
}

/// The least that shows Ray to have a config.
#[derive(PartialEq, Eq)]
enum Proof {
    /// A listing of the very same applications.
    Listing,
    /// That Ray has accepted it, and has since listed nothing that contradicts it.
    AcceptedPut,
}

/// How the last PUT of a config has ended.
enum Put {
    Unanswered,
    Accepted { at: Timestamp },
    Rejected(String),
    Failed(String),
}

pub(super) fn deliver(ray: &Ray<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Delivery {
    let Some(config) = config_in_spec(ray.cluster, snapshot, draft) else {
        return preserve_running_config(ray, snapshot, draft);
    };
    let recorded = ray.cluster.serve_config();
    // A listing shows only the applications, so it cannot vouch for an edit of anything else.
    let is_edited = recorded.as_ref().is_some_and(|recorded| recorded != config);
    let proof = if is_edited { Proof::AcceptedPut } else { Proof::Listing };
    let delivery = send(config.clone(), proof, ray, snapshot, draft);
    if matches!(delivery, Delivery::Rejected(_)) {
        preserve_running_config(ray, snapshot, draft);
    }

    // A cluster that the strategy None has left behind is not written to.
    let may_record = recorded.is_none() || is_edited && edits::left_behind(snapshot, draft).is_none();
    if delivery == Delivery::Delivered
        && ray.listing.check_running().is_ok()
        && (may_record || ray.cluster.has_never_served)
    {
        let annotations = json!({RECORDED_SERVE_CONFIG: config.to_string(), NEVER_SERVED: null});
        let patch = Action::merge(ray.cluster, json!({"metadata": {"annotations": annotations}}));
        draft.plan.push(Step::new(ANNOTATE_CLUSTER, [patch]).scoped("serve config"));
    }
    delivery
}

/// `serveConfigV2`, if it is for this cluster.
fn config_in_spec<'a>(cluster: &Cached<Cluster>, snapshot: &'a Snapshot<'_>, draft: &Draft<'_>) -> Option<&'a Value> {
    let (checked, name) = (snapshot.checked.as_ref().ok()?, &*cluster.meta.name);
    let is_for_it = if draft.is_rolling_back() {
        draft.status.active.name == name && snapshot.can_update_in_place(cluster)
    } else {
        // While an edit is under way, the cluster that it calls for may have no name yet.
        let is_newest = newest(&draft.status) == name && newest(snapshot.stored) == name;
        is_newest && (!draft.has_new_edit() || snapshot.can_update_in_place(cluster))
    };
    if is_for_it { Some(&checked.serve_config) } else { None }
}

fn preserve_running_config(ray: &Ray<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Delivery {
    match ray.listing.config().or_else(|| ray.cluster.serve_config()) {
        Some(config) => send(config, Proof::Listing, ray, snapshot, draft),
        None => Delivery::Delivered,
    }
}

/// Sends a config with the cluster's stored capacity, unless Ray has it. Sending one again restarts no replica.
fn send(mut config: Value, proof: Proof, ray: &Ray<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Delivery {
    let (name, stored) = (&*ray.cluster.meta.name, snapshot.stored);
    let own = [&stored.active, &stored.pending].into_iter().find(|status| status.name == name);
    let capacity = own.and_then(|status| status.target_capacity);
    if let Some(capacity) = capacity {
        config["target_capacity"] = capacity.into();
    } else if snapshot.incremental_options().is_some() {
        // It would start at its full size.
        return Delivery::OnItsWay;
    }
    let (likeness, call) = (ray.listing.likeness(&config), ray.dashboard.put_applications(&config));
    let put = last_put(&call, draft);
    // Until another config has arrived or timed out, neither a listing nor a PUT settles what Ray will have. A rejection
    // stands, as that other config is then the last good one.
    if draft.context.calls.has_rival_in_flight(&call) && !matches!(put, Put::Rejected(_)) {
        return Delivery::OnItsWay;
    }
    if matches!(put, Put::Accepted { .. }) {
        let note = format!("RayCluster {name} has taken its Serve config");
        draft.plan.notices.push(Event::normal("UpdatedServeApplications", note));
    }
    if likeness == Likeness::Same && proof == Proof::Listing {
        return Delivery::Delivered;
    }
    let (delivery, retry_seconds) = match put {
        Put::Unanswered => (Delivery::OnItsWay, 0),
        Put::Accepted { at } if ray.asked_at <= at => return Delivery::OnItsWay,
        Put::Accepted { .. } if likeness != Likeness::Different => return Delivery::Delivered,
        Put::Accepted { .. } => {
            (Delivery::Failed("Ray no longer shows the Serve config, so that is sent again".into()), RETRY_SECONDS)
        }
        Put::Rejected(why) => {
            report_failure(name, &why, capacity, draft);
            (Delivery::Rejected(why), RETRY_REJECTED_SECONDS)
        }
        Put::Failed(why) => {
            report_failure(name, &why, capacity, draft);
            (Delivery::Failed(format!("the Serve config cannot be sent: {why}")), RETRY_SECONDS)
        }
    };
    draft.context.calls.send_every(&call, retry_seconds);
    delivery
}

fn last_put(call: &Call, draft: &mut Draft<'_>) -> Put {
    let Some(answer) = draft.context.calls.last_answer(call, i64::MAX) else { return Put::Unanswered };
    match answer.result.and_then(|response| serve::rejection(&response)) {
        Ok(None) => Put::Accepted { at: answer.ended_at },
        Ok(Some(why)) => Put::Rejected(why),
        Err(why) => Put::Failed(why),
    }
}

fn report_failure(cluster: &str, why: &str, capacity: Option<i32>, draft: &mut Draft<'_>) {
    let is_for_capacity = capacity.is_some() && newest(&draft.status) != cluster;
    let reason = if is_for_capacity { "FailedToUpdateTargetCapacity" } else { "FailedToUpdateServeApplications" };
    draft
        .plan
        .notices
        .push(Event::warning(reason, format!("RayCluster {cluster} has not taken its Serve config: {why}")));
}
