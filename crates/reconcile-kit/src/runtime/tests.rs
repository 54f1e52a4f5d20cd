//! The executor and its expectations, against an API server whose answers the test chooses.

use std::cell::{Cell, RefCell};

use futures::FutureExt;
use serde_json::{Value, json};

use super::*;
use crate::testing::{at, owned_by};
use crate::{Action, Event, Failure, Kind, NewObject, Object, Plan, RawObject, Reasons, Step};

const REASONS: Reasons = Reasons::new("Done", "Failed");
const CHILD_INFORMER: usize = 1;

struct Parent;
struct Child;

impl Projection for Parent {
    const SOURCE: Source = Kind { api_version: "example.com/v1", name: "Parent", plural: "parents" }.all();

    fn project(_: RawObject) -> Self {
        Self
    }
}

impl Projection for Child {
    const SOURCE: Source = Kind { api_version: "example.com/v1", name: "Child", plural: "children" }.all();

    fn project(_: RawObject) -> Self {
        Self
    }
}

type Planner = fn(&[crate::Cached<Child>], &mut Context) -> Vec<Step>;

/// Plans whatever the test says, and keeps the failures of the last reconcile.
struct Scripted {
    planner: Planner,
    failures: RefCell<Vec<Failure>>,
}

impl Controller for Scripted {
    type Primary = Parent;
    type Status = ();

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::of::<Child>()]
    }

    fn map_to_primaries(&self, _: Source, _: &Meta, _: &Cache) -> Vec<Uid> {
        Vec::new()
    }

    fn plan(&self, parent: &Object<Parent>, cache: &Cache, context: &mut Context) -> Plan<()> {
        let steps = (self.planner)(&cache.controlled::<Child>(&parent.meta), context);
        Plan { steps, status: Some(()), ..Plan::default() }
    }

    fn finalize_status(&self, _: &Object<Parent>, (): (), failures: &[Failure], _: Timestamp) -> Option<()> {
        self.failures.replace(failures.to_vec());
        None
    }
}

/// Gives the HTTP status for a request, which is described as "verb name". 0 is no answer.
type Answers = fn(&str) -> u16;

struct Api {
    answers: Cell<Answers>,
    now: Cell<Timestamp>,
    requests: RefCell<Vec<String>>,
}

impl ApiClient for Api {
    fn now(&self) -> Timestamp {
        self.now.get()
    }

    fn entropy(&self) -> Result<[u8; 32], String> {
        Ok([0; 32])
    }

    async fn send(&self, request: Request) -> Result<Vec<u8>, Error> {
        let described = format!("{} {}", request.verb.name(), request.name);
        let code = self.answers.get()(&described);
        self.requests.borrow_mut().push(described);
        if code != 200 {
            return Err(Error { code, reason: String::new(), message: "refused".into() });
        }
        Ok(json!({"metadata": {"name": request.name, "resourceVersion": "50"}}).to_string().into())
    }

    fn record(&self, _: Kind, _: &Meta, _: Event) {}
}

struct World {
    runtime: Runtime<Scripted>,
    api: Api,
}

fn raw(metadata: Value) -> RawObject {
    serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
}

fn child(name: &str, version: u64) -> RawObject {
    let (version, owners) = (version.to_string(), owned_by("parent"));
    raw(json!({"name": name, "uid": name, "namespace": "ns", "resourceVersion": version, "ownerReferences": owners}))
}

impl World {
    /// A parent with these children.
    fn new(children: &[&str], planner: Planner, answers: Answers) -> Self {
        let runtime = Runtime::new(Scripted { planner, failures: RefCell::default() }, &[]);
        let api = Api { answers: Cell::new(answers), now: Cell::new(at(0)), requests: RefCell::default() };
        let world = Self { runtime, api };
        world.list(0, vec![raw(json!({"name": "parent", "uid": "parent", "namespace": "ns"}))]);
        world.list(CHILD_INFORMER, children.iter().map(|name| child(name, 1)).collect());
        world
    }

