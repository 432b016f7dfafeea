//! Headers from every source, the identity that they make, and their secrecy.

use std::{
    future::ready,
    io,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use http::HeaderMap;
use mcp_tether::{FailureKind, Host, Server};

use crate::{
    assert_says, assert_works, connect, host, refusal, server,
    site::{Answer, Site},
};

/// A host with a value for every kind of source.
fn generous_host() -> Host {
    let requests = AtomicUsize::new(0);
    host()
        .variables(|name| (name == "TOKEN").then(|| "from-variable\n".into()))
        .identity_values(|server, source| Some(format!("{source}-of-{server}")))
        .http_headers(move |_| {
            let value = format!("turn-{}", requests.fetch_add(1, SeqCst)).parse().unwrap();
            ready(Ok(HeaderMap::from_iter([("x-turn".parse().unwrap(), value)])))
        })
}

fn with_every_source(url: String) -> Server {
    let server = server(url).named("docs").host(generous_host());
    server.bearer_token_env_var("TOKEN").identity_header_from("X-User", "profile")
}

#[tokio::test]
async fn each_source_gives_its_header_and_the_callback_runs_for_each_request() {
    let site = Site::healthy().await;
    assert_works(&connect(with_every_source(site.url())).await).await;
    let (first, call) = (&site.journal()[0], &site.seen("echo")[0]);
    assert_eq!(call.header("authorization"), Some("Bearer from-variable"));
    assert_eq!(call.header("x-user"), Some("profile-of-docs"));
    assert_ne!(first.header("x-turn").unwrap(), call.header("x-turn").unwrap());
}

#[tokio::test]
async fn an_entry_in_headers_wins_over_every_other_source() {
    let site = Site::healthy().await;
    let names = ["authorization", "x-user", "x-turn", "user-agent"];
    connect(with_every_source(site.url()).headers(names.map(|name| (name.to_uppercase(), "own"))))
        .await;
    assert_eq!(names.map(|name| site.journal()[0].headers[name].clone()), ["own"; 4]);
}

#[tokio::test]
async fn a_user_and_password_in_the_url_become_basic_authentication() {
    let site = Site::healthy().await;
    connect(server(site.url().replace("//", "//me:p%40ss@"))).await;
    assert_eq!(site.journal()[0].header("authorization"), Some("Basic bWU6cEBzcw=="));
}

#[tokio::test]
async fn a_server_that_repeats_our_secrets_cannot_get_them_into_an_error() {
    let site = Site::start(|seen| {
        let told = ["authorization", "x-user", "x-turn", "x-key"].map(|name| &seen.headers[name]);
        Answer::body(500, "text/plain", &format!("{told:?} {} \u{1b}[2J", seen.target))
    })
    .await;
    let server = with_every_source(site.url() + "?key=in-query").header("x-key", "in-header");
    let failure = refusal(server).await;
    assert_says(&failure, FailureKind::Status(500), "[redacted]");
    for secret in ["from-variable", "profile-of", "turn-", "in-header", "in-query", "\u{1b}"] {
        assert!(!format!("{failure} {failure:?}").contains(secret), "{failure}");
    }
}

#[tokio::test]
async fn one_value_of_a_cookie_is_hidden_and_a_plain_value_is_not() {
    let said = "session f00dcafe is unknown; debug is true, and the format is json";
    let site = Site::start(move |_| Answer::body(500, "text/plain", said)).await;
    let server = server(site.url() + "?format=json").header("x-debug", "true");
    let failure = refusal(server.header("Cookie", "theme=dark; sid=f00dcafe; n=1")).await;
    assert_says(&failure, FailureKind::Status(500), &said.replace("f00dcafe", "[redacted]"));
}

#[tokio::test]
async fn settings_that_cannot_work_name_the_cause_and_send_nothing() {
    let site = Site::healthy().await;
    let good = || server(site.url()).host(host().variables(|_| None));
    for (server, words) in [
        (server("localhost/mcp?s3cret"), "http://"),
        (server("http://me:s3cret@localhost:port"), "port"),
        (good().header("x-key", "s3cret\r\nx-more: 1"), "x-key"),
        (good().header("x-key: s3cret", ""), "x-key"),
        (good().header("Content-Length", "1"), "content-length"),
        (good().proxy("gopher://me:s3cret@localhost"), "proxy"),
        (good().client_key("key.pem"), "client_cert"),
        (good().bearer_token_env_var("TOKEN"), "TOKEN"),
        (good().identity_header_from("x-user", "profile"), "profile"),
    ] {
        let failure = refusal(server).await;
        assert_says(&failure, FailureKind::InvalidSettings, words);
        assert!(!format!("{failure:?}").contains("s3cret"), "{failure}");
    }
    assert!(site.journal().is_empty());
}

#[tokio::test]
async fn a_callback_that_fails_sends_nothing() {
    let site = Site::healthy().await;
    let host = host().http_headers(|_| ready(Err(io::Error::other("the vault is sealed"))));
    assert_says(
        &refusal(server(site.url()).host(host)).await,
        FailureKind::Other,
        "vault is sealed",
    );
    assert!(site.journal().is_empty());
}

#[test]
fn the_identity_follows_who_connects_to_what_and_nothing_else() {
    let base = || Server::http("https://a.example/mcp").headers([("a", "1"), ("b", "2")]);
    let same = Server::http("HTTPS://A.example:443/mcp").headers([("B", "2"), ("A", "1")]);
    assert_eq!(same.named("other").skip_preflight(true).identity(), base().identity());

    let with_token = |token: &'static str| {
        base().bearer_token_env_var("T").host(host().variables(move |_| Some(token.into())))
    };
    let different = [
        base(),
        Server::http("https://a.example/mcp?x").headers([("a", "1"), ("b", "2")]),
        base().header("b", "3"),
        base().identity_header("c", "1"),
        base().ssl_verify(false),
        base().ca_bundle("ca.pem"),
        base().client_cert("ca.pem"),
        with_token("one"),
        with_token("two"),
        #[cfg(feature = "oauth")]
        base().oauth(mcp_tether::auth::OAuth::new().account("work")),
    ];
    let identities: std::collections::HashSet<_> =
        different.iter().map(|server| server.identity().unwrap()).collect();
    assert_eq!(identities.len(), different.len());
    assert_eq!(base().host(generous_host()).identity(), None);
}

