//! A map and a list whose values last only while someone else holds them.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use crate::util::lock::Lock;

pub(super) struct WeakMap<K, V>(Lock<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Lock::default())
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    /// Keys whose values are gone are swept out before the map would grow.
    pub fn get_or_insert_with(&self, key: K, new: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut all = self.0.lock();
        if all.len() == all.capacity() {
            all.retain(|_, value| value.strong_count() > 0);
        }
        let known = all.entry(key).or_default();
        let value = known.upgrade().unwrap_or_else(new);
        *known = Arc::downgrade(&value);
        value
    }
}

/// Adds an item, and drops the dead ones only when the list is about to grow, so that adding stays linear.
pub(super) fn push_weak<T>(list: &mut Vec<Weak<T>>, item: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|item| item.strong_count() > 0);
        list.reserve(list.len());
    }
    list.push(Arc::downgrade(item));
}
