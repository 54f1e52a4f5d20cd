//! Former names, kept so that programs written against an earlier release still compile.

use crate::runtime::{ApiClient, Error, InformerSpec, Outcome, Runtime};
use crate::testing::Bench;
use crate::{Cached, Controller, Plan, Uid};

/// An object in the cache.
#[deprecated = "use `Cached`"]
pub type Held<T> = Cached<T>;

/// The former name of [`crate::runtime`].
#[deprecated = "use `runtime`"]
pub mod engine {
    pub use crate::runtime::{
        ApiClient as Port, Error, InformerSpec as FeedSpec, MAX_IN_FLIGHT, Outcome, Request, Runtime as Engine, Verb,
    };
}

#[expect(missing_docs)]
impl<C: Controller> Runtime<C> {
    #[deprecated = "use `informers`"]
    pub fn feeds(&self) -> Vec<InformerSpec> {
        self.informers()
    }

    #[deprecated = "use `reconcile`"]
    pub async fn pass(&self, uid: Uid, client: &impl ApiClient) -> Outcome {
        self.reconcile(uid, client).await
    }

    #[deprecated = "use `reset_and_relist`"]
    pub fn start_afresh(&self) {
        self.reset_and_relist();
    }
}

#[expect(missing_docs)]
impl Error {
    #[deprecated = "use `is_ambiguous`"]
    pub fn is_doubtful(&self) -> bool {
        self.is_ambiguous()
    }
}

#[expect(missing_docs)]
impl<C: Controller> Bench<C> {
    #[deprecated = "use `status_can_be_deferred`"]
    pub fn is_interim(&self, name: &str, plan: &Plan<C::Status>) -> Option<bool> {
        self.status_can_be_deferred(name, plan)
    }
}
