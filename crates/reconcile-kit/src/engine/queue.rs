//! The objects that need a pass: first come first served, each at most once, and never two passes at a time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use crate::Uid;

/// An interim status waits this long for each that is waiting. While many objects start at once, the API server's time
/// then goes to their pods, and a later status often overtakes it.
const HOLD_FOR_EACH: SignedDuration = SignedDuration::from_millis(500);
const LONGEST_HOLD: SignedDuration = SignedDuration::from_secs(120);
/// A pass looks at every child, so one for each change to a child would cost the square of their number. Passes therefore
/// begin this far apart for each child, and deal with many changes at once.
const REST_FOR_EACH: SignedDuration = SignedDuration::from_millis(2);
const LONGEST_REST: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<(Uid, Timestamp)>,
    wanted: HashSet<Uid>,
    running: HashSet<Uid>,
    timers: BTreeSet<(Timestamp, Uid)>,
    timer_of: HashMap<Uid, Timestamp>,
    /// The earliest time of an object's next pass.
    rest_of: HashMap<Uid, Timestamp>,
    /// Those that are wanted, and wait for that time instead of in `order`.
    resting: BTreeSet<(Timestamp, Uid)>,
    /// The objects with an interim status to write, and when it is due.
    holding: HashMap<Uid, Timestamp>,
}

impl Queue {
    pub(super) fn add(&mut self, uid: Uid, now: Timestamp) {
        if self.wanted.insert(uid.clone()) && !self.running.contains(&uid) {
            self.order.push_back((uid, now));
        }
    }

    /// The next object, and since when it has waited. It counts as running until [`Self::finish`].
    pub(super) fn take(&mut self, now: Timestamp) -> Option<(Uid, Timestamp)> {
        while let Some((_, uid)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_timer(&uid, None);
            self.add(uid, now);
        }
        // The clock may have been set back.
        let is_ahead = |until: Timestamp| now < until && until.duration_since(now) <= LONGEST_REST;
        while let Some((_, uid)) = self.resting.first().filter(|(until, _)| !is_ahead(*until)).cloned() {
            self.resting.pop_first();
            self.order.push_back((uid, now));
        }
        loop {
            let (uid, since) = self.order.pop_front()?;
            if let Some(until) = self.rest_of.remove(&uid).filter(|until| is_ahead(*until)) {
                self.resting.insert((until, uid));
                continue;
            }
            self.wanted.remove(&uid);
            self.running.insert(uid.clone());
            return Some((uid, since));
        }
    }

    /// Spaces the next pass from one that began at `started`.
    pub(super) fn rest(&mut self, uid: &Uid, children: usize, started: Timestamp) {
        let rest = REST_FOR_EACH.saturating_mul(crate::count(children)).min(LONGEST_REST);
        self.rest_of.extend(started.checked_add(rest).ok().map(|until| (uid.clone(), until)));
    }

    pub(super) fn finish(&mut self, uid: Uid, wake: Option<Timestamp>, now: Timestamp) {
        self.running.remove(&uid);
        self.set_timer(&uid, wake);
        if self.wanted.contains(&uid) {
            self.order.push_back((uid, now));
        }
    }

    /// Until when an interim status waits. None once it is due.
    pub(super) fn hold(&mut self, uid: &Uid, now: Timestamp) -> Option<Timestamp> {
        let wait = HOLD_FOR_EACH.saturating_mul(crate::count(self.holding.len() + 1)).min(LONGEST_HOLD);
        let due = *self.holding.entry(uid.clone()).or_insert(now.checked_add(wait).unwrap_or(now));
        (now < due && due.duration_since(now) <= LONGEST_HOLD).then_some(due)
    }

    pub(super) fn release(&mut self, uid: &Uid) {
        self.holding.remove(uid);
    }

    pub(super) fn retain_timers(&mut self, keep: impl Fn(&Uid) -> bool) {
        self.holding.retain(|uid, _| keep(uid));
        self.rest_of.retain(|uid, _| keep(uid));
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
        self.timers.first().into_iter().chain(self.resting.first()).map(|(time, _)| *time).min()
    }

    pub(super) fn waiting(&self) -> usize {
        self.order.len()
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    /// The objects that rest before a pass, or have only an interim status left to write.
    pub(super) fn held(&self) -> usize {
        let holding = self.holding.keys().filter(|uid| !self.wanted.contains(*uid) && !self.running.contains(*uid));
        self.resting.len() + holding.count()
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
        queue.retain_timers(|uid| &**uid == "listed");
        assert_eq!((queue.next_timer(), queue.timer_of.len()), (Some(after(start, 2)), 1));
    }

    #[test]
    fn a_large_object_rests_between_passes_and_holds_up_no_other() {
        let (mut queue, at) = (Queue::default(), |millis| Timestamp::from_millisecond(millis).unwrap());
        let (large, small): (Uid, Uid) = ("large".into(), "small".into());
        for (children, rest) in [(100, 200), (10_000, 1000)] {
            queue.rest(&large, children, at(0));
            [&large, &small, &large].into_iter().for_each(|uid| queue.add(uid.clone(), at(1)));
            assert_eq!([queue.take(at(1)), queue.take(at(rest - 1))], [Some((small.clone(), at(1))), None]);
            queue.add(large.clone(), at(2));
            assert_eq!((queue.held(), queue.next_timer()), (1, Some(at(rest))));
            assert_eq!([queue.take(at(rest)), queue.take(at(rest))], [Some((large.clone(), at(rest))), None]);
            [&large, &small].into_iter().for_each(|uid| queue.finish(uid.clone(), None, at(rest)));
        }
        queue.rest(&large, 100, at(0));
        queue.add(large, at(0));
        assert!(queue.take(at(0)).is_none() && queue.take(at(-60_000)).is_some(), "the clock was set back");
    }

    #[test]
    fn an_interim_status_waits_longer_the_more_there_are_but_never_over_two_minutes() {
        let (mut queue, start) = (Queue::default(), Timestamp::UNIX_EPOCH);
        let uids: Vec<Uid> = (0..1000).map(|number| number.to_string().into()).collect();
        let waits: Vec<_> = uids.iter().map(|uid| queue.hold(uid, start).unwrap().as_millisecond()).collect();
        assert_eq!([waits[0], waits[9], waits[999]], [500, 5000, 120_000]);
        assert_eq!(queue.hold(&uids[9], after(start, 1)), Some(after(start, 5)));
        assert_eq!(queue.hold(&uids[9], after(start, 5)), None);
        assert_eq!(queue.hold(&uids[0], after(start, -3600)), None, "the clock was set back");

        queue.retain_timers(|uid| uid.len() == 1);
        queue.release(&uids[1]);
        assert_eq!((queue.held(), queue.hold(&uids[1], start)), (9, Some(after(start, 5))));
    }
}
