//! Lets the targets in `fuzz/` reach the private parsers and decisions, and hands their results over as plain data.

use crate::{
    client::server::Server,
    config::{Config, ConfigError, Loader},
    policy::checks::{admission, countdown, delivery, liveness, task},
    protocol::{self, Outcome, Outline, RpcError, Salvaged, Salvager},
    transports::{
        auth::challenge,
        lines::framer::{Frame, Framer},
        net::{Event, EventDecoder, NoProxy, Url},
        stdio::package,
    },
    util::redaction::Secrets,
};

/// Drives one of the decisions through a script, and panics if it breaks a promise.
pub fn decide(input: &[u8]) {
    let Some((&[which, setting, split], script)) = input.split_first_chunk() else { return };
    let pairs: Vec<_> =
        script.as_chunks().0.iter().map(|&[first, second]| (first, second)).collect();
    match which % 7 {
        0 => {
            let (habit, history) = script.split_at(usize::from(split % 8).min(script.len()));
            let servers =
                [liveness::Server::Erratic, liveness::Server::Frozen, liveness::Server::Refusing];
            liveness::check(setting % 2 == 0, history, servers[usize::from(setting % 3)], habit);
        }
        1 => countdown::check(setting, script),
        2 => _ = delivery::check(setting % 2 == 0, &pairs),
        3 => admission::check_waiting(setting, &pairs),
        4 => {
            admission::check_recycling(script);
            admission::check_rechecks(script);
        }
        5 => task::check_polling(setting, &pairs),
        _ => task::check_attribution(script),
    }
}

/// The lines of a stream, but for those over the limit, and whether it ended at an endless one.
pub fn lines(chunks: &[&[u8]], limit: usize) -> (Vec<Vec<u8>>, bool) {
    let (mut framer, mut lines) = (Framer::new(limit), Vec::new());
    let mut collect = |frame: Frame<'_>| {
        if let Frame::Line(line) = frame {
            lines.push(line.to_vec());
        }
    };
    let fed = chunks.iter().try_for_each(|chunk| framer.feed(chunk, &mut collect));
    let refused = fed.and_then(|()| framer.finish(&mut collect)).is_err();
    (lines, refused)
}

/// The type and data of each event of a stream, and whether it ended at one that is too large.
pub fn events(chunks: &[&[u8]], limit: usize) -> (Vec<(&'static str, String)>, bool) {
    let (mut decoder, mut events) = (EventDecoder::new(limit), Vec::new());
    for mut chunk in chunks.iter().map(|chunk| bytes::Bytes::copy_from_slice(chunk)) {
        while let Some(event) = decoder.next(&mut chunk) {
            match event {
                Ok(Event::Message(data)) => events.push(("message", data)),
                Ok(Event::Endpoint(data)) => events.push(("endpoint", data)),
                Ok(Event::Oversized(_)) | Err(_) => return (events, true),
            }
        }
    }
    (events, false)
}

/// A JSON-RPC message, with its method or with our id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// The server asks.
    Request(String),
    /// The server tells.
    Notification(String),
    /// A reply, with the JSON of its result.
    Result(Option<u64>, String),
    /// A reply, with its error as it displays.
    Error(Option<u64>, String),
    /// A reply that fails its call.
    Unreadable(Option<u64>),
}

/// The messages in one line, body or event.
pub fn messages(frame: &[u8]) -> Vec<Message> {
    let mut messages = Vec::new();
    let any = protocol::read_frame(frame, |message, _| {
        messages.push(match message {
            protocol::Message::Request { method, .. } => Message::Request(method.into()),
            protocol::Message::Notification { method, .. } => Message::Notification(method.into()),
            protocol::Message::Reply { id, outcome } => match outcome {
                Outcome::Result(json) => Message::Result(id, json.to_owned()),
                Outcome::Error(error) => RpcError::read(error, &Secrets::default())
                    .map_or(Message::Unreadable(id), |error| Message::Error(id, error.to_string())),
                Outcome::Unreadable(_) => Message::Unreadable(id),
            },
        });
    });
    assert_eq!(any, !messages.is_empty());
    messages
}

/// The id of each reply that is recognised in these lines, and whether it is readable.
pub fn salvaged_replies(lines: &[u8]) -> Vec<(u64, bool)> {
    let (mut salvager, mut replies) = (Salvager::default(), Vec::new());
    for line in lines.split(|byte| *byte == b'\n') {
        salvager.read(line, |found| match found {
            Salvaged::Message(Outline::Reply(id), _) => replies.push((id, true)),
            Salvaged::Message(Outline::Request(_), _) => {}
            Salvaged::BrokenReply(id, _) => replies.push((id, false)),
        });
    }
    replies
}

/// The scheme and parameters of each challenge in a `WWW-Authenticate` header.
pub fn challenges(header: &str) -> Vec<(String, Vec<(String, String)>)> {
    challenge::parse(header).into_iter().map(|found| (found.scheme, found.params)).collect()
}

/// Where a URL leads, if it is valid.
pub fn host_and_port(url: &str) -> Option<(String, u16)> {
    Url::parse(url).ok().map(|url| (url.host().to_owned(), url.port()))
}

/// Whether `url` is valid and a `NO_PROXY` list covers it.
pub fn bypasses_proxy(list: &str, url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| NoProxy::parse(list).covers(&url))
}

/// The name and version of each package that a command would fetch.
pub fn packages(command: &str, args: &[String]) -> Vec<(String, Option<String>)> {
    let packages = package::packages(command.as_ref(), args);
    packages.into_iter().flatten().map(|package| (package.name, package.version)).collect()
}

/// Reads the bytes of a config file.
pub fn read_config(loader: &Loader, bytes: &[u8]) -> Result<Config, ConfigError> {
    loader.read(bytes, None)
}

/// Whether a reload would take two servers for the same.
pub fn have_equal_settings(one: &Server, other: &Server) -> bool {
    one.settings == other.settings
}
