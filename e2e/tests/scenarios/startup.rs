//! Starting before the CRDs, in any order, and for some namespaces or all.

use e2e::prelude::*;
use e2e::{Launch, checkout};

/// Also the one scenario with no `--watch-namespace`, which needs a control plane to itself.
#[test]
fn controllers_wait_for_their_crds_and_serve_every_namespace_once_kubectl_applies_them() {
    const REMEDY: &str = "kubectl apply -f deploy/crds";
    let plane = ControlPlane::private(&[]);
    let (mut s, other) = (Scenario::on(plane.clone()), Scenario::on(plane.clone()));
    for daemon in Daemon::ALL {
        let controller = s.run(Launch::new(daemon, &plane));
        let explains = |text: &str| text.contains(&daemon.kind().crd()) && text.contains(REMEDY);
        eventually(&format!("{daemon} to say what is missing"), || {
            let (code, body) = controller.probe("/readyz");
            assert_eq!(code, 503, "{body}");
            ensure!(explains(&body), "/readyz: {body}");
            let records = controller.log().records();
            ensure!(records.iter().any(|line| line["level"] == "WARN" && explains(&line.to_string())), "{records:?}");
            Ok(())
        });
        assert_eq!(controller.probe("/healthz").0, 200);
    }
    let waiting = s.controller(Daemon::Fleet);
    assert_eq!(waiting.terminate().code(), Some(0));
    waiting.start();

    let crds = checkout::path("deploy/crds");
    s.kubectl().run(&["apply", "-f", crds.to_str().unwrap()]);
    s.controllers().iter().for_each(|controller| controller.until_ready());
    for namespace in [&s, &other] {
        namespace.apply(&manifest::fleet("llm", 1));
        namespace.until_ready(FLEET, "llm", 1);
    }
}

#[test]
fn the_controllers_start_in_any_order() {
    let [a, b, c] = Daemon::ALL;
    for order in [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]] {
        let mut s = Scenario::without_controllers();
        s.apply(&manifest::fleet("llm", 1));
        for daemon in order {
            s.run(s.launch(daemon)).until_ready();
        }
        s.until_ready(FLEET, "llm", 1);
        assert_eq!(s.list(POD).len(), 2, "{order:?}");
    }
}

#[test]
fn only_the_listed_namespaces_are_watched() {
    let [mut first, second, unlisted] = [(); 3].map(|()| Scenario::without_controllers());
    for daemon in Daemon::ALL {
        unlisted.apply(&manifest::replicated(daemon.kind(), "llm", 1));
    }
    let before = unlisted.all_uids();
    let listed = format!("{},{}", first.namespace(), second.namespace());
    first.run_all(|launch| launch.flag("--watch-namespace", &listed));

    for namespace in [&first, &second] {
        namespace.apply(&manifest::fleet("llm", 1));
        namespace.until_ready(FLEET, "llm", 1);
    }
    first.settle();

    assert_eq!(unlisted.all_uids(), before);
    let audit = unlisted.audit();
    for daemon in Daemon::ALL {
        assert_eq!(audit.requests(daemon).next(), None);
    }
}

#[test]
fn a_namespace_that_can_no_longer_be_watched_stops_no_other() {
    let [mut s, lost] = [(); 2].map(|()| Scenario::without_controllers());
    let listed = format!("{},{}", s.namespace(), lost.namespace());
    s.run_all(|launch| launch.flag("--watch-namespace", &listed));
    // As when it is deleted.
    lost.list(kind::ROLE).iter().for_each(|role| lost.delete(kind::ROLE, role.name(), Cascade::Background));
    for daemon in Daemon::ALL {
        eventually(&format!("{daemon} to name the namespace"), || {
            s.controller(daemon).crash_and_restart();
            eventually("its lists", || {
                let body = s.controller(daemon).probe("/readyz").1;
                ensure!(!body.contains("waiting for the list"), "{body}");
                Ok(())
            });
            ensure!(s.controller(daemon).probe("/readyz").1.contains(lost.namespace()), "it is ready");
            Ok(())
        });
    }
    s.apply(&manifest::fleet("llm", 1));
    s.until_ready(FLEET, "llm", 1);
    assert_eq!(s.controller(Daemon::Fleet).metrics().sum("rayfleet_ready", &[]), Some(0.0));
}
