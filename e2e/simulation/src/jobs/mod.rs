//! The story of a RayJob, under rayjob-controller and raycluster-controller.

mod judge;
mod ray;
mod story;
mod submitters;

use fastrand::Rng;
use jiff::Timestamp;

pub use self::story::tell;
use self::{judge::Judge, ray::Ray, submitters::Submitters};
use crate::api::{Api, Change};
use crate::process::Mutant;
use crate::story::Setting;

/// The RayJob's name.
const NAME: &str = "train";

/// All that a job meets beside Kubernetes' own parts.
#[derive(Default)]
pub struct Jobs {
    pub ray: Ray,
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
        self.submitters.timer()
    }

    /// Moves on the submitter that is due.
    pub fn step(&mut self, api: &mut Api, rng: &mut Rng) {
        self.submitters.step(api, &mut self.ray, rng);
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
