use serde_json::{Value, json};

use super::*;
use crate::Kind;
use crate::testing::{merged, owned_by};

struct Pod;

impl Projection for Pod {
    const SOURCE: Source = Kind { api_version: "v1", name: "Pod", plural: "pods" }.labelled("cluster");

    fn project(_: RawObject) -> Self {
        Self
    }
}

/// In the namespace `a`, with its name as its UID, unless `metadata` says otherwise.
fn pod(name: &str, metadata: Value) -> RawObject {
    let metadata = merged(json!({"name": name, "uid": name, "namespace": "a"}), metadata);
    serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
}

/// Over the namespaces `a` and `b`, which are the informers 0 and 1.
fn cache() -> Cache {
    Cache::new(vec![Watch::of::<Pod>()], &["a".into(), "b".into()])
}

fn names(pods: Vec<Cached<Pod>>) -> Vec<String> {
    pods.iter().map(|pod| pod.meta.name.to_string()).collect()
}

fn owner(uid: &str, namespace: &str) -> Meta {
    Meta { uid: uid.into(), name: "c".into(), namespace: namespace.into(), ..Meta::default() }
}

#[test]
fn children_are_found_by_their_owners_uid_and_only_in_its_namespace() {
    let mut cache = cache();
    cache.insert::<Pod>(pod("mine", json!({"ownerReferences": owned_by("1"), "labels": {"cluster": "c"}})));
    cache.insert::<Pod>(pod("a-namesakes", json!({"ownerReferences": owned_by("2"), "labels": {"cluster": "c"}})));
    cache.insert::<Pod>(pod("elsewhere", json!({"ownerReferences": owned_by("1"), "namespace": "b"})));
    assert_eq!(names(cache.controlled(&owner("1", "a"))), ["mine"]);
    assert_eq!(names(cache.labelled_for(&owner("1", "a"))), ["a-namesakes", "mine"]);
}

#[test]
fn children_are_found_in_name_order_and_at_their_last_version_however_they_came_and_went() {
    let mut cache = cache();
    let child = |name, version| pod(name, json!({"ownerReferences": owned_by("1"), "resourceVersion": version}));
    for (name, version) in [("c", "1"), ("a", "2"), ("d", "3"), ("b", "4"), ("c", "5")] {
        cache.apply(0, Change::Put(child(name, version)));
    }
    cache.apply(0, Change::Removed(child("b", "6")));
    let children = cache.controlled::<Pod>(&owner("1", "a"));
    assert_eq!(children.iter().map(|pod| pod.meta.version).collect::<Vec<_>>(), [2, 5, 3]);
    assert_eq!(names(children), ["a", "c", "d"]);
}

#[test]
fn listed_and_watched_children_of_one_owner_share_its_uid() {
    let mut cache = cache();
    let child = |name, owner| pod(name, json!({"ownerReferences": owned_by(owner)}));
    let listed = [child("p1", "1"), child("p2", "1"), child("q1", "2")].map(Change::Listed);
    for change in
        [Change::ListBegun].into_iter().chain(listed).chain([Change::ListEnded, Change::Put(child("p3", "1"))])
    {
        cache.apply(0, change);
    }
    let owners: Vec<_> = cache.all::<Pod>().map(|pod| pod.meta.controller.clone().unwrap()).collect();
    assert_eq!(owners.iter().map(|uid| &**uid).collect::<Vec<_>>(), ["1", "1", "1", "2"]);
    assert!(owners[..3].iter().all(|uid| std::sync::Arc::ptr_eq(uid, &owners[0])));
}

#[test]
fn the_indexes_follow_a_change_and_both_owners_hear_of_it() {
    let mut cache = cache();
    cache.insert::<Pod>(pod("p", json!({"ownerReferences": owned_by("1")})));
    let changed = cache.apply(0, Change::Put(pod("p", json!({}))));
    assert_eq!(changed.iter().map(|meta| meta.controller.as_deref()).collect::<Vec<_>>(), [Some("1"), None]);
    assert_eq!((names(cache.controlled(&owner("1", "a"))).len(), names(cache.orphans("a"))), (0, vec!["p".into()]));
}

#[test]
fn the_removal_of_an_object_does_not_remove_a_later_one_of_the_same_name() {
    let mut cache = cache();
    cache.insert::<Pod>(pod("p", json!({"uid": "first"})));
    cache.insert::<Pod>(pod("p", json!({"uid": "second"})));
    cache.apply(0, Change::Removed(pod("p", json!({"uid": "first"}))));
    assert!(cache.get::<Pod>("first").is_none());
    assert_eq!(&*cache.named::<Pod>("a", "p").unwrap().meta.uid, "second");
}

#[test]
fn a_list_replaces_its_own_namespace_and_only_once_it_is_whole() {
    let mut cache = cache();
    cache.insert::<Pod>(pod("vanished", json!({})));
    cache.insert::<Pod>(pod("other", json!({"namespace": "b"})));
    let all = |cache: &Cache| names(cache.all::<Pod>().cloned().collect());
    cache.apply(0, Change::ListBegun);
    cache.apply(0, Change::Listed(pod("of-a-list-that-broke-off", json!({}))));
    cache.apply(0, Change::ListBegun);
    cache.apply(0, Change::Listed(pod("new", json!({}))));
    assert_eq!(all(&cache), ["vanished", "other"]);
    cache.apply(0, Change::ListEnded);
    assert_eq!(all(&cache), ["new", "other"]);
    assert!(cache.get::<Pod>("vanished").is_none());
}

#[test]
fn work_begins_once_every_list_is_in_or_has_failed_and_only_in_the_known_namespaces() {
    let mut cache = cache();
    cache.apply(0, Change::ListEnded);
    assert!(!cache.is_usable());
    cache.apply(1, Change::Lost("forbidden".into()));
    assert_eq!((cache.is_usable(), cache.knows("a"), cache.knows("b")), (true, true, false));
    cache.apply(0, Change::Lost("forbidden".into()));
    assert!(!cache.is_usable());
}
