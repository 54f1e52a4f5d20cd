//! RayServices, against simulated dashboards. `serve/` has real Ray Serve.

mod incremental;
mod lifecycle;
mod others;
mod upgrades;
mod waits;

use e2e::kind::RAY_SERVICE;
use e2e::prelude::*;
use e2e::{Dashboards, Launch};

const NAME: &str = "llm";
const SERVE_SERVICE: &str = "llm-serve-svc";
const HEAD_SERVICE: &str = "llm-head-svc";
const HEAD_IMAGE: &str = "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/image";
const GROUP: &str = "/spec/rayClusterConfig/workerGroupSpecs/0";
const UPGRADING: &str = "UpgradeInProgress";

fn start() -> (Scenario, Dashboards) {
    start_on(Scenario::without_controllers(), |launch| launch)
}

fn start_on(mut s: Scenario, adjust: impl Fn(Launch) -> Launch) -> (Scenario, Dashboards) {
    let ray = s.dashboards();
    s.run_for_services(adjust);
    (s, ray)
}

/// One whose old clusters go soon.
fn service(ray: &Dashboards) -> Value {
    ray.serving(&manifest::service(NAME)).with("/spec/rayClusterDeletionDelaySeconds", 0)
}

fn edit(s: &Scenario, pointer: &str, value: impl Into<Value>) {
    s.set(RAY_SERVICE, NAME, pointer, value);
}

fn edit_serve_config(s: &Scenario, import_path: &str) {
    edit(s, "/spec/serveConfigV2", manifest::serve_config(import_path));
}

/// The cluster that a Service selects.
pub fn selected(s: &Scenario, service: &str) -> String {
    s.get(SERVICE, service).text("/spec/selector/ray.io~1cluster").into()
}

/// The import path in each Serve config that a cluster's head has accepted.
fn sent(ray: &Dashboards, cluster: &str) -> Vec<String> {
    ray.serve_configs(cluster).iter().map(|config| config.text("/applications/0/import_path").into()).collect()
}

#[track_caller]
fn until_sent(ray: &Dashboards, cluster: &str, expected: &[&str]) {
    eventually("the Serve configs", || {
        ensure!(sent(ray, cluster) == expected, "{:?}", sent(ray, cluster));
        Ok(())
    });
}

/// Has the API server refuse every change to one Service, or allow them again.
pub fn lock(s: &Scenario, service: &str, is_locked: bool) {
    let (name, api_version) = (format!("{}-lock", s.namespace()), "admissionregistration.k8s.io/v1");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["services"]});
    let is_other = format!("object.metadata.namespace != '{}' || object.metadata.name != '{service}'", s.namespace());
    let validation = json!({"expression": if is_locked { &is_other } else { "true" }, "message": "it is locked"});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ] {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        assert!(s.kubectl().attempt(&["apply", "--filename=-"], &object.to_string()).succeeded);
    }
    eventually("the policy to take effect", || {
        let tried = s.kubectl().attempt(&["label", "service", service, "a=b", "--dry-run=server"], "");
        ensure!(tried.succeeded != is_locked, "{tried:?}");
        Ok(())
    });
}
