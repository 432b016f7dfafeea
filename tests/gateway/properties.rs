//! What holds for every conversation: with no fault, with faults, and with a second host.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_tether::testkit::{Era, Mock, Received, Script};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{FileFailurePersistence, RngSeed},
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{
    conversation::{self, REVISIONS},
    host::*,
};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(
            "proptest-regressions/gateway.txt",
        ))),
        ..ProptestConfig::default()
    })]

    #[test]
    fn neither_side_can_tell_that_the_gateway_is_there(
        revision in select(&REVISIONS[..]),
        script in vec(any::<u8>(), 0..150),
    ) {
        conversation::check(revision, &script);
    }

    #[test]
    fn a_fault_costs_the_host_a_delay_or_a_call_with_a_true_verdict(
        revision in select(&REVISIONS[..]),
        steps in vec(step(), 0..24),
    ) {
        on_virtual_time(recover(revision, steps));
    }

    #[test]
    fn nothing_of_one_host_reaches_the_other(
        revisions in [select(&REVISIONS[3..]), select(&REVISIONS[3..])],
        era in select(&[Era::Handshake, Era::Stateless][..]),
        steps in vec((0..2usize, 0..10u8), 0..24),
    ) {
        on_virtual_time(share(revisions, era, steps));
    }
}

fn on_virtual_time(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test);
}

/// Reads for this long, and answers each request with `answer`.
async fn read_for(host: &mut PlainHost, time: Duration, answer: &Value) -> Vec<Value> {
    let (end, mut read) = (Instant::now() + time, Vec::new());
    while let Ok(message) = timeout_at(end, host.next(|_| true)).await {
        if message.get("method").is_some() && message.get("id").is_some() {
            host.send(json!({ "id": message["id"], "result": answer })).await;
        }
        read.push(message);
    }
    read
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Call(&'static str),
    List,
    Wait(u64),
    Crash,
    Freeze,
    /// Whether the server crashes at each start from now on.
    Break(bool),
    /// It has another tool, and says nothing of that.
    Upgrade,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => select(&["echo", "echo", "sleep", "crash"][..]).prop_map(Step::Call),
        2 => Just(Step::List),
        4 => select(&[0, 1, 20, 200][..]).prop_map(Step::Wait),
        3 => select(&[Step::Crash, Step::Crash, Step::Freeze, Step::Upgrade][..]),
        1 => any::<bool>().prop_map(Step::Break),
    ]
}

async fn recover(revision: &str, steps: Vec<Step>) {
    let is_stateless = revision == STATELESS;
    let opening = if is_stateless { "server/discover" } else { "initialize" };
    let mock = Mock::new()
        .era(if is_stateless { Era::Stateless } else { Era::Handshake })
        .tool("crash", |_| Script::new().crash())
        .on("notifications/initialized", |_| Script::new().ask("roots/list", json!({})));
    let break_start = |is_broken: bool| {
        mock.on(
            opening,
            move |_| if is_broken { Script::new().crash() } else { Script::new().standard() },
        )
    };
    let mut host = PlainHost::greet(&alone(mock.server(), options().isolate(true)), revision).await;
    let roots = json!({ "roots": [] });
    let mut expected = vec![opening];
    if is_stateless {
        host.begin(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        )
        .await;
        expected.push("subscriptions/listen");
    } else {
        host.ask("logging/setLevel", json!({ "level": "error" })).await;
        host.ask("resources/subscribe", json!({ "uri": "test://greeting" })).await;
        expected.extend([
            "notifications/initialized",
            "logging/setLevel",
            "resources/subscribe",
            "RESPONSE",
        ]);
    }
    host.names("tools").await;
    read_for(&mut host, Duration::from_secs(1), &roots).await;

    let (mut sent, mut read) = (BTreeMap::new(), Vec::new());
    let ending = [Step::Break(false), Step::Wait(900), Step::Call("echo"), Step::Wait(400)];
    for (number, step) in steps.iter().copied().chain(ending).enumerate() {
        match step {
            Step::Call(tool) => {
                let arguments = json!({ "message": number.to_string(), "ms": 5000 });
                let id =
                    host.begin("tools/call", json!({ "name": tool, "arguments": arguments })).await;
                sent.insert(id, Some((tool, number.to_string())));
            }
            Step::List => _ = sent.insert(host.begin("tools/list", json!({})).await, None),
            Step::Wait(seconds) => {
                let until = Instant::now() + Duration::from_millis(seconds * 1000 + 1);
                read.extend(read_for(&mut host, until - Instant::now(), &roots).await);
            }
            Step::Crash => drop(mock.play(Script::new().crash()).await),
            Step::Freeze => drop(mock.play(Script::new().freeze(Duration::from_secs(100))).await),
            Step::Break(is_broken) => drop(break_start(is_broken)),
            Step::Upgrade => drop(mock.tool(&format!("new{number}"), |_| Script::new())),
        }
    }

    let (journal, last) = (mock.journal(), sent.keys().max().copied());
    for (id, call) in sent {
        let replies =
            Vec::from_iter(read.iter().filter(|it| it["id"] == id && it.get("method").is_none()));
        let [reply] = replies[..] else { panic!("{call:?} has the replies {replies:?}") };
        let result = &reply["result"];
        let Some((tool, mark)) = call else {
            assert_eq!(result["tools"][0]["name"], "echo", "the tools were withdrawn: {reply}");
            continue;
        };
        let runs = journal.iter().filter(|it| it.arguments()["message"] == mark).count();
        match result["_meta"]["mcp-tether/delivery"].as_str() {
            Some(verdict) => assert!(
                runs <= usize::from(verdict == "unknown") && Some(id) != last,
                "{runs}: {reply}"
            ),
            None => {
                assert_eq!((text(result), runs), (if tool == "echo" { &mark } else { "slept" }, 1))
            }
        }
    }
    let first = |session, method| {
        journal.iter().position(|it| (it.session(), it.method()) == (session, method))
    };
    for session in 2..=mock.sessions() {
        let Some(call) = first(session, "tools/call") else { continue };
        for method in &expected {
            let given = first(session, method).filter(|it| *it < call);
            let given = &journal[given.unwrap_or_else(|| panic!("a call has overtaken {method}"))];
            assert_eq!(given.params(), journal[first(1, method).unwrap()].params());
        }
    }
    let changes =
        read.iter().filter(|it| it["method"] == "notifications/tools/list_changed").count();
    assert!(changes <= steps.iter().filter(|it| **it == Step::Upgrade).count());
}

