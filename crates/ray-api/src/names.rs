//! The names of child objects, and the syntax that Kubernetes asks of names and labels.

use sha2::{Digest, Sha256};

/// The longest RayCluster name: `-serve-svc` must still fit a Service's 63 characters.
pub const MAX_CLUSTER_NAME: usize = 53;
const MAX_LABEL: usize = 63;
const MAX_OBJECT_NAME: usize = 253;
/// A dash and five characters make a child's name unique.
const UNIQUE_SUFFIX: usize = 6;
/// KubeRay cuts most names here before it adds a suffix.
const CLIP: usize = 50;

/// The name of a fleet's ReplicaSet for the revision `hash`.
pub fn replica_set(fleet: &str, hash: &str) -> String {
    let room = MAX_OBJECT_NAME.saturating_sub(hash.len() + 1);
    let stem = if fleet.len() <= room { fleet.to_owned() } else { abbreviate(fleet, room) };
    format!("{stem}-{hash}")
}

/// What the names of a ReplicaSet's clusters start with. Any ReplicaSet name gives valid cluster names.
pub fn cluster_prefix(replica_set: &str) -> String {
    let room = MAX_CLUSTER_NAME - UNIQUE_SUFFIX;
    if replica_set.len() <= room && is_dns_1035_label(replica_set) {
        format!("{replica_set}-")
    } else {
        format!("{}-", abbreviate(replica_set, room))
    }
}

/// Whether a ReplicaSet with this [`cluster_prefix`] could have chosen the cluster's name.
pub fn is_cluster_of(prefix: &str, cluster: &str) -> bool {
    cluster.strip_prefix(prefix).is_some_and(|suffix| !suffix.contains('-'))
}

/// The value of the [`FLEET_NAME`](crate::keys::FLEET_NAME) label.
pub fn fleet_label(fleet: &str) -> String {
    if fleet.len() <= MAX_LABEL { fleet.to_owned() } else { abbreviate(fleet, MAX_LABEL) }
}

/// A DNS-1035 label of at most `room` characters, ending in a digest so that different names stay different.
fn abbreviate(name: &str, room: usize) -> String {
    let digest: String = Sha256::digest(name).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    let lead = if name.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "r" };
    let stem = format!("{lead}{}", dns_characters(name));
    format!("{}-{digest}", first(&stem, room.saturating_sub(digest.len() + 1)).trim_end_matches('-'))
}

fn dns_characters(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }).collect()
}

/// The head pod's name without its unique suffix or the dash before it.
pub fn head_pod_stem(cluster: &str) -> String {
    format!("{}-head", first(cluster, CLIP))
}

/// What the names of a group's workers start with.
pub fn worker_pod_prefix(cluster: &str, group: &str) -> String {
    // A group name is a label value, which may hold `_` and `.` where a pod's name may not.
    format!("{}-worker-", first(&dns_characters(&format!("{cluster}-{group}")), CLIP))
}

/// The head Service's name, unless the spec gives one.
pub fn head_service(cluster: &str) -> String {
    format!("{cluster}-head-svc")
}

/// The Service through which multi-host workers find each other.
pub fn headless_service(cluster: &str) -> String {
    format!("{cluster}-headless")
}

/// The Service for Ray Serve.
pub fn serve_service(cluster: &str) -> String {
    format!("{cluster}-serve-svc")
}

/// The Gateway of a RayService that upgrades incrementally.
pub fn gateway(service: &str) -> String {
    format!("{service}-gateway")
}

/// Its HTTPRoute.
pub fn http_route(service: &str) -> String {
    format!("{service}-httproute")
}

/// The dashboard's Ingress.
pub fn ingress(cluster: &str) -> String {
    clip(&format!("{cluster}-head-ingress"))
}

/// The Job that removes a deleted cluster's keys from Redis.
pub fn cleanup_job(cluster: &str) -> String {
    let name = format!("{cluster}-redis-cleanup");
    let tail = last(&name, MAX_LABEL);
    tail.strip_prefix('-').map_or_else(|| tail.into(), |rest| format!("r{rest}"))
}

