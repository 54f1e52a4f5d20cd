//! From files, as people save them, to objects.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use ray_api::yaml::{self, Document};
use serde_json::Value;

use crate::arguments::Files;

/// Each file's name, and its text or why it cannot be read.
pub(super) fn read(files: &Files) -> impl Iterator<Item = (String, Result<String, String>)> {
    let mut pending: Vec<_> = files.paths.iter().rev().cloned().collect();
    std::iter::from_fn(move || {
        loop {
            let path = pending.pop()?;
            let name = path.display().to_string();
            if name == "-" {
                return Some(("standard input".into(), text(Ok(io::stdin()), files.max_size)));
            } else if !path.is_dir() {
                return Some((name, text(File::open(&path), files.max_size)));
            }
            let entries = match fs::read_dir(&path) {
                Ok(entries) => entries.flatten(),
                Err(error) => return Some((name, Err(unreadable(&error)))),
            };
            // A link to a folder is not followed, as it could lead in a circle.
            let is_wanted = |entry: &fs::DirEntry| match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                true => files.recursive,
                false => is_manifest(&entry.path()),
            };
            let mut inner: Vec<_> = entries.filter(is_wanted).map(|entry| entry.path()).collect();
            inner.sort();
            pending.extend(inner.into_iter().rev());
        }
    })
}

fn is_manifest(path: &Path) -> bool {
    let is_known = path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end == *known));
    // A kustomization needs no kind.
    is_known && !path.is_dir() && path.file_stem().is_some_and(|stem| stem != "kustomization")
}

fn unreadable(error: &io::Error) -> String {
    format!("cannot be read: {error}")
}

pub(super) fn text(source: io::Result<impl Read>, max_size: u32) -> Result<String, String> {
    let (mut bytes, limit) = (Vec::new(), u64::from(max_size) << 20);
    source.and_then(|source| source.take(limit + 1).read_to_end(&mut bytes)).map_err(|error| unreadable(&error))?;
    if bytes.len() as u64 > limit {
        return Err(format!("is over {max_size} MiB; split it, or raise --max-size"));
    }
    // Windows PowerShell's `>` writes UTF-16.
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect::<Vec<_>>()).ok()
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| "is not text; save it as UTF-8".into())
}

/// The documents of a YAML stream, or of JSON values one after another.
pub(super) fn split(text: &str) -> Vec<Result<Document, String>> {
    let text = text.trim_start_matches('\u{feff}');
    let json = serde_json::Deserializer::from_str(text).into_iter::<Value>().collect::<Result<Vec<_>, _>>();
    match json {
        Ok(documents) => documents.into_iter().map(|value| Ok(Document { value, repeated_key: None })).collect(),
        Err(_) => {
            let explain = |error| format!("is neither YAML nor JSON: {error}");
            yaml::parse_all_as_kubectl(text).into_iter().map(|document| document.map_err(explain)).collect()
        }
    }
}

/// An empty document holds no object, and a List holds several.
pub(super) fn objects(mut document: Value) -> Vec<Value> {
    if document.is_null() {
        return Vec::new();
    }
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items).into_iter().flat_map(objects).collect(),
        _ => vec![document],
    }
}
