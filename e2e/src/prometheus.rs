//! A real Prometheus, on the network of a test cluster.

use std::fs;
use std::net::TcpListener;
use std::process::Child;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{ControlPlane, Log, checkout, eventually};

/// A running server. Dropping it kills it.
pub struct Prometheus {
    child: Child,
    cluster: String,
    url: String,
}

impl Prometheus {
    /// Scrapes these jobs every second.
    pub fn start(plane: &ControlPlane, jobs: Value) -> Self {
        let dir = plane.dir().join(checkout::scratch_path().file_name().unwrap());
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join("config"), json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}).to_string())
            .unwrap();
        let cluster = plane.dir().display().to_string();
        // It does not say which port it got for 0.
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut child = plane.spawn([
            "prometheus".into(),
            format!("--config.file={}/config", dir.display()),
            format!("--storage.tsdb.path={}/data", dir.display()),
            format!("--web.listen-address={address}"),
        ]);
        let log = Log::default();
        log.capture(child.stderr.take().unwrap());
        let server = Self { child, cluster, url: format!("http://{address}") };
        eventually("Prometheus to listen", || server.query("up").with_context(|| log.tail(10)));
        server
    }

    /// Where it listens, on the cluster's network.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The series that an expression gives now.
    pub fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let (query, url) = (format!("query={expression}"), format!("{}/api/v1/query", self.url));
        let printed = checkout::hack(
            "cluster",
            &["run", &self.cluster, "curl", "--silent", "--noproxy", "*", "--data-urlencode", &query, &url],
        );
        let mut answer: Value = serde_json::from_str(&printed.map_err(anyhow::Error::msg)?)?;
        serde_json::from_value(answer["data"]["result"].take()).with_context(|| answer.to_string())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
