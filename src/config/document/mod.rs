//! JSON, TOML and YAML as one tree that keeps order, repeated keys and positions.
//!
//! `text` turns the bytes of a file into text. `json`, `toml` or `yaml` parses that into the tree,
//! which is all that the rest of `config` sees.

mod json;
mod text;
#[cfg(feature = "toml")]
mod toml;
#[cfg(feature = "yaml")]
mod yaml;

use std::path::Path;

use super::error::{ConfigError, ConfigErrorKind, Result};
use crate::util::printable::printable;

pub(super) use text::{NOT_TEXT, decode};

/// Hosts keep history in their settings files, which grow to a few megabytes.
pub(super) const MAX_FILE_BYTES: usize = 16 * 1024 * 1024;
/// Settings files nest a handful of levels. This many still fits on a small stack.
const MAX_DEPTH: usize = 128;
/// Bounds the tree's memory, which for a file of tiny values is many times the file's size.
const MAX_VALUES: usize = 1_000_000;

/// The syntax of a config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// JSON, with comments and trailing commas.
    Json,
    /// TOML. Needs the `toml` feature.
    Toml,
    /// YAML. Needs the `yaml` feature.
    Yaml,
}

impl Format {
    pub(super) fn of(path: Option<&Path>, text: &str) -> Self {
        path.and_then(Self::of_path).unwrap_or_else(|| Self::of_text(text))
    }

    pub(super) fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" | "jsonc" | "json5" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    /// Guesses from the first line that is neither blank nor a `#` comment.
    pub(super) fn of_text(text: &str) -> Self {
        let mut lines = text.lines().map(str::trim);
        let Some(line) = lines.find(|line| !line.is_empty() && !line.starts_with('#')) else {
            return Self::Json;
        };
        match line.chars().find(|character| "{/[=:".contains(*character)) {
            Some('[' | '=') => Self::Toml,
            Some(':') => Self::Yaml,
            _ if line.starts_with("---") || line.starts_with("%YAML") => Self::Yaml,
            _ => Self::Json,
        }
    }
}

#[derive(Clone)]
pub(super) struct Node {
    pub(super) offset: usize,
    /// Where a scalar's text ends, after any closing quote.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(super) end: usize,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Null,
    /// A string in quotes.
    Quoted(String),
    /// A number, a boolean or a string without quotes, as it was spelt: `1.10` in `args` must not
    /// become `1.1`.
    Bare(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone)]
pub(super) struct Field {
    pub(super) key: String,
    pub(super) offset: usize,
    pub(super) node: Node,
}

impl Node {
    const EMPTY_FILE: Self = Self { offset: 0, end: 0, value: Value::Null };

    /// The last value of `key`, as every host's own parser would choose.
    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.fields().iter().rev().find(|field| field.key == key).map(|field| &field.node)
    }

    pub(super) fn find(&self, path: &[&str]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.get(key))
    }

    pub(super) fn fields(&self) -> &[Field] {
        match &self.value {
            Value::Map(fields) => fields,
            _ => &[],
        }
    }

    /// The items of a list. A lone scalar counts as a list of one.
    pub(super) fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Quoted(_) | Value::Bare(_) => std::slice::from_ref(self),
            _ => &[],
        }
    }

    pub(super) fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Quoted(text) | Value::Bare(text) => Some(text),
            _ => None,
        }
    }

    /// Whether any string in it contains `text`.
    pub(super) fn mentions(&self, text: &str) -> bool {
        match &self.value {
            Value::List(items) => items.iter().any(|item| item.mentions(text)),
            Value::Map(fields) => fields.iter().any(|field| field.node.mentions(text)),
            _ => self.scalar().is_some_and(|scalar| scalar.contains(text)),
        }
    }

    /// The last of a repeated key wins. A number that JSON cannot spell so, such as `007`, is a string.
    pub(super) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Quoted(text) => text.as_str().into(),
            Value::Bare(text) => match text.as_str() {
                "true" | "True" | "TRUE" => true.into(),
                "false" | "False" | "FALSE" => false.into(),
                text => text.parse().map_or_else(|_| text.into(), serde_json::Value::Number),
            },
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(fields) => {
                fields.iter().map(|field| (field.key.clone(), field.node.to_json())).collect()
            }
        }
    }

    pub(super) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Whether it is null, or an empty string, list or map.
    pub(super) fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Quoted(text) | Value::Bare(text) => text.trim().is_empty(),
            Value::List(items) => items.is_empty(),
            Value::Map(fields) => fields.is_empty(),
        }
    }
}

pub(super) fn parse(text: &str, format: Format) -> Result<Node> {
    match format {
        Format::Json => json::parse(text),
        #[cfg(feature = "toml")]
        Format::Toml => toml::parse(text),
        #[cfg(feature = "yaml")]
        Format::Yaml => yaml::parse(text),
        #[cfg(not(all(feature = "toml", feature = "yaml")))]
        missing => {
            let feature = if missing == Format::Toml { "toml" } else { "yaml" };
            let message = format!("reading this file needs the `{feature}` feature of mcp-tether");
            Err(ConfigError::new(ConfigErrorKind::Unsupported, message))
        }
    }
}

/// The parser's own error is not kept as the source: it may quote the line, secrets included.
fn syntax_error(format: &str, offset: usize, cause: &str) -> ConfigError {
    let mut characters = cause.chars();
    let first = characters.next().map(|first| first.to_ascii_lowercase());
    let cause = printable(first.into_iter().chain(characters).collect());
    ConfigError::new(ConfigErrorKind::Syntax, format!("invalid {format}: {cause}")).at(offset)
}

/// Points out a no-break space, which looks like the plain one that TOML and YAML need.
#[cfg(any(feature = "toml", feature = "yaml"))]
fn spacing_hint(text: &str) -> &'static str {
    use text::NO_BREAK_SPACE;
    let pasted = [':', '=', '-'].iter().any(|sign| {
        text.contains(&format!("{sign}{NO_BREAK_SPACE}"))
            || text.contains(&format!("{NO_BREAK_SPACE}{sign}"))
    });
    if pasted {
        "; the file has no-break spaces (U+00A0): replace them with plain ones"
    } else {
        ""
    }
}

fn too_deep(offset: usize) -> ConfigError {
    let message = format!("the file is nested more than {MAX_DEPTH} levels deep");
    ConfigError::new(ConfigErrorKind::TooLarge, message).at(offset)
}

fn check_limits(depth: usize, values: usize, offset: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(too_deep(offset));
    }
    if values > MAX_VALUES {
        let message = format!("the file holds more than {MAX_VALUES} values");
        return Err(ConfigError::new(ConfigErrorKind::TooLarge, message).at(offset));
    }
    Ok(())
}
