//! One login, from the choice of a flow to the stored tokens.

use std::{error::Error, fmt, future::pending, sync::Arc};

use tokio::time::timeout;

use super::{
    challenge::BearerChallenge,
    context::OAuthContext,
    discovery::AuthServer,
    dpop::{self, ProofKey},
    failures::{invalid, refused},
    flows::{
        callback::AuthResponse,
        code::{self, CodeFlow},
        device::DeviceFlow,
        redirect::Redirect,
    },
    hooks::{Answer, Prompt},
    jwt_bearer, registration,
    scopes::{ScopeSources, Scopes},
    store::{ClientRegistration, Grant, StoredLogin, TokenParams, Tokens},
    token_client::{OAuthError, TokenClient},
};
use crate::{policy::Failure, settings::oauth::Flow};

/// A login that has begun: show its [prompt](Self::prompt), then [finish](Self::finish) it.
///
/// Dropping it abandons the login, frees its port, and leaves stored tokens as they are.
#[must_use]
pub struct Login {
    client: TokenClient,
    issuer: String,
    /// `None` for the configured client.
    registration: Option<ClientRegistration>,
    prompt: Option<Prompt>,
    state: FlowState,
}

enum FlowState {
    Code(CodeFlow),
    Device(DeviceFlow),
    ClientCredentials,
    JwtBearer,
}

impl Login {
    pub(super) async fn begin(
        context: &Arc<OAuthContext>,
        auth_server: &AuthServer,
        bearer: &BearerChallenge,
        flow: Flow,
    ) -> Result<Self, Failure> {
        registration::check_binding(context, &auth_server.issuer, flow).await?;
        let mut record = context.store.record(&auth_server.issuer).await?;
        let params = token_params(context, auth_server, bearer, &record, flow)?;
        let code_start = match flow {
            Flow::Browser | Flow::Paste => Some((
                code::endpoint(context, auth_server)?,
                Redirect::prepare(context.options(), flow, record.client.as_ref()).await?,
            )),
            Flow::DeviceCode | Flow::ClientCredentials | Flow::JwtBearer => None,
        };
        let redirect_uri = code_start.as_ref().map(|(_, redirect)| redirect.uri.as_str());
        record.client = match params.grant {
            Grant::User => {
                registration::client(context, auth_server, &record, redirect_uri, &params.scopes)
                    .await?
            }
            Grant::Client => None,
            Grant::Assertion => registration::metadata_document(context, auth_server),
        };
        let client = TokenClient::new(context, &record, params)
            .await?
            .ok_or_else(|| invalid("the client credentials flow needs `oauth.client_id`"))?;
        let StoredLogin { issuer, client: registration, .. } = record;
        let state = if flow == Flow::JwtBearer {
            FlowState::JwtBearer
        } else {
            FlowState::ClientCredentials
        };
        let mut login = Self { client, issuer, registration, prompt: None, state };
        let prompt = |flow, url: &str, user_code| {
            Some(Prompt { server: context.settings.name.clone(), flow, url: url.into(), user_code })
        };
        if let Some((endpoint, redirect)) = code_start {
            let code = CodeFlow::start(&endpoint, auth_server, redirect, &login.client);
            let flow = if code.callback.is_some() { Flow::Browser } else { Flow::Paste };
            login.prompt = prompt(flow, &code.url, None);
            login.state = FlowState::Code(code);
        } else if flow == Flow::DeviceCode {
            let device = match DeviceFlow::start(&login.client, auth_server).await {
                Ok(device) => device,
                Err(error) => return Err(login.forget_rejected(error).await),
            };
            login.prompt = prompt(flow, &device.url, Some(device.user_code.clone()));
            login.state = FlowState::Device(device);
        }
        Ok(login)
    }

    /// What to show the person. `None` if no person is needed.
    pub fn prompt(&self) -> Option<&Prompt> {
        self.prompt.as_ref()
    }

    /// Waits for the browser to come back or the code to be approved, and stores the tokens.
    ///
    /// Cancel safety: dropping the future abandons the login.
    ///
    /// # Errors
    ///
    /// The login was refused or ran out of time, or the tokens could not be stored.
    pub async fn finish(self) -> Result<(), Failure> {
        self.finish_with(async { Ok(Answer::Shown) }).await
    }

    /// Like [`finish`](Self::finish), but also takes a pasted address, if that comes first.
    ///
    /// Cancel safety: dropping the future abandons the login.
    ///
    /// # Errors
    ///
    /// As for `finish`. An error from `answer` declines the login.
    pub async fn finish_with(
        self,
        answer: impl Future<Output = Result<Answer, Box<dyn Error + Send + Sync>>>,
    ) -> Result<(), Failure> {
        let finishing = async { self.store(self.obtain(answer).await?).await };
        self.client.context.catch("logging in", finishing).await
    }

    pub(super) async fn obtain(
        &self,
        answer: impl Future<Output = Result<Answer, Box<dyn Error + Send + Sync>>>,
    ) -> Result<Tokens, Failure> {
        let answer = async {
            answer.await.map_err(|error| {
                let why = self.client.context.quote(&error);
                refused(format!("the login was abandoned: {why}")).with_source(error)
            })
        };
        match timeout(self.client.context.options().timeout, self.run(answer)).await {
            Ok(Ok(tokens)) => Ok(tokens),
            Ok(Err(error)) => Err(self.forget_rejected(error).await),
            Err(_) => Err(self.timed_out()),
        }
    }

