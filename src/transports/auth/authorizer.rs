//! What the HTTP transports call: the token for a request, and the answer to a 401 or a 403.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};

use super::{
    attempts::AuthAttempts,
    challenge::BearerChallenge,
    context::{OAuthContext, OAuthInputs},
    reauthorize::{InFlightAuth, Reauthorization},
    store::Timestamp,
    token::Token,
    token_manager::TokenManager,
};
use crate::{
    policy::{Failure, FailureKind},
    transports::net::{Request, Response},
    util::lock::Lock,
};

/// A server has one across its connection attempts, and each session has one that is made from it.
pub(crate) struct Authorizer {
    pub manager: Arc<TokenManager>,
    in_flight: Arc<InFlightAuth>,
    /// The last token that this session was given.
    last_token: Lock<Option<Token>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChallengeOutcome {
    /// There is another token, or a nonce: send the message again.
    Retry,
    /// The refusal has nothing to do with OAuth.
    NotOAuth,
}

impl Authorizer {
    pub fn new(inputs: OAuthInputs) -> Self {
        let manager = Arc::new(TokenManager::new(OAuthContext::new(inputs)));
        Self { manager, in_flight: Arc::default(), last_token: Lock::default() }
    }

    /// One for a new session, which starts from what the store has now.
    pub fn for_session(&self) -> Self {
        self.manager.invalidate();
        let (manager, in_flight) = (self.manager.clone(), self.in_flight.clone());
        Self { manager, in_flight, last_token: Lock::default() }
    }

    /// Notes that the session uses `token`. True if it has used none, or another.
    pub fn switch_to(&self, token: &Token) -> bool {
        let mut last = self.last_token.lock();
        let is_new = last.as_ref() != Some(token);
        if is_new {
            *last = Some(token.clone());
        }
        is_new
    }

    /// For a call that finds no token: whether the session's has been taken out of the store.
    pub fn was_logged_out(&self) -> bool {
        self.last_token.lock().is_some() && self.manager.refusal().is_none()
    }

    /// A server may trust a session for the token that opened it, so none outlives its login. Only
    /// a new login, where the server asks for one and a handler can run, lets it go on.
    pub async fn handle_logout(&self, attempts: &mut AuthAttempts) -> Result<(), Failure> {
        let context = &self.manager.context;
        if context.hooks.handler.is_some()
            && let Some(headers) = context.probe_for_challenge().await?
            && self
                .handle_challenge(StatusCode::UNAUTHORIZED, &headers, None, true, attempts)
                .await?
                == ChallengeOutcome::Retry
        {
            return Ok(());
        }
        Err(Failure::new(FailureKind::SessionExpired, "the session's login has been logged out"))
    }

    /// Adds the token, and its proof if it needs one.
    pub fn authorize<'a>(&self, request: Request<'a>, token: Option<&Token>) -> Request<'a> {
        match token {
            Some(token) => token.add_to(request, &self.manager.context.server_nonce),
            None => request,
        }
    }

    /// Keeps the nonce for the next proof, if the server has sent one.
    pub fn note_nonce(&self, response: &Response) {
        let context = &self.manager.context;
        if response.url.same_origin(&context.url) {
            context.server_nonce.update(&response.headers);
        }
    }

    /// Handles a 401, a 403 or a login page in reply to a request with the token `used`.
    /// The host's login handler may run only if the request is `interactive`.
    pub async fn handle_challenge(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        used: Option<&Token>,
        interactive: bool,
        attempts: &mut AuthAttempts,
    ) -> Result<ChallengeOutcome, Failure> {
        let Self { manager, in_flight, .. } = self;
        let speaks_oauth = manager.context.is_configured() || used.is_some();
        let bearer = BearerChallenge::read(headers).or_else(|| speaks_oauth.then(Default::default));
        let is_ours =
            |it: &BearerChallenge| status != StatusCode::FORBIDDEN || it.insufficient_scope;
        let Some(bearer) = bearer.filter(is_ours) else { return Ok(ChallengeOutcome::NotOAuth) };
        if bearer.wants_nonce && used.is_some_and(Token::is_bound) && attempts.take_challenge() {
            return Ok(ChallengeOutcome::Retry);
        }
        if bearer.refuses_proof && used.is_some_and(Token::is_bound) {
            return Err(super::failures::refused(
                "the server refuses our DPoP proof; check this machine's clock, and that the URL is \
                 the one that the server has for itself",
            ));
        }
        let arrived_at = Timestamp::now();
        let steps =
            Reauthorization { manager, in_flight, bearer, status, used, interactive, arrived_at };
        // Boxed, to keep the future of every call small.
        Box::pin(steps.run(attempts)).await.map(|()| ChallengeOutcome::Retry)
    }
}
