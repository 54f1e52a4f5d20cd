//! One test's world.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::kind::{CHAIN, CLUSTER, FLEET, POD, RAY_JOB, RAY_SERVICE, REPLICA_SET};
use crate::kubelet::Kubelet;
use crate::object::summaries;
use crate::runtime::block_on;
use crate::{Api, Audit, ControlPlane, Controller, Daemon, Kubectl, Launch, Object, uids};

/// A namespace with its own controllers and, unless the node is real, its own simulated kubelet.
/// It derefs to the namespace's [`Api`]. Dropping it checks each [`Controller`]'s log.
pub struct Scenario {
    api: Api,
    // Fields drop in this order, so that no controller sees its pods or its API server go.
    controllers: Vec<Controller>,
    kubelet: Option<Kubelet>,
    plane: Arc<ControlPlane>,
}

impl Scenario {
    /// On the shared control plane, with the three controllers ready.
    pub fn start() -> Self {
        let mut scenario = Self::without_controllers();
        scenario.run_all(|launch| launch);
        scenario
    }

    /// On the shared control plane, with no controller yet.
    pub fn without_controllers() -> Self {
        Self::on(ControlPlane::shared())
    }

    /// On that control plane, with no controller yet.
    pub fn on(plane: Arc<ControlPlane>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("test-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let api = Api::create_namespace(&plane, &namespace);
        let kubelet = (!plane.has_node()).then(|| Kubelet::start(plane.client(), Some(&namespace)).unwrap());
        Self { api, controllers: Vec::new(), kubelet, plane }
    }

    /// How to start a controller for this namespace alone.
    pub fn launch(&self, daemon: Daemon) -> Launch {
        Launch::new(daemon, &self.plane).flag("--watch-namespace", self.namespace())
    }

    /// Starts a controller as part of the scenario. It may not be ready yet.
    pub fn run(&mut self, launch: Launch) -> &mut Controller {
        self.controllers.push(launch.start());
        self.controllers.last_mut().unwrap()
    }

    /// Starts the three controllers, each adjusted by `adjust`, and waits until they are ready.
    pub fn run_all(&mut self, adjust: impl Fn(Launch) -> Launch) {
        for daemon in Daemon::ALL {
            self.run(adjust(self.launch(daemon)));
        }
        self.controllers.iter().for_each(Controller::until_ready);
    }

    /// Stops a controller, and starts `launch` in its place.
    pub fn swap(&mut self, daemon: Daemon, launch: Launch) {
        self.controller(daemon).terminate();
        *self.controller(daemon) = launch.start();
        self.controller(daemon).until_ready();
    }

    /// The control plane.
    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    /// The first controller of that sort.
    pub fn controller(&mut self, daemon: Daemon) -> &mut Controller {
        let found = self.controllers.iter_mut().find(|controller| controller.daemon() == daemon);
        found.unwrap_or_else(|| panic!("the scenario has no {daemon}"))
    }

    /// Every controller, in the order started.
    pub fn controllers(&self) -> &[Controller] {
        &self.controllers
    }

    /// The namespace's fleets and everything under them, to tell whether any was replaced.
    pub fn all_uids(&self) -> BTreeSet<String> {
        CHAIN.into_iter().flat_map(|kind| uids(&self.list(kind))).collect()
    }

    /// The simulated kubelet.
    pub fn kubelet(&self) -> &Kubelet {
        self.kubelet.as_ref().expect("this scenario has a real kubelet")
    }

    /// kubectl, in this namespace.
    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(&self.plane, self.namespace())
    }

    /// The requests made in this namespace so far.
    pub fn audit(&self) -> Audit {
        Audit::read(&self.plane.dir().join("audit.log"), self.namespace())
    }

    /// Must not panic, as it runs while a panic unwinds.
    fn print_objects(&self) {
        for kind in [FLEET, REPLICA_SET, RAY_JOB, RAY_SERVICE, CLUSTER, POD] {
            let path = kind.path(Some(self.namespace()));
            if let Ok(reply) = block_on(self.api.client.send(http::Method::GET, &path, None)) {
                eprintln!("--- {} in {}{}", kind.plural, self.namespace(), summaries(reply.body.items("/items")));
            }
        }
    }
}

impl Deref for Scenario {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_objects();
        }
    }
}
