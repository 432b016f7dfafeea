use super::{Failure, FailureKind};

/// What a failure means for retrying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Another try may well work.
    Transient,
    /// The server wants credentials that we do not have.
    Auth,
    /// Another try would fail the same way until a person changes something.
    Permanent,
}

/// When a failure happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Phase {
    /// In an attempt to reach a server that has never connected.
    FirstContact,
    /// In an attempt to reach a server that has connected before.
    Reconnect,
    /// In a live session.
    Session,
}

/// The class of a failure. It depends on the failure's kind and the phase, and on nothing else.
pub fn classify(failure: &Failure, phase: Phase) -> Class {
    use FailureKind::*;
    match failure.kind() {
        Status(401) | LoginNeeded | RefreshRefused | LoginFailed => Class::Auth,
        // Within a session, a 403 is about one call.
        Status(403) if phase != Phase::Session => Class::Permanent,
        // From a server that has worked, a page is a captive portal or a maintenance notice.
        WebPage if phase == Phase::FirstContact => Class::Permanent,
        InvalidSettings | CommandUnusable | DirectoryUnusable | NodeAbiMismatch | Malware
        | CertificateRejected | CertificateFiles | NoCommonRevision | RedirectRefused
        | ForeignEndpoint | Shutdown => Class::Permanent,
        Status(_) | WebPage | Exited | Closed | Unreachable | Dns | Timeout | SessionExpired
        | MessageTooLarge | Malformed | Rejected | EndpointFile | Other => Class::Transient,
    }
}
