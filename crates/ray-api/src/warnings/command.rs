//! Commands with which Ray and the model server never both run.

use super::Warning;
use crate::keys::{OVERWRITE_COMMAND, RAY_START_VARIABLE};
use crate::pod::{ACCELERATORS, Container, is_gpu};
use crate::validate::{CheckedCluster, CheckedGroup};

/// Commands that run a model server, and so do not end.
const SERVER_COMMANDS: [&str; 4] = ["vllm serve", "vllm.entrypoints.", "sglang serve", "sglang.launch_server"];
/// Words that may stand before a command's name.
const PREFIXES: [&str; 5] = ["exec", "nohup", "then", "else", "do"];

/// A model server that runs before Ray has started, or in place of it.
pub(super) fn server_without_ray(cluster: &CheckedCluster<'_>, group: &CheckedGroup<'_>) -> Option<Warning> {
    let script = script(&group.ray);
    let commands = simple_commands(&script);
    let keeps_command = cluster.keeps_command(group);
    let start_ray_first = format!(
        "set the annotation {OVERWRITE_COMMAND}: \"true\" on the pod template, and run a bash script that begins with \
         eval \"${{{RAY_START_VARIABLE}/ --block/}}\" and then starts the server"
    );
    let (field, problem) = if keeps_command {
        // A script that ends with the server may have started Ray from a file that we cannot see.
        if !commands.first()?.is_server() || commands.iter().any(SimpleCommand::mentions_ray_start) {
            return None;
        }
        ("command", format!("runs the model server and never starts Ray; {start_ray_first}"))
    } else if group.ray.command.is_empty() && script.starts_with('-') {
        ("args", format!("are not passed to the image's entrypoint, as `ray start` replaces it; {start_ray_first}"))
    } else if commands.iter().any(|command| command.is_server() && !command.in_background) {
        let effect = "`ray start` is appended to it, so Ray starts only once the model server has ended";
        ("command", format!("{effect}; {start_ray_first}"))
    } else {
        return None;
    };
    Some(Warning { reason: "ServerBeforeRay", field: field_of(group, field), problem })
}

/// A `ray start --block` in the foreground, with the model server after it.
pub(super) fn ray_blocks_server(cluster: &CheckedCluster<'_>, group: &CheckedGroup<'_>) -> Option<Warning> {
    let script = script(&group.ray);
    let commands = simple_commands(&script);
    let blocking = commands.iter().position(|command| command.starts_blocking_ray() && !command.in_background)?;
    if !cluster.keeps_command(group) || !commands[blocking..].iter().any(SimpleCommand::is_server) {
        return None;
    }
    let problem = format!(
        "starts Ray with --block, which never returns, so the model server after it never starts; remove the flag, as \
         in eval \"${{{RAY_START_VARIABLE}/ --block/}}\""
    );
    Some(Warning { reason: "RayBlocksServer", field: field_of(group, "command"), problem })
}

/// The shell splits a variable's value into words, and does not interpret the quotes or variables in it.
pub(super) fn start_command_without_eval(group: &CheckedGroup<'_>) -> Option<Warning> {
    if !simple_commands(&script(&group.ray)).iter().any(SimpleCommand::is_bare_start_variable) {
        return None;
    }
    let param = param_that_needs_a_shell(group)?;
    let problem = format!(
        "runs ${RAY_START_VARIABLE} without eval, so the quotes or variables in its flag --{param} reach Ray as they \
         are written, and Ray does not start; write eval \"${RAY_START_VARIABLE}\""
    );
    Some(Warning { reason: "StartCommandNeedsEval", field: field_of(group, "command"), problem })
}

fn param_that_needs_a_shell<'a>(group: &'a CheckedGroup<'_>) -> Option<&'a str> {
    // The kubelet itself expands $(VARIABLE).
    let needs_a_shell = |value: &str| value.replace("$(", "").contains(['"', '\'', '$']);
    if let Some((name, _)) = group.spec.params.iter().find(|(_, value)| needs_a_shell(value)) {
        return Some(name);
    }
    // raycluster-controller passes these as quoted JSON.
    let is_custom = |name: String| name != "cpu" && name != "memory" && !is_gpu(&name);
    let has_custom_resource = group.spec.resources.keys().map(|name| name.to_lowercase()).any(is_custom);
    let has_accelerator = ACCELERATORS.iter().any(|(name, _)| group.ray.resources.limit(name).is_some());
    (has_custom_resource || has_accelerator).then_some("resources")
}

/// Whether the container's command or arguments start Ray.
pub(super) fn mentions_ray_start(container: &Container) -> bool {
    simple_commands(&script(container)).iter().any(SimpleCommand::mentions_ray_start)
}

/// A script may be in either field, so the one that the user has filled last is named.
fn field_of(group: &CheckedGroup<'_>, field: &str) -> String {
    let field = if group.ray.command.is_empty() { "args" } else { field };
    format!("{}.template.spec.containers[0].{field}", group.path)
}

/// The command and arguments as one text, without a leading `bash -c`.
fn script(container: &Container) -> String {
    let words: Vec<&str> = container.command.iter().chain(&container.args).map(String::as_str).collect();
    let shell_words = match words.split_first() {
        Some((program, rest)) if matches!(program.rsplit('/').next(), Some("sh" | "bash")) => {
            1 + rest.iter().take_while(|word| word.starts_with('-')).count()
        }
        _ => 0,
    };
    words[shell_words..].join(" ")
}

/// One command of a shell script.
struct SimpleCommand {
    /// Its words, with single spaces between them.
    text: String,
    in_background: bool,
}

/// Splits a script at `;`, `&`, `&&`, `||` and line ends. Quoting is ignored, which is close enough for a warning.
fn simple_commands(script: &str) -> Vec<SimpleCommand> {
    let lines: Vec<_> = script.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let script = lines.join("\n").replace("\\\n", " ").replace("&&", ";").replace("||", ";");
    let script = script.replace(">&", ">").replace("&>", ">");
    let mut commands = Vec::new();
    for piece in script.split_inclusive([';', '&', '\n']) {
        let words = piece.trim_start_matches(['(', '{', ' ', '\t']).trim_end_matches([';', '&']).split_whitespace();
        let words: Vec<_> = words.skip_while(|word| PREFIXES.contains(word)).collect();
        if !words.is_empty() {
            commands.push(SimpleCommand { text: words.join(" "), in_background: piece.ends_with('&') });
        }
    }
    commands
}

impl SimpleCommand {
    fn is_server(&self) -> bool {
        !self.is_echo() && SERVER_COMMANDS.iter().any(|server| self.text.contains(server))
    }

    fn is_echo(&self) -> bool {
        self.text.starts_with("echo ")
    }

    fn mentions_ray_start(&self) -> bool {
        self.text.contains("ray start") || self.text.contains(RAY_START_VARIABLE)
    }

    fn is_bare_start_variable(&self) -> bool {
        self.text.strip_prefix('$').is_some_and(|rest| rest.trim_start_matches('{').starts_with(RAY_START_VARIABLE))
    }

    fn starts_blocking_ray(&self) -> bool {
        if self.is_echo() {
            return false;
        }
        if self.text.contains("ray start") {
            return self.text.contains(" --block");
        }
        // The variable always has the flag, so a command that names the flag is removing it.
        let runs_variable = self.text.starts_with(['$', '"']) || self.text.starts_with("eval ");
        runs_variable && self.text.contains(RAY_START_VARIABLE) && !self.text.contains("--block")
    }
}
