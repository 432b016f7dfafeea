//! Issuers that bend the rules as the large providers do, and the keys that allow it.

use mcp_tether::{
    Server, Tether,
    auth::{Answer, Flow, OAuth},
};
use serde_json::{Value, json};

use crate::{
    mock::{
        Mock,
        http::{self, Request, Response},
    },
    support::*,
};

/// Logs in, calls, and calls again across a refresh.
async fn assert_works(fixture: &Fixture, options: OAuth) {
    let server = fixture.server().oauth(options);
    log_in(&server).await.unwrap();
    let tether = Tether::connect(server).await.unwrap();
    fixture.mock.revoke_access();
    call_tool(&tether).await.unwrap();
}

async fn assert_needs(fixture: &Fixture, options: OAuth, key: &str) {
    assert_fails(log_in(&fixture.server().oauth(options)).await, key);
}

fn desk() -> OAuth {
    OAuth::new().client_id("desk").client_secret("secret-of-desk")
}

fn name_issuer(fixture: &Fixture, ending: &str) -> String {
    let issuer = format!("{}{ending}", fixture.mock.origin);
    fixture.mock.state().resource_metadata["authorization_servers"] = json!([issuer]);
    issuer
}

fn leave_pkce_unlisted(fixture: &Fixture) {
    fixture.mock.state().issuer.metadata["code_challenge_methods_supported"] = Value::Null;
}

/// Sends the browser back with `error` in place of its code.
fn deny(response: &mut Response, error: &str) {
    response.headers.get_mut("location").unwrap().push_str(&format!("&error={error}"));
}

async fn like_the_python_sdk(knows_client: fn(&Request) -> bool) -> Fixture {
    let fixture = Fixture::new().await;
    let mut state = fixture.mock.state();
    state.issuer.metadata["token_endpoint_auth_methods_supported"] =
        json!(["client_secret_basic", "client_secret_post"]);
    state.issuer.knows_client = knows_client;
    state.quirk = |request, response| {
        if request.path == "/register" {
            response.set("client_secret", "secret-issued");
        }
    };
    drop(state);
    fixture
}

#[tokio::test]
async fn a_client_registers_to_send_its_secret_in_the_form() {
    let fixture = like_the_python_sdk(|it| it.field("client_secret") == "secret-issued").await;
    assert_works(&fixture, OAuth::new()).await;
    assert_eq!(fixture.mock.requests_to("/token").len(), 2);
}

#[tokio::test]
async fn a_configured_client_that_must_use_the_form_needs_the_key() {
    let fixture = like_the_python_sdk(|it| it.field("client_secret") == "secret-of-desk").await;
    assert_needs(&fixture, desk(), "`oauth.token_auth_method`").await;
    assert_works(&fixture, desk().token_auth_method("client_secret_post")).await;
}

#[tokio::test]
async fn http_basic_gets_the_id_in_the_form_only_after_a_refusal() {
    fn is_basic(request: &Request, with_id: bool) -> bool {
        request.header("authorization").starts_with("Basic ")
            && request.fields.contains_key("client_id") == with_id
    }
    let issuers: [fn(&Request) -> bool; 2] = [|it| is_basic(it, false), |it| is_basic(it, true)];
    for (knows_client, requests) in issuers.into_iter().zip([2, 4]) {
        for options in [OAuth::new(), desk()] {
            let fixture = like_the_python_sdk(knows_client).await;
            assert_works(&fixture, options.token_auth_method("client_secret_basic")).await;
            assert_eq!(fixture.mock.requests_to("/token").len(), requests);
        }
    }
}

#[tokio::test]
async fn a_client_that_is_unauthorized_is_registered_anew_by_the_next_login() {
    let fixture = like_the_python_sdk(|_| false).await;
    assert_needs(&fixture, OAuth::new(), "unauthorized_client").await;
    fixture.mock.state().issuer.knows_client = |_| true;
    log_in(&fixture.server()).await.unwrap();
    assert_eq!(fixture.mock.requests_to("/register").len(), 2);
}

