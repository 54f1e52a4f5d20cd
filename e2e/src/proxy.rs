//! A proxy on loopback between a controller and the API server, which fails on request.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures::{StreamExt, stream};
use http::{Method, Request, StatusCode, header};
use kube_client::Config;
use kube_client::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use crate::ControlPlane;
use crate::runtime::{Task, block_on};

/// A request, as a rule sees it.
#[derive(Debug)]
pub struct Call {
    /// Its method.
    pub method: Method,
    /// Its path and query.
    pub path: String,
}

impl Call {
    /// Whether it changes anything but a Lease or an event.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.is_for("leases") && !self.is_for("events") && !self.path.contains("dryRun")
    }

    /// Whether it starts a watch.
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    /// Whether it is about this resource, such as `pods`.
    pub fn is_for(&self, plural: &str) -> bool {
        self.path.split(['/', '?']).any(|part| part == plural)
    }
}

/// What becomes of a request.
pub enum Fault {
    /// Nothing: it is passed on.
    None,
    /// It is answered with this status, and has no effect. A 429 has `Retry-After: 1`.
    Refuse(u16),
    /// It takes effect, and is answered with this status.
    RefuseAfterwards(u16),
    /// It is answered with 504, and takes effect this much later.
    Late(Duration),
    /// It takes effect, and the connection breaks before the answer is whole.
    Drop,
    /// It is never answered, and has no effect.
    Hang,
    /// It takes effect, and this runs before it is answered.
    Then(Box<dyn FnOnce() + Send>),
    /// A watch is told that its version has expired.
    Gone,
}

type Rule = Box<dyn FnMut(&Call) -> Fault + Send>;

/// A running proxy. It adds no credentials of its own.
pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    _server: Task,
}

struct Shared {
    upstream: kube_client::Client,
    rule: Mutex<Rule>,
    /// The watches that are held up, by resource and number. Later ones flow.
    held: watch::Sender<Option<(&'static str, u64)>>,
    /// Counts the watches, and ends those before a number.
    watches: AtomicU64,
    cut: watch::Sender<u64>,
}

impl Proxy {
    /// A proxy that passes everything on.
    pub fn start(plane: &ControlPlane) -> Self {
        let file = Kubeconfig::read_from(plane.kubeconfig()).unwrap();
        block_on(async {
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            (config.auth_info, config.default_retry) = (Default::default(), false);
            let shared = Arc::new(Shared {
                upstream: config.try_into().unwrap(),
                rule: Mutex::new(Box::new(|_| Fault::None)),
                held: watch::Sender::new(None),
                watches: 0.into(),
                cut: watch::Sender::new(0),
            });
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let for_server = shared.clone();
            let router = axum::Router::new().fallback(move |request| serve(for_server.clone(), request));
            let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
            Self { url, shared, _server: Task::spawn(async { axum::serve(listener, router).await.unwrap() }) }
        })
    }

    /// Its address.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Decides the fate of each later request.
    pub fn rule(&self, rule: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Passes everything on again, and lets held watches catch up.
    pub fn heal(&self) {
        self.rule(|_| Fault::None);
        self.shared.held.send_replace(None);
    }

    /// Keeps back the events of the watches of a resource that are open now.
    pub fn hold_watches(&self, plural: &'static str) {
        self.shared.held.send_replace(Some((plural, self.shared.watches.load(Ordering::Relaxed))));
    }

    /// Breaks the watches that are open now.
    pub fn cut_watches(&self) {
        self.shared.cut.send_replace(self.shared.watches.load(Ordering::Relaxed));
    }
}

async fn serve(shared: Arc<Shared>, request: Request<Body>) -> Response {
    let (mut head, body) = request.into_parts();
    let call = Call { method: head.method.clone(), path: head.uri.to_string() };
    let fault = shared.rule.lock()(&call);
    head.headers.remove(header::HOST);
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return refusal(400) };
    let upstream = shared.upstream.clone();
    // A task of its own, so that it goes on if the controller hangs up.
    let forward = move |delay| {
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            upstream.send(Request::from_parts(head, body.into())).await
        })
    };
    let answer = match fault {
        Fault::Refuse(code) => return refusal(code),
        Fault::Hang => std::future::pending().await,
        Fault::Gone => return Response::new(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()),
        Fault::Late(delay) => {
            drop(forward(delay));
            return refusal(504);
        }
        _ => forward(Duration::ZERO).await.unwrap(),
    };
    let Ok(answer) = answer else { return broken() };
    match fault {
        Fault::RefuseAfterwards(code) => return refusal(code),
        Fault::Drop => return broken(),
        Fault::Then(act) => act(),
        _ => {}
    }
    answer.map(|body| if call.is_watch() { watch_body(&shared, call, Body::new(body)) } else { Body::new(body) })
}

fn watch_body(shared: &Shared, call: Call, body: Body) -> Body {
    let number = shared.watches.fetch_add(1, Ordering::Relaxed);
    let (held, mut cut, call) = (shared.held.subscribe(), shared.cut.subscribe(), Arc::new(call));
    let events = body.into_data_stream().then(move |chunk| {
        let (mut held, call) = (held.clone(), call.clone());
        async move {
            drop(
                held.wait_for(|held| !held.is_some_and(|(plural, before)| number < before && call.is_for(plural)))
                    .await,
            );
            chunk
        }
    });
    Body::from_stream(events.take_until(async move { drop(cut.wait_for(|before| number < *before).await) }))
}

fn status(code: u16) -> serde_json::Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": "Injected", "message": "a fault of the proxy"})
}

fn refusal(code: u16) -> Response {
    let response = Response::builder().status(StatusCode::from_u16(code).unwrap());
    let response = if code == 429 { response.header(header::RETRY_AFTER, 1) } else { response };
    response.body(status(code).to_string().into()).unwrap()
}

fn broken() -> Response {
    Response::new(Body::from_stream(stream::once(async { Err::<Bytes, _>(io::Error::other("dropped")) })))
}
