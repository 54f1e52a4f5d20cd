//! Workload F: how soon the controllers react to a loss or to trouble, while workload A keeps them busy.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::future::{FutureExt, try_join_all};
use futures::try_join;
use serde_json::{Value, json};

use super::report::{Figures, median};
use super::shapes::{self, IMAGE, PODS};
use super::workloads::{ASIDE_IMAGE, Trial};
use crate::Object;
use crate::kind::{CLUSTER, FLEET, POD};
use crate::kubelet::{Behaviour, Pods};

/// So many serving fleets each lose a worker.
const LOSSES: usize = 100;
/// A fleet with a bad image is applied after each so many of A's.
const FLEETS_PER_BAD_ONE: usize = 10;
const BAD_IMAGE: &str = "example.invalid/missing:1";
const PULL_FAILURE: &str = "ImagePullBackOff";
const SERVING_LABEL: &str = "serving";

/// By the name of a fleet.
type Times = HashMap<String, Instant>;

impl Trial<'_> {
    pub(super) fn reactions(&self) -> Result<Figures> {
        let (arena, fleets) = (self.arena, self.names("fleet", 1000));
        let workers = self.start_serving_fleets(LOSSES.min(fleets.len()))?;
        // A replacement that was ready at once could heal a cluster before the controller had reacted.
        arena.aside_kubelet().rule(Pods::workers().image(ASIDE_IMAGE), Behaviour::HoldStart);
        arena.aside_kubelet().rule(Pods::all().image(BAD_IMAGE), Behaviour::ImagePullBackOff);
        let mut manifests = Vec::new();
        for (number, batch) in fleets.chunks(FLEETS_PER_BAD_ONE).enumerate() {
            manifests.extend(batch.iter().map(|name| (&arena.main, shapes::fleet(name, 1, IMAGE))));
            manifests.push((&arena.aside, shapes::fleet(&format!("bad-{number}"), 1, BAD_IMAGE)));
        }
        let bad = manifests.len() - fleets.len();

        self.measure(async {
            let (unlabelled, failed, cluster_said, fleet_said, lost, _) = try_join!(
                arena.first_seen(POD, workers.len(), head_without_traffic).map(Ok),
                arena.first_seen(POD, bad, pod_that_cannot_pull).map(Ok),
                arena.first_seen(CLUSTER, bad, cluster_that_says_so).map(Ok),
                arena.first_seen(FLEET, bad, fleet_that_says_so).map(Ok),
                self.lose_in_turn(&workers, fleets.len() * PODS),
                try_join_all(manifests.into_iter().map(|(api, manifest)| arena.create(api, manifest))),
            )?;
            self.until_available(fleets.len(), 1).await?;
            let losses = delays(&lost, &unlabelled);
            let troubles = [delays(&failed, &cluster_said), delays(&failed, &fleet_said)].concat();
            Ok(Figures::from([
                ("loss".into(), percentile(&losses, 99).context("no worker was lost")?),
                ("loss_median".into(), median(losses).context("no worker was lost")?),
                ("trouble".into(), troubles.into_iter().fold(0.0, f64::max)),
            ]))
        })
    }

    /// Gives one worker of each.
    fn start_serving_fleets(&self, count: usize) -> Result<Vec<Value>> {
        let arena = self.arena;
        let names: Vec<_> = (0..count).map(|number| format!("{SERVING_LABEL}-{number}")).collect();
        let serving = json!({"labels": {SERVING_LABEL: "true"}});
        let fleet = |name| shapes::fleet(name, 1, ASIDE_IMAGE).with("/spec/serving", serving.clone());
        self.prepare(async {
            try_join_all(names.iter().map(|name| arena.create(&arena.aside, fleet(name)))).await?;
            arena.until(&arena.aside, POD, count, |pod| pod.label(SERVING_LABEL).is_some()).await;
            Ok(())
        })?;
        arena.until_quiet();
        let workers = arena.aside.pods("worker");
        let worker_of = |name: &String| workers.iter().find(|pod| fleet_of(pod) == Some(name)).cloned();
        names.iter().map(|name| worker_of(name).context("a serving fleet has no worker")).collect()
    }

    /// Spreads the losses evenly over the creation of A's `pods`.
    async fn lose_in_turn(&self, workers: &[Value], pods: usize) -> Result<Times> {
        let lose = async |(number, worker): (usize, &Value)| {
            self.arena.pods.until(IMAGE, |count| count.existing > number * pods / workers.len()).await;
            self.arena.remove_pod(&self.arena.aside, worker.name()).await?;
            anyhow::Ok((fleet_of(worker).unwrap_or_default().to_owned(), Instant::now()))
        };
        Ok(try_join_all(workers.iter().enumerate().map(lose)).await?.into_iter().collect())
    }
}

fn percentile(sorted: &[f64], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted.get(rank.checked_sub(1)?).copied()
}

/// In seconds, the shortest first. Cause and effect come over different connections, so an effect may be seen first,
/// which counts as 0.
fn delays(causes: &Times, effects: &Times) -> Vec<f64> {
    let delay = |(fleet, cause): (&String, &Instant)| effects[fleet].saturating_duration_since(*cause).as_secs_f64();
    let mut delays: Vec<_> = causes.iter().map(delay).collect();
    delays.sort_by(f64::total_cmp);
    delays
}

fn fleet_of(pod: &Value) -> Option<&str> {
    pod.label("model")
}

// Each of these gives the fleet's name, if the object is as the function's name says.

fn head_without_traffic(pod: &Value) -> Option<&str> {
    if pod.label("ray.io/node-type") != Some("head") || pod.label(SERVING_LABEL).is_some() {
        return None;
    }
    fleet_of(pod).filter(|fleet| fleet.starts_with(SERVING_LABEL))
}

fn pod_that_cannot_pull(pod: &Value) -> Option<&str> {
    let statuses = [pod.items("/status/initContainerStatuses"), pod.items("/status/containerStatuses")];
    let cannot_pull = statuses.into_iter().flatten().any(|it| it.text("/state/waiting/reason") == PULL_FAILURE);
    if cannot_pull { fleet_of(pod) } else { None }
}

fn cluster_that_says_so(cluster: &Value) -> Option<&str> {
    if cluster.condition("Ready")["reason"] == PULL_FAILURE { cluster.label("app") } else { None }
}

fn fleet_that_says_so(fleet: &Value) -> Option<&str> {
    (fleet.condition("ClustersReady")["reason"] == PULL_FAILURE).then(|| fleet.name())
}
