use super::*;

const FLEET: &str = "\
apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata: {name: llm}
spec:
  replicas: 2
  selector: {matchLabels: &labels {app: llm}}
  serving: {labels: {model: qwen}, metricsPort: 8000}
  template:
    metadata: {labels: *labels}
    spec:
      headGroupSpec: &head
        template:
          spec:
            containers:
              - {name: ray, image: ray, resources: {limits: {cpu: 1}}, env: [{name: A, value: b}]}
      workerGroupSpecs:
        - &small {<<: *head, groupName: small}
        - {<<: *small, groupName: large}
";

thread_local! {
    static CHECKER: Checker = Checker::new(Default::default());
}

fn lines(found: &[Problem]) -> Vec<String> {
    found.iter().map(|it| format!("{}: {}: {}", it.object, it.field, it.problem)).collect()
}

fn report(bytes: &[u8]) -> (usize, usize, Vec<String>) {
    let mut report = Report::default();
    match documents::text(Ok(bytes), 1) {
        Ok(text) => CHECKER.with(|checker| report.add(checker, "f", &text)),
        Err(problem) => return (0, 0, vec![problem]),
    }
    (report.checked, report.skipped, lines(&report.problems))
}

#[test]
fn manifests_are_read_as_people_save_them() {
    let json = ray_api::yaml::parse(FLEET).unwrap();
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: s}\n";
    let wide = format!("\u{feff}{FLEET}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (case, bytes, counts) in [
        ("anchors and merge keys", FLEET.as_bytes().to_vec(), (1, 0)),
        ("several", format!("---\n# none\n---\n{FLEET}---\n{service}---\n{FLEET}...\n").into(), (2, 1)),
        ("CRLF and a BOM", format!("\u{feff}{}", FLEET.replace('\n', "\r\n")).into(), (1, 0)),
        ("UTF-16", wide, (1, 0)),
        ("JSON with tabs", format!("\u{feff}{json:#}").replace("  ", "\t").into(), (1, 0)),
        ("a JSON stream", format!("{json}\n{json}").into(), (2, 0)),
        ("a List", json!({"kind": "List", "items": [json, {"kind": "Pod"}]}).to_string().into(), (1, 1)),
    ] {
        assert_eq!(report(&bytes), (counts.0, counts.1, Vec::new()), "{case}");
    }
}

#[test]
fn a_mistake_is_named_with_its_field_and_its_fix() {
    for (right, wrong, expected) in [
        ("replicas: 2", "replcias: 2", "llm: spec.replcias: is not a field here; write replicas"),
        ("replicas: 2", "replicas: '2'", "spec.replicas: must be a whole number, and is quoted; remove the quotes"),
        ("replicas: 2", "replicas: -1", "spec.replicas: is -1; set it from 0 to 2147483647"),
        ("replicas: 2", "replicas: 3000000000", "spec.replicas: is 3000000000; set it from 0"),
        (
            "replicas: 2",
            "rollout: {onFailure: Undo}",
            "spec.rollout.onFailure: is \"Undo\"; write one of Halt, Rollback",
        ),
        ("replicas: 2", "strategy: {rollingUpdate: {maxSurge: x}}", "maxSurge: must be an unquoted whole number"),
        ("selector:", "selecter:", "spec.selecter: is not a field here; write selector"),
        ("labels: *labels", "labels: {app: other}", "spec.selector: does not match"),
        ("model: qwen", "ray.io/group: g", "spec.serving.labels[ray.io/group]: has a key that"),
        ("metricsPort: 8000", "stallSeconds: 9", "spec.serving.stallSeconds: needs the model server's metrics"),
        ("groupName: large", "groupName: small", "workerGroupSpecs[1].groupName: is used twice"),
        ("value: b", "value: 1", "containers[0].env[0].value: must be a string, and is unquoted; put it in quotes"),
        (
            "cpu: 1",
            "cpu: 0.5",
            "limits[cpu]: must be a quantity such as 2, \"0.5\" or 4Gi, and is an unquoted fraction",
        ),
        ("cpu: 1", "cpu: 1GB", "limits[cpu]: must be a quantity"),
        ("name: ray, ", "", "containers[0].name: is missing; add it"),
        ("{name: llm}", "{name: LLM}", "metadata.name: is not valid"),
        ("{name: llm}", "{}", "document 1: metadata.name: is missing"),
        ("v1alpha1", "v1", "apiVersion: is not that of a RayClusterFleet; write orchestration.aibrix.ai/v1alpha1"),
        ("RayClusterFleet", "RayclusterFleet", "kind: is unknown; write RayClusterFleet"),
        ("value: b", "value: yes", "env[0].value: must be a string, and is unquoted; put it in quotes, as words such"),
        ("value: b", "value: {\"a\": 1}", "if it is JSON, put it in single quotes"),
        (
            "{name: llm}",
            "{generateName: llm-}",
            "metadata.name: is missing, and `kubectl apply` cannot use generateName",
        ),
        ("  replicas: 2", "\treplicas: 2", "tabs disallowed within this context (block indentation) at line 5"),
    ] {
        let (.., problems) = report(FLEET.replace(right, wrong).as_bytes());
        assert!(!problems.is_empty() && problems.iter().all(|line| line.contains(expected)), "{wrong}: {problems:?}");
    }
}

