//! Looks for another operator that leads by a Lease of its own, which an election cannot keep out.

use std::cell::RefCell;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{Client, Detail};
use crate::Kind;
use crate::conditions::after;
use crate::runtime::{Error, Request, Verb};

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// For a process that stands by, as this check is all that keeps it from working beside the other operator.
const STANDBY_LOOKS_EVERY: Duration = Duration::from_secs(1);
/// In the name under which each of our processes holds a Lease.
pub(super) const OUR_MARK: &str = "_rayfleet-";

pub(super) struct ConflictingOperatorCheck<'a> {
    pub(super) client: &'a Client,
    /// The other operator's name.
    pub(super) operator: &'static str,
    pub(super) operators_lease: &'static str,
    /// Whether the other operator is expected, as this process cannot share its Lease.
    pub(super) stands_by: bool,
    pub(super) own_lease_namespace: String,
    pub(super) own_lease: String,
    /// The watched namespaces, or none for all.
    pub(super) namespaces: &'a [String],
    /// Why this process must not work.
    pub(super) finding: RefCell<Option<String>>,
}

impl ConflictingOperatorCheck<'_> {
    /// Returns once the other operator is running if `present`, or else once it is not.
    pub(super) async fn until(&self, present: bool) {
        loop {
            // With no answer, what was last seen stands.
            if let Ok(finding) = self.look().await {
                let former = self.finding.replace(finding.clone());
                if finding != former
                    && let Some(finding) = finding
                {
                    tracing::warn!("{finding}");
                }
            }
            if self.finding.borrow().is_some() == present {
                return;
            }
            tokio::time::sleep(if self.stands_by { STANDBY_LOOKS_EVERY } else { LOOK_EVERY }).await;
        }
    }

    /// The finding, if it is something that the user has to put right.
    pub(super) fn misconfiguration(&self) -> Option<String> {
        if self.stands_by { None } else { self.finding.borrow().clone() }
    }

    async fn look(&self) -> Result<Option<String>, Error> {
        let leases = match self.leases("").await? {
            Some(leases) => leases,
            None => {
                let beside_own_lease = self.stands_by.then_some(&self.own_lease_namespace);
                let namespaces = self.namespaces.iter().chain(beside_own_lease);
                let lists = futures::future::try_join_all(namespaces.map(|namespace| self.leases(namespace)));
                lists.await?.into_iter().flatten().flatten().collect()
            }
        };
        let (operator, name) = (self.operator, self.operators_lease);
        for lease in leases {
            let (namespace, spec) = (lease.metadata.namespace.unwrap_or_default(), lease.spec.unwrap_or_default());
            let holder = spec.holder_identity.unwrap_or_default();
            let end = spec.renew_time.map(|renewed| after(renewed.0, spec.lease_duration_seconds.unwrap_or(0).into()));
            let is_own_lease = namespace == self.own_lease_namespace && name == self.own_lease;
            let is_foreign = !holder.is_empty() && !holder.contains(OUR_MARK) && !is_own_lease;
            if is_foreign && end > Some(Timestamp::now()) && self.may_overlap(&namespace, &holder).await? {
                let holds = format!("{operator} holds the Lease {namespace}/{name} as {holder}");
                if self.stands_by {
                    return Ok(Some(format!("{holds}; standing by until it stops")));
                }
                return Ok(Some(format!(
                    "{holds}, and may serve the same clusters; stop it, or stand by for it with \
                     --leader-election-namespace={namespace}, or give each its own --watch-namespace"
                )));
            }
        }
        Ok(None)
    }

    /// Its scope shows only in its pod's arguments. One that cannot be read is taken to be everything.
    async fn may_overlap(&self, namespace: &str, holder: &str) -> Result<bool, Error> {
        if self.namespaces.is_empty() {
            return Ok(true);
        }
        let name = holder.rsplit_once('_').map_or(holder, |(host, _)| host);
        let pod: Option<Pod> = self.read(Verb::Get, Kind::of::<Pod>(), namespace, name).await?;
        let containers = pod.and_then(|pod| pod.spec).into_iter().flat_map(|spec| spec.containers);
        let words: Vec<_> =
            containers.flat_map(|container| [container.command, container.args]).flatten().flatten().collect();
        Ok(scope(&words)
            .is_none_or(|theirs| theirs.split(',').any(|name| self.namespaces.iter().any(|ours| ours == name.trim()))))
    }

    async fn leases(&self, namespace: &str) -> Result<Option<Vec<Lease>>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Lease>,
        }
        let list: Option<List> =
            self.read(Verb::ListNamed, Kind::of::<Lease>(), namespace, self.operators_lease).await?;
        Ok(list.map(|list| list.items))
    }

    /// None if it is absent, or not ours to see.
    async fn read<T: DeserializeOwned>(
        &self,
        verb: Verb,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let request = Request { verb, kind, namespace: namespace.into(), name: name.into(), body: Vec::new() };
        match self.client.send(&request, Detail::Whole).await {
            Ok(body) => Ok(serde_json::from_slice(&body).ok()),
            Err(error) if matches!(error.code, 403 | 404) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// The value of `--watch-namespace`, if the arguments alone tell it.
fn scope(words: &[String]) -> Option<&str> {
    let value = |flag: &str| {
        let at = words.iter().rposition(|word| word.trim_start_matches('-').split('=').next() == Some(flag))?;
        words[at].split_once('=').map(|(_, value)| value).or(words.get(at + 1).map(String::as_str))
    };
    value("watch-namespace").filter(|names| !names.is_empty() && !names.contains('$') && value("config").is_none())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scope_is_known_only_from_a_plain_flag() {
        for (line, expected) in [
            ("/manager --watch-namespace=a,b", Some("a,b")),
            ("/manager -watch-namespace a --qps 1", Some("a")),
            ("/manager --watch-namespace=", None),
            ("/manager --watch-namespace=$(NAMESPACE)", None),
            ("/manager --watch-namespace=a --config file", None),
            ("/manager", None),
        ] {
            assert_eq!(super::scope(&line.split(' ').map(Into::into).collect::<Vec<_>>()), expected, "{line}");
        }
    }
}
