//! An entry's command and arguments in the file's text, and the splices that change them.
//!
//! A word that moves keeps its spelling, and each removal is the exact reverse of an insertion, so
//! that unwrapping gives back the same bytes. Nothing here is trusted: `verify` checks the result.
//!
//! The editing APIs of the parsers do not give the same bytes back. jsonc-parser's spreads an object
//! over several lines to add a key, and drops the comment beside a removed item. toml_edit regroups
//! dotted keys, and rewrites line ends and the quotes of table names. yaml-edit respells a command
//! that moves into a list in brackets.

use super::plan::Step;
use super::source::{Source, Splice};
use crate::config::document::{self, Format, Node, Value};
use crate::config::entry;

/// What ends a YAML string without quotes between brackets, for some parsers, but not elsewhere.
const FLOW_INDICATORS: [char; 7] = [',', '[', ']', '{', '}', ':', '?'];

/// The map that holds a command, and the command's key in it.
pub(super) type Place<'a> = (&'a Node, &'static str);

pub(super) struct CommandLine<'a> {
    pub(super) place: Place<'a>,
    text: &'a str,
    format: Format,
    /// The program and its arguments, all scalars.
    nodes: Vec<&'a Node>,
    /// `None` if the program is the first item of `list`, as in opencode.
    program: Option<&'a Node>,
    /// `None` if the entry has no `args`.
    list: Option<&'a Node>,
}

/// The command's words at this place, and then those of `args`.
pub(super) fn nodes_at((holder, key): Place<'_>) -> impl Iterator<Item = &Node> {
    [key, "args"].into_iter().filter_map(|key| holder.get(key)).flat_map(Node::items)
}

impl<'a> CommandLine<'a> {
    /// `None` unless the entry has a string and perhaps a list of strings, or such a list alone.
    pub(super) fn of(entry: &'a Node, source: &'a Source) -> Option<Self> {
        let place @ (holder, key) = entry::command_of(entry)?;
        let (command, args) = (holder.get(key)?, holder.get("args"));
        let (program, list) = match command.is_list() {
            true if args.is_none_or(Node::is_empty) => (None, Some(command)),
            false if args.is_none_or(Node::is_list) => (Some(command), args),
            _ => return None,
        };
        let nodes: Vec<_> = nodes_at(place).collect();
        let (text, format) = (&*source.text, source.format);
        let are_scalars = nodes.iter().all(|node| node.scalar().is_some());
        are_scalars.then_some(Self { place, text, format, nodes, program, list })
    }

