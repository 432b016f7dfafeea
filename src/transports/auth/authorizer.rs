//! What the HTTP transports call: the token for a request, and the answer to a 401 or a 403.
//!
//! It limits reauthorization for one message, and for one cause across messages.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode};
use tokio::time::Instant;

use super::{
    challenge::BearerChallenge,
    context::{OAuthContext, OAuthInputs},
    reauthorize::{InFlightAuth, Reauthorization},
    scopes::Scopes,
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

/// For one message, and for one cause. More would only annoy the user.
const MAX_LOGINS: usize = 3;
/// Room for those logins, a refresh, and tokens that other calls bring meanwhile.
const MAX_CHALLENGES: usize = 8;
/// After this long, a server that refused every new token may have been repaired.
const CAUSE_MEMORY: Duration = Duration::from_secs(3600);
/// A server that demands ever new scopes must not grow the list without end.
const MAX_REMEMBERED: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct LoginCause {
    pub issuer: String,
    /// `None` for a 401.
    pub missing: Option<Scopes>,
}

/// One server's recent logins whose token has not been accepted so far.
#[derive(Clone, Debug, Default)]
pub(super) struct RecentLogins(Arc<Lock<Vec<(LoginCause, Instant)>>>);

impl RecentLogins {
    pub fn allow(&self, cause: &LoginCause) -> bool {
        let mut logins = self.0.lock();
        logins.retain(|(_, at)| at.elapsed() < CAUSE_MEMORY);
        logins.len() < MAX_REMEMBERED
            && logins.iter().filter(|(other, _)| other == cause).count() < MAX_LOGINS
    }
}

/// What has been tried for one message. It lives until the message has its answer.
#[derive(Debug, Default)]
pub(crate) struct AuthAttempts {
    challenges: usize,
    refreshed: bool,
    causes: Vec<LoginCause>,
    /// It counts as a success unless the server asks for a login for the same cause again.
    last_login: Option<(RecentLogins, LoginCause)>,
}

impl AuthAttempts {
    pub(crate) fn take_challenge(&mut self) -> bool {
        self.challenges += 1;
        self.challenges <= MAX_CHALLENGES
    }

    pub(super) fn take_refresh(&mut self) -> bool {
        !std::mem::replace(&mut self.refreshed, true)
    }

    /// False for a cause that this message has already logged in for: the token would be no better.
    pub(super) fn allow_login(&mut self, cause: &LoginCause) -> bool {
        self.last_login.take_if(|(_, last)| last == cause);
        self.causes.len() < MAX_LOGINS && !self.causes.contains(cause)
    }

    pub(super) fn logged_in(&mut self, logins: &RecentLogins, cause: LoginCause) {
        self.credit_last_login();
        self.refreshed = true;
        logins.0.lock().push((cause.clone(), Instant::now()));
        self.causes.push(cause.clone());
        self.last_login = Some((logins.clone(), cause));
    }

    fn credit_last_login(&mut self) {
        if let Some((logins, cause)) = self.last_login.take() {
            logins.0.lock().retain(|(other, _)| *other != cause);
        }
    }
}

impl Drop for AuthAttempts {
    fn drop(&mut self) {
        self.credit_last_login();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(scope: &str) -> LoginCause {
        LoginCause { issuer: "issuer".into(), missing: Some(Scopes::parse(scope)) }
    }

    #[tokio::test(start_paused = true)]
    async fn three_useless_logins_block_only_their_own_cause_for_an_hour() {
        let logins = RecentLogins::default();
        for _ in 0..3 {
            assert!(logins.allow(&cause("a")));
            let mut attempts = AuthAttempts::default();
            attempts.logged_in(&logins, cause("a"));
            assert!(!attempts.allow_login(&cause("a")));
        }
        assert!(!logins.allow(&cause("a")) && logins.allow(&cause("b")));
        tokio::time::advance(CAUSE_MEMORY).await;
        assert!(logins.allow(&cause("a")));
    }

    #[test]
    fn logins_that_helped_do_not_count() {
        let logins = RecentLogins::default();
        for _ in 0..5 {
            AuthAttempts::default().logged_in(&logins, cause("a"));
        }
        assert!(logins.allow(&cause("a")));
    }

    #[test]
    fn one_message_gets_three_logins_whatever_their_causes() {
        let mut attempts = AuthAttempts::default();
        for scope in ["a", "b", "c"] {
            assert!(attempts.allow_login(&cause(scope)));
            attempts.logged_in(&RecentLogins::default(), cause(scope));
        }
        assert!(!attempts.allow_login(&cause("d")));
    }
}
