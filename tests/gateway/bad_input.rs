//! What a host should not send gets a quick refusal, and the session goes on.

use mcp_tether::{Config, gateway::Gateway, testkit::Mock};
use serde_json::{Value, json};

use crate::host::*;

#[tokio::test(start_paused = true)]
async fn each_bad_line_gets_an_error_with_its_id_if_it_has_one() {
    let mock = Mock::new();
    let gateway = Gateway::start_with(Config::new().with_server("s", mock.server()), options());
    let mut host = PlainHost::greet(&gateway.unwrap(), HANDSHAKE).await;
    let call = |arguments: String| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"s__echo","arguments":{{"a":{arguments}}}}},"id":9}}"#
        )
    };
    let cases = [
        (b"junk".to_vec(), Value::Null, -32700),
        (b"{\"a\":\"\xff\"}".to_vec(), Value::Null, -32700),
        ("[".repeat(100_000).into(), Value::Null, -32700),
        (b"[]".to_vec(), Value::Null, -32600),
        (b"5".to_vec(), Value::Null, -32600),
        (br#"{"id":9,"method":"ping"}"#.to_vec(), json!(9), -32600),
        (br#"{"jsonrpc":"2.0","id":9,"method":5}"#.to_vec(), json!(9), -32600),
        (br#"{"jsonrpc":"2.0","id":9,"method":"ping","params":[]}"#.to_vec(), json!(9), -32602),
        (br#"{"jsonrpc":"2.0","id":9,"method":"tools/call"}"#.to_vec(), json!(9), -32602),
        (br#"{"jsonrpc":"2.0","id":9,"method":"x\ud800"}"#.to_vec(), json!(9), -32600),
        (call("1".into()).replace("echo", r"echo\ud800").into(), json!(9), -32602),
        (call(format!("\"{}\"", "x".repeat(32 << 20))).into(), json!(9), -32600),
    ];
    for (line, id, code) in cases {
        host.write(&line).await;
        let reply = host.next(|_| true).await;
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{reply}");
    }
    host.write(b" \r").await;
    host.write("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":77,\"result\":{}}").await;
    assert_eq!(text(&host.call("s__echo").await), "hi");
    assert_eq!((mock.received("tools/call").len(), host.unasked().await.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_request_needs_a_handshake_or_a_revision_that_we_know() {
    let mut host = PlainHost::silent(&shared(&Mock::new()));
    host.ask("ping", json!({})).await;
    assert_eq!(host.refusal("tools/list", json!({})).await["code"], -32602);
    let meta = json!({ format!("{KEY}protocolVersion"): "1999-01-01" });
    let refusal = host.refusal("tools/list", json!({ "_meta": meta })).await;
    assert_eq!(
        (&refusal["code"], &refusal["data"]["supported"][0]),
        (&json!(-32022), &json!(STATELESS))
    );
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_still_open_is_refused_and_its_first_request_goes_on() {
    let mut host = PlainHost::greet(&shared(&Mock::new()), HANDSHAKE).await;
    let id = host.start_call("sleep").await;
    host.send(json!({ "id": id, "method": "ping" })).await;
    assert_eq!(host.reply(id).await["error"]["code"], -32600);
    assert_eq!(text(&host.reply(id).await["result"]), "slept");
}
