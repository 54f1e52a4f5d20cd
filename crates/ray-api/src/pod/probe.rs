//! Telling a probe that checks only Ray from one that may wait for more, such as a model.

use serde_json::Value;

use super::Container;

/// The route of Ray's dashboard agent that checks all of a node, from Ray 2.53.
pub const NODE_HEALTH_PATH: &str = "/api/healthz";
/// The route of Ray's dashboard agent that checks the raylet.
pub const RAYLET_HEALTH_PATH: &str = "api/local_raylet_healthz";
/// The route of Ray's dashboard that checks the GCS.
const GCS_HEALTH_PATH: &str = "api/gcs_healthz";
/// The default ports of Ray's GCS, dashboard and dashboard agent.
const RAY_PORTS: [i64; 3] = [6379, 8265, 52365];
/// The programs with which a script fetches a URL.
const HTTP_CLIENTS: [&str; 2] = ["wget ", "curl "];

impl Container {
    /// The probes that keep it unready until they pass.
    pub fn gating_probes(&self) -> impl Iterator<Item = &Value> {
        self.startup_probe.iter().chain(&self.readiness_probe)
    }

    /// Whether one of those probes checks something other than Ray.
    pub fn probes_more_than_ray(&self) -> bool {
        self.gating_probes().any(|probe| !self.checks_only_ray(probe))
    }

    fn checks_only_ray(&self, probe: &Value) -> bool {
        if let Some(words) = probe["exec"]["command"].as_array() {
            let words: Vec<_> = words.iter().filter_map(Value::as_str).collect();
            return script_checks_only_ray(&words.join(" "));
        }
        let port = if probe["httpGet"].is_object() { &probe["httpGet"]["port"] } else { &probe["tcpSocket"]["port"] };
        let named = self.ports.iter().find(|declared| *port == declared.name.as_str());
        let number = named.map(|declared| i64::from(declared.container_port)).or(port.as_i64());
        number.is_some_and(|number| RAY_PORTS.contains(&number)) || probe["httpGet"]["path"] == NODE_HEALTH_PATH
    }
}

/// Whether a probe's script checks Ray, and fetches nothing but Ray's own health routes.
pub(super) fn script_checks_only_ray(script: &str) -> bool {
    let count = |needles: &[&str]| needles.iter().map(|needle| script.matches(needle).count()).sum::<usize>();
    let ray_routes = count(&[NODE_HEALTH_PATH, RAYLET_HEALTH_PATH, GCS_HEALTH_PATH]);
    (ray_routes > 0 || script.contains("ray health-check")) && count(&HTTP_CLIENTS) <= ray_routes
}
