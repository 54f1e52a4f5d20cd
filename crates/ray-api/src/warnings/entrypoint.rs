//! An entrypoint of which only a part reaches Ray.

use super::Warning;
use crate::job::{JobSpec, SubmissionMode};

pub(super) fn split_by_submitter(spec: &JobSpec) -> Option<Warning> {
    let template = spec.submitter_pod_template.as_ref().and_then(|template| template.view().ok());
    let has_own_command =
        template.is_some_and(|it| it.spec.containers.first().is_some_and(|it| !it.command.is_empty()));
    if has_own_command || !matches!(spec.submission_mode, SubmissionMode::K8sJob | SubmissionMode::Sidecar) {
        return None;
    }
    let separator = first_bare_separator(spec.entrypoint.trim().trim_end_matches(';'))?;
    Some(Warning {
        reason: "EntrypointSplit",
        field: "spec.entrypoint".into(),
        problem: format!(
            "what follows {separator} runs in the submitter, and not on the cluster; write bash -c '...' around it all"
        ),
    })
}

/// The first that is neither quoted nor escaped.
fn first_bare_separator(command: &str) -> Option<&'static str> {
    let (mut characters, mut quote) = (command.chars().peekable(), None);
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => _ = characters.next(),
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(character),
            (None, ';') => return Some("the semicolon"),
            (None, '\n') => return Some("the line break"),
            (None, '&') if characters.peek() == Some(&'&') => return Some("&&"),
            (None, _) => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_bare_separator_splits_a_command() {
        for (command, splits) in [
            ("cd /a && python b.py", true),
            ("a; b", true),
            ("a\nb", true),
            ("a \\\n  --flag", false),
            ("python -c 'a; b'", false),
            (r#"python -c "print(\"a\"); b" 2>&1"#, false),
            (r"find . -exec ls \;", false),
        ] {
            assert_eq!(super::first_bare_separator(command).is_some(), splits, "{command}");
        }
    }
}
