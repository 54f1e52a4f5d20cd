//! The real kubectl, for what users do with it.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;

use crate::{ControlPlane, checkout};

/// kubectl, tied to one test cluster and namespace.
pub struct Kubectl {
    kubeconfig: PathBuf,
    cache: PathBuf,
    namespace: String,
}

/// How a run of kubectl ended.
#[derive(Debug)]
pub struct Printed {
    /// Whether it exited with 0.
    pub succeeded: bool,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Kubectl {
    pub(crate) fn new(plane: &ControlPlane, namespace: &str) -> Self {
        Self { kubeconfig: plane.kubeconfig(), cache: plane.dir().join("kubectl-cache"), namespace: namespace.into() }
    }

    /// The same in another namespace, or with "" in whichever a manifest names.
    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Runs a command that must succeed with no warning, and returns its output.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let Printed { succeeded, stdout, stderr } = self.attempt(args, "");
        assert!(succeeded && stderr.is_empty(), "kubectl {}:\n{stdout}{stderr}", args.join(" "));
        stdout
    }

    /// Runs a command that may fail, with `input` as its standard input.
    pub fn attempt(&self, args: &[&str], input: &str) -> Printed {
        self.execute(&[&["--namespace", &self.namespace], args].concat(), input)
    }

    /// The same for `kubectl rayfleet`.
    pub fn plugin(&self, args: &[&str], input: &str) -> Printed {
        self.execute(&[&["rayfleet", "--namespace", &self.namespace], args].concat(), input)
    }

    fn execute(&self, args: &[&str], input: &str) -> Printed {
        let binaries = checkout::binary("kubectl-rayfleet").parent().unwrap().display().to_string();
        let mut child = Command::new(checkout::tool("kubectl"))
            .env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap_or_default()))
            .env("KUBECONFIG", &self.kubeconfig)
            // The user's own cache and preferences stay out of it.
            .env("KUBECACHEDIR", &self.cache)
            .env("KUBERC", "off")
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("kubectl is missing: run hack/tools");
        let mut stdin = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            // A write fails only when kubectl has ended early, and then its output says why.
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().unwrap()
        });
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Printed { succeeded: output.status.success(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
