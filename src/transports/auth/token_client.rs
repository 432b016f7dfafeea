//! Requests that a client authenticates, and the tokens that they bring (RFC 6749 §5).

use std::sync::Arc;

use http::Method;

use super::{
    context::OAuthContext,
    credentials::Credentials,
    dpop::{self, ProofKey},
    failures::refused,
    fetch::{JsonObject, Reply},
    store::{Grant, StoredLogin, Timestamp, TokenParams, Tokens},
};
use crate::policy::{Failure, FailureKind};

pub(super) const PARAMETER_REMEDY: &str = "if the issuer refuses `resource`, set `oauth.resource` \
    to its own name for the server or to false; `oauth.params` adds or removes other parameters";

const DPOP_REMEDY: &str = "set `oauth.dpop` to true, and log in again";

/// Asks one token endpoint for tokens, as one client.
pub(super) struct TokenClient {
    pub context: Arc<OAuthContext>,
    pub credentials: Credentials,
    pub params: TokenParams,
    pub proof_key: Option<ProofKey>,
}

/// A failure, with the OAuth error code if the authorization server gave one.
pub(super) struct OAuthError {
    code: Option<String>,
    pub failure: Failure,
}

impl OAuthError {
    /// `who` answered with the fields `error` and `error_description`.
    pub fn new(context: &OAuthContext, who: &str, code: &str, description: Option<&str>) -> Self {
        let detail =
            description.map(|text| format!(" ({})", context.quote(text))).unwrap_or_default();
        let kind = match code {
            "server_error" | "temporarily_unavailable" => FailureKind::Other,
            _ => FailureKind::LoginFailed,
        };
        let message = format!("{who} answered {}{detail}", context.quote(code));
        let error = Self { code: Some(code.to_owned()), failure: Failure::new(kind, message) };
        match code {
            "invalid_target" => error.with_remedy(PARAMETER_REMEDY),
            _ => error,
        }
    }

    pub fn with_remedy(self, remedy: &str) -> Self {
        Self { failure: self.failure.reworded(format!("{}; {remedy}", self.failure)), ..self }
    }

