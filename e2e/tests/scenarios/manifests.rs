//! Manifests as people write them: `kubectl rayfleet check` must say what `kubectl apply` says.

use std::fs;

use e2e::prelude::*;
use e2e::{Printed, checkout};

use Verdict::{Accepted, Refused, Warned};

const FLEET_TEXT: &str = "\
apiVersion: orchestration.aibrix.ai/v1alpha1
kind: RayClusterFleet
metadata:
  name: llm
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app: llm
  template:
    metadata:
      labels: *labels
    spec:
      rayVersion: 2.58.2
      headGroupSpec: &head
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: ray
                resources: {limits: {cpu: 1}}
                env:
                  - name: A
                    value: text
            volumes:
              - name: config
                configMap: {name: config, defaultMode: 420}
      workerGroupSpecs:
        - &small {<<: *head, groupName: small}
";

const CLUSTER_TEXT: &str = "\
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: llm
spec:
  headGroupSpec:
    template:
      spec:
        containers:
          - {name: ray, image: ray}
";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Accepted,
    /// kubectl accepts it, and `check` does so with a warning.
    Warned,
    Refused,
}

struct Sample {
    name: String,
    bytes: Vec<u8>,
    verdict: Verdict,
}

#[derive(Default)]
struct Corpus(Vec<Sample>);

impl Corpus {
    fn file(&mut self, verdict: Verdict, name: &str, bytes: impl Into<Vec<u8>>) {
        self.0.push(Sample { name: name.into(), bytes: bytes.into(), verdict });
    }

    /// Adds the fleet once for each of `edits`, which takes the place of `original`.
    fn replacing(&mut self, original: &str, verdict: Verdict, edits: &[&str]) {
        assert_eq!(FLEET_TEXT.matches(original).count(), 1, "{original}");
        for edit in edits {
            self.file(verdict, edit, FLEET_TEXT.replace(original, edit));
        }
    }

    /// The same, for the values of one field.
    fn values(&mut self, original: &str, verdict: Verdict, values: &[&str]) {
        let (field, _) = original.split_once(": ").unwrap();
        for value in values {
            self.replacing(original, verdict, &[&format!("{field}: {value}")]);
        }
    }

    /// The same, for lines that are added below `line` with its indentation.
    fn beside(&mut self, line: &str, verdict: Verdict, additions: &[&str]) {
        let indentation = &line[..line.len() - line.trim_start().len()];
        for addition in additions {
            self.replacing(line, verdict, &[&format!("{line}\n{indentation}{addition}")]);
        }
    }

    fn scalars(&mut self) {
        let text = "value: text";
        self.values(text, Refused, &["yes", "No", "ON", "off", "y", "N", "true", "1", "010", "0x1F", "0o17", "1_000"]);
        self.values(text, Refused, &["1.10", "1e3", ".5", "+1", "0b11", "08", "0900", ".inf", "{\"a\": 1}", "[0, 1]"]);
        self.values(text, Refused, &["a: b", "*.txt", "@here", "\"open", "{{ .Values.text }}", "\"C:\\models\""]);
        self.values(text, Accepted, &["'yes'", "\"010\"", "!!str 1", "None", "1.2.3", "0,1", "12:30"]);
        self.values(text, Warned, &["", "~", "null"]);
        self.values(text, Accepted, &["2026-01-02", "2026-01-02T03:04:05Z", "$(POD_IP)", "a#b # note", "é 🙂", "4Gi"]);
        self.values(
            text,
            Accepted,
            &["|\n                      one\n                      two", "http://a:80/b", "inf", "NaN"],
        );
        self.values("defaultMode: 420", Accepted, &["0644", "0o644", "0x1a4", "00"]);
        self.values("defaultMode: 420", Refused, &["\"0644\"", "rw-r--r--"]);
        self.values("replicas: 2", Accepted, &["0", "+2", "2.0", "02", "1e1", "08"]);
        self.values("replicas: 2", Refused, &["'2'", "-1", "2.5", "two", "3000000000"]);
        // 2,048 is over the controllers' limit of 2,000, and 02047 is 1,063.
        self.values("replicas: 2", Warned, &["2_048", "04000", ""]);
        self.values("replicas: 2", Accepted, &["02047"]);
        self.values("cpu: 1", Accepted, &["500m", "\"0.5\"", "1e3", "1.0"]);
        self.values("cpu: 1", Refused, &["0.5", "1GB", "1 Gi"]);
        self.values("rayVersion: 2.58.2", Refused, &["2.58"]);
        self.beside("  replicas: 2", Accepted, &["paused: yes", "paused: Off", "paused: n", "paused: TRUE"]);
        self.beside("  replicas: 2", Accepted, &["progressDeadlineSeconds: 1_800"]);
        self.beside("  replicas: 2", Refused, &["paused: 'yes'", "paused: 1", "progressDeadlineSeconds: 30m"]);
    }

