//! How our CRDs are installed.

/// What to tell someone whose cluster lacks our CRD of this name. The other CRDs may be KubeRay's or AIBrix's.
pub fn how_to_install(name: &str) -> String {
    format!("install it with `kubectl apply -f deploy/crds/{name}.yaml`")
}
