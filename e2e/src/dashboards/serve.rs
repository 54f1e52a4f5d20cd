//! A stand-in for Ray Serve in a simulated head.
//!
//! An application with no `import_path` is rejected, and one whose path begins with `broken` fails to deploy.

use http::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::Dashboards;
use crate::Object;

pub(super) const HEALTH_PATH: &str = "/-/healthz";
const APPLICATIONS_PATH: &str = "/api/serve/applications/";

#[derive(Default)]
pub(super) struct Serve {
    /// Each that it has accepted.
    configs: Vec<Value>,
    is_loading: bool,
    /// Whether any config has run. The proxy takes requests from then on.
    has_run: bool,
    is_proxy_down: bool,
}

impl Serve {
    /// None for a path that is not Serve's.
    pub(super) fn answer(
        &mut self,
        method: &Method,
        path: &str,
        body: &str,
        is_loading: bool,
    ) -> Option<(StatusCode, String)> {
        self.is_loading &= is_loading;
        self.has_run |= self.configs.last().is_some_and(|config| self.status(&config["applications"][0]) == "RUNNING");
        match path {
            HEALTH_PATH if self.has_run && !self.is_proxy_down => Some((StatusCode::OK, "success".into())),
            HEALTH_PATH => Some((StatusCode::SERVICE_UNAVAILABLE, String::new())),
            APPLICATIONS_PATH if method == Method::GET => Some((StatusCode::OK, self.listing().to_string())),
            APPLICATIONS_PATH => {
                let config: Value = serde_json::from_str(body).unwrap();
                if config.items("/applications").iter().any(|application| application["import_path"].is_null()) {
                    let refusal =
                        "1 validation error for ServeDeploySchema\napplications.0.import_path\n  Field required";
                    return Some((StatusCode::BAD_REQUEST, refusal.into()));
                }
                self.is_loading = is_loading;
                self.configs.push(config);
                Some((StatusCode::OK, String::new()))
            }
            _ => None,
        }
    }

    fn status(&self, application: &Value) -> &'static str {
        if application.text("/import_path").starts_with("broken") {
            return "DEPLOY_FAILED";
        }
        if self.is_loading { "DEPLOYING" } else { "RUNNING" }
    }

    fn listing(&self) -> Value {
        let config = self.configs.last().unwrap_or(&Value::Null);
        let mut applications = Map::new();
        for application in config.items("/applications") {
            let status = self.status(application);
            let message = if status == "DEPLOY_FAILED" { "Traceback\nModuleNotFoundError: broken" } else { "" };
            let deployments = json!({"Model": {"status": "HEALTHY", "message": ""}});
            let details = json!({"status": status, "message": message, "deployments": deployments, "deployed_app_config": application});
            applications.insert(application["name"].as_str().unwrap_or("default").into(), details);
        }
        json!({"applications": applications, "target_capacity": config["target_capacity"]})
    }
}

impl Dashboards {
    /// The port of every head's proxy.
    pub fn serve_port(&self) -> u16 {
        self.serve_port
    }

    /// While this is set, a Serve config that a head is given stays DEPLOYING.
    pub fn set_loading(&self, is_loading: bool) {
        self.heads.lock().is_loading = is_loading;
    }

    /// Makes the proxy in a cluster's head fail its check, or pass it again.
    pub fn set_proxy_down(&self, cluster: &str, is_down: bool) {
        self.heads.lock().live.get_mut(cluster).expect("a running head").serve.is_proxy_down = is_down;
    }

    /// The Serve configs that a cluster's present head has accepted, in order.
    pub fn serve_configs(&self, cluster: &str) -> Vec<Value> {
        self.heads.lock().live.get(cluster).map(|head| head.serve.configs.clone()).unwrap_or_default()
    }
}
