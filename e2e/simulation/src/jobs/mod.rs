//! The story of a RayJob, under rayjob-controller and raycluster-controller.

mod judge;
mod network;
mod ray;
mod story;
mod submitters;

use fastrand::Rng;
use jiff::Timestamp;
use reconcile_kit::Response;
use reconcile_kit::runtime::Outgoing;

pub use self::story::tell;
use self::{judge::Judge, network::Network, ray::Ray, submitters::Submitters};
use crate::api::{Api, Change};
use crate::process::Mutant;
use crate::story::Setting;

/// The RayJob's name.
const NAME: &str = "train";

/// All that a job meets beside Kubernetes' own parts.
#[derive(Default)]
pub struct Jobs {
    ray: Ray,
    network: Network,
    submitters: Submitters,
    judge: Judge,
}

impl Jobs {
    pub fn new(setting: Setting) -> Self {
        let mut jobs = Self::default();
        jobs.ray.renames_sessions = setting.mutant != Some(Mutant::Sessions);
        jobs
    }

    /// When [`Self::step`] next has something to do.
    pub fn timer(&self) -> Option<Timestamp> {
        self.network.timer().into_iter().chain(self.submitters.timer()).min()
    }

    /// Does one thing that is due. Gives the call that this has ended, if it has.
    pub fn step(&mut self, api: &mut Api, rng: &mut Rng) -> Option<(Outgoing, Result<Response, String>)> {
        if self.network.timer().is_some_and(|due| due <= api.now) {
            return self.network.step(&mut self.ray, api.now, rng);
        }
        self.submitters.step(api, &mut self.ray, rng);
        None
    }

    pub fn send(&mut self, call: Outgoing, now: Timestamp, rng: &mut Rng) {
        self.network.send(call, &self.ray, now, rng);
    }

    /// For when the caller has crashed. Its requests may still arrive.
    pub fn drop_answers(&mut self) {
        self.network.drop_answers();
    }

    pub fn note(&mut self, api: &Api, change: &Change) -> Result<(), String> {
        self.ray.note(api, change);
        self.submitters.note(change, api.now);
        self.judge.check_change(api, change, &self.ray)
    }

    pub fn check_runs(&self) -> Result<(), String> {
        self.judge.check_runs(&self.ray)
    }
}
