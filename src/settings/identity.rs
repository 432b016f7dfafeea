use std::fmt;

use sha2::{Digest as _, Sha256};

/// A digest of everything that decides which server a connection reaches, and as whom.
///
/// Two servers with one identity can share a connection. It reveals no secret, and displays as
/// 64 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    whole: [u8; 32],
    /// The same, but for a bearer token, which may be renewed while a task runs.
    lasting: [u8; 32],
}

impl Identity {
    /// Digests labelled inputs. Order matters, so sort those that have none.
    #[cfg_attr(not(any(feature = "stdio", feature = "http")), allow(dead_code))]
    pub(crate) fn of<V: AsRef<[u8]>>(inputs: impl IntoIterator<Item = (&'static str, V)>) -> Self {
        let mut digest = Sha256::new();
        for (label, value) in inputs {
            for part in [label.as_bytes(), value.as_ref()] {
                digest.update((part.len() as u64).to_be_bytes());
                digest.update(part);
            }
        }
        let whole = digest.finalize().into();
        Self { whole, lasting: whole }
    }

    #[cfg(feature = "http")]
    pub(crate) fn lasting_as(self, without_token: Self) -> Self {
        Self { lasting: without_token.whole, ..self }
    }

    /// Stays the same when the server of this name gets a new bearer token.
    pub(crate) fn address(self, name: &str) -> String {
        Self::of([("name", name.as_bytes()), ("server", &self.lasting)]).to_string()
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.whole.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({self})")
    }
}
