//! How a value in `rayStartParams` is written into the command `ray start`.
//!
//! Values are left as they are, since users rely on the shell expanding `$VARIABLE` in them. The exception is plain
//! JSON, which the shell would split at its spaces and rob of its quotes.

use std::borrow::Cow;

use serde_json::Value;

use crate::pod::Container;
use crate::script::{Expansion, Script};

/// What reads the command before Ray does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// A shell parses it, and so removes quotes.
    Shell,
    /// The user's script runs `$KUBERAY_GEN_RAY_START_CMD` with no `eval`. That splits it at spaces, and keeps quotes.
    WordSplitting,
    /// Either may be the case, as with a script that is a file in the image.
    Unknown,
}

impl Reader {
    /// The reader in a Ray container as the user wrote it. Unless it `keeps_command`, `ray start` is appended to it.
    pub fn of(ray: &Container, keeps_command: bool) -> Self {
        let script = Script::of(ray);
        if matches!(script.start_variable_without_eval(), Some(Expansion::Bare)) {
            return Self::WordSplitting;
        }
        let runs_only_ours = !keeps_command && !script.uses_start_variable();
        if runs_only_ours || script.parses_start_variable() { Self::Shell } else { Self::Unknown }
    }
}

/// The value as it must stand in the command. JSON's own escapes hide what the reader or the kubelet would act on.
pub fn spell(value: &str, reader: Reader) -> Cow<'_, str> {
    let Some(json) = plain_json(value) else { return value.into() };
    match reader {
        // Word splitting leaves this whole, and quotes would break it.
        Reader::WordSplitting | Reader::Unknown if is_one_word(value) => value.into(),
        Reader::WordSplitting => json.to_string().replace(' ', r"\u0020").replace('$', r"\u0024").into(),
        Reader::Shell | Reader::Unknown => quote(value.trim()).into(),
    }
}

/// JSON text as one word, which a shell gives back with the same meaning.
pub fn quote(json: &str) -> String {
    format!("'{}'", json.replace('\'', r"\u0027").replace('$', r"\u0024"))
}

/// The JSON object or array that the value is, unless it is written for a shell.
pub fn plain_json(value: &str) -> Option<Value> {
    let json: Value = serde_json::from_str(value).ok()?;
    let is_written_for_shell = is_one_word(value) && strings_bring_own_quotes(&json);
    if (json.is_object() || json.is_array()) && !is_written_for_shell { Some(json) } else { None }
}

fn is_one_word(value: &str) -> bool {
    !value.trim_end_matches([' ', '\t']).contains([' ', '\t', '\n', '\r'])
}

/// Whether it may still be JSON once a shell has removed its quotes, as `{}`, `{"\"NPU\"":1}` and `{"$QUOTED":1}` are.
fn strings_bring_own_quotes(json: &Value) -> bool {
    let brings_quotes = |text: &str| text.starts_with(['"', '$']);
    match json {
        Value::String(text) => brings_quotes(text),
        Value::Array(items) => items.iter().all(strings_bring_own_quotes),
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| brings_quotes(key) && strings_bring_own_quotes(value))
        }
        _ => true,
    }
}
