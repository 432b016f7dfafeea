//! Caches one server's token, follows the store, and refreshes once however many calls need it.
//! A refresh holds the store's lock, so that other processes wait for its tokens.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};
use tracing::{Instrument as _, debug, warn};

use super::{
    context::OAuthContext,
    jwt_bearer,
    store::{Grant, LockedStore, StoredLogin, Tokens, warn_if_unsaved},
    token::Token,
    token_client::{OAuthError, TokenClient},
};
use crate::{
    policy::{Failure, FailureKind},
    util::{clock::now, lock::Lock},
};

/// A call has the store read in the background after this long, so a busy server never waits for it.
const REREAD_AFTER: Duration = Duration::from_secs(2);
/// A call waits for a new reading after this long. A login or logout shows within that time.
const OLDEST_READING: Duration = Duration::from_secs(4);
/// How long a refresh or a second reading may hold up a call whose token still works, or a shutdown.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The token to use now, if any is left.
type RefreshResult = Result<Option<Token>, Failure>;

pub(crate) struct TokenManager {
    pub(super) context: Arc<OAuthContext>,
    state: Lock<State>,
    /// Held by the one call that reads the store for all that wait.
    reading: Mutex<()>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    read: Option<Reading>,
    reread_began: Option<Instant>,
    /// Numbers readings as they begin and changes as they happen, so that a slow reading cannot
    /// undo anything newer.
    last_number: u64,
    token_number: u64,
    in_flight: Option<watch::Receiver<Option<RefreshResult>>>,
    /// Why the last token could not be refreshed, if that was final.
    refusal: Option<Failure>,
}

/// When the store was read, and how many logins and logouts the host had made by then.
#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    host_changes: u64,
}

impl Reading {
    fn now(context: &OAuthContext) -> Self {
        Self { at: now(), host_changes: context.hooks.changes() }
    }

    fn is_too_old(self, now: Self) -> bool {
        now.at >= self.at + OLDEST_READING || now.host_changes > self.host_changes
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn set_token(&mut self, token: Option<Token>) {
        let number = self.next_number();
        self.set_token_as_of(number, token);
    }

    fn set_token_as_of(&mut self, number: u64, token: Option<Token>) {
        if number > self.token_number && token != self.token {
            self.refusal = None;
            self.token = token;
        }
        self.token_number = self.token_number.max(number);
    }

    fn must_read(&self, call: Option<Reading>) -> bool {
        self.read.is_none_or(|read| call.is_some_and(|now| read.is_too_old(now)))
    }

    /// True once in each [`REREAD_AFTER`].
    fn take_reread(&mut self, now: Instant) -> bool {
        let last = self.reread_began.max(self.read.map(|read| read.at));
        let is_due = last.is_some_and(|last| now >= last + REREAD_AFTER);
        if is_due {
            self.reread_began = Some(now);
        }
        is_due
    }
}

impl TokenManager {
    pub(super) fn new(context: OAuthContext) -> Self {
        Self { context: Arc::new(context), state: Lock::default(), reading: Mutex::default() }
    }

    /// The token in memory, without any I/O.
    pub fn cached(&self) -> Option<Token> {
        self.state.lock().token.clone()
    }

    pub fn refusal(&self) -> Option<Failure> {
        self.state.lock().refusal.clone()
    }

    pub fn set_token(&self, token: Option<Token>) {
        self.state.lock().set_token(token);
    }

    /// Makes the next request read the store again, however long that takes.
    pub fn invalidate(&self) {
        self.state.lock().read = None;
    }

    /// The token for the next request, refreshed first if it is about to expire.
    ///
    /// Only a request that is `attended` follows the store, so an idle server reads nothing.
    pub async fn token(self: &Arc<Self>, attended: bool) -> Option<Token> {
        let call = attended.then(|| Reading::now(&self.context));
        let (token, must_read, rereads) = {
            let mut state = self.state.lock();
            let must_read = state.must_read(call);
            let rereads = !must_read && call.is_some_and(|call| state.take_reread(call.at));
            (state.token.clone(), must_read, rereads)
        };
        if rereads {
            let manager = Arc::clone(self);
            tokio::spawn(async move { manager.reread_apart().await }.in_current_span());
        }
        if !must_read && !token.as_ref().is_some_and(Token::needs_refresh) {
            return token;
        }
        // Boxed, to keep the future of every call small.
        Box::pin(self.read_and_refresh(must_read)).await
    }

