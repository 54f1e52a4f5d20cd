//! Lists and watches one source, for ever.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_client::core::{DynamicResourceScope, Status};
use kube_client::{Api, Resource};
use kube_runtime::watcher::{self, Event};
use serde::{Deserialize, Deserializer};

use super::client::explain;
use crate::cache::Need;
use crate::retry::Delays;
use crate::runtime::InformerSpec;
use crate::{Change, Kind, RawObject};

/// A page is held twice while it is decoded, so its size sets the peak of memory.
const PAGE: u32 = 100;
/// The library puts no deadline on a list.
const PAGE_DEADLINE: Duration = Duration::from_secs(90);
/// Short, so that work starts soon after a CRD or a permission arrives.
const LONGEST_DELAY: Duration = Duration::from_secs(2);
/// How often to look for an optional kind that is not installed.
const ABSENCE_RECHECK: Duration = Duration::from_secs(300);
/// How often to ask for an optional watch that is forbidden, or fails.
const OPTIONAL_RECHECK: Duration = Duration::from_secs(30);

/// The watcher reads the resourceVersion from a standard `ObjectMeta`.
#[derive(Clone, Debug)]
struct Watched {
    raw: RawObject,
    version: ObjectMeta,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = RawObject::deserialize(deserializer)?;
        let version =
            ObjectMeta { resource_version: Some(raw.metadata.resource_version.clone()), ..Default::default() };
        Ok(Self { raw, version })
    }
}

impl Resource for Watched {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name.into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.api_version.rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.version
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}

/// Starts with a fresh list. `install` says how to get a missing CRD.
pub(super) async fn run(
    client: &kube_client::Client,
    spec: &InformerSpec,
    need: Need,
    install: fn(&str) -> String,
    deliver: impl Fn(Change),
) {
    let kind = spec.source.kind;
    let api: Api<Watched> = match &spec.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind),
        None => Api::all_with(client.clone(), &kind),
    };
    let config = watcher::Config { label_selector: spec.source.label.map(Into::into), ..Default::default() };
    let mut delays = Delays::up_to(LONGEST_DELAY);
    let mut last_trouble = String::new();
    let mut is_reported_absent = false;
    let deliver_absence = || [Change::ListBegun, Change::ListEnded, Change::Absent].into_iter().for_each(&deliver);
    loop {
        let mut events = pin!(watcher::watcher(api.clone(), config.clone().page_size(PAGE)));
        let mut listing = true;
        loop {
            let next = if listing {
                tokio::time::timeout(PAGE_DEADLINE, events.next()).await
            } else {
                Ok(events.next().await)
            };
            if next.is_err() && need == Need::BestEffort && !is_reported_absent {
                deliver_absence();
                is_reported_absent = true;
            }
            let Ok(Some(next)) = next else { break };
            let error = match next {
                Ok(event) => {
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    is_reported_absent &= !matches!(event, Event::InitDone);
                    if matches!(event, Event::Apply(_) | Event::Delete(_)) {
                        delays.reset();
                        last_trouble.clear();
                    }
                    deliver(change(event));
                    // A busy watch must not starve the reconciles and the lease, which share this thread.
                    tokio::task::consume_budget().await;
                    continue;
                }
                Err(error) => error,
            };
            let code = status(&error).map_or(0, |status| status.code);
            if code == 404 && need == Need::IfInstalled {
                deliver_absence();
                tokio::time::sleep(ABSENCE_RECHECK).await;
                break;
            }
            // After any other error the watcher resumes where it was, and what is held stays good enough to plan on.
            let lost = matches!(code, 403 | 404) || listing;
            let can_do_without = match need {
                // While it is forbidden, another error is no reason to stop the work that goes on without it.
                Need::IfPermitted => code == 403 || is_reported_absent,
                Need::BestEffort => lost,
                Need::Always | Need::IfInstalled => false,
            };
            if can_do_without {
                // Only once, as a list has every object reconciled.
                if !is_reported_absent {
                    log_absence(kind, code, &error);
                    deliver_absence();
                }
                is_reported_absent = true;
                tokio::time::sleep(OPTIONAL_RECHECK).await;
                break;
            }
            let trouble = describe(&error, spec, install);
            if code != 410 && trouble != last_trouble {
                tracing::warn!("{trouble}");
                last_trouble.clone_from(&trouble);
            }
            if lost {
                deliver(Change::Lost(trouble));
            }
            tokio::time::sleep(delays.next()).await;
            // A restored etcd may be behind the version that the watcher would resume from for ever.
            if lost || code == 504 {
                break;
            }
        }
    }
}

fn log_absence(kind: Kind, code: u16, error: &watcher::Error) {
    let resource = kind.resource();
    match code {
        403 => tracing::info!("not allowed to watch {resource}; going on without"),
        404 => tracing::debug!("{resource} is not installed; going on without"),
        _ => tracing::info!("cannot watch {resource}; going on without: {}", explain(error)),
    }
}

fn change(event: Event<Watched>) -> Change {
    match event {
        Event::Init => Change::ListBegun,
        Event::InitApply(object) => Change::Listed(object.raw),
        Event::InitDone => Change::ListEnded,
        Event::Apply(object) => Change::Put(object.raw),
        Event::Delete(object) => Change::Removed(object.raw),
    }
}

fn status(error: &watcher::Error) -> Option<&Status> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube_client::Error::Api(status))
        | WatchStartFailed(kube_client::Error::Api(status))
        | WatchFailed(kube_client::Error::Api(status))
        | WatchError(status) => Some(status),
        _ => None,
    }
}

fn describe(error: &watcher::Error, spec: &InformerSpec, install: fn(&str) -> String) -> String {
    let resource = spec.source.kind.resource();
    let place = spec.namespace.as_ref().map_or("all namespaces".into(), |name| format!("namespace {name}"));
    match status(error) {
        Some(status) if status.code == 404 => format!("waiting for the CRD {resource}; {}", install(&resource)),
        Some(status) if status.code == 403 => {
            format!("waiting for permission to list and watch {resource} in {place}; grant it: {}", status.message)
        }
        Some(status) => format!("cannot watch {resource}: {}", status.message),
        None => format!("cannot watch {resource}: {}", explain(error)),
    }
}
