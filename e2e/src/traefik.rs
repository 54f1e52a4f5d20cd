//! A real gateway for the real node.

use std::process::Child;

use serde_json::json;

use crate::kind::{CRD, GATEWAY_CLASS};
use crate::{Log, Object, Scenario, checkout, crds, manifest};

/// The Traefik that `RAYFLEET_GATEWAY` names, on the node's own network. Dropping it stops it.
pub struct Traefik {
    child: Child,
    log: Log,
}

impl Traefik {
    /// The name of its GatewayClass.
    pub const CLASS: &str = "traefik";
    /// Where pods reach it: the node's address, which nothing outside the node can.
    pub const ADDRESS: &str = "10.88.0.1:80";

    /// Installs Gateway API too, and returns once the class is accepted.
    pub fn start(s: &Scenario) -> Self {
        let [folder] = checkout::required(["RAYFLEET_GATEWAY"]);
        for crd in crds::gateway_api() {
            s.apply(&crd);
            s.until(CRD, crd.name(), "be established", |crd| crd.is("Established"));
        }
        let mut child = s.plane().spawn([
            folder.join("traefik").display().to_string(),
            format!("--entrypoints.web.address={}", Self::ADDRESS),
            "--providers.kubernetesgateway=true".into(),
            "--global.checknewversion=false".into(),
        ]);
        let log = Log::default();
        log.capture(child.stdout.take().unwrap());
        log.capture(child.stderr.take().unwrap());
        let traefik = Self { child, log };
        let spec = json!({"controllerName": "traefik.io/gateway-controller"});
        s.apply(&manifest::object(GATEWAY_CLASS, Self::CLASS, json!({"spec": spec})));
        s.until(GATEWAY_CLASS, Self::CLASS, "be accepted", |class| class.is("Accepted"));
        traefik
    }
}

impl Drop for Traefik {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the end of Traefik's log\n{}", self.log.tail(15));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
