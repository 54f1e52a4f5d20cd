//! The submitter's script under a real bash, with functions in place of `ray` and `python`.

use std::process::Command;

use reconcile_kit::testing::created;
use serde_json::{Value, json};

use super::World;

/// `ray job status` finds no job, and `ray job submit` prints its arguments.
const STAND_INS: &str = r#"python() { :; }
ray() { case $2 in status) return 1 ;; submit) shift 5; printf '%s\n' "$@" ;; esac; }
"#;

fn submitted(spec: Value, id: &str) -> Vec<String> {
    let plan = World::new(spec).in_state("Initializing").with_cluster().with_pinned_session().plan();
    let script = created(&plan, "Job")[0].fields["spec"]["template"]["spec"]["containers"][0]["args"][0].clone();
    let mut bash = Command::new("bash");
    bash.args(["-ce", &format!("{STAND_INS}{}", script.as_str().unwrap())]);
    let output = bash.env("RAY_JOB_SUBMISSION_ID", id).env("NAME", "value").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}

#[test]
fn an_id_stays_text_and_the_entrypoint_goes_through_the_shell() {
    let id = "a b; $(echo c) 'd' \"e\"";
    let words = submitted(json!({"entrypoint": " python 'a b' $NAME # why\n"}), id);
    assert_eq!(words, [&format!("--submission-id={id}"), "--", "python", "a b", "value"]);
}

#[test]
fn json_arrives_whole_with_its_variables_expanded() {
    let text = r#"it's "quoted", a \ and `echo more` é"#;
    let spec = json!({"runtimeEnvYAML": "env_vars: {A: $NAME}", "metadata": {"note": text}, "entrypointResources": "{\"NPU\": 1}", "entrypointNumCpus": 0.5});
    let words = submitted(spec, "id");
    let after = |flag: &str| {
        serde_json::from_str::<Value>(&words[words.iter().position(|it| it == flag).unwrap() + 1]).unwrap()
    };
    assert_eq!(after("--runtime-env-json"), json!({"env_vars": {"A": "value"}}));
    assert_eq!(after("--metadata-json"), json!({"note": text}));
    assert_eq!((after("--entrypoint-resources"), after("--entrypoint-num-cpus")), (json!({"NPU": 1}), json!(0.5)));
}
