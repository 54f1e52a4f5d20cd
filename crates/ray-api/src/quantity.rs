//! Kubernetes quantities, compared and added by value.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// A quantity as it was written, such as `500m`, `4Gi` or `2`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quantity(pub String);

impl Quantity {
    /// Its value, if it is well formed.
    pub fn amount(&self) -> Option<Amount> {
        Amount::parse(&self.0)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(serde::de::Error::custom("expected a quantity such as 500m or 4Gi")),
        }
    }
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<k8s_openapi::apimachinery::pkg::api::resource::Quantity>()
    }
}

/// Kubernetes keeps nine decimal places, and rounds anything finer up.
const UNIT: i128 = 1_000_000_000;
const MAX: i128 = i64::MAX as i128 * UNIT;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The value of a quantity. Arithmetic saturates at ±(2⁶³ − 1), and it prints in Kubernetes' canonical form.
#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    nanos: i128,
    binary: bool,
}

impl Amount {
    /// One whole unit.
    pub const ONE: Self = Self { nanos: UNIT, binary: false };

    /// Reads a number with an optional sign and an optional suffix or exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (tens, kibis) = if let Some(step) = DECIMAL.iter().position(|known| *known == suffix) {
            (step as i64 * 3 - 9, 0)
        } else if let Some(step) = BINARY.iter().position(|known| *known == suffix) {
            (0, step as u32)
        } else {
            (i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?), 0)
        };
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0');
        let nanos = scale(digits.rev(), 1024_i128.pow(kibis), tens + 9 - fraction.len() as i64);
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, binary: kibis > 0 })
    }

    /// Whether it is exactly zero.
    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether it is too large to be held exactly.
    pub fn is_saturated(self) -> bool {
        self.nanos.abs() == MAX
    }

    /// The whole number of units, rounded away from zero.
    pub fn round_up(self) -> i64 {
        let units = (self.nanos.abs() + UNIT - 1) / UNIT * self.nanos.signum();
        i64::try_from(units).unwrap_or(i64::MAX)
    }

    /// The nearest floating-point number.
    pub fn to_f64(self) -> f64 {
        self.nanos as f64 / UNIT as f64
    }

    /// The sum, in the notation of the first term that is not zero.
    pub fn plus(self, other: Self) -> Self {
        let binary = if self.is_zero() { other.binary } else { self.binary };
        Self { nanos: (self.nanos + other.nanos).clamp(-MAX, MAX), binary }
    }

    /// The difference.
    pub fn minus(self, other: Self) -> Self {
        self.plus(other.times(-1))
    }

    /// The product.
    pub fn times(self, count: i32) -> Self {
        Self { nanos: self.nanos.saturating_mul(count.into()).clamp(-MAX, MAX), ..self }
    }

    /// The same value in decimal notation, so that equal values print alike.
    pub fn decimal(self) -> Self {
        Self { binary: false, ..self }
    }
}

/// `digits × factor × 10^exponent`, rounded up and capped. It works digit by digit, from the least significant, so
/// that input of any length is exact.
fn scale(mut digits: impl Iterator<Item = u8>, factor: i128, mut exponent: i64) -> i128 {
    let (mut total, mut carry, mut inexact) = (0_i128, 0_i128, false);
    loop {
        match digits.next() {
            Some(digit) => carry += i128::from(digit) * factor,
            None if carry == 0 => return (total + i128::from(inexact)).min(MAX),
            None => {}
        }
        let digit = carry % 10;
        match exponent {
            _ if digit == 0 => {}
            ..0 => inexact = true,
            0..30 => total += digit * 10_i128.pow(exponent as u32),
            30.. => return MAX,
        }
        carry /= 10;
        exponent += 1;
    }
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Amount {}

impl PartialOrd for Amount {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Amount {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let binary = self.binary && self.nanos % UNIT == 0 && self.nanos.abs() >= 1024 * UNIT;
        let (mut number, base, suffixes) =
            if binary { (self.nanos / UNIT, 1024, &BINARY[..]) } else { (self.nanos, 1000, &DECIMAL[..]) };
        let mut step = 0;
        while number % base == 0 && step + 1 < suffixes.len() {
            number /= base;
            step += 1;
        }
        write!(f, "{number}{}", suffixes[step])
    }
}

impl From<Amount> for Quantity {
    fn from(amount: Amount) -> Self {
        Self(amount.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str) -> Amount {
        Amount::parse(text).unwrap()
    }

    #[test]
    fn quantities_print_in_canonical_form() {
        for (written, canonical) in [
            ("8", "8"),
            ("1000m", "1"),
            ("0.5", "500m"),
            (".5Gi", "512Mi"),
            ("1024Mi", "1Gi"),
            ("1.5Ki", "1536"),
            ("+2000M", "2G"),
            ("-1.", "-1"),
            ("12e6", "12M"),
            ("1E", "1E"),
            ("1E-3", "1m"),
            ("0.1n", "1n"),
            ("0Gi", "0"),
            ("0e2000000000", "0"),
            ("1e-2000000000", "1n"),
            ("1e2000000000", "9223372036854775807"),
            ("9999999Ei", "9223372036854775807"),
        ] {
            assert_eq!(amount(written).to_string(), canonical, "{written}");
        }
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for text in ["", ".", "Gi", "1K", "1.2.3", "1 Gi", "1e", "1e1.5", "--1", "1mi", "١"] {
            assert!(Amount::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn arithmetic_rounds_up_and_saturates() {
        assert_eq!(amount("400m").round_up(), 1);
        assert_eq!(amount("2").round_up(), 2);
        assert_eq!(Amount::default().plus(amount("1Gi")).plus(amount("512Mi").times(2)).to_string(), "2Gi");
        assert!(amount("7Ei").times(i32::MAX).plus(amount("7Ei")).is_saturated());
    }

    #[test]
    fn any_text_is_refused_or_survives_printing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["0", "1", "9", "512", "000", ".", "-", "e", "E", "m", "n", "k", "Ki", "Gi", "Ei"];
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| rng.choice(pieces).unwrap()).collect();
            if let Some(value) = Amount::parse(&text) {
                assert_eq!(amount(&value.to_string()), value, "{text}");
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }
}
