//! What a server that is not on this machine may make us do. The host's HTTP service plays every
//! site, so no socket is opened.

use std::sync::{Arc, Mutex};

use mcp_tether::{
    Host, HttpBody, Server,
    auth::{Flow, OAuth},
};
use serde_json::json;

use crate::support::assert_fails;

const PUBLIC: &str = "https://mcp.example";
const ISSUER: &str = "https://auth.example";
const JWT: &str = "eyJhbGciOiJub25lIn0.e30.secret-signature";

/// A server that names one issuer, and the URL of each request that was made.
struct Sites {
    server: Server,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Sites {
    fn new(server: &str, issuer: &str) -> Self {
        Self::with_token_endpoint(server, issuer, &format!("{issuer}/token"))
    }

    fn with_token_endpoint(server: &str, issuer: &str, token_endpoint: &str) -> Self {
        let resource = json!({ "resource": server, "authorization_servers": [issuer] });
        let metadata = json!({
            "issuer": issuer,
            "token_endpoint": token_endpoint,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "revocation_endpoint": "https://10.0.0.5/revoke",
            "code_challenge_methods_supported": ["S256"],
        });
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let log = asked.clone();
        let host = Host::default().without_state_dir().http_service(move |request| {
            log.lock().unwrap().push(request.uri().to_string());
            let (status, body) = match request.uri().path() {
                "/.well-known/oauth-protected-resource" => (200, resource.clone()),
                "/.well-known/oauth-authorization-server" => (200, metadata.clone()),
                "/token" => (200, json!({ "access_token": "secret-token" })),
                _ => (401, json!({})),
            };
            let response = http::Response::builder().status(status);
            std::future::ready(Ok(response.body(HttpBody::whole(body.to_string())).unwrap()))
        });
        Self { server: Server::http(server).host(host), asked }
    }

    async fn log_in(&self, options: OAuth) -> Result<(), mcp_tether::Failure> {
        self.server.clone().oauth(options).login().await
    }

    fn was_asked(&self, start: &str) -> bool {
        self.asked.lock().unwrap().iter().any(|url| url.starts_with(start))
    }
}

fn machine() -> OAuth {
    OAuth::new().flow(Flow::ClientCredentials).client_id("job").client_secret("secret-of-the-job")
}

/// Its JWT is of use at one issuer alone, so it needs no `issuer`.
fn keyed() -> OAuth {
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    OAuth::new().flow(Flow::ClientCredentials).client_id("job").private_key(key)
}

#[tokio::test]
async fn a_credential_that_logs_in_by_itself_goes_only_to_the_configured_issuer() {
    let renamed = keyed().published_issuer("https://ours.example");
    for options in [machine(), OAuth::new().assertion(JWT), renamed] {
        let sites = Sites::new(PUBLIC, ISSUER);
        assert_fails(sites.log_in(options.clone()).await, "`oauth.issuer` must say");
        let elsewhere = options.clone().issuer("https://ours.example");
        assert_fails(sites.log_in(elsewhere).await, "but the server names");
        assert!(!sites.was_asked("https://auth.example/token"));

        sites.log_in(options.issuer(ISSUER)).await.unwrap();
        assert!(sites.was_asked("https://auth.example/token"));
    }
}

#[tokio::test]
async fn the_device_flow_does_not_show_the_secret_to_an_issuer_of_the_servers_choice() {
    let sites = Sites::new(PUBLIC, ISSUER);
    let server = sites.server.clone().oauth(machine().flow(Flow::DeviceCode));
    assert_fails(server.begin_login().await, "`oauth.issuer` must say");
}

#[tokio::test]
async fn a_logout_reaches_a_private_network_only_for_a_server_there() {
    for (server, is_revoked) in [(PUBLIC, false), ("https://10.9.9.9", true)] {
        let sites = Sites::new(server, ISSUER);
        sites.log_in(keyed()).await.unwrap();
        assert!(sites.server.clone().oauth(keyed()).logout().await.unwrap());
        assert_eq!(sites.was_asked("https://10.0.0.5/revoke"), is_revoked, "{server}");
    }
}

#[tokio::test]
async fn an_issuer_that_has_accepted_the_client_needs_no_setting_afterwards() {
    let sites = Sites::new(PUBLIC, ISSUER);
    sites.log_in(machine().issuer(ISSUER)).await.unwrap();
    sites.log_in(machine()).await.unwrap();
}

#[tokio::test]
async fn a_key_and_a_persons_login_need_no_issuer() {
    Sites::new(PUBLIC, ISSUER).log_in(keyed()).await.unwrap();
    let server = Sites::new(PUBLIC, ISSUER).server.oauth(machine().flow(Flow::Paste));
    let login = server.begin_login().await.unwrap();
    assert!(login.prompt().unwrap().url().starts_with("https://auth.example/authorize?"));
}

const PRIVATE: [&str; 7] = [
    "https://10.0.0.5",
    "https://172.31.0.5",
    "https://192.168.0.5",
    "https://100.64.0.5",
    "https://[fd00::5]",
    "https://[::ffff:a00:5]",
    "https://[64:ff9b::a00:5]",
];

#[tokio::test]
async fn a_public_server_cannot_send_us_into_a_private_network() {
    for private in PRIVATE {
        let as_issuer = Sites::new(PUBLIC, private);
        let as_endpoint = Sites::with_token_endpoint(PUBLIC, ISSUER, &format!("{private}/token"));
        for (sites, options) in [(as_issuer, keyed()), (as_endpoint, keyed().issuer(ISSUER))] {
            assert_fails(sites.log_in(options).await, "on a private network");
            assert!(!sites.was_asked(private), "{private}");
        }
    }
}

#[tokio::test]
async fn a_private_network_is_open_to_its_own_servers_and_to_a_configured_issuer() {
    for private in PRIVATE {
        Sites::new("https://10.9.9.9", private).log_in(keyed()).await.unwrap();
        Sites::new(PUBLIC, private).log_in(keyed().issuer(private)).await.unwrap();
    }
}

#[tokio::test]
async fn the_neighbours_of_private_ranges_are_public() {
    for issuer in ["https://172.32.0.5", "https://100.128.0.5", "https://[2001:db8::5]"] {
        Sites::new(PUBLIC, issuer).log_in(keyed()).await.unwrap();
    }
}
