//! Real Ray on the real node. These need root, and run two at a time, so their CPU requests must stay small.

mod jobs;

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use e2e::prelude::*;
use e2e::{Extremes, Printed, checkout, eventually_within};

pub fn example(version: &str) -> Value {
    let env = "template/spec/containers/0/env/0/value";
    checkout::read_yaml(&checkout::path("deploy/examples/cpu-fleet.yaml"))
        .with(&format!("/spec/template/spec/headGroupSpec/{env}"), version)
        .with(&format!("/spec/template/spec/workerGroupSpecs/0/{env}"), version)
}

/// The example's cluster on its own, as `ray`.
fn cluster() -> Value {
    manifest::object(CLUSTER, "ray", json!({"spec": example("v1")["spec"]["template"]["spec"]}))
}

fn start() -> Scenario {
    let mut s = Scenario::on(ControlPlane::with_node());
    s.run_all(|launch| launch);
    s
}

/// Frees the node for the next scenario.
fn finish(s: &Scenario, kind: Kind, name: &str) {
    s.delete(kind, name, Cascade::Foreground);
    s.until_count(kind, 0);
}

fn python(s: &Scenario, cluster: &str, program: &str) -> Printed {
    let head = s.get(CLUSTER, cluster)["status"]["head"]["podName"].take();
    s.kubectl().attempt(&["exec", "--stdin", head.as_str().unwrap(), "--container=ray", "--", "python", "-"], program)
}

#[track_caller]
fn prints(s: &Scenario, program: &str, expected: &str) {
    let printed = python(s, "ray", program);
    assert!(printed.succeeded && printed.stdout.contains(expected), "{printed:?}");
}

/// Runs the demo's job on each cluster, and checks that it used all that cluster's pods.
pub fn every_cluster_runs_a_job(s: &Scenario, clusters: usize, version: &str) {
    let job = fs::read_to_string(checkout::path("hack/lib/demo_job.py")).unwrap();
    for cluster in s.until_count(CLUSTER, clusters) {
        let printed = python(s, cluster.name(), &job);
        assert!(printed.succeeded && printed.stdout.contains("total 499999500000"), "{printed:?}");

        let places =
            printed.stdout.lines().filter_map(|line| line.split_once(" ran on pod ")?.1.split_once(" and got "));
        let used: BTreeSet<_> = places.map(|(place, _)| place.to_owned()).collect();
        let pods = s.children(POD, &cluster);
        assert_eq!(used, pods.iter().map(|pod| format!("{} at {version}", pod.name())).collect());
        assert_eq!(used.len(), 2);
    }
}

/// The lines that the client has logged.
pub fn outcomes(s: &Scenario) -> Vec<String> {
    s.kubectl().run(&["logs", "client"]).lines().map(Into::into).collect()
}

/// Lets the client's requests end, so that one that hangs is counted too, and removes it. Gives all that it logged.
pub fn stop_client(s: &Scenario) -> Vec<String> {
    s.kubectl().run(&["exec", "client", "--", "bash", "-c", "kill -USR1 1"]);
    s.until(POD, "client", "end", |pod| pod["status"]["phase"] == "Succeeded");
    let outcomes = outcomes(s);
    s.delete(POD, "client", Cascade::Background);
    s.until_all(POD, "lack the client", |pods| pods.iter().all(|pod| pod.name() != "client"));
    outcomes
}

/// Waits until requests that began after this call have been answered by every cluster, each through both its pods.
fn until_all_answer(s: &Scenario, version: &str) {
    // The client has 12 requests in flight.
    let earlier = outcomes(s).len() + 12;
    let clusters = s.list(CLUSTER).into_iter().map(|cluster| s.children(POD, &cluster));
    let expected: BTreeSet<_> =
        clusters.map(|pods| BTreeSet::from([version, pods[0].name(), pods[1].name()].map(String::from))).collect();
    eventually_within(Duration::from_secs(300), "answers from every cluster", || {
        let later = outcomes(s).into_iter().skip(earlier);
        // An answer is a row of dots, the version and the two pods.
        let answers =
            later.filter_map(|line| Some(line.strip_prefix("ok ")?.split(' ').skip(1).map(String::from).collect()));
        let answers: BTreeSet<_> = answers.collect();
        ensure!(answers == expected, "{answers:?}");
        Ok(())
    });
}

