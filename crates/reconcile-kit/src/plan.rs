//! What a reconcile has decided, as data.

use jiff::Timestamp;

use crate::{Action, Cached, NewObject, Projection, Target};

/// The most children of one sort that a plan should create. The rest follow in later reconciles, so a huge `replicas`
/// costs no memory.
pub const MAX_CREATES: usize = 256;

/// How the outcome of [`Plan::release`] is named.
pub const RELEASE: Reasons = Reasons::new("Released", "FailedRelease");

/// The decisions of one reconcile.
#[derive(Debug)]
pub struct Plan<Status> {
    /// What to do, in order.
    pub steps: Vec<Step>,
    /// The status, before any failure of the steps is known. None leaves it alone.
    pub status: Option<Status>,
    /// Events that go with that status. They are recorded only if it is written, and so are not repeated.
    pub events: Vec<Event>,
    /// Events about something that lasts, and that the status does not record. Each is recorded when a plan first has
    /// it.
    pub notices: Vec<Event>,
    /// When to plan again if nothing happens.
    pub wake: Option<Timestamp>,
    /// How many children it looked at. The more, the longer the next reconcile waits to gather their changes.
    pub children: usize,
    /// Whether steps have been held back by [`Plan::once_stored`]. The status is then never deferred.
    pub waits_for_status: bool,
}

impl<Status> Default for Plan<Status> {
    fn default() -> Self {
        let (steps, events, notices) = Default::default();
        Self { steps, status: None, events, notices, wake: None, children: 0, waits_for_status: false }
    }
}

impl<Status> Plan<Status> {
    /// Adds a step, unless it is empty.
    pub fn push(&mut self, step: Step) {
        if !step.actions.is_empty() {
            self.steps.push(step);
        }
    }

    /// Acts on a decision only if the stored status records it, so that a crash cannot leave the effect without the
    /// record. Otherwise this plan only stores the decision, and the write of the status brings the reconcile that
    /// acts.
    pub fn once_stored<T>(&mut self, is_stored: bool, act: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if !is_stored {
            self.waits_for_status = true;
            return None;
        }
        Some(act(self))
    }

    /// Adopts orphans, after a fresh read of their new owner. Gives whether there are any: the plan should then end,
    /// as it cannot know how many children it has.
    pub fn adopt(&mut self, orphans: impl IntoIterator<Item = Target>) -> bool {
        let step = Step::new(Reasons::new("Adopted", "FailedAdopt"), orphans.into_iter().map(Action::Adopt));
        let any = !step.actions.is_empty();
        if any {
            self.steps.extend([Step::confirm_owner(), step]);
        }
        any
    }

    /// Lets go of children that the selector no longer matches. If a webhook would take any of the `selected` labels
    /// off their `replacement` too, they are kept instead: replacing them would never end.
    pub fn release<T: Projection>(&mut self, children: &[Cached<T>], replacement: NewObject, selected: Vec<String>) {
        self.push(Step::new(RELEASE, [Action::Rehearse(replacement, selected)]).scoped("rehearsal").required());
        self.push(Step::new(RELEASE, children.iter().map(|child| Action::release(child))));
    }

    /// Plans again at `time`, or sooner if that has been asked for.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    /// The actions of all steps.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.steps.iter().flat_map(|step| &step.actions)
    }
}

/// How a step's outcome is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reasons {
    /// The reason of the event for success, or empty for no event.
    pub done: &'static str,
    /// The reason of the event for failure.
    pub failed: &'static str,
    /// The reason of the condition for failure.
    pub condition: &'static str,
}

impl Reasons {
    /// For a step whose failure has one name.
    pub const fn new(done: &'static str, failed: &'static str) -> Self {
        Self { done, failed, condition: failed }
    }
}

/// Actions that may run concurrently, and that back off and are reported together.
///
/// A read or a create that fails ends the step. A patch or a delete that is refused does not hold back the others.
#[derive(Clone, Debug)]
pub struct Step {
    /// How its outcome is named.
    pub reasons: Reasons,
    /// Tells it from other steps of the plan that have the same reasons.
    pub scope: String,
    /// What to do.
    pub actions: Vec<Action>,
    /// Why, for the event.
    pub cause: String,
    /// The event for success, in place of a list of what was done.
    pub event: Option<Event>,
    /// Whether its failure holds back all later steps.
    pub required: bool,
}

impl Step {
    /// A step whose failure holds back nothing else.
    pub fn new(reasons: Reasons, actions: impl IntoIterator<Item = Action>) -> Self {
        let actions = actions.into_iter().collect();
        Self { reasons, scope: String::new(), actions, cause: String::new(), event: None, required: false }
    }

    /// See [`Action::ConfirmOwner`].
    pub fn confirm_owner() -> Self {
        Self::new(Reasons::new("", "FailedToRead"), [Action::ConfirmOwner]).required()
    }

    /// Makes its failure hold back all later steps.
    pub fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Lets it back off apart from steps with the same reasons.
    pub fn scoped(self, scope: impl Into<String>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Gives the event a cause.
    pub fn because(self, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..self }
    }

    /// Gives it its own event for success.
    pub fn announced(self, event: Event) -> Self {
        Self { event: Some(event), ..self }
    }
}

/// A step that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The step's reasons.
    pub reasons: Reasons,
    /// The step's scope.
    pub scope: String,
    /// What could not be done, and the API server's own message.
    pub message: String,
}

/// An event on the object being reconciled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// Whether someone should look.
    pub warning: bool,
    /// What happened, as one word.
    pub reason: &'static str,
    /// What happened, for people.
    pub note: String,
    /// Whether it says only that children were created, as they do themselves. A flood of these is thinned out.
    pub routine: bool,
}

impl Event {
    /// An ordinary event.
    pub fn normal(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: false, reason, note: note.into(), routine: false }
    }

    /// A warning.
    pub fn warning(reason: &'static str, note: impl Into<String>) -> Self {
        Self { warning: true, reason, note: note.into(), routine: false }
    }
}

/// A length as the API counts.
pub fn count(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}

/// A count from the API as a length. A negative one is none.
pub fn length(count: i32) -> usize {
    usize::try_from(count).unwrap_or(0)
}

/// Lists a few names and counts the rest: `a, b, c, d, e and 2 more`.
pub fn summarise<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let listed = names.by_ref().take(5).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}