    pub(super) fn words(&self) -> Vec<&'a str> {
        self.nodes.iter().filter_map(|node| node.scalar()).collect()
    }

    /// `None` for a form that is known to be unsafe to edit.
    pub(super) fn splices(&self, steps: &[Step]) -> Option<Vec<Splice>> {
        let mut splices = Vec::new();
        for step in steps {
            match step {
                Step::Prepend(program, words) => splices.extend(self.prepend(program, words)?),
                Step::Strip(count) => splices.extend(self.strip(*count)?),
                Step::Replace(index, word) => splices.push(self.replace(self.nodes[*index], word)?),
                Step::InsertBefore(index, words) => {
                    let tokens: Vec<_> = words.iter().map(|word| quote(word)).collect();
                    splices.push(self.insert_before(self.nodes[*index], &tokens)?);
                }
            }
        }
        Some(splices)
    }

    fn prepend(&self, wrapper: &str, words: &[String]) -> Option<Vec<Splice>> {
        let mut tokens: Vec<_> = words.iter().map(|word| quote(word)).collect();
        let Some(program) = self.program else {
            tokens.insert(0, quote(wrapper));
            return Some(vec![self.insert_before(self.nodes[0], &tokens)?]);
        };
        let token = self.token(program)?;
        let needs_quotes = self.is_unquoted_yaml(program) && self.differs_in_list(token);
        tokens.push(if needs_quotes { quote(token) } else { token.to_owned() });
        let arguments = match (self.list, self.nodes.get(1)) {
            (_, Some(first)) => self.insert_before(first, &tokens)?,
            (Some(empty), None) => (empty.offset + 1..empty.offset + 1, tokens.join(", ")),
            (None, None) => self.new_args(&tokens.join(", "))?,
        };
        Some(vec![self.replace(program, wrapper)?, arguments])
    }

    fn strip(&self, count: usize) -> Option<Vec<Splice>> {
        let Some(wrapper) = self.program else {
            return self.nodes[..count].iter().map(|item| self.remove(item, false)).collect();
        };
        let (items, program) = (&self.nodes[1..=count], self.nodes[count]);
        let word = program.scalar()?;
        // That the wrapper has no quotes shows that the program had none.
        let was_unquoted = self.is_unquoted_yaml(wrapper) && self.differs_in_list(word);
        let token = if was_unquoted && is_plain(word) { word } else { self.token(program)? };
        self.token(wrapper)?;
        let mut splices = vec![(wrapper.offset..wrapper.end, token.to_owned())];

        let empties_list = self.nodes.len() == count + 1;
        if empties_list {
            let tokens: Option<Vec<_>> = items.iter().map(|item| self.token(item)).collect();
            let (at, added) = self.new_args(&tokens?.join(", "))?;
            if self.text.get(at.start..)?.starts_with(&added) {
                splices.push((at.start..at.start + added.len(), String::new()));
                return Some(splices);
            }
            if !self.has_brackets() {
                let key = self.key_offset("args")?;
                let colon = key + self.text.get(key..)?.find(':')? + 1;
                splices.push((colon..colon, " []".into()));
            }
        }
        for (index, item) in items.iter().enumerate() {
            let is_last = empties_list && (index + 1 == count || !self.has_brackets());
            splices.push(self.remove(item, is_last)?);
        }
        Some(splices)
    }

    /// The key `args` with these items, after the command.
    ///
    /// The spaces inside its brackets show that it was added and may be removed. Any other `args`
    /// stays even when it becomes empty, because some hosts require the key.
    fn new_args(&self, items: &str) -> Option<Splice> {
        let end = self.program?.end;
        let before_key = self.line_before(self.key_offset(self.place.1)?)?;
        let key = match self.format {
            Format::Json => "\"args\":",
            Format::Toml => "args =",
            Format::Yaml => "args:",
        };
        let (at, lead) = if !self.has_braces() {
            let line_end = self.text.get(end..)?.find('\n').map_or(self.text.len(), |it| end + it);
            // Before the key are TOML's dotted keys, or the dash of an entry in a YAML list.
            let dash = if self.format == Format::Yaml { " " } else { "-" };
            (line_end, format!("\n{}", before_key.replace('-', dash)))
        } else if before_key.trim().is_empty() {
            (end, format!(",\n{before_key}"))
        } else {
            (end, ", ".to_owned())
        };
        Some((at..at, format!("{lead}{key} [ {items} ]")))
    }

    /// Each token gets a line of its own if `item` has one.
    fn insert_before(&self, item: &Node, tokens: &[String]) -> Option<Splice> {
        let lead = self.undecorated_lead(item)?;
        let separator = match self.has_brackets() {
            true if lead.trim().is_empty() => format!(",\n{lead}"),
            true => ", ".to_owned(),
            false => format!("\n{lead}"),
        };
        Some((item.offset..item.offset, tokens.join(&separator) + &separator))
    }

    /// Takes an item with its comma or dash, and the space up to what follows, so a comment stays.
    /// If no item follows, the space after it belongs to something else.
    fn remove(&self, item: &Node, is_last: bool) -> Option<Splice> {
        self.token(item)?;
        let (mut before, mut after) = (self.text.get(..item.offset)?, self.text.get(item.end..)?);
        if self.has_brackets() {
            after = after.trim_start().strip_prefix(',').unwrap_or(after);
        } else {
            before = before.trim_end().strip_suffix('-')?;
            before = if is_last { before.trim_end() } else { before };
        }
        after = if is_last { after } else { after.trim_start() };
        Some((before.len()..self.text.len() - after.len(), String::new()))
    }

    fn replace(&self, node: &Node, word: &str) -> Option<Splice> {
        self.token(node)?;
        let is_program = self.program.is_some_and(|program| program.offset == node.offset);
        let stays_unquoted = is_program && self.is_unquoted_yaml(node) && is_plain(word);
        Some((node.offset..node.end, if stays_unquoted { word.to_owned() } else { quote(word) }))
    }

    /// A scalar as it is spelt. `None` if it is a YAML block, or has more than one line.
    fn token(&self, node: &Node) -> Option<&'a str> {
        self.undecorated_lead(node)?;
        let token = self.text.get(node.offset..node.end)?;
        let is_whole = matches!(node.value, Value::Bare(_)) || token.starts_with(['"', '\'']);
        (is_whole && !token.contains('\n')).then_some(token)
    }

    /// Its line up to a scalar. `None` after a YAML tag or anchor, which would pass to another word.
    fn undecorated_lead(&self, node: &Node) -> Option<&'a str> {
        let lead = self.line_before(node.offset)?;
        let last = lead.trim_end().rsplit([' ', '\t', '[', ',']).next()?;
        (self.format != Format::Yaml || !last.starts_with(['!', '&'])).then_some(lead)
    }

    fn line_before(&self, offset: usize) -> Option<&'a str> {
        self.text.get(..offset)?.rsplit('\n').next()
    }

    fn key_offset(&self, key: &str) -> Option<usize> {
        Some(self.place.0.fields().iter().rfind(|field| field.key == key)?.offset)
    }

    fn is_unquoted_yaml(&self, program: &Node) -> bool {
        self.format == Format::Yaml && !self.has_braces() && matches!(program.value, Value::Bare(_))
    }

    /// Whether a YAML word that needs no quotes as the command needs them in the list.
    fn differs_in_list(&self, word: &str) -> bool {
        self.has_brackets() && word.contains(FLOW_INDICATORS)
    }

    /// False for a YAML list with dashes.
    fn has_brackets(&self) -> bool {
        self.list.is_none_or(|list| self.starts_with(list, '['))
    }

    /// False for a TOML table or a YAML map that has a line for each key.
    fn has_braces(&self) -> bool {
        self.starts_with(self.place.0, '{')
    }

    fn starts_with(&self, node: &Node, character: char) -> bool {
        self.text.get(node.offset..).is_some_and(|text| text.starts_with(character))
    }
}

/// A JSON string is one in TOML and YAML too.
pub(super) fn quote(word: &str) -> String {
    serde_json::Value::from(word).to_string()
}

/// Whether YAML reads this as itself without quotes.
fn is_plain(word: &str) -> bool {
    let parsed = document::parse(&format!("key: {word}"), Format::Yaml);
    parsed.is_ok_and(|root| root.get("key").and_then(Node::scalar) == Some(word))
}
