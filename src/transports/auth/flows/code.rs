//! The authorization code grant, with PKCE (RFC 7636), `state` and `iss` (RFC 9207).

use super::{
    callback::{AuthResponse, Callback},
    redirect::Redirect,
};
use crate::{
    policy::Failure,
    transports::{
        auth::{
            context::OAuthContext,
            discovery::AuthServer,
            dpop::ProofKey,
            failures::refused,
            jwt::s256,
            store::Tokens,
            token_client::{OAuthError, PARAMETER_REMEDY, TokenClient},
        },
        net::Url,
    },
    util::random::random_token,
};

pub(in crate::transports::auth) struct CodeFlow {
    pub url: String,
    pub callback: Option<Callback>,
    redirect_uri: String,
    verifier: String,
    state: String,
    issuer: String,
    promises_iss: bool,
}

/// The endpoint at which this flow starts, if the authorization server can run it safely.
pub(in crate::transports::auth) fn endpoint(
    context: &OAuthContext,
    auth_server: &AuthServer,
) -> Result<Url, Failure> {
    let issuer = context.quote(&auth_server.issuer);
    let Some(endpoint) = &auth_server.authorization_endpoint else {
        return Err(refused(format!(
            "{issuer} has no `authorization_endpoint`; set another `oauth.flow`"
        )));
    };
    if !auth_server.supports_s256 && !context.options().assume_pkce {
        return Err(refused(format!(
            "{issuer} does not list S256 in `code_challenge_methods_supported`, and a login without PKCE is not safe; \
             if it does check PKCE, set `oauth.assume_pkce`"
        )));
    }
    context.check_url("the authorization endpoint", endpoint)
}

impl CodeFlow {
    pub fn start(
        endpoint: &Url,
        auth_server: &AuthServer,
        redirect: Redirect,
        client: &TokenClient,
    ) -> Self {
        let (verifier, state) = (random_token(), random_token());
        let (challenge, scope) = (s256(&verifier), client.params.scopes.parameter());
        let mut fields = vec![
            ("response_type", "code"),
            ("client_id", &client.credentials.id),
            ("redirect_uri", &redirect.uri),
            ("state", &state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let thumbprint = client.proof_key.as_ref().map(ProofKey::thumbprint);
        fields.extend(thumbprint.as_deref().map(|thumbprint| ("dpop_jkt", thumbprint)));
        // OpenID Connect Core §11: without it, `offline_access` is ignored.
        fields.extend(
            client.params.scopes.contains("offline_access").then_some(("prompt", "consent")),
        );
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(client.first_request(&fields, scope.as_deref()));
        let separator = if endpoint.query().is_some() { '&' } else { '?' };
        Self {
            url: format!("{}{separator}{}", endpoint.as_str(), query.finish()),
            callback: Callback::new(redirect.listeners, &redirect.uri, state.clone()),
            redirect_uri: redirect.uri,
            verifier,
            state,
            issuer: auth_server.own_name().to_owned(),
            promises_iss: auth_server.promises_iss,
        }
    }

    pub async fn redeem(
        &self,
        client: &TokenClient,
        response: &AuthResponse,
    ) -> Result<Tokens, OAuthError> {
        let context = &client.context;
        self.check_origin(context, response)?;
        if let Some(error) = response.first("error") {
            let description = response.first("error_description");
            let error = OAuthError::new(context, "the authorization server", error, description);
            let is_about_a_parameter = error.is("invalid_request");
            return Err(if is_about_a_parameter {
                error.with_remedy(PARAMETER_REMEDY)
            } else {
                error
            });
        }
        let code =
            response.first("code").ok_or_else(|| refused("the redirect carries no `code`"))?;
        context.secrets.learn(code);
        context.secrets.learn(&self.verifier);
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect_uri),
        ];
        client.exchange(&fields).await
    }

    /// Nothing else in a response may be used or shown until this has passed.
    fn check_origin(&self, context: &OAuthContext, response: &AuthResponse) -> Result<(), Failure> {
        if !response.has_state(&self.state) {
            return Err(refused(
                "the address does not carry this login's `state`; paste the whole address at which this login ended",
            ));
        }
        let expected = context.quote(&self.issuer);
        if let Some(other) = response.all("iss").find(|iss| *iss != self.issuer) {
            let other = context.quote(other);
            return Err(refused(format!(
                "the redirect's `iss` is {other}, but the issuer is {expected}"
            )));
        }
        if self.promises_iss && response.first("iss").is_none() {
            return Err(refused(format!(
                "the redirect has no `iss`, though the issuer {expected} promises one"
            )));
        }
        Ok(())
    }
}
