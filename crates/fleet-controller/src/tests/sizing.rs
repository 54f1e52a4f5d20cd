use ray_api::strategy::Bounds;

use crate::sizing::{ReplicaCounts, Revision, RolloutMode, Sizing};

fn counts(desired: i32, available: i32) -> ReplicaCounts {
    ReplicaCounts { desired, available, total: desired, ..ReplicaCounts::default() }
}

/// The first ReplicaSet is the last good one, and the last is the new one.
fn fleet(replicas: i32, (surge, unavailable): (i32, i32), all: &[ReplicaCounts]) -> Sizing<'static> {
    let bounds = Bounds { recreate: surge + unavailable == 0, surge, unavailable };
    let revision = |(position, counts): (usize, &ReplicaCounts)| Revision {
        counts: *counts,
        is_new: position == all.len() - 1,
        is_last_good: position == 0,
        ..Revision::default()
    };
    Sizing {
        replicas,
        bounds,
        revisions: all.iter().enumerate().map(revision).collect(),
        last_total: 0,
        is_rollout_blocked: false,
    }
}

fn roll(mut fleet: Sizing<'_>) -> Vec<i32> {
    fleet.set_targets(RolloutMode::Rolling);
    fleet.set_next_sizes(RolloutMode::Rolling);
    fleet.revisions.iter().map(|revision| revision.next).collect()
}

/// None for a revision that is blocked by the surge.
fn scale(mut fleet: Sizing<'_>) -> Vec<Option<i32>> {
    fleet.set_targets(RolloutMode::ScaleOnly);
    fleet.set_next_sizes(RolloutMode::ScaleOnly);
    fleet.revisions.iter().map(|revision| (!revision.blocked_by_surge).then_some(revision.next)).collect()
}

#[test]
fn a_rollout_takes_a_deployments_steps_and_counts_what_is_terminating() {
    let (empty, rolling, recreate) = (counts(0, 0), (3, 2), (0, 0));
    for (case, bounds, all, expected) in [
        ("surge first", rolling, vec![counts(10, 10), empty], vec![10, 3]),
        ("then the allowance", rolling, vec![counts(10, 10), counts(3, 0)], vec![8, 3]),
        (
            "terminating clusters hold their place",
            rolling,
            vec![ReplicaCounts { total: 9, ..counts(8, 8) }, counts(3, 0)],
            vec![8, 4],
        ),
        ("nothing more until one is up", rolling, vec![counts(8, 8), counts(5, 0)], vec![8, 5]),
        ("one up, one down", rolling, vec![counts(8, 8), counts(5, 1)], vec![7, 5]),
        ("a failed revision goes before a good one", rolling, vec![counts(8, 8), counts(5, 0), empty], vec![8, 0, 0]),
        (
            "a stale status is not acted on",
            rolling,
            vec![ReplicaCounts { is_stale: true, ..counts(8, 8) }, counts(3, 3)],
            vec![8, 3],
        ),
        ("a blip costs the good one nothing", rolling, vec![counts(8, 6), counts(5, 0), empty], vec![8, 0, 0]),
        (
            "an overtaken revision's clusters that have no room go at once",
            (7, 0),
            vec![counts(5, 5), ReplicaCounts { unplaced: 1, ..counts(2, 0) }, counts(10, 0)],
            vec![5, 1, 10],
        ),
        ("too large", rolling, vec![empty, counts(12, 12)], vec![0, 10]),
        ("recreate empties first", recreate, vec![counts(10, 10), empty], vec![0, 0]),
        ("and waits for the pods", recreate, vec![ReplicaCounts { total: 1, ..empty }, empty], vec![0, 0]),
        (
            "even those of a dead node",
            recreate,
            vec![ReplicaCounts { has_stuck_pods: true, ..empty }, empty],
            vec![0, 0],
        ),
        ("and then fills", recreate, vec![empty, empty], vec![0, 10]),
    ] {
        assert_eq!(roll(fleet(10, bounds, &all)), expected, "{case}");
    }
}

