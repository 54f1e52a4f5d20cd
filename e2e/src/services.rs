//! Starting the controllers of RayServices, and waiting for those.

use serde_json::Value;

use crate::kind::RAY_SERVICE;
use crate::{Api, Daemon, Launch, Object, Scenario};

impl Scenario {
    /// Starts raycluster-controller and rayservice-controller as the chart does, each adjusted by `adjust`, and waits
    /// until they are ready.
    pub fn run_for_services(&mut self, adjust: impl Fn(Launch) -> Launch) {
        let clusters = self.launch(Daemon::RayCluster).flag("--rayservices-are-served", "true");
        for launch in [clusters, self.launch(Daemon::RayService).flag("--enable-metrics", "true")] {
            self.run(adjust(launch)).until_ready();
        }
    }
}

impl Api {
    /// Waits until a RayService is ready with its present spec and has no pending cluster. Gives the active one's name.
    #[track_caller]
    pub fn until_settled(&self, name: &str) -> String {
        let service = self.until(RAY_SERVICE, name, "serve from one cluster", |service| {
            service.is_observed()
                && service.is("Ready")
                && service.condition("UpgradeInProgress")["reason"] == "NoPendingCluster"
        });
        service.text("/status/activeServiceStatus/rayClusterName").into()
    }

    /// Waits until a RayService's present spec has a pending cluster. Gives that one's name.
    #[track_caller]
    pub fn until_pending(&self, name: &str) -> String {
        let pending = "/status/pendingServiceStatus/rayClusterName";
        let service = self
            .until(RAY_SERVICE, name, "have a pending cluster", |it| it.is_observed() && !it.text(pending).is_empty());
        self.until(crate::kind::CLUSTER, service.text(pending), "exist", |_| true).name().into()
    }

    /// Waits until the message of a RayService's condition contains a text.
    #[track_caller]
    pub fn until_service_says(&self, name: &str, condition: &str, text: &str) -> Value {
        self.until(RAY_SERVICE, name, &format!("say {text:?} in {condition}"), |service| {
            service.condition(condition).text("/message").contains(text)
        })
    }
}
