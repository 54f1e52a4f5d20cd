//! Standard output, as text or JSON.

use std::io::{IsTerminal, Write};

use serde::Serialize;

use crate::arguments::Format;

pub(crate) struct Output {
    pub(crate) json: bool,
    colour: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

impl Output {
    pub(crate) fn new(format: Option<Format>) -> Self {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { json: format.is_some(), colour: std::io::stdout().is_terminal() && !is_set("NO_COLOR") && !is_dumb }
    }

    /// A closed pipe, as from `head`, is no error.
    pub(crate) fn line(&self, text: &str) {
        let _ = writeln!(std::io::stdout(), "{text}");
    }

    /// The object as it now is, or else a line that says what was done to it.
    pub(crate) fn edited(&self, mut object: serde_json::Value, outcome: &str) {
        if !self.json {
            return self.line(outcome);
        }
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
        self.document(&object);
    }

    pub(crate) fn document(&self, value: &impl Serialize) {
        self.line(&serde_json::to_string_pretty(value).unwrap_or_default());
    }

    pub(crate) fn paint(&self, colour: Colour, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}

/// A container's last words can hold line breaks, and escapes that a terminal would obey.
pub(crate) fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
