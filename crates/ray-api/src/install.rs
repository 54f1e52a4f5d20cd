//! How our CRDs are installed.

/// What to tell someone whose cluster lacks our CRD of this name. The other CRDs may be KubeRay's or AIBrix's.
pub fn how_to_install(name: &str) -> String {
    let folder = if name.ends_with("jobs.ray.io") { "deploy/crds/rayjob" } else { "deploy/crds" };
    format!("install it with `kubectl apply -f {folder}/{name}.yaml`")
}
