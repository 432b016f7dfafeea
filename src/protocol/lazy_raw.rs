//! A result that becomes a `RawValue` only if one is asked for. serde_json would check it twice more.

use std::{fmt, sync::OnceLock};

use serde_json::value::RawValue;

use super::json::one_line;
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
}
