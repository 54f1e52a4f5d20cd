//! Stand-ins for Ray's dashboard in simulated heads. Each serves the job API, and through `serve.rs` Serve's, at its pod's
//! loopback address.
//!
//! A job whose entrypoint is `true` or `false` succeeds or fails after a second. Any other runs until the test ends it.

mod serve;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use crate::kind::{Kind, POD, RAY_SERVICE};
use crate::runtime::{Task, block_on};
use crate::watch::{Change, follow};
use crate::{Api, Object, Scenario, manifest};

const SHORT_JOB_MILLIS: i64 = 1000;

/// What a dashboard does in place of answering.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// It never answers.
    Silence,
    /// It redirects to a path at which it would answer.
    Redirect,
    /// It sends 8 MiB.
    Flood,
    /// It gives this status, and a body that says that the job has failed.
    Status(u16),
}

/// The dashboards of a namespace's heads, which all have the same port.
pub struct Dashboards {
    port: u16,
    serve_port: u16,
    heads: Arc<Mutex<Heads>>,
    _tasks: [Task; 3],
}

#[derive(Default)]
struct Heads {
    /// By the name of its cluster.
    live: HashMap<String, Head>,
    /// By the start of a cluster's name.
    troubles: HashMap<String, Trouble>,
    token: Option<String>,
    /// The submission of each job that has been started.
    runs: Vec<Value>,
    /// The method and path of each request.
    requests: Vec<String>,
    /// Whether a Serve config that is sent now stays DEPLOYING.
    is_loading: bool,
}

struct Head {
    pod_uid: String,
    address: String,
    restarts: u32,
    jobs: HashMap<String, Value>,
    serve: serve::Serve,
}

impl Scenario {
    /// Gives the pods that start from now on loopback addresses, and the heads dashboards.
    pub fn dashboards(&self) -> Dashboards {
        self.kubelet().use_loopback();
        Dashboards::start(self)
    }
}

impl Dashboards {
    pub(crate) fn start(api: &Api) -> Self {
        let heads = Arc::<Mutex<Heads>>::default();
        let (dashboard, proxy, followed) = (listen(), listen(), heads.clone());
        let [port, serve_port] = [&dashboard, &proxy].map(|listener| listener.local_addr().unwrap().port());
        let serve = |listener| {
            let router = Router::new().fallback(respond).with_state(heads.clone());
            Task::spawn(async move { _ = axum::serve(listener, router).await })
        };
        let pods = follow(api.client.clone(), POD.path(Some(api.namespace())), move |it| followed.lock().note(it));
        let tasks = [Task::spawn(pods), serve(dashboard), serve(proxy)];
        Self { port, serve_port, heads, _tasks: tasks }
    }

    /// A copy of a RayJob, a RayService or a RayCluster, whose head has its dashboard here.
    pub fn serving(&self, manifest: &Value) -> Value {
        let kind = Kind::of(manifest);
        let at = format!("{}/headGroupSpec/template/spec/containers/0/ports", manifest::cluster_spec_of(kind));
        let mut ports = manifest.items(&at).to_vec();
        let serve = (kind == RAY_SERVICE).then_some(("serve", self.serve_port));
        for (name, number) in [("dashboard", self.port)].into_iter().chain(serve) {
            ports.retain(|port| port["name"] != name);
            ports.push(json!({"name": name, "containerPort": number}));
        }
        manifest.with(&at, ports)
    }

    /// The port of every head's dashboard.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// For `HTTP_PROXY`. KubeRay calls a Service's name, which nothing resolves here.
    pub fn as_proxy(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Sets or ends the trouble of the clusters whose names begin so.
    pub fn set_trouble(&self, prefix: &str, trouble: Option<Trouble>) {
        let troubles = &mut self.heads.lock().troubles;
        troubles.remove(prefix);
        troubles.extend(trouble.map(|trouble| (prefix.into(), trouble)));
    }

    /// Makes every dashboard refuse a request that lacks this token.
    pub fn require_token(&self, token: &str) {
        self.heads.lock().token = Some(token.into());
    }

    /// Submits a job under this ID to a RayJob's cluster, as its submitter or its user would.
    pub fn submit(&self, job: &Value, id: &str) {
        let submission = json!({"submission_id": id, "entrypoint": job["spec"]["entrypoint"]});
        assert!(self.heads.lock().submit(job.text("/status/rayClusterName"), submission).is_success());
    }

    /// Ends a RayJob's job with a status of Ray's.
    pub fn end(&self, job: &Value, status: &str) {
        self.with_head(job, |head| end(head.jobs.get_mut(job.text("/status/jobId")).expect("a job in Ray"), status));
    }

    /// Ray's status of a RayJob's job, or an empty text.
    pub fn status(&self, job: &Value) -> String {
        self.with_head(job, |head| head.jobs.get(job.text("/status/jobId")).map_or("", |it| it.text("/status")).into())
    }

    /// Restarts the container of a RayJob's head, which forgets its jobs.
    pub fn restart_head(&self, job: &Value) {
        self.with_head(job, |head| (head.restarts, head.jobs) = (head.restarts + 1, HashMap::new()));
    }

    /// The submission of each job that has been started under an ID that begins so.
    pub fn runs(&self, prefix: &str) -> Vec<Value> {
        self.heads.lock().runs.iter().filter(|run| run.text("/submission_id").starts_with(prefix)).cloned().collect()
    }

    /// The method and path of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.heads.lock().requests.clone()
    }

