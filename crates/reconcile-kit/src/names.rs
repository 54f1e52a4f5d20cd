//! Names for new children.
//!
//! A create that got no answer may have happened, or may yet. So a name is offered again until it is known to exist,
//! and the API server refuses the second copy. Names are derived from the owner's UID and resourceVersion, so a
//! restarted or second controller picks the same ones, provided that the owner has not changed since. Otherwise a late
//! copy is one child too many, and is scaled down.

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
    unconfirmed: Vec<String>,
    /// How many of those this reconcile has had.
    offered: usize,
}

impl Names {
    /// `prefix` and five characters, different from every name that this owner's children have had.
    pub fn unique(&mut self, prefix: &str, taken: impl Fn(&str) -> bool) -> String {
        let pool = self.pools.entry(prefix.into()).or_default();
        loop {
            let Some(name) = pool.unconfirmed.get(pool.offered) else {
                let name = draw(&self.seed, prefix, pool.drawn);
                pool.drawn += 1;
                if !pool.unconfirmed.contains(&name) {
                    pool.unconfirmed.push(name);
                }
                continue;
            };
            if taken(name) {
                pool.unconfirmed.remove(pool.offered);
            } else {
                pool.offered += 1;
                return name.clone();
            }
        }
    }

    /// `prefix` and five characters, for a name that is stored in the owner before anything is created under it. Each
    /// version of the owner gives another.
    pub fn fresh(&self, prefix: &str, taken: impl Fn(&str) -> bool) -> String {
        let mut names = (0..).map(|drawn| draw(&self.seed, prefix, drawn));
        names.find(|name| !taken(name)).unwrap_or_default()
    }

    pub(crate) fn begin_reconcile(&mut self, owner: &Meta) {
        let seed = format!("{}/{}", owner.uid, owner.version);
        if seed != self.seed {
            self.seed = seed;
            self.pools.retain(|_, pool| !pool.unconfirmed.is_empty());
            self.pools.values_mut().for_each(|pool| pool.drawn = 0);
        }
        self.pools.values_mut().for_each(|pool| pool.offered = 0);
    }

    /// The name exists or has existed, and is never offered again.
    pub(crate) fn mark_exists(&mut self, name: &str) {
        self.pools.values_mut().for_each(|pool| pool.unconfirmed.retain(|other| other != name));
    }
}

fn draw(seed: &str, prefix: &str, drawn: u64) -> String {
    format!("{prefix}{}", hash::spell(format!("{seed}/{prefix}/{drawn}").as_bytes(), ALPHABET, 5))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reconcile(names: &mut Names, version: u64, count: usize, taken: &[String]) -> Vec<String> {
        names.begin_reconcile(&Meta { uid: "owner".into(), version, ..Meta::default() });
        (0..count).map(|_| names.unique("pod-", |name| taken.iter().any(|other| other == name))).collect()
    }

    #[test]
    fn an_unconfirmed_name_is_offered_again_and_one_that_exists_never() {
        let mut names = Names::default();
        let first = reconcile(&mut names, 1, 2, &[]);
        names.mark_exists(&first[0]);
        let second = reconcile(&mut names, 1, 2, &[]);
        assert_eq!(second[0], first[1]);
        assert!(!first.contains(&second[1]));
        assert_eq!(reconcile(&mut names, 2, 2, &[]), second, "also after the owner has changed");
    }

    #[test]
    fn a_restarted_controller_goes_on_with_the_names_that_may_be_in_flight() {
        let before = reconcile(&mut Names::default(), 1, 5, &[]);
        assert_eq!(reconcile(&mut Names::default(), 1, 3, &before[..2]), before[2..]);
    }
}
