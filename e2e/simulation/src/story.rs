//! One seed: a fleet is created, disturbed, left in peace and then judged.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use clap::ValueEnum;
use reconcile_kit::conditions::after;

use crate::api::Api;
use crate::object::Document;
use crate::platform::{PLENTY, Platform};
use crate::process::Mutant;
use crate::world::{MAX_STEPS, Tally, World};
use crate::{at_rest, images, jobs, maintenance, mischief, queue, rollouts, servers, services, user};

/// Longer than any watch lags, and than a cluster takes to drain and terminate.
const SETTLING_SECONDS: i64 = 300;
const SUSPICION_SECONDS: i64 = 6 * 3600;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Story {
    /// Edits, scaling and faults
    #[default]
    Rollouts,
    /// The same under ReplaceFirst, with cordons and evictions, and then a drain of one node after another
    Maintenance,
    /// The same in a queue of Kueue, which other tenants share
    Queue,
    /// In place of a fleet, a RayJob whose heads, submitters and network fail
    Jobs,
    /// In place of a fleet, a RayService that is edited while its heads and its network fail
    Services,
}

impl Story {
    pub fn has_fleet(self) -> bool {
        !matches!(self, Self::Jobs | Self::Services)
    }
}

/// What all the seeds of a run have in common.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub story: Story,
    pub mutant: Option<Mutant>,
}

pub struct Outcome {
    pub violation: Option<String>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

pub fn run(seed: u64, setting: Setting, traced: bool) -> Outcome {
    let mut world = World::new(seed, setting, traced);
    world.fault_odds = world.rng.choice([None, Some(8), Some(25), Some(80)]).flatten();
    let tell = match setting.story {
        Story::Jobs => jobs::tell,
        Story::Services => services::tell,
        Story::Rollouts | Story::Maintenance | Story::Queue => tell,
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| tell(&mut world))).unwrap_or_else(|_| Err("a panic".into()));
    world.tally.insert("slow-termination", world.nodes.slow_terminations);
    Outcome { violation: outcome.err(), tally: world.tally, trace: world.trace.unwrap_or_default() }
}

fn tell(world: &mut World) -> Result<(), String> {
    begin(world)?;
    for _ in 0..world.rng.usize(1..=7) {
        if world.setting.story == Story::Maintenance && world.rng.bool() {
            maintenance::disturb(world)?;
        } else if world.setting.story == Story::Queue && world.rng.u8(..3) == 0 {
            let what = world.queue.disturb(&mut world.api, &mut world.rng);
            world.publish("tenant", Some(what))?;
        } else {
            disturb(world)?;
        }
        // Often the next thing comes in the midst of the answer to this one.
        let seconds = world.rng.choice([1, 5, 30, 100]);
        let steps = world.rng.choice([0, 5, 20, 60, MAX_STEPS, MAX_STEPS]).unwrap();
        world.advance(seconds, steps)?;
    }
    world.advance(Some(100), MAX_STEPS)?;

    world.fault_odds = None;
    world.say("the faults stop", "");
    world.advance(Some(SETTLING_SECONDS), MAX_STEPS)?;
    rollouts::check_size(&world.api)?;
    world.nodes.mend(&world.api);
    if images::is_bad(user::fleet(&world.api).image()) {
        await_failure(world)?;
    }
    relent(world)?;
    at_rest::check(&world.api)?;
    maintenance::patch_every_node(world)?;

    // Nodes are suspected for some hours, and the end of that is written too.
    world.advance(Some(SUSPICION_SECONDS), MAX_STEPS)?;
    if !world.is_quiet_for(365 * 86_400) {
        return Err("the controllers do not come to rest".into());
    }
    at_rest::check(&world.api)?;

    let (writes, which) = (world.tally.get("writes").copied(), world.rng.usize(..3));
    world.api.now = after(world.api.now, 86_400);
    world.restart(which);
    world.advance(None, MAX_STEPS)?;
    if world.tally.get("writes").copied() == writes { Ok(()) } else { Err("a restart at rest led to a write".into()) }
}

