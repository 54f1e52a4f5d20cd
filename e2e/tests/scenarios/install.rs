//! The images from the Dockerfiles, installed and upgraded by Helm on the real node.

use std::time::Instant;

use e2e::kind::{LEASE, NAMESPACE};
use e2e::prelude::*;
use e2e::{Api, Prometheus, chart, checkout};

use crate::node::{every_cluster_runs_a_job, example};

fn key(daemon: Daemon) -> &'static str {
    daemon.binary().trim_end_matches("-controller")
}

fn pods_of(system: &Api, daemon: Daemon) -> Vec<Value> {
    system.list(POD).into_iter().filter(|pod| pod.label("app.kubernetes.io/name") == Some(daemon.binary())).collect()
}

fn leader(system: &Api, daemon: Daemon) -> String {
    system.get(LEASE, daemon.lease()).text("/spec/holderIdentity").split('_').next().unwrap().into()
}

#[test]
fn each_controller_installs_is_scraped_upgrades_alone_and_survives_a_kill() {
    let images =
        ["0.1.0", "rebuilt"].map(|tag| Daemon::ALL.map(|daemon| checkout::hack("image", &[key(daemon), tag]).unwrap()));
    let plane = ControlPlane::bare_node();
    images.iter().flatten().for_each(|image| plane.load(image));
    let s = Scenario::on(plane.clone());
    let system = Api::create_namespace(&plane, "rayfleet-system");
    s.patch(
        NAMESPACE,
        system.namespace(),
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let mut values = json!({"fleet": {"replicas": 2}, "replicaset": {"replicas": 2}, "raycluster": {"replicas": 2}});
    let helm = |values: &Value| {
        let args = ["upgrade", "rayfleet", "--install", "--wait", "--namespace", system.namespace()];
        chart::helm(&plane.kubeconfig(), &args, Some(values)).unwrap();
    };
    helm(&values);
    let fleet = s.apply(&example("v1"));
    s.until_ready(FLEET, fleet.name(), 2);

    // As the ServiceMonitor finds them.
    let discovery = json!({"role": "endpoints", "kubeconfig_file": plane.kubeconfig(), "selectors": [{"role": "endpoints", "label": "app.kubernetes.io/part-of=rayfleet"}]});
    let job = json!({"source_labels": ["__meta_kubernetes_service_name"], "target_label": "job"});
    let port = json!({"source_labels": ["__meta_kubernetes_endpoint_port_name"], "regex": "metrics", "action": "keep"});
    let scrape = json!({"job_name": "all", "honor_labels": true, "kubernetes_sd_configs": [discovery], "relabel_configs": [port, job]});
    let prometheus = Prometheus::start(&plane, json!([scrape]));
    for query in [
        "count(up == 1) == 6",
        "count(sum by (job) (rayfleet_leader) == 1) == 3",
        r#"rayfleet_fleet_clusters{state="available"} == 2"#,
    ] {
        eventually(query, || {
            ensure!(!prometheus.query(query)?.is_empty(), "{:?}", prometheus.query("up"));
            Ok(())
        });
    }
    drop(prometheus);

    let history = s.record(&[FLEET, CLUSTER, POD]);
    for (round, daemon) in Daemon::ALL.into_iter().enumerate() {
        let others = || {
            Daemon::ALL
                .into_iter()
                .filter(|other| *other != daemon)
                .flat_map(|other| pods_of(&system, other))
                .collect::<Vec<_>>()
        };
        let before = uids(&others());
        s.apply(&example(&format!("v{}", round + 2)));
        s.until(FLEET, fleet.name(), "be midway", |fleet| fleet.is_observed() && fleet.count("updatedReplicas") == 1);
        values[key(daemon)]["image"]["tag"] = "rebuilt".into();
        helm(&values);
        assert!(s.only(FLEET).is("Reconciling"), "the rollout ended before the upgrade of {daemon}");
        s.until_ready(FLEET, fleet.name(), 2);
        assert!(pods_of(&system, daemon).iter().all(|pod| pod.text("/spec/containers/0/image").ends_with(":rebuilt")));
        assert_eq!(uids(&others()), before);
    }
    assert_eq!((history.ever(CLUSTER), history.ever(POD)), (8, 16));
    history.assert_bounds_held();
    history.replay(|now| {
        assert!(now.all(POD).all(|pod| pod["status"]["containerStatuses"][0]["restartCount"].as_i64() <= Some(0)))
    });
    every_cluster_runs_a_job(&s, 2, "v4");
    s.scale(FLEET, fleet.name(), 1);
    s.until_count(POD, 2);

    let (first, begun) = (leader(&system, Daemon::Fleet), Instant::now());
    system.delete(POD, &first, Cascade::Background);
    system.until(LEASE, Daemon::Fleet.lease(), "change hands", |lease| {
        !["", &first].contains(&lease.text("/spec/holderIdentity").split('_').next().unwrap())
    });
    eprintln!("a standby led {:.1?} after its leader's pod was deleted", begun.elapsed());

    // Their pods are never scheduled, so that there can be many.
    let many = Api::create_namespace(&plane, "many");
    let history = many.record(&[CLUSTER, POD]);
    let unschedulable = "/spec/template/spec/headGroupSpec/template/spec/schedulerName";
    let victims = [Daemon::ReplicaSet, Daemon::RayCluster].map(|daemon| system.get(POD, &leader(&system, daemon)));
    many.apply(&manifest::without_workers(&manifest::fleet("many", 200)).with(unschedulable, "none"));
    history.until("scaling to begin", |now| now.live(CLUSTER) > 0);
    let begun = Instant::now();
    victims.iter().for_each(|pod| plane.kill_container(pod));
    assert!(many.list(POD).len() < 200, "the scaling ended before the kill");
    many.until_count(POD, 200);
    eprintln!("the scaling was complete {:.1?} after the kill", begun.elapsed());
    assert_eq!((history.ever(CLUSTER), history.ever(POD)), (200, 200));

    // The chart brings the CRDs, and the binaries are in raycluster-controller's image.
    values["rayjob"] = json!({"enabled": true});
    values["rayservice"] = json!({"enabled": true});
    helm(&values);
    let jobs = Api::create_namespace(&plane, "jobs");
    jobs.apply(
        &checkout::read_yaml(&checkout::path("deploy/examples/cpu-job.yaml")).with("/spec/ttlSecondsAfterFinished", 0),
    );
    jobs.until_job("cpu-job", "Complete SUCCEEDED");
    jobs.until_count(CLUSTER, 0);
    let services = Api::create_namespace(&plane, "services");
    let service = services.apply(&crate::serve::example(&services));
    services.until_settled(service.name());
    services.delete(kind::RAY_SERVICE, service.name(), Cascade::Background);
    services.until_count(POD, 0);

    let before = s.all_uids();
    chart::helm(&plane.kubeconfig(), &["uninstall", "rayfleet", "--wait", "--namespace", system.namespace()], None)
        .unwrap();
    system.until_count(POD, 0);
    every_cluster_runs_a_job(&s, 1, "v4");
    assert_eq!(s.all_uids(), before);
}
