//! The Helm chart.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::checkout;

/// The objects of a release called `rayfleet`, or Helm's complaint.
pub fn render(namespace: &str, values: &Value) -> Result<Vec<Value>, String> {
    let text = helm(Path::new("/dev/null"), &["template", "rayfleet", "--namespace", namespace], Some(values))?;
    let documents = serde_yaml::Deserializer::from_str(&text).map(|document| Value::deserialize(document).unwrap());
    Ok(documents.filter(Value::is_object).collect())
}

/// Runs Helm against one cluster. With `values`, the chart and those follow the arguments.
pub fn helm(kubeconfig: &Path, args: &[&str], values: Option<&Value>) -> Result<String, String> {
    let home = checkout::scratch_path();
    fs::create_dir(&home).unwrap();
    let mut command = Command::new(checkout::tool("helm"));
    command.env_clear().env("HOME", &home).env("KUBECONFIG", kubeconfig).args(args);
    if let Some(values) = values {
        fs::write(home.join("values.json"), values.to_string()).unwrap();
        command.arg(checkout::path("deploy/chart")).arg("--values").arg(home.join("values.json"));
    }
    let output = command.output().expect("helm is missing: run hack/tools");
    fs::remove_dir_all(home).unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
