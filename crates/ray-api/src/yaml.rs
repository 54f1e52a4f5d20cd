//! YAML in and out. serde_yaml is no longer maintained, so only this module uses it.

use serde_json::Value;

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
    let mut document: serde_yaml::Value =
        serde_yaml::from_str(text.trim_start_matches('\u{feff}')).map_err(Error::new)?;
    document.apply_merge().map_err(Error::new)?;
    serde_yaml::from_value(document).map_err(Error::new)
}

/// Writes one YAML document.
pub fn print(value: &Value) -> Result<String, Error> {
    serde_yaml::to_string(value).map_err(Error::new)
}
