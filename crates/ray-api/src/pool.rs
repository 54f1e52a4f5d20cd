//! Lets equal values share one allocation. The objects of a fleet repeat the same templates and labels.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use crate::StringMap;

/// Gives an equal map that is in use already, or else this one.
pub fn share_map(map: StringMap) -> Arc<StringMap> {
    static MAPS: LazyLock<Mutex<Pool<StringMap>>> = LazyLock::new(Mutex::default);
    MAPS.lock().share(map)
}

pub(crate) struct Pool<T> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), sweep_at: 0 }
    }
}

impl<T: Eq + Hash> Pool<T> {
    pub(crate) fn share(&mut self, value: T) -> Arc<T> {
        if let Some(known) = self.values.get(&value) {
            return known.clone();
        }
        // Sweeping whenever the pool has doubled keeps the cost per insert constant.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 2 + 16;
        }
        let value = Arc::new(value);
        self.values.insert(value.clone());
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
        assert!(pool.values.len() < 32);
        assert!(Arc::ptr_eq(&kept, &pool.share(0)));
    }
}
