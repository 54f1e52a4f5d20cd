//! Where one run takes place: a control plane, simulated pods, and an account for the contender.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::pods::Census;
use super::report::Figures;
use super::requests::Mark;
use super::shapes;
use crate::client::{JSON, JSON_PATCH};
use crate::engines::Engines;
use crate::kind::{CHAIN, CLUSTER_ROLE_BINDING, Kind, NODE, POD};
use crate::kubelet::Kubelet;
use crate::runtime::{Task, block_on};
use crate::watch::{Change, follow};
use crate::{Api, Client, ControlPlane, Dashboards, Object, access, manifest};

/// The user's requests in flight.
const CONCURRENCY: usize = 16;
/// A contender that has asked for nothing in this time has finished.
const QUIET: Duration = Duration::from_secs(1);
/// One that never falls quiet is counted for this much longer.
const LONGEST_TAIL: Duration = Duration::from_secs(20);

/// An object that exists.
pub(super) struct Made {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) uid: String,
}

pub(super) struct Arena {
    /// The namespace of the workload.
    pub(super) main: Api,
    /// One whose requests are not counted.
    pub(super) aside: Api,
    pub(super) pods: Census,
    /// Every contender has this one account, and so the same rights and the same priority at the API server.
    pub(super) kubeconfig: PathBuf,
    pub(super) plane: Arc<ControlPlane>,
    /// The cluster's own, whose requests are not logged.
    client: Client,
    in_flight: Semaphore,
    kubelets: Vec<Kubelet>,
}

impl Arena {
    pub(super) fn new(plane: Arc<ControlPlane>, number: usize) -> Self {
        let [main, aside] = ["bench", "aside"].map(|name| Api::create_namespace(&plane, &format!("{name}-{number}")));
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": aside.namespace()}],
        });
        aside.apply(&manifest::object(CLUSTER_ROLE_BINDING, aside.namespace(), binding));
        let kubeconfig = access::kubeconfig(&plane.kubeconfig(), &aside.token("default"), None);
        let (client, pods) = (Client::new(&plane.dir().join("pki/setup.kubeconfig")).unwrap(), Census::default());
        let kubelets = [&main, &aside].map(|api| {
            let pods = pods.clone();
            Kubelet::observed(client.clone(), Some(api.namespace()), move |change| pods.note(change)).unwrap()
        });
        Self {
            main,
            aside,
            pods,
            kubeconfig,
            plane,
            client,
            in_flight: Semaphore::new(CONCURRENCY),
            kubelets: kubelets.into(),
        }
    }

    /// Gives the workload's heads simulated dashboards.
    pub(super) fn dashboards(&self) -> Dashboards {
        self.kubelets[0].use_loopback();
        Dashboards::start(&self.main)
    }

    /// Gives the workload's first `pods` pods simulated model servers.
    pub(super) fn engines(&self, pods: u32) -> Engines {
        Engines::start(&self.kubelets[0], pods)
    }

    pub(super) fn aside_kubelet(&self) -> &Kubelet {
        &self.kubelets[1]
    }

    /// Creates an object as a user would.
    pub(super) async fn create(&self, api: &Api, object: Value) -> Result<Made> {
        let (_turn, kind) = (self.in_flight.acquire().await?, Kind::of(&object));
        let made = self.client.write(Method::POST, &kind.path(Some(api.namespace())), (JSON, &object)).await?;
        Ok(Made { kind, name: object.name().into(), uid: made.accepted()?.uid().into() })
    }

    /// Sets the field at a JSON pointer, likewise.
    pub(super) async fn edit(&self, object: &Made, pointer: &str, value: Value) -> Result<()> {
        let _turn = self.in_flight.acquire().await?;
        let path = format!("{}/{}", object.kind.path(Some(self.main.namespace())), object.name);
        let patch = json!([{"op": "add", "path": pointer, "value": value}]);
        self.client.write(Method::PATCH, &path, (JSON_PATCH, &patch)).await?.accepted().map(drop)
    }

    /// Deletes a pod at once, without waiting behind the user's other requests.
    pub(super) async fn remove_pod(&self, api: &Api, name: &str) -> Result<()> {
        let (path, options) = (format!("{}/{name}", POD.path(Some(api.namespace()))), json!({"gracePeriodSeconds": 0}));
        self.client.write(Method::DELETE, &path, (JSON, &options)).await?.accepted().map(drop)
    }

    /// Watches the namespace `aside` until `key` has given `count` different keys, and says when it first gave each.
    pub(super) async fn first_seen(
        &self,
        kind: Kind,
        count: usize,
        key: impl Fn(&Value) -> Option<&str> + Send + 'static,
    ) -> HashMap<String, Instant> {
        let (sender, mut seen) = watch::channel(HashMap::new());
        let _watch = Task::spawn(follow(self.client.clone(), kind.path(Some(self.aside.namespace())), move |change| {
            let objects = match change {
                Change::Listed(objects) => objects,
                Change::Written(object) => vec![object],
                Change::Deleted(_) => Vec::new(),
            };
            for key in objects.iter().filter_map(&key) {
                sender.send_modify(|seen| _ = seen.entry(key.to_owned()).or_insert_with(Instant::now));
            }
        }));
        seen.wait_for(|seen| seen.len() >= count).await.unwrap().clone()
    }

    /// Waits until `count` objects of a kind satisfy `holds`.
    pub(super) async fn until(
        &self,
        api: &Api,
        kind: Kind,
        count: usize,
        holds: impl Fn(&Value) -> bool + Send + 'static,
    ) {
        let (sender, mut satisfied) = watch::channel(0);
        let mut verdicts = HashMap::new();
        let _watch = Task::spawn(follow(self.client.clone(), kind.path(Some(api.namespace())), move |change| {
            let verdict = |object: &Value| (object.uid().to_owned(), holds(object));
            match change {
                Change::Listed(objects) => verdicts = objects.iter().map(verdict).collect(),
                Change::Written(object) => verdicts.extend([verdict(&object)]),
                Change::Deleted(object) => drop(verdicts.remove(object.uid())),
            }
            sender.send_replace(verdicts.values().filter(|holds| **holds).count());
        }));
        satisfied.wait_for(|satisfied| *satisfied >= count).await.unwrap();
    }

    pub(super) fn mark(&self) -> Mark {
        Mark::at_end(self.plane.dir().join("audit.log"))
    }

    pub(super) fn requests_since(&self, mark: &Mark) -> Figures {
        let aside = self.aside.namespace();
        mark.count(&format!("system:serviceaccount:{aside}:default"), aside)
    }

    /// Lets the contender finish what it has put off, such as events.
    pub(super) fn until_quiet(&self) {
        let start = Instant::now();
        loop {
            let mark = self.mark();
            thread::sleep(QUIET);
            if mark.is_at_end() || start.elapsed() > LONGEST_TAIL {
                return;
            }
        }
    }

    /// Leaves nothing for the next contender to find.
    pub(super) fn clear(&self) {
        for (api, kind) in [&self.main, &self.aside].into_iter().flat_map(|api| CHAIN.map(|kind| (api, kind))) {
            let (path, options) = (kind.path(Some(api.namespace())), json!({"gracePeriodSeconds": 0}));
            block_on(self.client.send(Method::DELETE, &path, Some((JSON, &options)))).unwrap();
        }
        let nodes = format!("{}?labelSelector={}", NODE.path(None), shapes::NODE_POOL_LABEL);
        block_on(self.client.send(Method::DELETE, &nodes, None)).unwrap();
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // Removing thousands of pods one by one would take longer than the run.
        self.kubelets.drain(..).for_each(Kubelet::abandon);
    }
}
