//! The image of a template decides how its pods fare.

/// Pods of these become ready.
pub const HEALTHY: [&str; 3] = ["v1", "v2", "v3"];
/// It cannot be pulled.
pub const UNPULLABLE: &str = "unpullable";
/// Its head passes the startup probe, and never becomes ready.
pub const HUNG: &str = "hung";
/// Its pods ask for more GPUs than a node has.
pub const OVERSIZE: &str = "oversize";
/// Its template has a label that is not valid.
pub const INVALID: &str = "invalid";

/// Whether the template is valid, and no cluster of it ever serves.
pub fn is_bad(image: &str) -> bool {
    [UNPULLABLE, HUNG, OVERSIZE].contains(&image)
}
