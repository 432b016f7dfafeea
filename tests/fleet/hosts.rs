//! What a host needs of a whole fleet: one approval hook, all resources and prompts, a catalog for its model.

use mcp_tether::{
    Approval, ErrorKind, Fleet, Host,
    testkit::{Mock, Script},
};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_fleets_approval_hook_holds_for_every_server_however_it_comes() {
    let fleet =
        Fleet::with_host(Host::default().on_tool_call(|_| async { Approval::Deny("no".into()) }));
    let (mock, lenient) =
        (Mock::new(), Host::default().on_tool_call(|_| async { Approval::Allow }));
    fleet.reload(config([("plain", mock.server()), ("lenient", mock.server().host(lenient))]));
    fleet.add(mock.server().named("added").host(Host::default())).unwrap();
    for member in fleet.members() {
        let by_name = call(&fleet, &format!("mcp__{}__echo", member.name())).await;
        let direct = member.tether().unwrap().call_tool("echo", ()).await;
        assert_eq!(
            [by_name.unwrap_err().kind(), direct.unwrap_err().kind()],
            [ErrorKind::Denied; 2]
        );
    }
    assert_eq!((fleet.members().len(), mock.received("tools/call").len()), (3, 0));
}

#[tokio::test]
async fn a_tool_for_an_app_is_not_in_the_models_catalog_and_the_host_can_still_call_it() {
    let for_whom =
        |name, visibility| json!({ "name": name, "_meta": { "ui": { "visibility": visibility } } });
    let mock = Mock::new().tools([
        for_whom("app", json!(["app"])),
        for_whom("both", json!(["app", "model"])),
        tool("plain"),
    ]);
    let fleet =
        settled([("s", mock.on("tools/call", |_| Script::new().text("ran")).server())]).await;
    assert_eq!(names(&fleet), ["mcp__s__both", "mcp__s__plain"]);
    assert_eq!(call(&fleet, "mcp__s__app").await.unwrap_err().kind(), ErrorKind::UnknownTool);
    assert_eq!(fleet.members()[0].tools().len(), 3);
    assert_eq!(fleet.call_server_tool("s", "app", ()).await.unwrap().text(), "ran");
}

#[tokio::test]
async fn resources_and_prompts_come_from_each_server_and_one_error_hides_no_other_list() {
    let broken = Mock::new().on("resources/list", |_| Script::new().error(-32603, "broken"));
    let fleet = settled([("b", Mock::new().server()), ("a", broken.server())]).await;
    let resources = fleet.list_resources().await;
    let lengths: Vec<_> = resources
        .iter()
        .map(|(member, list)| (member.name(), list.as_ref().ok().map(Vec::len)))
        .collect();
    assert_eq!(lengths, [("a", None), ("b", Some(1))]);
    assert_eq!(
        [fleet.list_prompts().await.len(), fleet.list_resource_templates().await.len()],
        [2, 2]
    );
}

#[cfg(feature = "http")]
#[tokio::test]
async fn a_lazy_server_is_started_only_for_a_list_that_it_offers() {
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {}, "prompts": {} } });
    let mock = Mock::new().on("initialize", move |_| Script::new().result(hello.clone()));
    let (scratch, http) = (Scratch::new(), mock.serve_http(0).await.unwrap());
    let server = mcp_tether::Server::http(http.url()).host(scratch.host()).lazy(true);
    settled([("s", server.clone())]).await.shutdown().await;
    let fleet = settled([("s", server)]).await;
    assert_eq!(
        (fleet.list_resources().await.len(), state(&fleet, "s")),
        (0, mcp_tether::State::Recycled)
    );
    assert_eq!(
        (fleet.list_prompts().await.len(), state(&fleet, "s")),
        (1, mcp_tether::State::Connected)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_a_reload_passes_on_is_rewritten_once() {
    let fleet = Fleet::with_host(Host::default().on_tool_call(|call| async move {
        let mut arguments: serde_json::Value =
            serde_json::from_str(call.arguments().get()).unwrap();
        arguments["message"] = format!("{}!", arguments["message"].as_str().unwrap_or("")).into();
        Approval::Rewrite(arguments)
    }));
    let mock = Mock::new();
    let server = mock.server().max_concurrent_calls(1);
    fleet.reload(config([("a", server.clone())]));
    fleet.settled().await;
    let pause = |ms| tokio::time::sleep(std::time::Duration::from_millis(ms));
    let (slow, waiting, ()) = tokio::join!(
        fleet.call_tool("mcp__a__sleep", json!({ "ms": 3000 })),
        async {
            pause(500).await;
            call(&fleet, "mcp__a__echo").await
        },
        async {
            pause(1000).await;
            fleet.reload(config([("a", server.protocol(mcp_tether::ProtocolMode::Legacy))]));
        }
    );
    assert_eq!([slow.unwrap().text(), waiting.unwrap()], ["slept", "hi!"]);
}
