//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;

/// Shows and steers the rollouts of RayClusterFleets.
#[derive(Parser)]
#[command(name = "kubectl-rayfleet", bin_name = "kubectl rayfleet", version, args_override_self = true)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) connection: Connection,
    /// Print JSON in place of text
    #[arg(short, long, global = true, value_name = "FORMAT", help_heading = "Global options")]
    pub(crate) output: Option<Format>,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Args, Default)]
pub(crate) struct Connection {
    /// The namespace, in place of the context's
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub(crate) namespace: Option<String>,
    /// The context, in place of the current one
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) context: Option<String>,
    /// The kubeconfig, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub(crate) kubeconfig: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Fleet(FleetCommand),
    /// Check manifests, with no cluster
    Check(Files),
    /// Print the script that completes `kubectl-rayfleet` in a shell
    ///
    /// To have kubectl complete `kubectl rayfleet`, link this program as kubectl_complete-rayfleet on your PATH.
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum FleetCommand {
    /// Show a fleet's revisions, clusters and pods, and why any is not ready
    Status {
        #[command(flatten)]
        fleet: Fleet,
        /// Follow the rollout to its end, and exit with 1 if it fails
        #[arg(short, long)]
        watch: bool,
        /// Stop following, and exit with 1, after this long, such as 90s or 1h30m. 0 is never
        #[arg(long, requires = "watch", value_parser = duration, value_name = "DURATION")]
        timeout: Option<Duration>,
    },
    /// Show the log of the pod that is the cause of a fleet's trouble, or else of a head
    Logs {
        #[command(flatten)]
        fleet: Fleet,
        #[command(flatten)]
        options: LogOptions,
    },
    /// List a fleet's revisions, or show how they differ
    History {
        #[command(flatten)]
        fleet: Fleet,
        /// Show this revision's template
        #[arg(long, value_name = "N")]
        revision: Option<i64>,
        /// Show what changed from revision N, by default the one before, to --revision, by default the latest
        #[arg(long, value_name = "N", num_args = 0..=1)]
        diff: Option<Option<i64>>,
    },
    /// Put back an earlier revision's template
    Undo {
        #[command(flatten)]
        fleet: Fleet,
        /// By default the last good revision if the rollout is unfinished, and otherwise the previous one
        #[arg(long, value_name = "N")]
        to_revision: Option<i64>,
    },
    /// Hold back rollouts. Scaling and repair go on
    Pause(Fleet),
    /// End a pause
    Resume(Fleet),
    /// Replace every cluster, by an ordinary rollout
    Restart(Fleet),
    /// Replace one cluster, within the fleet's maxSurge and maxUnavailable, and after its requests have ended
    Replace {
        #[command(flatten)]
        fleet: Fleet,
        /// One of the clusters that `status` shows
        cluster: String,
        /// Call the replacement off
        #[arg(long)]
        cancel: bool,
    },
    /// Let a rollout go on past its canary
    Promote(Fleet),
    /// Try a failed revision again
    Retry(Fleet),
}

#[derive(Args)]
pub(crate) struct Fleet {
    /// The fleet, as NAME or rayclusterfleet/NAME
    #[arg(value_name = "FLEET", value_parser = fleet_name)]
    pub(crate) name: String,
}

#[derive(Args)]
pub(crate) struct LogOptions {
    /// Another of the fleet's pods, or one of its clusters
    #[arg(long, value_name = "NAME")]
    pub(crate) pod: Option<String>,
    /// By default the container that has failed, or else the Ray container
    #[arg(short, long, value_name = "NAME")]
    pub(crate) container: Option<String>,
    /// Show the run before the last restart
    #[arg(short, long)]
    pub(crate) previous: bool,
    /// Go on showing new lines
    #[arg(short, long)]
    pub(crate) follow: bool,
    /// Begin with this many of the last lines
    #[arg(long, value_name = "LINES")]
    pub(crate) tail: Option<u32>,
}

#[derive(Args)]
pub(crate) struct Files {
    /// A file, a folder of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    pub(crate) paths: Vec<PathBuf>,
    /// Look into folders within folders
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    pub(crate) strict: bool,
    /// The largest file to read, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 16)]
    pub(crate) max_size: u32,
    #[command(flatten)]
    pub(crate) limits: ray_api::limits::Limits,
}

fn fleet_name(text: &str) -> Result<String, String> {
    let (kind, name) = text.split_once('/').unwrap_or(("rcf", text));
    let short = kind.split('.').next().unwrap_or_default().to_lowercase();
    if !["rcf", "rayclusterfleet", "rayclusterfleets"].contains(&short.as_str()) {
        return Err(format!("{kind} is not rayclusterfleet"));
    }
    let problem = "a name has only lower-case letters, digits, dashes and dots";
    ray_api::names::is_object_name(name).then(|| name.into()).ok_or_else(|| problem.into())
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    parsed.and_then(|span| span.try_into().ok()).ok_or_else(|| "write it as 90s, 20m or 1h30m".into())
}
