//! Where the checkout's scripts, tools and binaries are.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

/// A path in the checkout. Read at run time, as checkouts can share a target folder.
pub fn path(relative: &str) -> PathBuf {
    let package = env::var_os("CARGO_MANIFEST_DIR").expect("CARGO_MANIFEST_DIR is unset: run the tests through cargo");
    Path::new(&package).parent().unwrap().join(relative)
}

/// Where the scripts keep their tools and images.
pub(crate) fn cache() -> PathBuf {
    variable("RAYFLEET_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("rayfleet")))
        .or_else(|| Some(variable("HOME")?.join(".cache/rayfleet")))
        .expect("none of RAYFLEET_CACHE, XDG_CACHE_HOME and HOME is set")
}

/// A program that `hack/tools` installed.
pub fn tool(name: &str) -> PathBuf {
    cache().join("tools/bin").join(name)
}

/// A binary of the workspace, unless `RAYFLEET_E2E_<NAME>` names another.
pub fn binary(name: &str) -> PathBuf {
    let overriding = format!("RAYFLEET_E2E_{}", name.to_uppercase().replace('-', "_"));
    // Test binaries are in `deps`, one folder below the workspace's binaries.
    let built =
        || env::current_exe().unwrap().ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().join(name);
    let path = variable(&overriding).unwrap_or_else(built);
    assert!(path.is_file(), "{} is missing: run `cargo build --workspace`, or set {overriding}", path.display());
    path
}

/// A path that an environment variable holds. Empty counts as unset, as in the scripts.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The one object in a YAML file.
pub fn read_yaml(file: &Path) -> Value {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    serde_yaml::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// The object in each file of a folder, beside the file's name and in its order.
pub fn read_folder(folder: &Path) -> Vec<(String, Value)> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.is_file());
    files.sort();
    files.iter().map(|file| (file.file_name().unwrap().to_string_lossy().into_owned(), read_yaml(file))).collect()
}

/// The paths in these variables. `build.rs` has the `cfg` by which the calling test is ignored without them.
pub fn required<const N: usize>(names: [&str; N]) -> [PathBuf; N] {
    names.map(|name| variable(name).unwrap_or_else(|| panic!("{name} is not set")))
}

/// Runs a script in `hack/`, and returns its standard output or, on failure, its standard error.
pub fn hack(script: &str, args: &[&str]) -> Result<String, String> {
    // Files, since daemons that the script leaves running would hold a pipe open.
    let (out, err) = (scratch_path(), scratch_path());
    let status = Command::new(path("hack").join(script))
        .args(args)
        .stdin(Stdio::null())
        .stdout(File::create_new(&out).unwrap())
        .stderr(File::create_new(&err).unwrap())
        .status();
    let [out, err] = [out, err].map(|file| {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let _ = fs::remove_file(file);
        text
    });
    match status {
        Ok(status) if status.success() => Ok(out.trim().to_owned()),
        Ok(status) => Err(format!("hack/{script} {}: {status}: {err}", args.join(" "))),
        Err(error) => Err(format!("hack/{script}: {error}")),
    }
}

/// An unused path in the temporary folder. It is short, as sockets are made under it.
pub fn scratch_path() -> PathBuf {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    loop {
        let name = format!("rayfleet-e2e-{}-{}", process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let path = env::temp_dir().join(name);
        if !path.exists() {
            return path;
        }
    }
}
