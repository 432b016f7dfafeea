use std::{error::Error, fmt, sync::Arc, time::Duration};

use crate::util::printable::{printable, shortened};

/// A reason is read by a person, and copied to every call that it fails.
const MAX_MESSAGE_CHARACTERS: usize = 4096;

/// Why an attempt, a session or one exchange with a server failed.
///
/// It renders as one line that says what happened and, where known, what to do. Only its
/// [kind](Self::kind) decides anything; its text never does. Clones share one allocation.
#[derive(Clone, Debug)]
pub struct Failure(Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: FailureKind,
    message: String,
    retry_after: Option<Duration>,
    #[cfg(any(test, feature = "runtime"))]
    spares_session: bool,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// What kind of thing went wrong. [`classify`](super::classify) maps each kind to a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// The server needs a login, and there is no usable token.
    LoginNeeded,
    /// The authorization server refused the refresh token.
    RefreshRefused,
    /// A login was refused, or the authorization server cannot be used safely.
    LoginFailed,

    /// The settings, or a variable that they name, cannot work.
    InvalidSettings,
    /// The command is missing or not executable.
    CommandUnusable,
    /// The working directory is missing or cannot be entered.
    DirectoryUnusable,
    /// A native module was built for another version of Node.
    NodeAbiMismatch,
    /// OSV lists the package as malware.
    Malware,
    /// The URL serves a web page, not MCP.
    WebPage,
    /// A certificate is untrusted, expired or for another name.
    CertificateRejected,
    /// A certificate or key file cannot be read.
    CertificateFiles,
    /// The server speaks no protocol revision that we do.
    NoCommonRevision,
    /// A redirect was not followed.
    RedirectRefused,
    /// A legacy server named an endpoint on another origin.
    ForeignEndpoint,
    /// The host has shut the endpoint down.
    Shutdown,

    /// The server answered with this HTTP status.
    Status(u16),
    /// The server's process ended.
    Exited,
    /// The stream or connection ended, or was reset.
    Closed,
    /// No connection could be made: it was refused, or there is no route.
    Unreachable,
    /// The host name did not resolve.
    Dns,
    /// The server did not answer in time.
    Timeout,
    /// The server no longer knows the session.
    SessionExpired,
    /// A message was larger than `max_message_bytes`.
    MessageTooLarge,
    /// The server sent something that the protocol does not allow.
    Malformed,
    /// The server refused a request of the handshake or of discovery.
    Rejected,
    /// The endpoint file is missing or unreadable, or its program is not running.
    EndpointFile,
    /// Anything else.
    Other,
}

impl Failure {
    /// A failure that renders as `message`.
    ///
    /// The text is cut at 4,096 characters, and its control characters are then escaped.
    #[cold]
    pub fn new(kind: FailureKind, message: impl AsRef<str>) -> Self {
        let message = printable(shortened(message.as_ref(), MAX_MESSAGE_CHARACTERS));
        Self(Arc::new(Details {
            kind,
            message,
            retry_after: None,
            #[cfg(any(test, feature = "runtime"))]
            spares_session: false,
            source: None,
        }))
    }

    /// Keeps the underlying error, for [`Error::source`].
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// Records how long the server asked us to stay away.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        Arc::make_mut(&mut self.0).retry_after = Some(wait);
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// How long the server asked us to stay away, if it did.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Records that it is known to be about one message, though its kind would end the session.
    #[cfg(any(test, feature = "http"))]
    pub(crate) fn sparing_session(mut self) -> Self {
        Arc::make_mut(&mut self.0).spares_session = true;
        self
    }

    #[cfg(any(test, feature = "runtime"))]
    pub(crate) fn spares_session(&self) -> bool {
        self.0.spares_session
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0.message
    }

    /// The same failure in other words.
    #[cfg(any(test, feature = "runtime"))]
    pub(crate) fn reworded(&self, message: impl AsRef<str>) -> Self {
        let message = Self::new(self.kind(), message).to_string();
        Self(Arc::new(Details { message, ..Details::clone(&self.0) }))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewording_changes_only_the_words() {
        let wait = Duration::from_secs(1);
        let failure =
            Failure::new(FailureKind::Dns, "old").with_retry_after(wait).with_source("why");
        let failure = failure.reworded("new\n");
        assert_eq!((failure.as_str(), failure.kind()), (r"new\n", FailureKind::Dns));
        assert_eq!(failure.retry_after(), Some(wait));
        assert_eq!(failure.source().unwrap().to_string(), "why");
    }
}
