//! How a model server stops. Real vLLM and its stand-in are held to the same observations, so that what the default
//! tiers show with the stand-in holds for vLLM.

use e2e::checkout;
use e2e::prelude::*;

const NAME: &str = "server";
const OBSERVER: &str = "observer";

/// The objects of a kustomization under `deploy/examples`.
pub fn example(s: &Scenario, folder: &str) -> Vec<Value> {
    let folder = checkout::path(&format!("deploy/examples/{folder}"));
    let rendered = s.kubectl().run(&["kustomize", folder.to_str().unwrap()]);
    rendered.split("\n---\n").map(|document| serde_yaml::from_str(document).unwrap()).collect()
}

/// Runs the example's cluster on its own, with nothing to repair it, and puts it through each fault.
pub fn stops_as_vllm_does(s: &Scenario, folder: &str, model: &str) {
    let objects = example(s, folder);
    for config_map in objects.iter().filter(|object| object["kind"] == "ConfigMap") {
        s.apply(config_map);
    }
    let fleet = objects.iter().find(|object| object["kind"] == "RayClusterFleet").unwrap();
    let head = "/spec/headGroupSpec/template/spec";
    let cluster = manifest::object(CLUSTER, NAME, json!({"spec": fleet["spec"]["template"]["spec"]}))
        .with(&format!("{head}/restartPolicy"), "OnFailure")
        .with(&format!("{head}/terminationGracePeriodSeconds"), 60)
        .with(&format!("{head}/containers/0/readinessProbe"), json!({"httpGet": {"path": "/health", "port": 8000}}))
        .with(&format!("{head}/containers/0/readinessProbe/periodSeconds"), 2);

    let server = Server::start(s, &cluster, model);
    server.send_request();
    server.until_streaming();
    s.delete(POD, server.worker.name(), Cascade::Background);
    assert_eq!(server.observations(), "health 200, metrics 200, status 200, tokens, error event, done, port closed");
    server.stop();

    let server = Server::start(s, &cluster, model);
    s.delete(POD, server.worker.name(), Cascade::Background);
    s.until_all(POD, "lack the worker", |pods| pods.iter().all(|pod| pod.uid() != server.worker.uid()));
    server.send_request();
    assert_eq!(server.observations(), "health 200, metrics 200, status 200, error event, done, port closed");
    server.stop();

    let server = Server::start(s, &cluster, model);
    server.send_request();
    server.until_streaming();
    s.delete(POD, server.head.name(), Cascade::Background);
    assert_eq!(server.observations(), "health 200, metrics 200, status 200, tokens, silence, port closed");
    server.stop();
}

struct Server<'a> {
    s: &'a Scenario,
    model: &'a str,
    head: Value,
    worker: Value,
}

impl<'a> Server<'a> {
    fn start(s: &'a Scenario, cluster: &Value, model: &'a str) -> Self {
        s.apply(cluster);
        s.until_ready(CLUSTER, NAME, 1);
        let head = s.pods("head").remove(0);
        // So that its exit code can still be read once it has ended.
        s.set(POD, head.name(), "/metadata/finalizers", json!(["e2e.rayfleet.dev/exit-code"]));
        Self { s, model, head, worker: s.pods("worker").remove(0) }
    }

    fn send_request(&self) {
        let program = include_str!("observer.py");
        let container = json!({
            "name": OBSERVER,
            "image": self.head["spec"]["containers"][0]["image"],
            "command": ["python", "-u", "-c", program, self.head["status"]["podIP"], self.model],
        });
        let spec = json!({"restartPolicy": "Never", "containers": [container]});
        self.s.apply(&manifest::object(POD, OBSERVER, json!({"spec": spec})));
    }

    fn until_streaming(&self) {
        self.s.until(POD, OBSERVER, "get a token", |pod| pod.is("Ready") && self.log().contains("tokens"));
    }

    fn observations(&self) -> String {
        self.s.until(POD, OBSERVER, "end", |pod| matches!(pod.text("/status/phase"), "Succeeded" | "Failed"));
        self.log().lines().collect::<Vec<_>>().join(", ")
    }

    fn log(&self) -> String {
        self.s.kubectl().run(&["logs", OBSERVER])
    }

    /// After each of the faults, the server exits by itself with code 0.
    fn stop(self) {
        let end = "/status/containerStatuses/0/state/terminated/exitCode";
        let head = self.s.until(POD, self.head.name(), "exit", |head| head.pointer(end).is_some());
        assert_eq!(head.pointer(end), Some(&json!(0)));
        self.s.set(POD, self.head.name(), "/metadata/finalizers", json!([]));
        self.s.delete(POD, OBSERVER, Cascade::Background);
        self.s.delete(CLUSTER, NAME, Cascade::Foreground);
        self.s.until_count(CLUSTER, 0);
        self.s.until_count(POD, 0);
    }
}
