//! What batch schedulers need in order to place a cluster's pods all at once.

use ray_api::cluster::GroupSize;
use ray_api::pod::PodTemplate;
use ray_api::validate::{CheckedCluster, CheckedGroup};
use ray_api::{StringMap, keys};
use reconcile_kit::{NewObject, Projection};
use serde_json::{Value, json};

use crate::observed::{PluginsGroup, VolcanoGroup};
use crate::settings::Scheduler;
use crate::totals::{self, Totals};

pub(crate) const GANG_ENABLED: &str = "ray.io/gang-scheduling-enabled";
const VOLCANO_QUEUE: &str = "volcano.sh/queue-name";
const PRIORITY_CLASS: &str = "ray.io/priority-class-name";
const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";

/// The PodGroup that a cluster needs.
pub(crate) struct Gang {
    pub(crate) object: NewObject,
    pub(crate) members: i32,
    pub(crate) resources: Totals,
}

/// Gives a pod its scheduler, and what that scheduler reads.
pub(crate) fn mark(scheduler: Scheduler, name: &str, cluster: &CheckedCluster<'_>, group: &str, pod: &mut PodTemplate) {
    let (labels, annotations) = (&mut pod.metadata.labels, &mut pod.metadata.annotations);
    let mut copy =
        |from: &str, to: &str| labels.extend(cluster.labels.get(from).map(|value| (to.into(), value.clone())));
    let is_gang = cluster.labels.contains_key(GANG_ENABLED);
    let scheduler_name = match scheduler {
        Scheduler::Volcano => {
            copy(VOLCANO_QUEUE, VOLCANO_QUEUE);
            copy(PRIORITY_CLASS, PRIORITY_CLASS);
            annotations.insert("scheduling.k8s.io/group-name".into(), volcano_group(ray_job(cluster).unwrap_or(name)));
            annotations.insert("volcano.sh/task-spec".into(), group.into());
            if let Some(class) = cluster.labels.get(PRIORITY_CLASS) {
                pod.spec.other.insert("priorityClassName".into(), class.as_str().into());
            }
            "volcano"
        }
        Scheduler::YuniKorn => {
            copy("yunikorn.apache.org/app-id", "applicationId");
            copy("yunikorn.apache.org/queue", "queue");
            if is_gang {
                let groups = || cluster.groups().map(task_group).collect::<Value>().to_string();
                annotations
                    .insert(TASK_GROUPS.into(), cluster.annotations.get(TASK_GROUPS).cloned().unwrap_or_else(groups));
                annotations.insert("yunikorn.apache.org/task-group-name".into(), group.into());
            }
            "yunikorn"
        }
        Scheduler::Kai => {
            copy("kai.scheduler/queue", "kai.scheduler/queue");
            "kai-scheduler"
        }
        Scheduler::Plugins => {
            labels.extend(is_gang.then(|| ("scheduling.x-k8s.io/pod-group".into(), name.into())));
            "scheduler-plugins-scheduler"
        }
    };
    pod.spec.other.insert("schedulerName".into(), scheduler_name.into());
}

/// The PodGroup for the cluster called `name`, if its scheduler uses one.
pub(crate) fn pod_group(scheduler: Scheduler, name: &str, cluster: &CheckedCluster<'_>) -> Option<Gang> {
    let (source, name, mut spec, annotations) = match scheduler {
        Scheduler::Volcano if ray_job(cluster).is_none() => {
            (VolcanoGroup::SOURCE, volcano_group(name), volcano_placement(cluster.labels), cluster.annotations.clone())
        }
        Scheduler::Plugins if cluster.labels.contains_key(GANG_ENABLED) => {
            (PluginsGroup::SOURCE, name.into(), json!({}), StringMap::new())
        }
        _ => return None,
    };
    let elastic = scheduler == Scheduler::Volcano && cluster.spec.enable_in_tree_autoscaling;
    let pods = if elastic { GroupSize::min_pods } else { GroupSize::desired_pods };
    let (members, resources) = (totals::count(cluster, pods), totals::of_cluster(cluster, pods));
    spec["minMember"] = members.into();
    spec["minResources"] = json!(totals::printed(&resources));
    let object = NewObject { annotations, ..NewObject::new(source, name, StringMap::new(), json!({"spec": spec})) };
    Some(Gang { object, members, resources })
}

fn ray_job<'a>(cluster: &CheckedCluster<'a>) -> Option<&'a str> {
    cluster.labels.get(keys::ORIGIN_KIND).filter(|kind| *kind == "RayJob")?;
    cluster.labels.get(keys::ORIGIN_NAME).map(String::as_str)
}

fn volcano_group(owner: &str) -> String {
    format!("ray-{owner}-pg")
}

fn volcano_placement(labels: &StringMap) -> Value {
    let mut spec = json!({});
    for (label, field) in [(VOLCANO_QUEUE, "queue"), (PRIORITY_CLASS, "priorityClassName")] {
        if let Some(value) = labels.get(label) {
            spec[field] = value.as_str().into();
        }
    }
    if let Some(mode) = labels.get("volcano.sh/network-topology-mode") {
        spec["networkTopology"]["mode"] = mode.as_str().into();
        if let Some(tier) = labels.get("volcano.sh/network-topology-highest-tier-allowed") {
            // What is not a number is passed on, so that the API server's refusal reaches the user.
            spec["networkTopology"]["highestTierAllowed"] = tier.parse::<i32>().map_or(json!(tier), Value::from);
        }
    }
    spec
}

fn task_group(group: &CheckedGroup<'_>) -> Value {
    let mut task = json!({
        "name": group.spec.name,
        "minMember": group.spec.size.min_pods(),
        "minResource": totals::printed(&totals::of_pod(group)),
    });
    for field in ["nodeSelector", "tolerations", "affinity"] {
        if let Some(value) = group.rest.spec.other.get(field) {
            task[field] = value.clone();
        }
    }
    task
}
