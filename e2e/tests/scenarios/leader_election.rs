//! One leader at a time, by a real Lease.

use e2e::kind::LEASE;
use e2e::prelude::*;
use e2e::{Controller, Fault, Launch, Proxy};

fn electing(s: &Scenario, daemon: Daemon) -> Launch {
    s.launch(daemon).flag("--enable-leader-election", "true").flag("--leader-election-namespace", s.namespace())
}

fn leads(controller: &Controller) -> bool {
    controller.metrics().sum("rayfleet_leader", &[]) == Some(1.0)
}

fn until_leading(controller: &Controller) {
    controller.until_exported("rayfleet_leader", &[], Some(1.0));
}

fn holder(s: &Scenario, daemon: Daemon) -> String {
    s.get(LEASE, daemon.lease()).text("/spec/holderIdentity").to_owned()
}

/// Leaders in the scenario, a ready fleet, and a standby for each leader.
fn leaders_and_standbys() -> (Scenario, [Controller; 3]) {
    let mut s = Scenario::without_controllers();
    for daemon in Daemon::ALL {
        until_leading(s.run(electing(&s, daemon)));
    }
    let standbys = Daemon::ALL.map(|daemon| electing(&s, daemon).start());
    standbys.iter().for_each(Controller::until_ready);
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    (s, standbys)
}

fn standbys_carry_on(s: &Scenario, standbys: &[Controller]) {
    let before = s.all_uids();
    standbys.iter().for_each(until_leading);
    s.scale(FLEET, "llm", 2);
    s.until_ready(FLEET, "llm", 2);
    assert!(s.all_uids().is_superset(&before), "the new leaders replaced something");
}

#[test]
fn a_standby_does_nothing_until_the_leader_hands_over_on_sigterm() {
    let (mut s, standbys) = leaders_and_standbys();
    s.settle();
    for standby in &standbys {
        assert!(!leads(standby), "two of {} lead", standby.daemon());
        assert_eq!(standby.metrics().sum("rayfleet_reconciles_total", &[]).unwrap_or(0.0), 0.0);
    }

    for daemon in Daemon::ALL {
        let leader = holder(&s, daemon);
        assert_eq!(s.controller(daemon).terminate().code(), Some(0));
        assert_ne!(holder(&s, daemon), leader, "{daemon} kept its Lease");
    }
    standbys_carry_on(&s, &standbys);
}

#[test]
fn a_standby_takes_over_once_the_lease_of_a_killed_leader_runs_out() {
    let (mut s, standbys) = leaders_and_standbys();
    let leaders = Daemon::ALL.map(|daemon| holder(&s, daemon));
    for daemon in Daemon::ALL {
        s.controller(daemon).kill();
    }
    standbys_carry_on(&s, &standbys);
    for (daemon, leader) in Daemon::ALL.into_iter().zip(leaders) {
        assert_ne!(holder(&s, daemon), leader);
    }
}

#[test]
fn another_operators_lease_keeps_the_controller_idle_however_old_its_timestamps_look() {
    let mut s = Scenario::without_controllers();
    let daemon = Daemon::RayCluster;
    // The holder's clock may be wrong, so only the time since the Lease was seen to change counts.
    let spec =
        json!({"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": "2001-01-01T00:00:00.000000Z"});
    s.apply(&manifest::object(LEASE, daemon.lease(), json!({"spec": spec})));
    s.apply(&manifest::cluster("ray", 1));
    s.run(electing(&s, daemon)).until_ready();

    eventually("a second look at the Lease", || {
        let looks = s.audit().requests(daemon).filter(|entry| entry["objectRef"]["resource"] == LEASE.plural).count();
        ensure!(looks >= 2, "{looks} so far");
        Ok(())
    });
    assert_eq!(s.audit().writes(daemon), [""; 0]);
    assert_eq!(holder(&s, daemon), "other");

    s.patch(LEASE, daemon.lease(), &json!({"spec": {"holderIdentity": ""}}));
    s.until_ready(CLUSTER, "ray", 1);
}

#[test]
fn a_leader_that_cannot_renew_stops_before_a_standby_starts_and_stays_live() {
    let mut s = Scenario::without_controllers();
    let (daemon, proxy) = (Daemon::RayCluster, Proxy::start(s.plane()));
    until_leading(s.run(electing(&s, daemon).through(&proxy)));
    let standby = electing(&s, daemon).start();
    s.apply(&manifest::cluster("ray", 0));
    s.until_ready(CLUSTER, "ray", 0);

    // Its other requests would still get through.
    proxy.rule(|call| if call.is_for("leases") { Fault::Hang } else { Fault::None });
    let (first, leader) = (holder(&s, daemon), &s.controllers()[0]);
    eventually("the leader to stand down", || {
        ensure!(!leads(leader), "it leads");
        Ok(())
    });
    assert_eq!(holder(&s, daemon), first, "its Lease had ended already");

    proxy.rule(|call| {
        assert!(!call.is_write(), "{call:?}");
        Fault::Hang
    });
    proxy.cut_watches();
    s.scale(CLUSTER, "ray", 2);
    s.until_ready(CLUSTER, "ray", 2);
    assert!(leads(&standby) && leader.probe("/healthz").0 == 200);
    assert_eq!(
        leader.metrics().sum("rayfleet_api_requests_total", &[("verb", "create"), ("resource", "pods")]),
        Some(1.0)
    );
}

#[test]
fn kuberay_leading_by_another_lease_keeps_the_controller_unready_unless_it_serves_other_namespaces() {
    let [mut s, theirs] = [(); 2].map(|()| Scenario::without_controllers());
    let daemon = Daemon::RayCluster;
    let operator = |name, scope: &str| {
        theirs.apply(&manifest::pod(name).with("/spec/containers/0/args", json!(["--watch-namespace", scope])));
        let spec = json!({"holderIdentity": format!("{name}_1"), "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
        theirs.apply(&manifest::object(LEASE, daemon.lease(), json!({"spec": spec})));
    };
    let explains = |s: &Scenario| {
        eventually("the controller to explain", || {
            let (code, body) = s.controllers()[0].probe("/readyz");
            ensure!(
                code == 503 && body.contains(&format!("KubeRay holds the Lease {}/", theirs.namespace())),
                "{body}"
            );
            ensure!(!leads(&s.controllers()[0]), "it leads");
            Ok(())
        });
    };
    operator("overlapping", s.namespace());
    s.apply(&manifest::cluster("ray", 0));
    s.run(electing(&s, daemon).flag("--watch-namespace", &format!("{},{}", s.namespace(), theirs.namespace())));
    explains(&s);
    assert_eq!(s.audit().writes(daemon), [""; 0]);

    operator("apart", "elsewhere");
    s.until_ready(CLUSTER, "ray", 0);
    operator("returned", "");
    explains(&s);
}

#[test]
fn instances_for_different_namespaces_lead_side_by_side() {
    let [mut first, mut second] = [(); 2].map(|()| Scenario::without_controllers());
    for s in [&mut first, &mut second] {
        let namespace = s.namespace().to_owned();
        s.run_all(|launch| {
            launch.flag("--enable-leader-election", "true").flag("--leader-election-namespace", &namespace)
        });
        s.apply(&manifest::fleet("llm", 1));
    }
    for s in [&first, &second] {
        s.until_ready(FLEET, "llm", 1);
        assert!(s.controllers().iter().all(leads));
    }
}
