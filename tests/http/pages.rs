//! A web page is not a server.

use std::time::Duration;

use mcp_tether::{FailureKind, Server};

use crate::{
    assert_says, assert_works, connect, quick, refusal, server,
    site::{Answer, Site},
};

fn page() -> Answer {
    Answer::chunked(200, "text/html; charset=utf-8")
}

#[tokio::test]
async fn a_page_is_known_from_the_head_of_the_opening_post_and_a_path_is_suggested() {
    let site = Site::start(|_| page()).await;
    let failure = refusal(server(site.origin())).await;
    assert_says(&failure, FailureKind::WebPage, "text/html");
    assert_says(&failure, FailureKind::WebPage, &format!("try {}", site.url()));
    assert_eq!(site.journal().len(), 1);
    assert_says(&refusal(quick(Server::sse(site.url()))).await, FailureKind::WebPage, "text/html");
}

#[tokio::test]
async fn a_site_that_refuses_the_post_is_known_by_its_page() {
    for (to_post, to_head) in [(404, 200), (405, 200), (501, 200), (501, 405)] {
        let site = Site::start(move |seen| match &*seen.verb {
            "POST" => Answer::status(to_post),
            "HEAD" if to_head != 200 => Answer::status(to_head),
            _ => page(),
        })
        .await;
        assert_says(&refusal(server(site.url())).await, FailureKind::WebPage, "text/html");
    }
}

#[tokio::test]
async fn a_server_that_shows_a_page_to_browsers_is_not_condemned_by_it() {
    let site = Site::start(|seen| if seen.verb == "POST" { seen.standard() } else { page() }).await;
    assert_works(&connect(server(site.url())).await).await;
    assert_eq!(site.count("HEAD"), 0);

    for status in [400, 503] {
        let unwell = Site::start(move |seen| match &*seen.verb {
            "POST" => Answer::json(status, &seen.error(-32603)),
            _ => page(),
        })
        .await;
        assert_ne!(refusal(server(unwell.url())).await.kind(), FailureKind::WebPage);
    }
}

#[tokio::test]
async fn a_silent_post_times_out_with_the_page_as_its_explanation() {
    let site =
        Site::start(|seen| if seen.verb == "POST" { Answer::default() } else { page() }).await;
    let failure = refusal(server(site.url()).connect_timeout(Duration::from_secs(2))).await;
    assert_says(&failure, FailureKind::Timeout, "text/html");
}

#[tokio::test]
async fn skip_preflight_lets_a_server_mislabel_its_replies() {
    let site = Site::start(|seen| match seen.name() {
        "echo" => Answer::body(200, "text/plain", &format!("data: {}\n\n", seen.reply())),
        _ => Answer::body(200, "text/plain", &seen.reply().to_string()),
    })
    .await;
    assert_says(&refusal(server(site.url())).await, FailureKind::WebPage, "text/plain");
    assert_works(&connect(server(site.url()).skip_preflight(true)).await).await;
}

#[tokio::test]
async fn a_page_from_a_server_that_has_connected_is_waited_out() {
    let site = Site::start(|seen| match (seen.name(), seen.repeats) {
        ("echo", 0) => Answer::status(404),
        ("initialize", 1 | 2) => page(),
        _ => seen.standard(),
    })
    .await;
    assert_works(&connect(server(site.url())).await).await;
    assert_eq!(site.count("initialize"), 4);
}

#[cfg(feature = "oauth")]
#[tokio::test]
async fn with_oauth_and_no_token_a_page_means_that_a_login_is_needed() {
    let site = Site::start(|_| page().end()).await;
    let failure = refusal(server(site.url()).oauth(mcp_tether::auth::OAuth::new())).await;
    assert_says(&failure, FailureKind::LoginNeeded, "login");
}
