//! What the controllers asked of the API server, by its own audit log.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::barrier::is_probe;
use crate::kind::{CHAIN, Kind};
use crate::{Daemon, Object};

/// The finished requests in one namespace, up to when it was read.
pub struct Audit(Vec<Value>);

/// How requests of one sort ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Answered with success.
    pub succeeded: usize,
    /// Turned down, with no effect.
    pub refused: usize,
    /// Broken off, as by the client's death. These may have taken effect.
    pub unsettled: usize,
}

impl Audit {
    pub(crate) fn read(file: &Path, namespace: &str) -> Self {
        let log = fs::read(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let log = String::from_utf8_lossy(&log);
        // The log is shared and long, so skip other namespaces unparsed. Its last line may be half written.
        let marker = format!(r#""namespace":"{namespace}""#);
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(&marker));
        let entries = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        let finished = entries.filter(|entry| matches!(entry.text("/stage"), "ResponseComplete" | "Panic"));
        Self(finished.filter(|entry| !is_probe(entry.text("/objectRef/name"))).collect())
    }

    /// Every audit entry of one controller.
    pub fn requests(&self, by: Daemon) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |entry| entry.text("/userAgent").split('/').next() == Some(by.binary()))
    }

    /// One controller's creates of a kind.
    pub fn creates(&self, by: Daemon, kind: Kind) -> Tally {
        self.tally(by, &["create"], kind)
    }

    /// One controller's deletes of a kind.
    pub fn deletes(&self, by: Daemon, kind: Kind) -> Tally {
        self.tally(by, &["delete", "deletecollection"], kind)
    }

    /// Every attempt of one controller to change a fleet or anything under one, as "verb resource name".
    pub fn writes(&self, by: Daemon) -> Vec<String> {
        let writes = self.requests(by).filter(|entry| {
            !matches!(entry.text("/verb"), "get" | "list" | "watch")
                && CHAIN.iter().any(|kind| entry["objectRef"]["resource"] == kind.plural)
        });
        writes
            .map(|entry| ["/verb", "/objectRef/resource", "/objectRef/name"].map(|at| entry.text(at)).join(" "))
            .collect()
    }

    fn tally(&self, by: Daemon, verbs: &[&str], kind: Kind) -> Tally {
        let mut tally = Tally::default();
        for entry in self.requests(by) {
            if verbs.contains(&entry.text("/verb")) && entry["objectRef"]["resource"] == kind.plural {
                match entry["responseStatus"]["code"].as_u64() {
                    Some(200..300) => tally.succeeded += 1,
                    Some(400..499) => tally.refused += 1,
                    _ => tally.unsettled += 1,
                }
            }
        }
        tally
    }
}
