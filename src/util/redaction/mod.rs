//! Keeps secrets out of errors, logs and `Debug`.
//!
//! A `Secret` hides one value from `Debug`. `Secrets` holds all those of a server, and scrubs them
//! from any text, also where `escapes` has changed their spelling. `names` and `arguments` say
//! which values are secret.

#[cfg(feature = "stdio")]
pub(crate) mod arguments;
pub(crate) mod escapes;
pub(crate) mod names;

use std::{collections::VecDeque, fmt, sync::Arc};

use crate::util::lock::Lock;

/// Hiding shorter values, such as `1` or `yes`, would garble every message and protect nothing.
const SHORTEST_SECRET_BYTES: usize = 4;
/// Tokens rotate; a server can only echo the recent ones.
#[cfg(feature = "http")]
const MAX_LEARNED: usize = 64;
/// A shorter cookie is a preference or the name of a replica.
#[cfg(feature = "http")]
const SHORTEST_SECRET_COOKIE_BYTES: usize = 12;
pub(crate) const PLACEHOLDER: &str = "[redacted]";

/// Text that `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PLACEHOLDER)
    }
}

/// The values to take out of any outside text before it enters an error or a log.
///
/// Clones share one list. Scrub before shortening, or half a secret survives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets(Arc<Lock<Known>>);

#[derive(Debug, Default)]
struct Known {
    configured: Vec<Secret>,
    learned: VecDeque<Secret>,
    /// Apart, because a cookie that changes with each response would push the tokens out.
    cookies: VecDeque<Secret>,
}

impl Secrets {
    /// Hides a configured value for good.
    pub fn keep(&self, value: &str) {
        let mut known = self.0.lock();
        for secret in forms(value) {
            if !known.configured.contains(&secret) {
                known.configured.push(secret);
            }
        }
    }

    /// As `keep`, for the value of a variable, an option or a header, which may be a plain one.
    #[cfg(any(feature = "stdio", feature = "http"))]
    pub fn keep_named(&self, name: &str, value: &str) {
        if !names::is_plain(name, value) {
            self.keep(value);
        }
    }

    /// Hides each word that looks like a key, in a text that is otherwise worth showing.
    #[cfg(any(feature = "stdio", feature = "http"))]
    pub fn keep_keys_in(&self, text: &str) {
        const SHORTEST: usize = 20;
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
        let digits = |word: &str| word.bytes().filter(u8::is_ascii_digit).count();
        words.filter(|it| it.len() >= SHORTEST && digits(it) >= 2).for_each(|it| self.keep(it));
    }

    /// Hides a value that changes, such as a token, until many newer ones have come.
    #[cfg(feature = "http")]
    pub fn learn(&self, value: &str) {
        put_first(&mut self.0.lock().learned, value);
    }

    /// As `learn`, for a cookie that a server has set.
    #[cfg(feature = "http")]
    pub fn learn_cookie(&self, value: &str) {
        if value.len() >= SHORTEST_SECRET_COOKIE_BYTES {
            put_first(&mut self.0.lock().cookies, value);
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.without_secrets(text).unwrap_or_else(|| text.to_owned())
    }

    /// The start of outside text. It is scrubbed first, so that no cut leaves half a secret.
    pub fn excerpt(&self, text: &str, characters: usize) -> String {
        crate::util::printable::shortened(&self.scrub(text), characters)
    }

    /// As `scrub`, but `None` if the text holds no secret.
    pub fn without_secrets(&self, text: &str) -> Option<String> {
        let known = self.0.lock();
        let all = known.configured.iter().chain(&known.learned).chain(&known.cookies);
        let wanted = all.map(Secret::expose).filter(|secret| secret.len() <= text.len());
        let mut spans = escapes::find(text, wanted);
        spans.sort_unstable_by_key(|span| span.start);
        let (mut scrubbed, mut copied) = (String::new(), 0);
        for span in spans {
            if span.start >= copied {
                scrubbed.extend([&text[copied..span.start], PLACEHOLDER]);
            }
            copied = copied.max(span.end);
        }
        (copied > 0).then(|| scrubbed + &text[copied..])
    }
}

#[cfg(feature = "http")]
fn put_first(recent: &mut VecDeque<Secret>, value: &str) {
    for secret in forms(value) {
        recent.retain(|other| *other != secret);
        recent.push_front(secret);
    }
    recent.truncate(MAX_LEARNED);
}

/// The password in a text such as `postgres://user:password@host`.
pub(crate) fn password_in_url(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', '?', '#']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// The value, its lines, the values of its pairs, a URL's password, and what follows a scheme such as
/// `Bearer`: a server may echo any of them.
fn forms(value: &str) -> impl Iterator<Item = Secret> {
    let credential = value.split_once(' ').map(|(_, rest)| rest).filter(|rest| !rest.contains(' '));
    (value.lines().chain(credential).chain(password_in_url(value)))
        .chain(names::values_of_pairs(value))
        .map(str::trim)
        .filter(|form| form.len() >= SHORTEST_SECRET_BYTES && !names::is_switch(form))
        .map(Secret::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_secrets_and_bare_tokens_are_all_hidden() {
        let secrets = Secrets::default();
        for value in ["Bearer abcdef", "defghi", "1"] {
            secrets.keep(value);
        }
        assert_eq!(secrets.scrub("1: abcdefghi, abcdef."), "1: [redacted], [redacted].");
        assert!(!format!("{secrets:?}").contains("abcdef"));
    }

    #[test]
    fn a_secret_is_hidden_however_json_or_a_url_escapes_it() {
        let secrets = Secrets::default();
        secrets.keep("/a+é\"=");
        for echo in [r#"\/a+é\"="#, r"/a\u002B\u00e9\u0022=", "%2Fa%2b%C3%A9%22%3D"] {
            assert_eq!(secrets.scrub(&format!(r"é%41\\ {echo}%\")), r"é%41\\ [redacted]%\");
        }
    }

    #[test]
    fn each_value_of_a_cookie_or_a_connection_string_is_hidden_unless_it_is_plain() {
        let secrets = Secrets::default();
        secrets.keep(r#"seen=true; sid=YWJj==;csrf="f00d""#);
        secrets.keep("Host=localhost;Port=5432;Password=1234");
        let scrubbed = secrets.scrub("true YWJj== f00d localhost:5432 1234");
        assert_eq!(scrubbed, "true [redacted] [redacted] localhost:5432 [redacted]");
    }

    #[test]
    fn the_password_in_a_url_is_hidden_on_its_own_too() {
        let secrets = Secrets::default();
        secrets.keep("postgres://user:p@ss:word@host/db");
        assert_eq!(secrets.scrub("user: bad p@ss:word"), "user: bad [redacted]");
    }
}
