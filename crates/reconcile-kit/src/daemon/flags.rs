//! The flags that every controller takes. Their names are KubeRay's.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;

use clap::{ArgAction, Args, ValueEnum};

/// The flags that every controller takes.
#[derive(Args, Clone, Debug)]
pub struct Flags {
    /// Where to serve /metrics. 0 switches it off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    pub metrics_addr: Address,
    /// Where to serve /healthz and /readyz. 0 switches them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8082")]
    pub health_probe_bind_address: Address,
    /// The namespaces to watch, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    pub watch_namespace: Vec<String>,
    /// The most objects reconciled at once
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    pub reconcile_concurrency: u32,
    /// The most requests a second to the API server. 0 or less means no limit
    #[arg(long, value_name = "N", default_value_t = 1000.0, allow_negative_numbers = true)]
    pub qps: f64,
    /// How many requests may exceed --qps after a quiet spell
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub burst: u32,
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub enable_leader_election: bool,
    /// The Lease's namespace [default: the controller's own]
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true, value_parser = namespace)]
    pub leader_election_namespace: String,
    /// The Lease's name. Instances that watch different namespaces need different ones [default: by controller]
    #[arg(long, value_name = "NAME")]
    pub leader_election_id: Option<String>,
    /// Log what would be created, changed or deleted, and write nothing, not even a Lease
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1,
          default_missing_value = "true", value_parser = switch)]
    pub dry_run: bool,
    /// A kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The format of the log on standard output
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub log_stdout_encoder: LogFormat,
    /// A file to which the log is appended as well
    #[arg(long, value_name = "FILE")]
    pub log_file_path: Option<PathBuf>,
    /// The format of that file
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub log_file_encoder: LogFormat,
    /// error, warn, info or debug
    #[arg(long, alias = "zap-log-level", value_name = "LEVEL", default_value = "info", value_parser = level)]
    pub log_level: tracing::Level,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// One JSON object a line
    Json,
    /// Text for people
    #[value(alias = "text")]
    Console,
}

/// An address to listen on, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub Option<SocketAddr>);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = match text.strip_prefix(':').map(str::parse) {
            _ if matches!(text, "" | "0") => return Ok(Self(None)),
            Some(Ok(port)) => Some(SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), port)),
            _ => text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()),
        };
        address.map(|address| Self(Some(address))).ok_or_else(|| "write :PORT, HOST:PORT, or 0 for none".into())
    }
}

/// Reads a boolean in any spelling that Go's flags accept.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

/// Reads a namespace's name, which may be empty.
pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    let valid = name.len() <= 63 && name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
    if valid { Ok(name.into()) } else { Err("a namespace has at most 63 lower-case letters, digits and dashes".into()) }
}

fn level(text: &str) -> Result<tracing::Level, String> {
    match text.to_ascii_lowercase().as_str() {
        "error" | "panic" => Ok(tracing::Level::ERROR),
        "warn" => Ok(tracing::Level::WARN),
        "info" => Ok(tracing::Level::INFO),
        // zap takes a number for each further degree of detail.
        other if other == "debug" || other.parse::<u8>().is_ok() => Ok(tracing::Level::DEBUG),
        _ => Err("write error, warn, info or debug".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_reads_them() {
        let read = |text: &str| text.parse::<Address>().map(|address| address.0.map(|address| address.to_string()));
        assert_eq!(read(":8080"), Ok(Some("[::]:8080".into())));
        assert_eq!(read("127.0.0.1:0"), Ok(Some("127.0.0.1:0".into())));
        assert_eq!(read("0"), Ok(None));
        assert!(read("8080").is_err());
    }
}
