//! One of the two operators, with simulated pods and dashboards.

use e2e::prelude::*;
use e2e::{Dashboards, Launch, Peer};

use crate::Comparison;

const CRON_GATE: &str = "RayCronJob=true";

/// One operator in a namespace of its own.
pub struct Side {
    _peer: Option<Peer>,
    pub s: Scenario,
    pub ray: Dashboards,
}

impl Side {
    pub fn new(comparison: &Comparison, index: usize) -> Self {
        let s = Scenario::on(comparison.planes[index].clone());
        Self { _peer: None, ray: s.dashboards(), s }
    }

    /// How each of our controllers is to be started.
    pub fn adjustment(comparison: &Comparison) -> impl Fn(Launch) -> Launch {
        |launch| comparison.with_flags(launch.flag("--feature-gates", CRON_GATE))
    }

    pub fn run_theirs(&mut self, comparison: &Comparison) {
        let flags = [vec![format!("--feature-gates={CRON_GATE}")], comparison.peer_flags(self.s.namespace())].concat();
        self._peer = Some(Peer::kuberay_with_dashboards(&comparison.peer, self.s.plane(), &flags, &self.ray));
    }
}
