//! A case's MCP server and issuer. They stand behind `Host::http_service`, so nothing is dialled.

use std::{
    collections::HashMap,
    future::ready,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{Method, Request, Response};
use mcp_tether::{
    Host, HttpBody, Server,
    auth::{Answer, Flow},
};
use serde_json::{Value, json};

use crate::cases::Case;

const ISSUER: &str = "https://auth.example";
/// So that a stored token does not expire under the tests.
const CENTURY_IN_SECONDS: u64 = 100 * 365 * 24 * 3600;

pub type Form = HashMap<String, String>;

#[derive(Clone)]
pub struct Mock {
    case: Case,
    state: Arc<Mutex<State>>,
}

pub struct State {
    /// The one token that the server accepts, and that the issuer hands out.
    pub access_token: String,
    pub requests: usize,
    pub registrations: usize,
    pub token_requests: Vec<Form>,
}

impl Mock {
    pub fn new(case: &Case) -> Self {
        let access_token = format!("access-{}", case.name);
        let state = State { access_token, requests: 0, registrations: 0, token_requests: vec![] };
        Self { case: case.clone(), state: Arc::new(Mutex::new(state)) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn host(&self, state_dir: &Path) -> Host {
        let mock = self.clone();
        Host::default().state_dir(state_dir).http_service(move |request| {
            let (status, body) = mock.answer(&request);
            let head =
                Response::builder().status(status).header("content-type", "application/json");
            ready(Ok(head.body(HttpBody::whole(body.to_string())).unwrap()))
        })
    }

    pub fn server(&self, state_dir: &Path) -> Server {
        self.case.server.clone().host(self.host(state_dir))
    }

    fn answer(&self, request: &Request<Vec<u8>>) -> (u16, Value) {
        let Case { name, resource, has_login, .. } = self.case;
        let mut state = self.state();
        state.requests += 1;
        // A DPoP token holds the key that it is bound to, so a proof by any other key is refused.
        let (scheme, token) = match proof_key(request) {
            Some(key) => ("DPoP", format!("{}-{key}", state.access_token)),
            None => ("Bearer", state.access_token.clone()),
        };
        let bearer = format!("{scheme} {token}");
        let is_authorized = request.headers().get("authorization").is_some_and(|it| *it == bearer);
        let reply = match request.uri().path() {
            "/.well-known/oauth-protected-resource" if resource.is_some() => {
                json!({ "resource": resource, "authorization_servers": [ISSUER] })
            }
            "/.well-known/oauth-authorization-server" if resource.is_some() => json!({
                "issuer": ISSUER,
                "authorization_endpoint": format!("{ISSUER}/authorize"),
                "token_endpoint": format!("{ISSUER}/token"),
                "registration_endpoint": format!("{ISSUER}/register"),
                "revocation_endpoint": format!("{ISSUER}/revoke"),
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
                "code_challenge_methods_supported": ["S256"],
            }),
            path if path.starts_with("/.well-known/") => return (404, Value::Null),
            "/register" => {
                state.registrations += 1;
                json!({
                    "client_id": format!("client-{name}"),
                    "client_secret": format!("secret-{name}"),
                    "token_endpoint_auth_method": "client_secret_post",
                })
            }
            "/token" => {
                state.token_requests.push(form(request.body()));
                json!({
                    "access_token": token,
                    "token_type": scheme,
                    "refresh_token": format!("refresh-{name}"),
                    "expires_in": CENTURY_IN_SECONDS,
                    "scope": "read write",
                })
            }
            _ if has_login && !is_authorized => return (401, Value::Null),
            _ if request.method() != Method::POST => return (405, Value::Null),
            _ => return answer_mcp(name, &serde_json::from_slice(request.body()).unwrap()),
        };
        (200, reply)
    }
}

fn proof_key(request: &Request<Vec<u8>>) -> Option<String> {
    let header = request.headers().get("dpop")?.to_str().unwrap().split('.').next()?;
    let header: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(header).unwrap()).unwrap();
    header["jwk"]["x"].as_str().map(String::from)
}

fn answer_mcp(name: &str, message: &Value) -> (u16, Value) {
    let result = match message["method"].as_str().unwrap() {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": name, "version": "1" },
            "instructions": "Read before you write.",
        }),
        "tools/list" => json!({ "tools": [tool(name)] }),
        _ if message["id"].is_null() => return (202, Value::Null),
        _ => json!({}),
    };
    (200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

pub fn tool(name: &str) -> Value {
    json!({
        "name": name,
        "description": "Finds a note.",
        "inputSchema": { "type": "object", "properties": { "text": { "type": "string" } } },
        "annotations": { "readOnlyHint": true },
    })
}

fn form(bytes: &[u8]) -> Form {
    url::form_urlencoded::parse(bytes).into_owned().collect()
}

pub async fn log_in(server: &Server) {
    let login = server.begin_login_by(Flow::Paste).await.unwrap();
    let query = login.prompt().unwrap().url().split_once('?').unwrap().1;
    let address = format!("code=approved&state={}", form(query.as_bytes())["state"]);
    login.finish_with(async { Ok(Answer::Pasted(address)) }).await.unwrap();
}
