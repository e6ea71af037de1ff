//! Durations as Go writes them, such as `1h30m`.

use std::borrow::Cow;
use std::{fmt, time};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Longer durations count as this, so that adding one to the clock cannot overflow.
const LONGEST: time::Duration = time::Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(pub time::Duration);

impl std::str::FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let is_number = |c: char| c.is_ascii_digit() || c == '.';
            let (mut rest, mut seconds) = (text, 0.0);
            loop {
                let (number, tail) = rest.split_at(rest.find(|c| !is_number(c))?);
                let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
                let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
                seconds += number.parse::<f64>().ok()? * units.iter().find(|u| u.0 == unit)?.1;
                rest = tail;
                if rest.is_empty() {
                    return Some(time::Duration::from_secs_f64(seconds.min(LONGEST.as_secs_f64())));
                }
            }
        };
        parse().map(Self).ok_or_else(|| format!("{text:?} is not a duration such as 90s or 1h30m"))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        let (hours, minutes) = (millis / 3_600_000, millis / 60_000 % 60);
        let seconds = (millis % 60_000) as f64 / 1000.0;
        match (hours, minutes) {
            (0, 0) if (1..1000).contains(&millis) => write!(f, "{millis}ms"),
            (0, 0) => write!(f, "{seconds}s"),
            (0, _) => write!(f, "{minutes}m{seconds}s"),
            _ => write!(f, "{hours}h{minutes}m{seconds}s"),
        }
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print_as_in_go() {
        for (text, printed) in
            [("1.5h", "1h30m0s"), ("90s", "1m30s"), ("20ms", "20ms"), ("1s500ms", "1.5s")]
        {
            assert_eq!(text.parse::<Duration>().unwrap().to_string(), printed);
        }
        assert_eq!("99999999999999999999999h".parse(), Ok(Duration(LONGEST)));
        assert!(["", "5", "m", "1d"].iter().all(|text| text.parse::<Duration>().is_err()));
    }
}
