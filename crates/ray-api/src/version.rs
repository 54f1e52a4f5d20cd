//! Ray versions, as far as `rayVersion` decides anything.

/// A Ray release, ordered by major, minor and patch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RayVersion(pub u32, pub u32, pub u32);

impl RayVersion {
    /// Reads `2.53`, `v2.53.0` or `2.53.0-py311`. Anything after the numbers is ignored.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix('v').unwrap_or(text);
        let numbers = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut parts = numbers.split('.').map(|part| part.parse().ok());
        Some(Self(parts.next()??, parts.next()??, parts.next().flatten().unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn major_and_minor_suffice() {
        for (text, version) in [
            ("2.53", Some(RayVersion(2, 53, 0))),
            ("v2.9.3-py311", Some(RayVersion(2, 9, 3))),
            ("3.0.0.dev0", Some(RayVersion(3, 0, 0))),
            ("2", None),
            ("nightly", None),
            ("99999999999.1", None),
        ] {
            assert_eq!(RayVersion::parse(text), version, "{text}");
        }
    }
}
