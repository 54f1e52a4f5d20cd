//! How a container stopped.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// As much as the kubelet takes from a log under `FallbackToLogsOnError`.
const MAX_MESSAGE_BYTES: usize = 2048;
/// Conditions and events are short, and cut a long message at its end.
const MAX_SUMMARY_BYTES: usize = 240;

/// How a container stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Exit {
    /// The container's name.
    pub container: String,
    /// Its exit code.
    pub exit_code: i32,
    /// The kubelet's reason, such as Error or OOMKilled.
    pub reason: String,
    /// The last 2 KiB of its termination message.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When it stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

impl Exit {
    /// How to learn more, if it has left no message.
    pub fn advice(&self) -> Option<&'static str> {
        if !self.message.is_empty() {
            None
        } else if self.exit_code == 0 {
            Some("it left no termination message, and FallbackToLogsOnError keeps none after code 0")
        } else {
            Some("it left no termination message: set terminationMessagePolicy to FallbackToLogsOnError")
        }
    }

    /// One line, with the last lines of the message.
    pub(super) fn summary(&self) -> String {
        let how = format!("exited with code {}", self.exit_code);
        if self.message.is_empty() { how } else { format!("{how}: {}", last_lines(&self.message)) }
    }
}

/// The part of a termination message that is kept. The error is at its end. Ray colours its log even in a pod.
pub(super) fn message_end(message: &str) -> String {
    let message = anstream::adapter::strip_str(message).to_string();
    let message = message.trim_end();
    message[message.ceil_char_boundary(message.len().saturating_sub(MAX_MESSAGE_BYTES))..].into()
}

fn last_lines(message: &str) -> String {
    if message.len() <= MAX_SUMMARY_BYTES {
        return message.into();
    }
    let mut line_starts = message.match_indices('\n').map(|(position, _)| position + 1);
    let last_line = line_starts.clone().next_back();
    match line_starts.find(|start| message.len() - start <= MAX_SUMMARY_BYTES).or(last_line) {
        Some(start) => format!("... {}", &message[start..]),
        None => message.into(),
    }
}