    fn with_head<T>(&self, job: &Value, act: impl FnOnce(&mut Head) -> T) -> T {
        act(self.heads.lock().live.get_mut(job.text("/status/rayClusterName")).expect("a running head"))
    }
}

impl Heads {
    fn note(&mut self, change: Change) {
        match change {
            Change::Listed(pods) => pods.into_iter().for_each(|pod| self.note(Change::Written(pod))),
            Change::Deleted(pod) => self.live.retain(|_, head| head.pod_uid != pod.uid()),
            Change::Written(pod) if pod.label("ray.io/node-type") == Some("head") => {
                let (cluster, address) = (pod.label("ray.io/cluster").unwrap_or_default(), pod.text("/status/podIP"));
                if !address.is_empty() && self.live.get(cluster).is_none_or(|head| head.pod_uid != pod.uid()) {
                    let head = Head {
                        pod_uid: pod.uid().into(),
                        address: address.into(),
                        restarts: 0,
                        jobs: HashMap::new(),
                        serve: Default::default(),
                    };
                    self.live.insert(cluster.into(), head);
                }
            }
            Change::Written(_) => {}
        }
    }

    /// The host is a pod's address, or a head Service's name.
    fn cluster_at(&self, host: &str) -> Option<String> {
        let (address, _) = host.split_once(':')?;
        let named = host.split_once("-head-svc.").map(|(cluster, _)| cluster);
        if named.is_none() && address.contains(".svc.") && self.live.len() == 1 {
            // A Service with a name of the user's choice.
            return self.live.keys().next().cloned();
        }
        let mut heads = self.live.iter();
        heads.find(|(cluster, head)| head.address == address || named == Some(cluster)).map(|(name, _)| name.clone())
    }

    fn submit(&mut self, cluster: &str, submission: Value) -> StatusCode {
        let (jobs, id) =
            (&mut self.live.get_mut(cluster).expect("a running head").jobs, submission.text("/submission_id"));
        if jobs.contains_key(id) {
            return StatusCode::INTERNAL_SERVER_ERROR;
        }
        jobs.insert(id.into(), submission.with("/status", "RUNNING").with("/start_time", now()));
        self.runs.push(submission);
        StatusCode::OK
    }

    fn answer(&mut self, cluster: &str, method: &Method, path: &str, body: &str) -> (StatusCode, String) {
        if path == "/api/jobs/" && method == Method::POST {
            let submission: Value = serde_json::from_str(body).unwrap();
            let accepted = json!({"job_id": submission["submission_id"], "submission_id": submission["submission_id"]});
            return match self.submit(cluster, submission) {
                StatusCode::OK => (StatusCode::OK, accepted.to_string()),
                refused => (refused, "Please use a different submission_id.".into()),
            };
        }
        let head = self.live.get_mut(cluster).expect("a running head");
        if let Some(answer) = head.serve.answer(method, path, body, self.is_loading) {
            return answer;
        }
        let Some(id) = path.strip_prefix("/api/jobs/").map(|rest| rest.trim_end_matches("/stop")) else {
            let session = format!("session_{}_{}", head.pod_uid, head.restarts);
            return (StatusCode::OK, json!({"ray_version": "2.58.2", "session_name": session}).to_string());
        };
        let Some(job) = head.jobs.get_mut(id) else {
            return (StatusCode::NOT_FOUND, format!("Job {id} does not exist"));
        };
        if method == Method::POST {
            return (StatusCode::OK, json!({"stopped": end(job, "STOPPED")}).to_string());
        }
        let is_over = job["start_time"].as_i64() < Some(now() - SHORT_JOB_MILLIS);
        match job.text("/entrypoint") {
            "true" if is_over => _ = end(job, "SUCCEEDED"),
            "false" if is_over => _ = end(job, "FAILED"),
            _ => {}
        }
        (StatusCode::OK, job.to_string())
    }
}

/// On every loopback address, and no other.
fn listen() -> TcpListener {
    let listener = block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind_device(Some(b"lo"))?;
        socket.bind(([0, 0, 0, 0], 0).into())?;
        socket.listen(1024)
    });
    listener.unwrap()
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Gives whether it was running.
fn end(job: &mut Value, status: &str) -> bool {
    let was_running = job["status"] == "RUNNING";
    if was_running {
        *job = job.with("/status", status).with("/end_time", now()).with("/message", format!("Ray says {status}"));
    }
    was_running
}

async fn respond(
    State(heads): State<Arc<Mutex<Heads>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let trouble = {
        let mut heads = heads.lock();
        heads.requests.push(format!("{method} {}", uri.path()));
        let Some(cluster) = heads.cluster_at(header("host")) else { return StatusCode::BAD_GATEWAY.into_response() };
        let is_for_dashboard = uri.path() != serve::HEALTH_PATH;
        if is_for_dashboard
            && heads.token.as_ref().is_some_and(|token| header("x-ray-authorization") != format!("Bearer {token}"))
        {
            return StatusCode::FORBIDDEN.into_response();
        }
        match heads.troubles.iter().find(|(prefix, _)| cluster.starts_with(*prefix)) {
            Some((_, trouble)) => *trouble,
            None => return heads.answer(&cluster, &method, uri.path(), &body).into_response(),
        }
    };
    match trouble {
        Trouble::Silence => std::future::pending().await,
        Trouble::Redirect => (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved")]).into_response(),
        Trouble::Flood => " ".repeat(8 << 20).into_response(),
        Trouble::Status(code) => (StatusCode::from_u16(code).unwrap(), r#"{"status": "FAILED"}"#).into_response(),
    }
}
