//! Stand-ins for the engines in simulated pods: each serves vLLM's metrics at its pod's loopback address.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::ensure;
use parking_lot::Mutex;
use serde_json::Value;

use crate::kubelet::{Kubelet, loopback_address};
use crate::runtime::{Task, block_on};
use crate::{Object, Scenario, eventually};

/// The pods of one scenario that can have an engine.
const PODS: u32 = 48;
/// An engine runs this many requests, which fill half of its KV cache. Any others wait.
const MAX_RUNNING: u32 = 8;

/// What an engine does when it is scraped.
#[derive(Clone, Debug)]
pub enum Answer {
    /// It reports this many requests, and more tokens than last time.
    Working(u32),
    /// It reports this many requests, and the same tokens.
    Stuck(u32),
    /// It reports no request, and fails every request for a token.
    WorkerDead,
    /// It reports no request, and never answers one.
    HungWhileIdle,
    /// It reports requests and the same tokens, and says that it is paused.
    Paused,
    /// It answers with none of vLLM's series.
    OtherMetrics,
    /// It answers with this text.
    Page(Arc<str>),
    /// It gives this status.
    Status(u16),
    /// It redirects to another path, at which it would answer.
    Redirect,
    /// It never answers.
    Silence,
    /// It never stops.
    Flood,
}

/// The engines of a scenario's pods, which all have the same port.
pub struct Engines {
    port: u16,
    state: Arc<Mutex<State>>,
    _listeners: (TcpListener, Vec<Task>),
}

struct State {
    usual: Answer,
    api_key: Option<String>,
    by_address: HashMap<String, Engine>,
}

#[derive(Default)]
struct Engine {
    answer: Option<Answer>,
    scrapes: u32,
    tokens: u32,
}

impl Scenario {
    /// Gives the pods that start from now on loopback addresses, and idle engines.
    pub fn engines(&self) -> Engines {
        Engines::start(self.kubelet(), PODS)
    }
}

impl Engines {
    /// For the first `pods` pods of this kubelet.
    pub(crate) fn start(kubelet: &Kubelet, pods: u32) -> Self {
        kubelet.use_loopback();
        // Holding the port here keeps other scenarios, whose pods have the same addresses, from getting it.
        let claim = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = claim.local_addr().unwrap().port();
        let state =
            Arc::new(Mutex::new(State { usual: Answer::Working(0), api_key: None, by_address: HashMap::new() }));
        let listen = |number| {
            let listener = block_on(tokio::net::TcpListener::bind((loopback_address(number), port))).unwrap();
            let state = state.clone();
            Task::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    let state = state.clone();
                    thread::spawn(move || respond(stream.into_std()?, &state));
                }
            })
        };
        let listeners = (claim, (0..pods).map(listen).collect());
        Self { port, state, _listeners: listeners }
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Sets the answer of each engine that has none of its own.
    pub fn set_usual(&self, answer: Answer) {
        self.state.lock().usual = answer;
    }

    /// Makes every engine refuse a request for a token that lacks this key.
    pub fn require_key(&self, key: &str) {
        self.state.lock().api_key = Some(key.into());
    }

    /// Sets one pod's answer.
    pub fn set(&self, pod: &Value, answer: Answer) {
        self.with(pod, |engine| engine.answer = Some(answer));
    }

    /// How often a pod has been scraped.
    pub fn scrapes(&self, pod: &Value) -> u32 {
        self.with(pod, |engine| engine.scrapes)
    }

    /// How often all have been scraped.
    pub(crate) fn total_scrapes(&self) -> u32 {
        self.state.lock().by_address.values().map(|engine| engine.scrapes).sum()
    }

    /// Waits until a pod has been scraped `more` times. The controller has then taken in all but the last.
    #[track_caller]
    pub fn until_scraped(&self, pod: &Value, more: u32) {
        let wanted = self.scrapes(pod) + more;
        eventually(&format!("{} to be scraped", pod.name()), || {
            ensure!(self.scrapes(pod) >= wanted, "{} of {wanted} scrapes", self.scrapes(pod));
            Ok(())
        });
    }

    fn with<T>(&self, pod: &Value, act: impl FnOnce(&mut Engine) -> T) -> T {
        act(self
            .state
            .lock()
            .by_address
            .entry(pod["status"]["podIP"].as_str().expect("an address").into())
            .or_default())
    }
}

fn respond(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    stream.set_nonblocking(false)?;
    let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
    let request: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    let path = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (answer, tokens, has_key) = {
        let State { usual, api_key, by_address } = &mut *state.lock();
        let engine = by_address.entry(stream.local_addr()?.ip().to_string()).or_default();
        let answer = engine.answer.as_ref().unwrap_or(usual).clone();
        engine.scrapes += u32::from(path == "/metrics");
        engine.tokens += u32::from(matches!(answer, Answer::Working(1..)));
        let has_key = api_key.as_ref().is_none_or(|key| request.contains(&format!("authorization: Bearer {key}")));
        (answer, engine.tokens, has_key)
    };
    if path != "/metrics" && path != "/moved" {
        let reply = match (path, &answer) {
            ("/is_paused", Answer::Paused) => "200 OK\r\n\r\n{\"is_paused\": true}",
            ("/v1/completions", _) if !has_key => "401 No\r\n\r\n",
            ("/v1/completions", Answer::Working(_)) => "200 OK\r\n\r\n{\"choices\": [{\"text\": \".\"}]}",
            ("/v1/completions", Answer::WorkerDead) => "500 No\r\n\r\n",
            ("/v1/completions", _) => "",
            _ => "404 No\r\n\r\n",
        };
        if !reply.is_empty() {
            write!(stream, "HTTP/1.0 {reply}")?;
            stream.shutdown(Shutdown::Write)?;
        }
        // Closing with the request's body unread would reset the connection.
        lines.for_each(drop);
        return Ok(());
    }
    let metrics = |requests| metrics_text(requests, tokens);
    match answer {
        Answer::Working(requests) | Answer::Stuck(requests) => {
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", metrics(requests))
        }
        Answer::WorkerDead | Answer::HungWhileIdle => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", metrics(0)),
        Answer::Paused => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{}", metrics(3)),
        Answer::OtherMetrics => write!(stream, "HTTP/1.0 200 OK\r\n\r\nray_node_cpu_count 8\n"),
        Answer::Page(page) => write!(stream, "HTTP/1.0 200 OK\r\n\r\n{page}"),
        Answer::Status(code) => write!(stream, "HTTP/1.0 {code} No\r\n\r\n{}", metrics(0)),
        Answer::Redirect if path == "/moved" => {
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n")
        }
        Answer::Redirect => write!(stream, "HTTP/1.0 307 Moved\r\nLocation: /moved\r\n\r\n"),
        // Until the other end hangs up.
        Answer::Silence => {
            lines.for_each(drop);
            Ok(())
        }
        Answer::Flood => {
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n")?;
            let comment = format!("#{}\n", " ".repeat(60_000));
            std::iter::repeat(comment.as_bytes()).try_for_each(|bytes| stream.write_all(bytes))
        }
    }
}

fn metrics_text(requests: u32, tokens: u32) -> String {
    let running = requests.min(MAX_RUNNING);
    let series = [
        ("num_requests_running", f64::from(running)),
        ("num_requests_waiting", f64::from(requests - running)),
        ("kv_cache_usage_perc", f64::from(running) / f64::from(2 * MAX_RUNNING)),
        ("generation_tokens_total", f64::from(tokens)),
    ];
    series.map(|(name, value)| format!("# TYPE vllm:{name} gauge\nvllm:{name} {value:?}\n")).concat()
}
