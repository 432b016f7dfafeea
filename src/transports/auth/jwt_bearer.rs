//! Tokens for a JWT (RFC 7523 §2.1): a workload's own, or an identity provider's grant for a user.

use super::{
    assertion::read_secret_file,
    context::OAuthContext,
    credentials::Credentials,
    discovery::AuthServer,
    failures::{invalid, refused},
    store::Tokens,
    token_client::{OAuthError, TokenClient, parse_reply},
};
use crate::{policy::Failure, settings::oauth::has_jwt_header};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ID_TOKEN: &str = "urn:ietf:params:oauth:token-type:id_token";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

pub(super) async fn request(client: &TokenClient, issuer: &str) -> Result<Tokens, OAuthError> {
    let request = async {
        let own = read_assertion(&client.context).await?;
        // A grant names its scopes itself, and they may be fewer than were asked for.
        let (assertion, scope) = match &client.context.options().idp_issuer {
            Some(idp) => (exchange(client, idp, &own, issuer).await?, None),
            None => (own, client.params.scopes.parameter()),
        };
        let fields = [("grant_type", GRANT), ("assertion", &assertion)];
        client.request_tokens(&client.first_request(&fields, scope.as_deref())).await
    };
    request.await.map_err(|error| match error.is("invalid_grant") {
        true => {
            error.with_remedy("check that `oauth.assertion` is current, and has the right audience")
        }
        false => error,
    })
}

async fn read_assertion(context: &OAuthContext) -> Result<String, Failure> {
    let options = context.options();
    let assertion = match (options.assertion_text(), &options.assertion) {
        (Some(text), _) => text.to_owned(),
        (None, Some(path)) => read_secret_file("assertion", path.expose()).await?,
        (None, None) => return Err(invalid("the JWT bearer flow needs `oauth.assertion`")),
    };
    let assertion = assertion.trim();
    // A wrong path must not send some other secret to the issuer.
    let is_jwt_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte);
    if !has_jwt_header(assertion) || !assertion.bytes().all(is_jwt_byte) {
        return Err(refused("`oauth.assertion` is neither a JWT nor a file that holds only one"));
    }
    context.secrets.learn(assertion);
    Ok(assertion.to_owned())
}

/// Trades the user's ID token at the identity provider for a grant to `issuer` (RFC 8693).
async fn exchange(
    client: &TokenClient,
    idp: &str,
    id_token: &str,
    issuer: &str,
) -> Result<String, OAuthError> {
    const ROLE: &str = "the identity provider";
    let context = &client.context;
    let endpoint = AuthServer::fetch_identity_provider(context, idp).await?.token_endpoint;
    let mut fields = vec![
        ("grant_type", TOKEN_EXCHANGE),
        ("requested_token_type", ID_JAG),
        ("subject_token", id_token),
        ("subject_token_type", ID_TOKEN),
        ("audience", client.params.endpoint.own_name(issuer)),
        // The extension requires it here. `oauth.resource` is about the issuer.
        ("resource", &client.params.resource),
    ];
    let scope = client.params.scopes.parameter();
    fields.extend(scope.as_deref().map(|it| ("scope", it)));
    let form = Credentials::at_idp(context.options(), &endpoint).form(&fields, &context.secrets)?;
    let reply = parse_reply(context, context.request(ROLE, &endpoint.url, Some(&form)).await?)?;
    // Any other token would be one for the provider itself, which the issuer must not see.
    let grant =
        reply.text("access_token").filter(|_| reply.text("issued_token_type") == Some(ID_JAG));
    let grant =
        grant.ok_or_else(|| refused(format!("{ROLE} issued no token of the type {ID_JAG}")))?;
    context.secrets.learn(grant);
    Ok(grant.to_owned())
}
