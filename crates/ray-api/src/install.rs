//! How our CRDs are installed.

/// What to tell someone whose cluster lacks our CRD of this name. The other CRDs may be KubeRay's or AIBrix's.
pub fn how_to_install(name: &str) -> String {
    let folder = match name {
        "rayjobs.ray.io" | "raycronjobs.ray.io" => "deploy/crds/rayjob",
        "rayservices.ray.io" => "deploy/crds/rayservice",
        _ => "deploy/crds",
    };
    format!("install it with `kubectl apply -f {folder}/{name}.yaml`")
}
