//! Names for new children.
//!
//! A create that got no answer may have happened, or may yet. Its name is therefore offered again until it is
//! settled, so that the API server refuses the second copy. Names are derived from the owner's UID and version, so
//! that a restarted or second controller picks the same ones.

use std::collections::BTreeMap;

use crate::{Meta, hash};

/// Consonants and digits that spell no words, as in Kubernetes' generated names.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The names that one owner has given out.
#[derive(Debug, Default)]
pub struct Names {
    seed: String,
    pools: BTreeMap<String, Pool>,
}

#[derive(Debug, Default)]
struct Pool {
    drawn: u64,
    /// Given out, and not known to exist.
    unsettled: Vec<String>,
    /// How many of those this pass has had.
    offered: usize,
}

impl Names {
    /// `prefix` and five characters, different from every name that this owner's children have had.
    pub fn unique(&mut self, prefix: &str, taken: impl Fn(&str) -> bool) -> String {
        let pool = self.pools.entry(prefix.into()).or_default();
        loop {
            let Some(name) = pool.unsettled.get(pool.offered) else {
                let suffix = hash::spell(format!("{}/{prefix}/{}", self.seed, pool.drawn).as_bytes(), ALPHABET, 5);
                pool.drawn += 1;
                let name = format!("{prefix}{suffix}");
                if !pool.unsettled.contains(&name) {
                    pool.unsettled.push(name);
                }
                continue;
            };
            if taken(name) {
                pool.unsettled.remove(pool.offered);
            } else {
                pool.offered += 1;
                return name.clone();
            }
        }
    }

    pub(crate) fn begin_pass(&mut self, owner: &Meta) {
        let seed = format!("{}/{}", owner.uid, owner.version);
        if seed != self.seed {
            self.seed = seed;
            self.pools.retain(|_, pool| !pool.unsettled.is_empty());
            self.pools.values_mut().for_each(|pool| pool.drawn = 0);
        }
        self.pools.values_mut().for_each(|pool| pool.offered = 0);
    }

    /// The name exists or has existed, and is never offered again.
    pub(crate) fn settle(&mut self, name: &str) {
        self.pools.values_mut().for_each(|pool| pool.unsettled.retain(|other| other != name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(names: &mut Names, version: u64, count: usize, taken: &[String]) -> Vec<String> {
        names.begin_pass(&Meta { uid: "owner".into(), version, ..Meta::default() });
        (0..count).map(|_| names.unique("pod-", |name| taken.iter().any(|other| other == name))).collect()
    }

    #[test]
    fn an_unsettled_name_is_offered_again_and_a_settled_one_never() {
        let mut names = Names::default();
        let first = pass(&mut names, 1, 2, &[]);
        names.settle(&first[0]);
        let second = pass(&mut names, 1, 2, &[]);
        assert_eq!(second[0], first[1]);
        assert!(!first.contains(&second[1]));
        assert_eq!(pass(&mut names, 2, 2, &[]), second, "also after the owner has changed");
    }

    #[test]
    fn a_restarted_controller_goes_on_with_the_names_that_may_be_in_flight() {
        let before = pass(&mut Names::default(), 1, 5, &[]);
        assert_eq!(pass(&mut Names::default(), 1, 3, &before[..2]), before[2..]);
    }
}