/// Rolls two clusters from one version to another under load, and scales down to one. Gives the requests that were
/// answered, failed and cut.
fn roll_and_scale_down(s: &Scenario, former: &str, version: &str) -> [usize; 3] {
    s.apply(&checkout::read_yaml(&checkout::path("deploy/examples/stand-in/client.yaml")));
    s.until(POD, "client", "run", |pod| pod.is("Ready"));
    until_all_answer(s, former);
    let history = s.record(&[CLUSTER, POD]);
    let env = "/spec/template/spec/headGroupSpec/template/spec/containers/0/env/0/value";
    s.set(FLEET, "stand-in", env, version);
    s.until_ready(FLEET, "stand-in", 2);
    assert_eq!(history.extremes(), Extremes { most_occupying: 3, fewest_serving: 2 });
    until_all_answer(s, version);
    s.scale(FLEET, "stand-in", 1);
    s.until_ready(FLEET, "stand-in", 1);
    until_all_answer(s, version);
    let lines = stop_client(s);
    let counts = ["ok", "failed", "cut"].map(|word| lines.iter().filter(|line| line.starts_with(word)).count());
    eprintln!(
        "to {version}: answered, failed and cut: {counts:?}; {:?}",
        lines.iter().find(|it| !it.starts_with("ok"))
    );
    counts
}

#[test]
fn a_busy_fleet_loses_no_request_in_a_rollout_and_a_scale_down_with_serving_and_some_without() {
    let s = start();
    let example = checkout::path("deploy/examples/stand-in").display().to_string();
    s.kubectl().run(&["apply", "--kustomize", &example]);
    s.until_ready(FLEET, "stand-in", 2);
    let [answered, failed, cut] = roll_and_scale_down(&s, "v1", "v2");
    assert!(answered > 0 && failed + cut == 0);

    s.scale(FLEET, "stand-in", 2);
    s.until_ready(FLEET, "stand-in", 2);
    s.patch(FLEET, "stand-in", &json!({"spec": {"serving": null}}));
    let [_, _, cut] = roll_and_scale_down(&s, "v2", "v3");
    assert!(cut > 0);
    finish(&s, FLEET, "stand-in");
}

#[test]
fn an_autoscaler_moves_a_busy_fleet_up_and_down_through_a_rollout_and_no_request_is_lost() {
    let mut s = start();
    crate::autoscaling::follows_the_stand_ins_load_through_a_rollout(&mut s);
    finish(&s, FLEET, "stand-in");
}

#[test]
fn the_stand_in_stops_as_vllm_does() {
    crate::model_server::stops_as_vllm_does(&start(), "stand-in", "stand-in");
}

#[test]
fn a_worker_whose_ray_has_no_dashboard_agent_says_so() {
    let s = start();
    // Ray without this library is what `pip install ray` gives. The command runs before `ray start`.
    let remove = json!(["rm -r /usr/local/lib/python3.11/dist-packages/aiohttp"]);
    s.apply(&cluster().with("/spec/workerGroupSpecs/0/template/spec/containers/0/args", remove));
    let worker = s.until_all(POD, "include a worker", |pods| pods.len() == 2).remove(1);
    s.until(POD, worker.name(), "run Ray", |pod| {
        pod["status"]["phase"] == "Running"
            && s.kubectl().run(&["logs", "-c=ray", pod.name()]).contains("Ray runtime started")
    });
    assert!(s.until_event(&worker, "Unhealthy").contains("connection refused"));
    let message = s.until_condition(CLUSTER, "ray", "WorkersReady", "False ContainersNotReady");
    assert!(message.contains(worker.name()) && message.contains("install ray[default]"), "{message}");
    finish(&s, CLUSTER, "ray");
}

#[test]
fn workers_join_a_head_that_waits_for_them_behind_a_node_port() {
    let s = start();
    let has_a_worker = "import ray, sys; ray.init(); sys.exit(len(ray.nodes()) < 2)";
    let probe = json!({"exec": {"command": ["python", "-c", has_a_worker]}, "timeoutSeconds": 60});
    s.apply(
        &cluster()
            .with("/spec/headGroupSpec/serviceType", "NodePort")
            .with("/spec/headGroupSpec/template/spec/containers/0/readinessProbe", probe),
    );
    s.until_ready(CLUSTER, "ray", 1);
    finish(&s, CLUSTER, "ray");
}

#[test]
fn a_cluster_whose_worker_is_lost_for_good_is_replaced_and_the_replacement_runs_a_job() {
    let s = start();
    let fleet = s.apply(&example("v1").with("/spec/replicas", 1).with("/spec/repair/graceSeconds", 5));
    s.until_ready(FLEET, fleet.name(), 1);
    let (broken, worker) = (s.only(CLUSTER), s.pods("worker").remove(0));
    // An image that the node cannot pull stops the running container, and no other ever starts.
    s.set(POD, worker.name(), "/spec/containers/0/image", "example.invalid/gone");

    s.until_all(CLUSTER, "be another", |now| matches!(now, [cluster] if cluster.uid() != broken.uid()));
    s.until_ready(CLUSTER, s.only(CLUSTER).name(), 1);
    assert!(s.until_event(&fleet, "ClusterBroken").contains(worker.name()));
    every_cluster_runs_a_job(&s, 1, "v1");
    finish(&s, FLEET, fleet.name());
}

