use super::*;

#[test]
fn when_all_turn_unready_at_once_a_tenth_go_every_two_minutes() {
    let mut world = World::new(json!({"replicas": 20}));
    let names: Vec<_> = (0..20).map(|number| format!("s-{number}")).collect();
    names.iter().for_each(|name| world.add(name, json!({})));
    world.deleted_at(1000);
    names.iter().for_each(|name| world.pod(name, "head", unready()));
    world.deleted_at(1000);
    let waves = [1060, 1061, 1179, 1180].map(|second| {
        let deleted = world.deleted_at(second);
        deleted.iter().for_each(|name| world.cluster(name, deleted_at(second)));
        deleted.len()
    });
    assert_eq!(waves, [2, 0, 0, 2]);
}

#[test]
fn each_replacement_that_breaks_waits_twice_as_long_until_the_run_ends() {
    let mut world = World::new(json!({"repair": {"graceSeconds": 0}}));
    let (mut now, mut waits) = (1000, Vec::new());
    for (number, lifetime) in [0, 0, 0, 0, 7200].into_iter().enumerate() {
        let name = format!("s-{number}");
        world.add(&name, created_at(now));
        now += lifetime;
        world.deleted_at(now);
        world.pod(&name, "head", unready());
        let wait = (0..100).find(|wait| !world.deleted_at(now + wait).is_empty()).unwrap();
        waits.push(wait);
        now += wait;
        world.bench.remove::<Cluster>(&name);
        ["head", "worker"].into_iter().for_each(|role| world.bench.remove::<Pod>(&format!("{name}-{role}")));
    }
    assert_eq!(waits, [0, 10, 20, 40, 0]);
}

#[test]
fn few_replica_sets_begin_a_repair_in_any_minute() {
    let mut world = World::new(json!({}));
    world.add("s-a", json!({}));
    world.deleted_at(1000);
    world.pod("s-a", "head", unready());
    world.deleted_at(1000);
    world.set["metadata"]["resourceVersion"] = "2".into();
    for (name, repair) in [
        ("a", json!({"lastTime": at(1050)})),
        ("b", json!({"lastTime": at(1055)})),
        ("c", json!({"nextTime": at(1059)})),
    ] {
        world.bench.put::<ReplicaSet>(json!({"metadata": {"name": name}, "status": {"repair": repair}})).unwrap();
    }
    assert_eq!([1060, 1109, 1110].map(|second| world.deleted_at(second).len()), [0, 0, 1]);
}

#[test]
fn the_end_of_a_run_of_repairs_is_no_reason_to_write() {
    let mut world = World::new(json!({}));
    world.add("c", json!({}));
    world.set["status"] = json!({"repair": {"lastTime": at(900), "runStartTime": at(900), "relapses": 1}});
    world.deleted_at(1000);
    world.bench.now = at(90_000);
    assert!(world.reconcile().status.is_none());
}