    fn mappings(&mut self) {
        let labels = "      labels: *labels";
        self.beside(labels, Accepted, &["creationTimestamp: null", "annotations: {8080: port, on: call}"]);
        self.beside(labels, Warned, &["annotations:"]);
        self.beside(labels, Refused, &["creationTimestamp: 2026-01-02T03:04:05Z", "annotations: {scrape: true}"]);
        self.beside("  replicas: 2", Warned, &["replicas: 3", "replcias:"]);
        self.beside("  replicas: 2", Refused, &["replicas: many", "replcias: 3", "Paused: true"]);
        self.replacing("  replicas: 2", Warned, &["  replicas: many\n  replicas: 2"]);
        self.replacing("  replicas: 2", Refused, &["\treplicas: 2", "   replicas: 2", "  replicas:2"]);
        self.replacing("  replicas: 2", Accepted, &["  replicas:\t2", "  \"replicas\" : 2   "]);
        self.replacing(
            "labels: *labels",
            Accepted,
            &["labels: {<<: *labels, a: b}", "labels: {<<: [*labels, {app: x}]}"],
        );
        self.replacing(
            "labels: *labels",
            Refused,
            &["labels: *lables", "labels: {<<: *labels, app: x}", "labels: {<<: a}"],
        );
        let group = "        - &small {<<: *head, groupName: small}";
        self.beside(group, Accepted, &["- {<<: *small, groupName: large}"]);
        self.beside(group, Refused, &["- *small", "-", "- {<<: *head}"]);
        let params = "rayStartParams: {}";
        self.values(params, Warned, &[""]);
        self.values(params, Accepted, &["{resources: '{\"NPU\": 1}'}", "{num-cpus: \"1\",}"]);
        self.values(params, Refused, &["{resources: {\"NPU\": 1}}", "{num-cpus: 1}", "{block: true}", "[]"]);
    }

    fn metadata(&mut self) {
        let name = "  name: llm";
        self.replacing(
            name,
            Refused,
            &["  generateName: llm-", "  name: LLM", "  name: my_llm", "  name: 7", "  name:"],
        );
        self.beside(name, Accepted, &["generateName: llm-", "creationTimestamp: null", "namespace: default"]);
        self.beside(name, Accepted, &["annotations: {Example.com/Note: any text}", "labels: {a: null}"]);
        self.beside(name, Refused, &["namespace: My_Team", "labels: {v: 1.0}", "labels: {a: b c}", "label: {a: b}"]);
        self.beside(name, Refused, &["annotations: {my note: a}"]);
        let kind = "kind: RayClusterFleet";
        self.beside(kind, Accepted, &["status: {}", "status: {replicas: 1}", "status: {replicas: one}"]);
        self.beside(kind, Refused, &["status: {ready: 1}", "x-common: {a: b}"]);
        self.replacing(kind, Refused, &["kind: RayclusterFleet", "kind: ＲａｙＣｌｕｓｔｅｒＦｌｅｅｔ", ""]);
        self.replacing("v1alpha1", Refused, &["v1"]);
    }

    /// The CRDs' own rules, and those that only the controllers have.
    fn rules(&mut self) {
        let spec = "  replicas: 2";
        for (verdict, addition) in [
            (Accepted, "strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}"),
            (Accepted, "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 100%}}"),
            (Accepted, "serving: {labels: {model: qwen}, metricsPort: 8000, stallSeconds: 60}"),
            (Accepted, "rollout: {canaryReplicas: 1}\n  minReadySeconds: 5"),
            (Refused, "strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}}"),
            (Refused, "strategy: {rollingUpdate: {maxSurge: '1'}}"),
            (Refused, "strategy: {type: recreate}"),
            (Refused, "strategy: {type: Recreate}\n  rollout: {canaryReplicas: 1}"),
            (Refused, "minReadySeconds: 60\n  progressDeadlineSeconds: 30"),
            (Refused, "serving: {labels: {model: qwen}, stallSeconds: 60}"),
            (Refused, "serving: {labels: {model: Qwen/Qwen3}}"),
            (Refused, "serving: {labels: {ray.io/group: a}}"),
            (Warned, "serving: {labels: {my model: qwen}, metricsPort: 8000}"),
        ] {
            self.beside(spec, verdict, &[addition]);
        }
        let labels = "matchLabels: &labels";
        for (verdict, operator) in [(Accepted, "In"), (Refused, "NotIn")] {
            let expression = format!("matchExpressions: [{{key: app, operator: {operator}, values: [llm]}}]");
            self.replacing(labels, verdict, &[&format!("{expression}\n    {labels}")]);
        }
        self.values("groupName: small", Refused, &["small, minReplicas: 2, maxReplicas: 1"]);
        self.values("groupName: small", Warned, &["my group", "small, idleTimeoutSeconds: 60"]);
        // The controllers' refusal comes first, and must not hide the API server's.
        self.values("replicas: 2", Refused, &["2\n  serving: {labels: {my model: qwen}, stallSeconds: 60}"]);
        self.values("rayStartParams: {}", Warned, &["{labels: a=b}"]);
    }

