//! The Prometheus metrics that every controller has.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::proto::{self, MetricFamily};
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use super::Identity;
use crate::runtime::{Outcome, Runtime};
use crate::{Controller, Gauge, Source};

const SECONDS: [f64; 10] = [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];

pub(super) struct Metrics {
    registry: Registry,
    reconciles: IntCounterVec,
    reconcile_seconds: Histogram,
    wait_seconds: Histogram,
    requests: IntCounterVec,
    depth: IntGauge,
    cached: IntGaugeVec,
    pub(super) dropped_events: IntCounter,
    pub(super) leader: IntGauge,
    pub(super) ready: IntGauge,
}

impl Metrics {
    pub(super) fn new(identity: &Identity) -> prometheus::Result<Self> {
        let registry = Registry::new();
        registry.register(Box::new(ProcessCollector::for_self()))?;
        let counters = |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauges = |name, help, labels| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let seconds =
            |name, help| add(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())));

        let build = gauges("rayfleet_build_info", "The controller and its version.", &["controller", "version"])?;
        build.with_label_values(&[identity.name, identity.version]).set(1);
        let reconciles = counters("rayfleet_reconciles_total", "Reconciles, by how they ended.", &["result"])?;
        for outcome in [Outcome::Success, Outcome::Waiting, Outcome::Error] {
            reconciles.with_label_values(&[result(outcome)]);
        }
        Ok(Self {
            reconciles,
            reconcile_seconds: seconds("rayfleet_reconcile_duration_seconds", "How long reconciles take.")?,
            wait_seconds: seconds("rayfleet_queue_wait_seconds", "How long objects wait for a reconcile.")?,
            requests: counters(
                "rayfleet_api_requests_total",
                "Requests to the API server, watches and their lists aside. Code 0 is no answer.",
                &["verb", "resource", "code"],
            )?,
            depth: gauge(
                "rayfleet_queue_depth",
                "Objects that are queued, being reconciled, or have a status yet to write.",
            )?,
            cached: gauges("rayfleet_cache_objects", "Objects in the cache.", &["resource"])?,
            dropped_events: add(
                &registry,
                IntCounter::new("rayfleet_events_dropped_total", "Events left out in a flood."),
            )?,
            leader: gauge("rayfleet_leader", "1 while this process leads.")?,
            ready: gauge("rayfleet_ready", "1 while /readyz succeeds.")?,
            registry,
        })
    }

    pub(super) fn count_reconcile(&self, outcome: Outcome, waited: f64, took: f64) {
        self.reconciles.with_label_values(&[result(outcome)]).inc();
        self.wait_seconds.observe(waited);
        self.reconcile_seconds.observe(took);
    }

    pub(super) fn count_request(&self, verb: &str, resource: &str, code: u16) {
        self.requests.with_label_values(&[verb, resource, &code.to_string()]).inc();
    }

    /// Adds what one controller has to say.
    pub(super) fn read<C: Controller>(&self, runtime: &Runtime<C>, readings: &mut Readings) {
        let (cache, now) = (runtime.cache(), jiff::Timestamp::now());
        readings.depth += runtime.depth();
        readings.cached.extend(cache.sizes());
        // A standby's series would count every object twice.
        if self.leader.get() != 1 {
            return;
        }
        for object in cache.all::<C::Primary>() {
            for mut gauge in runtime.controller().gauges(object, &cache, now) {
                if gauge.labels.iter().all(|(key, _)| *key != "name") {
                    gauge.labels.insert(0, ("name", object.meta.name.to_string()));
                }
                gauge.labels.insert(0, ("namespace", object.meta.namespace.to_string()));
                readings.add(gauge);
            }
        }
        runtime.controller().other_gauges(&cache).into_iter().for_each(|gauge| readings.add(gauge));
    }

    pub(super) fn render(&self, readings: Readings) -> prometheus::Result<String> {
        self.depth.set(i64::try_from(readings.depth).unwrap_or(i64::MAX));
        self.cached.reset();
        for (source, size) in readings.cached {
            self.cached.with_label_values(&[source.kind.plural]).add(i64::try_from(size).unwrap_or(i64::MAX));
        }
        let mut families = self.registry.gather();
        families.extend(readings.families.into_values());
        TextEncoder::new().encode_to_string(&families)
    }
}

/// What is read from the controllers for one scrape.
#[derive(Default)]
pub(super) struct Readings {
    depth: usize,
    cached: Vec<(Source, usize)>,
    families: BTreeMap<&'static str, MetricFamily>,
}

impl Readings {
    fn add(&mut self, Gauge { name, help, labels, value }: Gauge) {
        let pairs = labels.into_iter().map(|(key, value)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name(key.into());
            pair.set_value(value);
            pair
        });
        let (family, mut metric) = (self.families.entry(name).or_default(), proto::Metric::from_label(pairs.collect()));
        if name.ends_with("_total") {
            let mut counter = proto::Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            family.set_field_type(proto::MetricType::COUNTER);
        } else {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            family.set_field_type(proto::MetricType::GAUGE);
        }
        family.set_name(name.into());
        family.set_help(help.into());
        family.mut_metric().push(metric);
    }
}

fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

fn result(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Success => "success",
        Outcome::Waiting => "waiting",
        Outcome::Error => "error",
    }
}
