use std::{fmt, sync::Arc};

use super::Ticket;
use crate::{
    policy::Failure,
    protocol::Outline,
    util::unwind::{CatchPanic, Panic},
};

/// Where a transport puts what the server sends, and reports the end of its connection.
///
/// No method blocks, and each is harmless after the session has ended.
#[derive(Clone)]
pub struct Inbox(pub(crate) Arc<dyn Recipient>);

/// The session, as a transport sees it.
pub(crate) trait Recipient: Send + Sync {
    fn deliver(&self, frame: &[u8]) -> bool;
    /// As `deliver`, for a frame that came in the response to the request with this ticket.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    fn deliver_on(&self, frame: &[u8], _stream: &Ticket) -> bool {
        self.deliver(frame)
    }
    /// A message was skipped for its size.
    fn oversized(&self, outline: Outline);
    fn lost(&self, failure: Failure);
    fn retire(&self, failure: Failure);
    fn panicked(&self, _panic: &Panic) {}
    /// Requests carry another token from now on.
    #[cfg_attr(not(feature = "oauth"), allow(dead_code))]
    fn token_changed(&self) {}
    /// Whether a request is waiting for its reply.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    fn is_awaited(&self) -> bool;
}

impl Inbox {
    /// Hands over one line, body or event: a JSON-RPC message, or an array of them.
    ///
    /// White space and a byte order mark around it are fine, and `NaN` and bytes that are not UTF-8
    /// are repaired. For anything else the result is false, though a reply that can be recognised in
    /// it still ends its call.
    pub fn deliver(&self, frame: &[u8]) -> bool {
        self.0.deliver(frame)
    }

    /// Ends the session, and fails its calls at once. Only the first report counts.
    pub fn lost(&self, failure: Failure) {
        self.0.lost(failure);
    }

    /// Wraps a transport's task, so that a session does not outlive it unnoticed.
    pub(crate) fn lost_on_panic(self, task: impl Future<Output = ()>) -> impl Future<Output = ()> {
        let task = Box::pin(task);
        async move {
            if let Err(panic) = CatchPanic(task).await {
                self.0.panicked(&panic);
            }
        }
    }

    /// Ends the session for new calls, and leaves each open request to its own `send`.
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) fn retire(&self, failure: Failure) {
        self.0.retire(failure);
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}
