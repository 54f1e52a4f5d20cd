use ray_api::strategy::Bounds;

use crate::sizing::{Limit, Load, Sizing};

fn load(size: i32, available: i32) -> Load {
    Load { size, available, present: size, ..Load::default() }
}

/// The last ReplicaSet is the new one.
fn fleet(replicas: i32, (surge, unavailable): (i32, i32), loads: &[Load]) -> Sizing {
    let bounds = Bounds { recreate: surge + unavailable == 0, surge, unavailable };
    Sizing { replicas, bounds, loads: loads.into(), new: Some(loads.len() - 1), good: Some(0), last_total: 0 }
}

#[test]
fn a_rollout_takes_a_deployments_steps_and_counts_what_is_terminating() {
    let (empty, rolling, recreate) = (load(0, 0), (3, 2), (0, 0));
    for (case, bounds, loads, expected) in [
        ("surge first", rolling, vec![load(10, 10), empty], vec![10, 3]),
        ("then the allowance", rolling, vec![load(10, 10), load(3, 0)], vec![8, 3]),
        (
            "terminating clusters hold their place",
            rolling,
            vec![Load { present: 9, ..load(8, 8) }, load(3, 0)],
            vec![8, 4],
        ),
        ("nothing more until one is up", rolling, vec![load(8, 8), load(5, 0)], vec![8, 5]),
        ("one up, one down", rolling, vec![load(8, 8), load(5, 1)], vec![7, 5]),
        ("a failed revision goes before a good one", rolling, vec![load(8, 8), load(5, 0), empty], vec![8, 0, 0]),
        (
            "a stale status is not acted on",
            rolling,
            vec![Load { unobserved: true, ..load(8, 8) }, load(3, 3)],
            vec![8, 3],
        ),
        ("a blip costs the good one nothing", rolling, vec![load(8, 6), load(5, 0), empty], vec![8, 0, 0]),
        ("too large", rolling, vec![empty, load(12, 12)], vec![0, 10]),
        ("recreate empties first", recreate, vec![load(10, 10), empty], vec![0, 0]),
        ("and waits for the pods", recreate, vec![Load { present: 1, ..empty }, empty], vec![0, 0]),
        ("even those of a dead node", recreate, vec![Load { stuck: true, ..empty }, empty], vec![0, 0]),
        ("and then fills", recreate, vec![empty, empty], vec![0, 10]),
    ] {
        assert_eq!(fleet(10, bounds, &loads).roll(loads.len() - 1), expected, "{case}");
    }
}

#[test]
fn a_change_of_replicas_is_shared_in_proportion() {
    let sized = |size| Load { sized_for: Some(10), sized_within: Some(13), ..load(size, 0) };
    for (replicas, sizes, expected) in [
        (15, vec![8, 5], vec![11, 7]),
        (5, vec![8, 5], vec![5, 3]),
        (0, vec![8, 5], vec![0, 0]),
        (11, vec![6, 1, 6], vec![6, 1, 7]),
        (4, vec![10, 0], vec![4, 0]),
        (4, vec![0, 0], vec![0, 4]),
        (i32::MAX, vec![8, 5], vec![1321528398, 825955249]),
    ] {
        let loads: Vec<_> = sizes.into_iter().map(sized).collect();
        assert_eq!(
            fleet(replicas, (3, 2), &loads).scale(),
            expected.into_iter().map(Some).collect::<Vec<_>>(),
            "{replicas}"
        );
    }
    let loads = [sized(8), Load { unobserved: true, ..sized(5) }];
    assert_eq!(fleet(15, (3, 2), &loads).scale(), [None, Some(7)], "a share that is held back is not given away");
}

#[test]
fn scaling_down_in_mid_rollout_keeps_the_available_clusters_that_the_floor_needs() {
    let sized = |size, available| Load { sized_for: Some(4), sized_within: Some(5), ..load(size, available) };
    assert_eq!(fleet(3, (1, 0), &[sized(3, 3), sized(2, 0)]).scale(), [Some(3), Some(1)]);
}

/// What a ReplicaSet really has, which its status shows late.
#[derive(Clone, Copy, Default)]
struct Real {
    up: i32,
    starting: i32,
    going: i32,
}

#[test]
fn under_any_timing_a_rollout_keeps_its_bounds_and_completes() {
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (replicas, surge) = (rng.i32(1..8), rng.i32(0..4));
        let unavailable = rng.i32(0..3).min(replicas);
        let mut fleet = fleet(replicas, (surge, unavailable), &[load(replicas, replicas), load(0, 0), load(0, 0)]);
        let mut real = [Real { up: replicas, ..Real::default() }, Real::default(), Real::default()];
        let mut new = 1;
        // Half the seeds have canaries and failures. The first ReplicaSet is the last good one.
        let limits = [Limit::Canary(rng.i32(1..4)), Limit::Halted(rng.i32(0..3)), Limit::RolledBack];
        let limits = if seed % 2 == 0 { &[][..] } else { &limits[usize::from(fleet.bounds.recreate) * 2..] };
        let mut limit = None;
        let goals = |fleet: &Sizing, new, limit| match limit {
            Some(limit) => fleet.goals((new, 0), limit, false),
            None => fleet.all_to(new),
        };
        for step in 0..2000 {
            if step < 200 && rng.u8(..40) == 0 {
                new = rng.usize(..3);
                limit = limits.get(rng.usize(..4)).copied().filter(|_| new > 0);
            }
            let position = rng.usize(..3);
            let (load, set) = (&mut fleet.loads[position], &mut real[position]);
            match rng.u8(..5) {
                0 if set.starting > 0 => (set.starting, set.up) = (set.starting - 1, set.up + 1),
                1 if set.going > 0 => set.going -= 1,
                2 | 3 => {
                    let surplus = (set.up + set.starting - load.size).max(0);
                    let unready = surplus.min(set.starting);
                    (set.starting, set.up, set.going) =
                        (set.starting - unready, set.up - (surplus - unready), set.going + surplus);
                    set.starting += (load.size - set.up - set.starting - set.going).max(0);
                    if rng.bool() {
                        *load = Load {
                            available: set.up,
                            present: set.up + set.starting + set.going,
                            unobserved: false,
                            ..*load
                        };
                    }
                }
                _ => {
                    let failed = limit.filter(|limit| !matches!(limit, Limit::Canary(_))).map(|_| new);
                    let sizes = fleet.towards(&goals(&fleet, new, limit), failed);
                    for (load, size) in fleet.loads.iter_mut().zip(sizes) {
                        (load.unobserved, load.size) = (load.unobserved || load.size != size, size);
                    }
                }
            }
            let present = real.map(|set| set.up + set.starting + set.going);
            assert!(present.iter().sum::<i32>() <= replicas + surge, "seed {seed}");
            if fleet.bounds.recreate {
                assert!(present.iter().filter(|count| **count > 0).count() <= 1, "seed {seed}");
            } else {
                assert!(real.iter().map(|set| set.up).sum::<i32>() >= replicas - unavailable, "seed {seed}");
            }
        }
        let up = real.map(|set| set.up);
        let (total, spare) = (up.iter().sum::<i32>(), i32::from(matches!(limit, Some(Limit::Canary(_)))));
        assert!(up == *goals(&fleet, new, limit) && (replicas..=replicas + spare).contains(&total), "seed {seed}");
    }
}
