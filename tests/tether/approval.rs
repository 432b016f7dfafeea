//! The approval hook: no call goes around it.

use std::future::ready;

use mcp_tether::{
    Approval, CallOptions, Delivery, Endpoint, ErrorKind, Host, PendingCall, Policy,
    State::*,
    testkit::{Mock, Script},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{line::*, rig::*};

fn denies_destructive_tools() -> Host {
    Host::default().on_tool_call(|call| {
        ready(match call.tool().is_destructive() {
            true => Approval::Deny(format!(
                "{} on {} may destroy things",
                call.tool().name(),
                call.server()
            )),
            false => Approval::Allow,
        })
    })
}

fn reader_and_writer() -> Mock {
    let read = json!({ "name": "read", "annotations": { "readOnlyHint": true } });
    Mock::new().tools([read, tool("write")]).on("tools/call", |_| Script::new().text("ran"))
}

#[tokio::test(start_paused = true)]
async fn a_call_is_judged_just_after_the_start_and_on_a_parked_server() {
    let (mock, line) = (reader_and_writer(), Line::default());
    let mut rig = Rig::spawn(line.to(&mock).named("files").host(denies_destructive_tools()));
    let denied = assert_fails(rig.call("write").await, Delivery::NotRun);
    assert_eq!(
        (denied.kind(), denied.to_string().as_str()),
        (ErrorKind::Denied, "the call was denied: write on files may destroy things")
    );
    line.lose(mcp_tether::FailureKind::Malware);
    rig.until(Parked).await;
    sleep(secs(10)).await;
    assert_eq!(assert_fails(rig.call("write").await, Delivery::NotRun).kind(), ErrorKind::Denied);
    assert_eq!(
        assert_fails(rig.call("unlisted").await, Delivery::NotRun).kind(),
        ErrorKind::UnknownTool
    );
    assert_eq!(count(&mock, "tools/call"), 0);
    assert_eq!(rig.call("read").await.unwrap(), "ran");
}

/// A server in Go reads keys in any case, and takes the long s and the Kelvin sign for letters.
#[tokio::test(start_paused = true)]
async fn no_other_spelling_of_a_key_carries_arguments_past_it() {
    let mock = reader_and_writer();
    let rig = Rig::connect(mock.server().host(denies_destructive_tools())).await;
    let unseen = serde_json::value::to_raw_value(&json!({ "path": "/" })).unwrap();
    for key in ["Arguments", "argument\u{17f}", "NAME"] {
        rig.tether.request("tools/call", json!({ "name": "read", key: unseen })).await.unwrap();
        let options = CallOptions::new().param(key, &unseen).param("tas\u{212a}", &unseen);
        rig.tether.call_tool_with("read", (), options).await.unwrap();
    }
    let calls = mock.received("tools/call");
    assert_eq!(calls.len(), 6);
    for call in calls {
        assert!(!call.params().to_string().contains("path"), "{}", call.params());
    }
}

#[tokio::test(start_paused = true)]
async fn no_raw_request_notification_task_or_typed_state_goes_around_it() {
    let mock = reader_and_writer();
    let server = mock.server().host(denies_destructive_tools());
    let (rig, write) = (Rig::spawn(server.clone()), json!({ "name": "write" }));
    let twice =
        serde_json::value::RawValue::from_string(r#"{"name":"read","name":"write"}"#.into());
    let endpoint = Endpoint::new(server).unwrap();
    let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
    for outcome in [
        rig.tether.request("tools/call", &write).await.map(drop),
        rig.tether.request("tools/call", twice.unwrap()).await.map(drop),
        rig.tether.request("tools/call", json!({ "name": ["write"] })).await.map(drop),
        rig.tether.notify("tools/call", &write).await,
        rig.tether.start_tool("write", (), CallOptions::new()).await.map(drop),
        connected.call_tool("write", ()).await.map(drop),
    ] {
        assert_fails(outcome, Delivery::NotRun);
    }
    assert_eq!(count(&mock, "tools/call"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_hook_sees_the_context_and_rewrites_the_arguments_and_its_time_is_not_the_calls() {
    let host = Host::default().on_tool_call(|call: PendingCall| async move {
        sleep(secs(10_000)).await;
        Approval::Rewrite(json!({ "was": call.arguments().get(), "for": call.context::<&str>() }))
    });
    let mock = mock().tool("work", |_| Script::new().delay(secs(4)).text("done"));
    let policy = Policy::new().idle_timeout(secs(1));
    let rig = Rig::spawn(mock.server().host(host).timeout(secs(5)).policy(policy));
    let options = CallOptions::new().context("ann");
    rig.tether.call_tool_with("work", json!({ "a": 1 }), options).await.unwrap();
    rig.tether.request("tools/call", json!({ "name": "work", "extra": 1 })).await.unwrap();
    let sent = mock.received("tools/call");
    assert_eq!(sent[0].params()["arguments"], json!({ "was": r#"{"a":1}"#, "for": "ann" }));
    assert_eq!(
        (&sent[1].params()["arguments"]["was"], &sent[1].params()["extra"]),
        (&json!("{}"), &json!(1))
    );
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_panics_or_a_tool_that_changes_meanwhile_fails_that_call_unsent() {
    let mock = reader_and_writer();
    let changed = mock.clone();
    let host = Host::default().on_tool_call(move |call| {
        assert!(call.tool().is_read_only(), "a bug");
        let mock = changed.tools([tool("read")]);
        async move {
            mock.play(Script::new().notify("notifications/tools/list_changed", json!({}))).await;
            sleep(secs(1)).await;
            Approval::Allow
        }
    });
    let rig = Rig::spawn(mock.server().host(host));
    for (tool, words) in [("write", "a bug"), ("read", "has changed")] {
        let error = assert_fails(rig.call(tool).await, Delivery::NotRun);
        assert!(error.to_string().contains(words), "{error}");
    }
    assert_eq!((count(&mock, "tools/call"), rig.state()), (0, Connected));
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_a_call_that_waits_for_approval() {
    let mock = mock();
    let rig =
        Rig::connect(mock.server().host(Host::default().on_tool_call(|_| std::future::pending())))
            .await;
    let call = rig.start("echo").await;
    rig.tether.shutdown().await;
    assert_eq!(
        assert_fails(eventually(call).await.unwrap(), Delivery::NotRun).kind(),
        ErrorKind::Stopped
    );
}
