//! The calls to Ray Serve, and what its answers mean.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use http::Method;
use ray_api::service::{ApplicationStatus, DeploymentStatus};
use reconcile_kit::{Call, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::dashboard::{Dashboard, describe, json, last_words};

const APPLICATIONS_PATH: &str = "/api/serve/applications/";
/// The first one starts Serve.
const PUT_SECONDS: u32 = 60;
const PROXY_CHECK_SECONDS: u32 = 2;
/// The name of an application that is given none.
const DEFAULT_NAME: &str = "default";
/// Of a longer message only the end is kept, which is where a traceback has its cause.
const MAX_MESSAGE_BYTES: usize = 8192;

impl Dashboard {
    /// Read its answer with [`listing`].
    pub fn get_applications(&self) -> Call {
        self.call(Method::GET, format!("{APPLICATIONS_PATH}?api_type=declarative"), String::new())
    }

    /// Read its answer with [`rejection`]. Applications that `config` leaves out are deleted.
    pub fn put_applications(&self, config: &Value) -> Call {
        Call { timeout_seconds: PUT_SECONDS, ..self.call(Method::PUT, APPLICATIONS_PATH.into(), config.to_string()) }
    }
}

/// Asks Serve's proxy in a pod whether it takes requests. Only the status 200 says that it does.
pub fn check_proxy(pod: Arc<str>, address: SocketAddr) -> Call {
    let (path, body) = ("/-/healthz".into(), String::new());
    Call { pod, address, method: Method::GET, path, body, token: None, timeout_seconds: PROXY_CHECK_SECONDS }
}

/// The applications on a cluster.
#[derive(Debug, Deserialize)]
pub struct Listing {
    applications: BTreeMap<String, Application>,
    target_capacity: Option<f64>,
}

#[derive(Debug, Deserialize)]
struct Application {
    #[serde(default)]
    status: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    deployments: BTreeMap<String, DeploymentStatus>,
    /// None while it is deleted, or if it did not come from a config.
    deployed_app_config: Option<Value>,
}

/// How the config that Ray shows relates to another. Ray shows a config as it has understood it, so an unknown field is
/// missing and `logging_config` may have been added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// They are equal.
    Same,
    /// Ray may have made one of the other.
    Unknown,
    /// It has not.
    Different,
}

/// Reads the answer to [`Dashboard::get_applications`].
pub fn listing(response: &Response) -> Result<Listing, String> {
    json(response)
}

/// Why Ray will never take a config, or None if it has. An error means that neither is known.
pub fn rejection(response: &Response) -> Result<Option<String>, String> {
    match response.status {
        200..300 => Ok(None),
        // A failed validation is several lines, each of which matters. Anything else is a traceback.
        400 if response.body.contains("validation error") => Ok(Some(one_line(&response.body))),
        400 => Ok(Some(last_words(&response.body))),
        _ => Err(describe(response)),
    }
}

/// Without the values that pydantic quotes, which may be secrets.
fn one_line(validation_error: &str) -> String {
    let lines = validation_error.lines().map(str::trim).filter(|line| !line.starts_with("For further information"));
    let lines: Vec<_> = lines.map(|line| line.split(" [type=").next().unwrap_or(line)).collect();
    lines.join(": ")
}

impl Listing {
    /// Each application's status, by name.
    pub fn statuses(&self) -> BTreeMap<String, ApplicationStatus> {
        let mut statuses = BTreeMap::new();
        for (name, application) in &self.applications {
            let mut deployments = application.deployments.clone();
            deployments.values_mut().for_each(|deployment| deployment.message = end_of(&deployment.message));
            let status = ApplicationStatus {
                status: application.status.clone(),
                message: end_of(&application.message),
                serve_deployment_statuses: deployments,
            };
            statuses.insert(name_or_default(name).into(), status);
        }
        statuses
    }

    /// Fails unless there is an application, and all are running.
    pub fn check_running(&self) -> Result<(), String> {
        if self.applications.is_empty() {
            return Err("Ray lists no application".into());
        }
        match self.statuses().iter().find(|(_, application)| application.status != "RUNNING") {
            Some((name, application)) => Err(describe_application(name, application)),
            None => Ok(()),
        }
    }

    /// A config that gives these same applications. None if there are none.
    pub fn config(&self) -> Option<Value> {
        let applications: Vec<_> = self.deployed().map(|(_, config)| config).collect();
        if applications.is_empty() {
            return None;
        }
        Some(json!({"applications": applications, "target_capacity": self.target_capacity}))
    }

    /// Compares the applications and the capacity with those of `config`.
    pub fn likeness(&self, config: &Value) -> Likeness {
        let wanted = config["applications"].as_array().map_or(&[][..], Vec::as_slice);
        if wanted.len() != self.deployed().count() {
            return Likeness::Different;
        }
        let mut likeness = match (&config["target_capacity"], self.target_capacity) {
            (Value::Null, None) => Likeness::Same,
            (Value::Null, Some(_)) | (_, None) => Likeness::Different,
            (wanted, Some(shown)) => compare(wanted, &shown.into()),
        };
        for application in wanted {
            let name = application["name"].as_str().unwrap_or(DEFAULT_NAME);
            let shown = self.deployed().find(|(other, _)| name_or_default(other) == name_or_default(name));
            likeness = likeness.max(shown.map_or(Likeness::Different, |(_, shown)| compare(application, shown)));
        }
        likeness
    }

