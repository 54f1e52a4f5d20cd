//! The process around a controller: flags, log, HTTP routes, watches, leader election and shutdown.

mod caller;
mod client;
mod conflicting_operator;
mod control_loop;
mod dry_run;
mod events;
mod fenced_client;
mod flags;
mod identity;
mod informer;
mod lease;
mod logging;
mod manager;
mod metrics;
mod observer;
mod routes;
mod secrets;
mod throttle;

use std::process::ExitCode;
use std::rc::Rc;

use caller::Caller;
pub use caller::Route;
use client::Client;
use conflicting_operator::ConflictingOperatorCheck;
use control_loop::{AnyLoop, ControlLoop, Shared};
use events::Recorder;
use fenced_client::FencedClient;
pub use flags::{Address, Flags, LogFormat, namespace, switch};
pub use identity::Identity;
use lease::{Elector, Term};
use manager::Manager;
use metrics::Metrics;
pub use observer::Handle;
pub use secrets::SecretError;
use tokio::signal::unix::{SignalKind, signal};

use crate::runtime::Runtime;
use crate::{Controller, Uid};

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
    observer: impl AsyncFn(&Runtime<C>, &dyn Fn(Uid)),
) -> ExitCode {
    run_with_handle(identity, flags, controller, async |runtime, handle| observer(runtime, handle.wake).await)
}

/// The same, for an observer that also reads objects which are not watched.
pub fn run_with_handle<C: Controller>(
    identity: &Identity,
    flags: &Flags,
    controller: C,
    observer: impl AsyncFn(&Runtime<C>, &Handle<'_>),
) -> ExitCode {
    Daemon::new(identity, flags).run(controller, None::<C>, observer)
}

/// A process, for what the functions above do not offer.
pub struct Daemon<'a> {
    /// Its names.
    pub identity: &'a Identity,
    /// Its flags.
    pub flags: &'a Flags,
    /// The Lease of [`Identity::rival`]. If that is not [`Identity::lease`], the process stands by while it is held.
    pub rival_lease: &'static str,
    /// How the calls of its plans reach their pods.
    pub route: Route,
}

impl<'a> Daemon<'a> {
    /// The process that [`run`] runs.
    pub fn new(identity: &'a Identity, flags: &'a Flags) -> Self {
        Self { identity, flags, rival_lease: identity.lease, route: Route::Direct }
    }

    /// As [`run_with_handle`], with a `second` controller under the same Lease.
    pub fn run<C: Controller>(
        &self,
        controller: C,
        second: Option<impl Controller>,
        observer: impl AsyncFn(&Runtime<C>, &Handle<'_>),
    ) -> ExitCode {
        let threads = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let outcome = logging::start(self.flags).and(threads.map_err(|error| error.to_string())).and_then(|threads| {
            let outcome = threads.block_on(serve(self, controller, second, observer));
            // A name lookup may hang, and must not hold up the exit.
            threads.shutdown_background();
            outcome
        });
        outcome.map_or_else(|problem| refuse(self.identity, &problem), |()| ExitCode::SUCCESS)
    }
}

/// Reports settings that cannot work.
pub fn refuse(identity: &Identity, problem: &str) -> ExitCode {
    eprintln!("{}: {problem}", identity.name);
    ExitCode::FAILURE
}

async fn serve<C: Controller>(
    &Daemon { identity, flags, rival_lease, route }: &Daemon<'_>,
    controller: C,
    second: Option<impl Controller>,
    observer: impl AsyncFn(&Runtime<C>, &Handle<'_>),
) -> Result<(), String> {
    let listen = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let namespaces: Vec<_> = flags.watch_namespace.iter().filter(|name| !name.is_empty()).cloned().collect();
    let metrics = Rc::new(Metrics::new(identity).map_err(|error| error.to_string())?);
    let client = Client::connect(flags, identity, metrics.clone()).await?;
    tracing::info!(version = identity.version, namespaces = namespaces.join(","), "starting {}", identity.name);
    let questions = routes::serve(flags).await?;

    let instance = instance_name()?;
    // In a dry run there is no election, so the term never begins and the fenced client refuses every request.
    let term = if flags.enable_leader_election || flags.dry_run {
        Term::Until(tokio::time::Instant::now().into())
    } else {
        Term::Unlimited
    };
    let fenced = FencedClient::new(
        client,
        Recorder::new(identity.reporter, instance.clone(), metrics.dropped_events.clone()),
        term,
    );
    let elector = match &fenced.term {
        Term::Until(term_end) if !flags.dry_run => Some(Elector {
            client: &fenced.client,
            term_end,
            namespace: match flags.leader_election_namespace.as_str() {
                "" => fenced.client.kube.default_namespace().into(),
                given => given.into(),
            },
            name: flags.leader_election_id.clone().unwrap_or_else(|| identity.lease.into()),
            identity: instance,
            state: Default::default(),
        }),
        _ => None,
    };
    let conflict_check = identity.rival.zip(elector.as_ref()).map(|(rival, elector)| ConflictingOperatorCheck {
        client: &fenced.client,
        operator: rival,
        operators_lease: rival_lease,
        stands_by: rival_lease != identity.lease,
        own_lease_namespace: elector.namespace.clone(),
        own_lease: elector.name.clone(),
        namespaces: &namespaces,
        finding: Default::default(),
    });
    let shared = Shared {
        identity,
        fenced: &fenced,
        caller: Caller::new(&fenced, route),
        metrics: &metrics,
        dry_run: flags.dry_run,
        concurrency: usize::try_from(flags.reconcile_concurrency).unwrap_or(usize::MAX),
        stopping: false.into(),
    };
    let first = ControlLoop::new(&shared, controller, &namespaces);
    let second = second.map(|second| ControlLoop::new(&shared, second, &namespaces));
    let mut loops: Vec<&dyn AnyLoop> = vec![&first];
    if let Some(second) = &second {
        loops.push(second);
    }
    let manager = Manager { shared: &shared, loops, elector, conflict_check };
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let wake = |uid| {
        first.runtime.wake_urgently(uid, jiff::Timestamp::now());
        first.notify();
    };
    let handle = Handle { wake: &wake, fenced: &fenced };
    manager.run(questions, stop, async || observer(&first.runtime, &handle).await).await;
    Ok(())
}

/// The host's name, and a random part that tells a restarted process from the one before.
fn instance_name() -> Result<String, String> {
    let host = hostname::get().unwrap_or_default();
    let mut bytes = [0; 8];
    getrandom::getrandom(&mut bytes).map_err(|error| format!("no source of randomness: {error}"))?;
    Ok(format!("{}{}{:016x}", host.to_string_lossy(), conflicting_operator::OUR_MARK, u64::from_ne_bytes(bytes)))
}
