//! OAuth's part in a request: the token before it, and the remedy after a challenge.

use http::{StatusCode, header::AUTHORIZATION};

use super::{
    Hooks,
    connector::HttpShared,
    inputs::ResolvedSettings,
    link::{Link, SendOptions},
    refusal::quoted,
    web_page,
};
use crate::{
    policy::{Class, Failure, FailureKind, Phase, classify, delivery::is_failure_to_connect},
    settings::oauth::OAuthMode,
    transports::{
        Context,
        auth::{self, AuthAttempts, Authorizer, ChallengeOutcome, Token},
        net::{Request, Response},
    },
};

/// What a login or a logout outside any session works with.
pub(crate) fn auth_inputs(context: Context, hooks: &Hooks) -> Result<auth::OAuthInputs, Failure> {
    let shared = HttpShared::new(context, hooks)?;
    let inputs = ResolvedSettings::resolve(&shared.context, hooks, None)?;
    if inputs.headers.contains_key(AUTHORIZATION) {
        let message = "the server has an Authorization header of its own; remove it to use OAuth";
        return Err(Failure::new(FailureKind::InvalidSettings, message));
    }
    Ok(shared.auth_inputs(&inputs))
}

impl HttpShared {
    /// `None` if the server has other credentials, or must not use OAuth.
    pub(super) fn authorizer_for_attempt(&self, inputs: &ResolvedSettings) -> Option<Authorizer> {
        let settings = &self.context.settings;
        if settings.oauth.mode == OAuthMode::Off
            || settings.http.endpoint_file.is_some()
            || inputs.headers.contains_key(AUTHORIZATION)
        {
            return None;
        }
        let authorizer = self.authorizer.get_or_init(|| Authorizer::new(self.auth_inputs(inputs)));
        Some(authorizer.for_session())
    }

    fn auth_inputs(&self, inputs: &ResolvedSettings) -> auth::OAuthInputs {
        let Context { settings, host_env, secrets, clock, .. } = self.context.clone();
        auth::OAuthInputs {
            url: inputs.url.clone(),
            client: self.client.clone(),
            headers: inputs.headers.clone(),
            settings,
            host_env,
            secrets,
            clock,
            hooks: self.hooks.oauth.clone(),
        }
    }
}

impl Link {
    /// `None` too if the host's callback has given this request its credentials.
    pub(super) fn authorizer_of(&self, request: &Request<'_>) -> Option<&Authorizer> {
        self.authorizer.as_ref().filter(|_| !request.has_header(&AUTHORIZATION))
    }

    /// Adds the token that is at hand, without a refresh.
    pub(super) fn with_cached_token<'a>(&self, request: Request<'a>) -> Request<'a> {
        match self.authorizer_of(&request) {
            Some(authorizer) => authorizer.authorize(request, authorizer.manager.cached().as_ref()),
            None => request,
        }
    }

    pub(super) async fn send_authorized(
        &self,
        authorizer: &Authorizer,
        mut request: Request<'_>,
        options: SendOptions<'_>,
    ) -> Result<Response, Failure> {
        let mut attempts = AuthAttempts::default();
        loop {
            let token = authorizer.manager.token(options.attended).await;
            let token = token.as_ref();
            match token {
                Some(token) if authorizer.switch_to(token) => self.attempt.inbox.0.token_changed(),
                None if options.attended && authorizer.was_logged_out() => {
                    Box::pin(authorizer.handle_logout(&mut attempts)).await?;
                    continue;
                }
                _ => {}
            }
            let response =
                self.send_once(authorizer.authorize(request.clone(), token), options).await?;
            let is_bound = token.is_some_and(Token::is_bound);
            if is_bound {
                authorizer.note_nonce(&response);
            }
            let status = response.status;
            let is_page = options.is_opening && token.is_none() && self.is_login_page(&response);
            if !is_page && !self.is_challenge(&response) {
                return Ok(response);
            }
            // The proof was for the URL before a redirect.
            if is_bound && response.url.path() != request.url().path() && attempts.take_challenge()
            {
                request = request.moved_to(response.url);
                response.body.discard();
                continue;
            }
            let handling = authorizer.handle_challenge(
                status,
                &response.headers,
                token,
                options.attended,
                &mut attempts,
            );
            match Box::pin(handling).await {
                Ok(ChallengeOutcome::Retry) => response.body.discard(),
                Ok(ChallengeOutcome::NotOAuth) => return Ok(response),
                Err(failure) if is_page => return Err(without_ending_session(failure, status)),
                Err(failure) => {
                    return Err(Box::pin(
                        self.with_body(without_ending_session(failure, status), response),
                    )
                    .await);
                }
            }
        }
    }

    /// Adds the server's own words: the trouble may be a wrong API key, and no matter of OAuth.
    async fn with_body(&self, failure: Failure, response: Response) -> Failure {
        match quoted(self, &response.body.excerpt().await).as_str() {
            "" => failure,
            said => failure.reworded(format!("{failure}; the server said{said}")),
        }
    }

    /// Another origin never saw our token. A redirect to a `GET` means that the `POST` may have run.
    fn is_challenge(&self, response: &Response) -> bool {
        matches!(response.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            && response.url.same_origin(&self.url)
            && !response.became_get
    }

    fn is_login_page(&self, response: &Response) -> bool {
        self.shared.context.settings.oauth.mode == OAuthMode::On
            && web_page::page_failure(self, response).is_some()
    }
}

/// Gives a kind that spares the session to a failure that is not about it: an authorization server
/// that is down, or a scope that one call lacks.
fn without_ending_session(failure: Failure, status: StatusCode) -> Failure {
    let lacks_scope =
        status == StatusCode::FORBIDDEN && classify(&failure, Phase::Session) == Class::Auth;
    let kind = match failure.kind() {
        _ if lacks_scope => FailureKind::Status(status.as_u16()),
        _ if is_failure_to_connect(&failure) => FailureKind::Other,
        _ => return failure,
    };
    Failure::new(kind, failure.to_string()).with_source(failure)
}