#[tokio::test]
async fn google_is_named_with_a_slash_and_gives_a_refresh_token_only_for_a_parameter() {
    for pinned in [None, Some(""), Some("/")] {
        let fixture = Fixture::new().await;
        name_issuer(&fixture, "/");
        let issuer = pinned.map(|ending| format!("{}{ending}", fixture.mock.origin));
        let options = desk().issuer(issuer.unwrap_or_default());
        assert_works(&fixture, options.param("access_type", "offline")).await;
        assert_eq!(fixture.mock.requests_to("/authorize")[0].field("access_type"), "offline");
        assert_eq!(fixture.mock.requests_to("/token")[0].field("access_type"), "");
        assert_eq!(fixture.stored_login()["issuer"], fixture.mock.origin);
    }
}

#[tokio::test]
async fn the_slash_is_forgiven_in_the_metadata_but_not_in_the_redirect() {
    let fixture = Fixture::new().await;
    fixture.mock.state().issuer.metadata["issuer"] = json!(format!("{}/", fixture.mock.origin));
    assert_needs(&fixture, OAuth::new(), "the redirect's `iss` is").await;
    let login = fixture.server().begin_login().await.unwrap();
    let address = http::approve(login.prompt().unwrap().url()).await + "%2F";
    login.finish_with(async { Ok(Answer::Pasted(address)) }).await.unwrap();
}

#[tokio::test]
async fn atlassian_publishes_another_issuer_than_the_server_names() {
    for has_resource_metadata in [true, false] {
        let fixture = Fixture::new().await;
        let mut published = fixture.mock.origin.clone();
        let mut named = name_issuer(&fixture, "/tenant-7");
        if !has_resource_metadata {
            (named, published) = (published, "https://edge.invalid".to_owned());
            let mut state = fixture.mock.state();
            state.resource_metadata = Value::Null;
            (state.issuer.metadata["issuer"], state.issuer.url) =
                (json!(published), published.clone());
        }
        assert_needs(&fixture, OAuth::new(), "`oauth.published_issuer`").await;
        assert_needs(
            &fixture,
            OAuth::new().published_issuer("https://x.invalid"),
            "another issuer",
        )
        .await;
        assert_works(&fixture, OAuth::new().issuer(&named).published_issuer(published)).await;
        assert_eq!(fixture.stored_login()["issuer"], named);
    }
}

#[tokio::test]
async fn an_issuer_that_claims_the_published_name_gets_no_stored_token() {
    let (fixture, other) = (Fixture::new().await, Mock::start().await);
    name_issuer(&fixture, "/tenant-7");
    let server = fixture.server().oauth(OAuth::new().published_issuer(&fixture.mock.origin));
    log_in(&server).await.unwrap();
    let tether = Tether::connect(server).await.unwrap();
    other.state().issuer.metadata["issuer"] = json!(fixture.mock.origin);
    fixture.mock.move_to(&other);
    assert_fails(call_tool(&tether).await, "needs a login");
    assert!(other.requests_to("/token").is_empty());
}

#[tokio::test]
async fn a_signed_client_assertion_is_for_the_published_issuer_in_a_refresh_too() {
    let fixture = Fixture::new().await;
    name_issuer(&fixture, "/tenant-7");
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let options = OAuth::new().client_id("desk").private_key(key);
    assert_works(&fixture, options.published_issuer(&fixture.mock.origin)).await;
    let requests = fixture.mock.requests_to("/token");
    let audience = |it: &Request| http::jwt_part(it.field("client_assertion"), 1)["aud"].clone();
    assert_eq!(Vec::from_iter(requests.iter().map(audience)), [fixture.mock.origin.as_str(); 2]);
}

#[tokio::test]
async fn cognito_checks_pkce_without_listing_it() {
    let fixture = Fixture::new().await;
    leave_pkce_unlisted(&fixture);
    assert_needs(&fixture, desk(), "`oauth.assume_pkce`").await;
    assert_works(&fixture, desk().assume_pkce(true)).await;
    assert_eq!(fixture.mock.requests_to("/authorize")[0].field("code_challenge_method"), "S256");
}

