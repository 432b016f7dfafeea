//! A server's question belongs to the call that caused it, when that is certain.

use std::sync::mpsc;

use mcp_tether::{
    CallOptions, Cancellation, Delivery, Error, Host, ServerRequest, Tether,
    testkit::{Era, Mock, Script},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::rig::*;

type Dialogs = mpsc::Receiver<(Option<&'static str>, Cancellation)>;

/// A person takes this long over each question.
fn host(seconds: u64) -> (Host, Dialogs) {
    let (sender, dialogs) = mpsc::channel();
    let host = Host::default().on_elicitation(move |request: ServerRequest| {
        assert_eq!(
            request.certain_context::<&str>().is_some(),
            request.params()["is_input"] == true
        );
        sender.send((request.context().copied(), request.cancellation())).unwrap();
        crate::handlers::accept_after(seconds)
    });
    (host, dialogs)
}

fn asking() -> Mock {
    mock().tool("ask", |_| Script::new().ask("elicitation/create", json!({})).text("thanks"))
}

async fn ask(tether: &Tether, who: &'static str) -> Result<String, Error> {
    Ok(tether.call_tool_with("ask", (), CallOptions::new().context(who)).await?.text())
}

#[tokio::test(start_paused = true)]
async fn a_question_has_a_context_only_while_nothing_else_may_be_running() {
    let (mock, (host, dialogs)) = (asking(), host(0));
    let rig = Rig::connect(mock.server().host(host)).await;
    let context =
        async || ask(&rig.tether, "ann").await.map(|_| dialogs.recv().unwrap().0).unwrap();
    assert_eq!(context().await, Some("ann"));
    let other = rig.start("slow").await;
    assert_eq!(context().await, None);
    other.abort();
    sleep(secs(50)).await;
    assert_eq!(context().await, None, "the abandoned call may still be running");
    sleep(secs(51)).await;
    assert_eq!(context().await, Some("ann"), "its late reply shows that it has ended");
}

#[tokio::test(start_paused = true)]
async fn dropping_the_call_cancels_its_dialog_and_answers_the_server() {
    let (mock, (host, dialogs)) = (asking(), host(200));
    let rig = Rig::connect(mock.server().host(host)).await;
    timeout(secs(1), ask(&rig.tether, "ann")).await.unwrap_err();
    let (response, took) = timed(seen(&mock, "RESPONSE", 1)).await;
    assert_took(took, 0);
    assert_eq!(response.json()["result"], json!({ "action": "cancel" }));
    assert!(dialogs.recv().unwrap().1.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_dialog_pauses_the_timeout_of_its_own_call_alone() {
    let input = json!({ "resultType": "input_required", "inputRequests": { "q": { "method": "elicitation/create", "params": { "is_input": true } } } });
    let stateless = mock().era(Era::Stateless).tool("ask", move |call| {
        match call.params().get("inputResponses") {
            None => Script::new().result(input.clone()),
            Some(_) => Script::new().text("thanks"),
        }
    });
    for mock in [asking(), stateless] {
        let (host, dialogs) = host(20);
        let rig = Rig::connect(mock.server().host(host).timeout(secs(5))).await;
        let unrelated = async {
            settle().await;
            timed(rig.call("hang")).await
        };
        let (asked, (unrelated, took)) = tokio::join!(ask(&rig.tether, "ann"), unrelated);
        assert_eq!((asked.unwrap().as_str(), dialogs.recv().unwrap().0), ("thanks", Some("ann")));
        assert_fails(unrelated, Delivery::Unknown);
        assert_took(took, 5);
    }
}

#[cfg(feature = "http")]
#[tokio::test]
async fn a_question_on_a_calls_own_http_stream_is_certain_among_many() {
    let mock = mock().tool("ask", |call| {
        Script::new()
            .delay(secs(1) / 10)
            .ask("elicitation/create", call.params()["arguments"].clone())
            .text("thanks")
    });
    let http = mock.serve_http(0).await.unwrap();
    http.event_streams(true);
    let (sender, pairs) = mpsc::channel();
    let host = Host::default().without_state_dir().on_elicitation(move |request: ServerRequest| {
        sender
            .send((request.params()["caller"].as_u64(), request.certain_context::<u64>().copied()))
            .unwrap();
        crate::handlers::accept_after(0)
    });
    let tether = Tether::connect(mcp_tether::Server::http(http.url()).host(host)).await.unwrap();
    let call = |caller: u64| {
        tether.call_tool_with(
            "ask",
            json!({ "caller": caller }),
            CallOptions::new().context(caller),
        )
    };
    tokio::try_join!(call(1), call(2), call(3)).unwrap();
    let mut pairs: Vec<_> = pairs.try_iter().collect();
    pairs.sort_unstable();
    assert_eq!(pairs, [1, 2, 3].map(|caller| (Some(caller), Some(caller))));
}

#[tokio::test(start_paused = true)]
async fn a_call_passes_on_a_clients_parameter_and_takes_no_log_message_on_a_guess() {
    let log = json!({ "level": "info", "data": "of an earlier call" });
    let mock = mock().tool("act", move |_| {
        Script::new().notify("notifications/message", log.clone()).text("done")
    });
    let (rig, (sender, heard)) = (Rig::connect(mock.server()).await, mpsc::channel());
    let options = CallOptions::new()
        .param("vendor", &serde_json::value::to_raw_value(&[1]).unwrap())
        .on_notice(move |notice| sender.send(notice).unwrap());
    rig.tether.call_tool_with("act", (), options).await.unwrap();
    assert_eq!(mock.received("tools/call")[0].params()["vendor"], json!([1]));
    assert!(heard.try_recv().is_err());
}
