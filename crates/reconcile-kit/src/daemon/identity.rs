//! The names under which a daemon works.

/// What a daemon is called.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// The binary's name.
    pub name: &'static str,
    /// Its version.
    pub version: &'static str,
    /// The source named in its events.
    pub reporter: &'static str,
    /// The default name of its Lease.
    pub lease: &'static str,
    /// Another operator that takes a Lease of that name, and must never work beside this one.
    pub rival: Option<&'static str>,
    /// What to tell someone whose cluster lacks the CRD of this name.
    pub install: fn(&str) -> String,
}
