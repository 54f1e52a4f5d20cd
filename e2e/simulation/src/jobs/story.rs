//! One seed: a RayJob is created, disturbed, left in peace and then judged.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::RawMeta;
use reconcile_kit::conditions::after;
use reconcile_kit::testing::merged;
use serde_json::{Value, json};

use super::NAME;
use super::judge::{check_at_rest, state};
use crate::mischief;
use crate::object::{Document, Kind, Object};
use crate::world::{MAX_STEPS, World};

const SHARED: &str = "shared";
/// Longer than any watch lags, and than any timer of the controller.
const SETTLING_SECONDS: i64 = 400;

pub fn tell(world: &mut World) -> Result<(), String> {
    world.calls.fault_odds = world.rng.choice([None, Some(4), Some(12)]).flatten();
    let spec = any_spec(&mut world.rng);
    if spec["clusterSelector"].is_object() {
        create(world, Kind::Cluster, SHARED, cluster_spec());
    }
    create(world, Kind::RayJob, NAME, spec);
    world.publish("user", Some("create"))?;
    for _ in 0..world.rng.usize(1..=6) {
        let seconds = world.rng.choice([1, 3, 5, 15, 40]);
        let steps = if world.rng.bool() { MAX_STEPS } else { world.rng.u64(..150) };
        world.advance(seconds, steps)?;
        let what = submit_if_asked(world).or_else(|| disturb(world));
        world.publish("fault", what)?;
    }
    world.advance(Some(60), MAX_STEPS)?;

    (world.fault_odds, world.calls.fault_odds) = (None, None);
    world.say("the faults stop", "");
    for _ in 0..4 {
        relent(world);
        world.publish("user", None)?;
        world.advance(Some(SETTLING_SECONDS), MAX_STEPS)?;
    }
    check_at_rest(&world.api, &world.jobs.ray)?;
    if !world.is_quiet_for(365 * 86_400) {
        return Err("the controllers do not come to rest".into());
    }
    count(world);

    let writes = world.tally.get("writes").copied();
    world.restart(0);
    world.advance(Some(SETTLING_SECONDS), MAX_STEPS)?;
    if world.tally.get("writes").copied() == writes { Ok(()) } else { Err("a restart at rest led to a write".into()) }
}

fn cluster_spec() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
    let workers = json!({"groupName": "w", "replicas": 1, "minReplicas": 1, "maxReplicas": 1, "template": template});
    json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
}

fn any_spec(rng: &mut Rng) -> Value {
    let mode = rng.choice(["K8sJobMode", "K8sJobMode", "HTTPMode", "HTTPMode", "SidecarMode", "InteractiveMode"]);
    let deadline = rng.choice([None, None, None, Some(10), Some(45)]).flatten();
    let spec = json!({"entrypoint": "train", "submissionMode": mode, "activeDeadlineSeconds": deadline});
    if mode != Some("SidecarMode") && rng.u8(..6) == 0 {
        return merged(spec, json!({"clusterSelector": {"ray.io/cluster": SHARED}}));
    }
    let rules = json!([
        {"policy": "DeleteCluster", "condition": {"jobDeploymentStatus": "Failed"}},
        {"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 20}},
    ]);
    let cleanup = rng.choice([
        json!({}),
        json!({"shutdownAfterJobFinishes": true}),
        json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": 30}),
        json!({"deletionStrategy": {"deletionRules": rules}}),
    ]);
    let retries = if mode == Some("InteractiveMode") { 0 } else { rng.choice([0, 0, 1, 2]).unwrap() };
    merged(merged(spec, cleanup.unwrap()), json!({"rayClusterSpec": cluster_spec(), "backoffLimit": retries}))
}

fn create(world: &mut World, kind: Kind, name: &str, spec: Value) {
    world.api.create(kind, RawMeta { name: name.into(), ..RawMeta::default() }, Document::new(spec)).unwrap();
}

fn job(world: &World) -> Option<Rc<Object>> {
    world.api.named(Kind::RayJob, NAME).cloned()
}

/// Gives the name of what was done.
fn disturb(world: &mut World) -> Option<&'static str> {
    let (job, now) = (job(world)?, world.api.now);
    let head = world.api.all(Kind::Pod).find(|pod| pod.is_head() && pod.node().is_some()).cloned();
    let spec = job.spec.value();
    match world.rng.u8(..16) {
        0..4 if spec["submissionMode"] != "SidecarMode" => {
            world.jobs.ray.restart(head?.name(), now);
            Some("head-restart")
        }
        0..6 => {
            world.api.remove(&*head?);
            Some("head-loss")
        }
        6 => world.jobs.submitters.kill_one(now).then_some("submitter-loss"),
        7 => {
            let kind = if world.rng.bool() { Kind::Job } else { Kind::Cluster };
            let child = mischief::pick(&world.api, kind, &mut world.rng).filter(|it| it.is_owned_by(&job))?;
            world.api.delete(&child, false);
            Some(if kind == Kind::Job { "submitter-loss" } else { "cluster-loss" })
        }
        8 => {
            world.calls.down_until = after(now, world.rng.choice([20, 100, 350]).unwrap());
            Some("outage")
        }
        9..12 => {
            let may_suspend = spec["shutdownAfterJobFinishes"] == true || spec["deletionStrategy"].is_object();
            let patch = json!({"spec": {"suspend": spec["suspend"] != true}});
            may_suspend.then(|| world.api.merge(&job, patch)).map(|_| "suspend")
        }
        12 if world.rng.bool() => {
            world.api.delete(&job, false);
            Some("delete")
        }
        12 => {
            world.api.merge(&job, json!({"spec": {"entrypointResources": "not JSON"}}));
            Some("invalid-edit")
        }
        13 => {
            world.restart(0);
            Some("crash")
        }
        _ => {
            world.disturb_a_watch();
            None
        }
    }
}

/// The user's part in InteractiveMode.
fn submit_if_asked(world: &mut World) -> Option<&'static str> {
    let job = job(world).filter(|job| state(job) == "Waiting" && job.spec.value()["jobId"].is_null())?;
    let head = world.jobs.ray.of_cluster(job.status.value()["rayClusterName"].as_str()?, world.api.now)?;
    world.jobs.ray.submit(&head, "mine", world.api.now, &mut world.rng);
    world.api.merge(&job, json!({"spec": {"jobId": "mine"}}));
    Some("submit")
}

/// Takes away all that keeps the job from its end. An interactive job that Ray has lost waits until it is deleted.
fn relent(world: &mut World) {
    submit_if_asked(world);
    let Some(job) = job(world) else { return };
    if job.spec.value()["submissionMode"] == "InteractiveMode" && job.status.text.contains("does not have the job") {
        return world.api.delete(&job, false);
    }
    world.api.merge(&job, json!({"spec": {"suspend": null, "entrypointResources": null}}));
}

fn count(world: &mut World) {
    let runs = &world.jobs.ray.runs;
    let is_sidecar = job(world).is_some_and(|job| job.spec.value()["submissionMode"] == "SidecarMode");
    let reruns = runs.windows(2).filter(|pair| is_sidecar && pair[0].cluster == pair[1].cluster).count();
    let counts = [("runs", runs.len() as u64), ("sidecar-rerun", reruns as u64), ("lie", world.calls.lies)];
    world.tally.extend(counts);
    if let Some(job) = job(world) {
        world.tally.insert(if state(&job) == "Complete" { "Complete" } else { "Failed" }, 1);
        world.tally.insert("retry", u64::from(job.count("failed") + job.count("succeeded") > 1));
    }
}
