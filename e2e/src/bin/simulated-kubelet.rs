//! The simulated kubelet as a daemon, for demonstrations where no real node can run.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use e2e::Client;
use e2e::kubelet::Kubelet;
use tokio::signal::unix::{SignalKind, signal};

/// Makes the pods of every namespace look as if they ran, until SIGTERM or SIGINT.
/// Refuses a cluster that has a real node.
#[derive(Parser)]
#[command(name = "simulated-kubelet", version)]
struct Args {
    /// The kubeconfig of a throwaway control plane. There is no default
    #[arg(long, env = "KUBECONFIG")]
    kubeconfig: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut terminate, mut interrupt) =
        runtime.block_on(async { anyhow::Ok((signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)) })?;
    let _kubelet = Kubelet::start(Client::new(&args.kubeconfig)?, None)?;
    println!("simulating a node for all namespaces");
    runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    Ok(())
}
