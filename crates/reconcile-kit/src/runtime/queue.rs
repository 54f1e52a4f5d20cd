//! The objects that need a reconcile: each at most once, and never two reconciles at a time. They wait in two lines,
//! one of them for urgent changes, and each line is first come first served.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::Uid;
use crate::conditions::after;

/// A deferred status waits this long for each that is waiting. While many objects start at once, the API server's time
/// then goes to their pods, and a later status often overtakes it.
const DEFERRAL_PER_OBJECT: SignedDuration = SignedDuration::from_millis(500);
const LONGEST_DEFERRAL: SignedDuration = SignedDuration::from_secs(120);
/// A reconcile looks at every child, so one for each change to a child would cost the square of their number.
/// Reconciles therefore begin this far apart for each child, and deal with many changes at once.
const SPACING_PER_CHILD: SignedDuration = SignedDuration::from_millis(2);
const LONGEST_SPACING: SignedDuration = SignedDuration::from_secs(1);
/// An object that waits for its cache is looked at again after this long, and stays urgent for a wait no longer than that.
pub(super) const RECHECK_SECONDS: i64 = 1;

#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<(Uid, Timestamp)>,
    urgent_order: VecDeque<(Uid, Timestamp)>,
    /// The two lines take turns, so that a storm of urgent changes starves nothing.
    last_was_urgent: bool,
    wanted: HashSet<Uid>,
    /// Those that have had an urgent change, until their reconciles have dealt with it.
    urgent: HashSet<Uid>,
    running: HashSet<Uid>,
    timers: BTreeSet<(Timestamp, Uid)>,
    timer_of: HashMap<Uid, Timestamp>,
    /// The earliest time of an object's next reconcile.
    not_before: HashMap<Uid, Timestamp>,
    /// Those that are wanted, and wait for that time instead of in a line.
    spaced_out: BTreeSet<(Timestamp, Uid)>,
    /// The objects with a deferred status to write, and when it is due.
    deferred: HashMap<Uid, Timestamp>,
}

impl Queue {
    pub(super) fn add(&mut self, uid: Uid, now: Timestamp) {
        if self.wanted.insert(uid.clone()) && !self.running.contains(&uid) {
            self.join_line(uid, now);
        }
    }

    /// The same, in the urgent line. An object that waits in the other line moves over.
    pub(super) fn add_urgent(&mut self, uid: Uid, now: Timestamp) {
        let is_newly_urgent = self.urgent.insert(uid.clone());
        if is_newly_urgent
            && self.wanted.contains(&uid)
            && let Some(position) = self.order.iter().position(|(other, _)| *other == uid)
        {
            self.urgent_order.extend(self.order.remove(position));
        }
        self.add(uid, now);
    }

    fn join_line(&mut self, uid: Uid, now: Timestamp) {
        let line = if self.urgent.contains(&uid) { &mut self.urgent_order } else { &mut self.order };
        line.push_back((uid, now));
    }

    fn leave_line(&mut self) -> Option<(Uid, Timestamp)> {
        let take_urgent = !self.urgent_order.is_empty() && (self.order.is_empty() || !self.last_was_urgent);
        self.last_was_urgent = take_urgent;
        if take_urgent { self.urgent_order.pop_front() } else { self.order.pop_front() }
    }

    /// The next object, and since when it has waited. It counts as running until [`Self::finish`].
    pub(super) fn take(&mut self, now: Timestamp) -> Option<(Uid, Timestamp)> {
        while let Some((_, uid)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_timer(&uid, None);
            self.add(uid, now);
        }
        // The clock may have been set back.
        let is_ahead = |until: Timestamp| now < until && until.duration_since(now) <= LONGEST_SPACING;
        while let Some((_, uid)) = self.spaced_out.first().filter(|(until, _)| !is_ahead(*until)).cloned() {
            self.spaced_out.pop_first();
            self.join_line(uid, now);
        }
        loop {
            let (uid, since) = self.leave_line()?;
            if let Some(until) = self.not_before.remove(&uid).filter(|until| is_ahead(*until)) {
                self.spaced_out.insert((until, uid));
                continue;
            }
            self.wanted.remove(&uid);
            self.running.insert(uid.clone());
            return Some((uid, since));
        }
    }

