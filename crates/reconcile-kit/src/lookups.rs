//! Lists that a plan needs so rarely that a watch would be a waste.
//!
//! A plan asks for one and gets the last answer, if there is one. The runtime sends the request after the plan has been
//! carried out, and then plans again. An answer is kept for as long as each plan asks for it.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Kind;
use crate::conditions::after;
use crate::runtime::Error;

/// The objects of one kind that a field selector matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// Their kind.
    pub kind: Kind,
    /// Whether they are in the namespace of the object being reconciled. If not, the kind has no namespaces.
    pub is_namespaced: bool,
    /// The field selector.
    pub fields: String,
    /// Whether their metadata is enough.
    pub only_metadata: bool,
}

/// What is known of a [`Query`].
#[derive(Debug, PartialEq, Eq)]
pub enum Lookup<T> {
    /// The objects.
    Found(Vec<T>),
    /// The controller is not allowed to list them.
    Forbidden,
    /// The request has not been sent yet, or has failed.
    Unknown,
}

/// The queries of one object's plans, and their answers.
#[derive(Debug, Default)]
pub struct Lookups(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    query: Query,
    answer: Option<(Timestamp, Result<Vec<u8>, Error>)>,
    /// How old an answer the present plan accepts, in seconds. None if it has not asked.
    max_age: Option<i64>,
}

impl Lookups {
    /// The last answer. A fresh one is fetched afterwards if this is `max_age` seconds old, or if there is none.
    pub fn list<T: DeserializeOwned>(&mut self, query: Query, max_age: i64) -> Lookup<T> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Option<Vec<T>>,
        }
        let entry = self.entry(query);
        entry.max_age = Some(max_age);
        match &entry.answer {
            Some((_, Ok(body))) => match serde_json::from_slice::<List<T>>(body) {
                Ok(list) => Lookup::Found(list.items.unwrap_or_default()),
                Err(_) => Lookup::Unknown,
            },
            Some((_, Err(error))) if error.code == 403 => Lookup::Forbidden,
            _ => Lookup::Unknown,
        }
    }

    /// Stores the API server's answer to a query.
    pub fn store(&mut self, query: Query, answer: Result<Vec<u8>, Error>, now: Timestamp) {
        self.entry(query).answer = Some((now, answer));
    }

    /// Call after each plan. Forgets what it did not ask for, and gives the queries that need a fresh answer.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<Query> {
        let mut due = Vec::new();
        self.0.retain(|entry| entry.max_age.is_some());
        for entry in &mut self.0 {
            let max_age = entry.max_age.take().unwrap_or_default();
            let is_fresh = entry.answer.as_ref().is_some_and(|(at, _)| (*at..after(*at, max_age)).contains(&now));
            if !is_fresh {
                due.push(entry.query.clone());
            }
        }
        due
    }

    fn entry(&mut self, query: Query) -> &mut Entry {
        let position = self.0.iter().position(|entry| entry.query == query).unwrap_or_else(|| {
            self.0.push(Entry { query, answer: None, max_age: None });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;

    use super::*;
    use crate::testing::at;

    #[test]
    fn an_answer_is_refreshed_when_it_is_old_and_forgotten_when_it_is_not_asked_for() {
        let query = Query { kind: Kind::of::<Node>(), is_namespaced: false, fields: "a=b".into(), only_metadata: true };
        let mut lookups = Lookups::default();
        let ask = |lookups: &mut Lookups, second| (lookups.list::<u8>(query.clone(), 10), lookups.take_due(at(second)));
        assert_eq!(ask(&mut lookups, 0), (Lookup::Unknown, vec![query.clone()]));
        lookups.store(query.clone(), Ok(br#"{"items": [7]}"#.into()), at(0));
        assert_eq!(ask(&mut lookups, 9), (Lookup::Found(vec![7]), vec![]));
        assert_eq!(ask(&mut lookups, 10), (Lookup::Found(vec![7]), vec![query.clone()]));
        for (code, expected) in [(500, Lookup::Unknown), (403, Lookup::Forbidden)] {
            lookups.store(query.clone(), Err(Error { code, reason: String::new(), message: String::new() }), at(10));
            assert_eq!(ask(&mut lookups, 10), (expected, vec![]));
        }
        lookups.take_due(at(10));
        assert_eq!(ask(&mut lookups, 10), (Lookup::Unknown, vec![query.clone()]));
    }
}