/// With an old `rayVersion`, so that the probes written for bash meet real Ray, and with plain JSON in its params.
#[test]
fn a_suspended_cluster_resumes_and_runs_a_job() {
    let s = start();
    let (head, workers) = ("/spec/headGroupSpec", "/spec/workerGroupSpecs/0");
    s.apply(
        &cluster()
            .with("/spec/rayVersion", "2.40")
            .with(&format!("{head}/rayStartParams/resources"), r#"{"NPU": 1, "it's $(RAY_CLUSTER_NAME)": 2}"#)
            .with(&format!("{head}/rayStartParams/system-config"), "{\n  \"health_check_period_ms\": 4321\n}\n")
            .with(&format!("{workers}/rayStartParams/resources"), r#"{"NPU": 2, "slow disk": 4}"#)
            // The workers run the command with no eval, as KubeRay's manual does.
            .with(
                &format!("{workers}/template/metadata/annotations"),
                json!({"ray.io/overwrite-container-cmd": "true"}),
            )
            .with(
                &format!("{workers}/template/spec/containers/0/command"),
                json!(["bash", "-c", "$KUBERAY_GEN_RAY_START_CMD"]),
            )
            .with("/spec/headGroupSpec/rayStartParams/include-dashboard", "true"),
    );
    s.until_ready(CLUSTER, "ray", 1);
    assert!(s.list(POD).iter().all(|pod| pod["spec"]["containers"][0]["readinessProbe"]["exec"].is_object()));
    let settings = r#"import ray
ray.init()
resources = ray.cluster_resources()
print(resources["NPU"], resources["it's $(RAY_CLUSTER_NAME)"], resources["slow disk"], ray._config.health_check_period_ms())"#;
    prints(&s, settings, "3.0 2.0 4.0 4321");
    s.set(CLUSTER, "ray", "/spec/suspend", true);
    s.until_condition(CLUSTER, "ray", "Ready", "False Suspended");
    assert_eq!(s.list(POD).len(), 0);
    // The head's probe differs when there is no dashboard to ask.
    s.set(CLUSTER, "ray", "/spec/headGroupSpec/rayStartParams/include-dashboard", "false");
    s.set(CLUSTER, "ray", "/spec/suspend", false);
    s.until_ready(CLUSTER, "ray", 1);
    every_cluster_runs_a_job(&s, 1, "v1");
    finish(&s, CLUSTER, "ray");
}

/// It mostly waits, so its name starts it beside the busy fleet.
#[test]
fn a_cluster_that_autoscales_gains_a_worker_for_pending_work_and_loses_it_when_idle() {
    let s = start();
    for version in ["v1", "v2"] {
        let resources = json!({"requests": {"cpu": "100m"}});
        let group = "/spec/workerGroupSpecs/0";
        s.apply(
            &cluster()
                .with("/spec/enableInTreeAutoscaling", true)
                .with(
                    "/spec/autoscalerOptions",
                    json!({"version": version, "idleTimeoutSeconds": 5, "resources": resources}),
                )
                .with("/spec/headGroupSpec/rayStartParams/num-cpus", "0")
                // With v2, the head would use up the default 30 s.
                .with("/spec/headGroupSpec/template/spec/terminationGracePeriodSeconds", 5)
                // The spelling that the warning AutoscalerCannotReadResources asks for.
                .with(&format!("{group}/rayStartParams/resources"), r#""{\"NPU\": 1}""#)
                .with(&format!("{group}/replicas"), 0)
                .with(&format!("{group}/minReplicas"), 0),
        );
        s.until_ready(CLUSTER, "ray", 0);
        let task = "import ray, socket\nprint(ray.get(ray.remote(num_cpus=1, resources={'NPU': 1})(lambda: socket.gethostname()).remote(), timeout=300))";
        prints(&s, task, "ray-workers-worker-");
        s.until_count(POD, 1);
        assert!(s.until_event(&s.only(CLUSTER), "DeletedWorkerPod").contains("workersToDelete"), "{version}");
        finish(&s, CLUSTER, "ray");
    }
}

#[test]
fn a_detached_actor_survives_the_head_with_redis_and_the_keys_go_with_the_cluster() {
    let s = start();
    let redis = json!({"metadata": {"labels": {"app": "redis"}}, "spec": {"containers": [{"name": "redis", "image": "redis:7"}]}});
    s.apply(&manifest::object(POD, "redis", redis));
    s.apply(&manifest::object(
        SERVICE,
        "redis",
        json!({"spec": {"selector": {"app": "redis"}, "ports": [{"port": 6379}]}}),
    ));
    s.until(POD, "redis", "be ready", |pod| pod.is("Ready"));
    let keys = || s.kubectl().run(&["exec", "redis", "--", "redis-cli", "dbsize"]).trim().parse::<u32>().unwrap();
    s.apply(
        &cluster()
            .with("/spec/gcsFaultToleranceOptions/redisAddress", "redis:6379")
            .with("/spec/headGroupSpec/rayStartParams/num-cpus", "0"),
    );
    s.until_ready(CLUSTER, "ray", 1);
    let count = "import ray
ray.init(namespace='test')
@ray.remote(num_cpus=1)
class Counter:
    count = 0
    def add(self):
        self.count += 1
        return self.count
counter = Counter.options(name='counter', lifetime='detached', get_if_exists=True).remote()
print('count', ray.get(counter.add.remote(), timeout=120))";
    prints(&s, count, "count 1");
    let (head, worker) = (s.pods("head").remove(0), s.pods("worker").remove(0));

    s.delete(POD, head.name(), Cascade::Background);
    s.until(CLUSTER, "ray", "have a new head", |cluster| {
        cluster["status"]["head"]["podName"] != head.name() && cluster.is("Ready")
    });
    prints(&s, count, "count 2");
    assert!(s.pods("worker")[0].uid() == worker.uid() && keys() > 0);

    finish(&s, CLUSTER, "ray");
    assert_eq!(keys(), 0);
    s.delete(POD, "redis", Cascade::Background);
}

#[test]
fn a_request_without_the_token_is_refused() {
    let s = start();
    s.apply(
        &cluster()
            .with("/spec/authOptions/mode", "token")
            .with("/spec/headGroupSpec/rayStartParams/include-dashboard", "true"),
    );
    s.until_ready(CLUSTER, "ray", 1);
    let requests = "import os, requests
for token in [None, 'wrong', os.environ['RAY_AUTH_TOKEN']]:
    headers = {'Authorization': f'Bearer {token}'} if token else {}
    print(requests.get('http://ray-head-svc:8265/api/jobs/', headers=headers).status_code, end=' ')";
    eventually_within(Duration::from_secs(120), "the dashboard", || {
        let printed = python(&s, "ray", requests);
        ensure!(printed.succeeded, "{printed:?}");
        assert_eq!(printed.stdout, "401 403 200 ");
        Ok(())
    });
    every_cluster_runs_a_job(&s, 1, "v1");
    finish(&s, CLUSTER, "ray");
}

#[test]
fn logs_go_to_the_pod_that_crashes_unless_told_another() {
    let s = start();
    let logs = |flags: &[&str]| s.kubectl().plugin(&[&["logs", "llm"], flags].concat(), "");
    let crash = "echo run of $HOSTNAME; echo torch.OutOfMemoryError; exit 1";
    let (head, worker) = ("/spec/template/spec/headGroupSpec", "/spec/template/spec/workerGroupSpecs/0");
    let spec = cluster()["spec"].take();
    let fleet = manifest::fleet("llm", 1)
        .with("/spec/template/spec", spec)
        .with(&format!("{head}/template/spec/containers/0/args"), json!([crash]))
        .with(&format!("{head}/template/spec/containers/0/terminationMessagePolicy"), "FallbackToLogsOnError")
        .with(&format!("{worker}/template/spec/terminationGracePeriodSeconds"), 1);
    s.apply(&fleet);
    s.until(REPLICA_SET, s.until_count(REPLICA_SET, 1)[0].name(), "keep the message", |set| {
        set.text("/status/lastFailure/message").ends_with("torch.OutOfMemoryError")
    });
    let (head, worker) = (s.pods("head").remove(0), s.pods("worker").remove(0));
    for flags in [&[][..], &["--previous"], &["-f"]] {
        // The kubelet has no log to give just as it replaces a container.
        eventually("the head's log", || {
            let printed = logs(flags);
            ensure!(printed.stdout == format!("run of {}\ntorch.OutOfMemoryError\n", head.name()), "{printed:?}");
            Ok(())
        });
    }
    eventually("the log of the worker's init container", || {
        let printed = logs(&["--pod", worker.name(), "--tail=1"]);
        ensure!(printed.succeeded && printed.stderr.contains("wait-gcs-ready"), "{printed:?}");
        Ok(())
    });
    finish(&s, FLEET, "llm");
}