#[test]
fn a_mistake_that_kubectl_would_apply_is_a_warning() {
    for (right, wrong, expected) in [
        ("replicas: 2", "replicas: 2147483647", "spec.replicas: asks for 2147483647 clusters, and the limit is 2000"),
        (
            "groupName: large",
            "groupName: large, replicas: 20000",
            "spec.template.spec.workerGroupSpecs: asks for 20001 pods",
        ),
        ("replicas: 2", "replicas: 2\n  replicas: 3", "duplicate mapping key `replicas` is not allowed here at line 6"),
        ("replicas: 2", "replcias:", "spec.replcias: is not a field here; write replicas"),
    ] {
        let mut report = Report::default();
        CHECKER.with(|checker| report.add(checker, "f", &FLEET.replace(right, wrong)));
        let (problems, warnings) = (lines(&report.problems), lines(&report.warnings));
        assert!(problems.is_empty(), "{wrong}: {problems:?}");
        assert!(matches!(&warnings[..], [line] if line.contains(expected)), "{wrong}: {warnings:?}");
    }
}

#[test]
fn what_is_no_manifest_is_refused_in_one_line() {
    let laughs =
        (0..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| format!("{text}a{0}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    for (bytes, expected) in [
        (vec![0xc3, 0x28], "save it as UTF-8"),
        (vec![b' '; 2 << 20], "raise --max-size"),
        ("[".repeat(2000).into(), "neither YAML nor JSON"),
        ("- ".repeat(2000).into(), "too large or too complex"),
        (laughs.into(), "too large or too complex"),
        ("just words".into(), "kind: is missing"),
    ] {
        let (.., problems) = report(&bytes);
        assert!(matches!(&problems[..], [line] if line.contains(expected)), "{problems:?}");
    }
}

#[test]
fn a_job_gets_the_same_verdict_alone_and_as_the_template_of_a_cron_job() {
    let example = ray_api::yaml::parse(include_str!("../../../../deploy/examples/cpu-job.yaml")).unwrap();
    for (field, value, expected) in [
        ("backoffLimit", json!(2), None),
        ("backofLimit", json!(2), Some("backofLimit: is not a field here; write backoffLimit")),
        ("submissionMode", json!("HttpMode"), Some("submissionMode: is \"HttpMode\"; write one of")),
        ("shutdownAfterJobFinishes", json!(false), Some("ttlSecondsAfterFinished: ")),
        ("runtimeEnvYAML", json!("- a list"), Some("runtimeEnvYAML: ")),
        ("entrypoint", json!("pip install x && python train.py"), Some("entrypoint: ")),
    ] {
        let mut job = example.clone();
        job["spec"][field] = value;
        let mut cron_job = job.clone();
        cron_job["kind"] = "RayCronJob".into();
        cron_job["spec"] = json!({"schedule": "@daily", "jobTemplate": job["spec"]});
        for (object, prefix) in [(job, "spec."), (cron_job, "spec.jobTemplate.")] {
            let mut report = Report::default();
            CHECKER.with(|checker| report.add(checker, "f", &object.to_string()));
            let found = [lines(&report.problems), lines(&report.warnings)].concat();
            assert_eq!((report.checked, found.len()), (1, usize::from(expected.is_some())), "{found:?}");
            assert!(expected.is_none_or(|text| found[0].contains(&format!("{prefix}{text}"))), "{found:?}");
        }
    }
}
