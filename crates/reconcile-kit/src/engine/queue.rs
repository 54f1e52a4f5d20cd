//! The objects that need a pass: first come first served, each at most once, and never two passes at a time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use jiff::Timestamp;

use crate::Uid;

#[derive(Default)]
pub(super) struct Queue {
    order: VecDeque<(Uid, Timestamp)>,
    wanted: HashSet<Uid>,
    running: HashSet<Uid>,
    timers: BTreeSet<(Timestamp, Uid)>,
    timer_of: HashMap<Uid, Timestamp>,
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
        let (uid, since) = self.order.pop_front()?;
        self.wanted.remove(&uid);
        self.running.insert(uid.clone());
        Some((uid, since))
    }

    pub(super) fn finish(&mut self, uid: Uid, wake: Option<Timestamp>, now: Timestamp) {
        self.running.remove(&uid);
        self.set_timer(&uid, wake);
        if self.wanted.contains(&uid) {
            self.order.push_back((uid, now));
        }
    }

    pub(super) fn retain_timers(&mut self, keep: impl Fn(&Uid) -> bool) {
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
        self.timers.first().map(|(time, _)| *time)
    }

    pub(super) fn waiting(&self) -> usize {
        self.order.len()
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }
}
