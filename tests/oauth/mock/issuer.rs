//! A strict authorization server. Refresh tokens rotate, and reusing one revokes everything.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    dpop::{Verifier, s256},
    http::{Request, Response},
};

pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
pub const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

const METADATA: &str = "/.well-known/oauth-authorization-server";

pub struct Issuer {
    pub url: String,
    pub metadata: Value,
    pub lifetime: Duration,
    /// If not, a refresh's reply has no `refresh_token`, and the old one stays good.
    pub rotates: bool,
    pub device_approved: bool,
    pub retired_scope: Option<&'static str>,
    /// Refuses a client before it looks at the grant, if this is false of a token request.
    pub knows_client: fn(&Request) -> bool,
    /// From a token to its expiry and its scope.
    pub access: HashMap<String, (Instant, String)>,
    /// From a token to its scope.
    pub refresh: HashMap<String, String>,
    pub reuses: usize,
    /// The one JWT that it takes as a grant, or in a token exchange.
    pub assertion: String,
    /// If set, every token request needs a proof.
    pub dpop: Option<Verifier>,
    /// From a token to the thumbprint of its DPoP key.
    pub bound: HashMap<String, String>,
    spent: HashSet<String>,
    codes: HashMap<String, Request>,
    clients: HashMap<String, Value>,
    serial: usize,
}

impl Issuer {
    pub fn new(url: String) -> Self {
        let metadata = json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "registration_endpoint": format!("{url}/register"),
            "device_authorization_endpoint": format!("{url}/device"),
            "revocation_endpoint": format!("{url}/revoke"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        Self {
            url,
            metadata,
            lifetime: Duration::from_secs(3600),
            rotates: true,
            device_approved: false,
            retired_scope: None,
            knows_client: |_| true,
            access: HashMap::new(),
            refresh: HashMap::new(),
            reuses: 0,
            assertion: String::new(),
            dpop: None,
            bound: HashMap::new(),
            spent: HashSet::new(),
            codes: HashMap::new(),
            clients: HashMap::new(),
            serial: 0,
        }
    }

    pub fn answer(&mut self, request: &Request) -> Response {
        match request.path.as_str() {
            path if path.starts_with(METADATA) && !self.metadata.is_null() => {
                Response::json(200, self.metadata.clone())
            }
            "/register" => {
                let id = self.unique_id("client");
                self.clients.insert(id.clone(), request.json.clone());
                Response::json(201, json!({ "client_id": id }))
            }
            "/authorize" => self.authorize(request),
            "/device" => Response::json(
                200,
                json!({
                    "device_code": "secret-device", "user_code": "WDJB-MJHT", "interval": 0.1,
                    "verification_uri": format!("{}/activate", self.url), "expires_in": 60,
                }),
            ),
            "/token" | "/moved-token" => self.token(request),
            "/revoke" => {
                self.refresh.remove(request.field("token"));
                Response::empty(200)
            }
            _ => Response::empty(404),
        }
    }

    fn authorize(&mut self, request: &Request) -> Response {
        let redirect_uri = request.field("redirect_uri");
        let registered = self.clients.get(request.field("client_id"));
        if registered.is_some_and(|client| client["redirect_uris"][0] != redirect_uri) {
            return Response::error("invalid_request");
        }
        let allowed = registered.and_then(|client| client["scope"].as_str());
        let is_refused = |scope| {
            self.retired_scope == Some(scope)
                || allowed.is_some_and(|allowed| !allowed.split(' ').any(|it| it == scope))
        };
        let (key, value) = if request.field("scope").split_whitespace().any(is_refused) {
            ("error", "invalid_scope".to_owned())
        } else {
            ("code", self.unique_id("secret-code"))
        };
        self.codes.insert(value.clone(), request.clone());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([(key, &*value), ("state", request.field("state")), ("iss", &self.url)])
            .finish();
        Response::empty(302).with("location", &format!("{redirect_uri}?{query}"))
    }

    fn token(&mut self, request: &Request) -> Response {
        let Some(verifier) = &mut self.dpop else { return self.grant(request) };
        let key = match verifier.check(request, None) {
            Ok(key) => key,
            Err(code) => {
                return Response::error(code).with("dpop-nonce", verifier.nonce.unwrap_or("-"));
            }
        };
        let of_code = self.codes.get(request.field("code")).map(|asked| asked.field("dpop_jkt"));
        let of_token = self.bound.get(request.field("refresh_token")).map(String::as_str);
        if of_code.or(of_token).is_some_and(|expected| expected != key) {
            return Response::error("invalid_grant");
        }
        let mut response = self.grant(request);
        for token in self.access.keys().chain(self.refresh.keys()) {
            self.bound.entry(token.clone()).or_insert(key.clone());
        }
        response.set("token_type", "DPoP");
        response
    }

    fn grant(&mut self, request: &Request) -> Response {
        match request.field("grant_type") {
            _ if !(self.knows_client)(request) => {
                Response { status: 401, ..Response::error("unauthorized_client") }
            }
            "authorization_code" => self.redeem(request),
            "refresh_token" => self.refresh_grant(request.field("refresh_token")),
            "client_credentials" => self.issue(request.field("scope"), false),
            DEVICE_GRANT if self.device_approved => self.issue("", true),
            DEVICE_GRANT => Response::error("authorization_pending"),
            JWT_GRANT if request.field("assertion") == self.assertion => {
                self.issue(request.field("scope"), false)
            }
            TOKEN_EXCHANGE if request.field("subject_token") == self.assertion => Response::json(
                200,
                json!({ "access_token": "secret-grant", "issued_token_type": ID_JAG }),
            ),
            JWT_GRANT | TOKEN_EXCHANGE => Response::error("invalid_grant"),
            _ => Response::error("unsupported_grant_type"),
        }
    }

    fn redeem(&mut self, request: &Request) -> Response {
        let asked = self.codes.remove(request.field("code")).filter(|asked| {
            asked.field("code_challenge") == s256(request.field("code_verifier"))
                && ["redirect_uri", "resource"]
                    .iter()
                    .all(|name| asked.field(name) == request.field(name))
        });
        asked.map_or(Response::error("invalid_grant"), |asked| {
            self.issue(asked.field("scope"), true)
        })
    }

    fn refresh_grant(&mut self, token: &str) -> Response {
        if self.spent.contains(token) {
            self.reuses += 1;
            self.access.clear();
            self.refresh.clear();
        }
        let Some(scope) = self.refresh.get(token).cloned() else {
            return Response::error("invalid_grant");
        };
        if self.rotates {
            self.refresh.remove(token);
            self.spent.insert(token.to_owned());
        }
        self.issue(&scope, self.rotates)
    }

    fn issue(&mut self, scope: &str, refreshable: bool) -> Response {
        let access = self.unique_id("secret-access");
        self.access.insert(access.clone(), (Instant::now() + self.lifetime, scope.to_owned()));
        let mut reply = json!({ "access_token": access, "token_type": "Bearer", "expires_in": self.lifetime.as_secs_f64() });
        if refreshable {
            let refresh = self.unique_id("secret-refresh");
            self.refresh.insert(refresh.clone(), scope.to_owned());
            reply["refresh_token"] = refresh.into();
        }
        Response::json(200, reply)
    }

    fn unique_id(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}-{}-{:06}", self.url.rsplit(':').next().unwrap(), self.serial)
    }
}
