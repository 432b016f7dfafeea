//! Lets through only the changes after which the file says what was planned, and nothing else.

use std::collections::HashMap;
use std::ptr;

use super::command_line::{Place, nodes_at};
use super::plan::Plan;
use super::source::{Source, Splice};
use crate::config::document::{self, Field, MAX_FILE_BYTES, Node, Value};

pub(super) struct Change<'a> {
    /// Of its entry in the edit.
    pub(super) index: usize,
    pub(super) plan: Plan<'a>,
    pub(super) place: Place<'a>,
    pub(super) splices: Vec<Splice>,
}

/// The new bytes, and the changes that they have. One unsafe change does not hold up the others.
pub(super) fn make_safe_changes<'c, 'a>(
    source: &Source,
    changes: &'c [Change<'a>],
) -> (Vec<u8>, Vec<&'c Change<'a>>) {
    let (mut bytes, mut made) = (source.bytes.clone(), Vec::new());
    // Each try parses the whole file, so a batch is halved only when it fails.
    let mut batches = vec![changes];
    while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
        let tried: Vec<_> = made.iter().copied().chain(batch).collect();
        match verified(source, &tried) {
            Some(edited) => (bytes, made) = (edited, tried),
            None if batch.len() == 1 => {}
            None => batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2))),
        }
    }
    (bytes, made)
}

fn verified(source: &Source, changes: &[&Change<'_>]) -> Option<Vec<u8>> {
    let bytes = source.with(changes.iter().flat_map(|change| &change.splices).collect())?;
    let edited = document::parse(&document::decode(&bytes).ok()?, source.format).ok()?;
    // By address and not by offset, which a YAML alias shares with its anchor.
    let planned = changes.iter().map(|change| (ptr::from_ref(change.place.0), *change)).collect();
    (bytes.len() <= MAX_FILE_BYTES && is_as_planned(&source.root, &edited, &planned))
        .then_some(bytes)
}

fn is_as_planned(old: &Node, new: &Node, planned: &HashMap<*const Node, &Change<'_>>) -> bool {
    match (&old.value, &new.value) {
        (Value::Null, Value::Null) => true,
        (Value::Quoted(old), Value::Quoted(new)) | (Value::Bare(old), Value::Bare(new)) => {
            old == new
        }
        (Value::List(old), Value::List(new)) => {
            old.len() == new.len()
                && old.iter().zip(new).all(|(old, new)| is_as_planned(old, new, planned))
        }
        (Value::Map(old_fields), Value::Map(new_fields)) => {
            let change = planned.get(&ptr::from_ref(old));
            let has_its_words = change.is_none_or(|Change { plan, place: (_, key), .. }| {
                nodes_at((new, key)).map(Node::scalar).eq(plan.after().into_iter().map(Some))
            });
            let stays = |field: &&Field| {
                change.is_none_or(|change| field.key != change.place.1 && field.key != "args")
            };
            let (old, new) = (old_fields.iter().filter(stays), new_fields.iter().filter(stays));
            has_its_words
                && old.clone().map(|field| &field.key).eq(new.clone().map(|field| &field.key))
                && old.zip(new).all(|(old, new)| is_as_planned(&old.node, &new.node, planned))
        }
        _ => false,
    }
}
