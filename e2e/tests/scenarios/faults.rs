//! One story, told with each fault: it must end as it does undisturbed, with as many objects made and deleted.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use e2e::kind::{CHAIN, CRD, ROLE};
use e2e::prelude::*;
use e2e::{Call, Controller, Fault, Launch, Proxy, crds};

/// How many of each kind there have been and are left, and the fleet's conditions.
type Ending = (BTreeMap<&'static str, [usize; 2]>, BTreeMap<String, String>);

/// A rollout, in whose midst `strike` is called, then a suspension and a repair. `heal` leaves sound controllers running.
fn story(s: &mut Scenario, strike: impl FnOnce(&mut Scenario), heal: impl FnOnce(&mut Scenario)) -> Ending {
    let history = s.record(&CHAIN);
    let fleet = manifest::with_bounds(&manifest::fleet("llm", 2), 1, 0).with("/spec/repair/graceSeconds", 600);
    s.apply(&fleet);
    s.until_ready(FLEET, "llm", 2);
    let starting = s.kubelet().rule(Pods::all().image(V2), Behaviour::HoldStart);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_count(POD, 6);
    strike(s);
    s.kubelet().lift(starting);
    s.until_ready(FLEET, "llm", 2);

    let cluster = s.until_count(CLUSTER, 2).remove(0);
    s.set(CLUSTER, cluster.name(), "/spec/suspend", true);
    s.until_condition(CLUSTER, cluster.name(), "Ready", "False Suspended");
    s.until_condition(FLEET, "llm", "ClustersReady", "False Suspended");
    s.set(CLUSTER, cluster.name(), "/spec/suspend", false);
    s.until_ready(CLUSTER, cluster.name(), 1);
    s.until_ready(FLEET, "llm", 2);

    s.kubelet().rule(Pods::all().label("ray.io/cluster", cluster.name()), Behaviour::CrashLoopBackOff);
    s.set(FLEET, "llm", "/spec/repair/graceSeconds", 1);
    s.until_all(CLUSTER, "lose the broken one", |clusters| !uids(clusters).contains(cluster.uid()));
    s.until_ready(FLEET, "llm", 2);

    heal(s);
    s.settle();
    // Only the restart of a private API server may leave a gap in the history.
    if history.is_whole() || std::ptr::eq(s.plane(), &*ControlPlane::shared()) {
        history.assert_bounds_held();
    }
    let counts = CHAIN.map(|kind| (kind.plural, [history.ever(kind), s.list(kind).len()]));
    let state = |it: &Value| (it.text("/type").into(), format!("{} {}", it["status"], it["reason"]));
    (counts.into(), s.only(FLEET).items("/status/conditions").iter().map(state).collect())
}

static UNDISTURBED: LazyLock<Ending> = LazyLock::new(|| story(&mut Scenario::start(), |_| (), |_| ()));

fn behind_proxies(mut s: Scenario) -> (Scenario, [Proxy; 3]) {
    let proxies = Daemon::ALL.map(|daemon| {
        let proxy = Proxy::start(s.plane());
        s.run(s.launch(daemon).through(&proxy)).until_ready();
        proxy
    });
    (s, proxies)
}

/// Each controller's every third write meets the fault of that number.
fn with_faulty_writes(fault: fn(usize) -> Fault) {
    let (mut s, proxies) = behind_proxies(Scenario::without_controllers());
    let counts = proxies.each_ref().map(|proxy| {
        let count = Arc::new(AtomicUsize::new(0));
        let writes = count.clone();
        proxy.rule(move |call| match call.is_write().then(|| writes.fetch_add(1, Ordering::Relaxed)) {
            Some(number) if number % 3 == 0 => fault(number / 3),
            _ => Fault::None,
        });
        count
    });
    assert_eq!(story(&mut s, |_| (), |_| proxies.iter().for_each(Proxy::heal)), *UNDISTURBED);
    assert!(counts.iter().all(|count| count.load(Ordering::Relaxed) > 10));
}

#[track_caller]
fn until_unready(controller: &Controller, why: &str) {
    eventually(&format!("{} to say {why:?}", controller.daemon()), || {
        let (code, body) = controller.probe("/readyz");
        ensure!(code == 503 && body.contains(why), "{body}");
        Ok(())
    });
}

#[test]
fn undisturbed_it_makes_five_clusters_and_twelve_pods() {
    let counts = CHAIN.map(|kind| UNDISTURBED.0[kind.plural]);
    assert_eq!(counts, [[1, 1], [2, 2], [5, 2], [12, 4], [5, 2]]);
}

#[test]
fn sigkill_after_each_write() {
    let mut s = Scenario::without_controllers();
    let crashing = Daemon::ALL.map(|daemon| s.launch(daemon).crashing(Proxy::start(s.plane())));
    let heal = |s: &mut Scenario| {
        assert!(crashing.map(|controller| controller.stop()).iter().all(|deaths| *deaths > 10));
        s.run_all(|launch| launch);
    };
    assert_eq!(story(&mut s, |_| (), heal), *UNDISTURBED);
}

#[test]
fn writes_that_get_429_or_500() {
    with_faulty_writes(|number| Fault::Refuse(if number % 4 == 0 { 429 } else { 500 }));
}

#[test]
fn writes_that_take_effect_and_get_504_or_a_dropped_connection() {
    with_faulty_writes(|number| if number % 2 == 0 { Fault::RefuseAfterwards(504) } else { Fault::Drop });
}

#[test]
fn writes_that_get_504_and_take_effect_later() {
    with_faulty_writes(|_| Fault::Late(Duration::from_millis(400)));
}

#[test]
fn a_connection_that_hangs() {
    let (mut s, proxies) = behind_proxies(Scenario::without_controllers());
    let hang_once = |proxy: &Proxy| {
        let mut fault = Some(Fault::Hang);
        proxy.rule(move |call| fault.take_if(|_| call.is_write()).unwrap_or(Fault::None));
    };
    assert_eq!(story(&mut s, |_| proxies[1..].iter().for_each(hang_once), |_| ()), *UNDISTURBED);
}

#[test]
fn watches_that_are_held_up_for_good() {
    let (mut s, proxies) = behind_proxies(Scenario::without_controllers());
    // From the start, so that each has written what its watch will never show.
    proxies.iter().zip(Daemon::ALL).for_each(|(proxy, daemon)| proxy.hold_watches(daemon.child().plural));
    assert_eq!(story(&mut s, |_| (), |_| ()), *UNDISTURBED);
}

#[test]
fn watches_that_break_and_get_410() {
    let (mut s, proxies) = behind_proxies(Scenario::without_controllers());
    let relists = Arc::new(AtomicUsize::new(0));
    let expire = |proxy: &Proxy| {
        let (mut told, relists) = (Vec::new(), relists.clone());
        proxy.rule(move |call: &Call| {
            let source = call.path.split("resourceVersion").next().unwrap().to_owned();
            relists.fetch_add(call.path.contains("limit=").into(), Ordering::Relaxed);
            if !call.is_watch() || told.contains(&source) {
                return Fault::None;
            }
            told.push(source);
            Fault::Gone
        });
        proxy.cut_watches();
    };
    assert_eq!(story(&mut s, |_| proxies.iter().for_each(expire), |_| ()), *UNDISTURBED);
    assert!(relists.load(Ordering::Relaxed) >= 8);
}

#[test]
fn permissions_that_are_removed_and_restored() {
    let (mut s, proxies) = behind_proxies(Scenario::without_controllers());
    let strike = |s: &mut Scenario| {
        let roles = s.list(ROLE);
        roles.iter().for_each(|role| drop(s.set(ROLE, role.name(), "/rules", json!([]))));
        for (controller, proxy) in s.controllers().iter().zip(&proxies) {
            eventually("a refusal", || {
                // An open watch is not authorised again.
                proxy.cut_watches();
                ensure!(controller.probe("/readyz").1.contains("waiting for permission"), "none yet");
                Ok(())
            });
        }
        roles.iter().for_each(|role| drop(s.set(ROLE, role.name(), "/rules", role["rules"].clone())));
    };
    assert_eq!(story(&mut s, strike, |_| ()), *UNDISTURBED);
}

#[test]
fn leaders_that_are_frozen_past_their_leases_and_then_continued() {
    let mut s = Scenario::without_controllers();
    let namespace = s.namespace().to_owned();
    let electing = |launch: Launch| {
        launch.flag("--enable-leader-election", "true").flag("--leader-election-namespace", &namespace)
    };
    s.run_all(electing);
    let strike = |s: &mut Scenario| {
        s.run_all(electing);
        s.controllers()[..3].iter().for_each(Controller::freeze);
        // The frozen ones wake to news that they would act on.
        s.kubelet().rule(Pods::all(), Behaviour::StartAfter(Duration::ZERO));
        s.until(FLEET, "llm", "go on under the standbys", |fleet| fleet.count("updatedReplicas") == 2);
        s.controllers()[..3].iter().for_each(Controller::thaw);
    };
    assert_eq!(story(&mut s, strike, |_| ()), *UNDISTURBED);
}

#[test]
fn a_crd_that_is_removed_or_not_served_and_an_api_server_that_restarts() {
    let mut s = Scenario::on(ControlPlane::private(&crds::ours()));
    s.run_all(|launch| launch);
    // Removing a CRD removes its objects, so that is done before there are any.
    let name = REPLICA_SET.crd();
    s.delete(CRD, &name, Cascade::Background);
    until_unready(&s.controllers()[0], "waiting for the CRD");
    s.until_count(CRD, 2);
    s.apply(crds::ours().iter().find(|crd| crd.name() == name).unwrap());
    s.controllers().iter().for_each(Controller::until_ready);

    let strike = |s: &mut Scenario| {
        s.plane().restart_api_server();
        s.set(CRD, &name, "/spec/versions/0/served", false);
        s.controllers()[..2].iter().for_each(|controller| until_unready(controller, "waiting for the CRD"));
        s.set(CRD, &name, "/spec/versions/0/served", true);
        s.controllers().iter().for_each(Controller::until_ready);
    };
    assert_eq!(story(&mut s, strike, |_| ()), *UNDISTURBED);
}

#[test]
fn a_cluster_that_has_healed_unseen_is_not_repaired() {
    let (s, proxies) = behind_proxies(Scenario::without_controllers());
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    let (before, crashing) = (s.all_uids(), s.kubelet().rule(Pods::workers(), Behaviour::CrashLoopBackOff));
    s.until_condition(FLEET, "llm", "ClustersReady", "False CrashLoopBackOff");
    proxies[1].hold_watches("pods");
    s.kubelet().lift(crashing);
    s.until_ready(CLUSTER, s.only(CLUSTER).name(), 1);
    s.set(FLEET, "llm", "/spec/repair/graceSeconds", 0);
    s.until_ready(FLEET, "llm", 1);
    assert_eq!(s.all_uids(), before);
}
