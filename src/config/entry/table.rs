//! A map of settings, from which known keys are taken until only unknown ones are left.

use std::collections::HashSet;

use super::context::Context;
use super::item::Item;
use crate::config::document::Node;
use crate::config::error::{Problem, nearest, quoted};

/// Each costs a search for the nearest known key, and a real entry has one or two.
const MAX_UNKNOWN_KEYS: usize = 16;

pub(super) struct Table<'a> {
    context: &'a Context<'a>,
    items: Vec<Item<'a>>,
    /// Every key that was asked for: the candidates for a suggestion.
    known: Vec<&'static str>,
}

/// Whether people use this key for a comment, which JSON lacks.
pub(in crate::config) fn is_remark(key: &str) -> bool {
    key.starts_with(['_', '$', '#', '/']) || key.starts_with("x-") || key == "comment"
}

impl<'a> Table<'a> {
    /// A key that is null counts as left out, and the last of a repeated key wins.
    pub(super) fn new(context: &'a Context<'a>, parent: &'a str, node: &'a Node) -> Self {
        let mut seen = HashSet::new();
        let mut items = Vec::new();
        for field in node.fields().iter().rev() {
            let item = Item::new(context, parent, field);
            if seen.insert(item.key) {
                items.extend((!field.node.is_null()).then_some(item));
            } else if !is_remark(item.key) {
                item.warn("is defined twice; the later one is used");
            }
        }
        items.reverse();
        Self { context, items, known: Vec::new() }
    }

    /// Lifts the keys of the map under `key` into this table, for hosts that nest them.
    pub(super) fn flatten(&mut self, key: &str) -> bool {
        let Some(index) = self.items.iter().position(|item| item.key == key && item.node.is_map())
        else {
            return false;
        };
        let nested = self.items.remove(index);
        self.items.extend(Self::new(self.context, nested.key, nested.node).items);
        true
    }

    /// Takes all of these keys, in this order.
    pub(super) fn take_all(&mut self, keys: &[&'static str]) -> Vec<Item<'a>> {
        self.known.extend(keys);
        let mut taken: Vec<_> =
            self.items.extract_if(.., |item| keys.contains(&item.key)).collect();
        taken.sort_by_key(|item| keys.iter().position(|key| *key == item.key));
        taken
    }

    /// Takes one setting that has several spellings. The first of them wins.
    pub(super) fn take(&mut self, spellings: &[&'static str]) -> Option<Item<'a>> {
        first_of(self.take_all(spellings))
    }

    /// As [`take`](Self::take), where templates leave an empty value for "none".
    pub(super) fn take_filled(&mut self, spellings: &[&'static str]) -> Option<Item<'a>> {
        first_of(self.take_all(spellings).into_iter().filter(|item| !item.node.is_empty()))
    }

    /// Takes every key whose value is a map.
    pub(super) fn take_maps(&mut self) -> Vec<Item<'a>> {
        self.items.extract_if(.., |item| item.node.is_map()).collect()
    }

    /// Reads a setting, if it is there, and gives it to a builder's method.
    pub(super) fn apply<B, T>(
        &mut self,
        builder: B,
        spellings: &[&'static str],
        read: impl FnOnce(&Item<'a>) -> Result<T, Problem>,
        set: impl FnOnce(B, T) -> B,
    ) -> Result<B, Problem> {
        match self.take_filled(spellings) {
            Some(item) => Ok(set(builder, read(&item)?)),
            None => Ok(builder),
        }
    }

    /// Drops keys that mean something to another host only.
    pub(super) fn ignore(&mut self, keys: &[&str]) {
        self.items.retain(|item| !keys.contains(&item.key));
    }

    /// A key that is left, and the one of `wanted` that it seems a slip for.
    pub(super) fn slip_for(&self, wanted: &[&'static str]) -> Option<(&'a str, &'static str)> {
        let mut left = self.items.iter().take(MAX_UNKNOWN_KEYS);
        left.find_map(|item| Some((item.key, nearest(item.key, wanted.iter().copied())?)))
    }

    pub(super) fn into_items(self) -> Vec<Item<'a>> {
        self.items
    }

    /// Warns of every key that nothing took.
    pub(super) fn finish(self) {
        for (count, item) in self.items.iter().filter(|item| !is_remark(item.key)).enumerate() {
            if count == MAX_UNKNOWN_KEYS {
                return item.warn("and further unknown keys are ignored");
            }
            let suggestion = nearest(item.key, self.known.iter().copied());
            let hint = suggestion.map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
            item.warn(&format!("is an unknown key, and is ignored{hint}"));
        }
    }
}

fn first_of<'a>(items: impl IntoIterator<Item = Item<'a>>) -> Option<Item<'a>> {
    let mut items = items.into_iter();
    let first = items.next()?;
    for other in
        items.filter(|other| first.node.scalar().is_none_or(|it| Some(it) != other.node.scalar()))
    {
        other.warn(&format!("is ignored, because {} is set too", quoted(first.key)));
    }
    Some(first)
}
