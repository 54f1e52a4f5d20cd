//! "Some cluster always serves" and "no cluster leaks", judged by what Ray runs and by the stored objects.

use std::collections::BTreeSet;

use jiff::Timestamp;
use reconcile_kit::conditions::after;

use super::NAME;
use super::serve::Serve;
use crate::api::{Api, Change};
use crate::object::{Kind, Object};

pub const CONTROLLER: &str = "rayservice";
/// For this long after an edit, the controller's cache may still show the spec from before.
const LAG_SECONDS: i64 = 45;

#[derive(Default)]
pub struct Judge {
    /// Each spec that the service has had.
    specs: Vec<Spec>,
    /// The clusters that a fault or the user has kept from serving, at any time.
    pub struck: BTreeSet<String>,
    /// Whether the service has had traffic, since it was last suspended.
    has_served: bool,
    /// Whether the network may make a healthy proxy look dead.
    pub has_lossy_network: bool,
    pub switches: u64,
    pub steps: u64,
    pub rollbacks: u64,
}

struct Spec {
    image: String,
    version: String,
    allows_new_cluster: bool,
    replaced_at: Option<Timestamp>,
}

/// The version of its Serve config.
pub fn version(service: &Object) -> &str {
    service.spec.value()["serveConfigV2"].as_str().unwrap().split('"').nth(1).unwrap_or_default()
}

/// The name of its active or its pending cluster.
pub fn named<'a>(service: &'a Object, role: &str) -> &'a str {
    service.status.value()[role]["rayClusterName"].as_str().unwrap_or_default()
}

/// The clusters that a serve Service or a route sends requests to, each with its percentage.
fn traffic(object: &Object) -> Vec<(&str, i64)> {
    let spec = object.spec.value();
    let is_own_service = object.kind == Kind::Service && object.name() == format!("{NAME}-serve-svc");
    if is_own_service {
        return vec![(spec["selector"]["ray.io/cluster"].as_str().unwrap(), 100)];
    }
    let backends = spec["rules"][0]["backendRefs"].as_array().into_iter().flatten();
    let shares = backends
        .map(|it| (it["name"].as_str().unwrap().trim_end_matches("-serve-svc"), it["weight"].as_i64().unwrap()));
    shares.filter(|(_, weight)| *weight > 0).collect()
}

fn all_traffic(api: &Api) -> Vec<(&str, i64)> {
    let entries = api.named(Kind::Service, &format!("{NAME}-serve-svc")).into_iter().chain(api.all(Kind::Route));
    entries.flat_map(|entry| traffic(entry)).collect()
}

/// The service, unless it is being deleted or suspended.
fn running(api: &Api) -> Option<&Object> {
    let service = api.named(Kind::RayService, NAME)?;
    (!service.is_deleted() && !service.holds("Suspending") && !service.holds("Suspended")).then_some(service)
}

impl Judge {
    pub fn check_change(&mut self, api: &Api, by: &str, change: &Change, serve: &Serve) -> Result<(), String> {
        let Change { before, after: object, is_removal } = change;
        match object.kind {
            Kind::RayService => self.note_service(change, api.now),
            Kind::Cluster if object.spec.value()["suspend"] == true => _ = self.struck.insert(object.name().into()),
            Kind::Cluster if by == CONTROLLER && before.is_none() => self.check_new_cluster(api, object)?,
            Kind::Service | Kind::Route if by == CONTROLLER && !is_removal => self.check_move(api, change, serve)?,
            Kind::Pod if by == CONTROLLER && object.meta.labels["ray.io/serve"] == "false" => {
                let cluster = &object.meta.labels["ray.io/cluster"];
                if !self.has_lossy_network && !self.struck.contains(cluster) {
                    return Err(format!("the healthy head of {cluster} was taken out of the Service"));
                }
            }
            _ => {}
        }
        self.has_served = running(api).is_some() && (self.has_served || !all_traffic(api).is_empty());
        self.check_serving(api, serve)
    }

    fn note_service(&mut self, Change { before, after: service, .. }: &Change, now: Timestamp) {
        let was_rolling_back = before.as_ref().is_some_and(|before| before.holds("RollbackInProgress"));
        self.rollbacks += u64::from(service.holds("RollbackInProgress") && !was_rolling_back);
        if before.as_ref().is_none_or(|before| before.meta.generation != service.meta.generation) {
            self.specs.iter_mut().for_each(|spec| _ = spec.replaced_at.get_or_insert(now));
            let (image, version) = (service.image().into(), version(service).into());
            let allows_new_cluster = service.spec.value()["upgradeStrategy"]["type"] != "None";
            self.specs.push(Spec { image, version, allows_new_cluster, replaced_at: None });
        }
    }

