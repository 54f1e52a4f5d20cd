//! The real Kueue as a child process, with its webhooks on loopback.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Child;
use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{URGENT, queued};
use crate::kind::{
    CLUSTER, CLUSTER_QUEUE, FLAVOR, Kind, RAY_JOB, RAY_SERVICE, VALIDATING_WEBHOOKS, WEBHOOKS, WORKLOAD,
    WORKLOAD_PRIORITY,
};
use crate::runtime::{command, start};
use crate::{Api, ControlPlane, Log, Object, Scenario, checkout, crds, eventually, manifest};

const FLAVOR_NAME: &str = "any";
/// Kueue insists on a certificate at a fixed path under `/etc`, so it gets an `/etc` of its own.
const WITH_OWN_ETC: &str =
    r#"mount -t tmpfs none /etc && mkdir -p /etc/kueue/metrics && ln -s "$0" /etc/kueue/metrics/certs && exec "$@""#;

/// The control plane that all scenarios with the real Kueue share.
pub(super) fn plane() -> Arc<ControlPlane> {
    // The kernel kills the child when this process ends.
    static RUNNING: LazyLock<(Arc<ControlPlane>, Child)> = LazyLock::new(|| {
        let [folder] = checkout::required(["RAYFLEET_KUEUE"]);
        let plane = ControlPlane::private_with_scheduler(
            &[crds::ours(), crds::optional(), crds::read(&folder.join("crds"))].concat(),
        );
        let child = run(&folder.join("kueue"), &plane);
        (plane, child)
    });
    RUNNING.0.clone()
}

fn run(binary: &Path, plane: &ControlPlane) -> Child {
    // The API server's own certificate is good for loopback.
    let (pki, dir) = (plane.dir().join("pki"), plane.dir().join("kueue"));
    fs::create_dir(&dir).unwrap();
    fs::copy(pki.join("api.crt"), dir.join("tls.crt")).unwrap();
    fs::copy(pki.join("api.key"), dir.join("tls.key")).unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": dir},
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
        "integrations": {"frameworks": ["ray.io/raycluster", "ray.io/rayjob", "ray.io/rayservice"]},
        "featureGates": {"VisibilityOnDemand": false},
    });
    fs::write(dir.join("config"), config.to_string()).unwrap();
    let (dir, binary) = (dir.display().to_string(), binary.display().to_string());
    let config = format!("--config={dir}/config");
    let arguments = ["--map-root-user", "--mount", "sh", "-c", WITH_OWN_ETC, &dir, &binary, &config].map(String::from);
    let env = BTreeMap::from([("HOME".into(), dir)]);
    let mut child = start(command(Path::new("unshare"), arguments, &plane.kubeconfig(), &env));
    let log = Log::default();
    log.capture(child.stderr.take().unwrap());

    let api = Api::new(plane);
    api.apply(&manifest::object(FLAVOR, FLAVOR_NAME, json!({})));
    api.apply(&manifest::object(WORKLOAD_PRIORITY, URGENT, json!({"value": 100})));
    let authority = STANDARD.encode(fs::read(pki.join("ca.crt")).unwrap());
    let hook = |verb, kind, operations| webhook(verb, kind, operations, port, &authority);
    let mutating = [CLUSTER, RAY_JOB, RAY_SERVICE, WORKLOAD].map(|kind| hook("mutate", kind, &["CREATE"]));
    api.apply(&manifest::object(WEBHOOKS, "kueue", json!({"webhooks": mutating})));
    let validating = [CLUSTER, RAY_JOB, RAY_SERVICE].map(|kind| hook("validate", kind, &["CREATE", "UPDATE"]));
    api.apply(&manifest::object(VALIDATING_WEBHOOKS, "kueue", json!({"webhooks": validating})));
    eventually("Kueue to suspend new clusters", || {
        assert_eq!(child.try_wait()?, None, "Kueue ended as it started:\n{}", log.tail(5));
        let reply = api.dry_run(&queued(&manifest::cluster("probe", 1)));
        ensure!(reply.body["spec"]["suspend"] == true, "{reply:?}\n{}", log.tail(5));
        Ok(())
    });
    child
}

fn webhook(verb: &str, kind: Kind, operations: &[&str], port: u16, authority: &str) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let path = format!("{verb}-{}-{version}-{}", group.replace('.', "-"), kind.name.to_lowercase());
    json!({
        "name": format!("{}.example.com", kind.crd()),
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/{path}"), "caBundle": authority},
        "rules": [{"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": [kind.plural]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    })
}

/// The ClusterQueue has the namespace's name.
pub(super) fn set_quota(s: &Scenario, clusters: usize) {
    let resources = json!([{"name": "cpu", "nominalQuota": 2 * clusters}, {"name": "memory", "nominalQuota": "1Ti"}]);
    let group =
        json!({"coveredResources": ["cpu", "memory"], "flavors": [{"name": FLAVOR_NAME, "resources": resources}]});
    let spec = json!({"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}, "resourceGroups": [group]});
    s.apply(&manifest::object(CLUSTER_QUEUE, s.namespace(), json!({"spec": spec})));
    s.until(CLUSTER_QUEUE, s.namespace(), "be active", |queue| queue.is("Active"));
}
