//! One RayService and what it owns, as the cache shows them.

use jiff::Timestamp;
use ray_api::names;
use ray_api::service::{
    INITIALIZING_TIMED_OUT, INITIALIZING_TIMEOUT, IncrementalOptions, READY, RayServiceStatus, Upgrade,
};
use ray_api::validate::{self, CheckedService};
use reconcile_kit::conditions::find;
use reconcile_kit::{Cache, Cached, Event, Meta, Object, Projection};
use serde_json::Value;

use crate::cluster_config;
use crate::model::{Cluster, RayService, Route, Service};
use crate::settings::Settings;

pub(super) const KIND: &str = RayService::SOURCE.kind.name;

pub(super) struct Snapshot<'a> {
    pub(super) settings: &'a Settings,
    pub(super) service: &'a Object<RayService>,
    pub(super) meta: &'a Meta,
    pub(super) stored: &'a RayServiceStatus,
    pub(super) cache: &'a Cache,
    pub(super) now: Timestamp,
    /// The spec, or the event that says why it is refused.
    pub(super) checked: Result<CheckedService<'a>, Event>,
    /// The strategy in force. It is `None` while the spec is refused.
    pub(super) upgrade: Upgrade,
    /// The service's HTTPRoute, which it has once it has had the incremental strategy.
    pub(super) route: Option<&'a Cached<Route>>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(
        settings: &'a Settings,
        service: &'a Object<RayService>,
        cache: &'a Cache,
        now: Timestamp,
    ) -> Self {
        let (meta, stored) = (&service.meta, &service.body.status);
        let checked = check(service, settings);
        let upgrade = match checked.as_ref().map(|checked| checked.upgrade.clone()) {
            Ok(Some(Upgrade::Incremental(_))) if !settings.gates.incremental_upgrade => Upgrade::None,
            Ok(Some(named)) => named,
            Ok(None) if settings.upgrades_by_default => Upgrade::NewCluster,
            Ok(None) | Err(_) => Upgrade::None,
        };
        let route = cache.named::<Route>(&meta.namespace, &names::http_route(&meta.name));
        let route = route.filter(|route| route.meta.is_controlled_by(meta));
        Self { settings, service, meta, stored, cache, now, checked, upgrade, route }
    }

    /// The service's own cluster of this name, unless that is being deleted.
    pub(super) fn cluster(&self, name: &str) -> Option<&'a Cached<Cluster>> {
        self.named::<Cluster>(name).filter(|it| it.meta.is_controlled_by(self.meta) && !it.meta.is_terminating())
    }

    /// The object of this name, whoever owns it.
    pub(super) fn named<T: Projection>(&self, name: &str) -> Option<&'a Cached<T>> {
        self.cache.named(&self.meta.namespace, name)
    }

    pub(super) fn owned<T: Projection>(&self) -> Vec<Cached<T>> {
        self.cache.controlled(self.meta)
    }

    /// `rayClusterConfig`, even if it is refused. Null if it cannot be read.
    pub(super) fn config(&self) -> Value {
        let spec = self.service.spec.as_ref().ok();
        spec.and_then(|spec| spec.ray_cluster_config.to_value().ok()).unwrap_or_default()
    }

    /// Whether the cluster's record is `rayClusterConfig`, to the letter.
    pub(super) fn is_recorded_on(&self, cluster: &Cluster) -> bool {
        let text = self.service.spec.as_ref().ok().map(|spec| spec.ray_cluster_config.text());
        text.is_some() && cluster.recorded_config.as_deref() == text
    }

    /// Whether the cluster stands for `rayClusterConfig`, or can be edited to.
    pub(super) fn can_update_in_place(&self, cluster: &Cluster) -> bool {
        self.is_recorded_on(cluster) || cluster_config::is_editable(&cluster.config(), &self.config())
    }

    pub(super) fn incremental_options(&self) -> Option<&IncrementalOptions> {
        match &self.upgrade {
            Upgrade::Incremental(options) => Some(options),
            Upgrade::NewCluster | Upgrade::None => None,
        }
    }

    /// Whether one of the service's own serve Services selects the cluster of this name.
    pub(super) fn is_selected(&self, cluster: &str) -> bool {
        self.owned::<Service>().iter().any(|service| service.is_for_serve() && service.selects(cluster))
    }

    /// The percentage of the route's traffic that goes to the cluster of this name.
    pub(super) fn weight(&self, cluster: &str) -> i32 {
        self.route.and_then(|route| route.weight(cluster)).unwrap_or(0)
    }

    pub(super) fn has_traffic(&self, cluster: &str) -> bool {
        self.is_selected(cluster) || self.weight(cluster) > 0
    }

    pub(super) fn has_timed_out(&self) -> bool {
        find(&self.stored.conditions, READY).is_some_and(|ready| ready.reason == INITIALIZING_TIMED_OUT)
    }
}

fn check<'a>(service: &'a Object<RayService>, settings: &Settings) -> Result<CheckedService<'a>, Event> {
    const IN_METADATA: &str = "InvalidRayServiceMetadata";
    const IN_SPEC: &str = "InvalidRayServiceSpec";
    validate::service_name(&service.meta.name).map_err(|invalid| Event::warning(IN_METADATA, invalid.to_string()))?;
    let spec = service.body.spec.as_ref().map_err(|problem| Event::warning(IN_SPEC, problem))?;
    validate::service(spec, &service.labels, &service.annotations, settings.limits).map_err(|invalid| {
        let reason = if invalid.field.contains(INITIALIZING_TIMEOUT) { IN_METADATA } else { IN_SPEC };
        Event::warning(reason, invalid.to_string())
    })
}
