//! Reading, building and storing tools, results and errors.

use mcp_tether::{Delivery, Error, ErrorKind, RpcError, Tool, ToolResult};
use serde_json::{Value, from_value, json, to_value};

#[test]
fn annotations_have_the_defaults_of_the_specification() {
    let hints = |annotations: Value| {
        let tool: Tool = from_value(json!({ "name": "t", "annotations": annotations })).unwrap();
        [tool.is_read_only(), tool.is_destructive(), tool.is_idempotent(), tool.is_open_world()]
    };
    for unusable in
        [Value::Null, json!({}), json!({ "readOnlyHint": "true", "destructiveHint": 0 })]
    {
        assert_eq!(hints(unusable), [false, true, false, true]);
    }
    assert_eq!(
        hints(json!({ "readOnlyHint": true, "destructiveHint": true })),
        [true, false, true, true]
    );
    let mild = json!({ "destructiveHint": false, "idempotentHint": true, "openWorldHint": false });
    assert_eq!(hints(mild), [false, false, true, false]);
}

#[test]
fn a_result_as_text_leaves_nothing_out_and_says_nothing_twice() {
    let content = json!([
        { "type": "text", "text": "plain" },
        { "type": "resource", "resource": { "uri": "file:///a", "text": "inside" } },
        { "type": "resource", "resource": { "uri": "file:///b", "mimeType": "a/b", "blob": "YWJjZA==" } },
        { "type": "resource_link", "uri": "file:///c", "name": "c", "description": "see this" },
        { "type": "image", "mimeType": "image/png", "data": "YWJj" },
        { "type": "future" },
    ]);
    let text = |result| from_value::<ToolResult>(result).unwrap().to_text();
    assert_eq!(
        Vec::from_iter(
            text(json!({ "content": content, "structuredContent": { "n": 1 } })).lines()
        ),
        [
            "plain",
            "[resource, file:///a]",
            "inside",
            "[resource, file:///b, a/b, 4 bytes]",
            "[resource_link, c, file:///c]",
            "see this",
            "[image, image/png, 3 bytes]",
            r#"{"type":"future"}"#,
            r#"{"n":1}"#
        ]
    );
    let repeated = json!([{ "type": "text", "text": "{ \"n\": 1 }" }]);
    assert_eq!(
        text(json!({ "content": repeated, "structuredContent": { "n": 1 } })),
        r#"{ "n": 1 }"#
    );
    for (block, parts) in [(r#"{"b":[1,2],"a":"\u0078"}"#, 1), (r#"{"a":"x","b":[2,1]}"#, 2)] {
        let content = json!([{ "type": "text", "text": block }]);
        let result = json!({ "content": content, "structuredContent": { "a": "x", "b": [1, 2] } });
        assert_eq!(text(result).lines().count(), parts, "{block}");
    }
}

#[test]
fn results_and_errors_cross_to_rmcps_types_and_back() {
    let theirs: rmcp::model::CallToolResult =
        from_value(to_value(ToolResult::from_error_text("no")).unwrap()).unwrap();
    let ours: ToolResult = from_value(to_value(theirs).unwrap()).unwrap();
    assert_eq!((ours.text().as_str(), ours.is_error()), ("no", true));
    assert!(from_value::<ToolResult>(json!("text")).is_err());

    let theirs = rmcp::ErrorData::invalid_params("wrong", Some(json!([1])));
    let ours: RpcError = from_value(to_value(theirs).unwrap()).unwrap();
    assert_eq!(ours, RpcError::new(RpcError::INVALID_PARAMS, "wrong").with_data(json!([1])));
}

#[test]
fn an_error_is_stored_with_a_version_and_read_back_whole() {
    let lost = Error::new(ErrorKind::Connection, "gone\n").with_unknown_delivery();
    let stored = r#"{"version":1,"kind":"connection","delivery":"unknown","message":"gone\\n"}"#;
    assert_eq!(serde_json::to_string(&lost).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Error>(stored).unwrap().to_string(), lost.to_string());
    assert!(serde_json::from_str::<Error>(&stored.replace(":1", ":2")).is_err());

    let answered: Error =
        from_value(to_value(Error::from(RpcError::new(7, "no"))).unwrap()).unwrap();
    assert_eq!(
        (answered.delivery(), answered.rpc().map(RpcError::code)),
        (Delivery::Answered, Some(7))
    );
}

#[test]
fn structured_content_is_left_out_of_the_text_only_if_the_blocks_carry_it() {
    for (blocks, structured, is_carried) in [
        (&["a file"][..], json!({ "content": "a file" }), true),
        (&["[1, 2]"], json!({ "result": [1, 2] }), true),
        (&["1", "2"], json!({ "result": [1, 2] }), true),
        (&["1"], json!({ "result": [1, 2] }), false),
        (&["a file"], json!({ "content": "a file", "size": 6 }), false),
        (&["done"], json!({ "content": "a file" }), false),
    ] {
        let content = Vec::from_iter(blocks.iter().map(|it| json!({ "type": "text", "text": it })));
        let result = json!({ "content": content, "structuredContent": structured });
        let text = from_value::<ToolResult>(result).unwrap().to_text();
        assert_eq!(text == blocks.join("\n"), is_carried, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_reads_results_and_answers_forms_with_its_own_types() {
    use mcp_tether::{
        Host, ServerRequest, Tether,
        testkit::{Mock, Script},
    };

    #[derive(Debug, PartialEq, serde::Deserialize, serde::Serialize)]
    struct Person {
        name: String,
        age: Option<u8>,
    }
    let ada = || Person { name: "Ada".into(), age: None };

    let result = json!({ "content": [], "structuredContent": { "name": "Ada" } });
    let result = from_value::<ToolResult>(result).unwrap();
    assert_eq!(result.structured_as::<Person>().unwrap(), ada());
    assert!(result.structured_as::<u8>().is_err());
    assert_eq!(ToolResult::from_text("hi").structured_as::<Option<Person>>().unwrap(), None);

    let host = Host::default().on_elicitation(move |form: ServerRequest| async move {
        assert!(form.accept("not an object").is_err());
        form.accept(ada())
    });
    let mock = Mock::new();
    let _tether = Tether::connect(mock.server().host(host)).await.unwrap();
    let schema = json!({ "type": "object", "properties": { "name": { "type": "string" } } });
    let form = json!({ "message": "Who?", "requestedSchema": schema });
    let replies = mock.play(Script::new().ask("elicitation/create", form)).await;
    assert_eq!(replies[0]["result"], json!({ "action": "accept", "content": { "name": "Ada" } }));
}