#[tokio::test]
async fn a_401_gives_the_status_the_url_and_the_servers_words_with_or_without_oauth() {
    let site = Site::start(|_| Answer::body(401, "text/plain", "unknown key")).await;
    for name in ["authorization", "x-api-key"] {
        let failure = refusal(server(site.url()).header(name, "s3cret")).await.to_string();
        for words in ["401", &site.url(), "unknown key"] {
            assert!(failure.contains(words), "`{words}` is not in: {failure}");
        }
    }
}

#[tokio::test]
async fn a_task_is_resumed_with_a_new_bearer_token_but_not_as_another_user() {
    use mcp_tether::{
        CallOptions, Config, ErrorKind, Fleet,
        testkit::{Era, Mock, Script},
    };
    let task = |kind: &str, status: &str| {
        let result = serde_json::json!({ "content": [{ "type": "text", "text": "built" }] });
        let task = serde_json::json!({ "resultType": kind, "taskId": "t", "status": status, "result": result });
        move |_: &_| Script::new().result(task.clone())
    };
    let mock = Mock::new().era(Era::Stateless).tool("build", task("task", "working"));
    mock.on("tasks/get", task("complete", "completed"));
    let http = mock.serve_http(0).await.unwrap();
    let with = |token: &str| server(http.url()).named("ci").header("Authorization", token);
    let first = connect(with("Bearer old")).await;
    let handle = first.start_tool("build", (), CallOptions::new()).await.unwrap().detach().unwrap();
    let stored = serde_json::to_string(&handle).unwrap();
    let handle = || serde_json::from_str(&stored).unwrap();

    let fleet =
        Fleet::start(Config::from_iter([("other", with("Bearer x")), ("ci", with("Bearer new"))]));
    let mut resumed = fleet.resume_task(handle(), CallOptions::new()).await.unwrap();
    assert_eq!(resumed.wait().await.unwrap().text(), "built");
    let tenant = host().http_headers(|_| {
        ready(Ok(HeaderMap::from_iter([("x-tenant".parse().unwrap(), 2.into())])))
    });
    for stranger in [
        with("Bearer new").header("x-user", "ada"),
        with("Bearer new").named("other"),
        with("Bearer new").host(tenant),
        with("Basic YTpi"),
    ] {
        let refused = connect(stranger).await.resume_task(handle(), CallOptions::new()).await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Task);
    }
}
