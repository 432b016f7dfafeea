//! Protected resource metadata (RFC 9728).

use percent_encoding::percent_decode_str;

use super::first_document;
use crate::{
    policy::Failure,
    transports::{
        auth::{
            challenge::BearerChallenge, context::OAuthContext, failures::refused, scopes::Scopes,
        },
        net::Url,
    },
};

const ROLE: &str = "the resource metadata";

pub(super) struct ProtectedResource {
    /// The `resource` parameter, exactly as it was published or configured.
    pub identifier: String,
    pub issuers: Vec<String>,
    pub scopes: Scopes,
    pub requires_dpop: bool,
}

impl ProtectedResource {
    /// `None` if the server publishes none.
    pub async fn fetch(
        context: &OAuthContext,
        bearer: &BearerChallenge,
    ) -> Result<Option<Self>, Failure> {
        let server = &context.url;
        let named = (bearer.resource_metadata.as_deref()).map(|address| {
            server.join(address).map_or(address.to_owned(), |url| url.as_str().to_owned())
        });
        let mut addresses = well_known(server);
        addresses.retain(|address| Some(address) != named.as_ref());
        addresses.splice(0..0, named.clone());
        let Some(document) = first_document(context, ROLE, &addresses, "resource").await? else {
            return match named {
                Some(_) => Err(refused(format!(
                    "{ROLE} that the server's challenge names is missing, or has no `resource`"
                ))),
                None => Ok(None),
            };
        };
        let published = document.text("resource").unwrap_or_default();
        let configured = context.options().resource.as_deref();
        if !covers(published, server) && configured != Some(published) {
            return Err(refused(format!(
                "{ROLE} is for another resource, {}, and not for {}; \
                 if its tokens are meant for this server, set `oauth.resource` to the first",
                context.quote(published),
                context.quote(server),
            )));
        }
        Ok(Some(Self {
            identifier: configured.unwrap_or(published).to_owned(),
            issuers: document.list("authorization_servers"),
            scopes: Scopes::parse(&document.list("scopes_supported").join(" ")),
            requires_dpop: document.flag("dpop_bound_access_tokens_required"),
        }))
    }

    /// The server's canonical URL. Its query stays out, since it may hold a key.
    pub fn unpublished(context: &OAuthContext) -> Self {
        let server = context.url.v1_spelling();
        let path = server.target.split('?').next().filter(|path| *path != "/").unwrap_or_default();
        let identifier = context
            .options()
            .resource
            .clone()
            .unwrap_or_else(|| format!("{}{path}", server.origin));
        Self { identifier, issuers: Vec::new(), scopes: Scopes::default(), requires_dpop: false }
    }
}

fn well_known(server: &Url) -> Vec<String> {
    let root = format!("{}/.well-known/oauth-protected-resource", server.origin());
    let path = server.path().trim_end_matches('/');
    let as_written = if path.is_empty() { path } else { server.path() };
    let mut addresses = vec![format!("{root}{as_written}"), format!("{root}{path}"), root];
    addresses.dedup();
    addresses
}

/// Whether `resource` is the server's URL, or a prefix of it in whole segments.
fn covers(resource: &str, server: &Url) -> bool {
    let Ok(resource) = Url::parse(resource) else { return false };
    let segments = |url: &Url| decoded_parts(url.path().trim_end_matches('/'), '/');
    let pairs = |url: &Url| url.query().map(|query| decoded_parts(query, '&')).unwrap_or_default();
    let own_pairs = pairs(server);
    resource.same_origin(server)
        && segments(server).starts_with(&segments(&resource))
        && pairs(&resource).iter().all(|pair| own_pairs.contains(pair))
}

/// Decoded, because one side may write `|` and the other `%7C`.
fn decoded_parts(text: &str, separator: char) -> Vec<Vec<u8>> {
    text.split_terminator(separator).map(|part| percent_decode_str(part).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_the_urls_below_it_on_its_origin() {
        let server = Url::parse("https://a.test/team/mcp?tenant=1&key=k").unwrap();
        for resource in ["", "/", ":443/team", "/team/", "/team/mcp/", "/team/mcp?tenant=1"] {
            assert!(covers(&format!("https://A.test{resource}"), &server), "{resource}");
        }
        for resource in [
            "/te",
            "/team%2Fmcp",
            "/other",
            "/team/mcp/x",
            ":444/",
            ".evil.test/",
            "/team/mcp?tenant=2",
        ] {
            assert!(!covers(&format!("https://a.test{resource}"), &server), "{resource}");
        }
        assert!(!covers("http://a.test/", &server));
    }

    #[test]
    fn the_servers_path_is_tried_before_the_root() {
        let root = "https://a.test/.well-known/oauth-protected-resource";
        let tried = |url| well_known(&Url::parse(url).unwrap());
        assert_eq!(tried("https://a.test/mcp?key=k"), [&format!("{root}/mcp"), root]);
        assert_eq!(tried("https://a.test/"), [root]);
    }
}
