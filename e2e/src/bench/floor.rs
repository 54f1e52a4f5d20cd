//! The floor: a bare client that knows what is coming, and writes each object and each final status once.
//!
//! It copies the objects that rayfleet made for one fleet, so that the API server has the same work with each.

use anyhow::{Context, Result};
use futures::future::try_join_all;
use futures::try_join;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::arena::{Arena, Made};
use super::pods::of_cluster;
use super::shapes::{IMAGE, NEXT_IMAGE, PODS, WORKERS};
use crate::client::{JSON, JSON_PATCH};
use crate::kind::{CLUSTER, FLEET, Kind, POD, REPLICA_SET, SERVICE};
use crate::{Client, Object};

/// Enough to keep the API server busy.
const IN_FLIGHT: usize = 64;

pub(super) struct Floor<'a> {
    arena: &'a Arena,
    client: Client,
    in_flight: Semaphore,
    /// The objects to copy.
    fleet: Value,
    set: Value,
    cluster: Value,
    service: Value,
    head: Value,
    worker: Value,
}

/// What sets the objects of one revision of one fleet apart.
#[derive(Clone, Copy)]
struct Revision<'a> {
    model: &'a str,
    image: &'a str,
}

impl<'a> Floor<'a> {
    /// Learns from the one fleet in the namespace aside.
    pub(super) fn new(arena: &'a Arena) -> Result<Self> {
        let api = &arena.aside;
        let pod = |role| api.pods(role).pop().context("the sample has no such pod");
        let [fleet, set, cluster, service] = [FLEET, REPLICA_SET, CLUSTER, SERVICE].map(|kind| api.only(kind));
        let (client, in_flight) = (Client::new(&arena.kubeconfig)?, Semaphore::new(IN_FLIGHT));
        Ok(Self { arena, client, in_flight, fleet, set, cluster, service, head: pod("head")?, worker: pod("worker")? })
    }

    /// Gives a fleet that has nothing its clusters. Returns its ReplicaSet and those.
    pub(super) async fn fill(&self, fleet: &Made, replicas: usize) -> Result<(Made, Vec<Made>)> {
        let revision = Revision { model: &fleet.name, image: IMAGE };
        let set = self.create_set(fleet, "one", replicas, revision).await?;
        let clusters = try_join_all((0..replicas).map(|number| self.run_cluster(&set, number, revision))).await?;
        self.report(&set, &self.set, replicas, 1).await?;
        self.report(fleet, &self.fleet, replicas, 1).await?;
        Ok((set, clusters))
    }

    /// Replaces each cluster, with a quarter more or fewer at most.
    pub(super) async fn roll(&self, fleet: &Made, (old_set, old): &(Made, Vec<Made>)) -> Result<()> {
        let (replicas, revision) = (old.len(), Revision { model: &fleet.name, image: NEXT_IMAGE });
        let (room, spare) = (Semaphore::new(replicas.div_ceil(4)), Semaphore::new(replicas / 4));
        let set = self.create_set(fleet, "two", replicas, revision).await?;
        self.set_field(old_set, "", "/spec/replicas", json!(0)).await?;
        let create = async |number| {
            room.acquire().await?.forget();
            self.run_cluster(&set, number, revision).await.map(|_| spare.add_permits(1))
        };
        let delete = async |cluster: &Made| {
            spare.acquire().await?.forget();
            self.send(Method::DELETE, CLUSTER, &format!("/{}", cluster.name), (JSON, &json!({}))).await?;
            self.arena.pods.until(&of_cluster(&cluster.name), |count| count.existing == 0).await;
            room.add_permits(1);
            Ok(())
        };
        try_join!(try_join_all((0..replicas).map(create)), try_join_all(old.iter().map(delete)))?;
        try_join!(self.report(&set, &self.set, replicas, 1), self.report(old_set, &self.set, 0, 2))?;
        self.report(fleet, &self.fleet, replicas, 2).await
    }

    /// Gives a cluster that no fleet owns its head and its Service.
    pub(super) async fn open(&self, cluster: &Made) -> Result<()> {
        self.create_head(cluster, Revision { model: &cluster.name, image: IMAGE }).await
    }

