//! Authorization server metadata (RFC 8414 and OpenID Connect Discovery).

use super::first_document;
use crate::{
    policy::Failure,
    settings::oauth::{Flow, OAuth},
    transports::{
        auth::{
            context::OAuthContext, failures::refused, fetch::JsonObject, issuer, scopes::Scopes,
            store::TokenEndpoint,
        },
        net::Url,
    },
};

pub(crate) const DEVICE_CODE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const ROLE: &str = "the authorization server's metadata";

/// An authorization server, and the resource that we want its tokens for.
#[derive(Default)]
pub(crate) struct AuthServer {
    /// Where its metadata came from, which is what logins are stored under. A document cannot
    /// choose that by claiming another's name.
    pub issuer: String,
    pub resource: String,
    pub resource_scopes: Scopes,
    /// The resource takes no bearer tokens.
    pub requires_dpop: bool,
    pub dpop_algorithms: Vec<String>,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub device_endpoint: Option<String>,
    pub token_endpoint: TokenEndpoint,
    pub supports_s256: bool,
    pub promises_iss: bool,
    pub takes_metadata_documents: bool,
    pub offers_offline_access: bool,
    /// The server publishes nothing, and the endpoints are the defaults of 2025-03-26.
    pub is_guessed: bool,
    pub grants: Vec<String>,
}

impl AuthServer {
    pub(super) async fn fetch(context: &OAuthContext, issuer: &str) -> Result<Self, Failure> {
        Self::read(context, &metadata(context, "the issuer", issuer).await?, issuer)
    }

    /// `oauth.published_issuer` is not about this one.
    pub async fn fetch_identity_provider(
        context: &OAuthContext,
        idp: &str,
    ) -> Result<Self, Failure> {
        let document = metadata(context, "the identity provider", idp).await?;
        match document.text("issuer").filter(|published| !issuer::is_same(published, idp)) {
            None => Self::read(context, &document, idp),
            Some(other) => Err(refused(format!(
                "`oauth.idp_issuer` is {idp}, but its metadata is for {}",
                context.quote(other)
            ))),
        }
    }

    /// For a server without resource metadata, whose origin is its issuer.
    pub(super) async fn at_origin(context: &OAuthContext) -> Result<Self, Failure> {
        let origin = context.url.v1_spelling().origin.as_str();
        let addresses = well_known(&context.check_url("the issuer", origin)?);
        if let Some(document) = first_document(context, ROLE, &addresses, "issuer").await? {
            return Self::read(context, &document, origin);
        }
        Ok(Self {
            issuer: context.options().issuer.as_deref().unwrap_or(origin).to_owned(),
            authorization_endpoint: Some(format!("{origin}/authorize")),
            registration_endpoint: Some(format!("{origin}/register")),
            token_endpoint: TokenEndpoint { url: format!("{origin}/token"), ..Default::default() },
            supports_s256: true,
            is_guessed: true,
            ..Self::default()
        })
    }

    fn read(context: &OAuthContext, document: &JsonObject, asked: &str) -> Result<Self, Failure> {
        let published = document.text("issuer").unwrap_or_default();
        let is_own = issuer::is_same(published, asked);
        let allowed = context.options().published_issuer.as_deref();
        if !is_own && !allowed.is_some_and(|allowed| issuer::is_same(allowed, published)) {
            let (published, asked) = (context.quote(published), context.quote(asked));
            return Err(refused(format!(
                "{ROLE} is for another issuer, {published}, and not for {asked}; \
                 if both are the same provider's, set `oauth.published_issuer` to the first"
            )));
        }
        let endpoint = |name: &str| {
            let checked = |url: &str| {
                context.check_url(&format!("the `{name}`"), url).map(|_| url.to_owned())
            };
            document.text(name).map(checked).transpose()
        };
        let lists = |name, item| document.list(name).iter().any(|listed| listed == item);
        Ok(Self {
            issuer: if is_own { published } else { asked }.to_owned(),
            authorization_endpoint: endpoint("authorization_endpoint")?,
            registration_endpoint: endpoint("registration_endpoint")?,
            device_endpoint: endpoint("device_authorization_endpoint")?,
            token_endpoint: TokenEndpoint {
                url: endpoint("token_endpoint")?
                    .ok_or_else(|| refused(format!("{ROLE} has no `token_endpoint`")))?,
                auth_methods: document.list("token_endpoint_auth_methods_supported"),
                signing_algorithms: document
                    .list("token_endpoint_auth_signing_alg_values_supported"),
                revocation_url: endpoint("revocation_endpoint").ok().flatten(),
                published_issuer: (!is_own).then(|| published.to_owned()),
            },
            supports_s256: lists("code_challenge_methods_supported", "S256"),
            promises_iss: document.flag("authorization_response_iss_parameter_supported"),
            takes_metadata_documents: document.flag("client_id_metadata_document_supported"),
            offers_offline_access: lists("scopes_supported", "offline_access"),
            dpop_algorithms: document.list("dpop_signing_alg_values_supported"),
            grants: document.list("grant_types_supported"),
            ..Self::default()
        })
    }

    pub fn own_name(&self) -> &str {
        self.token_endpoint.own_name(&self.issuer)
    }

    /// False only if it lists its grants, and this one is not among them.
    pub fn may_grant(&self, grant: &str) -> bool {
        self.grants.is_empty() || self.grants.iter().any(|listed| listed == grant)
    }

    /// The configured flow; or else the browser, unless only another can work.
    pub fn flow(&self, options: &OAuth) -> Flow {
        if let Some(flow) = options.chosen_flow() {
            flow
        } else if self.authorization_endpoint.is_some() && self.may_grant("authorization_code") {
            Flow::Browser
        } else if options.has_secret_or_key() && self.may_grant("client_credentials") {
            Flow::ClientCredentials
        } else if self.device_endpoint.is_some() && self.may_grant(DEVICE_CODE_GRANT) {
            Flow::DeviceCode
        } else {
            Flow::Browser
        }
    }
}

async fn metadata(context: &OAuthContext, role: &str, issuer: &str) -> Result<JsonObject, Failure> {
    let url = context.check_url(role, issuer)?;
    let document = first_document(context, ROLE, &well_known(&url), "issuer").await?;
    document
        .ok_or_else(|| refused(format!("{role} {} publishes no metadata", context.quote(issuer))))
}

/// In the order that the specification gives.
fn well_known(issuer: &Url) -> Vec<String> {
    let (origin, path) = (issuer.origin(), issuer.path().trim_end_matches('/'));
    let mut addresses = vec![
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}{path}/.well-known/openid-configuration"),
    ];
    addresses.dedup();
    addresses
}
