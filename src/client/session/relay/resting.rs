//! What a gateway leaves for the first session of a server that it has answered for.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use super::{EndOnDrop, OnReply, Relay, Relayed};
use crate::{
    client::error::Error,
    protocol::{RawMessage, Revision},
};

impl Relay {
    /// Goes on from what an earlier run has found out about the server.
    pub fn resume(&self, was_transparent: bool, asked_roots_after: Option<Duration>) {
        self.is_transparent.fetch_and(was_transparent, SeqCst);
        self.history.lock().asked_roots_after = asked_roots_after;
    }

    pub fn asked_roots_after(&self) -> Option<Duration> {
        self.history.lock().asked_roots_after
    }

    pub fn has_opening(&self) -> bool {
        self.opening.borrow().is_some()
    }

    /// Gives a `subscriptions/listen` to later sessions, and resolves when it has ended.
    pub async fn listen_later(&self, request: &Arc<Relayed>) -> Result<(), Error> {
        let _end = EndOnDrop(request);
        self.history.lock().add_listen(request);
        request.ended().await
    }
}

impl Relayed {
    /// An opening or a `subscriptions/listen` that the gateway has accepted in the server's name.
    pub fn accepted(
        message: Arc<RawMessage>,
        revision: Revision,
        on_reply: Option<OnReply>,
    ) -> Self {
        Self { is_accepted: true.into(), ..Self::new(message, revision, on_reply) }
    }
}
