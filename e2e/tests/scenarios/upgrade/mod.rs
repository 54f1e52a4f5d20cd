//! What the last release stored, and what was written against it, still works. `hack/test upgrade` builds the release.

mod in_flight;
mod jobs;
mod names;
mod services;

use std::path::PathBuf;

use e2e::checkout;

/// A path under the release's folder, which has its files in `source` and its programs in `bin`.
fn release(relative: &str) -> PathBuf {
    checkout::variable("RAYFLEET_RELEASE").expect("RAYFLEET_RELEASE is unset: run `hack/test upgrade`").join(relative)
}
