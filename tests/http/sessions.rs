//! Sessions of Streamable HTTP, and what each status means for a call.

use std::time::Duration;

use mcp_tether::{
    Delivery, FailureKind, ProtocolMode,
    testkit::{Era, Mock},
};
use serde_json::json;

use crate::{
    assert_fails, assert_says, assert_works, call, connect, eventually, refusal, server,
    site::{Answer, Site},
};

#[tokio::test]
async fn every_request_names_its_revision_and_session_and_the_last_deletes_it() {
    let site = Site::healthy().await;
    let tether = connect(server(site.url())).await;
    assert_works(&tether).await;
    eventually("a GET", || site.count("GET") == 1).await;
    tether.shutdown().await;

    let journal = site.journal();
    assert_eq!(journal[0].header("mcp-protocol-version"), Some("2025-11-25"));
    assert_eq!(journal[0].header("mcp-session-id"), None);
    assert_eq!(journal[0].header("accept"), Some("application/json, text/event-stream"));
    for seen in &journal[1..] {
        assert_eq!(seen.header("mcp-protocol-version"), Some("2025-06-18"), "{}", seen.name());
        assert_eq!(seen.header("mcp-session-id"), Some("session-0"), "{}", seen.name());
        assert!(seen.header("user-agent").unwrap().starts_with("mcp-tether/"));
    }
    assert_eq!((journal.len(), journal[5].name()), (6, "DELETE"));
}

#[tokio::test]
async fn a_configured_version_wins_only_in_the_handshake_revisions() {
    for (era, mode, expected) in [
        (Era::Handshake, ProtocolMode::Auto, "2025-03-26"),
        (Era::Stateless, ProtocolMode::Stateless, "2026-07-28"),
    ] {
        let mock = Mock::new().era(era);
        let http = mock.serve_http(0).await.unwrap();
        let server = server(http.url()).protocol(mode).header("MCP-Protocol-Version", "2025-03-26");
        assert_works(&connect(server).await).await;
        assert_eq!(mock.received("tools/call")[0].header("mcp-protocol-version"), Some(expected));
    }
}

#[tokio::test]
async fn a_409_that_does_not_deny_the_session_may_have_come_after_the_tool_ran() {
    for ping in [404, 409] {
        let site = Site::start(move |seen| match (seen.name(), seen.header("mcp-session-id")) {
            ("act", _) => Answer::status(409),
            ("ping", Some("session-0")) => Answer::status(ping),
            _ => seen.standard(),
        })
        .await;
        let tether = connect(server(site.url())).await;
        assert_fails(&tether, Delivery::Unknown, FailureKind::SessionExpired).await;
        assert_works(&tether).await;
        assert_eq!((site.count("act"), site.count("initialize")), (1, 2));
    }
}

#[tokio::test]
async fn calls_that_meet_an_expired_session_run_once_each_on_one_new_session() {
    for status in [404, 400, 409] {
        let site = Site::start(move |seen| match (seen.name(), seen.header("mcp-session-id")) {
            ("echo" | "ping", Some("session-0")) => {
                Answer::json(status, &seen.error(if status == 409 { -32001 } else { -32000 }))
            }
            _ => seen.standard(),
        })
        .await;
        let tether = connect(server(site.url())).await;
        tokio::join!(assert_works(&tether), assert_works(&tether), assert_works(&tether));

        let mut run = site.seen("echo");
        run.retain(|seen| seen.header("mcp-session-id") == Some("session-1"));
        assert_eq!((run.len(), site.count("initialize")), (3, 2), "on {status}");
        assert_eq!(site.count("ping") > 0, status != 404);
    }
}

#[tokio::test]
async fn an_open_request_outlives_the_expiry_of_its_session() {
    let site = Site::start(|seen| match seen.name() {
        "slow" => seen.standard().after(Duration::from_millis(400)),
        "echo" if seen.repeats == 0 => Answer::status(404),
        _ => seen.standard(),
    })
    .await;
    let tether = connect(server(site.url())).await;
    let expire = async {
        eventually("the slow call", || site.count("slow") == 1).await;
        assert_works(&tether).await;
    };
    assert!(tokio::join!(call(&tether, "slow"), expire).0.is_ok());
    assert_eq!((site.count("slow"), site.count("DELETE")), (1, 0));
}

#[tokio::test]
async fn a_refusal_fails_one_call_and_says_whether_it_may_have_run() {
    use Delivery::*;
    for (status, delivery) in
        [(400, NotRun), (403, NotRun), (413, NotRun), (429, NotRun), (500, Unknown)]
    {
        let site =
            Site::except("act", move |_| Answer::body(status, "text/plain", "no\n luck")).await;
        let tether = connect(server(site.url())).await;
        let error = assert_fails(&tether, delivery, FailureKind::Status(status)).await;
        assert!(error.contains(&format!("{}: no luck", site.url())), "{error}");
        assert_works(&tether).await;
        assert_eq!((site.count("act"), site.count("initialize")), (1, 1), "on {status}");
    }
}

#[tokio::test]
async fn an_error_with_our_id_is_an_answer_whatever_the_status() {
    for (status, as_event) in [(400, false), (403, false), (422, true), (500, false)] {
        let site = Site::except("act", move |seen| match as_event {
            true => Answer::chunked(status, "text/event-stream").event(&seen.error(-7)).end(),
            false => Answer::json(status, &seen.error(-7)),
        })
        .await;
        let error = call(&connect(server(site.url())).await, "act").await.unwrap_err();
        assert_eq!((error.delivery(), error.rpc().unwrap().code()), (Delivery::Answered, -7));
    }
}

