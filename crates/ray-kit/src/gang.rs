//! What batch schedulers need in order to place a cluster's pods all at once.

use std::collections::BTreeMap;

use ray_api::cluster::GroupSize;
use ray_api::pod::{PodSpec, PodTemplate};
use ray_api::quantity::Quantity;
use ray_api::validate::CheckedCluster;
use ray_api::{StringMap, keys};
use reconcile_kit::{Kind, NewObject, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::scheduler::Scheduler;
use crate::totals::{self, Totals};

/// Volcano's PodGroups.
pub const VOLCANO_GROUP: Source = pod_groups("scheduling.volcano.sh/v1beta1");
/// Those of scheduler-plugins.
pub const PLUGINS_GROUP: Source = pod_groups("scheduling.x-k8s.io/v1alpha1");
/// Label on a cluster: its pods are placed all at once.
pub const GANG_ENABLED: &str = "ray.io/gang-scheduling-enabled";
const VOLCANO_QUEUE: &str = "volcano.sh/queue-name";
const PRIORITY_CLASS: &str = "ray.io/priority-class-name";
const TASK_GROUPS: &str = "yunikorn.apache.org/task-groups";

const fn pod_groups(api_version: &'static str) -> Source {
    Kind { api_version, name: "PodGroup", plural: "podgroups" }.all()
}

/// The size that a PodGroup has.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GangSpec {
    min_member: i32,
    min_resources: BTreeMap<String, Quantity>,
}

/// The size that a PodGroup should have.
#[derive(Debug, Default)]
pub struct Size {
    /// The pods that start together.
    pub members: i32,
    /// What must be free before they do.
    pub resources: Totals,
}

impl Size {
    /// For the pods of one cluster.
    pub fn of(scheduler: Scheduler, cluster: &CheckedCluster<'_>) -> Self {
        let elastic = scheduler == Scheduler::Volcano && cluster.spec.enable_in_tree_autoscaling;
        let pods = if elastic { GroupSize::min_pods } else { GroupSize::desired_pods };
        Self { members: totals::count(cluster, pods), resources: totals::of_cluster(cluster, pods) }
    }

    /// The merge patch that gives a PodGroup this size, unless it has it.
    pub fn patch_for(&self, stored: &GangSpec) -> Option<Value> {
        let amounts =
            stored.min_resources.iter().map(|(name, quantity)| (name.clone(), quantity.amount().unwrap_or_default()));
        if stored.min_member == self.members && amounts.collect::<Totals>() == self.resources {
            return None;
        }
        let mut resources: Map<_, _> = stored.min_resources.keys().map(|name| (name.clone(), Value::Null)).collect();
        resources.extend(totals::printed(&self.resources).into_iter().map(|(name, it)| (name.into(), it.into())));
        Some(json!({"spec": {"minMember": self.members, "minResources": resources}}))
    }

    /// The fields of a new PodGroup that has this size, beside the rest of its `spec`.
    fn added_to(&self, mut spec: Value) -> Value {
        spec["minMember"] = self.members.into();
        spec["minResources"] = json!(totals::printed(&self.resources));
        json!({"spec": spec})
    }
}

/// Gives a pod its scheduler, and what that scheduler reads.
pub fn mark(scheduler: Scheduler, name: &str, cluster: &CheckedCluster<'_>, group: &str, pod: &mut PodTemplate) {
    let (labels, annotations) = (&mut pod.metadata.labels, &mut pod.metadata.annotations);
    let mut copy =
        |from: &str, to: &str| labels.extend(cluster.labels.get(from).map(|value| (to.into(), value.clone())));
    let is_gang = cluster.labels.contains_key(GANG_ENABLED);
    let scheduler_name = match scheduler {
        Scheduler::Volcano => {
            copy(VOLCANO_QUEUE, VOLCANO_QUEUE);
            copy(PRIORITY_CLASS, PRIORITY_CLASS);
            annotations
                .insert("scheduling.k8s.io/group-name".into(), volcano_group_name(ray_job(cluster).unwrap_or(name)));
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
                let groups = || json!(task_groups(cluster)).to_string();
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

/// The PodGroup for the cluster called `name`, if its scheduler uses one and no RayJob makes it.
pub fn pod_group(scheduler: Scheduler, name: &str, cluster: &CheckedCluster<'_>, size: &Size) -> Option<NewObject> {
    match scheduler {
        Scheduler::Volcano if ray_job(cluster).is_none() => {
            Some(volcano_group(name, cluster.labels, cluster.annotations.clone(), size))
        }
        Scheduler::Plugins if cluster.labels.contains_key(GANG_ENABLED) => {
            Some(NewObject::new(PLUGINS_GROUP, name.into(), StringMap::new(), size.added_to(json!({}))))
        }
        _ => None,
    }
}

/// Volcano's PodGroup for the cluster or RayJob that has this name and these labels.
pub fn volcano_group(owner: &str, labels: &StringMap, annotations: StringMap, size: &Size) -> NewObject {
    let fields = size.added_to(volcano_placement(labels));
    NewObject { annotations, ..NewObject::new(VOLCANO_GROUP, volcano_group_name(owner), StringMap::new(), fields) }
}

fn ray_job<'a>(cluster: &CheckedCluster<'a>) -> Option<&'a str> {
    cluster.labels.get(keys::ORIGIN_KIND).filter(|kind| *kind == "RayJob")?;
    cluster.labels.get(keys::ORIGIN_NAME).map(String::as_str)
}

/// The name of that PodGroup.
pub fn volcano_group_name(owner: &str) -> String {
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

/// The annotation that gives YuniKorn a cluster's groups and one more pod, unless the cluster is no gang or has its own.
pub fn task_groups_with(cluster: &CheckedCluster<'_>, name: &str, pod: &PodSpec) -> Option<(String, String)> {
    if !cluster.labels.contains_key(GANG_ENABLED) || cluster.annotations.contains_key(TASK_GROUPS) {
        return None;
    }
    let mut groups = task_groups(cluster);
    groups.push(task_group(name, 1, &totals::of_pod(&pod.containers), pod));
    Some((TASK_GROUPS.into(), json!(groups).to_string()))
}

fn task_groups(cluster: &CheckedCluster<'_>) -> Vec<Value> {
    let mut tasks = Vec::new();
    for group in cluster.groups() {
        let resources = totals::of_pod(group.containers());
        tasks.push(task_group(group.spec.name, group.spec.size.min_pods(), &resources, &group.rest.spec));
    }
    tasks
}

fn task_group(name: &str, members: i32, resources: &Totals, pod: &PodSpec) -> Value {
    let mut task = json!({"name": name, "minMember": members, "minResource": totals::printed(resources)});
    for field in ["nodeSelector", "tolerations", "affinity"] {
        if let Some(value) = pod.other.get(field) {
            task[field] = value.clone();
        }
    }
    task
}
