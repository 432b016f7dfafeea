//! Readers for the keys that apply to every transport.

use std::time::Duration;

use super::schema::Action::{Ignore, Unapplied};
use super::schema::{Key, keys, set};
use super::section::{asks_for_something, read_map};
use super::setting::{Setting, parse_flag, parse_number};
use crate::client::server::Server;
use crate::config::error::{Result, quoted};
use crate::config::rules::TimeoutUnit;
use crate::policy::Policy;
use crate::{protocol::Revision, settings::ProtocolMode};

/// In an unknown host's file, a bare `timeout` this large is milliseconds: no call takes hours.
const SURELY_MILLISECONDS: f64 = 10_000.0;
/// One this large could be seconds or milliseconds, and gets a warning.
const PERHAPS_MILLISECONDS: f64 = 1_000.0;
const ONE_SECOND_IN_MILLISECONDS: f64 = 1_000.0;
const POSITIVE: &str = "more than zero; raise it or leave it out";

const RETRY: &[Key<Policy>] = keys! {
    ["initial_backoff"] => set!(Setting::seconds, Policy::initial_backoff),
    ["max_backoff"] => set!(Setting::seconds, Policy::max_backoff),
    ["max_initial_retries"] => set!(Setting::count, Policy::max_initial_retries),
    ["max_reconnects"] => set!(Setting::count, Policy::max_reconnects),
    ["parked_probe_interval"] => set!(Setting::seconds, Policy::parked_probe_interval),
    ["wake_cooldown"] => set!(Setting::seconds, Policy::wake_cooldown),
};

const SAMPLING: &[Key<Server>] = keys! {
    ["enabled"] => set!(Setting::flag, Server::sampling),
    ["timeout"] => set!(Setting::seconds, Server::sampling_timeout),
    ["max_rpm"] => set!(Setting::count, Server::sampling_max_rpm),
    ["max_tokens_cap"] => set!(Setting::count, Server::sampling_max_tokens_cap),
    ["allowed_models"] => Unapplied("the host's sampling handler chooses the model"),
    ["model", "max_tool_rounds", "log_level"] => Ignore,
};

const ELICITATION: &[Key<Server>] = keys! {
    ["enabled"] => set!(Setting::flag, Server::elicitation),
    ["timeout"] => set!(Setting::seconds, Server::elicitation_timeout),
};

const OPENCODE_TIMEOUTS: &[Key<Server>] = keys! {
    ["startup"] => set!(timeout_in_milliseconds, Server::connect_timeout),
    ["request", "execution"] => set!(timeout_in_milliseconds, Server::timeout),
    ["catalog"] => Ignore,
};

/// Turns a method of [`Policy`] into one of the server that holds it.
pub(super) fn policy<V>(method: fn(Policy, V) -> Policy) -> impl Fn(Server, V) -> Server {
    move |server, value| {
        let policy = method(server.settings.policy, value);
        server.policy(policy)
    }
}

/// Zero turns it off, which is a choice too.
pub(super) fn idle_timeout(mut server: Server, limit: Duration) -> Server {
    server.settings.chosen.idle_timeout = true;
    policy(Policy::idle_timeout)(server, limit)
}

pub(super) fn retry(server: Server, setting: &Setting) -> Result<Server> {
    let policy = read_map(server.settings.policy, setting, RETRY)?;
    Ok(server.policy(policy))
}

pub(super) fn sampling(server: Server, setting: &Setting) -> Result<Server> {
    if setting.node.is_map() {
        return read_map(server, setting, SAMPLING);
    }
    Ok(server.sampling(setting.flag()?))
}

pub(super) fn elicitation(server: Server, setting: &Setting) -> Result<Server> {
    if setting.node.is_map() {
        return read_map(server, setting, ELICITATION);
    }
    Ok(server.elicitation(setting.flag()?))
}

/// A bare number is seconds, unless the key's name ends in `_ms`.
pub(super) fn timeout(setting: &Setting) -> Result<Duration> {
    if setting.key.ends_with("_ms") {
        return timeout_in_milliseconds(setting);
    }
    non_zero(setting, setting.seconds()?)
}

fn timeout_in_milliseconds(setting: &Setting) -> Result<Duration> {
    non_zero(setting, setting.duration(Duration::from_millis(1))?)
}

fn non_zero(setting: &Setting, limit: Duration) -> Result<Duration> {
    if limit.is_zero() { Err(setting.must_be(POSITIVE)) } else { Ok(limit) }
}

