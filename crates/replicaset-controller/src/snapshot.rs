//! One ReplicaSet as a reconcile sees it, with each of its clusters assessed.

use jiff::Timestamp;
use ray_api::serving::{ServerDetails, Serving, ServingStatus};
use ray_api::validate;
use reconcile_kit::{Cache, Object, length};

use crate::assess::{Assessment, RepairSettings, ServerSettings, assess};
use crate::disruption::outgoing::OutgoingClusters;
use crate::model::{OwnedClusters, ReplicaSet};
use crate::scrape::{Scrapes, token_check_digest};
use crate::surge::{self, SurgeLimit};

pub(crate) struct Snapshot<'a> {
    pub(crate) set: &'a Object<ReplicaSet>,
    pub(crate) cache: &'a Cache,
    pub(crate) scrapes: &'a Scrapes,
    pub(crate) now: Timestamp,
    pub(crate) owned: OwnedClusters,
    /// Set while the rest of its fleet keeps it from creating all the clusters that it lacks.
    pub(crate) surge_limit: Option<SurgeLimit>,
    /// `spec.serving` or its default. None if it is invalid, and traffic then stays as it is.
    pub(crate) serving: Option<Serving>,
    /// The clusters that are neither draining nor deleted.
    pub(crate) active: Vec<Assessment>,
    pub(crate) draining: Vec<Assessment>,
    pub(crate) outgoing: OutgoingClusters,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(set: &'a Object<ReplicaSet>, cache: &'a Cache, scrapes: &'a Scrapes, now: Timestamp) -> Self {
        let spec = set.spec.as_ref().ok();
        let serving = spec.map(|spec| spec.serving.clone().unwrap_or_default());
        let serving = serving.filter(|serving| validate::serving(serving).is_ok());
        let server = serving.as_ref().and_then(|serving| server_settings(set, serving, scrapes));
        let revision_has_served = set.has_served();
        let replaces_first = set.replaces_first();
        let repair = spec.and_then(|spec| spec.repair);
        let repair = repair.map(|repair| RepairSettings { repair, revision_has_served, replaces_first });

        let owned = OwnedClusters::of(set, cache, now);
        let active = owned.active.iter().map(|it| assess(it, server.as_ref(), repair, now)).collect();
        // A draining cluster is never repaired.
        let draining = owned.draining.iter().map(|it| assess(it, server.as_ref(), None, now)).collect();
        let outgoing = OutgoingClusters::default();
        let mut snapshot =
            Self { set, cache, scrapes, now, owned, surge_limit: None, serving, active, draining, outgoing };
        snapshot.outgoing = OutgoingClusters::of(&snapshot);
        if snapshot.owned.count() < snapshot.wanted() {
            snapshot.surge_limit = surge::limit(set, snapshot.wanted(), cache, now);
        }
        snapshot
    }

    /// `replicas`, and one more for each outgoing cluster that may have its replacement beside it.
    pub(crate) fn wanted(&self) -> usize {
        let replicas = length(self.set.spec.as_ref().map_or(0, |spec| spec.replicas()));
        replicas + self.outgoing.record.outgoing.len().min(length(self.set.replacement_limits.max_surge))
    }

    /// What to store in `status.serving`.
    pub(crate) fn serving_status(&self) -> ServingStatus {
        let Some(serving) = &self.serving else { return self.set.status.serving.clone() };
        let mut status = ServingStatus { port: serving.metrics_port, ..ServingStatus::default() };
        for assessed in self.active.iter().chain(&self.draining) {
            if let Some(record) = &assessed.server.record {
                status.engines.insert(assessed.cluster.uid().into(), record.clone());
            }
            if assessed.server.details != ServerDetails::default() {
                status.details.insert(assessed.cluster.uid().into(), assessed.server.details.clone());
            }
        }
        status
    }
}

fn server_settings<'a>(set: &'a ReplicaSet, serving: &Serving, scrapes: &'a Scrapes) -> Option<ServerSettings<'a>> {
    let (port, stored) = (serving.metrics_port?, &set.status.serving);
    let port_changed = stored.port != Some(port) && set.status.observed_generation > 0;
    let token_check = serving.token_check.as_ref().map(token_check_digest);
    Some(ServerSettings { port, stall_seconds: serving.stall_seconds, token_check, stored, port_changed, scrapes })
}
