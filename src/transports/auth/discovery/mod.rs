//! From a server's URL to its authorization server: RFC 9728, RFC 8414 and OpenID Discovery.
//!
//! `resource` reads the server's own metadata, which names its authorization servers. `auth_server`
//! then reads the endpoints of one of them.

mod auth_server;
mod resource;

pub(super) use auth_server::{AuthServer, DEVICE_CODE_GRANT};
use resource::ProtectedResource;

use super::{
    challenge::BearerChallenge, context::OAuthContext, failures::refused, fetch::JsonObject, issuer,
};
use crate::policy::Failure;

/// Each issuer costs up to three requests.
const MAX_ISSUERS_TRIED: usize = 4;

pub(super) async fn discover(
    context: &OAuthContext,
    bearer: &BearerChallenge,
) -> Result<AuthServer, Failure> {
    // The metadata might be on https, but a token must not go to a server on plain http.
    context.check_url("the server", context.url.as_str())?;
    let (found, resource) = match ProtectedResource::fetch(context, bearer).await? {
        Some(resource) => (first_usable(context, &resource.issuers).await?, resource),
        None => {
            (without_resource_metadata(context).await?, ProtectedResource::unpublished(context))
        }
    };
    let ProtectedResource { identifier, scopes, requires_dpop, .. } = resource;
    Ok(AuthServer { resource: identifier, resource_scopes: scopes, requires_dpop, ..found })
}

async fn first_usable(context: &OAuthContext, listed: &[String]) -> Result<AuthServer, Failure> {
    let known = context.store.index().await?.issuers;
    let is_listed = |it: &&String| listed.iter().any(|listed| issuer::is_same(listed, it));
    // An issuer that is configured or in use is kept for as long as it is listed, even while it is down.
    let kept = context.options().issuer.as_ref().or(known.iter().rfind(is_listed));
    if let Some(configured) = kept.filter(|issuer| !is_listed(issuer)) {
        return Err(refused(format!(
            "`oauth.issuer` is {configured}, but the server names [{}] as its issuers",
            context.quote(listed.join(", "))
        )));
    }
    let mut first_failure = None;
    for issuer in kept.map_or(listed, std::slice::from_ref).iter().take(MAX_ISSUERS_TRIED) {
        match AuthServer::fetch(context, issuer).await {
            Ok(auth_server) => return Ok(auth_server),
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }
    Err(first_failure
        .unwrap_or_else(|| refused("the resource metadata lists no `authorization_servers`")))
}

/// Revision 2025-03-26: the server's origin is its own authorization server.
async fn without_resource_metadata(context: &OAuthContext) -> Result<AuthServer, Failure> {
    match &context.options().issuer {
        Some(issuer) if !issuer::is_same(issuer, &context.url.v1_spelling().origin) => {
            AuthServer::fetch(context, issuer).await
        }
        _ => AuthServer::at_origin(context).await,
    }
}

/// The first of `addresses` that holds a document with the given `field`.
///
/// An outage is an error. Taken as "no document", it would start a fallback or blame the server.
async fn first_document(
    context: &OAuthContext,
    role: &str,
    addresses: &[String],
    field: &str,
) -> Result<Option<JsonObject>, Failure> {
    let mut outage = None;
    for address in addresses {
        let reply = context.request(role, address, None).await?;
        if reply.is_outage() && reply.status != http::StatusCode::NOT_IMPLEMENTED {
            outage = outage.or(Some(reply.failure()));
        }
        let is_wanted =
            |document: &JsonObject| reply.status.is_success() && document.text(field).is_some();
        if let Some(document) = reply.document.filter(is_wanted) {
            return Ok(Some(document));
        }
    }
    outage.map_or(Ok(None), Err)
}
