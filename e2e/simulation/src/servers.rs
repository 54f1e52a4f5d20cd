//! The model server on each head, and the network between it and replicaset-controller.
//!
//! A server's state is an annotation on its pod, which no controller reads, so that it can be judged like all else.

use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use replicaset_controller::scrape::{CheckOutcome, Counts, Load, Reading, ScrapeError, Target};
use serde_json::json;

use crate::api::Api;
use crate::images;
use crate::mischief::pick;
use crate::object::{Kind, Object};
use crate::user::SERVING_LABEL;

const STATE: &str = "server";
/// It has exited under a living container.
const EXITED: &str = "server-exit";
/// It has requests, and gives no token.
const HUNG: &str = "server-hang";
/// One of its two data-parallel engines has.
const ENGINE_HUNG: &str = "engine-hang";
/// Its metrics show it idle, and every request fails.
const WORKER_DEAD: &str = "worker-death";
/// Its metrics show it idle, and no request ends.
const HUNG_WHILE_IDLE: &str = "idle-hang";
/// These two are healthy, and must not be taken for dead.
const ASLEEP: &str = "sleep";
const OVERLOADED: &str = "overload";

fn state(pod: &Object) -> &str {
    pod.meta.annotations.get(STATE).map_or("", String::as_str)
}

pub fn is_dead(pod: &Object) -> bool {
    [EXITED, HUNG, ENGINE_HUNG, WORKER_DEAD, HUNG_WHILE_IDLE].contains(&state(pod))
}

/// A server that does not listen would count as loading for an hour, so one that never gets ready listens all the same.
fn is_listening(pod: &Object) -> bool {
    pod.is_ready() || pod.image() == images::HUNG && pod.status.text.contains(r#""started":true"#)
}

/// Whether its server has died, and the controller has yet to find that out.
pub fn has_died_unnoticed(api: &Api, cluster: &Object) -> bool {
    api.children(Kind::Pod, cluster).any(|pod| is_dead(pod) && pod.meta.labels.contains_key(SERVING_LABEL))
}

/// Changes the state of a server that serves. Gives the name of what was done.
pub fn strike(api: &mut Api, rng: &mut Rng) -> Option<&'static str> {
    let cluster = pick(api, Kind::Cluster, rng)?;
    let is_serving = |pod: &&Rc<Object>| pod.meta.labels.contains_key(SERVING_LABEL) && !is_dead(pod);
    let head = api.children(Kind::Pod, &cluster).find(is_serving)?.clone();
    let next = rng.choice([EXITED, HUNG, ENGINE_HUNG, WORKER_DEAD, HUNG_WHILE_IDLE, ASLEEP, OVERLOADED])?;
    api.merge(&head, json!({"metadata": {"annotations": {STATE: next}}}));
    Some("server-fault")
}

#[derive(Default)]
pub struct Network {
    /// Until then every request times out.
    pub down_until: Timestamp,
}

impl Network {
    pub fn scrape(&self, api: &Api, target: &Target) -> Result<Load, ScrapeError> {
        let Some(pod) = self.reach(api, target) else { return Err(ScrapeError::Inconclusive("timed out".into())) };
        let counts = |requests, tokens| Counts { requests: Reading::Value(requests), tokens: Reading::Value(tokens) };
        let (working, hung) = (counts(9, api.now.as_millisecond()), counts(2, 0));
        let of = |total| Load { total, ..Load::default() };
        match state(pod) {
            _ if !is_listening(pod) => Err(ScrapeError::Down("refused".into())),
            EXITED => Err(ScrapeError::Down("refused".into())),
            HUNG => Ok(of(hung)),
            ENGINE_HUNG => Ok(Load { engines: [("0".into(), working), ("1".into(), hung)].into(), ..of(working) }),
            ASLEEP => Ok(Load { is_asleep: true, ..of(hung) }),
            OVERLOADED => Ok(of(working)),
            _ => Ok(of(counts(0, 0))),
        }
    }

    pub fn check(&self, api: &Api, target: &Target) -> CheckOutcome {
        let Some(pod) = self.reach(api, target) else { return CheckOutcome::Unreachable("timed out".into()) };
        match state(pod) {
            _ if !is_listening(pod) => CheckOutcome::Failed("refused".into()),
            EXITED | WORKER_DEAD => CheckOutcome::Failed("status 500".into()),
            HUNG | HUNG_WHILE_IDLE | OVERLOADED => CheckOutcome::TimedOut("no token".into()),
            ASLEEP => CheckOutcome::Asleep,
            _ => CheckOutcome::Passed,
        }
    }

    fn reach<'a>(&self, api: &'a Api, target: &Target) -> Option<&'a Rc<Object>> {
        if api.now < self.down_until { None } else { api.named(Kind::Pod, &target.pod) }
    }
}
