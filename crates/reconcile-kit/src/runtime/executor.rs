//! Turns actions into requests, and their answers into expectations.
//!
//! A write that times out, or gets a 5xx, is *ambiguous*: it may have happened, or may yet. Its object is noted, and
//! the next reconcile reads it from the API server before planning. If it is there, the reconcile waits until the cache
//! shows it. If not, the planner asks for the child again, and [`crate::Names`] gives it the same name, so that the API
//! server refuses the second copy should the first arrive late.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::expectation::Awaited;
use super::object_state::ObjectState;
use super::{ApiClient, Error, Request, Runtime, Verb};
use crate::action::owner_reference;
use crate::hash::Fingerprint;
use crate::{Action, Cached, Controller, Meta, NewObject, Patch, Projection, RawMeta, Source, Target};

/// One reconcile of one object, which sends its requests.
pub(super) struct Executor<'a, C: Controller, P> {
    pub(super) runtime: &'a Runtime<C>,
    pub(super) client: &'a P,
    pub(super) object: Cached<C::Primary>,
    pub(super) state: RefCell<Box<ObjectState>>,
}

/// What came of an action that did not fail.
pub(super) enum Effect {
    Done,
    /// Nothing needed doing.
    Nothing,
    /// The cache is behind, so the rest of the plan is void.
    Stale,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    metadata: RawMeta,
    items: Option<Vec<Answer>>,
}

