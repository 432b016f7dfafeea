//! YAML, built from the parser's events so that positions, spellings and repeated keys survive.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::{
    ConfigError, Field, MAX_FILE_BYTES, Node, Result, Value, check_limits, spacing_hint,
    syntax_error, too_deep,
};
use crate::config::ConfigErrorKind;

/// What anchors and aliases may copy in all. A few lines of them can otherwise fill any memory.
const MAX_COPIED_BYTES: usize = MAX_FILE_BYTES;

pub(super) fn parse(text: &str) -> Result<Node> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(text, &error))?;
        let [offset, end] = [span.start, span.end].map(|at| at.byte_offset().unwrap_or_default());
        builder.accept(event, offset, end)?;
    }
    Ok(builder.root.unwrap_or(Node::EMPTY_FILE))
}

fn explain(text: &str, error: &ScanError) -> ConfigError {
    let offset = error.marker().byte_offset().unwrap_or_default();
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(offset),
        _ => syntax_error("YAML", offset, &(error.info() + spacing_hint(text))),
    }
}

#[derive(Default)]
struct Builder {
    root: Option<Node>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Node>,
    values: usize,
    copied_bytes: usize,
}

/// A list or map that has not ended yet. A map's children are its keys and values in turn.
struct Collection {
    offset: usize,
    anchor: usize,
    children: Vec<Node>,
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, offset: usize, end: usize) -> Result<()> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let value = match (matches!(style, ScalarStyle::Plain { .. }), &*value) {
                    (true, "" | "~" | "null" | "Null" | "NULL") => Value::Null,
                    (true, _) => Value::Bare(value.into_owned()),
                    (false, _) => Value::Quoted(value.into_owned()),
                };
                self.add(Node { offset, end, value }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Collection { offset, anchor: anchor_id, children: Vec::new() });
                check_limits(self.open.len(), self.values, offset)
            }
            Event::SequenceEnd { .. } => self.close(end, |items| Ok(Value::List(items))),
            Event::MappingEnd { .. } => self.close(end, map),
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(syntax_error("YAML", offset, "an alias refers to itself"));
                };
                self.count_copy(&node, offset)?;
                self.add(node, 0)
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, end: usize, build: fn(Vec<Node>) -> Result<Value>) -> Result<()> {
        let Some(Collection { offset, anchor, children }) = self.open.pop() else { return Ok(()) };
        self.add(Node { offset, end, value: build(children)? }, anchor)
    }

    /// The parser numbers anchors from 1.
    fn add(&mut self, node: Node, anchor: usize) -> Result<()> {
        self.values += 1;
        check_limits(self.open.len(), self.values, node.offset)?;
        if anchor != 0 {
            self.count_copy(&node, node.offset)?;
            self.anchors.insert(anchor, node.clone());
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_null() => {}
            None if self.root.is_none() => self.root = Some(node),
            None => return Err(syntax_error("YAML", node.offset, "a second document starts here")),
        }
        Ok(())
    }

    fn count_copy(&mut self, node: &Node, offset: usize) -> Result<()> {
        let (bytes, depth) = measure(node);
        self.copied_bytes += bytes;
        check_limits(self.open.len() + depth, self.values, offset)?;
        if self.copied_bytes > MAX_COPIED_BYTES {
            let message =
                format!("the file's aliases expand to more than {} MiB", MAX_COPIED_BYTES >> 20);
            return Err(ConfigError::new(ConfigErrorKind::TooLarge, message).at(offset));
        }
        Ok(())
    }
}

/// The memory that a copy takes, and how many collections deep it is.
fn measure(node: &Node) -> (usize, usize) {
    let own = size_of::<Field>();
    if let Some(text) = node.scalar() {
        return (own + text.len(), 0);
    }
    let keys: usize = node.fields().iter().map(|field| field.key.len()).sum();
    let children = node.items().iter().chain(node.fields().iter().map(|field| &field.node));
    children
        .map(measure)
        .fold((own + keys, 1), |(bytes, depth), child| (bytes + child.0, depth.max(child.1 + 1)))
}

fn map(children: Vec<Node>) -> Result<Value> {
    let (mut fields, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        match key.value {
            Value::Quoted(name) | Value::Bare(name) if name == "<<" => merge(node, &mut merged)?,
            Value::Quoted(name) | Value::Bare(name) => {
                fields.push(Field { key: name, offset: key.offset, node })
            }
            Value::Null => fields.push(Field { key: "null".into(), offset: key.offset, node }),
            _ => {
                let cause = "a key is a list or a map; put quotes around text that has braces";
                return Err(syntax_error("YAML", key.offset, cause));
            }
        }
    }
    if !merged.is_empty() {
        let mut taken: HashSet<String> = fields.iter().map(|field| field.key.clone()).collect();
        merged.retain(|field| taken.insert(field.key.clone()));
        fields.splice(..0, merged);
    }
    Ok(Value::Map(fields))
}

fn merge(node: Node, merged: &mut Vec<Field>) -> Result<()> {
    match node.value {
        Value::Map(fields) => merged.extend(fields),
        Value::List(items) => items.into_iter().try_for_each(|item| merge(item, merged))?,
        _ => return Err(syntax_error("YAML", node.offset, "`<<` takes a map or a list of maps")),
    }
    Ok(())
}
