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
    fn any_text_is_refused_or_read_as_the_numbers_that_it_starts_with() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["2", "53", "0", ".", ".", "v", "-py3", " ", "é", "99999999999"];
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| rng.choice(pieces).unwrap()).collect();
            if let Some(RayVersion(major, minor, _)) = RayVersion::parse(&text) {
                let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok());
                assert_eq!(numbers.take(2).collect::<Vec<u32>>(), [major, minor], "{text}");
                parsed += 1;
            }
        }
        assert!(parsed > 200);
    }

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