impl<C: Controller, P: ApiClient> Executor<'_, C, P> {
    pub(super) async fn perform(&self, action: &Action) -> Result<Effect, Error> {
        let result = match action {
            Action::Create(new) => self.create(new, false).await,
            Action::Ensure(new) => self.create(new, true).await,
            Action::Patch(target, patch) => self.patch(target, patch.clone()).await,
            Action::Adopt(target) => self.patch(target, self.adoption(target)).await,
            Action::Delete(target) => self.delete(target, "Background").await,
            Action::DeleteInForeground(target) => self.delete(target, "Foreground").await,
            Action::DeleteAll(targets) => self.delete_all(targets).await,
            Action::Require(source, name) => {
                return self.send::<Answer>(Verb::Get, *source, name, &()).await.map(|_| Effect::Nothing);
            }
            Action::Rehearse(new, keys) => return self.dry_run_create(new, keys).await,
            Action::ConfirmOwner => return self.confirm_owner().await,
            Action::ConfirmLabelled(source, value, seen) => return self.confirm_labelled(*source, value, seen).await,
        };
        // Deleting a collection again is harmless, so it need not be looked up.
        if result.as_ref().is_err_and(Error::is_ambiguous) && !matches!(action, Action::DeleteAll(_)) {
            let subjects = action.subjects().into_iter().filter(|(source, _)| self.is_watched(*source));
            self.state.borrow_mut().ambiguous_writes.extend(subjects.map(|(source, name)| (source, name.into())));
        }
        result
    }

    /// Finds out what became of writes that got no clear answer, and waits for the cache to show that.
    pub(super) async fn look_up_ambiguous_writes(&self) -> Result<(), Error> {
        loop {
            let Some((source, name)) = self.state.borrow().ambiguous_writes.last().cloned() else { return Ok(()) };
            let found = self.look_up(source, &name).await?;
            self.expect_cache_to_match(source, &name, found.as_ref());
            self.state.borrow_mut().ambiguous_writes.pop();
        }
    }

    /// Whether the cache is behind on this object. If so, the next reconcile waits for it.
    fn expect_cache_to_match(&self, source: Source, name: &str, found: Option<&RawMeta>) -> bool {
        let cached = self.runtime.cache().meta(source, &self.object.meta.namespace, name).cloned();
        let found = found.filter(|found| has_watch_label(found, source));
        let awaited = match (found, &cached) {
            (Some(found), _) => Some(Awaited::Version(found.version())),
            (None, cached) => cached.as_ref().map(Awaited::changed),
        };
        awaited.into_iter().for_each(|awaited| self.expect(source, awaited));
        found.map(RawMeta::version) != cached.map(|cached| cached.version)
    }

    /// Reads an object from the API server. If it exists, its name is not given out again.
    async fn look_up(&self, source: Source, name: &str) -> Result<Option<RawMeta>, Error> {
        match self.send::<Answer>(Verb::Get, source, name, &()).await {
            Ok(answer) => {
                self.state.borrow_mut().names.mark_exists(name);
                Ok(Some(answer.metadata))
            }
            Err(error) if error.code == 404 => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn create(&self, new: &NewObject, may_exist: bool) -> Result<Effect, Error> {
        let subject = (new.source, new.name.clone());
        if may_exist && self.state.borrow().unseen.contains(&subject) {
            return Ok(Effect::Nothing);
        }
        let was_cached = self.runtime.cache().meta(new.source, &self.object.meta.namespace, &new.name).is_some();
        let error = match self.send::<Answer>(Verb::Create, new.source, &new.name, &self.manifest(new)).await {
            Ok(Answer { metadata, .. }) => {
                if !has_watch_label(&metadata, new.source) {
                    // The watch will never show it. Its name stays unconfirmed, so that no further copy is made.
                    return Err(missing_label_error(new));
                }
                self.state.borrow_mut().names.mark_exists(&new.name);
                self.expect(new.source, Awaited::Version(metadata.version()));
                return Ok(Effect::Done);
            }
            Err(error) if error.reason == "AlreadyExists" => error,
            Err(error) => return Err(error),
        };
        if may_exist && !self.is_watched(new.source) {
            return Ok(Effect::Nothing);
        }
        // The name is taken, perhaps by an earlier create of ours that timed out.
        match self.send::<Answer>(Verb::Get, new.source, &new.name, &()).await {
            Ok(Answer { metadata, .. }) if has_watch_label(&metadata, new.source) => {
                self.state.borrow_mut().names.mark_exists(&new.name);
                let behind = self.expect_cache_to_match(new.source, &new.name, Some(&metadata));
                // If the plan had seen this very object, planning again would only ask for the same create.
                if behind || !was_cached { Ok(Effect::Stale) } else { Err(error) }
            }
            // It lacks the label that our watch selects, so the cache will never show it.
            Ok(_) if may_exist => {
                self.state.borrow_mut().unseen.push(subject);
                Ok(Effect::Nothing)
            }
            Ok(_) => Err(missing_label_error(new)),
            Err(gone) if gone.code == 404 => Ok(Effect::Stale),
            Err(other) => Err(other),
        }
    }

    async fn dry_run_create(&self, new: &NewObject, keys: &[String]) -> Result<Effect, Error> {
        let labels = match self.send::<Answer>(Verb::DryRunCreate, new.source, &new.name, &self.manifest(new)).await {
            Ok(answer) => answer.metadata.labels,
            Err(error) if error.is_ambiguous() => return Err(error),
            // A create that is refused cannot start an endless round of creates and releases.
            Err(_) => return Ok(Effect::Nothing),
        };
        match keys.iter().find(|key| labels.get(*key) != new.labels.get(*key)) {
            Some(key) => Err(Error::unexpected_result(format!(
                "admission changes the selected label {key}; fix the mutating webhook"
            ))),
            None => Ok(Effect::Nothing),
        }
    }

    fn manifest<'a>(&self, new: &'a NewObject) -> impl Serialize + use<'a, C, P> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Manifest<'a> {
            api_version: &'static str,
            kind: &'static str,
            metadata: Value,
            #[serde(flatten)]
            fields: Cow<'a, Value>,
        }
        let mut metadata = json!({
            "name": new.name,
            "labels": new.labels,
            "annotations": new.annotations,
            "finalizers": new.finalizers,
            "ownerReferences": Vec::from_iter(new.owned.then(|| self.owner_reference())),
        });
        let mut fields = Cow::Borrowed(&*new.fields);
        if let Some(overrides) = new.fields.get("metadata") {
            json_patch::merge(&mut metadata, overrides);
            fields.to_mut().as_object_mut().and_then(|fields| fields.remove("metadata"));
        }
        let kind = new.source.kind;
        Manifest { api_version: kind.api_version, kind: kind.name, metadata, fields }
    }

    fn owner_reference(&self) -> Value {
        owner_reference(C::Primary::SOURCE.kind, &self.object.meta)
    }

    fn adoption(&self, target: &Target) -> Patch {
        let (path, value) = match *target.meta.owners {
            [] => ("/metadata/ownerReferences".into(), json!([self.owner_reference()])),
            _ => match target.meta.owners.iter().position(|owner| *owner == self.object.meta.uid) {
                Some(at) => (format!("/metadata/ownerReferences/{at}/controller"), json!(true)),
                None => ("/metadata/ownerReferences/-".into(), self.owner_reference()),
            },
        };
        Patch::Json(vec![json!({"op": "add", "path": path, "value": value})])
    }

    async fn patch(&self, target: &Target, patch: Patch) -> Result<Effect, Error> {
        let (verb, body) = match patch {
            Patch::Merge(mut body) => {
                body["metadata"]["resourceVersion"] = target.meta.version.to_string().into();
                (Verb::MergePatch, body)
            }
            Patch::Json(operations) => (Verb::JsonPatch, at_version(target, operations)),
        };
        match self.update(verb, target, &body).await? {
            // Planning the same patch again at once would never end.
            Some(version) if version == target.meta.version => Err(Error::unexpected_result(
                "the change was accepted and not stored; look for a mutating webhook".into(),
            )),
            Some(_) => Ok(Effect::Done),
            None => Ok(Effect::Stale),
        }
    }

    pub(super) async fn write_status(&self, status: Option<C::Status>) -> Result<Effect, Error> {
        let Some(status) = status else { return Ok(Effect::Nothing) };
        let status = serde_json::to_value(status).map_err(Error::unanswered)?;
        let (target, sent) = (Target::from(&*self.object), Fingerprint::of(status.clone()));
        if self.state.borrow().written == Some((sent, target.meta.version)) {
            return Ok(Effect::Nothing);
        }
        let body = at_version(&target, vec![json!({"op": "add", "path": "/status", "value": status})]);
        let Some(version) = self.update(Verb::StatusPatch, &target, &body).await? else { return Ok(Effect::Stale) };
        self.state.borrow_mut().written = Some((sent, version));
        Ok(if version == target.meta.version { Effect::Nothing } else { Effect::Done })
    }

    /// Gives the new version, or None if the object is no longer as it was.
    async fn update(&self, verb: Verb, target: &Target, body: &Value) -> Result<Option<u64>, Error> {
        let version = match self.send::<Answer>(verb, target.source, &target.meta.name, body).await {
            Ok(answer) => Some(answer.metadata.version()),
            Err(error) if matches!(error.code, 404 | 409) => None,
            // A JSON Patch is applied before its version is checked, and may not fit what the object has become.
            Err(error) if error.code == 422 && self.has_changed(target).await? => None,
            Err(error) => return Err(error),
        };
        // Removing the last finalizer deletes the object, and answers with the version that it had. No object has the
        // version 0, so that stands for "changed".
        let finalized = target.meta.is_terminating() && body["metadata"].get("finalizers").is_some();
        let version = version.map(|version| if finalized { 0 } else { version });
        if version != Some(target.meta.version) {
            self.expect(target.source, Awaited::changed(&target.meta));
        }
        Ok(version)
    }

    async fn has_changed(&self, target: &Target) -> Result<bool, Error> {
        let found = self.look_up(target.source, &target.meta.name).await?;
        Ok(found.is_none_or(|found| found.version() != target.meta.version))
    }

    async fn delete(&self, target: &Target, policy: &str) -> Result<Effect, Error> {
        let meta = &target.meta;
        let preconditions = json!({"uid": meta.uid, "resourceVersion": meta.version.to_string()});
        let options = json!({"propagationPolicy": policy, "preconditions": preconditions});
        let (awaited, effect) = match self.send::<Answer>(Verb::Delete, target.source, &meta.name, &options).await {
            Ok(_) => (Awaited::deleted(meta), Effect::Done),
            Err(error) if matches!(error.code, 404 | 409) => (Awaited::changed(meta), Effect::Stale),
            Err(error) => return Err(error),
        };
        self.expect(target.source, awaited);
        Ok(effect)
    }

    /// A collection delete takes no preconditions. It is pinned instead to a list that cached only the targets, so it
    /// cannot touch a stranger, nor a later pod if it arrives late.
    async fn delete_all(&self, targets: &[Target]) -> Result<Effect, Error> {
        let Some(source) = targets.first().map(|target| target.source) else { return Ok(Effect::Nothing) };
        let Some(label) = source.label else { return Ok(Effect::Nothing) };
        let selector = format!("{label}={}", self.object.meta.name);
        let list: Answer = self.send(Verb::List(selector.clone()), source, "", &()).await?;
        let controllers: std::collections::HashMap<_, _> =
            targets.iter().map(|target| (&target.meta.uid, target.meta.controller.as_ref())).collect();
        for Answer { metadata, .. } in list.items.iter().flatten() {
            let controller = metadata.owner_references.iter().find(|owner| owner.controller).map(|owner| &owner.uid);
            if controllers.get(&metadata.uid) != Some(&controller) {
                self.expect(source, Awaited::Version(metadata.version()));
                return Ok(Effect::Stale);
            }
        }
        let verb = Verb::DeleteCollection(selector, list.metadata.resource_version);
        // Without options in the body, the API server would take the list's version for a precondition on each object.
        self.send::<serde::de::IgnoredAny>(verb, source, "", &json!({"propagationPolicy": "Background"})).await?;
        targets.iter().for_each(|target| self.expect(source, Awaited::deleted(&target.meta)));
        Ok(Effect::Done)
    }

    async fn confirm_owner(&self) -> Result<Effect, Error> {
        let (source, meta) = (C::Primary::SOURCE, &self.object.meta);
        // Deletion raises the generation too.
        let found = self.look_up(source, &meta.name).await?;
        if found.is_some_and(|found| found.uid == meta.uid && found.generation == meta.generation) {
            return Ok(Effect::Nothing);
        }
        self.expect(source, Awaited::changed(meta));
        Ok(Effect::Stale)
    }

    async fn confirm_labelled(&self, source: Source, value: &str, seen: &[Meta]) -> Result<Effect, Error> {
        let selector = format!("{}={value}", source.label.unwrap_or_default());
        let list: Answer = self.send(Verb::List(selector), source, "", &()).await?;
        let versions: BTreeSet<_> = list.items.iter().flatten().map(|item| item.metadata.version()).collect();
        let awaited = match seen.iter().find(|meta| !versions.contains(&meta.version)) {
            Some(changed) => Awaited::changed(changed),
            None if versions.len() == seen.len() => return Ok(Effect::Nothing),
            None => Awaited::Version(versions.last().copied().unwrap_or_default()),
        };
        self.expect(source, awaited);
        Ok(Effect::Stale)
    }

    fn is_watched(&self, source: Source) -> bool {
        self.runtime.cache().informer_of(source, &self.object.meta.namespace).is_some()
    }

    fn expect(&self, source: Source, awaited: Awaited) {
        let (cache, namespace) = (self.runtime.cache(), &self.object.meta.namespace);
        self.state.borrow_mut().expectations.add(&cache, source, namespace, awaited, self.client.now());
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: Verb,
        source: Source,
        name: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = if verb.is_read() { Vec::new() } else { serde_json::to_vec(body).map_err(Error::unanswered)? };
        let namespace = self.object.meta.namespace.to_string();
        let answer = self.client.send(Request { verb, kind: source.kind, namespace, name: name.into(), body }).await?;
        serde_json::from_slice(&answer).map_err(|_| Error::unanswered("the answer cannot be read"))
    }
}

fn at_version(target: &Target, operations: Vec<Value>) -> Value {
    let pin = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": target.meta.version.to_string()});
    std::iter::once(pin).chain(operations).collect()
}

fn has_watch_label(object: &RawMeta, source: Source) -> bool {
    source.label.is_none_or(|label| object.labels.contains_key(label))
}

fn missing_label_error(new: &NewObject) -> Error {
    let label = new.source.label.unwrap_or_default();
    Error::unexpected_result(format!(
        "an object of that name exists without the label {label}; delete it or give it the label"
    ))
}
