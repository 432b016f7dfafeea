//! A map of settings, from which known keys are taken until only unknown ones are left.

use std::collections::HashSet;

use super::context::EntryContext;
use super::schema::{Action, Key};
use super::setting::Setting;
use crate::config::document::Node;
use crate::config::error::{ConfigError, ConfigErrorKind, Result, closest_match, quoted};

/// Each unknown key costs a search for a suggestion. A real entry has one or two.
const MAX_UNKNOWN_KEYS: usize = 16;

pub(super) struct Section<'a> {
    pub(super) context: &'a EntryContext<'a>,
    settings: Vec<Setting<'a>>,
    /// Every key that was asked for: the candidates for a suggestion.
    known: Vec<&'static str>,
}

/// Whether people use this key for a comment, which JSON lacks.
pub(in crate::config) fn is_comment_key(key: &str) -> bool {
    key.starts_with(['_', '$', '#', '/']) || key.starts_with("x-") || key == "comment"
}

/// Applies `keys` to the map that is the value of `setting`.
pub(super) fn read_map<T>(target: T, setting: &Setting, keys: &[Key<T>]) -> Result<T> {
    Section::of(setting)?.read_all(target, keys)
}

impl<'a> Section<'a> {
    /// A key that is null counts as left out, and the last of a repeated key wins.
    pub(super) fn new(context: &'a EntryContext<'a>, parent: &'a str, node: &'a Node) -> Self {
        let mut seen = HashSet::new();
        let mut settings = Vec::new();
        for field in node.fields().iter().rev() {
            let setting = Setting::new(context, parent, field);
            if seen.insert(setting.key) {
                settings.extend((!field.node.is_null()).then_some(setting));
            } else if !is_comment_key(setting.key) {
                setting.warn("is defined twice; the later one is used");
            }
        }
        settings.reverse();
        Self { context, settings, known: Vec::new() }
    }

    /// The map that is the value of `setting`.
    pub(super) fn of(setting: &Setting<'a>) -> Result<Self> {
        if !setting.node.is_map() && !setting.node.is_empty() {
            return Err(setting.must_be("a map of keys and values"));
        }
        Ok(Self::new(setting.context, setting.key, setting.node))
    }

    /// Takes each of `keys`, and applies its action to `target`.
    pub(super) fn read<T>(&mut self, mut target: T, keys: &[Key<T>]) -> Result<T> {
        for Key { spellings, action } in keys {
            match action {
                Action::First(read) => {
                    target = self.take(spellings).iter().try_fold(target, read)?
                }
                Action::Each(read) => {
                    target = self.take_all(spellings).iter().try_fold(target, read)?;
                }
                Action::Ignore => self.ignore(spellings),
                Action::Unapplied(advice) => {
                    for setting in self.take_all(spellings).iter().filter(asks_for_something) {
                        setting.warn(&format!("is not applied: {advice}"));
                    }
                }
                Action::NeedsFeature(feature) => {
                    if let Some(on) = self.take_all(spellings).iter().find(is_on) {
                        return Err(needs_feature(&on.name(), feature).at(on.node.offset));
                    }
                }
            }
        }
        Ok(target)
    }

    /// As [`read`](Self::read), and then warns of every key that is left.
    pub(super) fn read_all<T>(mut self, target: T, keys: &[Key<T>]) -> Result<T> {
        self.read(target, keys).inspect(|_| self.warn_of_unknown_keys())
    }

    /// Takes each of `keys` without applying it, and warns of those that have a value.
    pub(super) fn skip<T>(&mut self, keys: &[Key<T>], warning: &str) {
        let taken = keys.iter().flat_map(|key| self.take_all(key.spellings));
        taken.filter(|setting| !setting.node.is_empty()).for_each(|setting| setting.warn(warning));
    }

    /// Moves the keys of the map under `key` up into this one, for hosts that nest them.
    pub(super) fn flatten(&mut self, key: &str) -> bool {
        let found = self.settings.iter().position(|it| it.key == key && it.node.is_map());
        let Some(index) = found else { return false };
        let nested = self.settings.remove(index);
        self.settings.extend(Self::new(self.context, nested.key, nested.node).settings);
        true
    }

    /// Takes all of these keys, in this order.
    pub(super) fn take_all(&mut self, keys: &[&'static str]) -> Vec<Setting<'a>> {
        self.known.extend(keys);
        let mut taken: Vec<_> =
            self.settings.extract_if(.., |setting| keys.contains(&setting.key)).collect();
        taken.sort_by_key(|setting| keys.iter().position(|key| *key == setting.key));
        taken
    }

    /// Takes a key with several spellings. The first with a value wins: templates leave blanks.
    pub(super) fn take(&mut self, spellings: &[&'static str]) -> Option<Setting<'a>> {
        let mut found = self.take_all(spellings).into_iter().filter(|it| !it.node.is_empty());
        let first = found.next()?;
        let value = first.node.scalar();
        for other in found.filter(|other| value.is_none() || other.node.scalar() != value) {
            other.warn(&format!("is ignored, because {} is set too", quoted(first.key)));
        }
        Some(first)
    }

    pub(super) fn take_flag(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.take(&[key]).as_ref().map(Setting::flag).transpose()
    }

    pub(super) fn take_maps(&mut self) -> Vec<Setting<'a>> {
        self.settings.extract_if(.., |setting| setting.node.is_map()).collect()
    }

    /// Drops keys that mean something to another host only.
    pub(super) fn ignore(&mut self, keys: &[&str]) {
        self.settings.retain(|setting| !keys.contains(&setting.key));
    }

    pub(super) fn ignore_if(&mut self, key: &str, condition: impl Fn(&Node) -> bool) {
        self.settings.retain(|setting| setting.key != key || !condition(setting.node));
    }

    /// A key that is left, and the one of `wanted` that it seems to be a typo for.
    pub(super) fn find_typo(&self, wanted: &[&'static str]) -> Option<(&'a str, &'static str)> {
        let mut left = self.settings.iter().take(MAX_UNKNOWN_KEYS).map(|setting| setting.key);
        left.find_map(|key| Some((key, closest_match(key, wanted.iter().copied())?)))
    }

    pub(super) fn into_settings(self) -> Vec<Setting<'a>> {
        self.settings
    }

    pub(super) fn warn_of_unknown_keys(self) {
        let unknown = self.settings.iter().filter(|setting| !is_comment_key(setting.key));
        for (count, setting) in unknown.enumerate() {
            if count == MAX_UNKNOWN_KEYS {
                return setting.warn("and further unknown keys are ignored");
            }
            let suggestion = closest_match(setting.key, self.known.iter().copied());
            let hint = suggestion.map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
            setting.warn(&format!("is an unknown key, and is ignored{hint}"));
        }
    }
}

/// False for a blank, and for the defaults that hosts write out, which need nothing from us.
pub(super) fn asks_for_something(Setting { node, .. }: &&Setting) -> bool {
    !node.is_empty() && !matches!(node.scalar(), Some("false" | "dynamic_discovery" | "local"))
}

/// False if the value turns its feature off, or names a way to log in that needs none.
fn is_on(Setting { node, .. }: &&Setting) -> bool {
    let switch = node.get("enabled").unwrap_or(node);
    !matches!(switch.scalar(), Some("" | "false" | "none" | "header" | "bearer"))
}

pub(super) fn needs_feature(what: &str, feature: &str) -> ConfigError {
    let message =
        format!("{what} needs the `{feature}` feature of mcp-tether, which this program lacks");
    ConfigError::new(ConfigErrorKind::Unsupported, message)
}