    /// The Python SDK says `unauthorized_client` where RFC 6749 §5.2 has `invalid_client`.
    pub fn rejects_client(&self) -> bool {
        self.is("invalid_client") || self.is("unauthorized_client")
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

impl From<Failure> for OAuthError {
    fn from(failure: Failure) -> Self {
        Self { code: None, failure }
    }
}

impl TokenClient {
    /// `None` if the grant needs a client, and neither the settings nor `record` have one.
    pub async fn new(
        context: &Arc<OAuthContext>,
        record: &StoredLogin,
        params: TokenParams,
    ) -> Result<Option<Self>, Failure> {
        let credentials = Credentials::of(context, record, &params.endpoint).await?;
        let credentials =
            credentials.or_else(|| (params.grant == Grant::Assertion).then(Credentials::anonymous));
        let (context, proof_key) =
            (context.clone(), params.dpop_key.as_deref().and_then(ProofKey::parse));
        Ok(credentials.map(|credentials| Self { context, credentials, params, proof_key }))
    }

    /// The `resource` parameter, unless the settings leave it out.
    pub fn resource(&self) -> Option<(&str, &str)> {
        (!self.context.options().omits_resource).then_some(("resource", &self.params.resource))
    }

    /// The request that starts a login: `fields`, `resource` and `scope`, as `oauth.params` has them.
    pub fn first_request<'a>(
        &'a self,
        fields: &[(&'a str, &'a str)],
        scope: Option<&'a str>,
    ) -> Vec<(&'a str, &'a str)> {
        let common = self.resource().into_iter().chain(scope.map(|scope| ("scope", scope)));
        self.context.options().apply_params(fields.iter().copied().chain(common).collect())
    }

    pub async fn client_credentials(&self) -> Result<Tokens, OAuthError> {
        let (grant, scope) = (("grant_type", "client_credentials"), self.params.scopes.parameter());
        self.request_tokens(&self.first_request(&[grant], scope.as_deref())).await
    }

    /// Trades the code or refresh token in `fields` for tokens.
    pub async fn exchange(&self, fields: &[(&str, &str)]) -> Result<Tokens, OAuthError> {
        self.request_tokens(&[fields, self.resource().as_slice()].concat()).await
    }

    pub async fn request_tokens(&self, fields: &[(&str, &str)]) -> Result<Tokens, OAuthError> {
        let Self { context, params, .. } = self;
        let asked_at = Timestamp::now();
        let reply = self.post("the token endpoint", &params.endpoint.url, fields).await?;
        let reply = parse_reply(context, reply).map_err(|error| self.with_remedy(error))?;
        let tokens = read_tokens(&reply, params.clone(), asked_at)?;
        context.redact(&tokens);
        Ok(tokens)
    }

    fn with_remedy(&self, error: OAuthError) -> OAuthError {
        if error.rejects_client() && self.credentials.may_need_another_method() {
            return error.with_remedy(
                "if the client's id and secret are right, set `oauth.token_auth_method` to the \
                 method that it is registered with, such as `client_secret_post`",
            );
        }
        if self.proof_key.is_none() && error.is(dpop::INVALID) {
            return error.with_remedy(DPOP_REMEDY);
        }
        error
    }

    /// Sends the request again if it lacked a DPoP nonce or the client's id, or if a redirect has
    /// made its proof wrong: once for each.
    pub async fn post(
        &self,
        role: &str,
        url: &str,
        fields: &[(&str, &str)],
    ) -> Result<Reply, Failure> {
        let Self { context, credentials, .. } = self;
        let mut fields = fields.to_vec();
        let (mut may_add_id, mut may_add_nonce) = (credentials.may_need_id_in_form(), true);
        let (mut target, mut may_move) = (context.check_url(role, url)?, self.proof_key.is_some());
        loop {
            let (mut headers, body) = credentials.form(&fields, &context.secrets)?;
            let prove =
                |key: &ProofKey| key.proof(&Method::POST, &target, None, &context.issuer_nonce);
            headers
                .extend(self.proof_key.as_ref().and_then(prove).map(|proof| (dpop::PROOF, proof)));
            let reply = context.request(role, target.as_str(), Some(&(headers, body))).await?;
            context.issuer_nonce.update(&reply.headers);
            match error_in(context, &reply) {
                Some(error) if error.is(dpop::USE_NONCE) && may_add_nonce => may_add_nonce = false,
                Some(error)
                    if error.is(dpop::INVALID) && may_move && reply.url.path() != target.path() =>
                {
                    (target, may_move) = (reply.url, false);
                }
                Some(error) if error.rejects_client() && may_add_id => {
                    may_add_id = false;
                    fields.push(("client_id", &credentials.id));
                }
                _ => return Ok(reply),
            }
        }
    }
}

/// An error code counts even with a 200, but never with a 5xx.
fn error_in(context: &OAuthContext, reply: &Reply) -> Option<OAuthError> {
    let document = reply.document.as_ref().filter(|_| !reply.is_outage())?;
    let (code, description) = (document.text("error")?, document.text("error_description"));
    Some(OAuthError::new(context, &reply.from, code, description))
}

/// The JSON of a successful reply.
pub(super) fn parse_reply(context: &OAuthContext, reply: Reply) -> Result<JsonObject, OAuthError> {
    if let Some(error) = error_in(context, &reply) {
        return Err(error);
    }
    match reply.document {
        Some(document) if reply.status.is_success() => Ok(document),
        _ => Err(reply.failure().into()),
    }
}

fn read_tokens(
    reply: &JsonObject,
    params: TokenParams,
    asked_at: Timestamp,
) -> Result<Tokens, Failure> {
    let access_token = reply
        .text("access_token")
        .filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))
        .ok_or_else(|| {
            Failure::new(FailureKind::Malformed, "the token endpoint sent no usable `access_token`")
        })?;
    // Providers give bearer tokens many type names, so any other counts as one.
    let is_bound = reply.text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
    if is_bound && params.dpop_key.is_none() {
        return Err(refused(format!(
            "the token endpoint issued a DPoP token unasked; {DPOP_REMEDY}"
        )));
    }
    let scopes = params.scopes.with_granted(reply.text("scope").unwrap_or_default());
    Ok(Tokens {
        access_token: access_token.to_owned(),
        refresh_token: reply.text("refresh_token").map(str::to_owned),
        obtained_at: asked_at,
        is_bound,
        expires_at: reply.expiry("expires_in").map(|life| asked_at.after(life)),
        params: TokenParams { scopes, ..params },
    })
}
