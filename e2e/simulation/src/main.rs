//! Runs the controllers' real planners, caches and expectations against an in-memory API, on virtual time.
//!
//! A seed decides a fleet, what its user does, what goes wrong and the order of everything.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic fails the seed")]

mod api;
mod at_rest;
mod bounds;
mod calls;
mod images;
mod jobs;
mod maintenance;
mod mischief;
mod nodes;
mod object;
mod platform;
mod process;
mod queue;
mod rollouts;
mod servers;
mod services;
mod story;
mod trace;
mod user;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use clap::Parser;
use process::Mutant;
use story::{Setting, Story};
use world::Tally;

/// Runs the controllers against an in-memory API, with faults. The first failure is printed with its trace.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 2000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// What happens to the fleet
    #[arg(long, value_enum, default_value_t)]
    story: Story,
    /// Take a safeguard away, to see that the simulation can fail
    #[arg(long)]
    without: Option<Mutant>,
    /// Stop at this many failures
    #[arg(long, default_value_t = 1)]
    failures: u64,
}

fn main() -> ExitCode {
    let Arguments { seeds, from, story, without, failures } = Arguments::parse();
    let setting = Setting { story, mutant: without };
    let started = Instant::now();
    let (tally, found) = search(from..from.saturating_add(seeds), setting, failures);
    if let Some(seed) = found.keys().next() {
        println!("{}", story::run(*seed, setting, true).trace.join("\n"));
    }
    println!("in {:.0?}: {tally:?}", started.elapsed());
    found.iter().for_each(|(seed, violation)| println!("seed {seed} FAILED: {violation}"));
    if found.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Runs seeds on every core until so many have failed.
fn search(seeds: Range<u64>, setting: Setting, most: u64) -> (Tally, BTreeMap<u64, String>) {
    let (next, failed) = (AtomicU64::new(seeds.start), AtomicU64::new(0));
    let work = || {
        let (mut tally, mut found) = (Tally::new(), BTreeMap::new());
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < seeds.end)
            && failed.load(Ordering::Relaxed) < most
        {
            let outcome = story::run(seed, setting, false);
            outcome.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
            if let Some(violation) = outcome.violation {
                failed.fetch_add(1, Ordering::Relaxed);
                found.insert(seed, violation);
            }
        }
        (tally, found)
    };
    thread::scope(|scope| {
        let threads: Vec<_> =
            (0..thread::available_parallelism().map_or(1, Into::into)).map(|_| scope.spawn(work)).collect();
        let (mut total, mut all) = (Tally::new(), BTreeMap::new());
        for (tally, found) in threads.into_iter().map(|thread| thread.join().unwrap()) {
            tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count);
            all.extend(found);
        }
        (total, all)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails on any violation, and unless each of the things in `everything` has happened many times.
    fn assert_invariants_hold(story: Story, seeds: u64, everything: &str) {
        let setting = Setting { story, mutant: None };
        let (tally, found) = search(0..seeds, setting, 1);
        if let Some((seed, violation)) = found.first_key_value() {
            panic!("{}\nseed {seed}: {violation}", story::run(*seed, setting, true).trace.join("\n"));
        }
        assert!(everything.split(' ').all(|what| tally.get(what) > Some(&10)), "{tally:?}");
    }

    #[test]
    fn the_invariants_hold_while_nodes_are_drained() {
        let everything = "drain cordon-all uncordon spot-notice replace delete-cluster switch-policy patch crash edit";
        assert_invariants_hold(Story::Maintenance, 300, everything);
    }

    #[test]
    fn the_invariants_hold_in_a_queue() {
        let everything = "submit-job submit-urgent-job end-jobs raise-quota restart replace-in-place crash edit";
        assert_invariants_hold(Story::Queue, 600, everything);
    }

    #[test]
    fn a_job_runs_at_most_once_and_leaks_nothing() {
        let everything = "head-restart head-loss submitter-loss cluster-loss outage suspend delete crash lag lie \
                          retry Complete Failed";
        assert_invariants_hold(Story::Jobs, 1000, everything);
        let (_, found) = search(0..20_000, Setting { story: Story::Jobs, mutant: Some(Mutant::Sessions) }, 1);
        assert!(found.values().any(|violation| violation.contains("twice")), "{found:?}");
    }

    #[test]
    fn a_service_always_serves_and_leaks_no_cluster() {
        let everything = "new-image revert serve-config bad-config invalid-edit scale strategy suspend queue delete \
                          head-loss cluster-loss outage crash lag lie switch step rollback takeover";
        assert_invariants_hold(Story::Services, 300, everything);
        let (_, found) = search(0..2000, Setting { story: Story::Services, mutant: Some(Mutant::Readiness) }, 1);
        assert!(found.values().any(|violation| violation.contains("has not run")), "{found:?}");
    }

    #[test]
    fn the_invariants_hold_for_two_thousand_seeds() {
        let everything = "scale edit pause undo suspend recreate promote lag relist crash time-out conflict pod-loss \
                          crash-loop slow-termination second-head namesake repair rollback eviction cordon lower-quota \
                          autoscale replace-in-place bad-revision-stopped server-fault network-outage bad-gpu dead-node";
        assert_invariants_hold(Story::Rollouts, 2000, everything);
    }

    #[test]
    fn each_missing_safeguard_is_caught() {
        for (mutant, expected) in [
            (Mutant::Expectations, "a create made"),
            (Mutant::UidCheck, "belongs to someone else"),
            (Mutant::TerminatingCount, "a create made"),
        ] {
            let (_, found) = search(0..2000, Setting { mutant: Some(mutant), ..Setting::default() }, 1);
            assert!(found.values().any(|violation| violation.contains(expected)), "{mutant:?}: {found:?}");
        }
    }

    #[test]
    fn a_seed_repeats_exactly() {
        let trace = |seed| story::run(seed, Setting::default(), true).trace;
        (0..10).for_each(|seed| assert_eq!(trace(seed), trace(seed)));
    }
}