    fn list(&self, informer: usize, objects: Vec<RawObject>) {
        let listed = objects.into_iter().map(Change::Listed);
        for change in [Change::ListBegun].into_iter().chain(listed).chain([Change::ListEnded]) {
            self.runtime.ingest(informer, change, self.api.now());
        }
    }

    /// Reconciles the parent at this second, and gives the requests that were sent.
    fn reconcile(&self, second: i64) -> Vec<String> {
        self.api.now.set(at(second));
        self.runtime.wake("parent".into(), at(second));
        let (uid, _) = self.runtime.take(at(second)).unwrap();
        self.runtime.reconcile(uid, &self.api).now_or_never().unwrap();
        self.api.requests.take()
    }

    fn failures(&self) -> Vec<String> {
        self.runtime.controller().failures.borrow().iter().map(|failure| failure.message.clone()).collect()
    }
}

fn delete_all(children: &[crate::Cached<Child>], _: &mut Context) -> Vec<Step> {
    vec![Step::new(REASONS, children.iter().map(|child| Action::Delete((&**child).into())))]
}

/// Creates children until there are `COUNT`.
fn keep<const COUNT: usize>(children: &[crate::Cached<Child>], context: &mut Context) -> Vec<Step> {
    let create = |_| {
        let name = context.names.unique("child-", |name| children.iter().any(|child| *child.meta.name == *name));
        Action::Create(NewObject::new(Child::SOURCE, name, Default::default(), json!({})))
    };
    vec![Step::new(REASONS, (children.len()..COUNT).map(create))]
}

fn name_in(request: &str) -> &str {
    request.split_once(' ').unwrap().1
}

#[test]
fn a_refused_create_costs_one_request_and_is_tried_again_after_a_backoff() {
    let world = World::new(&[], keep::<9>, |_| 403);
    assert_eq!(world.reconcile(0).len(), 1);
    assert_eq!((world.reconcile(0).len(), world.failures().len()), (0, 1));
    world.api.answers.set(|_| 200);
    assert_eq!(world.reconcile(1).len(), 9);
}

#[test]
fn a_delete_that_is_refused_does_not_hold_back_the_others() {
    let world = World::new(&["a", "b", "c", "d"], delete_all, |request| if request == "delete a" { 403 } else { 200 });
    assert_eq!(world.reconcile(0), ["delete a", "delete b", "delete c", "delete d"]);
    assert_eq!(world.failures(), ["cannot delete Child a: refused"]);
}

#[test]
fn a_patch_that_is_refused_does_not_hold_back_the_others() {
    let patch_all: Planner =
        |children, _| vec![Step::new(REASONS, children.iter().map(|child| Action::merge(child, json!({}))))];
    let world = World::new(&["a", "b"], patch_all, |request| if request == "patch a" { 400 } else { 200 });
    assert_eq!(world.reconcile(0), ["patch a", "patch b"]);
}

#[test]
fn deletes_stop_when_the_api_server_is_in_trouble_or_refuses_them_all() {
    let names: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let overloaded: [Answers; 3] = [|_| 429, |_| 500, |_| 0];
    for answers in overloaded {
        assert_eq!(World::new(&names, delete_all, answers).reconcile(0).len(), 1);
    }
    assert_eq!(World::new(&names, delete_all, |_| 403).reconcile(0).len(), 1 + 2 + 4 + 8 + 16 + 32);
}

#[test]
fn nothing_is_written_after_a_read_that_fails_in_the_same_step() {
    let read_then_delete: Planner = |children, _| {
        let reads = ["x", "y"].map(|name| Action::Require(Child::SOURCE, name.into()));
        vec![Step::new(REASONS, reads.into_iter().chain([Action::Delete((&*children[0]).into())]))]
    };
    // The second read would share a batch with the delete.
    let world = World::new(&["a"], read_then_delete, |request| if request == "get y" { 403 } else { 200 });
    assert_eq!(world.reconcile(0), ["get x", "get y"]);
    world.api.answers.set(|_| 200);
    assert_eq!(world.reconcile(1), ["get x", "get y", "delete a"]);
}

