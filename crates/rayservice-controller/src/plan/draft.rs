//! A plan in the making.

use jiff::Timestamp;
use ray_api::service::{CLUSTER_SPEC_CHANGED, ROLLBACK_IN_PROGRESS, RayServiceStatus, ServingCluster};
use reconcile_kit::conditions::{Editor, holds};
use reconcile_kit::{Answer, Call, Context, Object, Plan};

use crate::model::RayService;

const POLL_SECONDS: i64 = 2;
/// An older answer is not acted on. This covers one call that hangs.
const ANSWER_SECONDS: i64 = 15;

pub(super) struct Draft<'a> {
    pub(super) plan: Plan<RayServiceStatus>,
    /// The status to store.
    pub(super) status: RayServiceStatus,
    pub(super) context: &'a mut Context,
    /// What keeps the traffic from going where it should, for the conditions' messages.
    pub(super) traffic_wait: Option<String>,
    generation: i64,
}

impl<'a> Draft<'a> {
    pub(super) fn new(service: &Object<RayService>, context: &'a mut Context) -> Self {
        let (status, generation) = (service.status.clone(), service.meta.generation);
        Self { plan: Plan::default(), status, context, traffic_wait: None, generation }
    }

    pub(super) fn conditions(&mut self) -> Editor<'_> {
        Editor::new(&mut self.status.conditions, self.generation, self.context.now)
    }

    /// Keeps making a call. None until it has a recent answer.
    pub(super) fn poll(&mut self, call: &Call) -> Option<Answer> {
        self.context.calls.send_every(call, POLL_SECONDS);
        self.context.calls.last_answer(call, ANSWER_SECONDS)
    }

    /// Whether it is that time yet. If not, the service is planned again then.
    pub(super) fn has_come(&mut self, time: Timestamp) -> bool {
        if self.context.now < time {
            self.plan.wake_at(time);
        }
        time <= self.context.now
    }

    /// Whether the spec has an edit that has not reached the clusters.
    pub(super) fn has_new_edit(&self) -> bool {
        self.status.observed_generation != self.generation
    }

    /// From here on, the newest cluster counts as standing for the spec.
    pub(super) fn observe_generation(&mut self) {
        self.status.observed_generation = self.generation;
    }

    pub(super) fn is_rolling_back(&self) -> bool {
        holds(&self.status.conditions, ROLLBACK_IN_PROGRESS)
    }

    pub(super) fn roll_back(&mut self, message: &str) {
        self.conditions().set(ROLLBACK_IN_PROGRESS, true, CLUSTER_SPEC_CHANGED, message);
    }

    pub(super) fn end_rollback(&mut self) {
        self.conditions().flag(ROLLBACK_IN_PROGRESS, None);
    }

    /// Clears the pending cluster's status and gives it. That ends any rollback.
    pub(super) fn drop_pending(&mut self) -> ServingCluster {
        self.end_rollback();
        std::mem::take(&mut self.status.pending)
    }
}

/// The name of the pending cluster, or else of the active one.
pub(super) fn newest(status: &RayServiceStatus) -> &str {
    if status.pending.name.is_empty() { &status.active.name } else { &status.pending.name }
}
