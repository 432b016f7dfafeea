//! The three ways to a client id: configured, a metadata document, or dynamic (RFC 7591).

use http::{HeaderMap, header::CONTENT_TYPE};
use serde_json::{Value, json};

use super::{
    context::OAuthContext,
    credentials::preferred_method,
    discovery::{AuthServer, DEVICE_CODE_GRANT},
    failures::refused,
    fetch::JSON,
    issuer,
    scopes::Scopes,
    store::{ClientRegistration, StoredLogin, Timestamp},
    token_client::parse_reply,
};
use crate::{
    policy::Failure,
    settings::oauth::{Flow, auth_method},
};

const DEFAULT_CLIENT_NAME: &str = "mcp-tether";

/// Refuses to show configured credentials to another issuer than the one that knows them.
pub(super) async fn check_binding(
    context: &OAuthContext,
    issuer: &str,
    flow: Flow,
) -> Result<(), Failure> {
    let options = context.options();
    let key = match (&options.issuer, &options.client_id, &options.assertion) {
        (None, Some(_), _) => "client_id",
        (None, None, Some(_)) => "assertion",
        _ => return Ok(()),
    };
    match context.store.index().await?.client_bound_to {
        Some(bound) if !issuer::is_same(&bound, issuer) => Err(refused(format!(
            "the server now names the issuer {}, but `oauth.{key}` belongs to {}; \
             if it is known there too, set `oauth.issuer`",
            context.quote(issuer),
            context.quote(&bound),
        ))),
        // A program on this machine could read the settings anyway.
        None if options.sends_a_reusable_credential(flow) && !context.url.is_loopback() => {
            Err(refused(format!(
                "`oauth.issuer` must say who may see the credential, which it could log in with \
                 elsewhere; if that is {}, which the server names, set it to that",
                context.quote(issuer),
            )))
        }
        _ => Ok(()),
    }
}

/// The client to log in with, or `None` for the configured one. `redirect_uri` is `None` in the
/// device flow.
pub(super) async fn client(
    context: &OAuthContext,
    auth_server: &AuthServer,
    record: &StoredLogin,
    redirect_uri: Option<&str>,
    scopes: &Scopes,
) -> Result<Option<ClientRegistration>, Failure> {
    let options = context.options();
    if options.client_id.is_some() {
        return Ok(None);
    }
    if let Some(client) = metadata_document(context, auth_server) {
        return Ok(Some(client));
    }
    let fits = |client: &&ClientRegistration| {
        client.redirect_uri.as_deref() == redirect_uri
            && (client.scopes.is_empty() || client.scopes.covers(scopes))
            && (options.token_auth_method.is_none()
                || client.auth_method == options.token_auth_method)
            && !client.secret_expires_at.is_some_and(Timestamp::has_passed)
    };
    if let Some(client) = record.client.as_ref().filter(fits) {
        return Ok(Some(client.clone()));
    }
    let client = register(context, auth_server, redirect_uri, scopes).await?;
    remember(context, &auth_server.issuer, &client).await?;
    Ok(Some(client))
}

/// The client that a metadata document describes, if no other is configured and the issuer takes it.
pub(super) fn metadata_document(
    context: &OAuthContext,
    auth_server: &AuthServer,
) -> Option<ClientRegistration> {
    let options = context.options();
    let is_used = auth_server.takes_metadata_documents && options.client_id.is_none();
    let id = options.client_metadata_url.clone().filter(|_| is_used)?;
    Some(ClientRegistration { id, ..ClientRegistration::default() })
}

/// Stores the client now, so that an abandoned login need not register again. Existing tokens keep
/// the client that they were issued to.
async fn remember(
    context: &OAuthContext,
    issuer: &str,
    client: &ClientRegistration,
) -> Result<(), Failure> {
    let locked = context.store.lock().await;
    let record = locked.record(issuer).await?;
    if record.tokens.is_none() {
        locked.save_or_warn(StoredLogin { client: Some(client.clone()), ..record }).await;
    }
    Ok(())
}

async fn register(
    context: &OAuthContext,
    auth_server: &AuthServer,
    redirect_uri: Option<&str>,
    scopes: &Scopes,
) -> Result<ClientRegistration, Failure> {
    const REMEDY: &str = "register a client there and set `oauth.client_id`";
    let Some(endpoint) = &auth_server.registration_endpoint else {
        let issuer = context.quote(&auth_server.issuer);
        return Err(refused(format!("{issuer} does not register clients on request; {REMEDY}")));
    };
    // Some issuers hold a client to the scopes that it registered, and a step-up needs more.
    let registered_scopes = match context.options().scope {
        Some(_) => scopes.clone(),
        None => scopes.clone().union(&auth_server.resource_scopes),
    };
    let method = preferred_method(context.options(), &auth_server.token_endpoint.auth_methods);
    let request = metadata(context, auth_server, redirect_uri, &registered_scopes, method);
    let post = (HeaderMap::from_iter([(CONTENT_TYPE, JSON)]), request.to_string());
    let reply = context.request("the registration endpoint", endpoint, Some(&post)).await?;
    if reply.is_outage() {
        return Err(reply.failure());
    }
    let reply = parse_reply(context, reply)
        .map_err(|error| refused(format!("{}; {REMEDY}", error.failure)))?;
    let id = reply.text("client_id").ok_or_else(|| {
        refused(format!("the registration endpoint sent no `client_id`; {REMEDY}"))
    })?;
    // An issuer that names no method has taken ours, unless it issued a secret that we did not want.
    let asked = Some(method).filter(|method| *method != auth_method::NONE);
    Ok(ClientRegistration {
        id: id.to_owned(),
        secret: reply.text("client_secret").map(str::to_owned),
        secret_expires_at: reply
            .expiry("client_secret_expires_at")
            .map(|at| Timestamp::default().after(at)),
        auth_method: reply.text("token_endpoint_auth_method").or(asked).map(str::to_owned),
        redirect_uri: redirect_uri.map(str::to_owned),
        scopes: registered_scopes,
    })
}

fn metadata(
    context: &OAuthContext,
    auth_server: &AuthServer,
    redirect_uri: Option<&str>,
    scopes: &Scopes,
    method: &str,
) -> Value {
    let grant = if redirect_uri.is_some() { "authorization_code" } else { DEVICE_CODE_GRANT };
    let refresh = auth_server.may_grant("refresh_token").then_some("refresh_token");
    let is_web = redirect_uri.is_some_and(|uri| {
        crate::transports::net::Url::parse(uri).is_ok_and(|url| !url.is_loopback())
    });
    let name = context.options().client_name.as_ref().or(context.hooks.host_name.as_ref());
    let mut metadata = json!({
        "client_name": name.map_or(DEFAULT_CLIENT_NAME, String::as_str),
        "application_type": if is_web { "web" } else { "native" },
        "redirect_uris": redirect_uri.as_slice(),
        "grant_types": std::iter::once(grant).chain(refresh).collect::<Vec<_>>(),
        "response_types": redirect_uri.map(|_| "code").as_slice(),
        "token_endpoint_auth_method": method,
    });
    if let Some(scope) = scopes.parameter() {
        metadata["scope"] = scope.into();
    }
    metadata
}
