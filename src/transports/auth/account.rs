//! Logging in and out at the host's own request, with no connection to the server.

use std::sync::Arc;

use tracing::debug;

use super::{
    challenge::BearerChallenge,
    context::{OAuthContext, OAuthInputs},
    discovery,
    failures::refused,
    hooks::Answer,
    login::Login,
    store::StoredLogin,
    token_client::TokenClient,
};
use crate::{policy::Failure, settings::oauth::Flow};

pub(crate) struct Account(Arc<OAuthContext>);

impl Account {
    pub fn new(inputs: OAuthInputs) -> Self {
        Self(Arc::new(OAuthContext::new(inputs)))
    }

    pub async fn begin_login(&self, flow: Option<Flow>) -> Result<Login, Failure> {
        self.0.catch("logging in", self.begin(flow)).await
    }

    async fn begin(&self, flow: Option<Flow>) -> Result<Login, Failure> {
        let context = &self.0;
        let challenge = context.probe_for_challenge().await?;
        let bearer = challenge.as_ref().and_then(BearerChallenge::read).unwrap_or_default();
        let auth_server = discovery::discover(context, &bearer).await?;
        if auth_server.is_guessed && challenge.is_none() && !context.is_configured() {
            let url = context.quote(&context.url);
            return Err(refused(format!(
                "{url} asks for no login, and publishes no OAuth metadata"
            )));
        }
        let flow = flow.unwrap_or_else(|| auth_server.flow(context.options()));
        Login::begin(context, &auth_server, &bearer, flow).await
    }

    pub async fn log_in(&self) -> Result<(), Failure> {
        let hooks = &self.0.hooks;
        let _login_lock = hooks.login_lock.lock().await;
        let login = self.begin_login(None).await?;
        match (login.prompt().cloned(), &hooks.handler) {
            (None, _) => login.finish().await,
            (Some(prompt), Some(handler)) => {
                login.finish_with(async { handler(prompt).await }).await
            }
            (Some(prompt), None) if prompt.flow() == Flow::Browser => {
                let opened = async { Ok(prompt.open_browser().await.map(|()| Answer::Shown)?) };
                login.finish_with(opened).await
            }
            (Some(_), None) => Err(refused(
                "this flow must show a person its prompt; supply a login handler, or call `begin_login`",
            )),
        }
    }

    /// Whether there were tokens to forget.
    pub async fn log_out(&self) -> Result<bool, Failure> {
        let clear = async { self.0.store.lock().await.clear().await };
        let records = self.0.catch("logging out", clear).await?;
        self.0.hooks.count_change();
        for record in &records {
            if let Err(failure) = self.revoke(record).await {
                debug!(%failure, "the token was forgotten, but not revoked");
            }
        }
        Ok(records.iter().any(|record| record.tokens.is_some()))
    }

    /// Whether a token is stored that has not expired, or can be refreshed.
    pub async fn is_logged_in(&self) -> Result<bool, Failure> {
        let record = self.0.catch("reading the token store", self.0.store.current()).await?;
        let token = record.and_then(|record| self.0.usable_token(&record));
        Ok(token.is_some_and(|token| !token.has_expired() || token.needs_refresh()))
    }

    /// RFC 7009. Revoking a refresh token ends its access tokens too.
    async fn revoke(&self, record: &StoredLogin) -> Result<(), Failure> {
        let context = &self.0;
        let (Some(_), Some(tokens)) = (context.usable_token(record), &record.tokens) else {
            return Ok(());
        };
        let client = TokenClient::new(context, record, tokens.params.clone()).await?;
        let Some((client, url)) = client.zip(tokens.params.endpoint.revocation_url.as_ref()) else {
            return Ok(());
        };
        let (token, hint) = match &tokens.refresh_token {
            Some(token) => (token, "refresh_token"),
            None => (&tokens.access_token, "access_token"),
        };
        let fields = [("token", token.as_str()), ("token_type_hint", hint)];
        let reply = client.post("the revocation endpoint", url, &fields).await?;
        if reply.status.is_success() { Ok(()) } else { Err(reply.failure()) }
    }
}
