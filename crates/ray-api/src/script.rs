//! A rough reading of a container's shell script. Quoting is ignored.
//!
//! Warnings use it, and so does `start_params.rs`. A change here can therefore change the command of new pods.

use crate::keys::RAY_START_VARIABLE;
use crate::pod::Container;

/// Commands that run a model server, and so do not end.
const SERVER_COMMANDS: [&str; 4] = ["vllm serve", "-m vllm.entrypoints.", "sglang serve", "-m sglang.launch_server"];
/// Words that may stand before a command's name.
const PREFIXES: [&str; 5] = ["exec", "nohup", "then", "else", "do"];
/// Commands that cannot start Ray. Any other may, from a file that we cannot see.
const PREPARATIONS: [&str; 9] = ["set", "export", "ulimit", "cd", "echo", "mkdir", "sleep", "pip", "pip3"];

pub(crate) struct Script {
    commands: Vec<Command>,
    /// Whether it has branches, or puts a group of commands in the background. Its order then says little.
    has_structure: bool,
}

struct Command {
    /// Its words, with single spaces between them.
    text: String,
    in_background: bool,
}

/// How a variable is used as a command.
pub(crate) enum Expansion {
    Bare,
    Quoted,
}

/// The words that follow a leading `bash -c`, or all of them if there is none.
pub(crate) fn after_shell(words: &[String]) -> &[String] {
    let is_shell = words.first().is_some_and(|program| matches!(program.rsplit('/').next(), Some("sh" | "bash")));
    if !is_shell {
        return words;
    }
    let options = words[1..].iter().take_while(|word| word.starts_with('-') || *word == "pipefail").count();
    &words[1 + options..]
}

impl Script {
    /// Splits the command and arguments at `;`, `&`, `&&`, `||` and line ends.
    pub(crate) fn of(container: &Container) -> Self {
        let text = after_shell(&[container.command.as_slice(), &container.args].concat()).join(" ");
        let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
        let text = lines.join("\n").replace("\\\n", " ").replace(">&", ">").replace("&>", ">");
        let mut script = Self { commands: Vec::new(), has_structure: false };
        for list in text.replace("&&", "||").split_inclusive([';', '&', '\n']) {
            let in_background = list.ends_with('&');
            let list = list.trim_end_matches([';', '&']).trim();
            script.has_structure |= list.starts_with("if ") || list.starts_with("case ");
            script.has_structure |= in_background && (list.ends_with(')') || list == "}");
            for command in list.split("||") {
                let words = command.trim_start_matches(['(', '{', ' ', '\t']).split_whitespace();
                let words: Vec<_> = words.skip_while(|word| PREFIXES.contains(word)).collect();
                if !words.is_empty() {
                    script.commands.push(Command { text: words.join(" "), in_background });
                }
            }
        }
        script
    }

    pub(crate) fn starts_ray(&self) -> bool {
        self.commands.iter().any(Command::starts_ray)
    }

    /// Whether the first thing that it does, preparations aside, is to run a model server in the foreground.
    pub(crate) fn serves_before_ray(&self) -> bool {
        let first = self.commands.iter().find(|command| !command.is_preparation());
        first.is_some_and(|command| command.is_server() && !command.in_background)
    }

    /// Whether it runs a model server, and waits for it.
    pub(crate) fn ends_only_with_server(&self) -> bool {
        let waits = self.commands.iter().any(|command| command.text == "wait");
        self.commands.iter().any(|command| command.is_server() && (waits || !command.in_background))
    }

    pub(crate) fn blocks_before_server(&self) -> bool {
        let mut rest = self.commands.iter().skip_while(|command| command.in_background || !command.blocks_on_ray());
        !self.has_structure && rest.any(Command::is_server)
    }

    pub(crate) fn start_variable_without_eval(&self) -> Option<Expansion> {
        self.commands.iter().find_map(Command::expansion_of_start_variable)
    }

    pub(crate) fn uses_start_variable(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.text.contains(RAY_START_VARIABLE) && !command.text.starts_with("echo "))
    }

    /// Whether it has a shell parse the variable's value.
    pub(crate) fn parses_start_variable(&self) -> bool {
        self.commands.iter().any(Command::parses_start_variable)
    }
}

impl Command {
    fn is_preparation(&self) -> bool {
        self.text.split(' ').next().is_some_and(|program| PREPARATIONS.contains(&program))
    }

    fn is_server(&self) -> bool {
        !self.is_preparation() && SERVER_COMMANDS.iter().any(|server| self.text.contains(server))
    }

    fn starts_ray(&self) -> bool {
        let evaluates_variable = self.text.starts_with("eval ") && self.text.contains(RAY_START_VARIABLE);
        let names_command = self.text.contains("ray start") && !self.is_preparation();
        names_command || evaluates_variable || self.expansion_of_start_variable().is_some()
    }

    fn parses_start_variable(&self) -> bool {
        let Some((before, _)) = self.text.split_once(RAY_START_VARIABLE) else { return false };
        // The kubelet pastes $(VARIABLE) into the script.
        let is_pasted = before == "$(";
        // As in `bash -lc "$VARIABLE"`.
        let is_shell_argument =
            before.trim_end_matches(['"', '$', '{', '(']).ends_with("c ") && before.contains("sh -");
        self.text.starts_with("eval ") || is_pasted || is_shell_argument
    }

    fn blocks_on_ray(&self) -> bool {
        // The variable always has the flag, so a command that names both is removing it.
        let names_flag = self.text.contains("--block");
        self.starts_ray() && if self.text.contains(RAY_START_VARIABLE) { !names_flag } else { names_flag }
    }

    fn expansion_of_start_variable(&self) -> Option<Expansion> {
        let (expansion, rest) = match self.text.strip_prefix('"') {
            Some(rest) => (Expansion::Quoted, rest),
            None => (Expansion::Bare, self.text.as_str()),
        };
        let name = rest.strip_prefix('$')?.trim_start_matches('{');
        if name.starts_with(RAY_START_VARIABLE) { Some(expansion) } else { None }
    }
}
