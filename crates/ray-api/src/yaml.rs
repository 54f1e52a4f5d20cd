//! YAML in and out. Only this module uses a YAML library, so that one can be replaced here.
//!
//! Kubernetes' tools read YAML 1.1, in which `yes` is a boolean and `0644` is octal. The functions that name kubectl do
//! the same, with serde-saphyr. The others use serde_yaml, which reads both as strings.

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};
use serde_yaml::Value as Yaml;

/// YAML that cannot be read, or a value that cannot be written as YAML.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// One document of a stream, as kubectl reads it.
#[derive(Debug)]
pub struct Document {
    /// What it holds. A key that is repeated has its last value.
    pub value: Value,
    /// Names the first key that is repeated, and its line.
    pub repeated_key: Option<String>,
}

/// Reads one document of YAML 1.1 or JSON, as kubectl does. A key that is repeated has its last value.
pub fn parse_as_kubectl(text: &str) -> Result<Value, Error> {
    serde_saphyr::from_str_with_options(text, kubectl_options(DuplicateKeyPolicy::LastWins))
        .map_err(|error| Error(describe(&error)))
}

/// Reads the documents of a stream in the same way, up to and including the first that cannot be read. Empty ones are
/// left out.
pub fn parse_all_as_kubectl(text: &str) -> Vec<Result<Document, Error>> {
    // The library either refuses a repeated key or says nothing, so finding one takes a second reading.
    let (mut lenient, mut strict) = (text.as_bytes(), text.as_bytes());
    let lenient = serde_saphyr::read_with_options(&mut lenient, kubectl_options(DuplicateKeyPolicy::LastWins));
    let mut strict =
        serde_saphyr::read_with_options::<_, Value>(&mut strict, kubectl_options(DuplicateKeyPolicy::Error));
    let mut documents = Vec::new();
    for document in lenient {
        let repeated_key = strict.next().and_then(Result::err).map(|error| describe(&error));
        documents.push(document.map(|value| Document { value, repeated_key }).map_err(|error| Error(describe(&error))));
        if documents.last().is_some_and(Result::is_err) {
            break;
        }
    }
    documents
}

/// Writes one document, with quotes around each string that kubectl would take for something else.
pub fn print_for_kubectl(value: &Value) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(Error::new)
}

fn kubectl_options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: duplicate_keys,
        emit_comments: false,
        with_snippet: false,
        // The caller limits the text's size. The limits on nesting and on what aliases expand to remain.
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_depth: 128,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// The library's default wording is for programmers, and names its own options.
fn describe(error: &serde_saphyr::Error) -> String {
    error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
}

/// Reads one document of YAML 1.2 or JSON, with merge keys resolved and a byte order mark ignored.
pub fn parse(text: &str) -> Result<Value, Error> {
    to_json(serde_yaml::from_str(text.trim_start_matches('\u{feff}')).map_err(Error::new)?)
}

/// Reads the documents of a stream in the same way, up to and including the first that cannot be read.
pub fn parse_all(text: &str) -> Vec<Result<Value, Error>> {
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text.trim_start_matches('\u{feff}')) {
        documents.push(Yaml::deserialize(document).map_err(Error::new).and_then(to_json));
        // After a syntax error the stream repeats it for ever.
        if documents.last().is_some_and(Result::is_err) {
            break;
        }
    }
    documents
}

fn to_json(mut document: Yaml) -> Result<Value, Error> {
    merge(&mut document)?;
    serde_json::to_value(document).map_err(|error| Error(error.to_string()))
}

/// From the inside out, as the library's own merging misses a merge key within what it has merged.
fn merge(value: &mut Yaml) -> Result<(), Error> {
    let mapping = match value {
        Yaml::Sequence(items) => return items.iter_mut().try_for_each(merge),
        Yaml::Mapping(mapping) => mapping,
        _ => return Ok(()),
    };
    mapping.values_mut().try_for_each(merge)?;
    let sources = match mapping.remove("<<") {
        Some(Yaml::Sequence(sources)) => sources,
        source => source.into_iter().collect(),
    };
    for source in sources {
        let Yaml::Mapping(source) = source else { return Err(Error("<< needs a mapping, or a list of them".into())) };
        source.into_iter().for_each(|(key, value)| _ = mapping.entry(key).or_insert(value));
    }
    Ok(())
}

/// Writes one YAML document.
pub fn print(value: &Value) -> Result<String, Error> {
    serde_yaml::to_string(value).map_err(Error::new)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kubectl_reads_yaml_1_1() {
        for (text, value) in [
            ("[yes, Off, n, 'yes']", json!([true, false, false, "yes"])),
            ("[0644, 0o17, 0x1F, 1_800, '010']", json!([420, 15, 31, 1800, "010"])),
            ("[12:30, 2026-01-02, 1.2.3, ~]", json!(["12:30", "2026-01-02", "1.2.3", null])),
            ("{a: 1, a: 2, 80: b}", json!({"a": 2, "80": "b"})),
            ("[&a {b: 1}, &c {<<: *a, d: 2}, {<<: *c, b: 3}]", json!([{"b": 1}, {"b": 1, "d": 2}, {"b": 3, "d": 2}])),
            ("\u{feff}a: b", json!({"a": "b"})),
            ("# nothing", json!(null)),
        ] {
            assert_eq!(parse_as_kubectl(text).unwrap(), value, "{text}");
        }
        assert_eq!(parse("[yes, 0644]").unwrap(), json!(["yes", "0644"]));
    }

    #[test]
    fn a_repeated_key_is_noted_on_its_own_document() {
        let documents =
            parse_all_as_kubectl("a: 1\na: 2\n---\n---\nb: 1\n---\nc: {d: 1, d: 2}\n---\ne: [\n---\nf: 1\n");
        let repeats: Vec<_> = documents.iter().map(|it| it.as_ref().ok().map(|it| it.repeated_key.is_some())).collect();
        assert_eq!(repeats, [Some(true), Some(false), Some(true), None]);
    }
}
