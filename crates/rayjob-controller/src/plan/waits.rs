//! What a job waits for, in the words for its `message`.

use k8s_openapi::api::core::v1::Event;
use ray_kit::cluster::starting;
use reconcile_kit::conditions::after;
use reconcile_kit::{Cached, Kind, Lookup, Query};

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::model::Cluster;

/// A Job that has no pod after this long has probably had it refused.
const POD_DUE_SECONDS: i64 = 3;
const LOOKUP_SECONDS: i64 = 10;

pub(super) const HEAD_IS_GONE: &str = "the head pod has gone, and the job with it";

pub(super) fn of_cluster(snapshot: &Snapshot<'_>, cluster: &Cached<Cluster>) -> String {
    let name = &cluster.meta.name;
    cluster.state.trouble(name, &snapshot.cluster_pods()).unwrap_or_else(|| starting(name))
}

pub(super) fn of_dashboard(why: &str) -> String {
    format!("Ray's dashboard cannot be asked: {why}")
}

pub(super) fn cluster_is_gone(snapshot: &Snapshot<'_>) -> String {
    format!("RayCluster {} has been deleted", snapshot.stored.ray_cluster_name)
}

/// Why a submitter's pod is not running, if that is known.
pub(super) fn of_submitter(snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) -> Option<String> {
    let submitter = snapshot.submitter?;
    if let Some(newest) = snapshot.submitter_pods().into_iter().max_by_key(|pod| pod.meta.created) {
        let cause = newest.trouble.as_ref()?;
        return Some(format!("the submitter's pod {}: {}: {}", newest.meta.name, cause.reason, cause.message));
    }
    if snapshot.now < after(submitter.meta.created, POD_DUE_SECONDS) {
        return None;
    }
    // A Job reports a refused pod only in an event.
    let fields = format!("involvedObject.uid={},reason=FailedCreate", submitter.meta.uid);
    let query = Query { kind: Kind::of::<Event>(), is_namespaced: true, fields, only_metadata: false };
    let Lookup::Found(events) = draft.context.lookups.list::<Event>(query, LOOKUP_SECONDS) else { return None };
    let first = events.into_iter().min_by_key(|event| event.metadata.creation_timestamp.clone())?;
    Some(format!("the submitter's pod is refused: {}", first.message?))
}