    fn deployed(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.applications.iter().filter_map(|(name, it)| Some((name, it.deployed_app_config.as_ref()?)))
    }
}

fn compare(wanted: &Value, shown: &Value) -> Likeness {
    let judge = |is_equal| if is_equal { Likeness::Same } else { Likeness::Different };
    match (wanted, shown) {
        (Value::Object(wanted), Value::Object(shown)) => {
            let mut likeness = if wanted.len() == shown.len() { Likeness::Same } else { Likeness::Unknown };
            for (key, wanted) in wanted {
                let of_field = shown.get(key).map_or(Likeness::Unknown, |shown| compare(wanted, shown));
                // Ray respells a log level.
                likeness =
                    likeness.max(if key == "logging_config" { of_field.min(Likeness::Unknown) } else { of_field });
            }
            likeness
        }
        (Value::Array(wanted), Value::Array(shown)) => {
            let items = wanted.iter().zip(shown).map(|(wanted, shown)| compare(wanted, shown));
            items.fold(judge(wanted.len() == shown.len()), Likeness::max)
        }
        (Value::Number(wanted), Value::Number(shown)) => judge(wanted.as_f64() == shown.as_f64()),
        (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => judge(wanted == shown),
        (Value::Null, Value::Null) => Likeness::Same,
        // Ray converts between types.
        _ => Likeness::Unknown,
    }
}

/// An application's status, with the last words of what Ray says about it.
pub fn describe_application(name: &str, application: &ApplicationStatus) -> String {
    let mut text = format!("application {name} is {}", application.status);
    let mut deployments = application.serve_deployment_statuses.iter();
    if let Some((name, deployment)) = deployments.find(|(_, it)| it.status != "HEALTHY" && !it.message.is_empty()) {
        text += &format!(": deployment {name}: {}", last_words(&deployment.message));
    } else if !application.message.is_empty() {
        text += &format!(": {}", last_words(&application.message));
    }
    text
}

fn name_or_default(name: &str) -> &str {
    if name.is_empty() { DEFAULT_NAME } else { name }
}

fn end_of(message: &str) -> String {
    message[message.ceil_char_boundary(message.len().saturating_sub(MAX_MESSAGE_BYTES))..].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, body: impl ToString) -> Response {
        Response { status, body: body.to_string().into() }
    }

    #[test]
    fn only_a_value_that_ray_shows_otherwise_makes_a_config_different() {
        let shown = json!({"import_path": "a:b", "args": {"n": 1.0}, "logging_config": {"log_level": "INFO"}});
        let applications = json!({"default": {"deployed_app_config": shown}, "going": {"status": "DELETING"}});
        let listing = listing(&response(200, json!({"applications": applications, "target_capacity": null}))).unwrap();
        for (edit, expected) in [
            (json!({"args": {"n": 1}}), Likeness::Same),
            (json!({"args": {"n": "1"}}), Likeness::Unknown),
            (json!({"misspelt": 1}), Likeness::Unknown),
            (json!({"logging_config": null}), Likeness::Unknown),
            (json!({"logging_config": {"log_level": "info"}}), Likeness::Unknown),
            (json!({"args": {"n": 2}}), Likeness::Different),
            (json!({"import_path": "a:c", "misspelt": 1}), Likeness::Different),
            (json!({"name": "other"}), Likeness::Different),
        ] {
            let application = reconcile_kit::testing::merged(shown.clone(), edit.clone());
            assert_eq!(listing.likeness(&json!({"applications": [application]})), expected, "{edit}");
        }
        assert_eq!(listing.likeness(&listing.config().unwrap()), Likeness::Same);
        assert_eq!(listing.likeness(&json!({"applications": [shown], "target_capacity": 0})), Likeness::Different);
    }

    #[test]
    fn what_is_not_a_listing_is_an_error_and_never_an_empty_one() {
        for (status, body) in [(200, "{}"), (200, "<html>"), (503, r#"{"applications": {}}"#), (307, "")] {
            assert!(listing(&response(status, body)).is_err(), "{status} {body}");
        }
    }

    #[test]
    fn a_rejection_names_the_field_and_not_its_value() {
        let body = "1 validation error for ServeDeploySchema\napplications.0.import_path\n  Field required \
                    [type=missing, input_value={'token': 'secret'}, input_type=dict]\n    For further information visit x";
        let expected = "1 validation error for ServeDeploySchema: applications.0.import_path: Field required";
        assert_eq!(rejection(&response(400, body)), Ok(Some(expected.into())));
        assert!(rejection(&response(503, "")).is_err());
    }
}
