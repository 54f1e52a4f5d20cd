//! Where a rollout goes next: on, to a canary, or back.

use jiff::Timestamp;
use ray_api::keys;
use ray_api::pod::Cause;
use ray_api::rollout::RolloutStatus;
use reconcile_kit::Plan;

use crate::capacity::{self, Move, Room};
use crate::failure;
use crate::observed::size;
use crate::replica_set::Stamp;
use crate::revisions::Revisions;
use crate::sizing::{Limit, Load, Sizing};

#[derive(Default)]
pub(crate) struct Course {
    /// For each ReplicaSet, and one more if the new one is yet to be created. None if nothing may be written.
    pub(crate) sizes: Option<Vec<Option<i32>>>,
    pub(crate) stamp: Stamp,
    pub(crate) room: Room,
    pub(crate) record: RolloutStatus,
    /// For the `AwaitingPromotion` condition.
    pub(crate) canary: Option<Cause>,
    /// For the `RolloutFailed` condition.
    pub(crate) failure: Option<Cause>,
}

impl Course {
    pub(crate) fn set<S>(revisions: &Revisions<'_>, now: Timestamp, plan: &mut Plan<S>) -> Self {
        let (fleet, sets) = (revisions.fleet, revisions.sets);
        // Neither a mistake in the template nor a rollback that is refused may keep GPUs from being freed.
        let frozen =
            revisions.spec.paused || revisions.flaw.is_some() || fleet.annotations.contains_key(keys::ROLLBACK_TO);
        let (new, good) = (revisions.new.unwrap_or(sets.len()), failure::last_good(revisions));
        let stable = good.filter(|good| *good != new);
        let mut failed = failure::standing(revisions).filter(|_| stable.is_some()).cloned();
        let limit = match &failed {
            Some(failure) => Some(failure.kept.map_or(Limit::RolledBack, Limit::Halted)),
            None => canaries(revisions).filter(|_| !frozen || revisions.new.is_some()).map(Limit::Canary),
        };
        let detour = stable.zip(limit);

        let mut sizing = Sizing { good, ..revisions.sizing() };
        let is_scaling = sizing.is_scaling();
        let is_idle = frozen && !revisions.spec.paused && !is_scaling && sizing.loads.iter().any(|load| load.size > 0);
        let only_scales = detour.is_none() && (frozen || is_scaling);
        sizing.loads.extend((revisions.new.is_none() && !only_scales).then(Load::default));
        let (goals, mut sizes) = match detour {
            Some((stable, limit)) => within_limit(&sizing, (new, stable), limit, frozen),
            None if only_scales => (sizing.all_to(new), sizing.scale()),
            None => (sizing.all_to(new), sizing.roll(new).into_iter().map(Some).collect()),
        };
        let has_arrived = sizes.iter().copied().eq(goals.iter().copied().map(Some));
        let is_canary = matches!(detour, Some((_, Limit::Canary(_))));
        let incoming = stable.filter(|_| failed.is_some()).unwrap_or(new);
        let step = Move { incoming, goals: &goals, sizes: &mut sizes, is_canary, frozen, is_scaling };
        let room = capacity::review(revisions, step, now, plan);

        // A failure is stored before it is acted on: once its clusters are gone, nothing else shows it.
        let mut is_news = false;
        if let Some(new) = revisions.new_set().filter(|_| stable.is_some() && !frozen)
            && fleet.status.rollout.failure.is_none()
            && let Some(cause) = room.failure.clone().or_else(|| failure::detect(revisions, now, plan))
        {
            (failed, is_news) = (Some(failure::record(revisions, new, &cause, new.status.available_replicas)), true);
        }
        Self {
            sizes: (!is_idle && !is_news).then_some(sizes),
            stamp: match () {
                () if only_scales || is_scaling && has_arrived => Stamp::Whole,
                () if is_scaling => Stamp::Ceiling,
                () => Stamp::None,
            },
            room,
            canary: awaiting(revisions, &goals).filter(|_| is_canary && !is_news),
            failure: failed.as_ref().zip(stable).map(|(failed, at)| failure::describe(revisions, failed, &sets[at])),
            record: RolloutStatus {
                last_good: good.map(|good| sets[good].meta.name.to_string()).unwrap_or_default(),
                failure: failed,
            },
        }
    }
}

/// The goals, and the next sizes on the way there.
fn within_limit(
    sizing: &Sizing,
    (new, stable): (usize, usize),
    limit: Limit,
    frozen: bool,
) -> (Vec<i32>, Vec<Option<i32>>) {
    let goals = sizing.goals((new, stable), limit, frozen);
    let failed = (!matches!(limit, Limit::Canary(_))).then_some(new);
    let sizes = sizing.towards(&goals, failed).into_iter().map(Some).collect();
    (goals, sizes)
}

/// The new clusters at which this rollout stops, if it does.
fn canaries(revisions: &Revisions<'_>) -> Option<i32> {
    let is_promoted = revisions.fleet.annotations.get(keys::PROMOTE) == Some(&revisions.revision().to_string());
    let has_old = revisions.old_sets().any(|old| size(old) > 0);
    // A scale to 0 leaves no old cluster, and is no promotion.
    let is_unproven = |most: &i32| has_old || revisions.new_set().is_none_or(|new| size(new) <= *most);
    revisions.spec.rollout?.canary_replicas.filter(|most| is_unproven(most) && !is_promoted)
}

fn awaiting(revisions: &Revisions<'_>, goals: &[i32]) -> Option<Cause> {
    let (new, goal) = (revisions.new_set()?, *goals.get(revisions.new?)?);
    let (revision, name) = (revisions.revision(), &revisions.fleet.meta.name);
    let (reason, state) = match goal {
        0 => {
            ("NoCanary", format!("revision {revision} has no canary, which needs a surge beside the last old cluster"))
        }
        _ => ("CanaryAvailable", format!("revision {revision} has {goal} of {} clusters", revisions.spec.replicas())),
    };
    let message = format!("{state}; run `kubectl rayfleet promote {name}` to go on, or `kubectl rayfleet undo {name}`");
    let is_up = size(new) == goal && new.status.available_replicas >= goal && !revisions.spec.paused;
    (is_up && revisions.spec.replicas() > 0).then(|| Cause::new(reason, message))
}
