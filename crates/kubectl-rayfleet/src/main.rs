//! `kubectl rayfleet`: what `kubectl rollout` is to a Deployment, and an offline check of manifests.

mod api;
mod arguments;
mod check;
mod complete;
mod history;
mod logs;
mod objects;
mod output;
mod progress;
mod replace;
mod steer;
mod tree;
mod watch;
mod why_unready;

use std::process::ExitCode;

use anyhow::Result;
use api::Api;
use arguments::{Arguments, Command, FleetCommand};
use clap::Parser;
use objects::Objects;
use output::Output;

fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run());
        // A name lookup may hang, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run() -> Result<()> {
    if let Some(words) = complete::request() {
        complete::answer(&words).await;
        return Ok(());
    }
    let Arguments { connection, output, command } = Arguments::parse();
    let out = Output::new(output);
    let command = match command {
        Command::Check(files) => return check::run(&files, &out),
        Command::Completion { shell } => return complete::script(shell, &out),
        Command::Fleet(command) => command,
    };
    let api = Api::connect(&connection).await?;
    match command {
        FleetCommand::Status { fleet, watch: true, timeout } => watch::run(&api, &fleet.name, timeout, &out).await,
        FleetCommand::Status { fleet, .. } => {
            let fleet = api.fleet(&fleet.name).await?;
            tree::show(&fleet, &Objects::of(&fleet, &api).await?, &out);
            Ok(())
        }
        FleetCommand::Logs { fleet, options } => logs::run(&api, &fleet.name, &options, &out).await,
        FleetCommand::History { fleet, revision, diff } => history::run(&api, &fleet.name, revision, diff, &out).await,
        FleetCommand::Undo { fleet, to_revision } => steer::undo(&api, &fleet.name, to_revision, &out).await,
        FleetCommand::Pause(fleet) => steer::pause(&api, &fleet.name, true, &out).await,
        FleetCommand::Resume(fleet) => steer::pause(&api, &fleet.name, false, &out).await,
        FleetCommand::Restart(fleet) => steer::restart(&api, &fleet.name, &out).await,
        FleetCommand::Replace { fleet, cluster, cancel } => {
            replace::run(&api, &fleet.name, &cluster, cancel, &out).await
        }
        FleetCommand::Promote(fleet) => steer::promote(&api, &fleet.name, &out).await,
        FleetCommand::Retry(fleet) => steer::retry(&api, &fleet.name, &out).await,
    }
}
