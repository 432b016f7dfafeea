//! How a client proves who it is to an authorization server (RFC 6749 §2.3).

use http::{
    HeaderMap, HeaderValue,
    header::{AUTHORIZATION, CONTENT_TYPE},
};

use super::{
    assertion::SigningKey,
    context::OAuthContext,
    fetch::Post,
    store::{ClientRegistration, StoredLogin, TokenEndpoint},
};
use crate::{
    policy::Failure,
    settings::oauth::{
        OAuth,
        auth_method::{BASIC, JWT, NONE, POST},
    },
    transports::net,
    util::redaction::Secrets,
};

const JWT_BEARER: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

pub(super) struct Credentials {
    pub id: String,
    method: AuthMethod,
    /// The settings or the registration name the method. Otherwise it is our choice.
    is_method_known: bool,
}

enum AuthMethod {
    /// No client at all: the grant says who asks (RFC 7523 §3.1).
    Anonymous,
    None,
    Basic(String),
    Post(String),
    Jwt {
        key: SigningKey,
        audience: String,
    },
}

impl Credentials {
    /// The credentials of the configured client, or else of the stored registration.
    pub async fn of(
        context: &OAuthContext,
        record: &StoredLogin,
        endpoint: &TokenEndpoint,
    ) -> Result<Option<Self>, Failure> {
        let options = context.options();
        let configured = options.client_id.clone().map(|id| ClientRegistration {
            id,
            secret: options.client_secret.as_ref().map(|secret| secret.expose().to_owned()),
            ..ClientRegistration::default()
        });
        let Some(client) = configured.or_else(|| record.client.clone()) else { return Ok(None) };
        let owns_key = [&options.client_id, &options.client_metadata_url]
            .iter()
            .any(|id| id.as_ref() == Some(&client.id));
        let known =
            options.token_auth_method.as_deref().filter(|method| owns_key || *method != JWT);
        let known = known.or(client.auth_method.as_deref());
        let method = match &options.private_key {
            Some(key) if owns_key && known.is_none_or(|method| method == JWT) => AuthMethod::Jwt {
                key: SigningKey::load(key.expose(), options, &endpoint.signing_algorithms).await?,
                audience: match options.token_endpoint_audience {
                    true => endpoint.url.clone(),
                    false => endpoint.own_name(&record.issuer).to_owned(),
                },
            },
            _ => AuthMethod::by_secret(client.secret.clone(), known, &endpoint.auth_methods),
        };
        if let Some(secret) = &client.secret {
            context.secrets.learn(secret);
        }
        Ok(Some(Self { is_method_known: known.is_some(), id: client.id, method }))
    }

    pub fn anonymous() -> Self {
        Self { id: String::new(), method: AuthMethod::Anonymous, is_method_known: true }
    }

    /// The host's client at its identity provider.
    pub fn at_idp(options: &OAuth, endpoint: &TokenEndpoint) -> Self {
        let Some(id) = options.idp_client_id.clone() else { return Self::anonymous() };
        let secret = options.idp_client_secret.as_ref().map(|secret| secret.expose().to_owned());
        let method = AuthMethod::by_secret(secret, None, &endpoint.auth_methods);
        Self { id, method, is_method_known: false }
    }

    /// Whether a refusal of this client may be one of the way in which its secret was sent.
    pub fn may_need_another_method(&self) -> bool {
        !self.is_method_known && matches!(self.method, AuthMethod::Basic(_) | AuthMethod::Post(_))
    }

    /// Whether a refusal may be for want of `client_id` in the form. The Python SDK needs it beside
    /// HTTP Basic, and Okta refuses it there, so it cannot always be sent.
    pub fn may_need_id_in_form(&self) -> bool {
        self.is_method_known && matches!(self.method, AuthMethod::Basic(_))
    }

    /// A form of `fields` that authenticates the client.
    pub fn form(&self, fields: &[(&str, &str)], secrets: &Secrets) -> Result<Post, Failure> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, FORM)]);
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields);
        let id = ("client_id", self.id.as_str());
        match &self.method {
            AuthMethod::Anonymous => {}
            AuthMethod::None => _ = form.extend_pairs([id]),
            AuthMethod::Post(secret) => _ = form.extend_pairs([id, ("client_secret", secret)]),
            AuthMethod::Jwt { key, audience } => {
                let jwt = key.assertion(&self.id, audience)?;
                secrets.learn(&jwt);
                form.extend_pairs([
                    id,
                    ("client_assertion_type", JWT_BEARER),
                    ("client_assertion", &jwt),
                ]);
            }
            AuthMethod::Basic(secret) => {
                let encode =
                    |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
                let basic =
                    net::Credentials { user: encode(&self.id), password: encode(secret) }.basic();
                secrets.learn(basic.to_str().unwrap_or_default());
                headers.insert(AUTHORIZATION, basic);
            }
        }
        Ok((headers, form.finish()))
    }
}

impl AuthMethod {
    fn by_secret(secret: Option<String>, known: Option<&str>, supported: &[String]) -> Self {
        let Some(secret) = secret else { return Self::None };
        match known.or_else(|| first_supported([BASIC, POST, NONE], supported)) {
            Some(NONE) => Self::None,
            Some(POST) => Self::Post(secret),
            _ => Self::Basic(secret),
        }
    }
}

/// The method to register with. A program on a person's machine cannot keep a secret anyway, and
/// some issuers that list HTTP Basic find the client by the form alone.
pub(super) fn preferred_method<'a>(options: &'a OAuth, supported: &[String]) -> &'a str {
    let configured = options.token_auth_method.as_deref().filter(|method| *method != JWT);
    configured.or(first_supported([NONE, POST, BASIC], supported)).unwrap_or(NONE)
}

fn first_supported(methods: [&'static str; 3], supported: &[String]) -> Option<&'static str> {
    methods.into_iter().find(|method| supported.iter().any(|offered| offered == method))
}

#[cfg(test)]
mod tests {
    use base64::{Engine as _, engine::general_purpose::STANDARD};

    use super::*;

    #[test]
    fn basic_credentials_are_form_encoded_first() {
        let method = AuthMethod::Basic("c d+é".into());
        let credentials = Credentials { id: "a:b".into(), method, is_method_known: true };
        let expected = format!("Basic {}", STANDARD.encode("a%3Ab:c+d%2B%C3%A9"));
        assert_eq!(credentials.form(&[], &Secrets::default()).unwrap().0[AUTHORIZATION], expected);
    }
}
