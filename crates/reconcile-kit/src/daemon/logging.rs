//! The log, as JSON or text.

use std::fs::File;
use std::sync::Arc;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry};

use super::{Flags, LogFormat};

pub(super) fn start(flags: &Flags) -> Result<(), String> {
    let mut layers = vec![layer(flags.log_stdout_encoder, std::io::stdout)];
    if let Some(path) = flags.log_file_path.as_ref().filter(|path| !path.as_os_str().is_empty()) {
        let file = File::options().create(true).append(true).open(path);
        let file = file.map_err(|error| format!("--log-file-path: cannot open {}: {error}", path.display()))?;
        layers.push(layer(flags.log_file_encoder, Arc::new(file)));
    }
    // The libraries' lines repeat ours with less context, and some quote whole objects.
    let silenced = ["kube", "hyper", "h2", "rustls", "tower", "axum"].map(|target| (target, LevelFilter::OFF));
    let filter = Targets::new().with_default(flags.log_level.min(Level::DEBUG)).with_targets(silenced);
    tracing_subscriber::registry().with(layers).with(filter).try_init().map_err(|error| error.to_string())
}

fn layer<W>(format: LogFormat, writer: W) -> Box<dyn Layer<Registry> + Send + Sync>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // A closed pipe must not make the logger panic while it complains.
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Json => layer.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
        LogFormat::Console => layer.boxed(),
    }
}
