//! The example RayJob on real Ray. The tier `batch` has the other scenarios of jobs.

use e2e::prelude::*;

use crate::batch::{example, finish, start};

#[test]
fn the_example_succeeds_and_its_cluster_goes_and_its_log_stays() {
    let s = start(|launch| launch);
    s.apply(&example().with("/spec/ttlSecondsAfterFinished", 0));
    assert_eq!(s.until_job("cpu-job", "Complete SUCCEEDED -").count("succeeded"), 1);
    s.until_count(CLUSTER, 0);
    assert!(s.kubectl().run(&["logs", "job/cpu-job"]).contains("total 499999500000"));
    finish(&s, "cpu-job");
}
