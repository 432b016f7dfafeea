//! Replaces a token that the server refused. It tries a newer stored token, a refresh, then a login.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;
use tokio::sync::Mutex;

use super::{
    authorizer::{AuthAttempts, LoginCause, RecentLogins},
    challenge::BearerChallenge,
    context::OAuthContext,
    discovery::{self, AuthServer},
    failures::is_transient,
    hooks::{Answer, LoginHandler},
    login::Login,
    prompting::Prompter,
    store::{StoredLogin, Timestamp, warn_if_unsaved},
    token::Token,
    token_manager::TokenManager,
};
use crate::{
    policy::{Failure, FailureKind},
    settings::oauth::Flow,
    util::clock::Pause,
};

/// How often the store is read while a person is being asked, who may log in elsewhere instead.
const STORE_POLL: Duration = Duration::from_secs(1);

/// A lock that keeps its last outcome and when that came, so that those who waited can use it.
type SingleFlight<T> = Mutex<Option<(Instant, T)>>;

/// Shared by one server's calls, so that a thousand refusals cause one discovery and one login.
#[derive(Default)]
pub(super) struct InFlightAuth {
    discovery: SingleFlight<Result<Arc<AuthServer>, Failure>>,
    /// Only a failure is shared here. After a success, the waiting calls find the new token.
    login: SingleFlight<(LoginCause, Failure)>,
    logins: RecentLogins,
}

pub(super) struct Reauthorization<'a> {
    pub manager: &'a Arc<TokenManager>,
    pub in_flight: &'a InFlightAuth,
    pub bearer: BearerChallenge,
    /// A 401, a 403 for a missing scope, or the 2xx of a login page.
    pub status: StatusCode,
    pub used: Option<&'a Token>,
    pub interactive: bool,
    /// When the refusal came, on the clock that processes share.
    pub arrived_at: Timestamp,
}

