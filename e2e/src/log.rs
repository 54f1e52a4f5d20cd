//! What a controller printed.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use serde_json::Value;

/// The standard output and error of a controller, across its restarts.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Appends the lines of `stream` until it ends.
    pub(crate) fn capture(&self, stream: impl Read + Send + 'static) -> JoinHandle<()> {
        let log = self.clone();
        thread::spawn(move || {
            for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                log.0.lock().push(String::from_utf8_lossy(&line).into_owned());
            }
        })
    }

    /// Every line so far.
    pub fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }

    /// The lines that are JSON, parsed.
    pub fn records(&self) -> Vec<Value> {
        self.0.lock().iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The errors, API warnings, panics and secrets, none of which a scenario may cause.
    pub fn complaints(&self) -> Vec<String> {
        self.lines().into_iter().filter(|line| is_complaint(line)).collect()
    }

    pub(crate) fn tail(&self, count: usize) -> String {
        let lines = self.0.lock();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}

fn is_complaint(line: &str) -> bool {
    match serde_json::from_str::<Value>(line) {
        Ok(record) => {
            // The harness puts this in the environment of every pod.
            record["level"] == "ERROR" || record["message"] == "API warning" || line.contains(crate::manifest::SECRET)
        }
        Err(_) => ["ERROR", "API warning", "panicked"].iter().any(|word| line.contains(word)),
    }
}

#[cfg(test)]
mod tests {
    use super::is_complaint;

    #[test]
    fn errors_api_warnings_and_panics_are_complaints_in_either_format() {
        for line in [
            r#"{"level":"ERROR","message":"pass failed"}"#,
            r#"{"level":"WARN","message":"API warning","warning":"unknown field"}"#,
            "2030-01-01T00:00:00Z ERROR pass failed",
            "2030-01-01T00:00:00Z  WARN API warning warning=x",
            "thread 'main' panicked at src/main.rs:1:1:",
        ] {
            assert!(is_complaint(line), "{line}");
        }
        assert!(!is_complaint(r#"{"level":"WARN","message":"a CRD is missing"}"#));
    }
}