#[tokio::test]
async fn entra_knows_a_key_by_its_certificate_and_wants_the_token_endpoint_as_audience() {
    use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};

    let fixture = Fixture::new().await;
    let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([]).unwrap();
    let path = fixture.home.path().join("client.pem");
    std::fs::write(&path, signing_key.serialize_pem() + &cert.pem()).unwrap();
    let path = path.to_str().unwrap();
    let options = OAuth::new().client_id("desk").private_key(path).certificate(path).key_id("k1");
    let options = options.token_endpoint_audience(true);
    assert_fails(fixture.server().oauth(options.clone()).login().await, "needs `oauth.issuer`");
    let options = options.issuer(&fixture.mock.origin);
    assert_needs(
        &fixture,
        options.clone().certificate(signing_key.serialize_pem()),
        "`oauth.certificate`",
    )
    .await;
    assert_works(&fixture, options).await;

    let thumbprint =
        URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, cert.der()));
    let requests = fixture.mock.requests_to("/token");
    assert_eq!(requests.len(), 2, "the login, and a refresh");
    for request in requests {
        let [header, claims] =
            [0, 1].map(|at| http::jwt_part(request.field("client_assertion"), at));
        assert_eq!([&header["kid"], &header["x5t#S256"]], ["k1", &thumbprint]);
        assert_eq!(claims["aud"], format!("{}/token", fixture.mock.origin));
        assert_eq!(claims["nbf"], claims["iat"]);
    }
}

#[tokio::test]
async fn entra_lists_no_pkce_and_refuses_the_resource() {
    let fixture = Fixture::new().await;
    leave_pkce_unlisted(&fixture);
    fixture.mock.state().issuer.metadata["scopes_supported"] = json!(["offline_access"]);
    fixture.mock.state().quirk = |request, response| match request.path.as_str() {
        "/authorize" if request.fields.contains_key("resource") => deny(response, "invalid_target"),
        "/authorize" if request.fields.contains_key("prompt") => deny(response, "invalid_request"),
        "/token" if request.fields.contains_key("resource") => *response = Response::empty(400),
        _ => {}
    };
    let options = OAuth::new().client_id("desk").assume_pkce(true);
    assert_needs(&fixture, options.clone(), "`oauth.resource`").await;
    assert_needs(&fixture, options.clone().no_resource(), "`oauth.params`").await;
    assert_works(&fixture, options.no_resource().no_param("prompt")).await;
}

#[tokio::test]
async fn auth0_gets_its_audience_in_the_first_request_of_every_flow() {
    let fixture = Fixture::new().await;
    let server = fixture.server().oauth(desk().no_resource().param("audience", "a&b=c"));
    log_in(&server).await.unwrap();
    drop(server.begin_login_by(Flow::DeviceCode).await.unwrap());
    server.begin_login_by(Flow::ClientCredentials).await.unwrap().finish().await.unwrap();
    for path in ["/authorize", "/device", "/token"] {
        let request = fixture.mock.requests_to(path).pop().unwrap();
        assert_eq!((request.field("audience"), request.fields.get("resource")), ("a&b=c", None));
    }
}

#[tokio::test]
async fn a_login_that_sent_the_word_false_is_still_found_and_stops_sending_it() {
    let fixture = Fixture::new().await;
    let with = |options| Server::oauth(fixture.server(), options);
    log_in(&with(OAuth::new().resource("false"))).await.unwrap();
    fixture.mock.revoke_access();
    Tether::connect(with(OAuth::new().no_resource())).await.unwrap();
    assert_eq!(fixture.mock.requests_to("/token")[1].fields.get("resource"), None);
}

#[tokio::test]
async fn scopes_that_were_granted_with_commas_are_asked_for_with_spaces() {
    let fixture = Fixture::new().await;
    fixture.mock.state().quirk = |request, response| {
        if request.path == "/token" {
            response.set("scope", "read,list");
        }
    };
    let tether = Tether::connect(fixture.server_with_handler()).await.unwrap();
    call_needing_scope(&tether, "write").await.unwrap();
    assert_eq!(fixture.mock.requests_to("/authorize")[1].field("scope"), "read list write");
}
