//! Fleets with `disruption.policy: ReplaceFirst`, and what their nodes' administrator does.

use std::rc::Rc;

use fastrand::Rng;
use reconcile_kit::RawMeta;
use reconcile_kit::conditions::after;
use serde_json::json;

use crate::api::Api;
use crate::bounds::{self, is_whole};
use crate::mischief::{self, STRANGER, pick};
use crate::object::{Document, Kind, Object};
use crate::platform::PLENTY;
use crate::user;
use crate::world::{MAX_STEPS, World};

pub const REPLACE: &str = "rayfleet.dev/replace";
pub const SPOT_NOTICE: &str = "aws-node-termination-handler/spot-itn";
/// Longer than two replacements take.
const DRAIN_SECONDS: i64 = 900;
/// Pods go to the first free node, so these are the ones in use.
const BUSY_NODES: usize = 6;

pub fn with_disruption(spec: &Document, rng: &mut Rng) -> Rc<Document> {
    let mut spec = spec.value().clone();
    spec["disruption"] = json!({"policy": "ReplaceFirst"});
    if rng.u8(..5) == 0 {
        spec["disruption"]["timeoutSeconds"] = 400.into();
    }
    Document::new(spec)
}

pub fn register_nodes(api: &mut Api) {
    for number in 0..PLENTY {
        let meta = RawMeta { name: format!("n{number}").into(), ..RawMeta::default() };
        api.create(Kind::Node, meta, Document::new("{}")).unwrap();
    }
}

/// One thing that an administrator, a cloud or the user does, in the midst of whatever else goes on.
pub fn disturb(world: &mut World) -> Result<(), String> {
    let node = format!("n{}", world.rng.usize(..BUSY_NODES));
    let what = match world.rng.u8(..12) {
        0..4 => {
            world.platform.cordon(node.clone());
            world.publish("admin", Some("drain"))?;
            let steps = world.rng.choice([0, 20, MAX_STEPS]).unwrap();
            world.advance(Some(5), steps)?;
            evict_from(&mut world.api, &node);
            None
        }
        4 => {
            (0..PLENTY).for_each(|number| world.platform.cordon(format!("n{number}")));
            Some("cordon-all")
        }
        5 | 6 => {
            world.platform.make_room_for(0);
            Some("uncordon")
        }
        7 => {
            world.platform.give_spot_notice(node);
            Some("spot-notice")
        }
        8 | 9 => pick(&world.api, Kind::Cluster, &mut world.rng).map(|cluster| {
            world.api.merge(&cluster, json!({"metadata": {"annotations": {REPLACE: ""}}}));
            "replace"
        }),
        10 => pick(&world.api, Kind::Cluster, &mut world.rng).map(|cluster| {
            world.api.delete(&cluster, world.rng.bool());
            "delete-cluster"
        }),
        _ => {
            let fleet = user::fleet(&world.api);
            let policy = if replaces_first(&fleet) { "None" } else { "ReplaceFirst" };
            world.api.merge(&fleet, json!({"spec": {"disruption": {"policy": policy}}}));
            Some("switch-policy")
        }
    };
    world.rollouts.room_lost_at = world.api.now;
    world.publish("admin", what)
}

pub fn replaces_first(fleet: &Object) -> bool {
    fleet.spec.value()["disruption"]["policy"] == "ReplaceFirst"
}

/// Drains one node after another under a fleet that is at rest, while the controllers keep being killed. Each drain must
/// end, and must keep the fleet's minimum serving.
pub fn patch_every_node(world: &mut World) -> Result<(), String> {
    let fleet = user::fleet(&world.api);
    if !replaces_first(&fleet) {
        return Ok(());
    }
    let may_go_below = user::replaces_in_place(&fleet) && !world.platform.has_room_for(PLENTY);
    let fewest = bounds::limits(&fleet).1.max(fleet.replicas().saturating_sub(1));
    let fewest = fewest.min(fleet.replicas().saturating_sub(usize::from(may_go_below)));
    for node in (0..BUSY_NODES).map(|number| format!("n{number}")) {
        world.platform.cordon(node.clone());
        world.publish("admin", Some("patch"))?;
        let end = after(world.api.now, DRAIN_SECONDS);
        while pods_on(&world.api, &node).next().is_some() {
            evict_from(&mut world.api, &node);
            world.publish("admin", None)?;
            let serving = serving(&world.api);
            if serving < fewest {
                return Err(format!("the drain of {node} left {serving} clusters serving, where {fewest} must"));
            }
            if world.api.now > end {
                return Err(format!("the drain of {node} does not end: {}", user::fleet(&world.api).status.text));
            }
            if world.rng.u8(..8) == 0 {
                let (steps, which) = (world.rng.u64(..20), world.rng.usize(..3));
                world.advance(Some(5), steps)?;
                world.restart(which);
            }
            world.advance(Some(10), MAX_STEPS)?;
        }
        world.platform.make_room_for(0);
        world.publish("admin", None)?;
    }
    world.advance(Some(DRAIN_SECONDS), MAX_STEPS)
}

fn serving(api: &Api) -> usize {
    api.all(Kind::Cluster).filter(|it| !it.is_deleted() && !it.is_draining() && is_whole(api, it)).count()
}

fn pods_on<'a>(api: &'a Api, node: &'a str) -> impl Iterator<Item = &'a Rc<Object>> {
    api.all(Kind::Pod).filter(move |pod| pod.node() == Some(node) && pod.owner() != Some(STRANGER))
}

/// As `kubectl drain` does. A budget refuses the eviction of a ready pod.
fn evict_from(api: &mut Api, node: &str) {
    let has_budget = |pod: &Object| api.named(Kind::Budget, &pod.meta.labels["ray.io/cluster"]).is_some();
    let allowed = pods_on(api, node).filter(|pod| !(pod.is_deleted() || pod.is_ready() && has_budget(pod)));
    for pod in allowed.cloned().collect::<Vec<_>>() {
        mischief::evict_pod(api, &pod);
    }
}
