//! What a model server reports of its work.

use std::collections::BTreeMap;

/// The sum of some series. A value that is not known is never taken for zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// The server exports none of them.
    #[default]
    Absent,
    /// One is NaN, infinite or negative, or is a counter too large to show one more token.
    Unreadable,
    /// Their sum.
    Value(i64),
}

impl Reading {
    pub(crate) fn value(self) -> Option<i64> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub(super) fn add(&mut self, other: Self) {
        *self = match (*self, other) {
            (Self::Absent, only) | (only, Self::Absent) => only,
            (Self::Value(first), Self::Value(second)) => {
                first.checked_add(second).map_or(Self::Unreadable, Self::Value)
            }
            _ => Self::Unreadable,
        };
    }
}

/// The work of a whole server, or of one of its engines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Requests that are running or waiting.
    pub requests: Reading,
    /// Tokens so far.
    pub tokens: Reading,
}

impl Counts {
    pub(super) fn has_requests(self) -> bool {
        self.requests.value() > Some(0)
    }
}

/// How busy a whole server is, for autoscalers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Requests that it is working on.
    pub running: Reading,
    /// Requests in its queue.
    pub waiting: Reading,
    /// The part of its KV cache that is in use, in millionths. It is the mean over its engines.
    pub kv_cache: Reading,
}

impl Usage {
    /// The value of `kv_cache` when the cache is full.
    pub(crate) const FULL_KV_CACHE: f64 = 1e6;
}

/// The name under which a whole server is looked up beside its engines.
pub(crate) const WHOLE_SERVER: &str = "";

/// One scrape's findings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Summed over all models and engines.
    pub total: Counts,
    /// By vLLM's label `engine`, if there is more than one.
    pub engines: BTreeMap<String, Counts>,
    /// Whether it has been put to sleep or paused, so that it may hold requests and give no token.
    pub is_asleep: bool,
    /// How busy it is.
    pub usage: Usage,
}

impl Load {
    /// The counts of the whole server, and then those of each engine.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&str, Counts)> {
        let engines = self.engines.iter().map(|(name, counts)| (name.as_str(), *counts));
        std::iter::once((WHOLE_SERVER, self.total)).chain(engines)
    }

    /// The tokens of one engine, or of the [`WHOLE_SERVER`].
    pub(crate) fn tokens_of(&self, engine: &str) -> Option<i64> {
        let counts = if engine == WHOLE_SERVER { &self.total } else { self.engines.get(engine)? };
        counts.tokens.value()
    }
}
