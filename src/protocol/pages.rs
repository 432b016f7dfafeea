//! Following the cursors of a list.

use std::{collections::HashSet, time::Duration};

use serde_json::value::RawValue;
use tracing::warn;

use super::{Method, RequestBuilder, json};
use crate::policy::{Failure, FailureKind, LONGEST};

/// A server that invents cursors for ever must not hold an attempt until its deadline.
const MAX_PAGES: usize = 1000;
/// A tiny item takes many times its size in memory.
const MAX_ITEMS: usize = 100_000;
/// A whole list may hold this many times `max_message_bytes`.
const MAX_MESSAGES_OF_BYTES: usize = 10;

/// One of the lists that a server can offer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List {
    pub method: Method,
    pub capability: &'static str,
    /// The member of a page that holds its items.
    pub key: &'static str,
}

impl List {
    pub const TOOLS: Self = Self { method: Method::LIST_TOOLS, capability: "tools", key: "tools" };
    pub const PROMPTS: Self =
        Self { method: Method::LIST_PROMPTS, capability: "prompts", key: "prompts" };
    pub const RESOURCES: Self =
        Self { method: Method::LIST_RESOURCES, capability: "resources", key: "resources" };
    pub const TEMPLATES: Self =
        Self { method: Method::LIST_TEMPLATES, capability: "resources", key: "resourceTemplates" };
}

/// A list, as far as it has been read.
#[derive(Debug)]
pub(crate) struct Pages {
    list: List,
    /// The cursor of the next page, which the first page lacks.
    cursor: Option<Box<RawValue>>,
    is_complete: bool,
    cursors: HashSet<String>,
    bytes_left: usize,
    pub items: Vec<Box<RawValue>>,
    /// The shortest `ttlMs` of any page.
    pub fresh_for: Duration,
    pub is_private: bool,
}

impl Pages {
    pub fn new(list: List, max_message_bytes: usize) -> Self {
        Self {
            list,
            cursor: None,
            is_complete: false,
            cursors: HashSet::new(),
            bytes_left: max_message_bytes * MAX_MESSAGES_OF_BYTES,
            items: Vec::new(),
            fresh_for: LONGEST,
            is_private: false,
        }
    }

    /// The request for the next page, if there is one.
    pub fn next_request(&self) -> Option<RequestBuilder> {
        let request = (!self.is_complete).then(|| RequestBuilder::new(self.list.method))?;
        Some(self.cursor.iter().fold(request, |request, cursor| request.with("cursor", cursor)))
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Ends the list where it is.
    pub fn finish(&mut self) {
        self.is_complete = true;
    }

    pub fn is_on_first_page(&self) -> bool {
        self.cursor.is_none()
    }

    pub fn add(&mut self, page: &RawValue) -> Result<(), Failure> {
        let (method, key) = (self.list.method.name, self.list.key);
        let [items, cursor, ttl, scope, kind] =
            json::members(page, [key, "nextCursor", "ttlMs", "cacheScope", "resultType"]);
        let mut is_full = false;
        let keep = |item: &RawValue| {
            is_full = self.items.len() == MAX_ITEMS;
            self.items.extend((!is_full).then(|| item.to_owned()));
        };
        let is_list = json::is_object(page)
            && kind.is_none_or(|kind| kind.get() == r#""complete""#)
            && items.is_none_or(|items| json::for_each_item(items, keep));
        if !is_list {
            let message = format!("the server's reply to {method} has no complete array `{key}`");
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        let ttl = ttl.and_then(json::parse::<f64>).map_or(0, |milliseconds| milliseconds as u64);
        self.fresh_for = self.fresh_for.min(Duration::from_millis(ttl));
        self.is_private |= scope.is_some_and(|scope| scope.get() == r#""private""#);
        self.bytes_left = self.bytes_left.saturating_sub(page.get().len());
        self.finish();
        if is_full {
            warn!("{method} has more than {MAX_ITEMS} items; the list ends there");
        } else if let Some(cursor) = cursor {
            self.follow(cursor);
        }
        Ok(())
    }

    fn follow(&mut self, cursor: &RawValue) {
        let method = self.list.method.name;
        if !self.cursors.insert(cursor.get().to_owned()) {
            warn!("{method} repeated a cursor; the list ends there");
        } else if self.cursors.len() >= MAX_PAGES {
            warn!("{method} has more than {MAX_PAGES} pages; the list ends there");
        } else if self.bytes_left == 0 {
            warn!(
                "{method} exceeds {MAX_MESSAGES_OF_BYTES} times max_message_bytes; the list ends there"
            );
        } else {
            (self.cursor, self.is_complete) = (Some(cursor.to_owned()), false);
        }
    }
}