    /// Whether the store has a token that no request has had yet.
    pub async fn has_new_token(&self) -> bool {
        let old = self.cached();
        // After a panic, an attempt is what reports it.
        !self.reread_apart().await || self.cached().is_some_and(|new| Some(new) != old)
    }

    /// A reading that belongs to no call. False if the store panicked.
    async fn reread_apart(&self) -> bool {
        let reading = async {
            self.read(MAX_WAIT).await;
            Ok(())
        };
        let outcome = self.context.catch("reading the token store", reading).await;
        outcome.inspect_err(|failure| warn!("{failure}")).is_ok()
    }

    /// A broken store must not keep us from a server that needs no token. A 401 reports it.
    async fn read(&self, limit: Duration) {
        let failure = match timeout(limit, self.load()).await {
            Ok(Ok(_)) => return,
            Ok(Err(failure)) => failure.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        debug!(failure, "going on without reading the token store");
        self.state.lock().read = Some(Reading::now(&self.context));
    }

    async fn read_and_refresh(self: &Arc<Self>, must_read: bool) -> Option<Token> {
        if must_read {
            let arrived = Reading::now(&self.context);
            let _reading = self.reading.lock().await;
            let read = self.state.lock().read;
            match read {
                // A keyring may ask a person before it gives its first answer.
                None => self.read(Duration::MAX).await,
                Some(read) if read.is_too_old(arrived) => self.read(MAX_WAIT).await,
                Some(_) => {}
            }
        }
        let mut token = self.cached()?;
        if !token.needs_refresh() {
            return Some(token);
        }
        if !token.has_expired() {
            return match timeout(MAX_WAIT, self.refresh(&token)).await {
                Ok(Ok(refreshed)) => refreshed,
                Ok(Err(_)) | Err(_) => self.postpone(),
            };
        }
        self.refresh(&token).await.unwrap_or_else(|failure| {
            token.refresh_failure = Some(failure);
            self.cached().map(|_| token)
        })
    }

    fn postpone(&self) -> Option<Token> {
        let mut state = self.state.lock();
        state.token.as_mut()?.postpone_refresh();
        state.token.clone()
    }

    /// Replaces the cached token with the stored one.
    pub async fn load(&self) -> Result<Option<Token>, Failure> {
        let (number, read) = (self.state.lock().next_number(), Reading::now(&self.context));
        let stored = self.context.store.current().await?;
        let token = stored.and_then(|record| self.context.usable_token(&record));
        let mut state = self.state.lock();
        state.set_token_as_of(number, token);
        state.read = state.read.filter(|other| other.at > read.at).or(Some(read));
        Ok(state.token.clone())
    }

    /// Replaces `stale`. The work runs in a task of its own: a caller that gave up between the
    /// request and the save would lose the only refresh token that works.
    pub async fn refresh(self: &Arc<Self>, stale: &Token) -> RefreshResult {
        let in_flight = {
            let mut state = self.state.lock();
            if state.token.as_ref() != Some(stale) {
                return Ok(state.token.clone());
            }
            let running = state.in_flight.take().filter(|it| it.has_changed().is_ok());
            state.in_flight.insert(running.unwrap_or_else(|| self.start(stale.clone()))).clone()
        };
        outcome(in_flight).await
    }

    fn start(self: &Arc<Self>, stale: Token) -> watch::Receiver<Option<RefreshResult>> {
        let (sender, receiver) = watch::channel(None);
        let manager = Arc::clone(self);
        let work = async move {
            let context = &manager.context;
            let result = context.catch("refreshing the token", run(context, &stale)).await;
            manager.finish_refresh(&result);
            sender.send_replace(Some(result));
        };
        tokio::spawn(work.in_current_span());
        receiver
    }

    fn finish_refresh(&self, result: &RefreshResult) {
        let mut state = self.state.lock();
        state.in_flight = None;
        match result {
            Ok(token) => state.set_token(token.clone()),
            Err(failure) if failure.kind() == FailureKind::RefreshRefused => {
                state.set_token(None);
                state.refusal = Some(failure.clone());
            }
            Err(failure) => debug!(%failure, "the token was not refreshed"),
        }
    }

    /// Waits briefly, so that the process does not exit before a refreshed token is stored.
    pub async fn wait_for_refresh(&self) {
        let in_flight = self.state.lock().in_flight.clone();
        let settled = async {
            if let Some(in_flight) = in_flight {
                let _ = outcome(in_flight).await;
            }
            warn_if_unsaved(
                self.context.catch("storing the token", self.context.store.flush()).await,
            );
        };
        let _ = timeout(MAX_WAIT, Box::pin(settled)).await;
    }
}

async fn outcome(mut in_flight: watch::Receiver<Option<RefreshResult>>) -> RefreshResult {
    let outcome = in_flight.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
    outcome.unwrap_or_else(|| {
        Err(Failure::new(FailureKind::Other, "the token refresh was interrupted"))
    })
}

/// The token that replaces `stale`, or `None` after a logout.
///
/// Of all failures, only [`FailureKind::RefreshRefused`] means that the tokens are gone.
pub(super) async fn run(
    context: &Arc<OAuthContext>,
    stale: &Token,
) -> Result<Option<Token>, Failure> {
    let Some(StoredLogin { issuer, .. }) = context.store.current().await? else { return Ok(None) };
    let locked = context.store.lock().await;
    let mut record = locked.record(&issuer).await?;
    let (Some(token), Some(old)) = (context.usable_token(&record), record.tokens.clone()) else {
        return Ok(None);
    };
    if token != *stale && !token.has_expired() {
        debug!("another process has refreshed the token");
        return Ok(Some(token));
    }
    if old.params.grant == Grant::User && !context.store.has_unsaved() {
        locked.is_held()?;
    }
    match request(context, &record, &old).await {
        Ok(new) => {
            debug!("refreshed the token");
            record.tokens = Some(new);
            let token = context.usable_token(&record);
            locked.save_or_warn(record).await;
            Ok(token)
        }
        Err(error) => Err(discard_what_was_refused(&locked, record, error).await),
    }
}

async fn request(
    context: &Arc<OAuthContext>,
    record: &StoredLogin,
    old: &Tokens,
) -> Result<Tokens, OAuthError> {
    let unable = |why: &str| Failure::new(FailureKind::LoginNeeded, why);
    let client = TokenClient::new(context, record, old.params.clone())
        .await?
        .ok_or_else(|| unable("the client's registration is no longer valid"))?;
    match old.params.grant {
        Grant::Client => return client.client_credentials().await,
        Grant::Assertion => return jwt_bearer::request(&client, &record.issuer).await,
        Grant::User => {}
    }
    let refresh_token = old
        .refresh_token
        .as_deref()
        .ok_or_else(|| unable("the token has expired or was revoked"))?;
    let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
    let new = client.exchange(&fields).await?;
    Ok(Tokens { refresh_token: new.refresh_token.or_else(|| old.refresh_token.clone()), ..new })
}

async fn discard_what_was_refused(
    locked: &LockedStore<'_>,
    mut record: StoredLogin,
    error: OAuthError,
) -> Failure {
    if error.is("invalid_grant") {
        record.tokens = None;
        locked.save_or_warn(record).await;
        let message = format!("the token could not be refreshed: {}", error.failure);
        return Failure::new(FailureKind::RefreshRefused, message);
    }
    if error.rejects_client() && record.client.take().is_some() {
        locked.save_or_warn(record).await;
    }
    error.failure
}
