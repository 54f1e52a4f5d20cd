//! A change as one line of a trace.

use serde_json::Value;

use crate::api::Change;
use crate::object::Kind;

pub fn describe(Change { before, after, is_removal }: &Change) -> String {
    let (mut spec, mut status) = (after.spec.value().clone(), after.status.value().clone());
    spec.as_object_mut().unwrap().retain(|field, _| match after.kind {
        Kind::Fleet | Kind::RayJob => !["template", "selector", "rayClusterSpec"].contains(&field.as_str()),
        Kind::RayService => field != "rayClusterConfig",
        Kind::Service | Kind::Route => ["selector", "rules"].contains(&field.as_str()),
        _ => ["replicas", "replacementLimits", "suspend", "nodeName", "unschedulable", "taints"]
            .contains(&field.as_str()),
    });
    let conditions = status["conditions"].take();
    let holding = conditions.as_array().into_iter().flatten().filter(|condition| condition["status"] == "True");
    let word = |condition: &Value, field: &str| condition[field].as_str().unwrap_or_default().to_owned();
    let holding: Vec<_> = holding.map(|it| format!("{}/{}", word(it, "type"), word(it, "reason"))).collect();
    let shown = [
        "replicas",
        "availableReplicas",
        "terminatingReplicas",
        "observedGeneration",
        "phase",
        "rollout",
        "disruption",
        "jobDeploymentStatus",
        "jobStatus",
        "reason",
        "message",
        "activeServiceStatus",
        "pendingServiceStatus",
    ];
    for role in ["activeServiceStatus", "pendingServiceStatus"] {
        status.get_mut(role).and_then(Value::as_object_mut).map(|cluster| cluster.remove("rayClusterStatus"));
    }
    status.as_object_mut().unwrap().retain(|field, _| shown.contains(&field.as_str()));
    let what = match before {
        _ if *is_removal => "is gone".into(),
        None => format!("is created: {} {spec}", after.image()),
        Some(before) if after.is_deleted() && !before.is_deleted() => "is deleted".into(),
        Some(before) if before.meta.generation != after.meta.generation => {
            format!("is edited: {} {spec}", after.image())
        }
        Some(before) if before.status.text != after.status.text => format!("reports {status} {}", holding.join(" ")),
        Some(_) => {
            format!("has the owner {:?}, {:?} and {:?}", after.owner(), after.meta.finalizers, after.meta.annotations)
        }
    };
    format!("{:?} {} {what}", after.kind, after.name())
}
