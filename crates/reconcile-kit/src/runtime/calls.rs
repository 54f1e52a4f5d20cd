//! Hands out the calls that plans have asked for, and takes in their answers.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Runtime;
use crate::{Call, Calls, Controller, Meta, Response, Uid};

/// A call that is to be sent now.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// The namespace of its pod, and of its token's Secret.
    pub namespace: String,
    /// The call.
    pub call: Call,
    object: Uid,
}

/// They are kept apart from an object's other state, as an answer can arrive during a reconcile.
#[derive(Default)]
pub(super) struct AllCalls {
    pub(super) by_object: HashMap<Uid, Calls>,
    outgoing: Vec<Outgoing>,
}

impl AllCalls {
    /// Lets out the calls that the object's last plan wants sent.
    pub(super) fn release(&mut self, object: &Meta, now: Timestamp) {
        let Some(calls) = self.by_object.get_mut(&object.uid) else { return };
        for call in calls.take_due(now) {
            self.outgoing.push(Outgoing { namespace: object.namespace.to_string(), call, object: object.uid.clone() });
        }
    }
}

impl<C: Controller> Runtime<C> {
    /// The calls to send. [`Self::end_call`] must follow for each.
    pub fn take_calls(&self) -> Vec<Outgoing> {
        std::mem::take(&mut self.calls.borrow_mut().outgoing)
    }

    /// Stores how a call has ended, and has its object planned again.
    pub fn end_call(&self, outgoing: &Outgoing, result: Result<Response, String>, now: Timestamp) {
        if let Some(calls) = self.calls.borrow_mut().by_object.get_mut(&outgoing.object) {
            calls.end(&outgoing.call, result, now);
            self.wake(outgoing.object.clone(), now);
        }
    }

    /// Gives up all calls in flight, and has their objects planned again.
    pub(crate) fn forget_calls(&self, now: Timestamp) {
        self.calls.take().by_object.into_keys().for_each(|object| self.wake(object, now));
    }
}
