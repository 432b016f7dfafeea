//! JSON that is parsed further only if the host asks.
//!
//! serde_json would check a result twice more to make a `RawValue` of it, and a tree can take sixty
//! times the memory of its text.

use std::{fmt, io, sync::OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, value::RawValue};
use serde_transcode::transcode;

use crate::protocol::json::{self, one_line};
use crate::util::lock::Lock;

/// Valid JSON on one line.
pub(crate) struct LazyRaw {
    /// Empty once it has moved to `raw`, so that it is never held twice.
    text: Lock<Box<str>>,
    raw: OnceLock<Box<RawValue>>,
}

impl LazyRaw {
    /// `json` must be one valid value, in which CR and LF can only stand between tokens.
    pub fn copy_of(json: &str) -> Self {
        Self::of_line(one_line(json).into())
    }

    /// `json` must be one valid value, on one line.
    pub fn of_line(json: String) -> Self {
        Self { text: Lock::new(json.into()), raw: OnceLock::new() }
    }

    pub fn read<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        let text = self.text.lock();
        if !text.is_empty() {
            return read(&text);
        }
        drop(text);
        read(self.raw().get())
    }

    pub fn raw(&self) -> &RawValue {
        self.raw.get_or_init(|| self.take_text())
    }

    pub fn into_raw(mut self) -> Box<RawValue> {
        self.raw.take().unwrap_or_else(|| self.take_text())
    }

    fn take_text(&self) -> Box<RawValue> {
        let text = std::mem::take(&mut *self.text.lock());
        RawValue::from_string(text.into()).unwrap_or_default()
    }
}

impl From<Box<RawValue>> for LazyRaw {
    fn from(raw: Box<RawValue>) -> Self {
        Self { text: Lock::default(), raw: raw.into() }
    }
}

impl fmt::Debug for LazyRaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.read(|json| f.write_str(json))
    }
}

impl Clone for LazyRaw {
    fn clone(&self) -> Self {
        self.raw.get().map_or_else(|| self.read(Self::copy_of), |raw| raw.clone().into())
    }
}

/// Up to this size it serialises by way of its tree: formats such as TOML cannot take a stream.
const SMALL_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct LazyValue {
    raw: Box<RawValue>,
    tree: OnceLock<Value>,
}

impl LazyValue {
    /// `None` if no tree could hold it: it is too deep, or has a number beyond `f64`.
    pub fn new(raw: Box<RawValue>) -> Option<Self> {
        stream(&raw, &mut serde_json::Serializer::new(io::sink())).ok()?;
        Some(Self { raw, tree: OnceLock::new() })
    }

    pub fn raw(&self) -> &RawValue {
        &self.raw
    }

    pub fn tree(&self) -> &Value {
        self.tree.get_or_init(|| json::parse(&self.raw).unwrap_or_default())
    }
}

impl From<Value> for LazyValue {
    fn from(tree: Value) -> Self {
        Self { raw: json::raw(&tree), tree: tree.into() }
    }
}

impl PartialEq for LazyValue {
    fn eq(&self, other: &Self) -> bool {
        self.raw.get() == other.raw.get() || self.tree() == other.tree()
    }
}

impl Eq for LazyValue {}

impl fmt::Debug for LazyValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.raw.get())
    }
}

/// Never as it is written, since only serde_json knows what to do with a `RawValue`.
impl Serialize for LazyValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.tree.get() {
            Some(tree) => tree.serialize(serializer),
            None if self.raw.get().len() <= SMALL_BYTES => self.tree().serialize(serializer),
            None => stream(&self.raw, serializer),
        }
    }
}

fn stream<S: Serializer>(raw: &RawValue, serializer: S) -> Result<S::Ok, S::Error> {
    transcode(&mut serde_json::Deserializer::from_str(raw.get()), serializer)
}

impl<'de> Deserialize<'de> for LazyValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_the_same_before_and_after_it_is_raw_and_is_held_once() {
        const LINE: &str = r#"{"a":"x\ny"}"#;
        let lazy = LazyRaw::copy_of("{\r\n\"a\":\n\"x\\ny\"}");
        let address = lazy.read(str::as_ptr);
        for _ in 0..2 {
            assert_eq!(lazy.read(str::to_owned), LINE);
            assert_eq!(lazy.clone().into_raw().get(), LINE);
            assert_eq!(lazy.raw().get().as_ptr(), address);
        }
    }

    use serde_json::json;

    fn lazy(text: &str) -> Option<LazyValue> {
        LazyValue::new(RawValue::from_string(text.into()).unwrap())
    }

    #[test]
    fn it_serialises_in_any_format_and_equals_any_spelling_of_its_value() {
        let value = lazy(r#"{"b": [1], "a": "\u00e9"}"#).unwrap();
        #[cfg(feature = "toml")]
        assert_eq!(toml::to_string(&value).unwrap(), "a = \"é\"\nb = [1]\n");
        assert_eq!(value, json!({ "a": "é", "b": [1] }).into());
    }

    #[test]
    fn a_large_one_serialises_without_a_tree() {
        let text = json!(vec![json!({ "a": 0 }); SMALL_BYTES]).to_string();
        let value = lazy(&text).unwrap();
        assert_eq!(serde_json::to_string(&value).unwrap(), text);
        assert!(value.tree.get().is_none());
    }

    #[test]
    fn what_no_tree_could_hold_is_refused_at_once() {
        assert!(lazy("[1e999]").is_none());
        assert!(lazy(&("[".repeat(200) + &"]".repeat(200))).is_none());
    }
}
