use ray_kit::gates::Gates;
use ray_kit::scheduler::Scheduler;
use reconcile_kit::testing::created;
use serde_json::{Value, json};

use super::World;
use crate::settings::Settings;

#[test]
fn a_sidecar_is_added_to_a_head_that_is_never_restarted() {
    for (sidecar_restart, policy) in [(false, Value::Null), (true, json!("OnFailure"))] {
        let settings = Settings { gates: Gates { sidecar_restart, ..Gates::default() }, ..Settings::default() };
        let plan =
            World::with_settings(settings, json!({"submissionMode": "SidecarMode"})).in_state("Initializing").plan();
        let cluster = created(&plan, "RayCluster")[0];
        let pod = &cluster.fields["spec"]["headGroupSpec"]["template"]["spec"];
        assert!(pod["restartPolicy"] == "Never" && pod["containers"][1]["restartPolicy"] == policy, "{pod}");
        assert_eq!(pod["containers"][1]["args"][0].as_str().unwrap().contains("--no-wait"), sidecar_restart);
        assert_eq!(cluster.annotations["ray.io/disable-provisioned-head-restart"], "true");
    }
}

#[test]
fn a_users_submitter_keeps_its_command_and_gets_the_variables() {
    let template = json!({"spec": {"containers": [{"name": "mine", "image": "i", "command": ["submit"]}]}});
    let plan = World::new(json!({"submitterPodTemplate": template}))
        .in_state("Initializing")
        .with_cluster()
        .with_pinned_session()
        .plan();
    let container = &created(&plan, "Job")[0].fields["spec"]["template"]["spec"]["containers"][0];
    assert!(container["command"] == json!(["submit"]) && container["args"].is_null());
    assert_eq!(
        container["env"][1],
        json!({"name": "RAY_DASHBOARD_ADDRESS", "value": "head-svc.ns.svc.cluster.local:8265"})
    );
}

#[test]
fn under_yunikorn_the_submitter_is_a_task_group() {
    let mut world =
        World::with_settings(Settings { scheduler: Some(Scheduler::YuniKorn), ..Settings::default() }, json!({}));
    world.edit(json!({"metadata": {"labels": {"ray.io/gang-scheduling-enabled": "true"}}}));
    let plan = world.in_state("Initializing").plan();
    let groups = &created(&plan, "RayCluster")[0].annotations["yunikorn.apache.org/task-groups"];
    let expected = json!({"name": "submittergroup", "minMember": 1, "minResource": {"cpu": "500m", "memory": "200Mi"}});
    assert_eq!(serde_json::from_str::<Value>(groups).unwrap()[2], expected);
}
