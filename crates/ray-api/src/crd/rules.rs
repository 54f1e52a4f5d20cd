//! What the API server refuses at `kubectl apply`. The controllers check again, as another CRD may be installed.
//!
//! The API server accepts a rule only if it can bound its cost, hence the limits on sizes.

use serde_json::{Value, json};

use crate::limits::MAX_GROUPS;
use crate::rollout::CANARY_PROBLEM;
use crate::serving::{NEEDS_METRICS, RESERVED_KEYS, RESERVED_PREFIXES, RESERVED_PROBLEM};

/// Far more than any selector has, and few enough for the cost estimate.
const MAX_SELECTOR_TERMS: u32 = 64;
const MAX_SELECTOR_VALUES: u32 = 64;
const MAX_LABEL_VALUE: u32 = 63;
const MAX_LABEL_KEY: u32 = 317;
/// Each of four policies for each of three ends. One more would repeat another.
const MAX_DELETION_RULES: u32 = 12;

pub(super) fn for_fleet(schema: &mut Value) {
    replicated(schema);
    field(schema, "status.updatedReplicas")["default"] = 0.into();
    let spec = field(schema, "spec");
    refuse_unless(
        spec,
        "!has(self.minReadySeconds) || self.progressDeadlineSeconds > self.minReadySeconds",
        ".progressDeadlineSeconds",
        "must be greater than minReadySeconds; raise it",
    );
    refuse_unless(
        field(spec, "selector"),
        "!has(self.matchLabels) || !('pod-template-hash' in self.matchLabels)",
        "",
        "names pod-template-hash, which differs for each revision; select by another label",
    );
    refuse_unless(
        spec,
        "!(has(self.rollout) && has(self.rollout.canaryReplicas) \
         && has(self.strategy) && has(self.strategy.type) && self.strategy.type == 'Recreate')",
        ".rollout.canaryReplicas",
        CANARY_PROBLEM,
    );
    field(spec, "strategy.type")["enum"] = json!(["RollingUpdate", "Recreate"]);
    let rolling = field(spec, "strategy.rollingUpdate");
    for (bound, percentage, range) in
        [("maxSurge", "[0-9]{1,9}", ""), ("maxUnavailable", "(100|[0-9]{1,2})", " up to 100%")]
    {
        refuse_unless(
            field(rolling, bound),
            &format!("type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^{percentage}%$')"),
            "",
            &format!("must be an unquoted whole number from 0, or a percentage such as 25%{range}"),
        );
    }
    let zero = |bound| {
        format!("has(self.{bound}) && (type(self.{bound}) == int ? self.{bound} == 0 : self.{bound}.matches('^0+%$'))")
    };
    refuse_unless(
        rolling,
        &format!("!({} && {})", zero("maxSurge"), zero("maxUnavailable")),
        ".maxUnavailable",
        "is 0 and so is maxSurge, so no cluster could be replaced; raise one of them",
    );
}

pub(super) fn for_replica_set(schema: &mut Value) {
    replicated(schema);
    // Otherwise managedFields would list every cluster again.
    for record in ["status.repair", "status.serving"] {
        field(schema, record)["x-kubernetes-map-type"] = "atomic".into();
    }
}

fn replicated(schema: &mut Value) {
    // Otherwise `kubectl get` would leave these columns blank.
    for count in ["status.readyReplicas", "status.availableReplicas"] {
        field(schema, count)["default"] = 0.into();
    }
    let spec = field(schema, "spec");
    spec["required"] = json!(["selector", "template"]);
    field(spec, "template")["required"] = json!(["spec"]);
    selector(spec);
    serving(field(spec, "serving"));
    groups(field(spec, "template.spec"));
    field(&mut field(spec, "template.spec.workerGroupSpecs")["items"], "replicas")["minimum"] = 0.into();
    refuse_unless(
        &mut field(spec, "template.spec.workerGroupSpecs")["items"],
        "self.minReplicas <= self.maxReplicas",
        ".minReplicas",
        "is greater than maxReplicas; lower it, or raise maxReplicas",
    );
}

pub(super) fn for_cluster(schema: &mut Value) {
    let spec = field(schema, "spec");
    groups(spec);
    for fixed in ["managedBy", "gcsFaultToleranceOptions.backend"] {
        refuse_unless(field(spec, fixed), "self == oldSelf", "", "cannot be changed; create a new RayCluster instead");
    }
}

pub(super) fn for_job(schema: &mut Value) {
    let spec = field(schema, "spec");
    job(spec);
    refuse_unless(field(spec, "managedBy"), "self == oldSelf", "", "cannot be changed; create a new RayJob instead");
}

pub(super) fn for_cron_job(schema: &mut Value) {
    job(field(schema, "spec.jobTemplate"));
}

pub(super) fn for_service(schema: &mut Value) {
    let spec = field(schema, "spec");
    groups(field(spec, "rayClusterConfig"));
    let problem = "cannot be changed; create a new RayService instead";
    refuse_unless(field(spec, "managedBy"), "self == oldSelf", "", problem);
}