    fn files(&mut self) {
        let json = ray_api::yaml::parse(FLEET_TEXT).unwrap();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [json]});
        let utf16: Vec<u8> = format!("\u{feff}{FLEET_TEXT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        self.file(Accepted, "as it is", FLEET_TEXT);
        self.file(Accepted, "no last line end", FLEET_TEXT.trim_end());
        self.file(Accepted, "CRLF and a BOM", format!("\u{feff}{}", FLEET_TEXT.replace('\n', "\r\n")));
        self.file(Accepted, "UTF-16", utf16);
        self.file(Accepted, "many comments", FLEET_TEXT.replace("  replicas", &("  # a\n".repeat(100) + "  replicas")));
        self.file(Accepted, "empty documents", format!("---\n# none\n--- # fleet\n{FLEET_TEXT}...\n---\n"));
        self.file(Accepted, "two kinds", format!("{FLEET_TEXT}---\n{CLUSTER_TEXT}"));
        self.file(Accepted, "JSON with tabs", format!("{json:#}").replace("  ", "\t"));
        self.file(Accepted, "a List", list.to_string());
        self.file(Warned, "no --- between two", format!("{FLEET_TEXT}{CLUSTER_TEXT}"));
        self.file(
            Refused,
            "an alias from another document",
            format!("{FLEET_TEXT}---\n{CLUSTER_TEXT}status: *labels\n"),
        );
        self.file(Refused, "a code fence", format!("```yaml\n{FLEET_TEXT}```\n"));
        self.file(Refused, "only a comment", "# none\n");

        let deprecated = CLUSTER_TEXT.replace("ray.io/v1", "ray.io/v1alpha1");
        self.file(Accepted, "a ReplicaSet", FLEET_TEXT.replace("RayClusterFleet", "RayClusterReplicaSet"));
        self.file(Accepted, "a cluster of v1alpha1", deprecated.clone());
        self.file(Warned, "a misspelt pod field in v1alpha1", deprecated.replace("image:", "imgae:"));
        self.file(Refused, "a misspelt pod field in v1", CLUSTER_TEXT.replace("image:", "imgae:"));
        self.file(Warned, "a cluster's name with a dot", CLUSTER_TEXT.replace("llm", "qwen2.5"));
    }
}

fn verdict_of_check(printed: &Printed) -> Verdict {
    if !printed.succeeded {
        // A crash is no verdict.
        assert!(printed.stderr.starts_with("error: "), "{printed:?}");
        return Refused;
    }
    if printed.stdout.starts_with("warning: ") { Warned } else { Accepted }
}

#[test]
fn check_accepts_and_refuses_the_same_files_as_kubectl_apply() {
    let mut corpus = Corpus::default();
    corpus.scalars();
    corpus.mappings();
    corpus.metadata();
    corpus.rules();
    corpus.files();

    let s = Scenario::without_controllers();
    let kubectl = s.kubectl().within("");
    let file = checkout::scratch_path();
    let path = file.to_str().unwrap();
    let mut disagreements = Vec::new();
    for Sample { name, bytes, verdict } in &corpus.0 {
        fs::write(&file, bytes).unwrap();
        let applied = kubectl.attempt(&["apply", "--dry-run=server", "-f", path], "");
        let checked = s.kubectl().plugin(&["check", "-f", path], "");
        if applied.succeeded == (*verdict == Refused) || verdict_of_check(&checked) != *verdict {
            disagreements.push(format!("{name:?} should be {verdict:?}\n  apply: {applied:?}\n  check: {checked:?}"));
        }
    }
    fs::remove_file(file).unwrap();
    let counts = [Accepted, Warned, Refused].map(|verdict| corpus.0.iter().filter(|it| it.verdict == verdict).count());
    eprintln!("accepted, warned of and refused: {counts:?}");
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn kubectl_reads_a_template_from_history_as_it_was() {
    let s = Scenario::start();
    let values = [
        "yes",
        "off",
        "y",
        "010",
        "08",
        "1_000",
        "1e3",
        "null",
        "",
        "12:30",
        "a: b",
        "one\n two\n",
        &"a  b ".repeat(40),
    ];
    let env: Vec<_> =
        values.iter().enumerate().map(|(n, value)| json!({"name": format!("V{n}"), "value": value})).collect();
    let place = "/spec/template/spec/headGroupSpec/template/spec/containers/0/env";
    s.apply(&manifest::fleet("llm", 0).with(place, json!(env)));
    s.until_count(REPLICA_SET, 1);

    let template = s.kubectl().plugin(&["history", "llm", "--revision=1"], "").stdout.replace('\n', "\n    ");
    let patch = format!("--patch=spec:\n  template:\n    {template}");
    let patched: Value =
        serde_json::from_str(&s.kubectl().run(&["patch", "rcf/llm", "--type=merge", "--output=json", &patch])).unwrap();
    let read: Vec<_> = patched.items(place).iter().map(|variable| variable.text("/value")).collect();
    assert!(template.contains("V12"), "{template}");
    assert_eq!(read, values);
}
