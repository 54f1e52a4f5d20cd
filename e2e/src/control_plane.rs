//! Throwaway clusters, run by `hack/cluster`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, Child};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::checkout::{self, hack, scratch_path};
use crate::{Client, Object, crds, runtime};

const NODE_OPTION: &str = "--node";

/// A running cluster. It goes down when dropped, or else when the test process ends.
pub struct ControlPlane {
    dir: PathBuf,
    client: Client,
    has_node: bool,
}

impl ControlPlane {
    /// The control plane that the whole test process shares, with our CRDs and [`crds::stand_ins`].
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
            ControlPlane::private(&[crds::stand_ins(), crds::ours(), crds::optional(), crds::gateway_api()].concat())
        });
        SHARED.clone()
    }

    /// A second shared one, whose CRDs have no CEL rules, and take any value for a fleet's or ReplicaSet's
    /// `minReadySeconds` and a RayCluster's `enableInTreeAutoscaling`.
    pub fn lax() -> Arc<Self> {
        static LAX: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| ControlPlane::private(&crds::lax()));
        LAX.clone()
    }

    /// A third shared one, with KubeRay's and AIBrix's CRDs in place of ours.
    pub fn foreign() -> Arc<Self> {
        static FOREIGN: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| {
            ControlPlane::private(&[crds::stand_ins(), crds::foreign(), crds::foreign_optional()].concat())
        });
        FOREIGN.clone()
    }

    /// A fourth shared one, with our CRDs and the real scheduler.
    pub fn with_scheduler() -> Arc<Self> {
        static SCHEDULED: LazyLock<Arc<ControlPlane>> =
            LazyLock::new(|| ControlPlane::with_scheduler_and(&checkout::path("deploy/crds")));
        SCHEDULED.clone()
    }

    /// A control plane for the caller alone, with the real scheduler and the CRDs in this folder.
    pub fn with_scheduler_and(crds: &Path) -> Arc<Self> {
        Self::up(Some(crds), Some("--scheduler"))
    }

    /// A control plane for the caller alone, with just these CRDs, and the last of any that share a name. Each costs seconds of both cores.
    pub fn private(crds: &[Value]) -> Arc<Self> {
        Self::up_with(crds, None)
    }

    /// The same with the real scheduler.
    pub fn private_with_scheduler(crds: &[Value]) -> Arc<Self> {
        Self::up_with(crds, Some("--scheduler"))
    }

    fn up_with(crds: &[Value], option: Option<&str>) -> Arc<Self> {
        let folder = scratch_path();
        fs::create_dir(&folder).unwrap();
        for crd in crds {
            // JSON is YAML.
            fs::write(folder.join(format!("{}.yaml", crd.name())), crd.to_string()).unwrap();
        }
        let plane = Self::up((!crds.is_empty()).then_some(&folder), option);
        fs::remove_dir_all(folder).unwrap();
        plane
    }

    /// The cluster with a real node, our CRDs and the Ray and Redis images. It needs root, and is shared
    /// because a machine runs one node at a time.
    pub fn with_node() -> Arc<Self> {
        static NODE: LazyLock<Arc<ControlPlane>> = LazyLock::new(|| ControlPlane::with_images(&["ray", "redis"]));
        NODE.clone()
    }

    /// A cluster with a real node, our CRDs and these images of `hack/image`.
    pub fn with_images(images: &[&str]) -> Arc<Self> {
        let archives: Vec<_> = images.iter().map(|image| must(hack("image", &[image]))).collect();
        let plane = Self::up_with(&[crds::ours(), crds::optional()].concat(), Some(NODE_OPTION));
        archives.iter().for_each(|archive| plane.load(archive));
        plane
    }

    fn up(crds: Option<&Path>, option: Option<&str>) -> Arc<Self> {
        let (dir, owner) = (scratch_path(), process::id().to_string());
        let mut args = vec!["up", text(&dir), "--owner", &owner];
        args.extend(crds.iter().flat_map(|folder| ["--crds", text(folder)]));
        args.extend(option);
        must(hack("cluster", &args));
        let client = Client::new(&dir.join("kubeconfig")).unwrap();
        Arc::new(Self { dir, client, has_node: option == Some(NODE_OPTION) })
    }

    /// Gives the node an image archive.
    pub fn load(&self, archive: &str) {
        must(hack("cluster", &["load", text(&self.dir), archive]));
    }

    /// Kills the API server, and returns once another is ready.
    pub fn restart_api_server(&self) {
        must(hack("cluster", &["restart", text(&self.dir)]));
    }

    /// Sends SIGKILL to the first container of a pod on the node.
    pub fn kill_container(&self, pod: &Value) {
        let id = pod.text("/status/containerStatuses/0/containerID").trim_start_matches("containerd://");
        must(hack("cluster", &["kill", text(&self.dir), id]));
    }

    /// A cluster with a real node, the Ray image and no CRDs.
    pub fn bare_node() -> Arc<Self> {
        let plane = Self::up(None, Some(NODE_OPTION));
        plane.load(&must(hack("image", &["ray"])));
        plane
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// Starts a daemon on the cluster's network, with its output piped.
    pub(crate) fn spawn(&self, command: impl IntoIterator<Item = String>) -> Child {
        let arguments = ["run".into(), text(&self.dir).into()].into_iter().chain(command);
        let env = BTreeMap::from([("RAYFLEET_CACHE".into(), text(&checkout::cache()).into())]);
        runtime::start(runtime::command(&checkout::path("hack/cluster"), arguments, &self.kubeconfig(), &env))
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) fn has_node(&self) -> bool {
        self.has_node
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Err(error) = hack("cluster", &["down", text(&self.dir)]) {
            eprintln!("{error}");
        }
    }
}

fn text(path: &Path) -> &str {
    path.to_str().expect("a UTF-8 path")
}

fn must(outcome: Result<String, String>) -> String {
    outcome.unwrap_or_else(|error| panic!("{error}"))
}
