//! A URL as version 1 of the stored formats spells it. Frozen: `tests/stored` holds its results.
//!
//! Logins and tool caches are named by digests of this text, and issuers have it on record. The
//! `url` crate spells some URLs differently, and follows a standard that changes.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use url::Host;

const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// It has no user, password or fragment. Its query, which it displays, may hold a secret.
#[derive(PartialEq, Eq)]
pub(crate) struct V1Spelling {
    pub(crate) origin: String,
    /// The path, with its dot segments, and the query.
    pub(crate) target: String,
}

impl V1Spelling {
    /// `authority` and `target` are the parts of `url` as they were written.
    pub(super) fn new(url: &url::Url, authority: &str, target: &str) -> Self {
        let written_host = authority.rsplit('@').next().and_then(|it| it.split(':').next());
        let host = match url.host() {
            Some(Host::Ipv4(_)) => written_host.unwrap_or_default().to_ascii_lowercase(),
            Some(Host::Ipv6(address)) => format!("[{address}]"),
            _ => url.host_str().unwrap_or_default().to_owned(),
        };
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Self { origin: format!("{}://{host}{port}", url.scheme()), target: escape(target) }
    }
}

fn escape(target: &str) -> String {
    let target = target.split('#').next().unwrap_or_default();
    let mut escaped = String::from(if target.starts_with('/') { "" } else { "/" });
    for (index, piece) in target.split('%').enumerate() {
        if index > 0 {
            let digits = piece.as_bytes().get(..2);
            let is_escape = digits.is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
            escaped.push_str(if is_escape { "%" } else { "%25" });
        }
        escaped.extend(utf8_percent_encode(piece, ESCAPED));
    }
    escaped
}

impl fmt::Display for V1Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.target)
    }
}
