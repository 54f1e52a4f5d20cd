//! Recreate: the old revisions go, and then the new one comes.

use super::Sizing;

/// The growth is held back until the old pods are gone, by [`Sizing::within_surge`].
pub(super) fn sizes(fleet: &Sizing, new: usize) -> Vec<i32> {
    (0..fleet.loads.len()).map(|position| if position == new { fleet.replicas } else { 0 }).collect()
}
