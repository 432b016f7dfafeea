//! Tells a 401 for one call from a 401 for the whole session.

use std::time::Duration;

use http::header::AUTHORIZATION;
use tokio::time::timeout;

use super::{
    link::{Link, SendOptions},
    refusal::InSession,
};
use crate::{
    policy::{Class, Failure, Phase, classify},
    transports::{MessageKind, Outgoing, net::Request},
};

/// A server that takes longer gets no benefit of the doubt.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

impl Link {
    /// The failure of `message`, after retiring the session if every other would meet it too.
    pub async fn failed(
        &self,
        failure: Failure,
        message: &Outgoing,
        session: InSession<'_>,
    ) -> Failure {
        let is_in_doubt = message.kind == MessageKind::Call
            && classify(&failure, Phase::Session) == Class::Auth
            && !failure.spares_session()
            && self.retired_by().is_none();
        if is_in_doubt
            && timeout(CHECK_TIMEOUT, self.lets_a_list_in(session)).await == Ok(Some(true))
        {
            return failure.sparing_session();
        }
        self.retire_if_fatal(&failure);
        failure
    }

    /// Every protected server protects its list of tools. `None` with the host's own credentials,
    /// which a new session may renew.
    async fn lets_a_list_in(&self, session: InSession<'_>) -> Option<bool> {
        // The session's own ids are numbers, so the reply is never taken for a call's.
        let id = rand::random::<u64>();
        let list = format!(r#"{{"jsonrpc":"2.0","id":"access-check-{id}","method":"tools/list"}}"#);
        let request = Request::post(session.url, list).headers(session.headers).repeatable(true);
        let request = self.with_supplied_headers(request).await.ok()?;
        if request.has_header(&AUTHORIZATION) {
            return None;
        }
        #[cfg(feature = "oauth")]
        let request = self.with_cached_token(request);
        let response = self.send_once(request, SendOptions::default()).await.ok()?;
        response.body.discard();
        // A stateless server finds so bare a request malformed, but only after it has let it in.
        let is_let_in = response.status.is_success() || response.status == 400;
        Some(is_let_in && response.url.same_origin(&self.url))
    }
}
