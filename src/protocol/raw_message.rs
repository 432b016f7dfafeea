//! A JSON-RPC message that is passed on as it was written, with single values replaced in place.

use std::{borrow::Cow, ops::Range};

use super::{
    Method,
    json::{self, MAX_DEPTH, scanner::Scanner, unless_null},
};
use crate::util::buffer_pool;

/// The members of a message that decide where it goes, in the order of [`Part`].
const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
/// Each parameter in which some method names its subject.
const SUBJECTS: [&str; 3] = ["name", "uri", "taskId"];

#[derive(Clone, Copy)]
enum Part {
    Version,
    Id,
    Method,
    Params,
    Result,
    Error,
    /// The parameter that names the tool, prompt, resource or task.
    Subject,
    Meta,
}

/// One object of valid JSON, on one line.
#[derive(Clone, Debug)]
pub(crate) struct RawMessage {
    text: String,
    method: Option<Cow<'static, str>>,
    parts: [Option<Range<usize>>; 8],
    flaw: Option<&'static str>,
    has_one_name: bool,
}

impl RawMessage {
    /// `None` if the text is anything but one object.
    pub fn read(text: &str) -> Option<Self> {
        let (mut parts, mut flaw) = <([Option<Range<usize>>; 8], _)>::default();
        let (mut scanner, mut subjects, mut names) =
            (Scanner::new(text), [None; SUBJECTS.len()], 0);
        scanner.object(|scanner, key| {
            let mut note_param = |key: &str, value| {
                names += usize::from(is_spelling_of("name", key));
                if let Some(index) = SUBJECTS.iter().position(|it| *it == key) {
                    subjects[index] = unless_null(value);
                } else if key == "_meta" {
                    parts[Part::Meta as usize] = unless_null(value).map(|it| span_in(text, it));
                }
            };
            let value = if key == "params" {
                scanner.value_with_members(&mut note_param)
            } else {
                scanner.value()
            }?;
            // A server in Go reads keys in any case, and readers differ on a repeated one. Either
            // would let a message name one id or method to us, and another to the server.
            let is_exact = ENVELOPE.iter().position(|known| *known == key);
            if let Some(index) =
                is_exact.or_else(|| ENVELOPE.iter().position(|known| is_spelling_of(known, key)))
            {
                if is_exact.is_none() || parts[index].is_some() {
                    flaw = Some("a member of the message is repeated, or is not in lower case");
                }
                parts[index] = Some(span_in(text, value));
            }
            if scanner.depth > MAX_DEPTH {
                flaw = Some("the message is nested more than 127 levels deep");
            }
            Some(())
        })?;
        if let Cow::Owned(line) = scanner.peek().is_none().then(|| json::one_line(text))? {
            return Self::read(&line);
        }
        let method = parts[Part::Method as usize].clone().and_then(|it| json::string_in(&text[it]));
        let known = method.as_deref().and_then(Method::named);
        let subject =
            SUBJECTS.iter().position(|it| Some(*it) == known.and_then(|it| it.name_param));
        parts[Part::Subject as usize] =
            subject.and_then(|index| Some(span_in(text, subjects[index]?)));
        let method = known.map(|it| it.name.into()).or_else(|| Some(method?.into_owned().into()));
        Some(Self {
            text: buffer_pool::concat(&[text]),
            method,
            parts,
            flaw,
            has_one_name: names == 1,
        })
    }

    /// A message of our own.
    pub fn of(message: &serde_json::Value) -> Self {
        Self::read(&message.to_string()).expect("our own messages are objects")
    }

    /// Why it is not safe to pass on to a server.
    pub fn flaw(&self) -> Option<&'static str> {
        let version = self.part(Part::Version).and_then(json::string_in);
        let lacks_version = version.is_none_or(|version| version != "2.0");
        self.flaw.or(lacks_version.then_some(r#"the message lacks `"jsonrpc": "2.0"`"#))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn into_text(mut self) -> String {
        std::mem::take(&mut self.text)
    }

    /// As it is written, even if that is `null`.
    pub fn id(&self) -> Option<&str> {
        self.part(Part::Id)
    }

    /// Empty if it has none.
    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or_default()
    }

    pub fn has_method(&self) -> bool {
        self.method.is_some()
    }

    pub fn params(&self) -> Option<&str> {
        self.part(Part::Params).and_then(unless_null)
    }

    /// The result or the error of a response.
    pub fn outcome(&self) -> Option<Result<&str, &str>> {
        let error = self.part(Part::Error).and_then(unless_null);
        error.map(Err).or(self.part(Part::Result).map(Ok))
    }

