//! Finding the server of a tool, a resource, a prompt or a task.

use mcp_tether::{
    CallOptions, ErrorKind,
    testkit::{Era, Mock, Script},
};
use serde_json::{Value, json};

use crate::support::*;

fn listing(uri: &str, template: &str, prompt: &str) -> Mock {
    let answer = |result: Value| move |_: &_| Script::new().result(result.clone());
    let templates = json!({ "resourceTemplates": [{ "uriTemplate": template, "name": "t" }] });
    Mock::new()
        .on("resources/list", answer(json!({ "resources": [{ "uri": uri, "name": "r" }] })))
        .on("resources/templates/list", answer(templates))
        .on("prompts/list", answer(json!({ "prompts": [{ "name": prompt }, { "name": "both" }] })))
}

#[tokio::test(start_paused = true)]
async fn a_resource_and_a_prompt_come_from_the_server_that_lists_them() {
    let mocks = [listing("b://listed", "a://{x}", "of_a"), listing("b://1", "b://{x}", "of_b")];
    let fleet = settled([("a", mocks[0].server()), ("b", mocks[1].server())]).await;
    let received = |method| mocks.each_ref().map(|mock| mock.received(method).len());
    for (uri, reads) in [("a://1", [1, 0]), ("b://2", [1, 1]), ("b://listed", [2, 1])] {
        fleet.read_resource(uri).await.unwrap();
        assert_eq!(received("resources/read"), reads, "{uri}");
    }
    assert_eq!(fleet.read_resource("c://1").await.unwrap_err().kind(), ErrorKind::UnknownServer);

    fleet.get_prompt("of_b", ()).await.unwrap();
    let ambiguous = fleet.get_prompt("both", ()).await.unwrap_err();
    assert!(ambiguous.to_string().contains("name one of `a`, `b`"), "{ambiguous}");
    assert_eq!(received("prompts/get"), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_found_by_its_name_in_the_catalog() {
    let fleet = settled([("a", offering(&["x", "y"]).server().exclude_tools(["y"]))]).await;
    assert_eq!(fleet.tool("mcp__a__x").unwrap().tool().name(), "x");
    assert!(fleet.tool("mcp__a__y").is_none() && fleet.tool("x").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_task_is_started_by_name_and_resumed_on_its_own_server() {
    let task = |kind: &str, status: &str| {
        let result = json!({ "content": [{ "type": "text", "text": "built" }] });
        let task = json!({ "resultType": kind, "taskId": "t", "status": status, "result": result });
        move |_: &_| Script::new().result(task.clone())
    };
    let builder = Mock::new().era(Era::Stateless).tool("build", task("task", "working"));
    builder.on("tasks/get", task("complete", "completed"));
    let fleet = settled([("a", Mock::new().server()), ("b", builder.server())]).await;

    let started = fleet.start_tool("mcp__b__build", (), CallOptions::new()).await.unwrap();
    let handle = started.detach().unwrap();
    let mut resumed = fleet.resume_task(handle.clone(), CallOptions::new()).await.unwrap();
    assert_eq!(resumed.wait().await.unwrap().text(), "built");
    assert_eq!(builder.received("tools/call").len(), 1);

    fleet.remove("b");
    let orphan = fleet.resume_task(handle, CallOptions::new()).await.unwrap_err();
    assert_eq!(orphan.kind(), ErrorKind::Task);
}

#[tokio::test(start_paused = true)]
async fn a_resource_waits_for_the_replacement_of_its_server() {
    let mocks = [listing("b://listed", "a://{x}", "of_a"), listing("b://1", "b://{x}", "of_b")];
    let [a, b] = mocks.each_ref().map(Mock::server);
    let fleet = settled([("a", a.clone()), ("b", b.clone())]).await;
    fleet.reload(config([("a", a.protocol(mcp_tether::ProtocolMode::Legacy)), ("b", b)]));
    fleet.read_resource("b://listed").await.unwrap();
    assert_eq!(mocks.map(|mock| mock.received("resources/read").len()), [1, 0]);
}
