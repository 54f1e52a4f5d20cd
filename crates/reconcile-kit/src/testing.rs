//! Runs a planner on hand-made objects, for table tests.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::runtime::Error;
use crate::{Action, Cache, Cached, Call, Change, Context, Controller, NewObject, Patch, Plan, Projection, Query};
use crate::{Meta, RawObject, Response, Watch};

/// A controller and a cache to fill by hand. All objects are in the namespace `ns`.
pub struct Bench<C> {
    /// The controller.
    pub controller: C,
    /// Its cache.
    pub cache: Cache,
    /// The time that plans are told.
    pub now: Timestamp,
    /// What they are told of earlier reconciles.
    pub has_acted: bool,
    /// How a plan's lookups are answered.
    pub answers: Box<Answers>,
}

/// Gives the items that a query finds, or None if it is forbidden.
pub type Answers = dyn Fn(&Query) -> Option<Vec<Value>>;

impl<C: Controller> Bench<C> {
    /// An empty cache, at 1000 s after the epoch.
    pub fn new(controller: C) -> Self {
        let watches = std::iter::once(Watch::of::<C::Primary>()).chain(controller.watches()).collect();
        let answers = Box::new(|_: &Query| Some(Vec::new()));
        Self { controller, cache: Cache::new(watches, &[]), now: at(1000), has_acted: false, answers }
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

    /// Makes an optional watch empty, as when the controller is not allowed it.
    pub fn forbid<T: Projection>(&mut self) {
        let Some(informer) = self.cache.informer_of(T::SOURCE, "ns") else { return };
        for change in [Change::ListBegun, Change::ListEnded, Change::Absent] {
            self.cache.apply(informer, change);
        }
    }

    /// Removes an object, if there is one of this name.
    pub fn remove<T: Projection>(&mut self, name: &str) {
        let mut raw = RawObject::default();
        raw.metadata.uid = self.cache.named::<T>("ns", name).map(|held| held.meta.uid.clone()).unwrap_or_default();
        if let Some(informer) = self.cache.informer_of(T::SOURCE, "ns") {
            self.cache.apply(informer, Change::Removed(raw));
        }
    }

    /// The plan for the object of this name, with its status as it would be written if nothing failed.
    pub fn plan(&self, name: &str) -> Option<Plan<C::Status>> {
        self.plan_with_calls(name, |_| None)
    }

    /// The same, once `answer` has been given each call that the plan makes. None leaves a call in flight.
    pub fn plan_with_calls(
        &self,
        name: &str,
        mut answer: impl FnMut(&Call) -> Option<Result<Response, String>>,
    ) -> Option<Plan<C::Status>> {
        let object: &Cached<C::Primary> = self.cache.named("ns", name)?;
        let mut context = Context { now: self.now, has_acted: self.has_acted, ..Context::default() };
        let mut plan = loop {
            context.names.begin_reconcile(&object.meta);
            context.calls.begin_plan(self.now);
            let plan = self.controller.plan(object, &self.cache, &mut context);
            context.calls.end_plan();
            let (due, calls) = (context.lookups.take_due(self.now), context.calls.take_due(self.now));
            if due.is_empty() && calls.is_empty() {
                break plan;
            }
            for call in calls {
                if let Some(result) = answer(&call) {
                    context.calls.end(&call, result, self.now);
                }
            }
            for query in due {
                let forbidden = Error { code: 403, reason: String::new(), message: String::new() };
                let answer = (self.answers)(&query).map(|items| json!({"items": items}).to_string().into_bytes());
                context.lookups.store(query, answer.ok_or(forbidden), self.now);
            }
        };
        plan.status = plan.status.and_then(|status| self.controller.finalize_status(object, status, &[], self.now));
        Some(plan)
    }

    /// Whether a change to the `T` with the UID `changed` is urgent for the object of this name.
    pub fn is_urgent<T: Projection>(&self, name: &str, changed: &str) -> Option<bool> {
        let object = self.cache.named::<C::Primary>("ns", name)?;
        let changed = match self.cache.get::<T>(changed) {
            Some(changed) => changed.meta.clone(),
            None => Meta { uid: changed.into(), ..object.meta.clone() },
        };
        Some(self.controller.is_urgent(object, T::SOURCE, &changed, &self.cache))
    }

    /// Whether the status of such a plan may wait. None if it has none.
    pub fn status_can_be_deferred(&self, name: &str, plan: &Plan<C::Status>) -> Option<bool> {
        Some(self.controller.status_can_be_deferred(self.cache.named("ns", name)?, plan.status.as_ref()?))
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

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// The objects of a kind that the plan creates.
pub fn created<'a, Status>(plan: &'a Plan<Status>, kind: &str) -> Vec<&'a NewObject> {
    let new = plan.actions().filter_map(|action| match action {
        Action::Create(new) | Action::Ensure(new) => Some(new),
        _ => None,
    });
    new.filter(|new| new.source.kind.name == kind).collect()
}

/// The patch that the plan applies to the object of this name, or null.
pub fn patch_of<Status>(plan: &Plan<Status>, name: &str) -> Value {
    let patch = plan.actions().find_map(|action| match action {
        Action::Patch(target, Patch::Merge(patch)) if *target.meta.name == *name => Some(patch.clone()),
        Action::Patch(target, Patch::Json(operations)) if *target.meta.name == *name => Some(json!(operations)),
        _ => None,
    });
    patch.unwrap_or_default()
}

/// The status and reason of a condition in any status, as "True Reason". Empty if there is none.
pub fn condition(status: &Value, kind: &str) -> String {
    let found = status["conditions"].as_array().into_iter().flatten().find(|condition| condition["type"] == kind);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    found.map(|found| format!("{} {}", text(&found["status"]), text(&found["reason"]))).unwrap_or_default()
}
