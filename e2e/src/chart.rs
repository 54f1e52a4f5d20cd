//! The Helm chart, and charts that a test makes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::checkout;

/// The objects of a release called `rayfleet`, or Helm's complaint.
pub fn render(namespace: &str, values: &Value) -> Result<Vec<Value>, String> {
    let text = helm(Path::new("/dev/null"), &["template", "rayfleet", "--namespace", namespace], Some(values))?;
    Ok(objects(&text))
}

/// The objects in a stream of YAML documents.
pub fn objects(text: &str) -> Vec<Value> {
    let documents = serde_yaml::Deserializer::from_str(text).map(|document| Value::deserialize(document).unwrap());
    documents.filter(Value::is_object).collect()
}

/// A chart in a temporary folder, which goes when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    /// A chart of one object.
    pub fn of(object: &Value) -> Self {
        let chart = Self(checkout::scratch_path());
        fs::create_dir_all(chart.0.join("templates")).unwrap();
        fs::write(chart.0.join("Chart.yaml"), "{apiVersion: v2, name: scratch, version: 1.0.0}").unwrap();
        fs::write(chart.0.join("templates/object.yaml"), serde_yaml::to_string(object).unwrap()).unwrap();
        chart
    }

    /// A copy of our chart, far from the rest of the checkout. It panics at a symbolic link, which Flux would drop.
    pub fn ours() -> Self {
        let chart = Self(checkout::scratch_path());
        copy(&checkout::path("deploy/chart"), &chart.0);
        chart
    }

    /// Its folder.
    pub fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(!from.is_symlink(), "{} is a symbolic link", from.display());
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let name = entry.unwrap().file_name();
        copy(&from.join(&name), &to.join(&name));
    }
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
