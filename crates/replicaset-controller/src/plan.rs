//! Decides which clusters one ReplicaSet creates and deletes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use ray_api::conditions::INVALID_SPEC;
use ray_api::limits::Limits;
use ray_api::pod::Cause;
use ray_api::repair::Policy;
use ray_api::replica_set::{ReplicaSetSpec, ReplicaSetStatus, TERMINATION_STUCK};
use ray_api::{selector, validate};
use reconcile_kit::{Action, Cache, Context, MAX_CREATES, NewObject, Object, Plan, Projection, Reasons, Step};
use reconcile_kit::{conditions, length};
use serde_json::json;

use crate::census::{Census, Member, siblings};
use crate::observed::{Cluster, Pod, Set};
use crate::repair::Findings;
use crate::status::{self, Review};
use crate::{SetController, drain, engine, give_way, labels, start};

const SELECTOR_CHANGED: &str = "SelectorChanged";

pub(crate) fn plan(
    controller: &SetController,
    set: &Object<Set>,
    cache: &Cache,
    context: &mut Context,
) -> Plan<ReplicaSetStatus> {
    let (mut plan, now) = (Plan::default(), context.now);
    let mut census = Census::take(set, cache, now);
    plan.children = census.count();
    census.next_cutoff.into_iter().for_each(|cutoff| plan.wake_at(cutoff));
    plan.push(confirm_stuck(set, &census, cache));
    let spec = set.spec.as_ref().ok();
    // None if it is invalid. Traffic then stays as it is.
    let serving = spec.map(|spec| spec.serving.clone().unwrap_or_default()).filter(|it| validate::serving(it).is_ok());
    let engines = match &serving {
        Some(serving) => {
            engine::review(set, serving, &mut census, (&controller.readings.borrow(), now), &mut plan.events)
        }
        None => set.status.serving.clone(),
    };
    let repair = spec.and_then(|spec| spec.repair);
    let mut findings = repair.map(|repair| Findings::new(set, &mut census.members, &repair, now, &mut plan));
    let refusal = check(set, &census.members, controller.limits).err();

    // An old revision must be able to shrink, whatever its template is like.
    let may_shrink = refusal.as_ref().is_none_or(|refusal| refusal.message.starts_with("spec.template."));
    let acting = spec.filter(|_| may_shrink && !set.meta.is_terminating()).filter(|_| {
        let orphans = cache.orphans::<Cluster>(&set.meta.namespace);
        let orphans = orphans.iter().filter(|orphan| set.selects(orphan) && !orphan.meta.is_terminating());
        refusal.is_some() || !plan.adopt(orphans.map(|orphan| (&**orphan).into()))
    });
    let leaving = acting.map(|spec| surplus(set, spec, &census.members, now)).unwrap_or_default();
    if let Some(spec) = acting {
        let record = findings.as_ref().map_or(&set.status.repair, |findings| &findings.record);
        drain::retire(spec, (&census, &leaving), record, now, &mut plan);
    }
    let leaving = BTreeSet::from_iter(leaving);
    if let Some(serving) = serving.filter(|_| !set.meta.is_terminating()) {
        plan.push(labels::step(&serving.labels, &census, |at| {
            let member = &census.members[at];
            let stays = !leaving.contains(&at) && (refusal.is_some() || set.keeps(&member.cluster));
            // An adopted cluster may be serving, and is about to be asked.
            let is_unasked = stays && member.awaits_engine.is_some() && member.reading.is_none();
            (!is_unasked).then_some(stays && member.readiness.is_ok())
        }));
    }
    let staying = census.members.iter().enumerate().filter(|(at, _)| !leaving.contains(at));
    let staying: Vec<_> = staying.map(|(_, member)| member).collect();
    if let Some(spec) = acting.filter(|_| refusal.is_none()) {
        if let Some(findings) = findings.as_mut().filter(|_| repair.is_some_and(|it| it.policy == Policy::Replace)) {
            findings.replace(set, (&census.members, &leaving), cache, now, &mut plan);
        }
        give_way::plan(set, spec.give_way_seconds, &staying, cache, now, &mut plan);
        replenish(set, spec, &census, cache, context, &mut plan);
    }
    status::report(set, Review { census: &census, staying, findings, engines, refusal }, now, plan)
}

/// To a silent watch every terminating pod looks stuck in the end, so it is read afresh before its cluster stops counting.
fn confirm_stuck(set: &Object<Set>, census: &Census, cache: &Cache) -> Step {
    let known = conditions::holding(&set.status.conditions, TERMINATION_STUCK).map(|stuck| &stuck.message);
    let is_news = status::stuck(census).is_some_and(|stuck| Some(&stuck.message) != known);
    let reads = census.stuck.iter().filter(|_| is_news).map(|(name, _)| Pod::confirm(name, &set.meta, cache));
    Step::new(Reasons::new("", "FailedToRead"), reads).scoped("stuck").required()
}

