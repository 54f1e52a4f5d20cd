//! What must hold at each write of a controller, judged from the stored objects alone.
//!
//! No controller can act on what it has not been told. So a write is held to every state of the world since the last
//! moment at which all three were up to date, and passes if any of them allows it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use reconcile_kit::Uid;

use crate::api::{Api, Change};
use crate::maintenance::{REPLACE, SPOT_NOTICE, replaces_first};
use crate::mischief::{SLIPPED_IN, STRANGER};
use crate::object::{Kind, Object};
use crate::user::{self, workers};
use crate::{queue, servers};

/// A repair is sent just after a fresh read, which cannot show what happens next.
const MOMENT_SECONDS: i64 = 2;

#[derive(Default)]
pub struct Judge {
    /// The fleet's specs since the controllers were last up to date.
    pub specs: Vec<Rc<Object>>,
    pub known_at: Timestamp,
    /// The clusters that have served since then, and that no controller has taken away since.
    served: BTreeSet<Uid>,
    /// Since when each cluster has been whole.
    whole: BTreeMap<Uid, Timestamp>,
    ever_suspended: BTreeSet<Uid>,
    /// The heads that have had the serving label. Behind a broken network, a healthy one may never get it.
    ever_labelled: BTreeSet<Uid>,
    /// Whether a ReplicaSet has changed hands since then, and brought clusters that no one could count.
    has_adopted: bool,
    /// Whether an in-place replacement has been under way since then. It may go one cluster below the minimum.
    has_made_room: bool,
    /// The clusters that have ever been asked to be replaced, or had a pod on a cordoned node.
    outgoing: BTreeSet<Uid>,
    /// Those of them that have had a pod on a node with a Spot notice.
    doomed: BTreeSet<Uid>,
    /// The clusters that a controller has deleted in the background. They are gone, and their pods may not be.
    removed: Vec<RemovedCluster>,
}

struct RemovedCluster {
    fleet: Uid,
    cluster: Rc<Object>,
}

