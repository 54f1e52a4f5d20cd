//! The differences that docs/compatibility.md lists, each under its name there.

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
        () if (ends(".args[0]") || ends("START_CMD].value")) && words(ours) == words(theirs) => "Spaces",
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
