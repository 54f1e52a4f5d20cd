//! RayCronJobs.

use e2e::kind::{RAY_CRON_JOB, RAY_JOB};
use e2e::prelude::*;

use super::{http_job, start_with};

#[test]
fn only_the_latest_missed_time_gets_a_job_and_a_bad_schedule_gets_an_event() {
    let (mut s, ray) = start_with(|launch| launch.flag("--feature-gates", "RayCronJob=true"));
    let spec =
        json!({"schedule": "0 0 30 2 *", "timeZone": "Asia/Taipei", "jobTemplate": http_job(&ray, "", "true")["spec"]});
    let cron = s.apply(&manifest::object(RAY_CRON_JOB, "yearly", json!({"spec": spec})));
    assert!(s.until_event(&cron, "InvalidRayCronJobSpec").contains("never comes"));

    s.patch(RAY_CRON_JOB, "yearly", &json!({"spec": {"schedule": "@yearly", "suspend": true}}));
    s.until_event(&cron, "SuspendedRayCronJob");
    let long_ago = json!({"lastScheduleTime": "2020-01-01T00:00:00Z"});
    s.patch_status(RAY_CRON_JOB, "yearly", &long_ago);
    s.set(RAY_CRON_JOB, "yearly", "/spec/suspend", false);
    let job = s.until_count(RAY_JOB, 1).remove(0);
    let time = job.text("/metadata/annotations/ray.io~1cronjob-scheduled-timestamp");
    assert!(time.ends_with("-12-31T16:00:00Z") && job.owner() == Some(cron.uid()), "{job}");
    s.until_job(job.name(), "Complete SUCCEEDED");

    // As after a crash between the create and the status.
    s.controller(Daemon::RayJob).kill();
    s.patch_status(RAY_CRON_JOB, "yearly", &long_ago);
    s.controller(Daemon::RayJob).start();
    s.until(RAY_CRON_JOB, "yearly", "record its time", |cron| cron["status"]["lastScheduleTime"] == time);
    assert!(s.only(RAY_JOB).uid() == job.uid() && ray.runs("yearly").len() == 1);
}
