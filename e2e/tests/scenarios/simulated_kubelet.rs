//! The simulated kubelet itself, since other scenarios prove nothing if it does not misbehave.

use std::time::{Duration, Instant};

use e2e::prelude::*;

fn until_ready(s: &Scenario, name: &str) -> Value {
    s.until(POD, name, "be ready", |pod| pod.is("Ready"))
}

#[test]
fn each_fault_shows_as_a_real_kubelet_would_show_it_until_it_is_lifted() {
    let s = Scenario::without_controllers();
    let waiting = "/status/containerStatuses/0/state/waiting/reason";
    let faults = [
        (Behaviour::Unschedulable("no GPU".into()), "/status/conditions/0/message", "no GPU"),
        (Behaviour::HoldStart, waiting, "ContainerCreating"),
        (Behaviour::ImagePullBackOff, waiting, "ImagePullBackOff"),
        (Behaviour::CrashLoopBackOff, waiting, "CrashLoopBackOff"),
        (Behaviour::OomKilled, "/status/containerStatuses/0/state/terminated/reason", "OOMKilled"),
        (Behaviour::Unready, "/status/phase", "Running"),
    ];
    for (index, (behaviour, pointer, value)) in faults.into_iter().enumerate() {
        let name = format!("pod-{index}");
        let rule = s.kubelet().rule(Pods::all().name(&name), behaviour);
        s.apply(&manifest::pod(&name));
        assert!(!s.until(POD, &name, &format!("show {value}"), |pod| pod.text(pointer) == value).is("Ready"));
        s.kubelet().lift(rule);
        until_ready(&s, &name);
    }
}

#[test]
fn a_pod_starts_and_terminates_as_slowly_as_asked() {
    let s = Scenario::without_controllers();
    let delay = Duration::from_millis(400);
    s.kubelet().rule(Pods::all(), Behaviour::StartAfter(delay));
    s.kubelet().rule(Pods::all(), Behaviour::TerminateAfter(delay));

    let created = Instant::now();
    s.apply(&manifest::pod("slow"));
    until_ready(&s, "slow");
    assert!(created.elapsed() >= delay);

    let deleted = Instant::now();
    s.delete(POD, "slow", Cascade::Background);
    s.until_count(POD, 0);
    assert!(deleted.elapsed() >= delay);
}
