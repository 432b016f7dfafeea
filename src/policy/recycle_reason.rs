/// Why a healthy server is not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecycleReason {
    /// No call came for its idle timeout.
    Idle,
    /// Its session reached the maximum lifetime.
    Lifetime,
    /// It starts lazily, and has not been needed yet.
    Lazy,
    /// A tool needs the stateless revision, and the session began with a handshake.
    Revision,
}

impl RecycleReason {
    pub(crate) fn sentence(self) -> &'static str {
        match self {
            Self::Idle => "the server was idle; the next call starts it again",
            Self::Lifetime => "the server reached its lifetime; the next call starts it again",
            Self::Revision => {
                "a tool needs another revision; the next call starts the server again"
            }
            Self::Lazy => "the server is lazy; the first call starts it",
        }
    }
}
