//! Tokens for a JWT: workload identity, and enterprise-managed authorization.

use std::fs;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use mcp_tether::{Tether, auth::OAuth};
use serde_json::json;

use crate::{
    mock::{JWT_GRANT, Mock, TOKEN_EXCHANGE, http::Response},
    support::*,
};

fn jwt(subject: &str, serial: u8) -> String {
    let claims = json!({ "iss": "https://platform.invalid", "sub": subject, "jti": serial });
    format!("eyJhbGciOiJub25lIn0.{}.secret-signature", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

/// Makes `mock` take this JWT alone.
fn trusted_by(mock: &Mock, jwt: String) -> OAuth {
    mock.state().issuer.assertion = jwt.clone();
    OAuth::new().assertion(jwt)
}

async fn enterprise() -> (Fixture, Mock, OAuth) {
    let (fixture, idp) = (Fixture::new().await, Mock::start().await);
    fixture.mock.state().issuer.assertion = "secret-grant".into();
    let options = trusted_by(&idp, jwt("ada", 1)).idp_issuer(&idp.origin).idp_client_id("desk");
    (fixture, idp, options.idp_client_secret("secret-at-idp"))
}

#[tokio::test]
async fn a_jwt_whose_header_holds_white_space_is_taken_as_text_and_from_a_file() {
    for (header, is_in_file) in
        [("{ \"alg\": \"none\" }", false), ("\n{\r\n  \"alg\":\"none\"}", true)]
    {
        let fixture = Fixture::new().await;
        let jwt = jwt("job", 1).replace("eyJhbGciOiJub25lIn0", &URL_SAFE_NO_PAD.encode(header));
        let path = fixture.home.path().join("token");
        fs::write(&path, &jwt).unwrap();
        let as_text = trusted_by(&fixture.mock, jwt.clone());
        let options = if is_in_file { as_text.assertion(path.to_str().unwrap()) } else { as_text };
        Tether::connect(fixture.server().oauth(options)).await.unwrap();
        assert_eq!(fixture.mock.requests_to("/token")[0].field("assertion"), jwt);
    }
}

#[tokio::test]
async fn a_workload_needs_no_client_and_its_file_is_read_for_each_token() {
    let fixture = Fixture::new().await;
    let path = fixture.home.path().join("token");
    let renew = |serial| {
        fixture.mock.state().issuer.assertion = jwt("job", serial);
        fs::write(&path, jwt("job", serial) + "\r\n").unwrap();
    };
    renew(1);
    let options = OAuth::new().assertion(path.to_str().unwrap());
    let tether = Tether::connect(fixture.server_with_handler().oauth(options)).await.unwrap();
    renew(2);
    fixture.mock.revoke_access();
    call_tool(&tether).await.unwrap();
    let requests = fixture.mock.requests_to("/token");
    assert_eq!((requests.len(), fixture.prompts()), (2, 0));
    assert_eq!(requests[1].field("resource"), fixture.mock.origin);
    assert_eq!((requests[1].fields.get("client_id"), requests[1].field("scope")), (None, "read"));
    assert!(!fixture.stored_login().to_string().contains("secret-signature"));
}

#[tokio::test]
async fn a_refused_assertion_is_not_sent_again_nor_shown_and_opens_no_browser() {
    let fixture = Fixture::new().await;
    let echo = json!({ "error": "invalid_grant", "error_description": jwt("job", 1) });
    fixture.mock.state().overrides.insert("/token", Response::json(400, echo));
    let server = fixture.server_with_handler().oauth(OAuth::new().assertion(jwt("job", 1)));
    assert_fails(Tether::connect(server).await, "`oauth.assertion`");
    assert_eq!((fixture.mock.requests_to("/token").len(), fixture.prompts()), (1, 0));
}

#[tokio::test]
async fn a_file_that_holds_no_jwt_is_not_sent() {
    let fixture = Fixture::new().await;
    let path = fixture.home.path().join("token");
    let server = fixture.server().oauth(OAuth::new().assertion(path.to_str().unwrap()));
    assert_fails(server.login().await, "cannot read the file that `oauth.assertion` names");
    fs::write(&path, "secret-password").unwrap();
    assert_fails(server.login().await, "neither a JWT");
    assert!(fixture.mock.requests_to("/token").is_empty());
}

#[tokio::test]
async fn a_stored_token_serves_a_renewed_assertion_but_no_other_subject_or_person() {
    let fixture = Fixture::new().await;
    let with = |jwt| fixture.server().oauth(trusted_by(&fixture.mock, jwt));
    log_in(&fixture.server()).await.unwrap();
    for (subject, serial, requests) in [("job", 1, 1), ("job", 2, 1), ("other", 3, 2)] {
        Tether::connect(with(jwt(subject, serial))).await.unwrap();
        assert_eq!(fixture.mock.token_requests(JWT_GRANT), requests);
    }
    assert_eq!(with(jwt("job", 1)).identity(), with(jwt("job", 2)).identity());
    assert_ne!(with(jwt("job", 1)).identity(), with(jwt("other", 1)).identity());
}

#[tokio::test]
async fn an_assertion_never_reaches_a_second_issuer() {
    let (fixture, other) = (Fixture::new().await, Mock::start().await);
    let server = fixture.server().oauth(trusted_by(&fixture.mock, jwt("job", 1)));
    let tether = Tether::connect(server).await.unwrap();
    fixture.mock.move_to(&other);
    assert_fails(call_tool(&tether).await, "oauth.issuer");
    assert!(other.requests_to("/token").is_empty());
}

#[tokio::test]
async fn an_id_token_goes_to_the_identity_provider_alone_and_its_grant_to_the_issuer() {
    let (fixture, idp, options) = enterprise().await;
    let server = fixture.server().oauth(options.client_id("app").client_secret("secret-of-app"));
    let tether = Tether::connect(server).await.unwrap();
    fixture.mock.revoke_access();
    call_tool(&tether).await.unwrap();
    assert_eq!(
        (idp.token_requests(TOKEN_EXCHANGE), fixture.mock.token_requests(JWT_GRANT)),
        (2, 2)
    );

    let (exchange, origin) = (&idp.requests_to("/token")[1], fixture.mock.origin.as_str());
    assert_eq!(
        ["audience", "resource", "scope"].map(|it| exchange.field(it)),
        [origin, origin, "read"]
    );
    assert_eq!(exchange.header("authorization"), "Basic ZGVzazpzZWNyZXQtYXQtaWRw");
    let grant = &fixture.mock.requests_to("/token")[1];
    assert_eq!(grant.header("authorization"), "Basic YXBwOnNlY3JldC1vZi1hcHA=");
    assert!(!format!("{grant:?} {}", fixture.stored_login()).contains("secret-signature"));
}

#[tokio::test]
async fn a_metadata_document_can_be_the_client_of_a_grant() {
    const DOCUMENT: &str = "https://host.invalid/client.json";
    let (fixture, _idp, options) = enterprise().await;
    fixture.mock.state().issuer.metadata["client_id_metadata_document_supported"] = json!(true);
    fixture.server().oauth(options.client_metadata_url(DOCUMENT)).login().await.unwrap();
    assert_eq!(fixture.mock.requests_to("/token")[0].field("client_id"), DOCUMENT);
}

#[tokio::test]
async fn whatever_else_the_identity_provider_answers_goes_no_further() {
    let (fixture, idp, options) = enterprise().await;
    let server = fixture.server().oauth(options);
    let replies = [
        (Response::error("access_denied"), "the identity provider at"),
        (Response::json(200, json!({ "access_token": "secret-of-the-idp" })), "id-jag"),
    ];
    for (reply, cause) in replies {
        idp.state().overrides.insert("/token", reply);
        assert_fails(server.login().await, cause);
    }
    idp.state().issuer.metadata["issuer"] = json!("https://other.invalid");
    assert_fails(server.login().await, "`oauth.idp_issuer`");
    assert!(fixture.mock.requests_to("/token").is_empty());
}