fn begin(world: &mut World) -> Result<(), String> {
    let mut spec = user::any_spec(&mut world.rng);
    if world.setting.story == Story::Maintenance {
        spec = maintenance::with_disruption(&spec, &mut world.rng);
    }
    if world.rng.u8(..5) == 0 {
        create(world, spec)?;
    } else {
        world.resume_from(running(spec, world.setting.story)?)?;
    }
    let fleet = user::fleet(&world.api);
    world.platform = Platform::any(fleet.replicas(), 1 + user::workers(&fleet), &mut world.rng);
    world.nodes.load_seconds = world.rng.choice([0, 0, 20, 90]).unwrap();
    world.platform.has_work = true;
    if world.setting.story == Story::Queue {
        world.queue.quota = fleet.replicas() + world.rng.choice([0, 0, 1, PLENTY]).unwrap();
    }
    let platform = format!("{:?}, and a model loads in {} s", world.platform, world.nodes.load_seconds);
    world.say("platform", &platform);
    Ok(())
}

fn create(world: &mut World, spec: Rc<Document>) -> Result<(), String> {
    if world.setting.story == Story::Maintenance {
        maintenance::register_nodes(&mut world.api);
    }
    let labels = if world.setting.story == Story::Queue { queue::install(&mut world.api) } else { Default::default() };
    user::apply(&mut world.api, spec, labels, Default::default());
    world.publish("user", Some("create"))
}

/// A fleet that has come up undisturbed.
fn running(spec: Rc<Document>, story: Story) -> Result<Api, String> {
    let mut earlier = World::new(0, Setting { story, mutant: None }, false);
    create(&mut earlier, spec)?;
    earlier.advance(Some(30), MAX_STEPS)?;
    Ok(earlier.api)
}

fn disturb(world: &mut World) -> Result<(), String> {
    let has_model_server = user::has_model_server(&user::fleet(&world.api));
    match world.rng.u8(..if has_model_server { 32 } else { 22 }) {
        0..11 => {
            let what = user::act(&mut world.api, &mut world.rng);
            world.publish("user", what)?;
        }
        11..14 => {
            let what = mischief::strike(&mut world.api, &mut world.rng);
            world.rollouts.may_blame_a_healthy_revision |= what == Some("crash-loop");
            world.publish("fault", what)?;
        }
        14 => {
            // As when one node after another is patched.
            for _ in 0..world.rng.usize(1..=4) {
                let what = mischief::evict(&mut world.api, &mut world.rng);
                world.publish("fault", what)?;
                world.advance(Some(20), MAX_STEPS)?;
            }
        }
        15 => {
            let what = world.platform.shrink(&mut world.rng);
            world.rollouts.room_lost_at = world.api.now;
            world.publish("platform", Some(what))?;
        }
        16 => {
            for _ in 0..world.rng.usize(2..6) {
                autoscale(world, 10)?;
            }
        }
        20 => {
            let Some(node) = world.nodes.kill_one(&mut world.api, &mut world.rng) else { return Ok(()) };
            world.platform.cordon(node);
            world.rollouts.room_lost_at = world.api.now;
            world.rollouts.may_blame_a_healthy_revision = true;
            world.publish("fault", Some("dead-node"))?;
        }
        21 => {
            world.nodes.bad_gpu = Some(format!("n{}", world.rng.usize(..4)));
            world.rollouts.may_blame_a_healthy_revision = true;
            world.publish("fault", Some("bad-gpu"))?;
        }
        22..24 => {
            world.network.down_until = after(world.api.now, world.rng.choice([20, 200]).unwrap());
            world.publish("fault", Some("network-outage"))?;
        }
        24.. => {
            let what = servers::strike(&mut world.api, &mut world.rng);
            world.rollouts.may_blame_a_healthy_revision |= what.is_some();
            world.publish("fault", what)?;
        }
        17..20 => {
            let lag = world.disturb_a_watch();
            world.rollouts.may_blame_a_healthy_revision |= 2 * lag > user::deadline(&user::fleet(&world.api));
        }
    }
    Ok(())
}

