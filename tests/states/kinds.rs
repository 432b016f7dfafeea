//! Every kind of failure, by the class that it must have.

use mcp_tether::{
    FailureKind::{self, *},
    policy::{Class, Phase},
};

pub const PHASES: [Phase; 3] = [Phase::FirstContact, Phase::Reconnect, Phase::Session];

const AUTH: [FailureKind; 4] = [Status(401), LoginNeeded, RefreshRefused, LoginFailed];

const PERMANENT: [FailureKind; 11] = [
    InvalidSettings,
    CommandUnusable,
    DirectoryUnusable,
    NodeAbiMismatch,
    Malware,
    CertificateRejected,
    CertificateFiles,
    NoCommonRevision,
    RedirectRefused,
    ForeignEndpoint,
    Shutdown,
];

const PERMANENT_IN_SOME_PHASES: [FailureKind; 2] = [Status(403), WebPage];

const TRANSIENT: [FailureKind; 12] = [
    Exited,
    Closed,
    Unreachable,
    Dns,
    Timeout,
    SessionExpired,
    MessageTooLarge,
    Malformed,
    Rejected,
    EndpointFile,
    Other,
    Status(503),
];

pub fn all() -> Vec<FailureKind> {
    [&TRANSIENT[..], &AUTH, &PERMANENT, &PERMANENT_IN_SOME_PHASES].concat()
}

pub fn promised_class(kind: FailureKind, phase: Phase) -> Class {
    let is_permanent_now = [
        (Status(403), Phase::FirstContact),
        (Status(403), Phase::Reconnect),
        (WebPage, Phase::FirstContact),
    ]
    .contains(&(kind, phase));
    if AUTH.contains(&kind) {
        Class::Auth
    } else if PERMANENT.contains(&kind) || is_permanent_now {
        Class::Permanent
    } else {
        Class::Transient
    }
}