    /// Gives such a cluster its workers.
    pub(super) async fn grow(&self, cluster: &Made, workers: usize) -> Result<()> {
        self.create_workers(cluster, workers, Revision { model: &cluster.name, image: IMAGE }).await?;
        self.arena.pods.until(&of_cluster(&cluster.name), |count| count.ready > workers).await;
        self.report(cluster, &self.cluster, workers, 2).await
    }

    async fn create_set(&self, fleet: &Made, suffix: &str, replicas: usize, revision: Revision<'_>) -> Result<Made> {
        let sample = self.set.with("/spec/replicas", replicas);
        self.create(REPLICA_SET, &sample, fleet, suffix, revision).await
    }

    async fn run_cluster(&self, set: &Made, number: usize, revision: Revision<'_>) -> Result<Made> {
        let cluster = self.create(CLUSTER, &self.cluster, set, &number.to_string(), revision).await?;
        try_join!(self.create_head(&cluster, revision), self.create_workers(&cluster, WORKERS, revision))?;
        self.arena.pods.until(&of_cluster(&cluster.name), |count| count.ready == PODS).await;
        self.report(&cluster, &self.cluster, WORKERS, 1).await?;
        Ok(cluster)
    }

    async fn create_head(&self, cluster: &Made, revision: Revision<'_>) -> Result<()> {
        let service = self.create(SERVICE, &self.service, cluster, "head-svc", revision);
        try_join!(service, self.create(POD, &self.head, cluster, "head", revision)).map(drop)
    }

    async fn create_workers(&self, cluster: &Made, count: usize, revision: Revision<'_>) -> Result<()> {
        let create =
            async |number| self.create(POD, &self.worker, cluster, &format!("worker-{number}"), revision).await;
        try_join_all((0..count).map(create)).await.map(drop)
    }

    async fn create(
        &self,
        kind: Kind,
        sample: &Value,
        owner: &Made,
        suffix: &str,
        revision: Revision<'_>,
    ) -> Result<Made> {
        let _turn = self.in_flight.acquire().await?;
        let name = format!("{}-{suffix}", owner.name);
        let mut spec = sample["spec"].clone();
        spec.as_object_mut().context("the sample has no spec")?.remove("nodeName");
        let (labels, annotations) = (&sample["metadata"]["labels"], &sample["metadata"]["annotations"]);
        let text = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}).to_string();
        let text = text
            .replace(self.cluster.name(), &owner.name)
            .replace(self.fleet.name(), revision.model)
            .replace(self.head.text("/spec/containers/0/image"), revision.image);
        let mut object: Value = serde_json::from_str(&text)?;
        (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
        object["metadata"]["name"] = name.as_str().into();
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner.kind.api_version, "kind": owner.kind.name, "name": owner.name, "uid": owner.uid,
            "controller": true, "blockOwnerDeletion": true,
        }]);
        let path = kind.path(Some(self.arena.main.namespace()));
        let made = self.client.write(Method::POST, &path, (JSON, &object)).await?.accepted()?;
        Ok(Made { kind, name, uid: made.uid().into() })
    }

    /// Writes the sample's status, with its counts at `count`.
    async fn report(&self, object: &Made, sample: &Value, count: usize, generation: i64) -> Result<()> {
        let mut status = sample["status"].with("/observedGeneration", generation);
        let fields = status.as_object_mut().into_iter().flatten();
        for (_, value) in fields.filter(|(field, value)| field.to_lowercase().ends_with("replicas") && **value != 0) {
            *value = count.into();
        }
        self.set_field(object, "/status", "/status", status).await
    }

    async fn set_field(&self, object: &Made, subresource: &str, pointer: &str, value: Value) -> Result<()> {
        let patch = json!([{"op": "add", "path": pointer, "value": value}]);
        self.send(Method::PATCH, object.kind, &format!("/{}{subresource}", object.name), (JSON_PATCH, &patch)).await
    }

    async fn send(&self, method: Method, kind: Kind, tail: &str, body: (&str, &Value)) -> Result<()> {
        let _turn = self.in_flight.acquire().await?;
        let path = kind.path(Some(self.arena.main.namespace())) + tail;
        self.client.write(method, &path, body).await?.accepted().map(drop)
    }
}
