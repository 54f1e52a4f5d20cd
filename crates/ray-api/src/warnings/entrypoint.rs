//! Mistakes in a job's command and environment, which would show only once its cluster has started.

use super::Warning;
use crate::job::{JobSpec, SubmissionMode};

pub(super) fn mistakes(spec: &JobSpec) -> Vec<Warning> {
    let env = spec.runtime_env().ok().flatten().unwrap_or_default();
    let variables = env["env_vars"].as_object().cloned().unwrap_or_default();
    let mut warnings = Vec::new();
    let mut warn =
        |reason, field: &str, problem: String| warnings.push(Warning { reason, field: field.into(), problem });
    if let Some((name, _)) = variables.iter().find(|(_, value)| !value.is_string()) {
        let problem = format!("env_vars.{name} is not a string, which Ray refuses; put it in quotes");
        warn("RuntimeEnvNotText", "spec.runtimeEnvYAML", problem);
    }
    if spec.submission_mode == SubmissionMode::Interactive || has_own_submitter_command(spec) {
        return warnings;
    }
    let (field, entrypoint) = ("spec.entrypoint", spec.entrypoint.trim().trim_end_matches(';'));
    if entrypoint.is_empty() {
        warn("EntrypointMissing", field, "is empty, so there is nothing to submit; give the command".into());
    }
    if spec.submission_mode == SubmissionMode::Http {
        return warnings;
    }
    let reading = ShellReading::of(entrypoint);
    if reading.has_open_quote {
        warn("EntrypointQuoteOpen", field, "has a quote that is never closed; close or escape it".into());
    }
    if let Some(separator) = reading.separator {
        let problem = format!(
            "what follows {separator} runs in the submitter, and not on the cluster; write bash -c '...' around it all"
        );
        warn("EntrypointSplit", field, problem);
    }
    if let Some(name) = reading.expanded.iter().find(|name| variables.contains_key(*name)) {
        let problem = format!(
            "the submitter expands ${name}, and lacks runtimeEnvYAML's env_vars; write bash -c '...' around it all"
        );
        warn("EntrypointVariableUnset", field, problem);
    }
    warnings
}

fn has_own_submitter_command(spec: &JobSpec) -> bool {
    let template = spec.submitter_pod_template.as_ref().and_then(|template| template.view().ok());
    let has_command = template.is_some_and(|it| it.spec.containers.first().is_some_and(|it| !it.command.is_empty()));
    spec.submission_mode == SubmissionMode::K8sJob && has_command
}

/// What the submitter's shell makes of a command.
#[derive(Default)]
struct ShellReading {
    /// The first that is neither quoted nor escaped.
    separator: Option<&'static str>,
    /// The names of the variables that it expands.
    expanded: Vec<String>,
    has_open_quote: bool,
}

impl ShellReading {
    fn of(command: &str) -> Self {
        let mut reading = Self::default();
        let (mut characters, mut quote) = (command.chars(), None);
        while let Some(character) = characters.next() {
            let rest = characters.as_str();
            let mut separator = None;
            match (quote, character) {
                (None | Some('"'), '\\') => _ = characters.next(),
                (None | Some('"'), '$') => {
                    let name = rest.trim_start_matches('{').chars().take_while(|c| c.is_alphanumeric() || *c == '_');
                    reading.expanded.push(name.collect());
                }
                (Some(open), _) if open == character => quote = None,
                (Some(_), _) => {}
                (None, '"' | '\'') => quote = Some(character),
                (None, ';') => separator = Some("the semicolon"),
                (None, '\n') => separator = Some("the line break"),
                (None, '&') if rest.starts_with('&') => separator = Some("&&"),
                (None, _) => {}
            }
            reading.separator = reading.separator.or(separator);
        }
        Self { has_open_quote: quote.is_some(), ..reading }
    }
}

#[cfg(test)]
mod tests {
    use crate::job::{JobSpec, SubmissionMode};

    #[test]
    fn only_what_the_shell_would_misread_is_a_mistake() {
        for (command, expected) in [
            ("cd /a && python b.py", "EntrypointSplit"),
            ("a; b", "EntrypointSplit"),
            ("a\nb", "EntrypointSplit"),
            ("a \\\n  --flag", ""),
            ("python -c 'a; b'", ""),
            (r#"python -c "print(\"a\"); b" 2>&1"#, ""),
            (r"find . -exec ls \;", ""),
            ("echo it's done", "EntrypointQuoteOpen"),
            ("train --lr $LR", "EntrypointVariableUnset"),
            ("train \"${LR}\"", "EntrypointVariableUnset"),
            ("bash -c 'train $LR' $LR_2", ""),
            (" ", "EntrypointMissing"),
        ] {
            let mut spec = JobSpec {
                entrypoint: command.into(),
                runtime_env_yaml: "env_vars: {LR: '1'}".into(),
                ..JobSpec::default()
            };
            let reasons = |spec: &JobSpec| super::mistakes(spec).iter().map(|it| it.reason).collect::<String>();
            assert_eq!(reasons(&spec), expected, "{command}");
            (spec.submission_mode, spec.runtime_env_yaml) = (SubmissionMode::Interactive, "env_vars: {LR: 1}".into());
            assert_eq!(reasons(&spec), "RuntimeEnvNotText");
        }
    }
}
