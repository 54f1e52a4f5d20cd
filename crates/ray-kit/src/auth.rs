//! Where a cluster's token is, and how a container gets it.

use ray_api::cluster::{AuthMode, AuthOptions, ClusterSpec};
use ray_api::pod::EnvVar;
use ray_api::{keys, names};
use serde_json::json;

/// The variable that holds the token.
pub const TOKEN_VARIABLE: &str = "RAY_AUTH_TOKEN";
/// The token's key in its Secret.
pub const TOKEN_KEY: &str = "auth_token";

/// The name of the Secret that has to be made for the cluster called `name`, if any.
pub fn generated_secret(name: &str, spec: &ClusterSpec) -> Option<String> {
    let auth = spec.auth_options.as_ref()?;
    let needed = auth.mode != Some(AuthMode::Disabled) && auth.secret_name.is_empty() && !auth.kubernetes_tokens;
    needed.then(|| names::clip(name))
}

/// The name of the Secret whose token the cluster called `name` asks for, if it does.
pub fn token_secret(name: &str, spec: &ClusterSpec) -> Option<String> {
    let asks_for_token = |auth: &&AuthOptions| auth.mode == Some(AuthMode::Token) && !auth.kubernetes_tokens;
    let auth = spec.auth_options.as_ref().filter(asks_for_token)?;
    Some(generated_secret(name, spec).unwrap_or_else(|| auth.secret_name.clone()))
}

/// The variables with which Ray's programs send the token in this Secret.
pub fn variables(secret: &str) -> [EnvVar; 2] {
    let token = EnvVar::from_source(TOKEN_VARIABLE, json!({"secretKeyRef": {"name": secret, "key": TOKEN_KEY}}));
    [EnvVar::new(keys::AUTH_MODE_VARIABLE, "token"), token]
}
