//! Which pods misbehave, and how.

use std::time::Duration;

use serde_json::Value;

use crate::Object;
use crate::barrier::is_probe;

/// A way to misbehave. A pod follows one rule about termination, and one about the rest of its life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// Not bound, with this message from the scheduler. No effect on a bound pod.
    Unschedulable(String),
    /// Pending for this long once bound. No effect on a started pod.
    StartAfter(Duration),
    /// Pending. No effect on a started pod.
    HoldStart,
    /// Pending, as the image cannot be pulled. No effect on a started pod.
    ImagePullBackOff,
    /// Running, and failing its readiness probe.
    Unready,
    /// Running, with the first container waiting to be restarted.
    CrashLoopBackOff,
    /// The same, after its third restart.
    KeepsCrashing,
    /// Running, with the first container just killed for its memory use.
    OomKilled,
    /// Running, with the first container within its startup probe.
    Loading,
    /// In phase Failed, for good.
    Failed,
    /// In phase Succeeded, for good.
    Succeeded,
    /// Terminating for this long once deleted.
    TerminateAfter(Duration),
    /// Terminating once deleted, past any grace period.
    HoldTermination,
}

impl Behaviour {
    fn is_about_termination(&self) -> bool {
        matches!(self, Self::TerminateAfter(_) | Self::HoldTermination)
    }
}

/// A choice of pods. Each method narrows it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Pods {
    labels: Vec<(String, String)>,
    image: Option<String>,
    name: Option<String>,
}

impl Pods {
    /// Every pod.
    pub fn all() -> Self {
        Self::default()
    }

    /// Ray's head pods.
    pub fn heads() -> Self {
        Self::all().label("ray.io/node-type", "head")
    }

    /// Ray's worker pods.
    pub fn workers() -> Self {
        Self::all().label("ray.io/node-type", "worker")
    }

    /// Those with this label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Those with a container of this image.
    pub fn image(self, image: &str) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// The one of this name.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    fn include(&self, pod: &Value) -> bool {
        let runs = |image: &String| pod.items("/spec/containers").iter().any(|container| container["image"] == *image);
        !is_probe(pod.name())
            && self.labels.iter().all(|(key, value)| pod.label(key) == Some(value))
            && self.image.as_ref().is_none_or(runs)
            && self.name.as_ref().is_none_or(|name| pod.name() == name)
    }
}

/// A rule in force, to give to [`super::Kubelet::lift`].
#[derive(Debug)]
pub struct Rule(usize);

#[derive(Default)]
pub(super) struct Rules {
    /// Oldest first. A lifted rule leaves a gap, so that the others keep their numbers.
    list: Vec<Option<(Pods, Behaviour)>>,
    pub(super) loopback: bool,
}

impl Rules {
    pub(super) fn add(&mut self, pods: Pods, behaviour: Behaviour) -> Rule {
        self.list.push(Some((pods, behaviour)));
        Rule(self.list.len() - 1)
    }

    pub(super) fn remove(&mut self, rule: Rule) {
        self.list[rule.0] = None;
    }

    /// What governs the pod now.
    pub(super) fn behaviour(&self, pod: &Value) -> Option<&Behaviour> {
        let applies = |(pods, behaviour): &&(Pods, Behaviour)| {
            behaviour.is_about_termination() == pod.is_terminating() && pods.include(pod)
        };
        self.list.iter().flatten().rfind(applies).map(|(_, behaviour)| behaviour)
    }
}