impl Reauthorization<'_> {
    /// `Ok` means that there is another token to try.
    pub async fn run(self, attempts: &mut AuthAttempts) -> Result<(), Failure> {
        let arrived = Instant::now();
        if !attempts.take_challenge() {
            return Err(self.gave_up("it refuses every new token too"));
        }
        if self.has_newer_token().await? {
            return Ok(());
        }
        let refresh_failure = match self.try_refresh(attempts).await {
            Ok(true) => return Ok(()),
            Ok(false) => None,
            // A panic in the host's store, which nothing below could mend.
            Err(failure) if failure.spares_session() => return Err(failure),
            Err(failure) => Some(failure),
        };
        let auth_server = match self.discover(arrived).await {
            Ok(auth_server) => auth_server,
            Err(failure) => return Err(self.discovery_failed(failure, refresh_failure)),
        };
        let has_moved = self.sync_store(&auth_server).await?;
        if self.has_newer_token().await? || (has_moved && self.refresh().await.unwrap_or(false)) {
            return Ok(());
        }
        match refresh_failure {
            Some(outage) if is_transient(&outage) && self.manager.cached().is_some() => Err(outage),
            refresh_failure => self.log_in(&auth_server, refresh_failure, arrived, attempts).await,
        }
    }

    fn is_step_up(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
    }

    fn context(&self) -> &Arc<OAuthContext> {
        &self.manager.context
    }

    /// Another call, or another process, may have replaced the token already.
    async fn has_newer_token(&self) -> Result<bool, Failure> {
        let is_newer = |token: Option<Token>| token.is_some() && token.as_ref() != self.used;
        Ok(is_newer(self.manager.cached()) || is_newer(self.manager.load().await?))
    }

    async fn try_refresh(&self, attempts: &mut AuthAttempts) -> Result<bool, Failure> {
        match self.used {
            Some(Token { refresh_failure: Some(failure), .. }) => Err(failure.clone()),
            Some(_) if !self.is_step_up() && attempts.take_refresh() => self.refresh().await,
            _ => Ok(false),
        }
    }

    async fn refresh(&self) -> Result<bool, Failure> {
        let Some(used) = self.used else { return Ok(false) };
        Ok(self.manager.refresh(used).await?.is_some())
    }

    async fn discover(&self, arrived: Instant) -> Result<Arc<AuthServer>, Failure> {
        let mut last = self.in_flight.discovery.lock().await;
        if let Some((at, outcome)) = &*last
            && *at > arrived
        {
            return outcome.clone();
        }
        let outcome = discovery::discover(self.context(), &self.bearer).await.map(Arc::new);
        *last = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// Stores the issuer and token endpoint that discovery found. True if the endpoint has moved.
    async fn sync_store(&self, auth_server: &AuthServer) -> Result<bool, Failure> {
        let store = &self.context().store;
        let record = store.record(&auth_server.issuer).await?;
        let current = store.current().await?.map(|record| record.issuer);
        if current.map_or(record.tokens.is_some(), |issuer| issuer != auth_server.issuer) {
            let locked = store.lock().await;
            locked.save_or_warn(locked.record(&auth_server.issuer).await?).await;
        }
        let endpoint = &auth_server.token_endpoint;
        let has_moved = !auth_server.is_guessed
            && record.tokens.is_some_and(|tokens| tokens.params.endpoint != *endpoint);
        if has_moved {
            let set_endpoint = |record: &mut StoredLogin| {
                let params = record.tokens.as_mut().map(|tokens| &mut tokens.params);
                params.map(|params| params.endpoint = endpoint.clone()).is_some()
            };
            store.update(&auth_server.issuer, set_endpoint).await;
        }
        Ok(has_moved)
    }

    async fn log_in(
        &self,
        auth_server: &AuthServer,
        refresh_failure: Option<Failure>,
        arrived: Instant,
        attempts: &mut AuthAttempts,
    ) -> Result<(), Failure> {
        let context = self.context();
        let flow = auth_server.flow(context.options());
        let handler = self.handler().filter(|_| flow.needs_person());
        if handler.is_none() && flow.needs_person() {
            self.remember_missing_scopes(auth_server).await;
            return Err(self.login_needed(refresh_failure, auth_server.is_guessed));
        }
        let _paused = handler.map(|_| context.clock.pause(Pause::All));
        let missing = self.is_step_up().then(|| self.bearer.scopes.clone());
        let cause = LoginCause { issuer: auth_server.issuer.clone(), missing };
        let mut last = self.in_flight.login.lock().await;
        if let Some((at, (other, failure))) = &*last
            && *at > arrived
            && *other == cause
        {
            return Err(failure.clone());
        }
        // While the old token can be refreshed, a newer one need not come from a login.
        let watches_store = self.used.is_none() || refresh_failure.is_some();
        let prompter = match handler {
            Some(handler) => tokio::select! {
                biased;
                prompter = Prompter::wait_for(context, handler, &cause) => Some(prompter),
                () = self.newer_token(), if watches_store => return Ok(()),
            },
            None => None,
        };
        if self.has_newer_token().await? {
            return Ok(());
        }
        if !attempts.allow_login(&cause) || !self.in_flight.logins.allow(&cause) {
            return Err(self.gave_up("logging in again has not helped"));
        }
        let login =
            async { self.run_login(auth_server, flow, prompter.transpose()?, watches_store).await };
        if let Err(failure) = login.await {
            let failure = self.login_failed(&failure, handler.is_some());
            *last = Some((Instant::now(), (cause, failure.clone())));
            return Err(failure);
        }
        attempts.logged_in(&self.in_flight.logins, cause);
        Ok(())
    }

    fn handler(&self) -> Option<&LoginHandler> {
        self.context().hooks.handler.as_ref().filter(|_| self.interactive)
    }

    /// Resolves once a login elsewhere has stored a token.
    async fn newer_token(&self) {
        while !self.has_newer_token().await.unwrap_or(false) {
            tokio::time::sleep(STORE_POLL).await;
        }
    }

    async fn run_login(
        &self,
        auth_server: &AuthServer,
        flow: Flow,
        prompter: Option<Prompter<'_>>,
        watches_store: bool,
    ) -> Result<(), Failure> {
        if let Some(prompter) = &prompter {
            prompter.check_not_asked_since(self.arrived_at).await?;
        }
        let login = Login::begin(self.context(), auth_server, &self.bearer, flow).await?;
        let tokens = match &prompter {
            Some(prompter) => tokio::select! {
                biased;
                tokens = prompter.ask(&login) => tokens?,
                () = self.newer_token(), if watches_store => return Ok(()),
            },
            None => login.obtain(async { Ok(Answer::Shown) }).await?,
        };
        let token = Token::new(&tokens);
        warn_if_unsaved(login.store(tokens).await);
        self.manager.set_token(token);
        Ok(())
    }

    /// So that the next login, in any process, asks for them.
    async fn remember_missing_scopes(&self, auth_server: &AuthServer) {
        let add_scopes = |record: &mut StoredLogin| {
            let missing = record.missing_scopes.clone().union(&self.bearer.scopes);
            std::mem::replace(&mut record.missing_scopes, missing) != record.missing_scopes
        };
        if self.bearer.insufficient_scope {
            self.context().store.update(&auth_server.issuer, add_scopes).await;
        }
    }

    /// A missing scope gets the kind of a plain 403, which fails one call and keeps the session.
    fn failure(&self, kind: FailureKind, detail: &str) -> Failure {
        if !self.is_step_up() {
            let url = self.context().quote(&self.context().url);
            let symptom = if self.status.is_success() { "it shows a web page" } else { "HTTP 401" };
            return Failure::new(kind, format!("{url} needs a login ({symptom}): {detail}"));
        }
        let quoted = |scopes: String| format!(" `{}`", self.context().quote(&scopes));
        let scopes = self.bearer.scopes.parameter().map(quoted).unwrap_or_default();
        let problem = format!("the token lacks the scope{scopes} (HTTP 403 insufficient_scope)");
        Failure::new(FailureKind::Status(403), format!("{problem}: {detail}"))
    }

    fn login_needed(&self, refresh_failure: Option<Failure>, may_want_a_key: bool) -> Failure {
        let refusal = self.manager.refusal();
        let kind = refusal.as_ref().map_or(FailureKind::LoginNeeded, Failure::kind);
        let cause = refresh_failure.or(refusal);
        let mut parts = Vec::from_iter(self.context().store.damage());
        parts.extend(cause.as_ref().map(Failure::to_string));
        parts.push(self.context().how_to_log_in());
        if may_want_a_key && !self.context().is_configured() {
            parts.push("if it takes a key and not OAuth, set an `Authorization` header".to_owned());
        }
        cause.into_iter().fold(self.failure(kind, &parts.join("; ")), Failure::with_source)
    }

    /// Without a token or a way to get one, this asks for a login even if the cause is an outage.
    fn discovery_failed(&self, failure: Failure, refresh_failure: Option<Failure>) -> Failure {
        let options = self.context().options();
        let could_go_on = self.manager.cached().is_some()
            || self.handler().is_some()
            || options.chosen_flow().map_or(options.has_secret_or_key(), |it| !it.needs_person());
        match refresh_failure.filter(is_transient) {
            Some(outage) => outage,
            None if could_go_on => self.login_failed(&failure, false),
            None => self.login_needed(Some(failure), self.bearer.resource_metadata.is_none()),
        }
    }

    fn login_failed(&self, failure: &Failure, suggests_another: bool) -> Failure {
        if is_transient(failure) || failure.spares_session() {
            return failure.clone();
        }
        let detail = match suggests_another {
            true => format!("{failure}; {}", self.context().how_to_log_in()),
            false => failure.to_string(),
        };
        self.failure(failure.kind(), &detail).with_source(failure.clone())
    }

    fn gave_up(&self, why: &str) -> Failure {
        let detail =
            format!("{why}; check the account's access, then {}", self.context().how_to_log_in());
        self.failure(FailureKind::LoginFailed, &detail)
    }
}
