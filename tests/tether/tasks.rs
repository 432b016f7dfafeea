//! Calls that the server runs as tasks, in both forms.

use std::sync::{Arc, Mutex, mpsc};

use mcp_tether::{
    CallOptions, Delivery, Endpoint, ErrorKind, Host, Policy, ProtocolMode, ServerRequest,
    State::*,
    TaskHandle, TaskState,
    testkit::{Era, Mock, Received, Script},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::rig::*;

const EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// A server with one task, `t`, whose status the test sets.
struct Tasks {
    mock: Mock,
    status: Arc<Mutex<Value>>,
}

fn done() -> Value {
    json!({ "content": [{ "type": "text", "text": "done" }] })
}

fn working(interval_ms: u64) -> Value {
    json!({ "taskId": "t", "status": "working", "pollInterval": interval_ms, "pollIntervalMs": interval_ms })
}

fn declares_extension(request: &Received) -> bool {
    request.params()["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"]
        .get(EXTENSION)
        .is_some()
}

impl Tasks {
    fn new(is_extension: bool) -> Self {
        let status = Arc::new(Mutex::new(working(1000)));
        let (created, polled) = (status.clone(), status.clone());
        let mock =
            mock().on("tasks/get", move |_| Script::new().result(polled.lock().unwrap().clone()));
        mock.on("tasks/cancel", answer(json!({}))).on("tasks/update", answer(json!({})));
        mock.tool("act", move |call| {
            let mut task = created.lock().unwrap().clone();
            task["resultType"] = "task".into();
            match is_extension {
                true if declares_extension(call) => Script::new().result(task),
                true => Script::new().error_with(
                    -32021,
                    "no",
                    json!({ "requiredCapabilities": { "extensions": { EXTENSION: {} } } }),
                ),
                false if call.params().get("task").is_some() => {
                    Script::new().result(json!({ "task": task }))
                }
                false => Script::new().text("at once"),
            }
        });
        if is_extension {
            mock.era(Era::Stateless);
        } else {
            let tasks = json!({ "cancel": {}, "requests": { "tools": { "call": {} } } });
            let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {}, "tasks": tasks } });
            mock.on("initialize", answer(hello)).on("tasks/result", answer(done()));
            mock.tools([
                json!({ "name": "act", "execution": { "taskSupport": "required" } }),
                tool("echo"),
            ]);
        }
        Self { mock, status }
    }

    fn both() -> [Self; 2] {
        [false, true].map(Self::new)
    }

    fn set(&self, members: Value) {
        self.status
            .lock()
            .unwrap()
            .as_object_mut()
            .unwrap()
            .extend(members.as_object().unwrap().clone());
    }

    fn complete(&self) {
        self.set(json!({ "status": "completed", "result": done() }));
    }

    async fn connect(&self) -> Rig {
        Rig::connect(self.mock.server()).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_polled_at_its_interval_between_a_floor_and_a_ceiling() {
    for (interval_ms, seconds, polls) in [(2000, 11, 5), (0, 1, 10), (u64::MAX, 130, 2)] {
        for server in Tasks::both() {
            server.set(working(interval_ms));
            let rig = server.connect().await;
            let call = rig.start("act").await;
            sleep(secs(seconds) + secs(1) / 20).await;
            assert_eq!(count(&server.mock, "tasks/get"), polls);
            server.complete();
            assert_eq!(call.await.unwrap().unwrap(), "done");
            assert_eq!(
                [count(&server.mock, "tools/call"), count(&server.mock, "tasks/cancel")],
                [1, 0]
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_status_message_is_progress_and_restarts_the_timeout() {
    for server in Tasks::both() {
        let (rig, (sender, reports)) = (server.connect().await, mpsc::channel());
        let options = CallOptions::new()
            .timeout(secs(5))
            .on_progress(move |it| sender.send((it.progress(), it.message())).unwrap());
        let steps = async {
            for step in ["a", "b", "c"] {
                server.set(json!({ "statusMessage": step }));
                sleep(secs(7) / 2).await;
            }
        };
        let ((outcome, took), ()) =
            tokio::join!(timed(rig.tether.call_tool_with("act", (), options)), steps);
        assert_eq!(assert_fails(outcome, Delivery::Unknown).kind(), ErrorKind::Timeout);
        assert!((secs(12)..=secs(14)).contains(&took), "{took:?}");
        let expected = [(0.001, "a"), (0.002, "b"), (0.003, "c")]
            .map(|(number, text)| (number, Some(text.to_owned())));
        assert_eq!(Vec::from_iter(reports.try_iter()), expected);
        rig.tether.shutdown().await;
        assert_eq!(server.mock.received("tasks/cancel")[0].params()["taskId"], "t");
    }
}

#[tokio::test(start_paused = true)]
async fn a_notification_ends_the_wait_without_a_poll() {
    for (server, method) in
        Tasks::both().into_iter().zip(["notifications/tasks/status", "notifications/tasks"])
    {
        server.set(working(60_000));
        let rig = server.connect().await;
        let call = rig.start("act").await;
        server.complete();
        let status = server.status.lock().unwrap().clone();
        server.mock.play(Script::new().notify(method, status)).await;
        let (outcome, took) = timed(call).await;
        assert_eq!(
            (outcome.unwrap().unwrap().as_str(), count(&server.mock, "tasks/get")),
            ("done", 0)
        );
        assert_took(took, 0);
        let asks_for_them =
            |listen: &Received| listen.params()["notifications"]["taskIds"] == json!(["t"]);
        assert_eq!(
            server.mock.received("subscriptions/listen").iter().any(asks_for_them),
            method == "notifications/tasks"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn polling_goes_on_after_a_crash_or_a_freeze_and_the_tool_is_never_called_again() {
    for fault in [Script::new().crash(), Script::new().mute()] {
        for server in Tasks::both() {
            let rig = server.connect().await;
            let fail = async {
                sleep(secs(3)).await;
                server.mock.play(fault.clone()).await;
                server.complete();
            };
            let call = rig.tether.call_tool_with("act", (), CallOptions::new().repeatable(true));
            assert_eq!(tokio::join!(call, fail).0.unwrap().text(), "done");
            assert_eq!([server.mock.sessions(), count(&server.mock, "tools/call")], [2, 1]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_ends_badly_fails_its_call_with_the_cause() {
    let failed = json!({ "taskId": "t", "status": "failed", "error": { "code": 7, "message": "out of ink" } });
    for (poll, delivery, words) in [
        (Script::new().error(-32602, "gone"), Delivery::Unknown, "has forgotten the call's task"),
        (
            Script::new().error(-32603, "broken"),
            Delivery::Unknown,
            "will not report on the call's task",
        ),
        (
            Script::new().result(json!({ "status": "cancelled", "statusMessage": "by ann" })),
            Delivery::Unknown,
            "cancelled the call's task: by ann",
        ),
        (
            Script::new().result(json!({ "status": "dozing" })),
            Delivery::Unknown,
            r#"no known status: "dozing""#,
        ),
        (Script::new().result(failed), Delivery::Answered, "out of ink"),
    ] {
        for Tasks { mock, .. } in Tasks::both() {
            let poll = poll.clone();
            mock.on("tasks/get", move |_| poll.clone()).on("tasks/result", refuse(7, "out of ink"));
            let rig = Rig::connect(mock.server()).await;
            let (outcome, took) = timed(rig.call("act")).await;
            let error = assert_fails(outcome, delivery);
            assert!(error.to_string().contains(words) && took < secs(10), "{error}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_without_an_id_fails_the_call_clearly() {
    for server in Tasks::both() {
        server.set(json!({ "taskId": 7 }));
        let error = assert_fails(server.connect().await.call("act").await, Delivery::Unknown);
        assert!(error.to_string().contains("no usable taskId"), "{error}");
    }
}

fn answering() -> (Host, mpsc::Receiver<Option<&'static str>>) {
    let (sender, contexts) = mpsc::channel();
    let host = Host::default().on_elicitation(move |request: ServerRequest| {
        sender.send(request.context().copied()).unwrap();
        crate::handlers::accept_after(20)
    });
    (host, contexts)
}

#[tokio::test(start_paused = true)]
async fn a_question_is_asked_once_and_its_answer_outlives_a_crash() {
    let (server, (host, contexts)) = (Tasks::new(true), answering());
    server.set(json!({ "status": "input_required", "inputRequests": { "q": { "method": "elicitation/create", "params": {} } } }));
    server.mock.on("tasks/update", |update| {
        if update.nth() == 1 { die(update) } else { Script::new().result(json!({})) }
    });
    let rig = Rig::connect(server.mock.server().host(host).timeout(secs(10))).await;
    let finish = async {
        assert_eq!(
            seen(&server.mock, "tasks/update", 2).await.params()["inputResponses"]["q"]["action"],
            "accept"
        );
        sleep(secs(3)).await;
        server.complete();
    };
    tokio::join!(rig.tether.call_tool_with("act", (), CallOptions::new().context("ann")), finish)
        .0
        .unwrap();
    assert_eq!(
        (Vec::from_iter(contexts.try_iter()), count(&server.mock, "tasks/update")),
        (vec![Some("ann")], 2)
    );
}

#[tokio::test(start_paused = true)]
async fn the_older_form_asks_its_questions_while_the_result_is_awaited() {
    let (server, (host, contexts)) = (Tasks::new(false), answering());
    server.set(json!({ "status": "input_required" }));
    let related = json!({ "_meta": { "io.modelcontextprotocol/related-task": { "taskId": "t" } } });
    server.mock.on("tasks/result", move |_| {
        Script::new().ask("elicitation/create", related.clone()).result(done())
    });
    let rig = Rig::connect(server.mock.server().host(host).timeout(secs(10))).await;
    let result = rig.tether.call_tool_with("act", (), CallOptions::new().context("ann")).await;
    assert_eq!(
        (result.unwrap().text().as_str(), Vec::from_iter(contexts.try_iter())),
        ("done", vec![Some("ann")])
    );
    let answer = server.mock.journal().iter().find_map(|it| it.json().get("result").cloned());
    assert_eq!(answer.unwrap()["_meta"]["io.modelcontextprotocol/related-task"]["taskId"], "t");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_server_refuses_fails_the_call_with_its_words() {
    let (server, (host, _contexts)) = (Tasks::new(true), answering());
    let question = json!({ "q": { "method": "elicitation/create", "params": {} } });
    server.set(json!({ "status": "input_required", "inputRequests": question }));
    server.mock.on("tasks/update", |_| Script::new().error(-32602, "a name is needed"));
    let rig = Rig::connect(server.mock.server().host(host)).await;
    let error = assert_fails(rig.tether.call_tool("act", ()).await, Delivery::Unknown);
    assert!(error.to_string().contains("a name is needed"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_that_does_not_get_through_is_kept() {
    for server in Tasks::both() {
        let rig = server.connect().await;
        let options = CallOptions::new().timeout(secs(1));
        let task = rig.tether.start_tool("act", (), options).await.unwrap();
        server.mock.on("server/discover", |_| Script::new().delay(secs(5)).standard());
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "tasks": { "cancel": {} } } });
        server.mock.on("initialize", move |_| Script::new().delay(secs(5)).result(hello.clone()));
        rig.tether.reconnect();
        task.cancel().await.unwrap_err();
        seen(&server.mock, "tasks/cancel", 1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_cancels_its_task_even_before_the_handle_or_between_sessions() {
    for server in Tasks::both() {
        let rig = server.connect().await;
        let call = rig.start("act").await;
        server.mock.on("server/discover", |_| Script::new().delay(secs(5)).standard());
        rig.tether.reconnect();
        call.abort();
        seen(&server.mock, "tasks/cancel", 1).await;

        let handle =
            json!({ "resultType": "task", "taskId": "late", "task": { "taskId": "late" } });
        server.mock.tool("act", move |_| Script::new().delay(secs(2)).result(handle.clone()));
        rig.tether.ready().await.unwrap();
        timeout(secs(1), rig.call("act")).await.unwrap_err();
        assert_eq!(seen(&server.mock, "tasks/cancel", 2).await.params()["taskId"], "late");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_task_keeps_its_server_past_every_limit_and_holds_up_no_keepalive() {
    let server = Tasks::new(false);
    let policy = Policy::new().idle_timeout(secs(1)).max_lifetime(secs(2));
    let mut rig = Rig::connect(server.mock.server().policy(policy)).await;
    let mut task = rig.tether.start_tool("act", (), CallOptions::new()).await.unwrap();
    sleep(secs(200)).await;
    assert_eq!((rig.state(), count(&server.mock, "ping")), (Connected, 1));
    assert_eq!(task.status().await.unwrap().state(), TaskState::Working);
    task.cancel().await.unwrap();
    rig.enters(Recycled).await;
    assert_eq!([server.mock.sessions(), count(&server.mock, "tasks/cancel")], [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_stored_handle_is_resumed_by_its_own_server_alone() {
    for (server, is_extension) in Tasks::both().into_iter().zip([false, true]) {
        let first = Rig::connect(server.mock.server().named("s")).await;
        let task = first.tether.start_tool("act", (), CallOptions::new()).await.unwrap();
        let stored = serde_json::to_string(&task.detach().unwrap()).unwrap();
        first.tether.shutdown().await;
        assert_eq!(
            stored,
            format!(
                r#"{{"version":1,"server":"s","is_extension":{is_extension},"tool":"act","id":"t"}}"#
            )
        );
        assert!(
            serde_json::from_str::<TaskHandle>(&stored.replace(":1", ":2"))
                .unwrap_err()
                .to_string()
                .contains("version 2")
        );

        let resume = async |name| {
            Rig::spawn(server.mock.server().named(name))
                .tether
                .resume_task(
                    serde_json::from_str(&stored).unwrap(),
                    CallOptions::new().timeout(secs(5)),
                )
                .await
        };
        assert_eq!(resume("other").await.unwrap_err().kind(), ErrorKind::Task);
        let mut task = resume("s").await.unwrap();
        assert_eq!(task.wait().await.unwrap_err().kind(), ErrorKind::Timeout);
        server.complete();
        assert_eq!(
            [task.wait().await.unwrap().text(), task.wait().await.unwrap().text()],
            ["done"; 2]
        );
        assert_eq!(
            [count(&server.mock, "tools/call"), count(&server.mock, "tasks/cancel")],
            [1, 0]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_optional_task_is_asked_for_only_by_a_host_that_wants_a_handle() {
    let server = Tasks::new(false);
    server.mock.tools([json!({ "name": "act", "execution": { "taskSupport": "optional" } })]);
    let rig = server.connect().await;
    assert_eq!(rig.call("act").await.unwrap(), "at once");
    assert!(rig.tether.start_tool("act", (), CallOptions::new()).await.unwrap().handle().is_some());
    let mut plain = rig.tether.start_tool("slow", (), CallOptions::new()).await.unwrap();
    assert_eq!(
        (plain.handle().is_none(), plain.wait().await.unwrap().text().as_str()),
        (true, "done")
    );
}

/// It shakes hands with a client that offers to, and speaks the stateless revision to any other.
fn of_both_eras() -> Tasks {
    let server = Tasks::new(true);
    server.mock.on(
        "initialize",
        answer(json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } })),
    );
    server.mock.on("tools/list", answer(json!({ "tools": [tool("act")] })));
    server.complete();
    server
}

#[tokio::test(start_paused = true)]
async fn a_server_of_both_eras_is_switched_when_a_tool_needs_it_and_no_call_is_lost() {
    let server = of_both_eras();
    let rig = server.connect().await;
    assert_eq!(count(&server.mock, "server/discover"), 0);
    let running = rig.start("slow").await;
    assert_eq!(rig.call("act").await.unwrap(), "done");
    assert_eq!(running.await.unwrap().unwrap(), "done");
    assert!(rig.tether.server_info().unwrap().revision().is_stateless());
    assert_eq!((server.mock.sessions(), rig.tether.status().retries_left()), (2, 5));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_cannot_or_must_not_switch_is_not_restarted_for_each_call() {
    for (mode, sessions) in [(ProtocolMode::Legacy, 1), (ProtocolMode::Auto, 2)] {
        let server = of_both_eras();
        server.mock.on("server/discover", refuse(-32601, "no such method"));
        let rig = Rig::connect(server.mock.server().protocol(mode)).await;
        for _ in 0..3 {
            assert_fails(rig.call("act").await, Delivery::Answered);
        }
        assert_eq!(server.mock.sessions(), sessions);
    }
}

#[tokio::test(start_paused = true)]
async fn a_raw_request_declares_no_extension_and_gets_an_unknown_result_as_it_came() {
    let server = Tasks::new(true);
    server.mock.tool("odd", answer(json!({ "resultType": "task", "x": 1 })));
    let rig = server.connect().await;
    let result = rig.tether.request("tools/call", json!({ "name": "odd" })).await.unwrap();
    assert_eq!(serde_json::from_str::<Value>(result.get()).unwrap()["x"], 1);
    assert!(!declares_extension(&server.mock.received("tools/call")[0]));
}

#[tokio::test(start_paused = true)]
async fn a_connected_state_follows_a_task_for_as_long_as_its_session_lasts() {
    let server = Tasks::new(true);
    let endpoint = Endpoint::new(server.mock.server()).unwrap();
    let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
    let fail = async {
        seen(&server.mock, "tasks/get", 2).await;
        crash(&server.mock).await;
    };
    let (outcome, took) =
        timed(async { tokio::join!(connected.call_tool("act", ()), fail).0 }).await;
    assert_fails(outcome, Delivery::Unknown);
    assert!(took <= secs(4), "{took:?}");
}

#[cfg(feature = "http")]
#[tokio::test]
async fn on_http_the_name_header_is_the_tasks_id() {
    let server = Tasks::new(true);
    server.set(working(0));
    let http = server.mock.serve_http(0).await.unwrap();
    let rig =
        Rig::spawn(mcp_tether::Server::http(http.url()).host(Host::default().without_state_dir()));
    let mut task = rig.tether.start_tool("act", (), CallOptions::new()).await.unwrap();
    task.status().await.unwrap();
    task.cancel().await.unwrap();
    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(server.mock.received(method)[0].header("mcp-name"), Some("t"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_connected_state_starts_a_task_and_follows_it() {
    for server in Tasks::both() {
        let endpoint = Endpoint::new(server.mock.server()).unwrap();
        let connected = endpoint.connecting().connect(&endpoint).await.unwrap();
        let mut task = connected.start_tool("act", (), CallOptions::new()).await.unwrap();
        assert_eq!(task.status().await.unwrap().state(), TaskState::Working);
        server.complete();
        assert_eq!(task.wait().await.unwrap().text(), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_graceful_reconnect_waits_for_an_open_task() {
    for server in Tasks::both() {
        let tether = mcp_tether::Tether::connect(server.mock.server()).await.unwrap();
        let mut task = tether.start_tool("act", (), CallOptions::new()).await.unwrap();
        tether.reconnect_gracefully();
        let (result, ()) = tokio::join!(task.wait(), async {
            sleep(secs(20)).await;
            assert_eq!(server.mock.sessions(), 1);
            server.complete();
        });
        assert_eq!(result.unwrap().text(), "done");
        drop(task);
        sleep(secs(5)).await;
        assert_eq!(server.mock.sessions(), 2);
    }
}