#[tokio::test]
async fn a_throttled_call_goes_again_after_the_wait_even_if_the_body_has_our_id() {
    let site = Site::except("echo", |seen| match seen.repeats {
        0 => Answer::json(429, &seen.error(-7)).header("retry-after", "1"),
        _ => seen.standard(),
    })
    .await;
    assert_works(&connect(server(site.url())).await).await;
    let calls = site.seen("echo");
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_success_without_the_reply_fails_the_call_at_once() {
    for body in ["", "null", "{", r#"{"jsonrpc":"2.0","id":999,"result":{}}"#] {
        let site = Site::except("act", move |_| Answer::body(200, "application/json", body)).await;
        assert_fails(&connect(server(site.url())).await, Delivery::Unknown, FailureKind::Malformed)
            .await;
    }
}

#[tokio::test]
async fn any_success_acknowledges_a_notification_without_its_body_being_awaited() {
    let site =
        Site::except("notifications/initialized", |_| Answer::chunked(200, "text/html")).await;
    assert_works(&connect(server(site.url())).await).await;
}

#[tokio::test]
async fn an_oversized_response_fails_one_call() {
    let answers: [fn() -> Answer; 3] = [
        || Answer::json(200, &json!("x".repeat(5000))),
        || Answer::chunked(200, "application/json").forever("        "),
        || Answer::stream().chunk("id: 1\n\n").forever("data: xxxxxxxx\n"),
    ];
    for answer in answers {
        let site = Site::except("act", move |_| answer()).await;
        let tether = connect(server(site.url()).max_message_bytes(4096)).await;
        let error = assert_fails(&tether, Delivery::Unknown, FailureKind::MessageTooLarge).await;
        assert!(error.contains("max_message_bytes"), "{error}");
        assert_works(&tether).await;
        assert_eq!(site.count("initialize"), 1);
    }
}

#[tokio::test]
async fn an_endless_error_body_is_cut_to_300_characters() {
    let site = Site::start(|_| Answer::chunked(503, "text/plain").forever(&"é".repeat(999))).await;
    let failure = refusal(server(site.url())).await;
    assert_says(&failure, FailureKind::Status(503), "HTTP 503");
    assert_eq!(failure.to_string().matches('é').count(), 300);
}

#[tokio::test]
async fn a_403_in_an_attempt_keeps_its_status_even_if_the_body_has_our_id() {
    let site = Site::except("tools/list", |seen| Answer::json(403, &seen.error(-7))).await;
    assert_says(&refusal(server(site.url())).await, FailureKind::Status(403), "403");
}

#[tokio::test]
async fn an_open_request_does_not_outlive_a_refusal_that_parks_the_server() {
    let site = Site::start(|seen| match seen.name() {
        "act" => Answer::default(),
        "echo" => Answer::status(401),
        _ => seen.standard(),
    })
    .await;
    let tether = connect(server(site.url()).header("authorization", "a key")).await;
    let refused = async {
        eventually("the open call", || site.count("act") == 1).await;
        call(&tether, "echo").await.unwrap_err().delivery()
    };
    let open = assert_fails(&tether, Delivery::Unknown, FailureKind::Status(401));
    assert_eq!(tokio::join!(open, refused).1, Delivery::NotRun);
}

#[tokio::test]
async fn a_key_in_the_path_is_hidden() {
    let site = Site::start(|_| Answer::status(500)).await;
    let failure = refusal(server(site.url() + "/s/NjQ4YTk1ZTctMjM0ZS00/mcp")).await;
    assert_says(&failure, FailureKind::Status(500), "/s/[redacted]/mcp");
}

#[tokio::test]
async fn a_value_in_the_query_does_not_garble_the_url_in_an_error() {
    let site = Site::start(|_| Answer::status(500)).await;
    let failure = refusal(server(site.url() + "?transport=http")).await;
    assert_says(&failure, FailureKind::Status(500), &site.url());
}

#[tokio::test]
async fn large_calls_that_reuse_each_others_buffers_arrive_whole() {
    let mock = Mock::new();
    let http = mock.serve_http(0).await.unwrap();
    let tether = connect(server(http.url())).await;
    let echo_thrice = async |piece: &str| {
        for repeats in [90_000, 70_000, 80_000] {
            let message = piece.repeat(repeats);
            let reply = tether.call_tool("echo", json!({ "message": message })).await.unwrap();
            assert!(reply.text() == message, "{repeats} times {piece:?} came back changed");
        }
    };
    tokio::join!(echo_thrice("abcd"), echo_thrice("é\n"), echo_thrice("\"\\"));
}

#[tokio::test]
async fn a_refusal_without_an_id_that_lists_revisions_is_followed_in_the_header_too() {
    for status in [400, 406, 422, 500] {
        let site = Site::start(move |seen| {
            let data = json!({ "supported": ["2025-06-18"] });
            let error = json!({ "code": -32000, "message": "no", "data": data });
            match seen.header("mcp-protocol-version") {
                Some("2025-06-18") => seen.standard(),
                _ => Answer::json(status, &json!({ "jsonrpc": "2.0", "id": null, "error": error })),
            }
        })
        .await;
        assert_works(&connect(server(site.url())).await).await;
        assert_eq!(site.count("initialize"), 2, "after {status}");
    }
}
