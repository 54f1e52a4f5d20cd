//! The same script takes a native Deployment, under the real controller-manager, and a fleet through the same sizes.

use e2e::kind::{DEPLOYMENT, NATIVE_REPLICA_SET};
use e2e::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Move {
    Image(&'static str),
    Scale(i64),
    Pause(bool),
    /// One replica of this image turns ready.
    Ready(&'static str),
}

use Move::*;

/// No pod is ready until the script says so, which leaves neither controller a race to win.
const GATE: &str = "example.com/ready";

struct Twins(Scenario);

impl Twins {
    fn start(replicas: i64, strategy: Value) -> Self {
        let s = Scenario::start();
        s.kubelet().rule(Pods::all().label(GATE, "no"), Behaviour::Unready);
        let pod = json!({"metadata": {"labels": {"app": "twin", GATE: "no"}}, "spec": {"containers": [{"name": "ray", "image": "a"}]}});
        let spec = json!({"replicas": replicas, "strategy": strategy, "selector": {"matchLabels": {"app": "twin"}}});
        let cluster = json!({"metadata": {"labels": {"app": "twin"}}, "spec": {"headGroupSpec": {"template": pod}}});
        s.apply(&manifest::object(FLEET, "fleet", json!({"spec": spec.with("/template", cluster)})));
        s.apply(&manifest::object(DEPLOYMENT, "native", json!({"spec": spec.with("/template", pod)})));
        let twins = Self(s);
        twins.agree();
        twins
    }

    fn make(&self, step: Move) {
        let s = &self.0;
        for (kind, name, pod) in
            [(FLEET, "fleet", "/spec/template/spec/headGroupSpec/template"), (DEPLOYMENT, "native", "/spec/template")]
        {
            match step {
                Image(image) => s.set(kind, name, &format!("{pod}/spec/containers/0/image"), image),
                Scale(replicas) => s.set(kind, name, "/spec/replicas", replicas),
                Pause(paused) => s.set(kind, name, "/spec/paused", paused),
                Ready(image) => {
                    let waits = |pod: &Value| {
                        pod.name().starts_with(name)
                            && pod.text("/spec/containers/0/image") == image
                            && pod.label(GATE) == Some("no")
                    };
                    let pod =
                        s.list(POD).into_iter().find(waits).unwrap_or_else(|| panic!("{name} has no unready {image}"));
                    s.patch(POD, pod.name(), &json!({"metadata": {"labels": {GATE: "yes"}}}));
                    s.until(POD, pod.name(), "be ready", |pod| pod.is("Ready"))
                }
            };
        }
    }

    /// The fleet's sizes by image once it rests. Waits for the Deployment to show the same, and to have seen it all.
    fn agree(&self) -> Vec<(String, i64)> {
        let s = &self.0;
        let sizes = |kind, image: &str| {
            let size = |set: &Value| {
                (set.text(image).to_owned(), set["spec"]["replicas"].as_i64().unwrap(), set.count("availableReplicas"))
            };
            let mut sizes: Vec<_> = s.list(kind).iter().map(size).collect();
            sizes.sort();
            sizes
        };
        s.settle();
        let ours = sizes(REPLICA_SET, "/spec/template/spec/headGroupSpec/template/spec/containers/0/image");
        eventually("the Deployment to agree", || {
            let native = s.get(DEPLOYMENT, "native");
            let theirs = sizes(NATIVE_REPLICA_SET, "/spec/template/spec/containers/0/image");
            ensure!(theirs == ours, "it has {theirs:?}, and the fleet {ours:?}");
            let pods = s.list(POD).iter().filter(|pod| pod.name().starts_with("native")).count() as i64;
            let seen = (native.count("replicas"), native.count("availableReplicas"));
            ensure!(native.is_observed() && seen == (pods, ours.iter().map(|size| size.2).sum()), native.summary());
            Ok(())
        });
        ours.into_iter().map(|(image, size, _)| (image, size)).collect()
    }
}

/// Starts with all replicas ready at the image `a`, and checks the last sizes.
fn play(replicas: i64, strategy: Value, script: &[Move], last: &[(&str, i64)]) {
    let twins = Twins::start(replicas, strategy);
    (0..replicas).for_each(|_| twins.make(Ready("a")));
    let mut sizes = twins.agree();
    for step in script {
        twins.make(*step);
        sizes = twins.agree();
        eprintln!("{step:?}: {sizes:?}");
    }
    assert_eq!(sizes.iter().map(|(image, size)| (image.as_str(), *size)).collect::<Vec<_>>(), last);
}

fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}})
}

#[test]
fn a_rolling_update() {
    play(
        4,
        rolling("25%", "25%"),
        &[Image("b"), Ready("b"), Ready("b"), Ready("b"), Ready("b")],
        &[("a", 0), ("b", 4)],
    );
}

#[test]
fn scaling_in_mid_rollout_and_while_paused() {
    let script = [Image("b"), Scale(15), Ready("b"), Pause(true), Scale(6), Pause(false), Scale(0)];
    play(10, rolling(3, 2), &script, &[("a", 0), ("b", 0)]);
}

#[test]
fn a_rollout_over_an_unfinished_one_and_then_a_rollback() {
    let script = [Image("b"), Ready("b"), Image("c"), Ready("c"), Image("a"), Ready("a"), Ready("a")];
    play(4, rolling(1, 1), &script, &[("a", 4), ("b", 0), ("c", 0)]);
}

#[test]
fn a_bad_template_and_then_a_fix_with_no_surge() {
    play(2, rolling(0, 1), &[Image("b"), Image("c"), Ready("c"), Ready("c")], &[("a", 0), ("b", 0), ("c", 2)]);
}

#[test]
fn a_recreate() {
    play(2, json!({"type": "Recreate"}), &[Image("b"), Scale(3), Image("a")], &[("a", 3), ("b", 0)]);
}
