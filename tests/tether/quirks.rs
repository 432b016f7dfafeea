//! What real servers send that the specification does not allow.

use mcp_tether::{Delivery, Error, FailureKind, State::*, testkit::Script};
use serde_json::{Value, json};

use crate::rig::*;

const OK: &str = r#"{"content":[{"type":"text","text":"ok"}]}"#;

/// Answers a call with these lines, in which `ID` stands for its id and `OK` for a result. The call
/// must end at once, and leave the session fit for another.
async fn answered_with(lines: &str) -> Result<String, Error> {
    let lines = lines.replace("OK", OK) + "\n";
    let mock = mock()
        .tool("odd", move |call| Script::new().raw(lines.replace("ID", &call.id().to_string())));
    let rig = Rig::connect(mock.server()).await;
    let (outcome, took) = timed(rig.call("odd")).await;
    assert_took(took, 0);
    assert_eq!(rig.call("echo").await.unwrap(), "{}");
    assert_eq!(mock.sessions(), 1);
    outcome
}

#[tokio::test(start_paused = true)]
async fn an_id_that_comes_back_as_a_string_is_matched() {
    assert_eq!(answered_with(r#"{"jsonrpc":"2.0","id":"ID","result":OK}"#).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_null_error_or_a_missing_version_does_not_spoil_a_result() {
    for line in
        [r#"{"jsonrpc":"2.0","id":ID,"error":null,"result":OK}"#, r#"{"result":OK,"id":ID}"#]
    {
        assert_eq!(answered_with(line).await.unwrap(), "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn a_null_result_does_not_hide_an_error() {
    let line = r#"{"id":ID,"result":null,"error":{"code":-1,"message":"no"}}"#;
    assert_fails(answered_with(line).await, Delivery::Answered);
}

#[tokio::test(start_paused = true)]
async fn an_error_of_any_shape_is_an_answer() {
    for error in [r#""broken""#, r#"{"message":"broken"}"#, r#"{"code":"E_X","message":"broken"}"#]
    {
        let outcome = answered_with(&format!(r#"{{"id":ID,"error":{error}}}"#)).await;
        assert!(assert_fails(outcome, Delivery::Answered).to_string().contains("broken"));
    }
}

#[tokio::test(start_paused = true)]
async fn each_message_of_an_array_is_read() {
    let line = r#"[7,{"method":"notifications/x"},{"id":999,"result":{}},{"id":ID,"result":OK}]"#;
    assert_eq!(answered_with(line).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_request_with_the_id_of_our_call_is_not_its_reply() {
    let lines = concat!(r#"{"id":ID,"method":"ping"}"#, "\n", r#"{"id":ID,"result":OK}"#);
    assert_eq!(answered_with(lines).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_second_reply_and_a_reply_to_nobody_are_ignored() {
    let lines = [
        r#"{"id":999,"result":{}}"#,
        r#"{"id":null,"error":{"code":-32700,"message":"parse error"}}"#,
        r#"{"id":ID,"result":OK}"#,
        r#"{"id":ID,"error":{"code":-1,"message":"again"}}"#,
    ];
    assert_eq!(answered_with(&lines.join("\n")).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn noise_is_skipped() {
    let lines = "starting...\n\n42\n\"text\"\n{\"level\":\"info\"}\n[]\n{\"id\":\n\u{feff}{\"id\":ID,\"result\":OK}\r";
    assert_eq!(answered_with(lines).await.unwrap(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_lone_surrogate_becomes_the_replacement_character() {
    let line = r#"{"id":ID,"result":{"content":[{"type":"text","text":"a\ud83d \udc00 \ud83d\ude00 \\ud83d"}]}}"#;
    assert_eq!(answered_with(line).await.unwrap(), "a\u{fffd} \u{fffd} \u{1f600} \\ud83d");
}

#[tokio::test(start_paused = true)]
async fn bytes_that_are_not_utf8_become_the_replacement_character() {
    let mock = mock().tool("odd", |call| {
        let start =
            format!(r#"{{"id":{},"result":{{"content":[{{"type":"text","text":"a"#, call.id());
        Script::new().raw(start).raw(*b"\xff").raw("b\"}]}}\n")
    });
    assert_eq!(Rig::connect(mock.server()).await.call("odd").await.unwrap(), "a\u{fffd}b");
}

#[tokio::test(start_paused = true)]
async fn a_reply_with_neither_result_nor_error_fails_its_call_at_once() {
    for line in [r#"{"jsonrpc":"2.0","id":ID}"#, r#"{"jsonrpc":"2.0","id":ID,"error":null}"#] {
        assert_fails(answered_with(line).await, Delivery::Unknown);
    }
}

#[tokio::test(start_paused = true)]
async fn nesting_too_deep_to_parse_fails_the_call_and_not_the_stack() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    for member in ["result", "error"] {
        let deep = deep.clone();
        let mock = mock().tool("deep", move |call| {
            Script::new()
                .raw(format!("{{\"id\":{},\"{member}\":{{\"data\":{deep}}}}}\n", call.id()))
        });
        let rig = Rig::connect(mock.server()).await;
        let (outcome, took) = timed(rig.call("deep")).await;
        assert!(outcome.is_err(), "{member}");
        assert_took(took, 0);
        rig.call("echo").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_over_the_limit_ends_the_session_before_its_end_is_seen() {
    let mock = mock().tool("flood", |_| Script::new().raw(vec![b'x'; 20_000]));
    let mut rig = Rig::proven(mock.server().max_message_bytes(10_000)).await;
    assert_fails(rig.call("flood").await, Delivery::Unknown);
    assert_eq!(rig.enters(Degraded).await.failure().unwrap().kind(), FailureKind::MessageTooLarge);
}

#[tokio::test(start_paused = true)]
async fn a_result_keeps_the_fields_and_digits_that_we_do_not_know() {
    let result = r#"{"content":[{"type":"hologram"}],"future":123456789012345678901234567890.10}"#;
    let mock = mock().tool("new", move |call| {
        Script::new().raw(format!("{{\"id\":{},\"result\":{result}}}\n", call.id()))
    });
    let rig = Rig::connect(mock.server()).await;
    assert_eq!(rig.tether.call_tool("new", Value::Null).await.unwrap().json().get(), result);
    let arguments = seen(&mock, "tools/call", 1).await.params().get("arguments").cloned();
    assert!(arguments.is_none_or(|arguments| arguments == json!({})), "null is not an object");
}
