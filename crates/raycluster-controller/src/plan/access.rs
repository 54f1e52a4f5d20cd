//! Credentials: the autoscaler's rights, and the Secret for token authentication.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::Secret;
use ray_api::conditions::Cause;
use ray_api::{keys, names};
use ray_kit::auth::generated_secret;
use reconcile_kit::{Action, Context, Kind, NewObject, Projection, Reasons, Step};
use serde_json::{Value, json};

use super::draft::Draft;
use super::snapshot::Snapshot;
use crate::observed::{Account, Binding, Role};
use crate::pod::{Blueprint, map};

const RBAC: &str = "rbac.authorization.k8s.io";

/// These are made once. An administrator may widen them, and that is left alone.
pub(super) fn grant_autoscaler(blueprint: &Blueprint<'_>, snapshot: &Snapshot<'_>, draft: &mut Draft<'_>) {
    if !blueprint.cluster.spec.enable_in_tree_autoscaling {
        return;
    }
    if blueprint.own_account().is_none() {
        let reasons = Reasons::new("CreatedServiceAccount", "FailedToCreateServiceAccount");
        ensure::<Account>(blueprint, snapshot, reasons, json!({}), draft);
    }
    let rules = json!([
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
    ]);
    ensure::<Role>(
        blueprint,
        snapshot,
        Reasons::new("CreatedRole", "FailedToCreateRole"),
        json!({"rules": rules}),
        draft,
    );
    let (name, account) = (names::clip(&snapshot.meta.name), blueprint.autoscaler_account());
    // Someone else's Role of that name could grant anything.
    if snapshot.named::<Role>(&name).is_none() {
        let message = format!(
            "the autoscaler has no rights, as Role {name} is not this cluster's; delete it, or bind the rights yourself"
        );
        return draft.ignored.push(Cause::new("RoleNotOwned", message));
    }
    if snapshot.named::<Binding>(&name).is_some_and(|binding| !binding.subjects.contains(&account)) {
        let message =
            format!("RoleBinding {name} does not bind the head's ServiceAccount {account}; delete it to get a new one");
        draft.ignored.push(Cause::new("RoleBindingOutdated", message));
    }
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": snapshot.meta.namespace}],
    });
    ensure::<Binding>(
        blueprint,
        snapshot,
        Reasons::new("CreatedRoleBinding", "FailedToCreateRoleBinding"),
        binding,
        draft,
    );
}

fn ensure<T: Projection>(
    blueprint: &Blueprint<'_>,
    snapshot: &Snapshot<'_>,
    reasons: Reasons,
    fields: Value,
    draft: &mut Draft<'_>,
) {
    let name = names::clip(&snapshot.meta.name);
    // An orphan is used as it is. Adopting it would take the right to delete any Role.
    if snapshot.named::<T>(&name).is_none() {
        let object = NewObject::new(T::SOURCE, name, blueprint.standard_labels(), fields);
        draft.plan.push(Step::new(reasons, [Action::Ensure(object)]));
    }
}

/// A ServiceAccount that the head's template names is the user's to make.
pub(super) fn require_own_account(blueprint: &Blueprint<'_>, draft: &mut Draft<'_>) {
    if blueprint.cluster.spec.enable_in_tree_autoscaling
        && let Some(name) = blueprint.own_account()
    {
        let reasons = Reasons::new("", "AutoscalerServiceAccountNotFound");
        draft.plan.push(Step::new(reasons, [Action::Require(Account::SOURCE, name.into())]).required());
    }
}

/// Secrets are not watched, so that the controller needs no right to read them. It offers a token whenever one may be
/// missing, and the API server keeps the first.
pub(super) fn token(
    blueprint: &Blueprint<'_>,
    snapshot: &Snapshot<'_>,
    creates: bool,
    context: &Context,
) -> Option<Step> {
    let name = generated_secret(&snapshot.meta.name, blueprint.cluster.spec)?;
    let mut causes = snapshot.pods.iter().filter_map(|pod| pod.state.readiness.as_ref().err());
    if !creates && snapshot.is_observed && !causes.any(|cause| cause.reason == "CreateContainerConfigError") {
        return None;
    }
    let fields = json!({"stringData": {"auth_token": STANDARD.encode(context.entropy)}});
    let secret = NewObject::new(Kind::of::<Secret>().all(), name, map([(keys::CLUSTER, &snapshot.meta.name)]), fields);
    Some(Step::new(Reasons::new("CreatedSecret", "FailedToCreateSecret"), [Action::Ensure(secret)]).required())
}
