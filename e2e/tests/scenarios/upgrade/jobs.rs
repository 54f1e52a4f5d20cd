//! Jobs through an upgrade of the controllers.

use e2e::kind::{CRD, RAY_CRON_JOB, RAY_JOB};
use e2e::prelude::*;
use e2e::{Launch, crds};

use super::release;

/// The release has no rayjob-controller, so the jobs start under today's, over the release's raycluster-controller.
#[test]
fn jobs_that_are_starting_running_and_scheduled_go_on_through_an_upgrade() {
    let released = crds::read(&release("source/deploy/crds"));
    let mut s = Scenario::on(ControlPlane::private(&[released, crds::optional()].concat()));
    let ray = s.dashboards();
    let clusters = s.launch(Daemon::RayCluster).with_binary(release("bin/raycluster-controller"));
    s.run(clusters.flag("--ignore-rayjobs-and-rayservices", "true")).until_ready();
    let jobs = |s: &Scenario| -> Launch { s.launch(Daemon::RayJob).flag("--feature-gates", "RayCronJob=true") };
    s.run(jobs(&s)).until_ready();

    let job = |name: &str| ray.serving(&manifest::job(name, "HTTPMode", "train"));
    let held = s.kubelet().rule(Pods::all().image(V2), Behaviour::HoldStart);
    s.apply(&job("starting").with("/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/image", V2));
    s.apply(&job("running"));
    let schedule = json!({"spec": {"schedule": "@yearly", "suspend": true, "jobTemplate": job("")["spec"]}});
    s.apply(&manifest::object(RAY_CRON_JOB, "yearly", schedule));
    s.patch_status(RAY_CRON_JOB, "yearly", &json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}));
    s.set(RAY_CRON_JOB, "yearly", "/spec/suspend", false);
    let before = s.until_all(RAY_JOB, "be under way", |all| {
        all.len() == 3 && all.iter().filter(|job| job["status"]["jobStatus"] == "RUNNING").count() == 2
    });
    let pods = uids(&s.until_count(POD, 6));

    for crd in crds::ours() {
        s.apply(&crd);
        s.until(CRD, crd.name(), "be established", |crd| crd.is("Established"));
    }
    s.swap(Daemon::RayCluster, s.launch(Daemon::RayCluster).flag("--rayjobs-are-served", "true"));
    s.swap(Daemon::RayJob, jobs(&s));
    s.kubelet().lift(held);
    for job in &before {
        ray.end(&s.until_job(job.name(), "Running RUNNING"), "SUCCEEDED");
        assert_eq!(s.until_job(job.name(), "Complete SUCCEEDED").count("failed"), 0);
    }
    assert_eq!((uids(&s.list(POD)), uids(&s.list(RAY_JOB)), ray.runs("").len()), (pods, uids(&before), 3));
}