/// The name that the pods of one multi-host replica share, made from the name of its first pod.
pub fn replica(group: &str, first_pod: &str) -> String {
    let name = format!("{}{}", first(group, MAX_LABEL - UNIQUE_SUFFIX), last(first_pod, UNIQUE_SUFFIX));
    name.trim_start_matches('-').into()
}

/// KubeRay's shortening, used for a cluster's ServiceAccount, Role, RoleBinding and Secret: the last 50 characters,
/// starting with a letter.
pub fn clip(name: &str) -> String {
    let tail = last(name, CLIP);
    match tail.strip_prefix(|c: char| !c.is_alphabetic()) {
        Some(rest) => format!("r{rest}"),
        None => tail.to_owned(),
    }
}

fn first(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn last(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Lower-case letters, digits and inner dashes, starting with a letter, at most 63.
pub fn is_dns_1035_label(name: &str) -> bool {
    name.len() <= MAX_LABEL && name.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_part(name)
}

/// Whether Kubernetes accepts `name` for a custom resource.
pub fn is_object_name(name: &str) -> bool {
    name.len() <= MAX_OBJECT_NAME && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('-')
        && !part.ends_with('-')
        && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}

/// Whether Kubernetes accepts `value` as a label's value.
pub fn is_label_value(value: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    value.is_empty()
        || value.len() <= MAX_LABEL
            && value.starts_with(alphanumeric)
            && value.ends_with(alphanumeric)
            && value.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// Whether Kubernetes accepts `key` as a label's key.
pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    !name.is_empty() && is_label_value(name) && prefix.is_none_or(is_object_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn short_names_are_kept_whole() {
        let fleet = "a".repeat(40);
        assert_eq!(cluster_prefix(&replica_set(&fleet, "bcdfgh")), format!("{fleet}-bcdfgh-"));
        assert_eq!(fleet_label("qwen2.5"), "qwen2.5");
    }

    #[test]
    fn any_fleet_name_gives_valid_and_distinct_children() {
        let mut fleets = vec!["7b".to_owned(), "r7b".into(), "qwen2.5".into(), "qwen2-5".into()];
        for length in 38..=252 {
            fleets.extend(["x", "y"].map(|end| "a".repeat(length) + end));
            fleets.push("a.".repeat(length / 2) + &"z".repeat(1 + length % 2));
        }
        let (mut prefixes, mut labels) = (HashSet::new(), HashSet::new());
        for fleet in &fleets {
            let set = replica_set(fleet, "bcdfgh");
            assert!(set.len() <= 253 && set.split('.').all(is_dns_part), "{set}");
            let cluster = cluster_prefix(&set) + "12345";
            assert!(cluster.len() <= MAX_CLUSTER_NAME && is_dns_1035_label(&cluster), "{cluster}");
            assert!(is_label_value(&fleet_label(fleet)));
            assert!(prefixes.insert(cluster) && labels.insert(fleet_label(fleet)), "{fleet}");
        }
    }

    #[test]
    fn a_clusters_children_are_named_as_kuberay_names_them() {
        let long = format!("abc1{}", "x".repeat(49));
        assert_eq!(clip(&long), format!("r{}", "x".repeat(49)));
        assert_eq!(clip("llm"), "llm");
        assert_eq!(head_pod_stem(&long), format!("{}-head", &long[..50]));
        assert_eq!(worker_pod_prefix("llm", "GPU_a"), "llm-gpu-a-worker-");
        assert_eq!(ingress("llm"), "llm-head-ingress");
    }

    #[test]
    fn label_syntax_is_that_of_kubernetes() {
        for (key, valid) in [("a", true), ("ray.io/A_b", true), ("", false), ("/a", false), ("a/b/c", false)] {
            assert_eq!(is_label_key(key), valid, "{key}");
        }
        for (value, valid) in [("", true), ("a.B-c", true), ("-a", false), ("a b", false), ("$(id)", false)] {
            assert_eq!(is_label_value(value), valid, "{value}");
        }
    }
}
