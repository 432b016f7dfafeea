//! Why a request failed.

use std::error::Error as StdError;
use std::{fmt, io, iter};

use crate::policy::{Failure, FailureKind};

#[derive(thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The name did not resolve.
    Unresolved,
    /// No connection could be made.
    Unreachable,
    /// This process has no descriptor left for a connection. The server is not to blame.
    OutOfDescriptors,
    /// The address is loopback or link-local, and this client must not connect there.
    LocalAddress,
    /// The address is on a private network, and this client must not connect there.
    PrivateAddress,
    /// One side rejected the other's certificate.
    Certificate,
    /// A certificate or key file cannot be used.
    Files,
    /// A proxy's URL is malformed.
    Settings,
    /// A proxy gave no tunnel.
    Proxy,
    Redirect,
    /// The connection ended before the response did.
    ConnectionLost,
    TooLarge,
    Compressed,
    /// The caller cancelled the request before it was sent.
    Cancelled,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Says what failed and the root cause. A rejected certificate among the causes overrides `kind`.
    pub(super) fn with_cause(
        kind: ErrorKind,
        what: impl fmt::Display,
        source: impl StdError + Send + Sync + 'static,
    ) -> Self {
        let certificate =
            causes(&source).find_map(|cause| certificate_rejection(cause.downcast_ref()?));
        let (kind, why) = match certificate {
            Some(why) => (ErrorKind::Certificate, why),
            None => (kind, causes(&source).last().map(ToString::to_string).unwrap_or_default()),
        };
        let is_exhausted = is_out_of_descriptors(&source);
        let kind = match kind {
            ErrorKind::Unreachable | ErrorKind::Unresolved | ErrorKind::Files if is_exhausted => {
                ErrorKind::OutOfDescriptors
            }
            kind => kind,
        };
        Self { kind, message: format!("{what}: {why}"), source: Some(Box::new(source)) }
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{what} is larger than the limit of {limit} bytes"))
    }

    pub(super) fn context(self, what: &str) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    pub(crate) fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// The cause and the remedy, if `error` means that one side rejected the other's certificate.
fn certificate_rejection(error: &rustls::Error) -> Option<String> {
    use rustls::AlertDescription::*;
    use rustls::CertificateError;
    use rustls::Error::{AlertReceived, InvalidCertificate};
    Some(match error {
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)) => {
            format!(
                "its certificate is not trusted ({error}); set ssl_verify to the path of its CA's \
             certificate"
            )
        }
        InvalidCertificate(why) => format!("its certificate is rejected: {why}"),
        AlertReceived(CertificateRequired) => {
            "it requires a client certificate; set client_cert".into()
        }
        AlertReceived(
            alert @ (BadCertificate
            | UnsupportedCertificate
            | CertificateRevoked
            | CertificateExpired
            | CertificateUnknown
            | UnknownCA),
        ) => format!("it rejected the client certificate ({alert:?}); check client_cert"),
        _ => return None,
    })
}

pub(super) fn is_out_of_descriptors(error: &(dyn StdError + 'static)) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref()).any(lacks_descriptors)
}

#[cfg(unix)]
fn lacks_descriptors(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

#[cfg(not(unix))]
fn lacks_descriptors(error: &io::Error) -> bool {
    const WSAEMFILE: i32 = 10024;
    error.raw_os_error() == Some(WSAEMFILE)
}

/// The chain of causes. `io::Error::source` skips the error that it wraps, so we step into that.
pub(super) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Unresolved => FailureKind::Dns,
            ErrorKind::Unreachable | ErrorKind::Proxy => FailureKind::Unreachable,
            ErrorKind::Certificate => FailureKind::CertificateRejected,
            ErrorKind::Files => FailureKind::CertificateFiles,
            ErrorKind::Settings => FailureKind::InvalidSettings,
            ErrorKind::Redirect => FailureKind::RedirectRefused,
            ErrorKind::ConnectionLost => FailureKind::Closed,
            ErrorKind::Compressed => FailureKind::Malformed,
            ErrorKind::TooLarge => FailureKind::MessageTooLarge,
            ErrorKind::OutOfDescriptors
            | ErrorKind::LocalAddress
            | ErrorKind::PrivateAddress
            | ErrorKind::Cancelled => FailureKind::Other,
        };
        error.source.into_iter().fold(Failure::new(kind, error.message), Failure::with_source)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn our_own_lack_of_descriptors_does_not_make_a_server_unreachable() {
        let kind_after = |errno: Errno| {
            Failure::from(Error::with_cause(ErrorKind::Unreachable, "", io::Error::from(errno)))
                .kind()
        };
        assert_eq!(kind_after(Errno::MFILE), FailureKind::Other);
        assert_eq!(kind_after(Errno::CONNREFUSED), FailureKind::Unreachable);
    }
}
