//! Completion, for shells and for kubectl.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::CommandFactory;
use ray_api::RayClusterFleet;
use serde_json::Value;

use crate::api::Api;
use crate::arguments::{Arguments, Connection};
use crate::output::Output;

/// kubectl runs the program of this name with the words so far.
const HELPER: &str = "kubectl_complete-rayfleet";
const PATIENCE: Duration = Duration::from_secs(3);
/// The last line of an answer says whether the shell should offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub(crate) fn script(shell: clap_complete::Shell, out: &Output) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "kubectl-rayfleet", &mut script);
    out.line(String::from_utf8(script)?.trim_end());
    Ok(())
}

/// The words to complete, if this program was run as kubectl's helper.
pub(crate) fn request() -> Option<Vec<String>> {
    let mut words = std::env::args_os();
    let is_helper = Path::new(&words.next()?).file_name()? == HELPER;
    is_helper.then(|| words.map(|word| word.to_string_lossy().into_owned()).collect())
}

pub(crate) async fn answer(words: &[String]) {
    let (partial, before) = words.split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let mut root = Arguments::command();
    root.build();
    let command = before.iter().find_map(|word| root.find_subcommand(word));
    let flags = || command.unwrap_or(&root).get_arguments().filter(|argument| !argument.is_positional());
    let spellings = |flag: &clap::Arg| {
        [flag.get_long().map(|long| format!("--{long}")), flag.get_short().map(|short| format!("-{short}"))]
    };
    let values = |argument: &clap::Arg| argument.get_possible_values().iter().map(|it| it.get_name().into()).collect();
    let is_last = |flag: &clap::Arg| spellings(flag).iter().flatten().any(|spelling| before.last() == Some(spelling));
    let awaited = flags().find(|flag| flag.get_action().takes_values() && is_last(flag));
    let candidates: Vec<String> = match (awaited, command) {
        (Some(flag), _) => values(flag),
        _ if partial.starts_with('-') => flags().filter_map(|flag| spellings(flag)[0].clone()).collect(),
        (None, None) => root.get_subcommands().map(|command| command.get_name().into()).collect(),
        (None, Some(command)) => match command.get_positionals().next() {
            Some(argument) if argument.get_id() == "name" => {
                tokio::time::timeout(PATIENCE, fleets(before)).await.ok().flatten().unwrap_or_default()
            }
            argument => argument.map(values).unwrap_or_default(),
        },
    };
    let out = Output::new(None);
    candidates.iter().filter(|candidate| candidate.starts_with(partial)).for_each(|candidate| out.line(candidate));
    let wants_file = awaited.is_some_and(|flag| flag.get_value_names().is_some_and(|names| names == ["FILE"]));
    out.line(if wants_file { FILES } else { NO_FILES });
}

async fn fleets(words: &[String]) -> Option<Vec<String>> {
    let value = |flag: &str| {
        let joined = words.iter().find_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
        joined.or_else(|| words.windows(2).find(|pair| pair[0] == flag).map(|pair| &*pair[1])).map(String::from)
    };
    let connection = Connection {
        namespace: value("--namespace").or_else(|| value("-n")),
        context: value("--context"),
        kubeconfig: value("--kubeconfig").map(Into::into),
    };
    let fleets = Api::connect(&connection).await.ok()?.list::<RayClusterFleet, Value>("").await.ok()?;
    Some(fleets.iter().filter_map(|fleet| fleet["metadata"]["name"].as_str().map(Into::into)).collect())
}
