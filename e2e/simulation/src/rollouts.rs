//! What must hold of the way that revisions grow and fail, judged from the stored objects alone.
//!
//! - A revision that has failed, been undone or not been promoted does not grow.
//! - A healthy revision does not fail.
//! - No cluster is deleted to make room for one that then does not fit.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::Timestamp;
use reconcile_kit::Uid;
use reconcile_kit::conditions::after;

use crate::api::{Api, Change};
use crate::bounds::Judge;
use crate::object::{Kind, Object};
use crate::user::{self, PROMOTE, RETRY, REVISION};
use crate::{images, queue};

/// A quota's refusal is this old at most, as a refused create is tried again by then.
const REFUSAL_SECONDS: i64 = 20;

#[derive(Default)]
pub struct RolloutJudge {
    failed: BTreeSet<Uid>,
    undone: BTreeSet<Uid>,
    promoted: BTreeSet<Uid>,
    /// The ReplicaSet that last had each revision number.
    numbers: BTreeMap<String, Uid>,
    /// Whether a pod has crashed, or a watch has lagged for about as long as the deadline.
    pub may_blame_a_healthy_revision: bool,
    /// When a node was last cordoned, or the quota lowered.
    pub room_lost_at: Timestamp,
    /// Since when the controllers could not have known of that, when they last deleted a cluster to make room.
    room_judged_at: Timestamp,
}

fn last_good<'a>(api: &'a Api, fleet: &Object) -> Option<&'a Rc<Object>> {
    api.named(Kind::Set, fleet.status.value()["rollout"]["lastGood"].as_str()?)
}

/// Whether the fleet has another revision to go back to.
pub fn has_fallback(api: &Api, image: &str) -> bool {
    last_good(api, &user::fleet(api)).is_some_and(|good| good.image() != image)
}

/// The ReplicaSet that the status records as failed, and the reason.
fn failure<'a>(api: &'a Api, fleet: &'a Object) -> Option<(&'a Rc<Object>, &'a str)> {
    let failure = &fleet.status.value()["rollout"]["failure"];
    Some((api.named(Kind::Set, failure["replicaSet"].as_str()?)?, failure["reason"].as_str()?))
}

/// The ReplicaSet that has missed its progress deadline.
fn timed_out<'a>(api: &'a Api, fleet: &Object) -> Option<&'a Rc<Object>> {
    if !fleet.status.text.contains(r#""reason":"ProgressDeadlineExceeded""#) {
        return None;
    }
    api.named(Kind::Set, fleet.status.value()["progressingReplicaSet"].as_str()?)
}

/// `victim` has just been shrunk to make room.
fn gives_no_quota_away(api: &Api, victim: &Object, known_at: Timestamp) -> Result<(), String> {
    let incoming = victim.made_room_for().and_then(|it| api.named(Kind::Set, it.split('/').next()?));
    match incoming.and_then(|set| queue::job_ahead_of(api, set, after(known_at, -REFUSAL_SECONDS))) {
        Some(job) => {
            Err(format!("a cluster of {} was deleted while {} was ahead in the queue", victim.name(), job.name()))
        }
        None => Ok(()),
    }
}

impl RolloutJudge {
    /// Called after each change, whoever made it.
    pub fn note(&mut self, api: &Api, change: &Change) {
        let object = &change.after;
        if object.kind == Kind::Set
            && let Some(number) = object.meta.annotations.get(REVISION)
        {
            self.numbers.insert(number.clone(), object.meta.uid.clone());
        }
        if object.kind != Kind::Fleet {
            return;
        }
        let Some(before) = &change.before else {
            // A fleet that is created again has lost its status.
            self.failed.clear();
            self.undone.clear();
            return;
        };
        if failure(api, before).is_none()
            && let Some((set, _)) = failure(api, object)
            && set.image() == object.image()
        {
            self.failed.insert(set.meta.uid.clone());
        }
        if object.meta.annotations.get(RETRY) != before.meta.annotations.get(RETRY) {
            self.failed.clear();
        }
        let promotion = object.meta.annotations.get(PROMOTE);
        if promotion != before.meta.annotations.get(PROMOTE) {
            self.promoted.extend(promotion.and_then(|number| self.numbers.get(number)).cloned());
        }
        if before.image() == object.image() {
            return;
        }
        let is_undo = last_good(api, object).is_some_and(|good| good.image() == object.image());
        for set in api.all(Kind::Set) {
            if set.image() == object.image() {
                self.failed.remove(&set.meta.uid);
                self.undone.remove(&set.meta.uid);
            } else if is_undo && set.image() == before.image() {
                self.undone.insert(set.meta.uid.clone());
            }
        }
    }

