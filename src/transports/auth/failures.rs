//! The failures that this module makes most often.

use crate::policy::{Failure, FailureKind};

/// A login cannot go on, and trying again would not help.
pub(super) fn refused(message: impl AsRef<str>) -> Failure {
    Failure::new(FailureKind::LoginFailed, message)
}

pub(super) fn invalid(message: impl AsRef<str>) -> Failure {
    Failure::new(FailureKind::InvalidSettings, message)
}

/// Whether the same request may well work later.
pub(super) fn is_transient(failure: &Failure) -> bool {
    use crate::policy::{Class, Phase, classify};
    classify(failure, Phase::Reconnect) == Class::Transient
}
