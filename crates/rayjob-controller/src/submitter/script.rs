//! The shell script of a submitter.
//!
//! Manifests for KubeRay rely on this shell to expand variables in the entrypoint and in the JSON, so those two are left
//! open to it. All other text stays text.

use ray_api::job::JobSpec;
use ray_kit::auth::TOKEN_VARIABLE;
use ray_kit::dashboard::{TOKEN_HEADER, VERSION_PATH};
use serde_json::json;

pub(super) const ID_VARIABLE: &str = "RAY_JOB_SUBMISSION_ID";

/// Python programs, as a Ray image need have no other HTTP client. Neither may hold a single quote.
const IS_HEALTHY: &str =
    r#"import sys, urllib.request as u; sys.exit(b"success" not in u.urlopen(sys.argv[1], timeout=10).read())"#;
const HAS_SESSION: &str = r#"import json, os, sys, urllib.request as u
url, session, header, variable = sys.argv[1:]
headers = {header: "Bearer " + os.environ[variable].strip()} if variable in os.environ else {}
if json.load(u.urlopen(u.Request(url, headers=headers), timeout=10)).get("session_name") != session:
    sys.exit("The head has restarted since this submitter was made. The job may have run, and is not submitted again.")"#;

/// How the script goes about it.
#[derive(Clone, Copy)]
pub(crate) enum Flow<'a> {
    /// It runs once, and waits for the job as it submits it.
    Once,
    /// It may be run again, so it submits the job only if Ray lacks it, and then follows its log. A head that has
    /// restarted lacks every job, so it submits only to this session, unless that is empty.
    Repeatable { session: &'a str },
}

pub(super) fn write(spec: &JobSpec, address: &str, flow: Flow<'_>) -> String {
    let url = format!("http://{address}");
    let id = format!("\"${ID_VARIABLE}\"");
    let mut lines = vec![
        format!("until python -c '{IS_HEALTHY}' {url}/api/gcs_healthz >/dev/null 2>&1; do"),
        format!("echo 'Waiting for Ray at {url}'; sleep 2"),
        "done".into(),
    ];
    let submit = |flags: &str| {
        let (options, entrypoint) = (options(spec), spec.entrypoint.trim());
        format!("ray job submit --address {url}{flags}{options} --submission-id={id} -- {entrypoint}")
    };
    match flow {
        Flow::Once => lines.push(submit("")),
        Flow::Repeatable { session } => {
            lines.push(format!("if ! ray job status --address {url} -- {id} >/dev/null 2>&1; then"));
            if !session.is_empty() {
                let session = literal_for_kubelet(&in_single_quotes(session));
                lines.push(format!(
                    "python -c '{HAS_SESSION}' {url}{VERSION_PATH} {session} {TOKEN_HEADER} {TOKEN_VARIABLE}"
                ));
            }
            // The empty line ends an entrypoint whose last character is a backslash.
            lines.extend([submit(" --no-wait"), String::new(), "fi".into()]);
            lines.push(format!("ray job logs --address {url} --follow -- {id}"));
        }
    }
    lines.join("\n")
}

fn options(spec: &JobSpec) -> String {
    let mut options = String::new();
    let metadata = if spec.metadata.is_empty() { None } else { Some(json!(spec.metadata)) };
    let resources = spec.resources().ok().flatten().map(|resources| json!(resources));
    for (flag, json) in [
        ("runtime-env-json", spec.runtime_env().ok().flatten()),
        ("metadata-json", metadata),
        ("entrypoint-resources", resources),
    ] {
        if let Some(json) = json {
            options += &format!(" --{flag} {}", in_double_quotes(&json.to_string()));
        }
    }
    for (flag, amount) in
        [("entrypoint-num-cpus", spec.entrypoint_num_cpus), ("entrypoint-num-gpus", spec.entrypoint_num_gpus)]
    {
        if amount > 0.0 {
            options += &format!(" --{flag} {amount}");
        }
    }
    options
}

/// One word, in which the shell still expands `$`.
fn in_double_quotes(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('`', r"\`"))
}

fn in_single_quotes(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The kubelet replaces `$(NAME)` in arguments and variables, and reads `$$` as `$`.
pub(super) fn literal_for_kubelet(text: &str) -> String {
    text.replace('$', "$$")
}
