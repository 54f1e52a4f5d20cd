use super::*;

/// An API server with one Lease, which refuses a write that is not for its present version.
#[derive(Default)]
struct Api {
    lease: RefCell<Option<Lease>>,
    is_down: Cell<bool>,
}

impl LeaseApi for Api {
    async fn send(&self, request: &Request) -> Result<Vec<u8>, Error> {
        let refuse = |code| Error { code, reason: String::new(), message: String::new() };
        if self.is_down.get() {
            return Err(Error::unanswered("down"));
        }
        let mut stored = self.lease.borrow_mut();
        if request.verb != Verb::Get {
            let mut lease: Lease = serde_json::from_slice(&request.body).unwrap();
            let version = stored.as_ref().and_then(|stored| stored.metadata.resource_version.clone());
            if lease.metadata.resource_version != version {
                return Err(refuse(409));
            }
            lease.metadata.resource_version = Some(version.unwrap_or_default() + "1");
            *stored = Some(lease);
        }
        Ok(serde_json::to_vec(stored.as_ref().ok_or(refuse(404))?).unwrap())
    }
}

fn elector<'a>(api: &'a Api, term_end: &'a Cell<Instant>, identity: &str) -> Elector<'a, Api> {
    let (namespace, name) = ("ns".into(), "lease".into());
    Elector { client: api, term_end, namespace, name, identity: identity.into(), state: RefCell::default() }
}

fn terms() -> [Cell<Instant>; 2] {
    [Instant::now(); 2].map(Cell::new)
}

fn leads(elector: &Elector<'_, Api>) -> bool {
    Instant::now() < elector.term_end.get()
}

/// As if it had seen the Lease unchanged for longer than its duration.
fn let_expire(elector: &Elector<'_, Api>) {
    elector.state.borrow_mut().lease.as_mut().unwrap().1 -= Duration::from_secs(16);
}

async fn finds_it_free(elector: &Elector<'_, Api>) -> bool {
    elector.read().await.unwrap();
    elector.is_free()
}

#[tokio::test]
async fn of_two_that_find_the_lease_free_only_the_first_to_write_leads() {
    let (api, terms) = (Api::default(), terms());
    let (a, b) = (elector(&api, &terms[0], "a"), elector(&api, &terms[1], "b"));
    assert!(finds_it_free(&a).await && finds_it_free(&b).await);
    a.claim().await.unwrap();
    assert_eq!(b.claim().await.unwrap_err().code, 409);
    assert_eq!((leads(&a), leads(&b)), (true, false));
}

#[tokio::test]
async fn a_lease_expires_only_once_it_has_been_seen_unchanged_whatever_time_it_states() {
    let (api, terms) = (Api::default(), terms());
    let (a, b) = (elector(&api, &terms[0], "a"), elector(&api, &terms[1], "b"));
    a.claim().await.unwrap();
    api.lease.borrow_mut().as_mut().unwrap().spec.as_mut().unwrap().renew_time = Some(MicroTime(Timestamp::UNIX_EPOCH));
    assert!(!finds_it_free(&b).await);
    let_expire(&b);
    a.claim().await.unwrap();
    assert!(!finds_it_free(&b).await, "a renewal starts the wait again");
    let_expire(&b);
    assert!(b.acquire(async || ()).await, "the cache must be listed again after another has led");
    assert!(leads(&b));
}

#[tokio::test]
async fn a_deleted_lease_is_not_free_while_its_holder_may_still_be_leading() {
    let (api, terms) = (Api::default(), terms());
    let (a, b) = (elector(&api, &terms[0], "a"), elector(&api, &terms[1], "b"));
    a.claim().await.unwrap();
    b.peek().await;
    api.lease.take();
    assert!(!finds_it_free(&b).await);
    let_expire(&b);
    assert!(finds_it_free(&b).await);
}

#[tokio::test]
async fn a_release_ends_the_term_and_frees_the_lease_at_once() {
    let (api, terms) = (Api::default(), terms());
    let (a, b) = (elector(&api, &terms[0], "a"), elector(&api, &terms[1], "b"));
    a.peek().await;
    assert!(!a.acquire(async || ()).await, "nobody has led before");
    b.release().await;
    assert!(!finds_it_free(&b).await, "only its holder can release it");
    a.release().await;
    assert!(!leads(&a) && finds_it_free(&b).await);
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_at_the_end_of_its_term() {
    let (api, terms) = (Api::default(), terms());
    let a = elector(&api, &terms[0], "a");
    a.claim().await.unwrap();
    api.is_down.set(true);
    a.term_end.set(Instant::now() + Duration::from_millis(10));
    timeout(TERM, a.hold()).await.unwrap();
    assert!(!leads(&a));
}

#[tokio::test]
async fn a_leader_that_has_lost_its_term_frees_the_lease_only_once_its_requests_have_had_time_to_land() {
    let (api, terms) = (Api::default(), terms());
    let (a, b) = (elector(&api, &terms[0], "a"), elector(&api, &terms[1], "b"));
    a.claim().await.unwrap();
    a.term_end.set(Instant::now());
    a.hold().await;
    a.release().await;
    assert!(!finds_it_free(&b).await);
    *a.state.borrow_mut().interrupted.as_mut().unwrap() -= MARGIN;
    a.release().await;
    assert!(finds_it_free(&b).await);
}