    /// Called for each change that a controller makes.
    pub fn check(&mut self, api: &Api, change: &Change, known: &Judge) -> Result<(), String> {
        let (before, object) = (change.before.as_deref(), &*change.after);
        match (object.kind, before) {
            (Kind::Fleet, Some(before)) => self.reported(api, before, object),
            (Kind::Set, _) => {
                if change.makes_room() {
                    self.room_judged_at = after(known.known_at, -REFUSAL_SECONDS);
                    gives_no_quota_away(api, object, known.known_at)?;
                }
                self.resized(api, before, object, &known.specs)
            }
            _ => Ok(()),
        }
    }

    /// `specs` are the versions of the fleet that the controller may have acted on.
    fn resized(&self, api: &Api, before: Option<&Object>, set: &Object, specs: &[Rc<Object>]) -> Result<(), String> {
        let (fleet, uid) = (user::fleet(api), &set.meta.uid);
        // Calling a drain off starts nothing, and a cluster that was given up in vain may come back.
        let draining = set.status.value()["rollout"]["restorableReplicas"].as_u64().unwrap_or(0) as usize;
        let is_restored = fleet.status.value()["restored"]["replicaSet"] == set.name();
        let grows = set.replicas() > before.map_or(0, Object::replicas) + draining;
        if !grows || is_restored || !has_fallback(api, set.image()) {
            return Ok(());
        }
        let is_wanted = specs.iter().any(|fleet| fleet.image() == set.image());
        let canaries = fleet.spec.value()["rollout"]["canaryReplicas"].as_u64().unwrap_or(u64::MAX);
        let rejection = if self.failed.contains(uid) {
            "failed"
        } else if self.undone.contains(uid) && !is_wanted {
            "undone"
        } else if set.replicas() as u64 > canaries && !self.promoted.contains(uid) {
            "unpromoted"
        } else {
            return Ok(());
        };
        Err(format!("a rejected revision grew: the {rejection} {} to {}", set.name(), set.replicas()))
    }

    fn reported(&self, api: &Api, before: &Object, fleet: &Object) -> Result<(), String> {
        let blamed = match (failure(api, before), failure(api, fleet)) {
            (None, Some((set, "NoCapacity"))) if self.room_lost_at < self.room_judged_at => {
                return Err(format!("a cluster was deleted in vain, for {}", set.name()));
            }
            (_, Some((_, "NoCapacity"))) => None,
            (None, Some((set, _))) => Some(set),
            _ if timed_out(api, before).is_none() => timed_out(api, fleet),
            _ => None,
        };
        let Some(set) = blamed.filter(|set| images::HEALTHY.contains(&set.image())) else { return Ok(()) };
        // Until one revision has been good, nothing shows that a template can fit.
        if self.may_blame_a_healthy_revision || last_good(api, fleet).is_none() {
            return Ok(());
        }
        Err(format!("a healthy revision failed: {}", set.name()))
    }
}

/// A fleet that is paused or invalid has the size that its spec asks for, once it has had the time.
pub fn check_size(api: &Api) -> Result<(), String> {
    let fleet = user::fleet(api);
    let is_held_back = fleet.spec.value()["paused"] == true || fleet.image() == images::INVALID;
    let sets: Vec<_> = api.children(Kind::Set, &fleet).collect();
    if !is_held_back || sets.is_empty() {
        return Ok(());
    }
    let (replicas, rolling) = (fleet.replicas(), &fleet.spec.value()["strategy"]["rollingUpdate"]);
    let bound = |field: &str| rolling[field].as_u64().unwrap_or(0) as usize;
    let makes_room = sets.iter().any(|set| set.made_room_for().is_some());
    let fewest = replicas.saturating_sub(bound("maxUnavailable") + usize::from(makes_room));
    let most = if replicas == 0 { 0 } else { replicas + bound("maxSurge") };
    let size: usize = sets.iter().map(|set| set.replicas()).sum();
    if (fewest..=most).contains(&size) {
        return Ok(());
    }
    Err(format!("replicas is not obeyed: it is {replicas}, and the fleet keeps {size} clusters"))
}