    async fn run(
        &self,
        answer: impl Future<Output = Result<Answer, Failure>>,
    ) -> Result<Tokens, OAuthError> {
        let client = &self.client;
        match &self.state {
            FlowState::ClientCredentials => client.client_credentials().await,
            FlowState::JwtBearer => jwt_bearer::request(client, &self.issuer).await,
            FlowState::Code(code) => code.redeem(client, &response(code, answer).await?).await,
            FlowState::Device(device) => tokio::select! {
                tokens = device.poll(client) => tokens,
                Err(declined) = answer => Err(declined.into()),
            },
        }
    }

    pub(super) async fn store(&self, tokens: Tokens) -> Result<(), Failure> {
        let locked = self.client.context.store.lock().await;
        let (issuer, client) = (self.issuer.clone(), self.registration.clone());
        let record = StoredLogin { issuer, client, tokens: Some(tokens), ..Default::default() };
        locked.save(record).await?;
        self.client.context.hooks.count_change();
        if self.registration.is_none() || self.client.params.grant == Grant::Assertion {
            locked.bind_client(&self.issuer).await?;
        }
        Ok(())
    }

    /// Forgets a stored client or scopes that the issuer rejected, so that the next login can work.
    async fn forget_rejected(&self, error: OAuthError) -> Failure {
        let (bad_client, bad_scope) = (error.rejects_client(), error.is("invalid_scope"));
        let update = |record: &mut StoredLogin| {
            let forgot_client = record
                .client
                .take_if(|client| bad_client && client.id == self.client.credentials.id);
            if bad_scope {
                record.missing_scopes = Scopes::default();
                // If nothing new was asked for, it is one of the old scopes that is refused.
                if let Some(tokens) = &mut record.tokens
                    && tokens.params.grant == Grant::User
                    && tokens.params.scopes.covers(&self.client.params.scopes)
                {
                    tokens.params.scopes = Scopes::default();
                }
            }
            forgot_client.is_some() || bad_scope
        };
        if bad_client || bad_scope {
            self.client.context.store.update(&self.issuer, update).await;
        }
        error.failure
    }

    fn timed_out(&self) -> Failure {
        let limit = humantime::format_duration(self.client.context.options().timeout);
        let stray = match &self.state {
            FlowState::Code(CodeFlow { callback: Some(callback), .. })
                if callback.saw_wrong_state() =>
            {
                "; a redirect was refused because its `state` was not this login's"
            }
            _ if self.registration.is_some() => {
                "; if the page did not know the client, log out first"
            }
            _ => "",
        };
        refused(format!("the login timed out after {limit} (`oauth.timeout`){stray}"))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("prompt", &self.prompt).finish_non_exhaustive()
    }
}

/// The browser's return or a pasted address, whichever comes first.
async fn response(
    code: &CodeFlow,
    answer: impl Future<Output = Result<Answer, Failure>>,
) -> Result<AuthResponse, Failure> {
    let pasted = async {
        match answer.await? {
            Answer::Pasted(address) => Ok(AuthResponse::parse(&address)),
            Answer::Shown if code.callback.is_some() => pending().await,
            Answer::Shown => Err(refused(
                "this login needs the address at which the browser ended up, and none was pasted",
            )),
        }
    };
    let Some(callback) = &code.callback else { return pasted.await };
    tokio::select! {
        biased;
        response = callback.response() => Ok(response),
        pasted = pasted => pasted,
    }
}

fn token_params(
    context: &OAuthContext,
    auth_server: &AuthServer,
    bearer: &BearerChallenge,
    record: &StoredLogin,
    flow: Flow,
) -> Result<TokenParams, Failure> {
    let grant = match flow {
        Flow::Browser | Flow::Paste | Flow::DeviceCode => Grant::User,
        Flow::ClientCredentials => Grant::Client,
        Flow::JwtBearer => Grant::Assertion,
    };
    let mut scopes = ScopeSources {
        configured: context.options().scope.as_deref().map(Scopes::parse),
        challenged: bearer.scopes.clone(),
        supported: auth_server.resource_scopes.clone(),
        held: record.tokens.as_ref().map(|tokens| tokens.params.scopes.clone()).unwrap_or_default(),
        missing: record.missing_scopes.clone(),
        step_up: bearer.insufficient_scope,
    }
    .choose();
    // Asking for `offline_access` alone would replace the issuer's default scopes.
    if grant == Grant::User && auth_server.offers_offline_access && !scopes.is_empty() {
        scopes = scopes.union(&Scopes::parse("offline_access"));
    }
    let uses_dpop = context.options().dpop || auth_server.requires_dpop || bearer.requires_dpop;
    Ok(TokenParams {
        dpop_key: uses_dpop.then(|| dpop_key(context, auth_server)).transpose()?,
        endpoint: auth_server.token_endpoint.clone(),
        resource: auth_server.resource.clone(),
        scopes,
        grant,
    })
}

fn dpop_key(context: &OAuthContext, auth_server: &AuthServer) -> Result<String, Failure> {
    let listed = &auth_server.dpop_algorithms;
    if listed.is_empty() || listed.iter().any(|name| name == dpop::ALGORITHM) {
        return ProofKey::generate();
    }
    let (listed, ours) = (context.quote(listed.join(", ")), dpop::ALGORITHM);
    Err(refused(format!("the issuer takes DPoP proofs in {listed}, and only {ours} is supported")))
}
