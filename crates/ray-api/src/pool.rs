//! Lets equal values share one allocation. The objects of a fleet repeat the same templates and labels.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use crate::StringMap;

/// Gives an equal map that is in use already, or else this one.
pub fn share_map(map: StringMap) -> Arc<StringMap> {
    static MAPS: LazyLock<Mutex<Pool<StringMap>>> = LazyLock::new(Mutex::default);
    MAPS.lock().share(map)
}

pub(crate) struct Pool<T> {
    /// Weak, so that a large value is freed as soon as its last user has gone.
    by_hash: HashMap<u64, Weak<T>>,
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { by_hash: HashMap::new(), sweep_at: 0 }
    }
}

impl<T: Eq + Hash> Pool<T> {
    pub(crate) fn share(&mut self, value: T) -> Arc<T> {
        let hash = self.by_hash.hasher().hash_one(&value);
        if let Some(known) = self.by_hash.get(&hash).and_then(Weak::upgrade)
            && *known == value
        {
            return known;
        }
        // Sweeping whenever the pool has doubled keeps the cost per insert constant.
        if self.by_hash.len() >= self.sweep_at {
            self.by_hash.retain(|_, value| value.strong_count() > 0);
            self.sweep_at = self.by_hash.len() * 2 + 16;
        }
        let value = Arc::new(value);
        self.by_hash.insert(hash, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_in_use_are_shared_and_the_others_forgotten() {
        let mut pool = Pool::default();
        let kept = pool.share(0);
        (1..1000).for_each(|n| drop(pool.share(n)));
        assert!(pool.by_hash.len() < 32);
        assert!(Arc::ptr_eq(&kept, &pool.share(0)));
    }

    #[test]
    fn a_value_is_freed_with_its_last_user() {
        let mut pool = Pool::default();
        let spec = pool.share("a large spec".to_owned());
        let watcher = Arc::downgrade(&spec);
        drop(spec);
        assert!(watcher.upgrade().is_none());
    }
}
