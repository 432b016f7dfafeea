//! A JSON object whose values stay raw.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::protocol::{LazyRaw, json};

/// A tiny member takes many times its size in memory. Real messages have a handful.
const MAX_MEMBERS: usize = 1024;

/// Of a repeated key the last counts, so that the gateway and the server read the same request.
#[derive(Debug, Default, Serialize)]
pub(super) struct Members(BTreeMap<Box<str>, Box<RawValue>>);

impl Members {
    /// `None` if it is no object, or has too many members. Nothing is an empty object.
    pub fn read(object: Option<&str>) -> Option<Self> {
        let (mut members, mut count) = (Self::default(), 0);
        let is_object = object.is_none_or(|object| {
            json::scan_members(object, &mut |key, value, _| {
                count += 1;
                if count <= MAX_MEMBERS {
                    members.insert(key, LazyRaw::copy_of(value).into_raw());
                }
            })
        });
        (is_object && count <= MAX_MEMBERS).then_some(members)
    }

    /// What cannot be [read](Self::read) counts as an empty object.
    pub fn of(object: Option<&str>) -> Self {
        Self::read(object).unwrap_or_default()
    }

    /// A member that is `null` counts as missing.
    pub fn take(&mut self, key: &str) -> Option<Box<RawValue>> {
        self.0.remove(key).filter(|value| !json::is_null(value))
    }

    /// Takes a member that is an object. Anything else counts as an empty one.
    pub fn take_object(&mut self, key: &str) -> Self {
        Self::of(self.take(key).as_deref().map(RawValue::get))
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) {
        self.insert(key, json::raw(value));
    }

    pub fn insert(&mut self, key: &str, value: Box<RawValue>) {
        self.0.insert(key.into(), value);
    }

    /// Sets an object, or leaves it out if it is empty.
    pub fn set_object(&mut self, key: &str, object: &Self) {
        if !object.is_empty() {
            self.set(key, object);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}
