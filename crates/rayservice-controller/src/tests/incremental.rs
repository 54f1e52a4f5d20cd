//! The steps of an incremental upgrade and of its rollback, with a surge of 40 and a step of 30.

use reconcile_kit::testing::{at, condition, merged, owned_by, patch_of};
use serde_json::{Value, json};

use super::{NEW, OLD, World, config};
use crate::model::{Gateway, Route, Service};

fn autoscaled(image: &str) -> Value {
    merged(config(image), json!({"enableInTreeAutoscaling": true}))
}

/// The capacities of the old and the new cluster, which Ray has, and the new one's traffic, which last moved at 900 s.
fn at_step([old, new, weight]: [i32; 3]) -> World {
    let mut world = World::upgrading();
    let options = json!({"maxSurgePercent": 40, "stepSizePercent": 30, "intervalSeconds": 60, "gatewayClassName": "c"});
    let strategy = json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options});
    let side = |capacity, weight| json!({"targetCapacity": capacity, "trafficRoutedPercent": weight, "lastTrafficMigratedTime": at(900)});
    let status = json!({"activeServiceStatus": side(old, 100 - weight), "pendingServiceStatus": side(new, weight)});
    world.set(json!({"spec": {"upgradeStrategy": strategy, "rayClusterConfig": autoscaled("v2")}, "status": status}));
    (world.old_listing["target_capacity"], world.new_listing["target_capacity"]) = (old.into(), new.into());
    world.bench.remove::<Service>("s-serve-svc");
    let mut backends = Vec::new();
    for (name, image, weight) in [(OLD, "v1", 100 - weight), (NEW, "v2", weight)] {
        world.add_cluster(name, &autoscaled(image), json!({}));
        let service = format!("{name}-serve-svc");
        world.bench.put::<Service>(json!({"metadata": {"name": service}})).unwrap();
        backends.push(json!({"name": service, "port": 8000, "weight": weight}));
    }
    let own = |name| json!({"name": name, "ownerReferences": owned_by("s")});
    let conditions = ["Accepted", "Programmed", "ResolvedRefs"].map(|it| json!({"type": it, "status": "True"}));
    let gateway =
        json!({"metadata": own("s-gateway"), "spec": {"gatewayClassName": "c"}, "status": {"conditions": conditions}});
    world.bench.put::<Gateway>(gateway).unwrap();
    let (spec, status) =
        (json!({"rules": [{"backendRefs": backends}]}), json!({"parents": [{"conditions": conditions}]}));
    world.bench.put::<Route>(json!({"metadata": own("s-httproute"), "spec": spec, "status": status})).unwrap();
    world
}

/// The same three, after the next plan.
fn next(world: &World) -> [i32; 3] {
    let (status, patch) = (world.status(), patch_of(&world.plan(), "s-httproute"));
    let (active, pending) = (&status["activeServiceStatus"], &status["pendingServiceStatus"]);
    let weight = patch.pointer("/spec/rules/0/backendRefs/1/weight").unwrap_or(&pending["trafficRoutedPercent"]);
    [&active["targetCapacity"], &pending["targetCapacity"], weight].map(|it| it.as_i64().unwrap() as i32)
}

#[test]
fn an_upgrade_goes_through_these_steps_and_no_cluster_has_more_traffic_than_capacity() {
    let steps = [
        [100, 0, 0],
        [100, 40, 0],
        [100, 40, 30],
        [100, 40, 40],
        [60, 40, 40],
        [60, 80, 40],
        [60, 80, 70],
        [60, 80, 80],
        [20, 80, 80],
        [20, 100, 80],
        [20, 100, 100],
        [0, 100, 100],
    ];
    for pair in steps.windows(2) {
        assert_eq!(next(&at_step(pair[0])), pair[1]);
    }
    assert_eq!(at_step([0, 100, 100]).roles(), [NEW, ""]);
}

#[test]
fn a_rollback_takes_them_the_other_way_without_waiting_for_replicas() {
    let rolling_back = |step| {
        let mut world = at_step(step);
        world.old_listing["applications"]["default"]["status"] = "DEPLOYING".into();
        world.edit(json!({"rayClusterConfig": autoscaled("v1")}));
        world.set(json!({"status": {"conditions": world.status()["conditions"]}}));
        world
    };
    let steps = [[60, 80, 70], [60, 80, 40], [60, 40, 40], [100, 40, 40], [100, 40, 10], [100, 40, 0], [100, 0, 0]];
    for pair in steps.windows(2) {
        assert_eq!(next(&rolling_back(pair[0])), pair[1]);
    }
    assert_eq!(rolling_back([100, 0, 0]).roles(), [OLD, ""]);

    let mut world = rolling_back([60, 40, 40]);
    assert_eq!(condition(&world.status(), "RollbackInProgress"), "True DesiredClusterSpecChanged");
    world.edit(json!({"rayClusterConfig": autoscaled("v2")}));
    assert_eq!(condition(&world.status(), "RollbackInProgress"), "");
}

#[test]
fn a_step_waits_for_the_replicas_the_interval_and_the_gateway() {
    type Hold = fn(&mut World);
    let holds: [([i32; 3], Hold); 5] = [
        ([100, 40, 0], |world| world.new_listing["target_capacity"] = 0.into()),
        ([100, 40, 0], |world| world.bench.now = at(959)),
        ([100, 40, 40], |world| world.new_listing["applications"]["default"]["status"] = "UNHEALTHY".into()),
        ([60, 40, 40], |world| world.old_listing["target_capacity"] = 100.into()),
        ([60, 40, 40], |world| world.bench.remove::<Gateway>("s-gateway")),
    ];
    for (step, hold) in holds {
        let mut world = at_step(step);
        hold(&mut world);
        assert_eq!(next(&world), step);
    }
}

#[test]
fn the_active_cluster_gets_its_capacity_back_when_the_strategy_and_the_config_change_in_mid_upgrade() {
    let mut world = at_step([60, 40, 40]);
    world.edit(json!({"upgradeStrategy": {"type": "NewCluster"}, "rayClusterConfig": autoscaled("v3")}));
    world.set(json!({"status": world.status()}));
    world.plan();
    assert_eq!(world.puts.take()[0].1["target_capacity"], 100);
}

#[test]
fn after_a_change_of_strategy_the_new_cluster_gets_all_the_traffic_only_at_its_full_size() {
    for (capacity, expected) in [(0, OLD), (40, OLD), (100, NEW)] {
        let mut world = at_step([100, capacity, 0]);
        world.edit(json!({"upgradeStrategy": {"type": "NewCluster"}}));
        let plan = world.plan();
        let services = reconcile_kit::testing::created(&plan, "Service");
        let serve = services.iter().find(|service| service.name == "s-serve-svc").unwrap();
        assert_eq!(serve.fields["spec"]["selector"]["ray.io/cluster"], expected, "{capacity}");
    }
}
