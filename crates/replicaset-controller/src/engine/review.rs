//! Decides from the readings which engines count as up, and which have stalled.

use jiff::Timestamp;
use ray_api::pod::Cause;
use ray_api::serving::{ENGINE_NOT_ANSWERING, ENGINE_STALLED, Engine, EngineState, Serving, ServingStatus};
use reconcile_kit::{Event, conditions};

use super::{Reading, Readings, Target};
use crate::census::Census;
use crate::observed::Set;

/// A cluster whose engine has yet to answer does not count as ready.
pub(crate) fn review(
    set: &Set,
    serving: &Serving,
    census: &mut Census,
    (readings, now): (&Readings, Timestamp),
    events: &mut Vec<Event>,
) -> ServingStatus {
    let Some(port) = serving.metrics_port else { return ServingStatus::default() };
    let stored = &set.status.serving;
    let is_new_port = stored.port != Some(port) && set.status.observed_generation > 0;
    let mut record = ServingStatus { port: Some(port), ..ServingStatus::default() };
    for member in census.members.iter_mut().chain(&mut census.draining) {
        let Some(head) = member.head().cloned() else { continue };
        let (uid, target) = (&member.cluster.meta.uid, Target::new(&head, port));
        let reading = readings.get(uid).filter(|reading| reading.target == target);
        let former = stored.engines.get(&**uid).filter(|engine| engine.head == target.head).cloned();
        let fresh = |state, since| Engine { head: target.head.clone(), state, since, stalled_at: None };
        let was_serving = former.is_some() || stored.port.is_none() && member.readiness.is_ok();
        let engine = match former {
            _ if is_new_port && was_serving => {
                Some(fresh(EngineState::Assumed, former.and_then(|engine| engine.since)))
            }
            None if reading.is_some_and(|reading| reading.has_answered) => {
                Some(fresh(EngineState::Answered, Some(conditions::time(now))))
            }
            former => former,
        };
        let silence = || {
            let why = reading.and_then(|reading| reading.trouble.as_deref()).map(|why| format!(": {why}"));
            format!("the engine in pod {} has not answered on port {port}{}", head.meta.name, why.unwrap_or_default())
        };
        member.reading = reading.cloned();
        let Some(mut engine) = engine else {
            member.lacks_engine = true;
            if let Ok(since) = member.readiness {
                member.awaits_engine = Some(since);
                member.readiness = Err(Cause::new(ENGINE_NOT_ANSWERING, silence()));
            }
            continue;
        };
        match reading {
            Some(reading) if reading.has_answered => engine.state = EngineState::Answered,
            Some(_) if engine.state == EngineState::Assumed => {
                engine.state = EngineState::Silent;
                events.push(Event::warning(ENGINE_NOT_ANSWERING, format!("{}; check serving.metricsPort", silence())));
            }
            _ => {}
        }
        let limit = serving.stall_seconds.filter(|_| !member.cluster.on_hold);
        engine.stalled_at = limit.and_then(|seconds| stalled_at(engine.stalled_at, reading, seconds));
        member.stall = engine.stalled_at.and(limit).map(|seconds| {
            let (pod, node) = (&head.meta.name, &head.state.node);
            let message =
                format!("pod {pod} on node {node}: its engine had requests and counted no token for {seconds} s");
            Cause::new(ENGINE_STALLED, message)
        });
        if let (Ok(ready), Some(answered)) = (&mut member.readiness, &engine.since) {
            *ready = answered.0.max(*ready);
        }
        record.engines.insert(uid.to_string(), engine);
    }
    record
}

/// Only a token ends a stall. The requests go as their clients give up, and the engine is no better for that.
fn stalled_at(former: Option<i64>, reading: Option<&Reading>, seconds: i32) -> Option<i64> {
    match reading {
        Some(reading) if reading.is_stalled(seconds) => reading.load.tokens,
        Some(reading) if reading.load.tokens.is_some_and(|tokens| Some(tokens) != former) => None,
        _ => former,
    }
}