/// Hosts disagree on the unit of a bare number here, unless the key's name ends in `_sec`.
pub(super) fn call_timeout(server: Server, setting: &Setting) -> Result<Server> {
    if setting.node.is_map() {
        return read_map(server, setting, OPENCODE_TIMEOUTS);
    }
    let bare = setting.text().ok().and_then(|text| parse_number(&text));
    let bare = bare.filter(|_| !setting.key.ends_with("_sec"));
    if let Some(number) = bare.filter(|_| setting.context.rules.timeout_is_for_connecting) {
        let is_left_out = number == 0.0 || setting.context.entry.get("connect_timeout").is_some();
        return Ok(if is_left_out { server } else { server.connect_timeout(timeout(setting)?) });
    }
    if setting.context.rules.timeout_unit == TimeoutUnit::MillisecondsFromOneSecond
        && bare.is_some_and(|number| number < ONE_SECOND_IN_MILLISECONDS)
    {
        setting.warn(r#"is ignored: it is under 1000 milliseconds; write its unit, as in "30s""#);
        return Ok(server);
    }
    let in_milliseconds = bare.is_some_and(|number| is_milliseconds(setting, number));
    let read = if in_milliseconds { timeout_in_milliseconds } else { timeout };
    Ok(server.timeout(read(setting)?))
}

/// Warns where the user may have meant the other unit.
fn is_milliseconds(setting: &Setting, number: f64) -> bool {
    let dialect = setting.context.dialect;
    let (in_milliseconds, doubtful) = match setting.context.rules.timeout_unit {
        TimeoutUnit::Milliseconds | TimeoutUnit::MillisecondsFromOneSecond => {
            (true, number < ONE_SECOND_IN_MILLISECONDS)
        }
        TimeoutUnit::Seconds => (false, false),
        TimeoutUnit::Guessed => (number >= SURELY_MILLISECONDS, number >= PERHAPS_MILLISECONDS),
    };
    if doubtful {
        let (unit, other) = if in_milliseconds { ("milliseconds", "s") } else { ("seconds", "ms") };
        let host = dialect.map(|dialect| format!(", as {dialect} does")).unwrap_or_default();
        setting.warn(&format!(
            "is read as {number} {unit}{host}; write its unit to choose, as in \"{number}{other}\""
        ));
    }
    in_milliseconds
}

pub(super) fn positive(setting: &Setting) -> Result<usize> {
    match setting.count()? {
        0 => Err(setting.must_be(POSITIVE)),
        count => Ok(count),
    }
}

pub(super) fn protocol(setting: &Setting) -> Result<ProtocolMode> {
    let keyword = if setting.node.scalar().is_some() { setting.keyword()? } else { String::new() };
    Ok(match keyword.as_str() {
        "auto" => ProtocolMode::Auto,
        "stateless" | "modern" | "20260728" => ProtocolMode::Stateless,
        "legacy" | "handshake" => ProtocolMode::Legacy,
        date => match Revision::ALL.into_iter().find(|it| it.as_str().replace('-', "") == date) {
            Some(revision) => ProtocolMode::Revision(revision),
            None => {
                let written = quoted(setting.node.scalar().unwrap_or("…"));
                let revisions = Revision::ALL.map(Revision::as_str).join(", ");
                setting.warn(&format!(
                    "{written} is unknown, so `auto` is used; the others are `stateless`, `legacy` and {revisions}"
                ));
                ProtocolMode::Auto
            }
        },
    })
}

/// Gemini CLI's boolean only turns off confirmations. Hermes's tiers below `full` limit the server.
pub(super) fn trust(server: Server, setting: &Setting) -> Result<Server> {
    if !setting.node.scalar().is_some_and(|value| value == "full" || parse_flag(value).is_some()) {
        setting.warn("is not applied: approving calls is up to the host");
    }
    Ok(server)
}

/// A key with which another host starts the command in a sandbox, or on another machine.
#[cfg_attr(not(feature = "stdio"), allow(unused_mut))]
pub(super) fn needs_wrapper(mut server: Server, setting: &Setting) -> Result<Server> {
    if !asks_for_something(&setting) {
        return Ok(server);
    }
    #[cfg(feature = "stdio")]
    if !server.settings.stdio.command.is_empty() {
        setting.warn("keeps the server from starting, unless the host's launch hook wraps it");
        server.settings.stdio.needs_wrapper = Some(setting.key.to_owned());
        return Ok(server);
    }
    setting.warn("is not applied: the connection is made from this machine");
    Ok(server)
}