#[test]
fn only_a_required_step_holds_back_the_later_ones() {
    fn steps(children: &[crate::Cached<Child>], required: bool) -> Vec<Step> {
        let delete = |child: &crate::Cached<Child>| Step::new(REASONS, [Action::Delete((&**child).into())]);
        vec![Step { required, ..delete(&children[0]) }, delete(&children[1]).scoped("second")]
    }
    assert_eq!(World::new(&["a", "b"], |children, _| steps(children, true), |_| 403).reconcile(0).len(), 1);
    assert_eq!(World::new(&["a", "b"], |children, _| steps(children, false), |_| 403).reconcile(0).len(), 2);
}

#[test]
fn a_conflict_is_no_failure_and_the_next_plan_waits_for_the_change() {
    let world = World::new(&["a", "b"], delete_all, |_| 409);
    assert_eq!(world.reconcile(0), ["delete a"]);
    assert_eq!((world.reconcile(1).len(), world.failures().len()), (0, 0));
    world.runtime.ingest(CHILD_INFORMER, Change::Put(child("a", 2)), at(1));
    assert_eq!(world.reconcile(2), ["delete a"]);
}

#[test]
fn nothing_is_planned_until_the_cache_shows_a_create_however_long_that_takes() {
    let world = World::new(&[], keep::<1>, |_| 200);
    assert_eq!(world.reconcile(0).len(), 1);
    assert_eq!((world.reconcile(29).len(), world.runtime.take_relists().len()), (0, 0));
    assert_eq!((world.reconcile(3600).len(), Vec::from_iter(world.runtime.take_relists())), (0, vec![CHILD_INFORMER]));
    // A list that began after the create would have shown the child, so it has gone again.
    world.list(CHILD_INFORMER, Vec::new());
    assert_eq!(world.reconcile(3601).len(), 1);
}

#[test]
fn a_list_that_began_before_a_write_does_not_end_the_wait_for_it() {
    let world = World::new(&[], keep::<1>, |_| 200);
    world.runtime.ingest(CHILD_INFORMER, Change::ListBegun, at(0));
    assert_eq!(world.reconcile(0).len(), 1);
    world.runtime.ingest(CHILD_INFORMER, Change::ListEnded, at(0));
    assert_eq!(world.reconcile(1).len(), 0);
}

#[test]
fn a_create_that_timed_out_is_looked_up_and_tried_again_under_the_same_name() {
    let world = World::new(&[], keep::<1>, |request| if request.starts_with("get") { 404 } else { 0 });
    let first = world.reconcile(0).remove(0);
    assert_eq!(world.reconcile(1), [format!("get {}", name_in(&first)), first]);
}

#[test]
fn a_create_that_timed_out_and_took_effect_is_not_repeated() {
    let world = World::new(&[], keep::<1>, |request| if request.starts_with("get") { 200 } else { 504 });
    let first = world.reconcile(0).remove(0);
    assert_eq!(world.reconcile(1), [format!("get {}", name_in(&first))]);
    world.runtime.ingest(CHILD_INFORMER, Change::Put(child(name_in(&first), 50)), at(2));
    assert_eq!(world.reconcile(2).len(), 0);
}

#[test]
fn a_standby_queues_only_the_objects_that_still_exist() {
    let runtime = Runtime::new(Scripted { planner: |_, _| Vec::new(), failures: RefCell::default() }, &[]);
    let parent = |name: &str| raw(json!({"name": name, "uid": name, "namespace": "ns"}));
    for name in ["deleted", "unlisted", "listed"] {
        runtime.ingest(0, Change::Put(parent(name)), at(0));
    }
    runtime.ingest(0, Change::Removed(parent("deleted")), at(0));
    assert_eq!(runtime.depth(), 2);
    for change in [Change::ListBegun, Change::Listed(parent("listed")), Change::ListEnded] {
        runtime.ingest(0, change, at(0));
    }
    assert_eq!(runtime.depth(), 1);
}