fn job(spec: &mut Value) {
    groups(field(spec, "rayClusterSpec"));
    let strategy = field(spec, "deletionStrategy");
    refuse_unless(
        strategy,
        "has(self.deletionRules) ? !has(self.onSuccess) && !has(self.onFailure) : has(self.onSuccess) && has(self.onFailure)",
        "",
        "needs either deletionRules, or both onSuccess and onFailure",
    );
    let rules = field(strategy, "deletionRules");
    rules["minItems"] = 1.into();
    rules["maxItems"] = MAX_DELETION_RULES.into();
    refuse_unless(
        field(&mut rules["items"], "condition"),
        "has(self.jobStatus) != has(self.jobDeploymentStatus)",
        "",
        "needs exactly one of jobStatus and jobDeploymentStatus",
    );
}

fn selector(spec: &mut Value) {
    let selector = field(spec, "selector");
    let labels = field(selector, "matchLabels");
    labels["maxProperties"] = MAX_SELECTOR_TERMS.into();
    labels["additionalProperties"]["maxLength"] = MAX_LABEL_VALUE.into();
    let expressions = field(selector, "matchExpressions");
    expressions["maxItems"] = MAX_SELECTOR_TERMS.into();
    let expression = &mut expressions["items"];
    field(expression, "key")["maxLength"] = MAX_LABEL_KEY.into();
    field(expression, "operator")["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
    field(expression, "values")["maxItems"] = MAX_SELECTOR_VALUES.into();
    field(expression, "values")["items"]["maxLength"] = MAX_LABEL_VALUE.into();
    refuse_unless(
        selector,
        "has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions) && size(self.matchExpressions) > 0",
        "",
        "is empty; set matchLabels to labels from spec.template.metadata.labels",
    );
    refuse_unless(selector, "self == oldSelf", "", "cannot be changed; create a new object with the new selector");

    field(spec, "template.metadata.labels")["additionalProperties"]["maxLength"] = MAX_LABEL_VALUE.into();
    let labels = "self.template.metadata.labels";
    let has = |key| format!("has(self.template.metadata) && has({labels}) && {key} in {labels}");
    let listed = format!("{} && has(e.values) && e.values.exists(v, v == {labels}[e.key])", has("e.key"));
    let message = "does not match spec.template.metadata.labels; give the template every label that it selects";
    for rule in [
        format!(
            "!has(self.selector.matchLabels) || self.selector.matchLabels.all(k, {} && {labels}[k] == self.selector.matchLabels[k])",
            has("k")
        ),
        format!(
            "!has(self.selector.matchExpressions) || self.selector.matchExpressions.all(e, \
             e.operator in ['In', 'NotIn'] ? ({listed}) == (e.operator == 'In') : ({}) == (e.operator == 'Exists'))",
            has("e.key")
        ),
    ] {
        refuse_unless(spec, &rule, ".selector", message);
    }
}

fn serving(serving: &mut Value) {
    refuse_unless(serving, "!has(self.stallSeconds) || has(self.metricsPort)", ".stallSeconds", NEEDS_METRICS);
    refuse_unless(serving, "!has(self.tokenCheck) || has(self.metricsPort)", ".tokenCheck", NEEDS_METRICS);
    let labels = field(serving, "labels");
    labels["maxProperties"] = MAX_SELECTOR_TERMS.into();
    let value = &mut labels["additionalProperties"];
    value["maxLength"] = MAX_LABEL_VALUE.into();
    refuse_unless(
        value,
        "self.matches('^([A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?)?$')",
        "",
        "is not a valid label value; use letters, digits and inner '-', '_' or '.'",
    );
    let prefixed = RESERVED_PREFIXES.map(|prefix| format!("k.startsWith('{prefix}')")).join(" || ");
    refuse_unless(labels, &format!("!self.exists(k, k in {RESERVED_KEYS:?} || {prefixed})"), "", RESERVED_PROBLEM);
}

fn groups(cluster_spec: &mut Value) {
    let groups = field(cluster_spec, "workerGroupSpecs");
    groups["maxItems"] = MAX_GROUPS.into();
    field(&mut groups["items"], "groupName")["maxLength"] = MAX_LABEL_VALUE.into();
    for count in ["minReplicas", "maxReplicas", "numOfHosts"] {
        field(&mut groups["items"], count)["minimum"] = 0.into();
    }
    refuse_unless(
        groups,
        "self.all(a, self.exists_one(b, a.groupName == b.groupName))",
        "",
        "two groups have the same groupName; rename one",
    );
}

fn field<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(schema, |schema, name| &mut schema["properties"][name])
}

fn refuse_unless(schema: &mut Value, rule: &str, field_path: &str, message: &str) {
    let mut rule = json!({"rule": rule, "message": message});
    if !field_path.is_empty() {
        rule["fieldPath"] = field_path.into();
    }
    match &mut schema["x-kubernetes-validations"] {
        Value::Array(rules) => rules.push(rule),
        none => *none = json!([rule]),
    }
}
