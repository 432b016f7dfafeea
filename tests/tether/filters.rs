//! A filter holds on every path to a tool.

use mcp_tether::{CallOptions, Delivery, Endpoint, Tether, Tool, testkit::Mock};
use serde_json::json;

fn names(tools: &[Tool]) -> Vec<&str> {
    tools.iter().map(Tool::name).collect()
}

/// A macro, because a `Tether` and a `Connected` have these methods and no trait in common.
macro_rules! assert_echo_is_hidden {
    ($caller:expr) => {
        assert_eq!(names(&$caller.tools()), ["sleep"]);
        let listed = $caller.request("tools/list", json!({})).await.unwrap();
        assert!(listed.get().contains("sleep") && !listed.get().contains("echo"), "{listed}");
        let errors = [
            $caller.call_tool("echo", ()).await.unwrap_err(),
            $caller.request("tools/call", json!({ "name": "echo" })).await.unwrap_err(),
            $caller.request("tools/call", json!({ "name": ["echo"] })).await.unwrap_err(),
            $caller.start_tool("echo", (), CallOptions::new()).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.delivery()), [Delivery::NotRun; 4]);
    };
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_is_neither_listed_nor_run_by_a_tether_or_an_endpoint() {
    let mock = Mock::new();
    let server = mock.server().exclude_tools(["ec*"]);
    let tether = Tether::connect(server.clone()).await.unwrap();
    assert_echo_is_hidden!(tether);
    let endpoint = Endpoint::new(server).unwrap();
    let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
    assert_echo_is_hidden!(connected);
    assert!(mock.received("tools/call").is_empty());
}
