//! The contender's requests, from the API server's audit log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

use super::report::Figures;
use crate::Object;

/// A position in the log.
pub(super) struct Mark {
    file: PathBuf,
    offset: u64,
}

impl Mark {
    pub(super) fn at_end(file: PathBuf) -> Self {
        Self { offset: fs::metadata(&file).unwrap().len(), file }
    }

    pub(super) fn is_at_end(&self) -> bool {
        fs::metadata(&self.file).unwrap().len() == self.offset
    }

    /// What `user` has asked for since, refusals included, outside the namespace `aside`: `writes`, `events`, `reads`, each
    /// `verb/…`, and each `request/…` by verb, resource and status. A watch is logged only when it ends, and is left out.
    pub(super) fn count(&self, user: &str, aside: &str) -> Figures {
        let mut file = File::open(&self.file).unwrap();
        file.seek(SeekFrom::Start(self.offset)).unwrap();
        let mut figures = BTreeMap::from([("writes".into(), 0.0), ("reads".into(), 0.0), ("events".into(), 0.0)]);
        let lines = BufReader::new(file).lines().map(Result::unwrap);
        // The last line may be half written.
        for entry in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
            let verb = entry.text("/verb");
            if entry.text("/user/username") != user || entry.text("/objectRef/namespace") == aside || verb == "watch" {
                continue;
            }
            let resource = [entry.text("/objectRef/resource"), entry.text("/objectRef/subresource")].join("/");
            let request =
                format!("request/{verb} {} {}", resource.trim_end_matches('/'), entry["responseStatus"]["code"]);
            let sort = if matches!(verb, "get" | "list") { "reads" } else { "writes" };
            let event = (entry.text("/objectRef/resource") == "events").then(|| "events".into());
            for key in [sort.into(), format!("verb/{verb}"), request].into_iter().chain(event) {
                *figures.entry(key).or_default() += 1.0;
            }
        }
        figures
    }
}
