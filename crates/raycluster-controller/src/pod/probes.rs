//! Probes that check Ray itself, for containers that have none.

use ray_api::pod::{NODE_HEALTH_PATH, RAYLET_HEALTH_PATH};
use ray_api::version::RayVersion;
use ray_kit::SERVE_PORT;
use serde_json::{Value, json};

use super::params::AGENT_PORT;
use super::{DASHBOARD_PORT, Node};

/// An HTTP check from bash's own builtins, as images such as vLLM's have no wget: `answers PORT PATH SECONDS`.
const ANSWERS: &str = r#"answers() { exec 3<>"/dev/tcp/localhost/$1" || return; printf 'GET /%s HTTP/1.0\r\nHost: localhost\r\n\r\n' "$2" >&3; read -r -d '' -t "$3" reply <&3; [[ $reply == *success* ]]; }"#;

impl Node<'_> {
    pub(super) fn add_probes(&mut self) {
        if !self.of.controller.settings.inject_probes {
            return;
        }
        let port = |param, default: i32| {
            self.params.get(param).and_then(|port| port.parse::<u16>().ok()).map_or(default, i32::from)
        };
        let agent = port("dashboard-agent-listen-port", AGENT_PORT.into());
        let mut checks = vec![format!("answers {agent} {RAYLET_HEALTH_PATH} 2")];
        // The dashboard serves the GCS's check, so a head without one could never pass it.
        let dashboard_is_off = self.params.get("include-dashboard").is_some_and(|it| it.eq_ignore_ascii_case("false"));
        if self.is_head() && !dashboard_is_off {
            checks.push(format!("answers {} api/gcs_healthz 10", port("dashboard-port", DASHBOARD_PORT)));
        }
        let exec = |checks: &[String]| json!({"exec": {"command": ["bash", "-c", format!("{ANSWERS}; {}", checks.join(" && "))]}});
        // From this version one route covers all of a node's checks.
        let handler = if self.of.cluster.spec.ray_at_least(RayVersion(2, 53, 0)) {
            json!({"httpGet": {"path": NODE_HEALTH_PATH, "port": agent}})
        } else {
            exec(&checks)
        };
        let timeout = if self.is_head() { 5 } else { 2 };
        let readiness = if !self.is_head() && self.of.origin() == "RayService" {
            let serve =
                self.ray.ports.iter().find(|port| port.name == "serve").map_or(SERVE_PORT, |port| port.container_port);
            checks.push(format!("answers {serve} -/healthz 10"));
            probe(exec(&checks), 10, timeout, 1)
        } else {
            probe(handler.clone(), 10, timeout, 10)
        };
        self.ray.readiness_probe.get_or_insert(readiness);
        self.ray.liveness_probe.get_or_insert(probe(handler, 30, timeout, 120));
    }
}

fn probe(mut handler: Value, delay: i32, timeout: i32, failures: i32) -> Value {
    for (field, value) in [
        ("initialDelaySeconds", delay),
        ("timeoutSeconds", timeout),
        ("periodSeconds", 5),
        ("successThreshold", 1),
        ("failureThreshold", failures),
    ] {
        handler[field] = value.into();
    }
    handler
}
