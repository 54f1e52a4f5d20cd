//! The user's annotations, which are kept the same on a fleet and on its new ReplicaSet.

use ray_api::annotations::copied_with_revision;
use ray_api::{StringMap, keys};

/// Half of what an object may have. A ReplicaSet whose annotations were full could not be scaled.
const MAX_BYTES: usize = 128 * 1024;

/// As many of the fleet's annotations as fit, smallest first, and one that names them.
pub(crate) fn for_replica_set(of_fleet: &StringMap) -> StringMap {
    let mut by_size: Vec<_> = copied_with_revision(of_fleet).into_iter().collect();
    by_size.sort_by_key(|(key, value)| key.len() + value.len());
    let (mut copied, mut bytes) = (StringMap::new(), 0);
    for (key, value) in by_size {
        // The key is stored a second time, in the list.
        bytes += 2 * key.len() + 1 + value.len();
        if bytes > MAX_BYTES {
            break;
        }
        copied.insert(key, value);
    }
    if !copied.is_empty() {
        let list = copied.keys().map(String::as_str).collect::<Vec<_>>().join(",");
        copied.insert(keys::COPIED_ANNOTATIONS.into(), list);
    }
    copied
}

/// The keys that a ReplicaSet has from its fleet. Any other may be a webhook's, or another controller's.
pub(crate) fn copied_keys(of_replica_set: &StringMap) -> Vec<String> {
    let mut users = copied_with_revision(of_replica_set);
    if let Some(list) = of_replica_set.get(keys::COPIED_ANNOTATIONS) {
        let listed = list.split(',').filter_map(|key| users.remove_entry(key)).map(|(key, _)| key);
        return listed.chain([keys::COPIED_ANNOTATIONS.into()]).collect();
    }
    // An earlier release kept no list and removed nothing, so its ReplicaSets may have filled up.
    let bytes: usize = users.iter().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > MAX_BYTES { users.into_keys().collect() } else { Vec::new() }
}
