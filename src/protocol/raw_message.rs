//! A JSON-RPC message that is passed on as it was written, with single values replaced in place.

use std::{borrow::Cow, ops::Range};

use super::{
    Method,
    json::{self, MAX_DEPTH, unless_null},
};

/// The members of a message that decide where it goes, in the order of [`Part`].
const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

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
}

impl RawMessage {
    /// `None` if the text is anything but one object.
    pub fn read(text: &str) -> Option<Self> {
        let (mut parts, mut flaw) = <([Option<Range<usize>>; 8], _)>::default();
        let is_object = json::scan_members(text, &mut |key, value, depth| {
            // A server in Go reads keys in any case, and readers differ on a repeated one. Either
            // would let a message name one id or method to us, and another to the server.
            if let Some(index) = ENVELOPE.iter().position(|known| is_spelling_of(known, key)) {
                if key != ENVELOPE[index] || parts[index].is_some() {
                    flaw = Some("a member of the message is repeated, or is not in lower case");
                }
                parts[index] = Some(span_in(text, value));
            }
            if depth > MAX_DEPTH {
                flaw = Some("the message is nested more than 127 levels deep");
            }
        });
        let text = match is_object.then(|| json::one_line(text))? {
            Cow::Borrowed(line) => line.to_owned(),
            Cow::Owned(line) => return Self::read(&line),
        };
        let mut message = Self { text, method: None, parts, flaw };
        let method = message.part(Part::Method).and_then(json::string_in);
        let known = method.as_deref().and_then(Method::named);
        message.method = known.map(|it| it.name.into()).or(method.map(|it| it.into_owned().into()));
        let keys = [known.and_then(|it| it.name_param).unwrap_or("_meta"), "_meta"];
        let found = json::members_of_text(message.params().unwrap_or_default(), keys);
        let [first, meta] = found.map(|it| Some(span_in(&message.text, it?)));
        let (subject, meta) = if keys[0] == keys[1] { (None, first) } else { (first, meta) };
        message.parts[Part::Subject as usize] = subject;
        message.parts[Part::Meta as usize] = meta;
        Some(message)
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

    pub fn into_text(self) -> String {
        self.text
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

/// Go also takes the long s for an `s`.
fn is_spelling_of(known: &str, key: &str) -> bool {
    key.chars().map(|it| if it == 'ſ' { 's' } else { it.to_ascii_lowercase() }).eq(known.chars())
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
