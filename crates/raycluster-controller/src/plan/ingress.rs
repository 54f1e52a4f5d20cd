//! The dashboard's Ingress.

use k8s_openapi::api::networking::v1::IngressTLS;
use ray_api::conditions::Cause;
use ray_api::{StringMap, keys, names};
use ray_kit::converge;
use reconcile_kit::{Action, NewObject, Projection, Reasons, Step};
use serde_json::{Value, json};

use super::draft::Draft;
use super::services;
use super::snapshot::Snapshot;
use crate::observed::Ingress;
use crate::pod::{Blueprint, DASHBOARD_PORT};

/// It is never deleted: someone may have come to depend on its address.
pub(super) fn converge(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if !blueprint.cluster.spec.head_group_spec.enable_ingress {
        return;
    }
    let wanted = wanted(blueprint);
    match snapshot.named::<Ingress>(&wanted.name) {
        None => draft
            .plan
            .push(Step::new(Reasons::new("CreatedIngress", "FailedToCreateIngress"), [Action::Create(wanted)])),
        Some(live) if live.meta.is_controlled_by(snapshot.meta) => {
            let stored = live.spec.unpack();
            // A class that the spec does not name may have been defaulted by the API server.
            let fields = ["rules", "tls", "ingressClassName"]
                .map(|field| (field.to_owned(), wanted.fields["spec"][field].clone()));
            let differs =
                |(field, value): &(String, Value)| stored[field] != *value && (field == "tls" || !value.is_null());
            let patch = live.patch(&wanted, fields.into_iter().filter(differs).collect());
            let patch = patch.map(|patch| Action::merge(live, patch));
            draft.plan.push(Step::new(Reasons::new("UpdatedIngress", "FailedToUpdateIngress"), patch));
        }
        Some(_) => {
            let message = format!(
                "Ingress {} is not this cluster's, and is left as it is; delete it to get a new one",
                wanted.name
            );
            draft.ignored.push(Cause::new("IngressNotOwned", message));
        }
    }
}

fn wanted(blueprint: &Blueprint<'_>) -> NewObject {
    let options = blueprint.cluster.spec.head_group_spec.ingress_options.as_deref().cloned().unwrap_or_default();
    let dashboard = services::head_ports(blueprint).into_iter().find(|port| port.name.as_deref() == Some("dashboard"));
    let port = dashboard.map_or(DASHBOARD_PORT, |port| port.port);
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let mut spec = json!({"rules": [{"http": {"paths": [{
        "path": given(options.path).unwrap_or_else(|| "/".into()),
        "pathType": given(options.path_type).unwrap_or_else(|| "Prefix".into()),
        "backend": {"service": {"name": blueprint.head_service_name(), "port": {"number": port}}},
    }]}}]});
    if let Some(host) = given(options.host) {
        spec["rules"][0]["host"] = host.into();
    }
    if !options.tls.is_empty() {
        // The API server drops empty values, which would otherwise differ for ever.
        let stored = |tls: IngressTLS| IngressTLS {
            hosts: tls.hosts.filter(|hosts| !hosts.is_empty()),
            secret_name: given(tls.secret_name),
        };
        spec["tls"] = json!(options.tls.into_iter().map(stored).collect::<Vec<_>>());
    }
    let mut annotations = blueprint.cluster.annotations.clone();
    if let Some(class) = given(annotations.remove("kubernetes.io/ingress.class")) {
        spec["ingressClassName"] = class.into();
    }
    let (name, labels) = (names::ingress(&blueprint.meta.name), blueprint.identified_labels(keys::HEAD));
    let mut ingress = NewObject::new(Ingress::SOURCE, name, labels, json!({"spec": spec}));
    converge::copy_metadata(&mut ingress, StringMap::new(), annotations);
    ingress
}