    /// Spaces the next reconcile from one that began at `started`.
    pub(super) fn space_out(&mut self, uid: &Uid, children: usize, started: Timestamp) {
        let spacing = SPACING_PER_CHILD.saturating_mul(crate::count(children)).min(LONGEST_SPACING);
        self.not_before.extend(started.checked_add(spacing).ok().map(|until| (uid.clone(), until)));
    }

    pub(super) fn finish(&mut self, uid: Uid, wake: Option<Timestamp>, now: Timestamp) {
        self.running.remove(&uid);
        self.set_timer(&uid, wake);
        // A reconcile that has waited for the cache, met a conflict or left its status to the next is not the end of it.
        let runs_again_soon = wake.is_some_and(|wake| wake <= after(now, RECHECK_SECONDS));
        if self.wanted.contains(&uid) {
            self.join_line(uid, now);
        } else if !runs_again_soon {
            self.urgent.remove(&uid);
        }
    }

    /// Until when a deferred status waits. None once it is due.
    pub(super) fn defer_status(&mut self, uid: &Uid, now: Timestamp) -> Option<Timestamp> {
        let wait = DEFERRAL_PER_OBJECT.saturating_mul(crate::count(self.deferred.len() + 1)).min(LONGEST_DEFERRAL);
        let due = *self.deferred.entry(uid.clone()).or_insert(now.checked_add(wait).unwrap_or(now));
        (now < due && due.duration_since(now) <= LONGEST_DEFERRAL).then_some(due)
    }

    pub(super) fn cancel_deferral(&mut self, uid: &Uid) {
        self.deferred.remove(uid);
    }

    /// Drops all that concerns an object that is gone. A standby takes nothing, so nothing else would.
    pub(super) fn forget(&mut self, uid: &Uid) {
        if self.running.contains(uid) {
            // What its reconcile leaves behind is dropped by the next.
            self.wanted.insert(uid.clone());
            return;
        }
        if self.wanted.remove(uid) {
            self.order.retain(|(other, _)| other != uid);
            self.urgent_order.retain(|(other, _)| other != uid);
            self.spaced_out.retain(|(_, other)| other != uid);
        }
        self.urgent.remove(uid);
        self.deferred.remove(uid);
        self.not_before.remove(uid);
        self.set_timer(uid, None);
    }

    /// The same for all the objects that `keep` rejects.
    pub(super) fn retain(&mut self, keep: impl Fn(&Uid) -> bool) {
        self.wanted.retain(&keep);
        self.wanted.extend(self.running.iter().filter(|uid| !keep(uid)).cloned());
        self.urgent.retain(&keep);
        self.order.retain(|(uid, _)| keep(uid));
        self.urgent_order.retain(|(uid, _)| keep(uid));
        self.spaced_out.retain(|(_, uid)| keep(uid));
        self.deferred.retain(|uid, _| keep(uid));
        self.not_before.retain(|uid, _| keep(uid));
        self.timer_of.retain(|uid, _| keep(uid));
        self.timers.retain(|(_, uid)| keep(uid));
    }

