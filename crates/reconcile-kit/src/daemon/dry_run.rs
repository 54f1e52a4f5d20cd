//! `--dry-run`: logs each thing that would be done, once.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::control_loop::ControlLoop;
use crate::{Controller, Projection, Uid};

impl<C: Controller> ControlLoop<'_, C> {
    /// Returns at shutdown.
    pub(super) async fn dry_run_loop(&self) {
        let mut told = HashMap::<Uid, Vec<(&str, String)>>::new();
        let (mut summary, mut blocker) = (None, None);
        while !self.shared.stopping.get() {
            let now = Timestamp::now();
            while let Some((uid, _)) = self.runtime.take(now) {
                let before = told.remove(&uid).unwrap_or_default();
                if let Some((meta, lines)) = self.runtime.dry_run(uid.clone(), now) {
                    for (verb, what) in lines.iter().filter(|line| !before.contains(line)) {
                        tracing::info!(namespace = &*meta.namespace, name = &*meta.name, "would {verb} {what}");
                    }
                    told.insert(uid, lines);
                }
                tokio::task::consume_budget().await;
            }
            if self.runtime.waiting_for().is_empty() {
                told.retain(|uid, _| self.runtime.cache().get::<C::Primary>(uid).is_some());
                let found = self.runtime.controller().startup_blocker(&self.runtime.cache());
                if found != blocker
                    && let Some(found) = &found
                {
                    tracing::warn!("would not start: {found}");
                }
                let totals = summarise(&told);
                if summary.as_ref() != Some(&totals) {
                    tracing::info!(kind = C::Primary::SOURCE.kind.name, objects = told.len(), "dry run: {totals}");
                }
                (summary, blocker) = (Some(totals), found);
            }
            tokio::select! {
                () = self.changed.notified() => {}
                () = self.until_next_timer(now) => {}
            }
        }
    }
}

fn summarise(told: &HashMap<Uid, Vec<(&str, String)>>) -> String {
    let mut counts = BTreeMap::from(["create", "delete", "update"].map(|verb| (verb, 0_usize)));
    told.values().flatten().for_each(|(verb, _)| *counts.entry(verb).or_default() += 1);
    counts.iter().map(|(verb, count)| format!("{count} to {verb}")).collect::<Vec<_>>().join(", ")
}
