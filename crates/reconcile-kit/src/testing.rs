//! Runs a planner on hand-made objects, for table tests.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Action, Cache, Context, Controller, Held, Plan, Projection, Watch};

/// A controller and a cache to fill by hand. All objects are in the namespace `ns`.
pub struct Bench<C> {
    /// The controller.
    pub controller: C,
    /// Its cache.
    pub cache: Cache,
    /// The time that plans are told.
    pub now: Timestamp,
}

impl<C: Controller> Bench<C> {
    /// An empty cache, at 1000 s after the epoch.
    pub fn new(controller: C) -> Self {
        let watches = std::iter::once(Watch::of::<C::Primary>()).chain(controller.watches()).collect();
        Self { controller, cache: Cache::new(watches, &[]), now: at(1000) }
    }

    /// Adds or replaces an object. Its UID is its name, and its generation 1, unless it says otherwise.
    pub fn put<T: Projection>(&mut self, mut object: Value) -> Result<(), serde_json::Error> {
        let metadata = &mut object["metadata"];
        for (field, default) in
            [("uid", metadata["name"].clone()), ("generation", json!(1)), ("namespace", json!("ns"))]
        {
            if metadata[field].is_null() {
                metadata[field] = default;
            }
        }
        self.cache.insert::<T>(serde_json::from_str(&object.to_string())?);
        Ok(())
    }

    /// The plan for the object of this name, with its status as it would be written if nothing failed.
    pub fn plan(&self, name: &str) -> Option<Plan<C::Status>> {
        let object: &Held<C::Primary> = self.cache.named("ns", name)?;
        let mut context = Context { now: self.now, ..Context::default() };
        context.names.begin_pass(&object.meta);
        let mut plan = self.controller.plan(object, &self.cache, &mut context);
        plan.status = plan.status.and_then(|status| self.controller.conclude(object, status, &[], self.now));
        Some(plan)
    }
}

/// A time in seconds after the epoch.
pub fn at(second: i64) -> Timestamp {
    crate::conditions::after(Timestamp::UNIX_EPOCH, second)
}

/// The `ownerReferences` of a child of the object with this UID.
pub fn owned_by(uid: &str) -> Value {
    json!([{"uid": uid, "controller": true}])
}

/// The names of the objects of a kind to which the plan does `verb`, such as "create" or "delete".
pub fn names<Status>(plan: &Plan<Status>, verb: &str, kind: &str) -> Vec<String> {
    let actions = plan.actions().filter(|action| action.verbs().0 == verb && !matches!(action, Action::Rehearse(..)));
    let subjects = actions.flat_map(Action::subjects).filter(|(source, _)| source.kind.name == kind);
    subjects.map(|(_, name)| name.into()).collect()
}
