//! Reads a host's JSON-RPC, strictly.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::{
    members::Members,
    message::{Frame, Id, Message, Reply, Request, malformed, subject_key},
    profile::{Profile, invalid},
};
use crate::protocol::{
    LazyRaw, Method, RpcError, Verbatim,
    json::{self, unless_null},
    meta_key,
};

/// The replies to a batch are held until the last is there.
const MAX_BATCH: usize = 100;
const PARSE_ERROR: i64 = -32700;

/// The members of a message, as they are written.
#[derive(Default)]
struct Envelope<'a> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    params: Option<&'a str>,
    params_depth: usize,
    result: Option<&'a str>,
    error: Option<&'a str>,
}

pub(super) fn parse(bytes: &[u8]) -> Frame<Message> {
    let refused = |error| Frame::One(Message::Invalid(Reply::without_id(error)));
    let unreadable = |problem: &dyn std::fmt::Display| {
        refused(RpcError::new(PARSE_ERROR, format!("the message is not JSON: {problem}")))
    };
    let text = match str::from_utf8(bytes) {
        Ok(text) => text.trim_start_matches('\u{feff}'),
        Err(error) => return unreadable(&error),
    };
    if let Some(message) = read_message(text) {
        return Frame::One(message);
    }
    let whole: &RawValue = match serde_json::from_str(text) {
        Ok(whole) => whole,
        Err(error) => return unreadable(&error),
    };
    let mut items = Vec::new();
    json::for_each_item(whole, |item| items.extend((items.len() <= MAX_BATCH).then_some(item)));
    if !(1..=MAX_BATCH).contains(&items.len()) {
        return refused(malformed(format!("send an object, or a batch of 1 to {MAX_BATCH}")));
    }
    let no_object = || Message::Invalid(Reply::without_id(malformed("a message is an object")));
    Frame::Batch(items.iter().map(|it| read_message(it.get()).unwrap_or_else(no_object)).collect())
}

/// `None` if the text is anything but one object.
fn read_message(text: &str) -> Option<Message> {
    let mut found = Envelope::default();
    let is_object = json::scan_members(text, &mut |key, value, depth| match key {
        "jsonrpc" => found.jsonrpc = Some(value),
        "id" => found.id = Some(value),
        "method" => found.method = Some(value),
        "params" => (found.params, found.params_depth) = (unless_null(value), depth),
        "result" => found.result = Some(value),
        "error" => found.error = unless_null(value),
        _ => {}
    });
    is_object.then(|| found.message())
}

impl<'a> Envelope<'a> {
    fn message(&self) -> Message {
        if let (None, Some(outcome)) = (self.method, self.error.map(Err).or(self.result.map(Ok))) {
            let id = self.id.and_then(|id| id.parse().ok());
            return Message::HostReply { id, outcome: outcome.map(raw).map_err(raw) };
        }
        let id = self.id.map(|id| Id::from(json::one_line(id)));
        let message = self.method().and_then(|method| match &id {
            Some(id) => self.request(id.clone(), method).map(Message::Request),
            None => {
                let params = self.params(|_, _| false)?;
                Ok(Message::Notification { method: method.into_owned(), params })
            }
        });
        message.unwrap_or_else(|error| {
            Message::Invalid(match id {
                Some(id) => Reply { id, outcome: Err(error) },
                None => Reply::without_id(error),
            })
        })
    }

    fn method(&self) -> Result<Cow<'static, str>, RpcError> {
        if self.jsonrpc.and_then(json::string_in).is_none_or(|version| version != "2.0") {
            return Err(malformed(r#"the message lacks `"jsonrpc": "2.0"`"#));
        }
        let method = self.method.and_then(json::string_in);
        let method =
            method.ok_or_else(|| malformed("the message has no method, result or error"))?;
        Ok(Method::named(&method).map_or_else(|| method.into_owned().into(), |it| it.name.into()))
    }

    fn request(&self, id: Id, method: Cow<'static, str>) -> Result<Box<Request>, RpcError> {
        let (subject_key, [mut name, mut arguments, mut meta]) = (subject_key(&method), [None; 3]);
        let params = self.params(|key, value| {
            let place = match key {
                "_meta" => &mut meta,
                "arguments" if subject_key.is_some() => &mut arguments,
                _ if subject_key == Some(key) => &mut name,
                _ => return false,
            };
            *place = unless_null(value);
            true
        })?;
        let mut meta = Members::read_except(meta, |_, _| false)
            .ok_or_else(|| invalid("`_meta` is not an object of at most 1,024 members"))?;
        Ok(Box::new(Request {
            id,
            method,
            name: name.and_then(json::string_in).map(Cow::into_owned),
            arguments: arguments.map(|it| Verbatim(json::one_line(it).into())),
            params,
            version: meta.field(meta_key::VERSION),
            stateless: Profile::of_request(&mut meta),
            meta,
            headers: None,
        }))
    }

    fn params(&self, take: impl FnMut(&str, &'a str) -> bool) -> Result<Members, RpcError> {
        if self.params_depth > json::MAX_DEPTH {
            return Err(malformed("the parameters are nested more than 127 levels deep"));
        }
        Members::read_except(self.params, take)
            .ok_or_else(|| invalid("`params` is not an object of at most 1,024 members"))
    }
}

fn raw(valid: &str) -> Box<RawValue> {
    LazyRaw::copy_of(valid).into_raw()
}