#[test]
fn a_change_of_replicas_is_shared_in_proportion() {
    let sized = |size| ReplicaCounts { desired_annotation: Some(10), max_annotation: Some(13), ..counts(size, 0) };
    for (replicas, sizes, expected) in [
        (15, vec![8, 5], vec![11, 7]),
        (5, vec![8, 5], vec![5, 3]),
        (0, vec![8, 5], vec![0, 0]),
        (11, vec![6, 1, 6], vec![6, 1, 7]),
        (4, vec![10, 0], vec![4, 0]),
        (4, vec![0, 0], vec![0, 4]),
        (i32::MAX, vec![8, 5], vec![1321528398, 825955249]),
    ] {
        let all: Vec<_> = sizes.into_iter().map(sized).collect();
        assert_eq!(
            scale(fleet(replicas, (3, 2), &all)),
            expected.into_iter().map(Some).collect::<Vec<_>>(),
            "{replicas}"
        );
    }
    let all = [sized(8), ReplicaCounts { is_stale: true, ..sized(5) }];
    assert_eq!(scale(fleet(15, (3, 2), &all)), [None, Some(7)], "a share that is held back is not given away");
}

#[test]
fn scaling_down_in_mid_rollout_keeps_the_available_clusters_that_the_floor_needs() {
    let sized = |size, available| ReplicaCounts {
        desired_annotation: Some(4),
        max_annotation: Some(5),
        ..counts(size, available)
    };
    assert_eq!(scale(fleet(3, (1, 0), &[sized(3, 3), sized(2, 0)])), [Some(3), Some(1)]);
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
        let mut fleet =
            fleet(replicas, (surge, unavailable), &[counts(replicas, replicas), counts(0, 0), counts(0, 0)]);
        let mut real = [Real { up: replicas, ..Real::default() }, Real::default(), Real::default()];
        let mut new = 1;
        // Half the seeds have canaries and failures. The first ReplicaSet is the last good one.
        let modes = [
            RolloutMode::Canary { max_new: rng.i32(1..4) },
            RolloutMode::Halted { keep: rng.i32(0..3) },
            RolloutMode::RollingBack,
        ];
        let modes = if seed % 2 == 0 { &[][..] } else { &modes[usize::from(fleet.bounds.recreate) * 2..] };
        let mut mode = RolloutMode::Rolling;
        for step in 0..2000 {
            if step < 200 && rng.u8(..40) == 0 {
                new = rng.usize(..3);
                let drawn = modes.get(rng.usize(..4)).copied();
                mode = if new > 0 { drawn.unwrap_or(RolloutMode::Rolling) } else { RolloutMode::Rolling };
            }
            for (position, revision) in fleet.revisions.iter_mut().enumerate() {
                revision.is_new = position == new;
            }
            let position = rng.usize(..3);
            let (reported, set) = (&mut fleet.revisions[position].counts, &mut real[position]);
            match rng.u8(..5) {
                0 if set.starting > 0 => (set.starting, set.up) = (set.starting - 1, set.up + 1),
                1 if set.going > 0 => set.going -= 1,
                2 | 3 => {
                    let surplus = (set.up + set.starting - reported.desired).max(0);
                    let unready = surplus.min(set.starting);
                    (set.starting, set.up, set.going) =
                        (set.starting - unready, set.up - (surplus - unready), set.going + surplus);
                    set.starting += (reported.desired - set.up - set.starting - set.going).max(0);
                    if rng.bool() {
                        *reported = ReplicaCounts {
                            available: set.up,
                            total: set.up + set.starting + set.going,
                            is_stale: false,
                            ..*reported
                        };
                    }
                }
                _ => {
                    fleet.set_targets(mode);
                    fleet.set_next_sizes(mode);
                    for Revision { counts, next, .. } in &mut fleet.revisions {
                        counts.is_stale |= counts.desired != *next;
                        counts.desired = *next;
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
        let (total, spare) = (up.iter().sum::<i32>(), i32::from(matches!(mode, RolloutMode::Canary { .. })));
        fleet.set_targets(mode);
        fleet.set_next_sizes(mode);
        let targets: Vec<_> = fleet.revisions.iter().map(|revision| revision.target).collect();
        assert!(up == *targets && (replicas..=replicas + spare).contains(&total), "seed {seed}");
    }
}
