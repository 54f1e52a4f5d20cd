//! How a fleet replaces its clusters.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::invalid::Invalid;

/// How old clusters are replaced by new ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// RollingUpdate (the default) or Recreate.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The bounds of a rolling update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<RollingUpdate>,
}

/// The bounds of a rolling update, each a number of clusters or a percentage of replicas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// How many clusters may exist beyond replicas. A percentage rounds up. Default 25%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_surge: Option<IntOrString>,
    /// How many of replicas may be unavailable. A percentage rounds down. Default 25%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
}

/// A valid strategy, worked out for a number of replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Whether all old clusters go before any new one starts.
    pub recreate: bool,
    /// Clusters allowed beyond replicas.
    pub surge: i32,
    /// Clusters that may be unavailable.
    pub unavailable: i32,
}

impl Bounds {
    /// The most clusters that may exist.
    pub fn max_total(self, replicas: i32) -> i32 {
        replicas.saturating_add(self.surge)
    }

    /// The fewest clusters that must be available.
    pub fn min_available(self, replicas: i32) -> i32 {
        replicas.saturating_sub(self.unavailable)
    }
}

impl Strategy {
    /// Checks the strategy and resolves its percentages. At 25% and 25%, 10 replicas give a surge of 3 and 2
    /// unavailable.
    pub fn bounds(&self, replicas: i32) -> Result<Bounds, Invalid> {
        match self.kind.as_deref() {
            None | Some("" | "RollingUpdate") => {}
            Some("Recreate") => return Ok(Bounds { recreate: true, surge: 0, unavailable: 0 }),
            Some(other) => {
                return Err(Invalid::new(
                    "spec.strategy.type",
                    format!("{other:?} is unknown; use RollingUpdate or Recreate"),
                ));
            }
        }
        let rolling = self.rolling_update.as_ref();
        let surge = Share::parse(rolling.and_then(|bounds| bounds.max_surge.as_ref()), "maxSurge")?;
        let unavailable = Share::parse(rolling.and_then(|bounds| bounds.max_unavailable.as_ref()), "maxUnavailable")?;
        let field = "spec.strategy.rollingUpdate.maxUnavailable";
        if unavailable.percent && unavailable.number > 100 {
            return Err(Invalid::new(field, "is over 100%; lower it"));
        }
        if surge.number == 0 && unavailable.number == 0 {
            return Err(Invalid::new(
                field,
                "is 0 and so is maxSurge, so no cluster could be replaced; raise one of them",
            ));
        }
        let (surge, unavailable) = (surge.of(replicas, 99), unavailable.of(replicas, 0));
        // Rounding can bring both to zero, which would stall the rollout.
        let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
        Ok(Bounds { recreate: false, surge, unavailable: unavailable.min(replicas) })
    }
}

struct Share {
    number: u32,
    percent: bool,
}

impl Share {
    fn parse(value: Option<&IntOrString>, field: &str) -> Result<Self, Invalid> {
        let (number, percent) = match value {
            None => (Some(25), true),
            Some(IntOrString::Int(number)) => (u32::try_from(*number).ok(), false),
            Some(IntOrString::String(text)) => {
                let digits = text.strip_suffix('%').filter(|digits| digits.bytes().all(|c| c.is_ascii_digit()));
                (digits.and_then(|digits| digits.parse().ok()), true)
            }
        };
        number.map(|number| Self { number, percent }).ok_or_else(|| {
            let field = format!("spec.strategy.rollingUpdate.{field}");
            Invalid::new(field, "must be an unquoted whole number from 0, or a percentage such as 25%")
        })
    }

    fn of(&self, replicas: i32, rounding: i64) -> i32 {
        let number = i64::from(self.number);
        let share = if self.percent { (number * i64::from(replicas) + rounding) / 100 } else { number };
        i32::try_from(share).unwrap_or(i32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn bounds(surge: Value, unavailable: Value, replicas: i32) -> Result<(i32, i32), Invalid> {
        let strategy = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        let bounds = serde_json::from_value::<Strategy>(strategy).unwrap().bounds(replicas)?;
        Ok((bounds.surge, bounds.unavailable))
    }

    #[test]
    fn surge_rounds_up_and_unavailable_down() {
        for (replicas, expected) in [(0, (0, 0)), (1, (1, 0)), (4, (1, 1)), (10, (3, 2))] {
            assert_eq!(bounds(Value::Null, Value::Null, replicas), Ok(expected));
        }
        assert_eq!(bounds(json!(0), json!("10%"), 3), Ok((0, 1)));
        assert_eq!(bounds(json!(1), json!(9), 3), Ok((1, 3)));
        assert_eq!(bounds(json!("4000000000%"), json!(0), i32::MAX), Ok((i32::MAX, 0)));
    }

    #[test]
    fn any_bounds_are_refused_or_let_a_rollout_move() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["0", "1", "25", "4294967295", "%", "%", "-", "+", ".", "٣"];
        let mut parsed = 0;
        for _ in 0..20_000 {
            let [surge, unavailable] = [(); 2].map(|()| match rng.bool() {
                true => json!(rng.choice([-1, 0, 1, i32::MAX])),
                false => (0..rng.usize(1..4)).map(|_| rng.choice(pieces).unwrap()).collect::<String>().into(),
            });
            let replicas = rng.choice([1, 7, i32::MAX]).unwrap();
            if let Ok((above, below)) = bounds(surge.clone(), unavailable.clone(), replicas) {
                assert!(
                    above >= 0 && (0..=replicas).contains(&below) && (above, below) != (0, 0),
                    "{surge} {unavailable}"
                );
                parsed += 1;
            }
        }
        assert!(parsed > 1000);
    }

    #[test]
    fn nonsense_is_refused_by_field() {
        for (surge, unavailable, field) in [
            (json!(-1), json!(1), "maxSurge"),
            (json!("1"), json!(1), "maxSurge"),
            (json!("+5%"), json!(1), "maxSurge"),
            (json!(1), json!("%"), "maxUnavailable"),
            (json!(1), json!("101%"), "maxUnavailable"),
            (json!("0%"), json!(0), "maxUnavailable"),
        ] {
            assert!(bounds(surge, unavailable, 4).unwrap_err().field.ends_with(field));
        }
    }
}
