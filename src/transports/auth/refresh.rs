//! One token refresh, under the store's lock.

use std::sync::Arc;

use tracing::debug;

use super::{
    context::OAuthContext,
    jwt_bearer,
    store::{Grant, LockedStore, StoredLogin, Tokens},
    token::Token,
    token_client::{OAuthError, TokenClient},
};
use crate::policy::{Failure, FailureKind};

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
