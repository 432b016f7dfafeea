//! One key and its value, read as the type that the key needs.

use std::time::Duration;

use super::context::{EntryContext, StringRole};
use crate::config::document::{Field, Node, Value};
use crate::config::error::{ConfigError, Result, quoted};
use crate::policy::LONGEST;
use crate::util::host_env::expand_home;

/// Messages name the key and never the value, which may be a secret.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) context: &'a EntryContext<'a>,
    parent: &'a str,
    pub(super) key: &'a str,
    key_offset: usize,
    pub(super) node: &'a Node,
}

impl<'a> Setting<'a> {
    pub(super) fn new(context: &'a EntryContext<'a>, parent: &'a str, field: &'a Field) -> Self {
        Self { context, parent, key: field.key.trim(), key_offset: field.offset, node: &field.node }
    }

    pub(super) fn name(&self) -> String {
        match self.parent {
            "" => quoted(self.key),
            parent => quoted(&format!("{parent}.{}", self.key)),
        }
    }

    pub(super) fn warn(&self, predicate: &str) {
        self.context.warn(self.key_offset, format!("{} {predicate}", self.name()));
    }

    pub(super) fn must_be(&self, expected: &str) -> ConfigError {
        ConfigError::invalid(self.node.offset, format!("{} must be {expected}", self.name()))
    }

    /// The same key with another value, such as an element of its list.
    pub(super) fn with(&self, node: &'a Node) -> Self {
        Self { node, ..*self }
    }

    /// The elements of a list. A lone string counts as a list of one.
    pub(super) fn elements(&self) -> Result<Vec<Self>> {
        match &self.node.value {
            _ if self.node.is_empty() => Ok(Vec::new()),
            Value::Map(_) => Err(self.must_be("a list")),
            _ => Ok(self.node.items().iter().map(|node| self.with(node)).collect()),
        }
    }

    /// The string with its references expanded, and its spaces kept.
    pub(super) fn text_as(&self, role: StringRole) -> Result<String> {
        let text = self.node.scalar().ok_or_else(|| self.must_be("a string"))?;
        self.context
            .expand(text, role, self.node.offset)
            .map_err(|error| error.at(self.node.offset))
    }

    /// The string with its references expanded, and without spaces around it.
    pub(super) fn text(&self) -> Result<String> {
        Ok(self.text_as(StringRole::Other)?.trim().to_owned())
    }

    /// The string with a leading `~` as the home directory.
    pub(super) fn path(&self) -> Result<String> {
        Ok(expand_home(self.text()?).to_string_lossy().into_owned())
    }

    pub(super) fn texts(&self) -> Result<Vec<String>> {
        self.elements()?.iter().map(Self::text).collect()
    }

    /// The string in lower case and without `-` or `_`, for matching against fixed words.
    pub(super) fn keyword(&self) -> Result<String> {
        Ok(self.text()?.to_lowercase().replace(['-', '_'], ""))
    }

    fn parsed<T>(&self, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.node.scalar().ok_or_else(|| self.must_be(expected))?;
        parse(&self.text()?).ok_or_else(|| self.must_be(expected))
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.parsed("true or false", parse_flag)
    }

    pub(super) fn count<T: TryFrom<u64>>(&self) -> Result<T> {
        self.parsed("a whole number that is neither negative nor too large", |text| {
            let number = parse_number(text).filter(|number| number.fract() == 0.0)?;
            T::try_from(number as u64).ok()
        })
    }

    /// A bare number is taken to be in `unit`.
    pub(super) fn duration(&self, unit: Duration) -> Result<Duration> {
        let expected = r#"a number that is not negative, or a string with a unit, such as "30s""#;
        self.parsed(expected, |text| match parse_number(text) {
            Some(number) => Some(Duration::from_secs_f64(
                (number * unit.as_secs_f64()).min(LONGEST.as_secs_f64()),
            )),
            None => Some(humantime::parse_duration(text).ok()?.min(LONGEST)),
        })
    }

    pub(super) fn seconds(&self) -> Result<Duration> {
        self.duration(Duration::from_secs(1))
    }
}

pub(super) fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A finite number that is not negative. YAML lets `_` group digits.
pub(super) fn parse_number(text: &str) -> Option<f64> {
    let number: f64 = text.replace('_', "").parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some(number.abs())
}
