//! The external metrics API, by which a HorizontalPodAutoscaler reads Prometheus.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::thread;

use http::Method;
use serde_json::json;

use crate::kind::{API_SERVICE, SERVICE};
use crate::runtime::block_on;
use crate::{Api, Log, Object, Prometheus, Scenario, checkout, manifest};

const GROUP: &str = "external.metrics.k8s.io";
const NAME: &str = "v1beta1.external.metrics.k8s.io";

/// A running `external_metrics.py`. A control plane can have only one. Dropping it withdraws the API.
pub struct ExternalMetrics {
    api: Api,
    child: Child,
    log: Log,
}

impl Scenario {
    /// Answers for every metric with `query`, which is written as a `metricsQuery` of prometheus-adapter.
    pub fn external_metrics(&self, prometheus: &Prometheus, query: &str) -> ExternalMetrics {
        let pki = self.plane().dir().join("pki");
        let files = [
            checkout::tool("python3"),
            checkout::path("e2e/src/external_metrics.py"),
            pki.join("api.crt"),
            pki.join("api.key"),
        ];
        let files = files.iter().map(|file| file.display().to_string());
        let mut child = self.plane().spawn(files.chain([prometheus.url().into(), query.into()]));
        let log = Log::default();
        log.capture(child.stderr.take().unwrap());
        let mut port = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let adapter = ExternalMetrics { api: Api::clone(self), child, log };
        let port: u16 = port.trim().parse().expect("the adapter's port");

        // Endpoints may not name loopback, and an external name may.
        let service = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        self.apply(&manifest::object(SERVICE, "external-metrics", json!({"spec": service})));
        let spec = json!({
            "group": GROUP,
            "version": "v1beta1",
            "service": {"namespace": self.namespace(), "name": "external-metrics", "port": port},
            "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        });
        self.apply(&manifest::object(API_SERVICE, NAME, json!({"spec": spec})));
        self.until(API_SERVICE, NAME, "be available", |service| service.is("Available"));
        adapter
    }
}

impl Drop for ExternalMetrics {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the end of the metrics adapter's log\n{}", self.log.tail(15));
        }
        // Also after a failure, as an API that does not answer would make kubectl fail in other scenarios.
        let _ = block_on(self.api.client.send(Method::DELETE, &format!("{}/{NAME}", API_SERVICE.path(None)), None));
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