/// Whether its head and its workers are ready, its model server is alive, and it is not suspended.
pub fn is_whole(api: &Api, cluster: &Object) -> bool {
    let ready = || api.children(Kind::Pod, cluster).filter(|pod| pod.is_ready() && !servers::is_dead(pod));
    let workers = ready().filter(|pod| !pod.is_head()).count();
    let has_all = ready().any(|pod| pod.is_head()) && workers >= user::workers(&user::fleet(api));
    has_all && !cluster.spec.text.contains(r#""suspend":true"#)
}

/// Whether a pod is a minute past its deletion deadline.
fn is_stuck(api: &Api, pod: &Object) -> bool {
    pod.meta.deletion_timestamp.is_some_and(|deadline| api.now.duration_since(deadline).as_secs() >= 60)
}

fn stays(cluster: &Object) -> bool {
    !cluster.is_deleted() && !cluster.is_draining()
}

/// The most clusters with pods, and the fewest that are available.
pub fn limits(fleet: &Object) -> (usize, usize) {
    let (replicas, rolling) = (fleet.replicas(), &fleet.spec.value()["strategy"]["rollingUpdate"]);
    let bound = |field: &str, under_recreate| rolling[field].as_u64().map_or(under_recreate, |bound| bound as usize);
    (replicas + bound("maxSurge", 0), replicas.saturating_sub(bound("maxUnavailable", replicas)))
}

impl Judge {
    /// Called whenever every controller has seen everything and has nothing to do.
    pub fn all_know(&mut self, api: &Api, until: Timestamp) {
        let fleet = user::fleet(api);
        // A request that failed is tried again a little later.
        let is_done =
            |set: &Rc<Object>| api.children(Kind::Cluster, set).filter(|it| stays(it)).count() <= set.replicas();
        let has_failed = |object: &Rc<Object>| object.status.text.contains("injected");
        if fleet.count("observedGeneration") as i64 == fleet.meta.generation
            && !has_failed(&fleet)
            && api.all(Kind::Set).all(|set| is_done(set) && !has_failed(set))
        {
            let serving = api.all(Kind::Cluster).filter(|cluster| stays(cluster) && self.seems_to_serve(api, cluster));
            self.served = serving.map(|cluster| cluster.meta.uid.clone()).collect();
            (self.specs, self.known_at, self.has_adopted) = (vec![fleet], until, false);
            self.has_made_room = api.all(Kind::Set).any(|set| set.made_room_for().is_some());
        }
    }

    fn seems_to_serve(&self, api: &Api, cluster: &Object) -> bool {
        self.whole.contains_key(&cluster.meta.uid) || servers::has_died_unnoticed(api, cluster)
    }

    /// Called after each change, whoever made it.
    pub fn note(&mut self, api: &Api, change: &Change) {
        let object = &change.after;
        let is_new_spec = change.before.as_ref().is_none_or(|before| !Rc::ptr_eq(&before.spec, &object.spec));
        self.has_adopted |=
            object.kind == Kind::Set && change.before.as_ref().is_some_and(|it| it.owner() != object.owner());
        self.has_made_room |= change.makes_room();
        if object.meta.labels.contains_key(user::SERVING_LABEL) {
            self.ever_labelled.insert(object.meta.uid.clone());
        }
        if [Kind::Cluster, Kind::Pod, Kind::Node].contains(&object.kind) && api.all(Kind::Node).next().is_some() {
            self.note_outgoing(api);
        }
        let cluster = match object.kind {
            Kind::Fleet if is_new_spec => return self.specs.push(object.clone()),
            Kind::Cluster if is_new_spec => Some(object),
            Kind::Pod => api.owner(Kind::Cluster, object),
            _ => None,
        };
        let Some(cluster) = cluster else { return };
        if is_whole(api, cluster) {
            self.whole.entry(cluster.meta.uid.clone()).or_insert(api.now);
            self.served.extend(stays(cluster).then(|| cluster.meta.uid.clone()));
        } else {
            self.whole.remove(&cluster.meta.uid);
        }
        if cluster.spec.text.contains(r#""suspend":true"#) {
            self.ever_suspended.insert(cluster.meta.uid.clone());
        }
    }

    fn note_outgoing(&mut self, api: &Api) {
        for cluster in api.all(Kind::Cluster) {
            let nodes = || api.children(Kind::Pod, cluster).filter_map(|pod| api.named(Kind::Node, pod.node()?));
            if cluster.meta.annotations.contains_key(REPLACE) || nodes().any(|node| node.spec.text != "{}") {
                self.outgoing.insert(cluster.meta.uid.clone());
            }
            if nodes().any(|node| node.spec.text.contains(SPOT_NOTICE)) {
                self.doomed.insert(cluster.meta.uid.clone());
            }
        }
    }

    /// Called for each change that a controller makes.
    pub fn check(&mut self, api: &Api, change: &Change) -> Result<(), String> {
        let object = &change.after;
        let Some(before) = &change.before else {
            return match object.kind {
                Kind::Cluster => self.created_cluster(api, object),
                Kind::Pod => created_pod(api, object),
                _ => Ok(()),
            };
        };
        if object.kind == Kind::Cluster
            && change.is_removal
            && !before.is_deleted()
            && let Some(fleet) = fleet_of(api, before)
        {
            self.removed.push(RemovedCluster { fleet: fleet.meta.uid.clone(), cluster: before.clone() });
        }
        let is_going = change.is_removal || !stays(object);
        match object.kind {
            _ if before.owner() == Some(STRANGER) => Err(format!("{} belongs to someone else", object.name())),
            _ if !is_going || !stays(before) => Ok(()),
            Kind::Pod => self.deleted_pod(api, before),
            Kind::Cluster => self.retired_cluster(api, before),
            Kind::Budget => self.deleted_budget(api, before),
            Kind::Set if api.children(Kind::Cluster, object).all(|cluster| cluster.is_deleted()) => Ok(()),
            _ => Err(format!("{} was deleted while in use", object.name())),
        }
    }

    fn created_cluster(&self, api: &Api, cluster: &Object) -> Result<(), String> {
        let Some(all) = siblings(api, cluster).filter(|_| !self.has_adopted) else { return Ok(()) };
        let has_pods = |cluster: &Object| api.children(Kind::Pod, cluster).any(|pod| !is_stuck(api, pod));
        let mut occupying: Vec<_> = all.into_iter().filter(|other| !other.is_deleted() || has_pods(other)).collect();
        let fleet = fleet_of(api, cluster).map(|fleet| &fleet.meta.uid);
        let removed = self.removed.iter().filter(|it| Some(&it.fleet) == fleet && has_pods(&it.cluster));
        occupying.extend(removed.map(|it| &it.cluster));
        let most = self.specs.iter().map(|fleet| limits(fleet).0).max().unwrap();
        let is_recreate = self.specs[0].spec.value()["strategy"]["type"] == "Recreate";
        if occupying.len() > most {
            return Err(format!("a create made {} clusters, where {most} are allowed", occupying.len()));
        }
        if is_recreate && occupying.iter().any(|other| other.image() != cluster.image()) {
            return Err("a create made old and new clusters overlap, under Recreate".into());
        }
        Ok(())
    }

    fn deleted_pod(&self, api: &Api, pod: &Object) -> Result<(), String> {
        let is_called_for = api.owner(Kind::Cluster, pod).is_none_or(|cluster| {
            let is_suspending = cluster.spec.value()["suspend"] == true || cluster.holds("RayClusterSuspending");
            cluster.is_deleted()
                || self.is_rightly_restarted(api, cluster, pod)
                || is_suspending && self.ever_suspended.contains(&cluster.meta.uid)
        });
        let is_expendable = pod.status.value()["phase"] == "Failed" || pod.meta.annotations.contains_key(SLIPPED_IN);
        if is_called_for || is_expendable { Ok(()) } else { Err(format!("the sound pod {} was deleted", pod.name())) }
    }

    /// Whether the pod is one of those that a repair has recorded for a restart, and its cluster is not well.
    fn is_rightly_restarted(&self, api: &Api, cluster: &Object, pod: &Object) -> bool {
        let Some(set) = api.owner(Kind::Set, cluster) else { return false };
        let up_to = &set.status.value()["repair"]["clusters"][&*cluster.meta.uid]["restartUpTo"];
        let is_old = up_to.as_str().is_some_and(|time| pod.meta.creation_timestamp <= time.parse().ok());
        let whole_for = self.whole.get(&cluster.meta.uid).map(|since| api.now.duration_since(*since).as_secs());
        queue::manages(cluster) && is_old && whole_for.is_none_or(|seconds| seconds < MOMENT_SECONDS)
    }

    fn deleted_budget(&self, api: &Api, budget: &Object) -> Result<(), String> {
        let Some(cluster) = api.named(Kind::Cluster, budget.name()) else { return Ok(()) };
        let is_known_whole = self.whole.get(&cluster.meta.uid).is_some_and(|since| *since <= self.known_at);
        let has_traffic = api.children(Kind::Pod, cluster).any(|pod| pod.meta.labels.contains_key(user::SERVING_LABEL));
        let is_wanted = self.specs.iter().all(|fleet| replaces_first(fleet)) && siblings(api, cluster).is_some();
        if is_known_whole && has_traffic && is_wanted && stays(cluster) {
            return Err(format!("the serving cluster {} lost its budget", cluster.name()));
        }
        Ok(())
    }

    fn retired_cluster(&mut self, api: &Api, cluster: &Object) -> Result<(), String> {
        let (name, uid) = (cluster.name(), &cluster.meta.uid);
        // This is a loss, of which the other controllers have yet to hear, and not a choice.
        let has_time_limit =
            |set: &Rc<Object>| set.status.text.contains("timeoutStart") && set.spec.text.contains("timeoutSeconds");
        let is_outgoing = self.outgoing.contains(uid);
        if self.doomed.contains(uid) || is_outgoing && api.owner(Kind::Set, cluster).is_some_and(has_time_limit) {
            return Ok(());
        }
        gives_up_no_admission(api, cluster)?;
        let wait = self.specs[0].spec.value()["minReadySeconds"].as_i64().unwrap_or(0);
        let was_available = |since: &Timestamp| self.known_at.duration_since(*since) >= SignedDuration::from_secs(wait);
        let has_answered = !user::has_model_server(&user::fleet(api))
            || api.children(Kind::Pod, cluster).any(|pod| self.ever_labelled.contains(&pod.meta.uid));
        let was_known_to_serve =
            self.served.remove(uid) && self.whole.get(uid).is_some_and(was_available) && has_answered;
        let (Some(since), Some(all)) = (self.whole.get(uid), siblings(api, cluster)) else { return Ok(()) };
        let set = api.owner(Kind::Set, cluster).unwrap();
        let staying: Vec<_> = all.into_iter().filter(|other| stays(other)).collect();

        let is_condemned = set.status.value()["repair"]["clusters"][&**uid]["condemned"] == true;
        let has_surplus = staying.iter().filter(|other| other.is_owned_by(set)).count() >= set.replicas();
        let is_settled = self
            .specs
            .iter()
            .all(|fleet| fleet.replicas() == self.specs[0].replicas() && fleet.image() == cluster.image());
        let is_resized = has_surplus || set.count("observedGeneration") as i64 != set.meta.generation;
        if is_condemned && !is_resized {
            let seconds = api.now.duration_since(*since).as_secs();
            return match seconds {
                ..MOMENT_SECONDS => Ok(()),
                _ => Err(format!("{name} was replaced as broken after {seconds} s of health")),
            };
        }
        if !was_known_to_serve {
            return Ok(());
        }
        let of_its_revision = staying.iter().filter(|other| other.image() == cluster.image()).count();
        if is_settled
            && !is_outgoing
            && of_its_revision < self.specs[0].replicas()
            && !user::fleet(api).holds("RolloutFailed")
        {
            return Err(format!("the healthy cluster {name} was deleted, although the spec calls for it"));
        }
        let serving_now = staying.iter().filter(|other| self.seems_to_serve(api, other)).map(|other| &other.meta.uid);
        let serving = serving_now.chain(&self.served).collect::<BTreeSet<_>>().len();
        // Its replacement leaves the fleet as it was, even if that is below its minimum.
        let serves_in_set = |other: &&&Rc<Object>| {
            other.is_owned_by(set) && (self.seems_to_serve(api, other) || self.served.contains(&other.meta.uid))
        };
        let has_had_surge = set.spec.text.contains("maxSurge");
        if is_outgoing && has_had_surge && staying.iter().filter(serves_in_set).count() >= set.replicas() {
            return Ok(());
        }
        let fewest = self.specs.iter().map(|fleet| limits(fleet).1).min().unwrap();
        let goes_early = is_outgoing && user::replaces_in_place(&self.specs[0]);
        let fewest = fewest.saturating_sub(usize::from(self.has_made_room || goes_early));
        if serving >= fewest {
            Ok(())
        } else {
            Err(format!("deleting {name} left {serving} clusters serving, where {fewest} must"))
        }
    }
}

/// A repair deletes a cluster in a queue only when a restart has not brought it up, or one of its nodes fails again.
fn gives_up_no_admission(api: &Api, cluster: &Object) -> Result<(), String> {
    let Some(set) = api.owner(Kind::Set, cluster) else { return Ok(()) };
    let record = &set.status.value()["repair"]["clusters"][&*cluster.meta.uid];
    let is_surplus = api.children(Kind::Cluster, set).filter(|it| stays(it)).count() >= set.replicas()
        || set.count("observedGeneration") as i64 != set.meta.generation;
    let restart_has_failed = record["lastRestart"].is_string() && record["ready"].is_null();
    let suspects = &set.status.value()["repair"]["suspectNodes"];
    let has_failed_twice = |node: &str| suspects[node]["failures"].as_i64() > Some(1);
    let has_a_bad_node = api.children(Kind::Pod, cluster).any(|pod| pod.node().is_some_and(has_failed_twice));
    if queue::manages(cluster) && record["condemned"] == true && !is_surplus && !restart_has_failed && !has_a_bad_node {
        return Err(format!("a repair gave up the quota of {}", cluster.name()));
    }
    Ok(())
}

/// All the clusters of a cluster's fleet. None if it has no fleet.
fn siblings<'a>(api: &'a Api, cluster: &Object) -> Option<Vec<&'a Rc<Object>>> {
    let fleet = fleet_of(api, cluster)?;
    Some(api.children(Kind::Set, fleet).flat_map(|set| api.children(Kind::Cluster, set)).collect())
}

fn fleet_of<'a>(api: &'a Api, cluster: &Object) -> Option<&'a Rc<Object>> {
    api.owner(Kind::Fleet, api.owner(Kind::Set, cluster)?)
}

fn created_pod(api: &Api, pod: &Object) -> Result<(), String> {
    let is_alike = |other: &&Rc<Object>| {
        other.owner() == pod.owner()
            && other.is_head() == pod.is_head()
            && !other.meta.annotations.contains_key(SLIPPED_IN)
            && (other.is_head() || !is_stuck(api, other))
    };
    let (count, most) =
        (api.all(Kind::Pod).filter(is_alike).count(), if pod.is_head() { 1 } else { workers(&user::fleet(api)) });
    if count <= most {
        Ok(())
    } else {
        Err(format!("a create made {count} pods like {}, where {most} is allowed", pod.name()))
    }
}