    /// Every request has a cluster to go to, which has Serve running with the capacity for it.
    pub fn check_serving(&self, api: &Api, serve: &Serve) -> Result<(), String> {
        if !self.has_served || running(api).is_none() {
            return Ok(());
        }
        let traffic = all_traffic(api);
        if traffic.is_empty() {
            return Err("the traffic has nowhere to go".into());
        }
        for (cluster, _) in traffic.into_iter().filter(|(cluster, _)| !self.struck.contains(*cluster)) {
            let is_live = api.named(Kind::Cluster, cluster).is_some_and(|cluster| !cluster.is_deleted());
            let head = serve.of_cluster(cluster).filter(|head| is_live && head.serves(api.now));
            if head.is_none_or(|head| head.capacity == Some(0)) {
                return Err(format!("{cluster} has traffic, and does not serve"));
            }
        }
        Ok(())
    }

    /// A cluster other than the active one gains traffic only once it has run what the user asks for.
    fn check_move(
        &mut self,
        api: &Api,
        Change { before, after: entry, .. }: &Change,
        serve: &Serve,
    ) -> Result<(), String> {
        let Some(service) = api.named(Kind::RayService, NAME) else { return Ok(()) };
        let former = before.as_ref().map(|before| traffic(before)).unwrap_or_default();
        for (name, share) in traffic(entry) {
            let had = former.iter().find(|(other, _)| *other == name).map_or(0, |(_, share)| *share);
            if share <= had || name == named(service, "activeServiceStatus") || self.struck.contains(name) {
                continue;
            }
            *(if share - had == 100 { &mut self.switches } else { &mut self.steps }) += 1;
            let Some(cluster) = api.named(Kind::Cluster, name) else { continue };
            let has_run = |spec: &Spec| {
                (!spec.allows_new_cluster || spec.image == cluster.image())
                    && serve.has_run(name, &spec.version, api.now)
            };
            if !self.recent_specs(api.now).any(has_run) {
                return Err(format!("{name} got traffic, and has not run the present config"));
            }
        }
        Ok(())
    }

    /// A cluster is made only for a config that no cluster in use has.
    fn check_new_cluster(&self, api: &Api, cluster: &Object) -> Result<(), String> {
        let Some(service) = api.named(Kind::RayService, NAME) else { return Ok(()) };
        let active = api.named(Kind::Cluster, named(service, "activeServiceStatus"));
        if active.is_some_and(|active| !active.is_deleted() && active.image() == cluster.image()) {
            return Err(format!("{} was created, although the active cluster has its config", cluster.name()));
        }
        Ok(())
    }

    fn recent_specs(&self, now: Timestamp) -> impl Iterator<Item = &Spec> {
        self.specs.iter().filter(move |spec| spec.replaced_at.is_none_or(|at| now <= after(at, LAG_SECONDS)))
    }
}

/// What must come to hold once the faults have stopped, and the spec is good.
pub fn check_at_rest(api: &Api, serve: &Serve) -> Result<(), String> {
    let clusters: Vec<_> = api.all(Kind::Cluster).collect();
    let Some(service) = api.named(Kind::RayService, NAME) else {
        let kinds = [Kind::Cluster, Kind::Pod, Kind::Service, Kind::Gateway, Kind::Route];
        let left = kinds.into_iter().flat_map(|kind| api.all(kind)).next();
        return left.map_or(Ok(()), |left| Err(format!("{} has outlived the service", left.name())));
    };
    let [cluster] = clusters[..] else { return Err(format!("there are {} clusters", clusters.len())) };
    let is_observed = service.count("observedGeneration") as i64 == service.meta.generation;
    let names = [named(service, "activeServiceStatus"), named(service, "pendingServiceStatus")];
    if !is_observed || names != [cluster.name(), ""] || service.count("numServeEndpoints") != 2 {
        return Err(format!("the service has not settled: {}", service.status.text));
    }
    let config = &service.spec.value()["rayClusterConfig"];
    let bound = "/workerGroupSpecs/0/maxReplicas";
    if cluster.image() != service.image() || cluster.spec.value().pointer(bound) != config.pointer(bound) {
        return Err("an edit of the cluster's config has been lost".into());
    }
    let head = serve.of_cluster(cluster.name()).filter(|head| head.serves(api.now) && !head.is_loading(api.now));
    if head.is_none_or(|head| head.version != version(service) || head.capacity.unwrap_or(100) != 100) {
        return Err("the cluster does not run the Serve config at its full size".into());
    }
    let traffic = all_traffic(api);
    let is_described =
        service.status.text.contains("serves its applications\"") && service.status.text.contains("RUNNING");
    if traffic.is_empty() || traffic.iter().any(|share| *share != (cluster.name(), 100)) || !is_described {
        return Err(format!("the traffic is {traffic:?}, and the status {}", service.status.text));
    }
    Ok(())
}
