//! A real admission webhook on loopback, for one scenario's namespace.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::kind::{Kind, WEBHOOKS};
use crate::{Api, Cascade, Object, Scenario, eventually, manifest};

/// A webhook's answer.
pub enum Admission {
    /// Admitted after these JSON Patch operations.
    Patch(Value),
    /// Refused with this message.
    Deny(&'static str),
    /// Admitted with this warning.
    Warn(&'static str),
}

/// A webhook in force. Dropping it withdraws it.
pub struct Webhook {
    api: Api,
    name: String,
}

impl Scenario {
    /// Has `judge` see every create and update of the kind of `sample`, and returns once it has seen a dry run of that.
    pub fn webhook(&self, sample: &Value, judge: impl Fn(&Value) -> Admission + Send + Sync + 'static) -> Webhook {
        // The API server's own certificate is good for loopback.
        let pki = self.plane().dir().join("pki");
        #[expect(deprecated, reason = "its replacement needs another cryptography library, to no end on loopback")]
        let config = ServerConfig::builder().with_no_client_auth();
        let chain = vec![CertificateDer::from_pem_file(pki.join("api.crt")).unwrap()];
        let config = Arc::new(
            config.with_single_cert(chain, PrivateKeyDer::from_pem_file(pki.join("api.key")).unwrap()).unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        let called = Arc::new(AtomicBool::new(false));
        let note_call = called.clone();
        let judge = Arc::new(move |object: &Value| {
            note_call.store(true, Ordering::Relaxed);
            judge(object)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (config, judge) = (config.clone(), judge.clone());
                thread::spawn(move || answer(stream, config, &*judge));
            }
        });

        let kind = Kind::of(sample);
        let group = kind.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let hook = json!({
            "name": "test.example.com",
            "clientConfig": {"url": url, "caBundle": STANDARD.encode(fs::read(pki.join("ca.crt")).unwrap())},
            "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [kind.plural]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        let name = format!("{}-{}", self.namespace(), kind.plural);
        self.apply(&manifest::object(WEBHOOKS, &name, json!({"webhooks": [hook]})));
        eventually("the webhook to be in force", || {
            let reply = self.dry_run(sample);
            ensure!(called.load(Ordering::Relaxed), "{reply:?}");
            Ok(())
        });
        Webhook { api: Api::clone(self), name }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.api.delete(WEBHOOKS, &self.name, Cascade::Background);
        }
    }
}

fn answer(stream: TcpStream, config: Arc<ServerConfig>, judge: &impl Fn(&Value) -> Admission) -> Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, stream));
    loop {
        let headers: Vec<_> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length =
            headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")).context("no more requests")?;
        let mut body = vec![0; length.parse()?];
        stream.read_exact(&mut body)?;
        let review: Value = serde_json::from_slice(&body)?;
        let response = match judge(&review["request"]["object"]) {
            Admission::Patch(patch) => {
                json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
            }
            Admission::Warn(warning) => json!({"allowed": true, "warnings": [warning]}),
            Admission::Deny(message) => json!({"allowed": false, "status": {"message": message}}),
        };
        let response = response.with("/uid", review.text("/request/uid"));
        let body =
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}).to_string();
        let reply = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}