/// Moves `replicas` as an autoscaler does, which is never to 0, and lets so many seconds pass.
fn autoscale(world: &mut World, seconds: i64) -> Result<(), String> {
    let fleet = user::fleet(&world.api);
    // A canary with no surge has no cluster at all beside a single replica.
    let spec = fleet.spec.value();
    let needs_two = spec["rollout"]["canaryReplicas"].is_number() && spec["strategy"]["rollingUpdate"]["maxSurge"] == 0;
    let sizes = if needs_two { 2..=3 } else { 1..=3 };
    let replicas = world.rng.choice(sizes.filter(|size| *size != fleet.replicas()).collect::<Vec<_>>());
    world.api.merge(&fleet, serde_json::json!({"spec": {"replicas": replicas}}));
    world.publish("autoscaler", Some("autoscale"))?;
    world.advance(Some(seconds), MAX_STEPS)
}

/// A bad revision fails, although `replicas` moves more often than the deadline.
fn await_failure(world: &mut World) -> Result<(), String> {
    world.platform.make_room_for(PLENTY);
    make_quota_for(world, PLENTY);
    world.publish("platform", None)?;
    let deadline = user::deadline(&user::fleet(&world.api));
    let end = after(world.api.now, 2 * deadline + 2 * SETTLING_SECONDS);
    while world.api.now < end {
        while let Some(what) = user::resume(&mut world.api).or_else(|| mischief::clear_up(&mut world.api)) {
            world.publish("user", Some(what))?;
        }
        autoscale(world, deadline / 2)?;
        let fleet = user::fleet(&world.api);
        let rolls_back = fleet.spec.value()["rollout"]["onFailure"] == "Rollback";
        let must_roll_back = rolls_back && rollouts::has_fallback(&world.api, fleet.image());
        let has_timed_out = fleet.status.text.contains("ProgressDeadlineExceeded") && fleet.holds("Stalled");
        // A pending undo may have taken the bad template away.
        if fleet.holds("RolloutFailed") || has_timed_out && !must_roll_back || !images::is_bad(fleet.image()) {
            return world.publish("judge", Some("bad-revision-stopped"));
        }
    }
    Err("a bad revision did not fail".into())
}

/// Takes away all that keeps the fleet from its spec, and runs until nothing more happens. A fleet that may replace its
/// clusters in place gets no room to spare.
fn relent(world: &mut World) -> Result<(), String> {
    let fleet = user::fleet(&world.api);
    let needs_no_spare = user::replaces_in_place(&fleet) && fleet.spec.value()["rollout"]["canaryReplicas"].is_null();
    world.platform.make_room_for(if needs_no_spare { fleet.replicas() * (1 + user::workers(&fleet)) } else { PLENTY });
    make_quota_for(world, if needs_no_spare { fleet.replicas() } else { PLENTY });
    world.publish("platform", None)?;
    loop {
        while let Some(what) = user::relent(&mut world.api) {
            world.publish("user", Some(what))?;
        }
        world.advance(Some(4 * SETTLING_SECONDS), MAX_STEPS)?;
        let is_at_rest = world.is_quiet_for(3600);
        match user::relent(&mut world.api).or_else(|| mischief::clear_up(&mut world.api)) {
            Some(what) => world.publish("user", Some(what))?,
            None if is_at_rest => return Ok(()),
            None => {
                return Err(format!("the controllers do not come to rest: {}", user::fleet(&world.api).status.text));
            }
        }
    }
}

fn make_quota_for(world: &mut World, clusters: usize) {
    if world.setting.story == Story::Queue {
        queue::end_jobs(&mut world.api);
        world.queue.quota = world.queue.quota.max(clusters);
        world.queue.has_work = true;
    }
}
