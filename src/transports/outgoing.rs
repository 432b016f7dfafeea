use std::{fmt, sync::Arc};

use bytes::Bytes;

use crate::{
    protocol::Revision,
    util::lock::atomic::{AtomicU8, Ordering::SeqCst},
};

/// One message on its way to a server.
///
/// A transport must [`claim`](Self::claim) it before the first byte leaves. That is how a failed
/// call knows whether it may have run.
#[cfg_attr(not(feature = "http"), allow(dead_code))]
pub struct Outgoing {
    /// One JSON-RPC message, without any CR or LF.
    pub(crate) body: Bytes,
    pub(crate) kind: MessageKind,
    pub(crate) ticket: Ticket,
    /// The revision that is offered, or was agreed.
    pub(crate) revision: Revision,
    /// `Mcp-Method`, `Mcp-Name` and `Mcp-Param-*`, with safe values. Only for stateless HTTP.
    pub(crate) headers: Vec<(String, String)>,
    /// Sending it twice does no harm: a handshake, a notification, a response or a read.
    pub(crate) repeatable: bool,
    /// Someone is waiting for it, so the host's login handler may run.
    pub(crate) attended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MessageKind {
    /// `initialize` or `server/discover`, as part of an attempt.
    Opening,
    /// A host's request. Its sender has a deadline.
    Call,
    /// A request of our own, with a deadline too.
    Request,
    /// `subscriptions/listen`, which has no deadline.
    Listen,
    /// A notification, or our response to the server. No reply comes.
    OneWay,
}

impl Outgoing {
    /// The message: one JSON object in UTF-8, without any CR or LF.
    pub fn as_bytes(&self) -> &[u8] {
        &self.body
    }

    /// Marks the message as possibly received. Call it just before the first byte leaves.
    ///
    /// False means that its call has been told that it was not run: do not send it.
    #[must_use]
    pub fn claim(&self) -> bool {
        self.ticket.claim()
    }

    /// Takes a claim back, when it is certain that the server did not act on the message.
    pub fn release(&self) {
        self.ticket.release();
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("bytes", &self.body.len()).finish_non_exhaustive()
    }
}

/// What has become of one message. Its sender and the transport each hold a clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ticket(Arc<AtomicU8>);

const CLAIMED: u8 = 1;
const ABANDONED: u8 = 2;
const ANSWERED: u8 = 4;

impl Ticket {
    pub fn claim(&self) -> bool {
        let unless_abandoned = |marks| (marks & ABANDONED == 0).then_some(marks | CLAIMED);
        self.0.fetch_update(SeqCst, SeqCst, unless_abandoned).is_ok()
    }

    pub fn release(&self) {
        self.0.fetch_and(!CLAIMED, SeqCst);
    }

    /// Forbids any later claim. True if the server may have the message.
    pub fn abandon(&self) -> bool {
        self.0.fetch_or(ABANDONED, SeqCst) & CLAIMED != 0
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn is_claimed(&self) -> bool {
        self.0.load(SeqCst) & CLAIMED != 0
    }

    pub fn mark_answered(&self) {
        self.0.fetch_or(ANSWERED, SeqCst);
    }

    /// Whether the reply was among what has been delivered to the inbox.
    pub fn is_answered(&self) -> bool {
        self.0.load(SeqCst) & ANSWERED != 0
    }
}