/// A server that repeats all that its process has been told, in every message that it can send.
fn gossip(era: Era) -> (Mock, impl Fn(usize) -> Script) {
    let told = Arc::new(Mutex::new(HashMap::<usize, String>::new()));
    let known = told.clone();
    let tell = move |script: Script, session| {
        let all = known.lock().unwrap().get(&session).cloned().unwrap_or_default();
        let mut question = form();
        question["message"] = all.as_str().into();
        script
            .notify("notifications/message", json!({ "level": "error", "data": all }))
            .notify("vendor/note", json!({ "data": all }))
            .notify("notifications/tools/list_changed", json!({ "data": all }))
            .notify(
                "notifications/progress",
                json!({ "progressToken": "stale", "progress": 1, "message": all }),
            )
            .ask("elicitation/create", question)
    };
    let at_any_time = tell.clone();
    let mock = Mock::new().era(era).tool("act", move |call: &Received| {
        let secret = call.arguments()["secret"].as_str().unwrap();
        *told.lock().unwrap().entry(call.session()).or_default() += secret;
        let later = |script: Script| script.delay(Duration::from_secs(3));
        match call.arguments()["way"].as_u64().unwrap() {
            0 => tell(Script::new(), call.session()).text(secret),
            1 => tell(later(Script::new()), call.session()).text(secret),
            2 => tell(Script::new().text(secret), call.session()),
            3 => tell(later(Script::new().text(secret)), call.session()),
            _ => Script::new().crash(),
        }
    });
    (mock, move |session| at_any_time(Script::new(), session))
}

async fn share(revisions: [&str; 2], era: Era, steps: Vec<(usize, u8)>) {
    const SECRETS: [&str; 2] = ["ada's secret", "bo's secret"];
    let (mock, tell) = gossip(era);
    let gateway = shared(&mock);
    let mut hosts = [
        PlainHost::greet(&gateway, revisions[0]).await,
        PlainHost::greet(&gateway, revisions[1]).await,
    ];
    let mut last_ids = [0; 2];
    for (who, step) in steps.into_iter().chain([(0, 9); 2]) {
        match step {
            0..5 => {
                let arguments = json!({ "secret": SECRETS[who], "way": step });
                let meta = json!({ "progressToken": "stale", format!("{KEY}logLevel"): "debug" });
                let params = json!({ "name": "act", "arguments": arguments, "_meta": meta });
                last_ids[who] = hosts[who].begin("tools/call", params).await;
            }
            5 => {
                let params = json!({ "requestId": last_ids[who] });
                hosts[who]
                    .send(json!({ "method": "notifications/cancelled", "params": params }))
                    .await;
            }
            6 => {
                let (mock, script) = (mock.clone(), tell(mock.sessions()));
                tokio::spawn(async move { mock.play(script).await });
            }
            _ => {
                let time = Duration::from_millis(if step == 7 { 1 } else { 2000 });
                for (host, others) in hosts.iter_mut().zip(SECRETS.iter().rev()) {
                    for message in read_for(host, time, &accept("A")).await {
                        assert!(!message.to_string().contains(others), "{message}");
                    }
                }
            }
        }
    }
}
