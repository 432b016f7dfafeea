//! A JSON object from an authorization server, read field by field.

use std::time::Duration;

use serde_json::{Map, Value};

/// A field that is null, empty or of the wrong type counts as missing. The others still count.
#[derive(Clone)]
pub(super) struct JsonObject(Map<String, Value>);

impl JsonObject {
    pub fn parse(body: &[u8]) -> Option<Self> {
        serde_json::from_str(&encoding_rs::UTF_8.decode(body).0).ok().map(Self)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.0.get(name).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(Value::as_str).map(str::to_owned).collect()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    /// Seconds until something ends. Zero stands for "never", and gives `None`.
    pub fn expiry(&self, name: &str) -> Option<Duration> {
        self.seconds(name).filter(|span| !span.is_zero())
    }

    /// A number of seconds, also in quotes.
    pub fn seconds(&self, name: &str) -> Option<Duration> {
        let value = self.0.get(name)?;
        let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(seconds).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lifetime_may_be_quoted_and_a_senseless_one_is_missing() {
        let seconds =
            |json: &str| JsonObject::parse(format!(r#"{{"n":{json}}}"#).as_bytes())?.expiry("n");
        assert_eq!(seconds(r#""90""#), Some(Duration::from_secs(90)));
        assert_eq!(seconds("1.5"), Some(Duration::from_millis(1500)));
        for senseless in ["0", "-1", "1e300", "null", r#""NaN""#] {
            assert_eq!(seconds(senseless), None, "{senseless}");
        }
    }
}