    /// The tool, prompt, resource or task that a request is about.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        json::string_in(self.part(Part::Subject)?)
    }

    /// Whether every reader would take the same tool or prompt from it.
    pub fn has_plain_subject(&self) -> bool {
        self.has_one_name && self.subject().is_some()
    }

    /// The value at a path through `params`. One that is `null` counts as missing.
    pub fn param(&self, path: &[&str]) -> Option<&str> {
        let (start, path) = match path {
            ["_meta", rest @ ..] => (self.part(Part::Meta)?, rest),
            _ => (self.params()?, path),
        };
        path.iter().try_fold(start, |object, key| json::members_of_text(object, [key])[0])
    }

    pub fn string_param(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        json::string_in(self.param(path)?)
    }

    /// Its text with `id` for its id, and for its progress token if it has one.
    pub fn with_id(&self, id: &str) -> Vec<u8> {
        let mut old = [self.id(), self.param(&["_meta", "progressToken"])];
        old.sort_by_key(|it| it.map(str::as_ptr));
        let (mut new, mut copied) = (buffer_pool::take(self.text.len() + 2 * id.len()), 0);
        for old in old.into_iter().flatten().map(|it| span_in(&self.text, it)) {
            new.extend_from_slice(&self.text.as_bytes()[copied..old.start]);
            new.extend_from_slice(id.as_bytes());
            copied = old.end;
        }
        new.extend_from_slice(&self.text.as_bytes()[copied..]);
        new
    }

    pub fn set_id(&mut self, json: &str) {
        self.replace(self.parts[Part::Id as usize].clone(), json);
    }

    pub fn set_subject(&mut self, name: &str) {
        self.replace(self.parts[Part::Subject as usize].clone(), json::raw(&name).get());
    }

    /// Replaces the value at a path through `params`, if there is one.
    pub fn set_param(&mut self, path: &[&str], json: &str) {
        self.replace(self.param(path).map(|old| span_in(&self.text, old)), json);
    }

    fn part(&self, part: Part) -> Option<&str> {
        Some(&self.text[self.parts[part as usize].clone()?])
    }

    fn replace(&mut self, old: Option<Range<usize>>, json: &str) {
        let Some(old) = old else { return };
        self.text.replace_range(old.clone(), json);
        for part in self.parts.iter_mut().flatten() {
            for edge in [&mut part.start, &mut part.end].into_iter().filter(|it| **it >= old.end) {
                *edge = *edge - old.len() + json.len();
            }
        }
    }
}

impl Drop for RawMessage {
    fn drop(&mut self) {
        buffer_pool::give(std::mem::take(&mut self.text));
    }
}

/// Whether a server in Go would take `key` for `known`, which is in lower case. It reads keys in
/// any case, and also takes the long s and the Kelvin sign for letters.
pub(crate) fn is_spelling_of(known: &str, key: &str) -> bool {
    let folded = key.chars().map(|it| match it {
        'ſ' => 's',
        '\u{212a}' => 'k',
        _ => it.to_ascii_lowercase(),
    });
    folded.eq(known.chars())
}

/// Where `part`, which is a slice of `text`, lies in it.
pub(crate) fn span_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_replaced_in_place_and_all_else_stays_as_written() {
        let text = "{\"x\":1.10,\r\n\"id\":7,\"jsonrpc\":\"2.0\",\"method\":\"tools/call\",\
            \"params\":{\"_meta\":{\"progressToken\":\"p\"}, \"name\":\"a__b\"}}";
        let mut message = RawMessage::read(text).unwrap();
        message.set_id(r#""long""#);
        message.set_param(&["_meta", "progressToken"], "1");
        message.set_param(&["absent"], "1");
        message.set_subject("b");
        assert_eq!(
            message.text(),
            r#"{"x":1.10,"id":"long","jsonrpc":"2.0","method":"tools/call","params":{"_meta":{"progressToken":1}, "name":"b"}}"#
        );
        assert_eq!((message.subject().as_deref(), message.flaw()), (Some("b"), None));
    }

    #[test]
    fn a_message_that_two_readers_could_take_differently_has_a_flaw() {
        for member in [r#""id":2"#, r#""Method":"x""#, r#""paramſ":{}"#] {
            let text = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"ping",{member}}}"#);
            assert!(RawMessage::read(&text).unwrap().flaw().is_some(), "{text}");
        }
    }
}