fn check(set: &Object<Set>, members: &[Member], limits: Limits) -> Result<(), Cause> {
    let spec = set.spec.as_ref().map_err(|problem| Cause::new(INVALID_SPEC, problem))?;
    let checked = limits.replicas(spec.replicas()).and_then(|()| validate::replica_set(spec));
    let checked = checked.and_then(|()| if spec.replicas() > 0 { limits.template(&spec.template) } else { Ok(()) });
    checked.map_err(|invalid| Cause::new(INVALID_SPEC, invalid.to_string()))?;
    // Our CRD refuses a new selector, but another may be installed. Following it would strand every cluster.
    let was_refused = set.reason(INVALID_SPEC) == Some(SELECTOR_CHANGED);
    let was_edited = set.status.observed_generation != set.meta.generation && set.status.observed_generation > 0;
    let strands =
        spec.repair.is_none() && !members.is_empty() && !members.iter().any(|member| set.selects(&member.cluster));
    if strands && (was_refused || was_edited && !set.cannot_release()) {
        let message = "spec.selector: matches none of the clusters that this owns, and cannot be changed; restore it";
        return Err(Cause::new(SELECTOR_CHANGED, message));
    }
    Ok(())
}

/// The positions of the clusters to delete, the least valuable first.
fn surplus(set: &Set, spec: &ReplicaSetSpec, members: &[Member], now: jiff::Timestamp) -> Vec<usize> {
    let mut order: Vec<_> = (0..members.len()).filter(|&at| set.keeps(&members[at].cluster)).collect();
    let count = order.len().saturating_sub(length(spec.replicas()));
    if count == 0 {
        return Vec::new();
    }
    order.sort_by_cached_key(|&at| {
        let (member, cluster) = (&members[at], &members[at].cluster);
        let available = member.available_at(spec.min_ready_seconds).map(|time| time <= now);
        // One that has been up and is down is worth less than one on its way up.
        let has_fallen = available.is_none() && cluster.provisioned == Some(true);
        let worth =
            (!has_fallen, !member.gave_way(), start::lack(member).is_none(), member.requests().unwrap_or(i64::MAX));
        (available, cluster.on_hold, cluster.deletion_cost, worth, Reverse(cluster.meta.created))
    });
    order.truncate(count);
    order
}

/// Creates what is missing, and lets go of what the selector no longer matches.
fn replenish(
    set: &Object<Set>,
    spec: &ReplicaSetSpec,
    census: &Census,
    cache: &Cache,
    context: &mut Context,
    plan: &mut Plan<ReplicaSetStatus>,
) {
    let mut missing = length(spec.replicas()).saturating_sub(census.count());
    if let Some(room) = (missing > 0).then(|| room_in_fleet(set, cache, context.now)).flatten()
        && room.saturating_sub(census.count()) < missing
    {
        missing = room.saturating_sub(census.count());
        // The other ReplicaSets' pods do not wake this one.
        plan.wake_at(conditions::after(context.now, 1));
    }
    let strays = census.members.iter().map(|member| &member.cluster).filter(|cluster| !set.selects(cluster));
    let strays: Vec<_> = strays.cloned().collect();
    if missing == 0 && strays.is_empty() {
        return;
    }
    let metadata = spec.template.metadata.clone();
    let template = NewObject::new(Cluster::SOURCE, String::new(), metadata.labels, json!({"spec": spec.template.spec}));
    let template = NewObject { annotations: metadata.annotations, finalizers: metadata.finalizers, ..template };
    // The pods of an earlier cluster with the same name would be selected by the new one's Service.
    let is_taken = |name: &str| {
        let namespace = &set.meta.namespace;
        cache.named::<Cluster>(namespace, name).is_some() || !cache.prefixed::<Pod>(namespace, name).is_empty()
    };
    let is_observed = context.has_observed(&set.meta, set.status.observed_generation);
    let mut cluster = || NewObject { name: context.names.unique(&set.prefix, is_taken), ..template.clone() };
    if missing > 0 && is_observed {
        plan.push(Step::confirm_owner());
    }
    let creates = (0..missing.min(MAX_CREATES)).map(|_| Action::Create(cluster()));
    plan.push(Step::new(Reasons::new("SuccessfulCreate", "FailedCreate"), creates));
    if !strays.is_empty() {
        plan.release(&strays, cluster(), selector::keys(&spec.selector));
    }
}

/// The clusters that this ReplicaSet may have beside its siblings'. Their sizes fit the fleet's surge, but after a
/// scale-down the clusters that they still have may not.
fn room_in_fleet(set: &Object<Set>, cache: &Cache, now: jiff::Timestamp) -> Option<usize> {
    let siblings = siblings(set, cache);
    let taken = siblings.iter().map(|other| Census::take(other, cache, now).count()).sum();
    let all = siblings.iter().map(|other| &**other).chain([set]);
    let in_use = all.filter(|one| one.spec.as_ref().is_ok_and(|spec| spec.replicas() > 0));
    Some(in_use.filter_map(|one| one.ceiling).max().filter(|_| taken > 0)?.saturating_sub(taken))
}
