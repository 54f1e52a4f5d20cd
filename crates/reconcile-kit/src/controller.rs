//! What a controller must provide.

use jiff::Timestamp;
use serde::Serialize;

use crate::{Cache, Calls, Failure, Lookups, Meta, Names, Object, Plan, Projection, Source, Uid, Watch};

/// All that a plan may depend on beside the cache.
#[derive(Debug, Default)]
pub struct Context {
    /// The time.
    pub now: Timestamp,
    /// Names for new children.
    pub names: Names,
    /// Bytes that are fit for a secret.
    pub entropy: [u8; 32],
    /// Whether an earlier reconcile wrote something for this generation. The status may not say so yet.
    pub has_acted: bool,
    /// Lists that are not watched.
    pub lookups: Lookups,
    /// HTTP calls to pods.
    pub calls: Calls,
}

impl Context {
    /// Whether the object's present spec has been acted on, by this process or as its status records. A child that is
    /// missing by then may have gone with its owner, and is created only after [`crate::Step::confirm_owner`].
    pub fn has_observed(&self, meta: &Meta, observed_generation: i64) -> bool {
        self.has_acted || observed_generation == meta.generation
    }
}

/// The decisions for one kind. No method does I/O, or reads a clock.
pub trait Controller: 'static {
    /// The kind that is reconciled.
    type Primary: Projection;
    /// Its status.
    type Status: Serialize;

    /// What to watch beside the primary kind.
    fn watches(&self) -> Vec<Watch>;

    /// The primary objects that a change to `changed` concerns, beside the one that controls it.
    fn map_to_primaries(&self, source: Source, changed: &Meta, cache: &Cache) -> Vec<Uid> {
        #[expect(deprecated)]
        self.concerned(source, changed, cache)
    }

    /// Whether `object` should not wait behind others for its reconcile, now that `changed`, which is of another kind,
    /// has changed or gone. This runs for every change, so it must be cheap.
    fn is_urgent(&self, _object: &Object<Self::Primary>, _source: Source, _changed: &Meta, _cache: &Cache) -> bool {
        false
    }

    /// Decides what to do. The cache shows all earlier writes for this object.
    fn plan(&self, object: &Object<Self::Primary>, cache: &Cache, context: &mut Context) -> Plan<Self::Status>;

    /// Completes the planned status with the steps that failed. None means that the object has it already.
    fn finalize_status(
        &self,
        object: &Object<Self::Primary>,
        planned: Self::Status,
        failures: &[Failure],
        now: Timestamp,
    ) -> Option<Self::Status> {
        #[expect(deprecated)]
        self.conclude(object, planned, failures, now)
    }

    /// Whether a status says only that something is still starting. Its write may then wait, and be replaced by a later
    /// one.
    fn status_can_be_deferred(&self, object: &Object<Self::Primary>, status: &Self::Status) -> bool {
        #[expect(deprecated)]
        self.is_interim(object, status)
    }

    /// Why this controller must not start working, and what to do about it.
    fn startup_blocker(&self, cache: &Cache) -> Option<String> {
        #[expect(deprecated)]
        self.obstacle(cache)
    }

    /// The series that describe one object. They are read at each scrape, and so go when it does.
    fn gauges(&self, _object: &Object<Self::Primary>, _cache: &Cache, _now: Timestamp) -> Vec<Gauge> {
        Vec::new()
    }

    /// The series that describe no object of the primary kind. They have only the labels that they name.
    fn other_gauges(&self, _cache: &Cache) -> Vec<Gauge> {
        Vec::new()
    }

    // The former names of four methods above. Unlike those in `deprecated.rs`, they have to be in the trait.

    #[doc(hidden)]
    #[deprecated = "implement `map_to_primaries`"]
    fn concerned(&self, _source: Source, _changed: &Meta, _cache: &Cache) -> Vec<Uid> {
        Vec::new()
    }

    #[doc(hidden)]
    #[deprecated = "implement `finalize_status`"]
    fn conclude(
        &self,
        _: &Object<Self::Primary>,
        planned: Self::Status,
        _: &[Failure],
        _: Timestamp,
    ) -> Option<Self::Status> {
        Some(planned)
    }

    #[doc(hidden)]
    #[deprecated = "implement `status_can_be_deferred`"]
    fn is_interim(&self, _object: &Object<Self::Primary>, _status: &Self::Status) -> bool {
        false
    }

    #[doc(hidden)]
    #[deprecated = "implement `startup_blocker`"]
    fn obstacle(&self, _cache: &Cache) -> Option<String> {
        None
    }
}

/// One series of a metric.
#[derive(Clone, Debug, PartialEq)]
pub struct Gauge {
    /// The metric's name. One that ends in `_total` is served as a counter.
    pub name: &'static str,
    /// Its help text.
    pub help: &'static str,
    /// The labels beside the object's `namespace` and `name`. A `name` among them replaces the object's.
    pub labels: Vec<(&'static str, String)>,
    /// The value.
    pub value: f64,
}
