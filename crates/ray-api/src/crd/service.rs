//! The CRD of RayService.

use serde_json::{Value, json};

use super::{column, condition_column, definition, deprecated_version, rules, schema, version, wide};
use crate::RayService;
use crate::service::{READY, RayServiceSpec, RayServiceStatus, UPGRADE_IN_PROGRESS};

/// RayService's CRD.
pub fn service() -> Value {
    let mut schema = schema::of_kind::<RayServiceSpec, RayServiceStatus>("Serves Ray Serve applications.");
    rules::for_service(&mut schema);
    // KubeRay's columns come first and in its order, as scripts read them by position.
    let columns = [
        column("Service status", "string", ".status.serviceStatus"),
        column("Num serve endpoints", "string", ".status.numServeEndpoints"),
        condition_column("Upgrading", UPGRADE_IN_PROGRESS, "status"),
        condition_column("Reason", READY, "reason"),
        column("Age", "date", ".metadata.creationTimestamp"),
        wide(condition_column("Message", READY, "message")),
    ];
    let deprecated = deprecated_version::<RayService>(&schema, &columns);
    let mut definition = definition::<RayService>("rsvc", &[version::<RayService>(schema, &columns), deprecated]);
    definition["spec"]["names"]["categories"] = json!(["all"]);
    definition
}