    fn set_timer(&mut self, uid: &Uid, wake: Option<Timestamp>) {
        if let Some(former) = self.timer_of.remove(uid) {
            self.timers.remove(&(former, uid.clone()));
        }
        if let Some(wake) = wake {
            self.timer_of.insert(uid.clone(), wake);
            self.timers.insert((wake, uid.clone()));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().into_iter().chain(self.spaced_out.first()).map(|(time, _)| *time).min()
    }

    pub(super) fn waiting(&self) -> usize {
        self.order.len() + self.urgent_order.len()
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    /// The objects that are being spaced out, or have only a deferred status left to write.
    pub(super) fn delayed(&self) -> usize {
        let deferred = self.deferred.keys().filter(|uid| !self.wanted.contains(*uid) && !self.running.contains(*uid));
        self.spaced_out.len() + deferred.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conditions::after;

    #[test]
    fn the_timer_of_an_object_that_a_list_lacks_is_dropped() {
        let (mut queue, start) = (Queue::default(), Timestamp::UNIX_EPOCH);
        for (uid, second) in [("gone", 1), ("listed", 2)] {
            queue.finish(uid.into(), Some(after(start, second)), start);
        }
        queue.retain(|uid| &**uid == "listed");
        assert_eq!((queue.next_timer(), queue.timer_of.len()), (Some(after(start, 2)), 1));
    }

    #[test]
    fn urgent_objects_overtake_the_others_but_take_turns_with_them() {
        let (mut queue, now) = (Queue::default(), Timestamp::UNIX_EPOCH);
        queue.add("running".into(), now);
        queue.take(now).unwrap();
        for uid in ["a", "b", "c", "moved"] {
            queue.add(uid.into(), now);
        }
        for uid in ["moved", "gone", "new", "moved", "running"] {
            queue.add_urgent(uid.into(), now);
        }
        queue.forget(&"gone".into());
        queue.finish("running".into(), None, now);
        let taken: Vec<_> = std::iter::from_fn(|| queue.take(now)).map(|(uid, _)| uid.to_string()).collect();
        assert_eq!(taken, ["moved", "a", "new", "b", "running", "c"]);
        queue.finish("moved".into(), Some(now), now);
        queue.finish("new".into(), Some(after(now, 60)), now);
        assert!(queue.urgent.contains("moved") && !queue.urgent.contains("new"), "urgency ends with the work");
    }

    #[test]
    fn a_large_object_is_spaced_out_between_reconciles_and_holds_up_no_other() {
        let (mut queue, at) = (Queue::default(), |millis| Timestamp::from_millisecond(millis).unwrap());
        let (large, small): (Uid, Uid) = ("large".into(), "small".into());
        for (children, spacing) in [(100, 200), (10_000, 1000)] {
            queue.space_out(&large, children, at(0));
            [&large, &small, &large].into_iter().for_each(|uid| queue.add(uid.clone(), at(1)));
            assert_eq!([queue.take(at(1)), queue.take(at(spacing - 1))], [Some((small.clone(), at(1))), None]);
            queue.add(large.clone(), at(2));
            assert_eq!((queue.delayed(), queue.next_timer()), (1, Some(at(spacing))));
            assert_eq!([queue.take(at(spacing)), queue.take(at(spacing))], [Some((large.clone(), at(spacing))), None]);
            [&large, &small].into_iter().for_each(|uid| queue.finish(uid.clone(), None, at(spacing)));
        }
        queue.space_out(&large, 100, at(0));
        queue.add(large, at(0));
        assert!(queue.take(at(0)).is_none() && queue.take(at(-60_000)).is_some(), "the clock was set back");
    }

    #[test]
    fn a_deferred_status_waits_longer_the_more_there_are_but_never_over_two_minutes() {
        let (mut queue, start) = (Queue::default(), Timestamp::UNIX_EPOCH);
        let uids: Vec<Uid> = (0..1000).map(|number| number.to_string().into()).collect();
        let waits: Vec<_> = uids.iter().map(|uid| queue.defer_status(uid, start).unwrap().as_millisecond()).collect();
        assert_eq!([waits[0], waits[9], waits[999]], [500, 5000, 120_000]);
        assert_eq!(queue.defer_status(&uids[9], after(start, 1)), Some(after(start, 5)));
        assert_eq!(queue.defer_status(&uids[9], after(start, 5)), None);
        assert_eq!(queue.defer_status(&uids[0], after(start, -3600)), None, "the clock was set back");

        queue.retain(|uid| uid.len() == 1);
        queue.cancel_deferral(&uids[1]);
        assert_eq!((queue.delayed(), queue.defer_status(&uids[1], start)), (9, Some(after(start, 5))));
    }
}
