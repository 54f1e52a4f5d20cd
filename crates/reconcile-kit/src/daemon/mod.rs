//! The process around a controller: flags, log, HTTP routes, watches, leader election and shutdown.

mod client;
mod dry_run;
mod events;
mod feed;
mod flags;
mod gateway;
mod lease;
mod logging;
mod metrics;
mod rival;
mod routes;
mod shell;
mod throttle;

use std::process::ExitCode;
use std::rc::Rc;

use client::Client;
use events::Recorder;
pub use flags::{Address, Flags, LogFormat, namespace, switch};
use gateway::Gateway;
use lease::{Elector, Term};
use metrics::Metrics;
use rival::Lookout;
use shell::Shell;
use tokio::signal::unix::{SignalKind, signal};

use crate::engine::Engine;
use crate::{Controller, Uid};

/// What a daemon is called.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// The binary's name.
    pub name: &'static str,
    /// Its version.
    pub version: &'static str,
    /// The source named in its events.
    pub reporter: &'static str,
    /// The default name of its Lease.
    pub lease: &'static str,
    /// Another operator that takes a Lease of that name, and must never work beside this one.
    pub rival: Option<&'static str>,
    /// What to tell someone whose cluster lacks the CRD of this name.
    pub install: fn(&str) -> String,
}

/// Runs `controller` until SIGTERM or SIGINT. It fails only on settings that cannot work.
pub fn run(identity: &Identity, flags: &Flags, controller: impl Controller) -> ExitCode {
    run_with(identity, flags, controller, async |_, _| {})
}

/// The same, with an `observer` of things that no watch shows. It runs for as long as this process leads, and is given
/// a way to have an object planned again.
pub fn run_with<C: Controller>(
    identity: &Identity,
    flags: &Flags,
    controller: C,
    observer: impl AsyncFn(&Engine<C>, &dyn Fn(Uid)),
) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = logging::start(flags).and(runtime.map_err(|error| error.to_string())).and_then(|runtime| {
        let outcome = runtime.block_on(serve(identity, flags, controller, observer));
        // A name lookup may hang, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(|problem| refuse(identity, &problem), |()| ExitCode::SUCCESS)
}

/// Reports settings that cannot work.
pub fn refuse(identity: &Identity, problem: &str) -> ExitCode {
    eprintln!("{}: {problem}", identity.name);
    ExitCode::FAILURE
}

async fn serve<C: Controller>(
    identity: &Identity,
    flags: &Flags,
    controller: C,
    observer: impl AsyncFn(&Engine<C>, &dyn Fn(Uid)),
) -> Result<(), String> {
    let listen = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let namespaces: Vec<_> = flags.watch_namespace.iter().filter(|name| !name.is_empty()).cloned().collect();
    let metrics = Rc::new(Metrics::new(identity).map_err(|error| error.to_string())?);
    let client = Client::connect(flags, identity, metrics.clone()).await?;
    tracing::info!(version = identity.version, namespaces = namespaces.join(","), "starting {}", identity.name);
    let questions = routes::serve(flags).await?;

    let instance = instance_name()?;
    // In a dry run there is no election, so the term never begins and the gateway refuses every request.
    let term = if flags.enable_leader_election || flags.dry_run {
        Term::Until(tokio::time::Instant::now().into())
    } else {
        Term::Unlimited
    };
    let gateway =
        Gateway::new(client, Recorder::new(identity.reporter, instance.clone(), metrics.dropped_events.clone()), term);
    let elector = match &gateway.term {
        Term::Until(term_end) if !flags.dry_run => Some(Elector {
            client: &gateway.client,
            term_end,
            namespace: match flags.leader_election_namespace.as_str() {
                "" => gateway.client.kube.default_namespace().into(),
                given => given.into(),
            },
            name: flags.leader_election_id.clone().unwrap_or_else(|| identity.lease.into()),
            identity: instance,
            state: Default::default(),
        }),
        _ => None,
    };
    let lookout = identity.rival.zip(elector.as_ref()).map(|(rival, elector)| Lookout {
        client: &gateway.client,
        rival: (rival, identity.lease),
        own: (elector.namespace.clone(), elector.name.clone()),
        namespaces: &namespaces,
        finding: Default::default(),
    });
    let engine = Engine::new(controller, &namespaces);
    let shell = Shell {
        identity,
        relists: engine.feeds().iter().map(|_| Default::default()).collect(),
        engine: &engine,
        gateway: &gateway,
        metrics: &metrics,
        elector,
        lookout,
        dry_run: flags.dry_run,
        concurrency: usize::try_from(flags.reconcile_concurrency).unwrap_or(usize::MAX),
        news: Default::default(),
        stopping: false.into(),
    };
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let wake = |uid| {
        engine.wake(uid, jiff::Timestamp::now());
        shell.news.notify_one();
    };
    shell.run(questions, stop, async || observer(&engine, &wake).await).await;
    Ok(())
}

/// The host's name, and a random part that tells a restarted process from the one before.
fn instance_name() -> Result<String, String> {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let mut bytes = [0; 8];
    getrandom::getrandom(&mut bytes).map_err(|error| format!("no source of randomness: {error}"))?;
    Ok(format!("{}{}{:016x}", host.trim(), rival::OUR_MARK, u64::from_ne_bytes(bytes)))
}
