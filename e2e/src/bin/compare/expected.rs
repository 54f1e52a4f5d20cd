//! The differences that docs/compatibility.md lists, each under its name there.

use std::collections::BTreeMap;

use serde_json::Value;

/// The name of the listed difference that this is, if it is one.
pub fn explain(path: &str, ours: Option<&str>, theirs: Option<&str>) -> Option<&'static str> {
    let words = |text: Option<&str>| text.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let ends = |end: &str| path.ends_with(end);
    let both = ours.is_some() && theirs.is_some();
    Some(match () {
        () if ends(".metadata.generateName") && ours.is_none() => "Pod names",
        () if both && (ends("ray.io/kuberay-version") || ends("-recreate-hash") || ends("EXTRA_TAGS].value")) => {
            "Version and digest"
        }
        () if ours.is_none() && (ends("-and-workers-to-delete") || ends("ray.io/num-worker-groups")) => {
            "Version and digest"
        }
        () if (ends(".args[0]") || ends("START_CMD].value")) && words(ours) == words(theirs) => "Spaces",
        () if ends(".args[0]")
            && ours.and_then(submission).is_some_and(|it| Some(it) == theirs.and_then(submission)) =>
        {
            "Submitter script"
        }
        () if path.starts_with("RayJob") && ends(".status.message") && theirs.is_none() => "A RayJob's status",
        () if ends(".status.rayJobInfo") && theirs == Some("{}") => "A RayJob's status",
        () if [ours, theirs].iter().all(|script| script.is_some_and(|script| script.contains("ray health-check"))) => {
            "Init container script"
        }
        () if ends("Probe.exec.command[2]") && both && theirs?.contains("wget") => "Probes without wget",
        () if path.contains(".annotations.rayfleet.dev/") && theirs.is_none() => "Our annotations",
        () if path.contains(".conditions[Ready]") || path.contains(".conditions[WorkersReady]") => "Conditions",
        () if path.contains(".status.conditions[") && (ends(".message") || ends(".observedGeneration")) => "Conditions",
        () if path.starts_with("PodGroup") && path.contains(".ownerReferences") && theirs.is_none() => {
            "Owner of a PodGroup"
        }
        _ => return None,
    })
}

/// The options and the entrypoint that a submitter's script gives to `ray job submit`, without the job's ID.
fn submission(script: &str) -> Option<(BTreeMap<&str, Value>, &str)> {
    let (written, rest) = script.split_once("ray job submit")?.1.split_once(" -- ")?;
    let mut options = BTreeMap::new();
    for option in written.split(" --").filter(|option| !option.starts_with("submission-id")) {
        let (name, text) = option.split_once(' ').unwrap_or((option, ""));
        options.insert(name, meaning(text));
    }
    let end = [" ; fi ;", "\n\nfi\n"].iter().find_map(|end| rest.rfind(end)).unwrap_or(rest.len());
    Some((options, rest[..end].trim_end_matches([' ', ';'])))
}

/// Numbers, and JSON within double quotes, can be spelt in several ways.
fn meaning(text: &str) -> Value {
    if let Ok(number) = text.parse::<f64>() {
        return number.into();
    }
    let json = serde_json::from_str::<String>(text).and_then(|unquoted| serde_json::from_str(&unquoted));
    json.unwrap_or_else(|_| text.into())
}
