//! Asks a person to log in: one prompt at a time for a host, and one for a server among all the
//! processes that share a state directory.

use tokio::sync::MutexGuard;
use tracing::debug;

use super::{
    authorizer::LoginCause,
    context::OAuthContext,
    failures::refused,
    hooks::{Answer, LoginHandler},
    login::Login,
    store::{FailedLogin, LoginLock, Timestamp, Tokens},
};
use crate::{
    policy::Failure,
    util::{clock::timeout, unwind::CatchPanic},
};

/// The sole right to prompt for one login. It ends with this value, or with the process.
pub(super) struct Prompter<'a> {
    context: &'a OAuthContext,
    handler: &'a LoginHandler,
    cause: &'a LoginCause,
    /// `None` without a usable state directory, which must not prevent a login.
    file: Option<LoginLock>,
    _host: MutexGuard<'a, ()>,
}

impl<'a> Prompter<'a> {
    /// The host's lock comes first, so the holder of a file never waits for another prompt.
    pub async fn wait_for(
        context: &'a OAuthContext,
        handler: &'a LoginHandler,
        cause: &'a LoginCause,
    ) -> Result<Self, Failure> {
        let _host = context.hooks.login_lock.lock().await;
        let mut file = None;
        if let Some(files) = &context.files {
            let limit = context.options().timeout;
            let locked =
                timeout(limit, files.lock_login(context.store.key())).await.ok_or_else(|| {
                    let limit = humantime::format_duration(limit);
                    refused(format!(
                        "another process has not ended its login in {limit} (`oauth.timeout`)"
                    ))
                })?;
            file = locked.inspect_err(|error| debug!(%error, "logging in without the lock")).ok();
        }
        Ok(Self { context, handler, cause, file, _host })
    }

    /// Fails as the same login did, if another process showed it while we waited.
    pub async fn check_not_asked_since(&self, arrived: Timestamp) -> Result<(), Failure> {
        let Some(file) = &self.file else { return Ok(()) };
        match file.last_failure().await {
            // A time still to come is from before the clock was set back.
            Some(FailedLogin { at, missing_scopes, reason })
                if at > arrived && at.has_passed() && missing_scopes == self.cause.missing =>
            {
                Err(refused(format!("in another process, {reason}")))
            }
            _ => Ok(()),
        }
    }

    pub async fn ask(&self, login: &Login) -> Result<Tokens, Failure> {
        let answer = async {
            let Some(prompt) = login.prompt() else { return Ok(Answer::Shown) };
            (self.handler)(prompt.clone()).await
        };
        // Final, since a retry could not run the handler and would only hide this reason.
        let outcome = CatchPanic(login.obtain(answer)).await.map_err(|panic| {
            refused(format!("a panic while logging in: {}", self.context.quote(panic)))
                .sparing_session()
        })?;
        if let (Err(failure), Some(file)) = (&outcome, &self.file) {
            let (missing_scopes, reason) = (self.cause.missing.clone(), failure.to_string());
            let failed = FailedLogin { at: Timestamp::now(), missing_scopes, reason };
            if let Err(error) = file.note_failure(&failed).await {
                debug!(%error, "other processes will not hear of the failed login");
            }
        }
        outcome
    }
}
