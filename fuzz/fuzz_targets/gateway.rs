//! Whatever a host sends, on a stream or on HTTP, it gets JSON-RPC back, and a hidden tool stays hidden.
//!
//! Input: lines. On HTTP, those of the form `name: value` are headers, and each other is a body.
#![no_main]

use std::time::Duration;

use http_body_util::{BodyExt, Full};
use mcp_tether::{
    Config, Host,
    gateway::{Access, Gateway, GatewayOptions},
    testkit::{Era, Mock, Script},
};
use serde_json::{json, value::RawValue};
use tokio::time::timeout;
use tower_service::Service;

const HELLO: &[u8] = br#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"roots":{}}}}"#;
const LAST: &[u8] = br#"{"jsonrpc":"2.0","id":"the last of all","method":"ping"}"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let mock = Mock::new()
            .era(Era::Both)
            .tool("ask", |_| Script::new().ask("roots/list", json!({})).text("asked"));
        let config = Config::new().with_server("s", mock.server().exclude_tools(["sleep"]));
        let options = GatewayOptions::new().host(Host::default().without_state_dir());
        let options = if input.len().is_multiple_of(2) { options.only("s") } else { options };
        let gateway = Gateway::start_with(config, options).unwrap();
        on_a_stream(&gateway, input).await;
        on_http(&gateway, input).await;
        assert!(mock.received("tools/call").iter().all(|call| call.params()["name"] != "sleep"));
    });
});

async fn on_a_stream(gateway: &Gateway, input: &[u8]) {
    let mut output = Vec::new();
    gateway.serve(&[HELLO, input, LAST].join(&b'\n')[..], &mut output).await.unwrap();
    let output = String::from_utf8(output).unwrap();
    output.lines().for_each(assert_json_rpc);
    assert!(output.contains(r#""id":"the last of all""#), "{output}");
}

async fn on_http(gateway: &Gateway, input: &[u8]) {
    let (mut service, mut headers) = (gateway.service(Access::no_auth()), http::HeaderMap::new());
    headers.insert("host", "localhost".parse().unwrap());
    headers.insert("content-type", "application/json".parse().unwrap());
    for line in [HELLO].into_iter().chain(input.split(|byte| *byte == b'\n')) {
        let header = str::from_utf8(line).ok().and_then(|line| line.split_once(": "));
        if let Some((Ok(name), Ok(value))) =
            header.map(|(name, value)| (name.parse::<http::HeaderName>(), value.parse()))
        {
            headers.insert(name, value);
            continue;
        }
        let mut request = http::Request::post("/mcp")
            .body(Full::new(std::io::Cursor::new(line.to_vec())))
            .unwrap();
        *request.headers_mut() = headers.clone();
        let Ok(mut response) = service.call(request).await;
        assert!(!response.status().is_server_error());
        headers.extend(
            response
                .headers()
                .get("mcp-session-id")
                .map(|id| ("mcp-session-id".parse::<http::HeaderName>().unwrap(), id.clone())),
        );
        while let Ok(Some(Ok(frame))) = timeout(Duration::from_secs(1), response.frame()).await {
            let text = String::from_utf8(frame.into_data().unwrap().into()).unwrap();
            let data = text.lines().filter(|it| !it.starts_with(':') && !it.starts_with("id:"));
            let data = data.map(|it| it.trim_start_matches("data:").trim());
            data.filter(|it| !it.is_empty()).for_each(assert_json_rpc);
        }
    }
}

fn assert_json_rpc(text: &str) {
    assert!(
        serde_json::from_str::<&RawValue>(text).is_ok() && !text.contains(['\r', '\n']),
        "{text}"
    );
    assert!(text.contains(r#""jsonrpc":"2.0""#), "{text}");
}
