//! Revision 2026-07-28 over HTTP, where a request is mirrored in its headers. These use real time.

use mcp_tether::{
    Delivery, Host, Server, Tether,
    testkit::{Era, HttpMock, Mock, Script},
};
use serde_json::{Value, json};

use crate::rig::*;

fn tool_with(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

fn mirrored(kind: &str, header: &str) -> Value {
    json!({ "type": kind, "x-mcp-header": header })
}

async fn connect(mock: &Mock) -> (Tether, HttpMock) {
    let http = mock.era(Era::Stateless).serve_http(0).await.unwrap();
    let server = Server::http(http.url()).host(Host::default().without_state_dir());
    (Tether::connect(server).await.unwrap(), http)
}

#[tokio::test]
async fn a_bare_400_to_initialize_leads_to_discover() {
    let mock = mock().on("initialize", |_| Script::new().http(400, &[], "bad request"));
    let (tether, _http) = connect(&mock).await;
    assert!(tether.server_info().unwrap().revision().is_stateless());
}

#[tokio::test]
async fn the_method_the_name_and_the_revision_are_mirrored() {
    let mock = mock();
    let (tether, _http) = connect(&mock).await;
    tether.call_tool("echo", json!({})).await.unwrap();
    tether.read_resource("test://é").await.unwrap();
    tether.request("prompts/get", json!({ "name": "greet" })).await.unwrap();
    tether.list_prompts().await.unwrap();

    let names = [
        ("tools/call", Some("echo")),
        ("resources/read", Some("=?base64?dGVzdDovL8Op?=")),
        ("prompts/get", Some("greet")),
        ("prompts/list", None),
    ];
    for (method, name) in names {
        let request = seen(&mock, method, 1).await;
        assert_eq!(request.header("mcp-protocol-version"), Some("2026-07-28"));
        assert_eq!(
            (request.header("mcp-method"), request.header("mcp-name")),
            (Some(method), name)
        );
    }
}

#[tokio::test]
async fn marked_arguments_are_mirrored_and_unsafe_values_encoded() {
    let properties = json!({
        "text": mirrored("string", "Text"),
        "flag": mirrored("boolean", "Flag"),
        "inner": { "type": "object", "properties": { "count": mirrored("integer", "Count") } },
    });
    let mock = Mock::new().tools([tool_with("echo", properties)]);
    let (tether, _http) = connect(&mock).await;
    let cases = [
        (json!({ "text": "plain text" }), "mcp-param-text", Some("plain text")),
        (json!({ "text": "a\r\nb" }), "mcp-param-text", Some("=?base64?YQ0KYg==?=")),
        (json!({ "text": " a" }), "mcp-param-text", Some("=?base64?IGE=?=")),
        (json!({ "text": "=?base64?a?=" }), "mcp-param-text", Some("=?base64?PT9iYXNlNjQ/YT89?=")),
        (json!({ "text": null }), "mcp-param-text", None),
        (json!({ "flag": false }), "mcp-param-flag", Some("false")),
        (json!({ "inner": { "count": -7 } }), "mcp-param-count", Some("-7")),
    ];
    for (arguments, header, expected) in cases {
        tether.call_tool("echo", &arguments).await.unwrap();
        let call = mock.received("tools/call").pop().unwrap();
        assert_eq!(call.header(header), expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_tool_with_an_invalid_mark_is_dropped_on_http_alone() {
    let invalid = [
        json!({ "a": mirrored("string", "") }),
        json!({ "a": mirrored("string", "two words") }),
        json!({ "a": mirrored("number", "Fraction") }),
        json!({ "a": mirrored("string", "Same"), "b": mirrored("string", "SAME") }),
        json!({ "a": { "type": "array", "items": mirrored("string", "Item") } }),
    ];
    let tools = invalid.iter().enumerate().map(|(n, bad)| tool_with(&n.to_string(), bad.clone()));
    let mock = Mock::new().tools(tools.chain([tool("good")]));
    let (tether, _http) = connect(&mock).await;
    assert_eq!(tether.tools().iter().map(|tool| tool.name()).collect::<Vec<_>>(), ["good"]);
    assert_eq!(Rig::connect(mock.server()).await.tool_names().len(), invalid.len() + 1);
}

#[tokio::test]
async fn a_header_mismatch_lists_again_and_retries_once_with_the_new_headers() {
    let mock = Mock::new().tool("picky", |call| match call.header("mcp-param-region") {
        Some("north") => Script::new().text("served"),
        _ => Script::new().error(-32020, "header mismatch"),
    });
    let (tether, _http) = connect(&mock).await;
    mock.tools([tool_with("picky", json!({ "region": mirrored("string", "Region") }))]);
    tether.call_tool("picky", json!({ "region": "north" })).await.unwrap();
    assert_eq!(count(&mock, "tools/call"), 2);

    assert_fails(tether.call_tool("picky", json!({ "region": "south" })).await, Delivery::Answered);
    assert_eq!(count(&mock, "tools/call"), 4);
}

#[tokio::test]
async fn a_request_on_a_reply_stream_gets_no_response() {
    let ping = "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n\n";
    let mock =
        Mock::new().tool("asks", move |_| Script::new().raw(ping).delay(secs(1) / 4).text("ok"));
    let (tether, http) = connect(&mock).await;
    http.event_streams(true);
    tether.call_tool("asks", json!({})).await.unwrap();
    assert_eq!(count(&mock, "RESPONSE"), 0);
}
