//! Gives each controller under test the rights that the chart ships for it, and no others.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kind::{Kind, NAMESPACE, SERVICE_ACCOUNT};
use crate::{Api, Daemon, Object, chart, checkout, manifest};

/// The release's namespace for a controller that watches them all.
const SYSTEM: &str = "rayfleet-system";

/// Applies the chart's RBAC for this value of `--watch-namespace`, and these other values of the chart. Gives a token.
pub(crate) fn grant(api: &Api, daemon: Daemon, namespaces: &str, values: &Value) -> String {
    let watched: Vec<_> = namespaces.split(',').filter(|name| !name.is_empty()).collect();
    let home = watched.first().copied().unwrap_or(SYSTEM);
    if watched.is_empty() {
        api.apply(&manifest::object(NAMESPACE, SYSTEM, json!({})));
    }
    let template = rendered(!watched.is_empty(), values);
    for namespace in if watched.is_empty() { vec![""] } else { watched } {
        let objects: Vec<Value> =
            serde_json::from_str(&template.replace("the-home", home).replace("the-watched", namespace)).unwrap();
        for object in objects.iter().filter(|object| object.label("app.kubernetes.io/name") == Some(daemon.binary())) {
            api.within(object.text("/metadata/namespace")).apply(object);
        }
    }
    api.within(home).token(&format!("rayfleet-{daemon}"))
}

fn rendered(namespaced: bool, values: &Value) -> String {
    static RENDERED: LazyLock<Mutex<HashMap<(bool, String), String>>> = LazyLock::new(Mutex::default);
    let render = || {
        let watched = Vec::from_iter(namespaced.then_some("the-watched"));
        let crds = json!({"fleet": false, "rayCluster": false, "rayJob": false, "rayService": false});
        let values = values.with("/watchNamespaces", watched).with("/crds", crds);
        let mut objects = chart::render("the-home", &values).unwrap();
        objects.retain(|object| Kind::of(object) == SERVICE_ACCOUNT || object.text("/apiVersion").starts_with("rbac."));
        json!(objects).to_string()
    };
    RENDERED.lock().entry((namespaced, values.to_string())).or_insert_with(render).clone()
}

/// Writes a kubeconfig beside `admin`, with this token and optionally another server.
pub(crate) fn kubeconfig(admin: &std::path::Path, token: &str, server: Option<&str>) -> PathBuf {
    let mut config = checkout::read_yaml(admin).with("/users/0/user", json!({"token": token}));
    if let Some(server) = server {
        config = config.with("/clusters/0/cluster", json!({"server": server}));
    }
    let path = admin.with_file_name(checkout::scratch_path().file_name().unwrap());
    fs::write(&path, config.to_string()).unwrap();
    path
}
