//! YAML in and out. serde_yaml is no longer maintained, so only this module uses it.

use serde::Deserialize;
use serde_json::Value;
use serde_yaml::Value as Yaml;

/// YAML that cannot be read, or a value that cannot be written as YAML.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: serde_yaml::Error) -> Self {
        Self(cause.to_string())
    }
}

/// Reads one YAML or JSON document, with merge keys resolved and a byte order mark ignored.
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
