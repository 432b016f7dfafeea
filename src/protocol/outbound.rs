//! Writing JSON-RPC. A payload is serialised once, into the buffer that is sent.

use std::{borrow::Cow, collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;
use memchr::memchr2;
use serde::{Serialize, ser::Error as _};
use serde_json::{Value, value::RawValue};

use super::{
    Method, RawMessage, RpcError, is_spelling_of,
    json::{self, long_strings::write_json},
};
use crate::util::buffer_pool;

/// Room for a small call and all of its `_meta`, so that most requests allocate once.
const TYPICAL_BYTES: usize = 512;

/// A request that lacks only what differs from one sending to the next: `_meta` and the id.
#[derive(Debug)]
pub(crate) struct RequestBuilder {
    method: Cow<'static, str>,
    /// `None` for a method that this library does not know.
    known: Option<Method>,
    /// The tool, prompt or resource that it is about.
    subject: Option<String>,
    /// The message up to the end of its last parameter, until it is first sent.
    head: Vec<u8>,
    /// After that, the head as a part of what was sent.
    sent: Bytes,
    /// Where in the head the `arguments` stand.
    arguments: Range<usize>,
    /// A host's own message, which is sent in place of all that.
    relayed: Option<Arc<RawMessage>>,
}

impl RequestBuilder {
    pub fn new(method: Method) -> Self {
        Self::begin(method.name.into(), Some(method))
    }

    /// Any method, with the host's parameters. Their `_meta` is given back, to be merged.
    pub fn raw(
        method: &str,
        params: impl Serialize,
    ) -> serde_json::Result<(Self, BTreeMap<String, Box<RawValue>>)> {
        let mut builder = Method::named(method)
            .map_or_else(|| Self::begin(method.to_owned().into(), None), Self::new);
        let name_param = builder.known.and_then(|method| method.name_param);
        let params = object_of(params)?;
        // Of a repeated key the last counts, so that we and the server read the same request.
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(params.get())?;
        if builder.is(Method::CALL_TOOL) {
            // A server could take another spelling for the one that the filter and the approval hook see.
            for own in ["name", "arguments"] {
                members.retain(|key, _| key == own || !is_spelling_of(own, key));
            }
        }
        let meta = members.remove("_meta").and_then(json::parse).unwrap_or_default();
        for (key, value) in members {
            builder = match json::parse::<String>(value).filter(|_| name_param == Some(&key)) {
                Some(subject) => builder.about(&subject),
                None if key == "arguments" => {
                    let builder = builder.with(&key, value);
                    let end = builder.head.len();
                    Self { arguments: end - value.get().len()..end, ..builder }
                }
                None => builder.with(&key, value),
            };
        }
        Ok((builder, meta))
    }

    /// A request that is sent as it was written, but for its id and its progress token.
    pub fn relayed(message: Arc<RawMessage>) -> Self {
        let known = Method::named(message.method());
        let method = known.map_or_else(|| message.method().to_owned().into(), |it| it.name.into());
        let subject = message.subject().map(Cow::into_owned);
        let (head, sent, arguments) = Default::default();
        Self { method, known, subject, head, sent, arguments, relayed: Some(message) }
    }

    fn begin(method: Cow<'static, str>, known: Option<Method>) -> Self {
        let mut head = Vec::with_capacity(TYPICAL_BYTES);
        head.extend_from_slice(br#"{"jsonrpc":"2.0","method":"#);
        match known {
            Some(method) => push_quoted(&mut head, method.name),
            None => push_json(&mut head, &method),
        }
        head.extend_from_slice(br#","params":{"#);
        let (subject, sent, arguments, relayed) = Default::default();
        Self { method, known, subject, head, sent, arguments, relayed }
    }

    /// Names the tool, prompt or resource, in the parameter that the method has for it.
    pub fn about(mut self, subject: &str) -> Self {
        let key = self.known.and_then(|method| method.name_param).unwrap_or("name");
        push_key(&mut self.head, key);
        push_json(&mut self.head, subject);
        self.subject = Some(subject.to_owned());
        self
    }

    /// Adds a parameter that cannot fail to serialise.
    pub fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        push_member(&mut self.head, key, value);
        self
    }

    /// Adds the host's `arguments`, which must be an object or nothing.
    pub fn with_arguments(mut self, arguments: impl Serialize) -> serde_json::Result<Self> {
        push_key(&mut self.head, "arguments");
        let start = self.head.len();
        push_object(&mut self.head, arguments)?;
        self.arguments = start..self.head.len();
        Ok(self)
    }

    /// Puts other `arguments` in place of the present ones. It must not have been sent.
    pub fn replace_arguments(&mut self, arguments: &Value) -> serde_json::Result<()> {
        let new = object_of(arguments)?;
        if self.arguments.is_empty() {
            push_key(&mut self.head, "arguments");
            self.arguments = self.head.len()..self.head.len();
        }
        self.head.splice(self.arguments.clone(), new.get().bytes());
        self.arguments.end = self.arguments.start + new.get().len();
        Ok(())
    }

    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn is(&self, method: Method) -> bool {
        self.known == Some(method)
    }

    pub fn is_repeatable(&self) -> bool {
        self.known.is_some_and(|method| method.is_repeatable)
    }

    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    /// The JSON of the `arguments`, or nothing.
    pub fn arguments(&self) -> &[u8] {
        let head = if self.sent.is_empty() { &self.head[..] } else { &self.sent[..] };
        &head[self.arguments.clone()]
    }

    /// Frees the message once it has been answered, and gives its size.
    pub fn release(&mut self) -> usize {
        self.arguments = 0..0;
        std::mem::take(&mut self.sent).len()
    }

    /// The whole request. `more` and `meta` are runs of members, each as [`members_of`] gives them.
    pub fn finish(&mut self, id: u64, more: &str, meta: [&str; 2], wants_progress: bool) -> Bytes {
        if let Some(message) = &self.relayed {
            return buffer_pool::share(message.with_id(&id.to_string()));
        }
        let mut body = std::mem::take(&mut self.head);
        body.extend_from_slice(&self.sent);
        let head_length = body.len();
        push_members(&mut body, more);
        if wants_progress || meta != ["", ""] {
            push_key(&mut body, "_meta");
            body.push(b'{');
            meta.into_iter().for_each(|members| push_members(&mut body, members));
            if wants_progress {
                push_key(&mut body, "progressToken");
                push_json(&mut body, &id);
            }
            body.push(b'}');
        }
        body.extend_from_slice(br#"},"id":"#);
        push_json(&mut body, &id);
        body.push(b'}');
        let body = buffer_pool::share(body);
        self.sent = body.slice(..head_length);
        body
    }
}

/// An object that is written member by member, from values that cannot fail to serialise.
pub(crate) struct ObjectBuilder(Vec<u8>);

impl ObjectBuilder {
    /// Starts with the members of `object`, but for any that is named `left_out`.
    pub fn from(object: &RawValue, left_out: Option<&str>) -> Self {
        let mut builder = Self(vec![b'{']);
        json::for_each_member(object.get(), |key, value| {
            if left_out != Some(key) {
                builder.push(key, value);
            }
        });
        builder
    }

    pub fn push(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        push_member(&mut self.0, key, value);
    }

    /// The object, on one line.
    pub fn finish(mut self) -> Box<RawValue> {
        self.0.push(b'}');
        json::owned_line(serde_json::from_slice(&self.0).unwrap_or(RawValue::NULL))
    }
}

/// A copy of `object` on one line, in which `key` has this value.
pub(crate) fn with_member(object: &RawValue, key: &str, value: &impl Serialize) -> Box<RawValue> {
    let mut builder = ObjectBuilder::from(object, Some(key));
    builder.push(key, value);
    builder.finish()
}

/// A host's parameters on one line. They must be an object or nothing.
pub(crate) fn object_of(params: impl Serialize) -> serde_json::Result<Box<RawValue>> {
    let mut text = Vec::new();
    push_object(&mut text, params)?;
    serde_json::from_slice(&text)
}

fn push_object(body: &mut Vec<u8>, object: impl Serialize) -> serde_json::Result<()> {
    let start = body.len();
    write_json(body, &object)?;
    if memchr2(b'\r', b'\n', &body[start..]).is_some() {
        body.retain(|byte| !matches!(byte, b'\r' | b'\n'));
    }
    match &body[start..] {
        [b'{', ..] => {}
        b"null" => drop(body.splice(start.., *b"{}")),
        _ => return Err(serde_json::Error::custom("they must be a JSON object")),
    }
    Ok(())
}

/// The members of an object, without its braces.
pub(crate) fn members_of(object: &impl Serialize) -> String {
    let text = serde_json::to_string(object).unwrap_or_default();
    text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or_default().to_owned()
}

pub(crate) fn notification(method: &str, params: &RawValue) -> Bytes {
    let mut body = br#"{"jsonrpc":"2.0","method":"#.to_vec();
    push_json(&mut body, method);
    if !matches!(params.get(), "null" | "{}") {
        push_key(&mut body, "params");
        push_json(&mut body, params);
    }
    body.push(b'}');
    body.into()
}

/// Our answer to a request from the server. `id` must be on one line.
pub(crate) fn response(id: &RawValue, outcome: &Result<Box<RawValue>, RpcError>) -> Bytes {
    let mut body = br#"{"jsonrpc":"2.0","id":"#.to_vec();
    push_json(&mut body, id);
    push_key(&mut body, if outcome.is_ok() { "result" } else { "error" });
    match outcome {
        Ok(result) => push_json(&mut body, result),
        Err(error) => push_json(&mut body, error),
    }
    body.push(b'}');
    body.into()
}

fn push_member(body: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    push_comma(body);
    push_json(body, key);
    body.push(b':');
    push_json(body, value);
}

fn push_members(body: &mut Vec<u8>, members: &str) {
    if !members.is_empty() {
        push_comma(body);
        body.extend_from_slice(members.as_bytes());
    }
}

fn push_key(body: &mut Vec<u8>, key: &'static str) {
    push_comma(body);
    push_quoted(body, key);
    body.push(b':');
}

/// For a word of our own, which needs no escaping.
fn push_quoted(body: &mut Vec<u8>, word: &'static str) {
    body.push(b'"');
    body.extend_from_slice(word.as_bytes());
    body.push(b'"');
}

fn push_comma(body: &mut Vec<u8>) {
    if body.last() != Some(&b'{') {
        body.push(b',');
    }
}

fn push_json(body: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(body, value)
        .expect("our own values serialise, and a Vec takes any bytes");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_can_be_sent_twice_with_different_tails() {
        let arguments = RawValue::from_string("{\r\n\"a\": 1}".into()).unwrap();
        let mut builder =
            RequestBuilder::new(Method::CALL_TOOL).about("t").with_arguments(&arguments).unwrap();
        let first = builder.finish(1, "", ["", ""], true);
        let second = builder.finish(2, r#""x":1"#, [r#""y":2"#, r#""z":3"#], false);
        let head =
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"t","arguments":{"a": 1},"#;
        assert_eq!(first, format!(r#"{head}"_meta":{{"progressToken":1}}}},"id":1}}"#));
        assert_eq!(second, format!(r#"{head}"x":1,"_meta":{{"y":2,"z":3}}}},"id":2}}"#));
        assert_eq!(builder.arguments(), br#"{"a": 1}"#);
    }

    #[test]
    fn arguments_are_an_object_or_nothing() {
        let call = || RequestBuilder::new(Method::CALL_TOOL);
        assert_eq!(call().with_arguments(()).unwrap().arguments(), b"{}");
        assert!(call().with_arguments([1]).is_err());
    }

    #[test]
    fn a_raw_request_is_looked_up_in_the_table_and_keeps_its_numbers() {
        let params = r#"{"uri":"a","n":1.10,"uri":"b","_meta":{"k":1}}"#;
        let params: &RawValue = serde_json::from_str(params).unwrap();
        let (mut builder, meta) = RequestBuilder::raw("resources/read", params).unwrap();
        assert_eq!((builder.is_repeatable(), builder.subject(), meta.len()), (true, Some("b"), 1));
        assert!(
            builder.finish(1, "", ["", ""], false).ends_with(br#"{"n":1.10,"uri":"b"},"id":1}"#)
        );
    }
}
