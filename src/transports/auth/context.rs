//! What every part of OAuth needs for one server: its settings, HTTP client and token store.

use std::sync::Arc;

use http::{HeaderMap, header::AUTHORIZATION};

use super::{
    dpop::Nonce,
    hooks::Hooks,
    issuer,
    store::{DynStore, FileStore, ServerStore, StoredLogin, Tokens},
    token::Token,
};
use crate::{
    policy::{Failure, FailureKind},
    settings::{
        Settings,
        oauth::{OAuth, OAuthMode},
    },
    transports::net::{Client, Url},
    util::{clock::Clock, host_env::HostEnv, redaction::Secrets, storage, unwind::CatchPanic},
};

/// How much of a server's own words an error repeats.
const QUOTED_CHARACTERS: usize = 300;

pub(crate) struct OAuthInputs {
    pub url: Url,
    pub client: Client,
    /// The configured ones. They go to the server's own origin alone.
    pub headers: HeaderMap,
    pub settings: Arc<Settings>,
    pub host_env: HostEnv,
    pub secrets: Secrets,
    pub clock: Clock,
    pub hooks: Hooks,
}

pub(super) struct OAuthContext {
    pub url: Url,
    pub client: Client,
    pub headers: HeaderMap,
    pub settings: Arc<Settings>,
    pub store: ServerStore,
    /// Under the state directory, if there is one, even if the tokens are not.
    pub files: Option<Arc<FileStore>>,
    pub secrets: Secrets,
    pub clock: Clock,
    pub hooks: Hooks,
    /// For DPoP proofs. The two are kept apart even on one origin (RFC 9449 §9).
    pub server_nonce: Nonce,
    pub issuer_nonce: Nonce,
}

impl OAuthContext {
    pub fn new(inputs: OAuthInputs) -> Self {
        let OAuthInputs { url, client, mut headers, settings, host_env, secrets, clock, hooks } =
            inputs;
        let options = &settings.oauth.options;
        let OAuth { account, client_id, resource, client_secret, idp_client_secret, .. } = options;
        for secret in client_secret.iter().chain(idp_client_secret) {
            secrets.keep(secret.expose());
        }
        let v1_url = url.v1_spelling().to_string();
        // Logins that were stored for `resource: false` have that word in their key.
        let resource = resource.as_deref().or(options.omits_resource.then_some("false"));
        let mut owner =
            vec![Some(v1_url.as_str()), account.as_deref(), client_id.as_deref(), resource];
        let asserted = options.assertion_owner();
        owner.extend(asserted.as_deref().map(Some));
        let files = storage::state_dir(&host_env.state_dir).map(|it| Arc::new(FileStore::new(&it)));
        let store = ServerStore::new(backend(&hooks, files.clone()), &owner);
        headers.remove(AUTHORIZATION);
        let (server_nonce, issuer_nonce) = Default::default();
        Self {
            url,
            client,
            headers,
            settings,
            store,
            files,
            secrets,
            clock,
            hooks,
            server_nonce,
            issuer_nonce,
        }
    }

    pub fn options(&self) -> &OAuth {
        &self.settings.oauth.options
    }

    pub fn is_configured(&self) -> bool {
        self.settings.oauth.mode == OAuthMode::On
    }

    /// Redacts, escapes and shortens outside text for an error message.
    pub fn quote(&self, text: impl ToString) -> String {
        self.secrets.excerpt(&text.to_string(), QUOTED_CHARACTERS)
    }

    /// Runs `work`, which may call the host's handler or store, and makes a panic the failure of
    /// that one call.
    pub async fn catch<T>(
        &self,
        during: &str,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        CatchPanic(work).await.unwrap_or_else(|panic| {
            let message = format!("a panic while {during}: {}", self.quote(panic));
            Err(Failure::new(FailureKind::Other, message).sparing_session())
        })
    }

    pub fn redact(&self, tokens: &Tokens) {
        for token in std::iter::once(&tokens.access_token).chain(&tokens.refresh_token) {
            self.secrets.learn(token);
        }
    }

    /// The record's token, unless the settings have since named another issuer.
    pub fn usable_token(&self, record: &StoredLogin) -> Option<Token> {
        let is_wanted =
            self.options().issuer.as_ref().is_none_or(|it| issuer::is_same(it, &record.issuer));
        let tokens = record.tokens.as_ref().filter(|_| is_wanted)?;
        self.redact(tokens);
        Token::new(tokens)
    }

    /// The advice at the end of an error that asks for a login.
    pub fn how_to_log_in(&self) -> String {
        // With another spelling of the URL, the command would store the login under another key.
        let url = self.url.v1_spelling().to_string();
        let shows_no_secret = self.url.query().is_none() && self.quote(&url) == url;
        let url_says_all = shows_no_secret && *self.options() == OAuth::new();
        let target =
            if url_says_all { url } else { format!("--config FILE {}", self.settings.name) };
        format!("log in from the host, or with `mcp-tether login {target}`")
    }
}

fn backend(hooks: &Hooks, files: Option<Arc<FileStore>>) -> Arc<dyn DynStore> {
    match (&hooks.store, files) {
        (Some(store), _) => Arc::clone(store),
        (None, Some(files)) => files,
        (None, None) => hooks.memory.clone(),
    }
}
