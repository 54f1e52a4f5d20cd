//! The story of a RayService, under rayservice-controller and raycluster-controller.

mod judge;
mod serve;
mod story;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::conditions::after;
use serde_json::json;

pub use self::story::tell;
use self::{judge::Judge, serve::Serve};
use crate::api::{Api, Change};
use crate::object::{Document, Kind};
use crate::process::Mutant;
use crate::story::Setting;

/// The RayService's name.
const NAME: &str = "llm";

/// All that a service meets beside Kubernetes' own parts.
#[derive(Default)]
pub struct Services {
    pub serve: Serve,
    judge: Judge,
    /// When the gateway's controller next looks at the Gateway and the route.
    gateway_due: Option<Timestamp>,
}

impl Services {
    pub fn new(setting: Setting) -> Self {
        let mut services = Self::default();
        services.serve.hides_loading = setting.mutant == Some(Mutant::Readiness);
        services
    }

    pub fn timer(&self) -> Option<Timestamp> {
        self.gateway_due
    }

    /// Reports that the Gateway and the route work as their specs now say.
    pub fn program_gateway(&mut self, api: &mut Api) {
        self.gateway_due = None;
        for object in api.all(Kind::Gateway).chain(api.all(Kind::Route)).cloned().collect::<Vec<_>>() {
            let holding = |it| json!({"type": it, "status": "True", "observedGeneration": object.meta.generation});
            let conditions = ["Accepted", "Programmed", "ResolvedRefs"].map(holding);
            let parent = json!({"parentRef": object.spec.value()["parentRefs"][0], "conditions": conditions});
            let status = if object.kind == Kind::Route { json!({"parents": [parent]}) } else { parent };
            api.update(&object, |object| object.status = Document::new(status));
        }
    }

    pub fn note(&mut self, api: &Api, by: &str, change: &Change, rng: &mut Rng) -> Result<(), String> {
        if matches!(change.after.kind, Kind::Gateway | Kind::Route) && by == judge::CONTROLLER {
            self.gateway_due.get_or_insert(after(api.now, rng.choice([0, 0, 2]).unwrap()));
        }
        self.serve.note(change, api.now);
        self.judge.check_change(api, by, change, &self.serve)
    }

    /// Ray's API has no preconditions, so a config from before a crash can undo a later one until the next poll.
    pub fn note_late_write(&mut self, head: &str) {
        self.judge.struck.extend(head.split_once("-head-").map(|(cluster, _)| cluster.into()));
    }

    pub fn check_serving(&self, api: &Api) -> Result<(), String> {
        self.judge.check_serving(api, &self.serve)
    }
}
