//! Turns each optional variable that is set into a `cfg`, so that a scenario that needs one is ignored without it.

use std::env;

const VARIABLES: [(&str, &str); 8] = [
    ("RAYFLEET_UPSTREAM", "has_upstream"),
    ("RAYFLEET_KUBERAY", "has_kuberay"),
    ("RAYFLEET_KUBERAY_1_2", "has_kuberay_1_2"),
    ("RAYFLEET_KEDA_CRD", "has_keda_crd"),
    ("RAYFLEET_AIBRIX", "has_aibrix"),
    ("RAYFLEET_KUEUE", "has_kueue"),
    ("RAYFLEET_GATEWAY", "has_gateway"),
    ("RAYFLEET_INFERENCE_POOL_CRD", "has_inference_pool_crd"),
];

fn main() {
    for (variable, name) in VARIABLES {
        println!("cargo::rerun-if-env-changed={variable}");
        println!("cargo::rustc-check-cfg=cfg({name})");
        if env::var_os(variable).is_some_and(|value| !value.is_empty()) {
            println!("cargo::rustc-cfg={name}");
        }
    }
}
