//! Notices from the server, and what is restored on a new session.

use mcp_tether::{Event, LogLevel, NoticeKind, State::*, testkit::Script};
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn every_kind_of_notice_reaches_the_host_in_order() {
    let notices = [
        ("notifications/message", NoticeKind::Log),
        ("notifications/progress", NoticeKind::Progress),
        ("notifications/resources/updated", NoticeKind::ResourceUpdated),
        ("notifications/tools/list_changed", NoticeKind::ToolsChanged),
        ("notifications/prompts/list_changed", NoticeKind::PromptsChanged),
        ("notifications/resources/list_changed", NoticeKind::ResourcesChanged),
        ("vendor/weather", NoticeKind::Other),
    ];
    let mock = mock();
    let mut rig = Rig::proven(mock.server()).await;
    rig.drain().await;
    for (method, _) in notices {
        mock.play(Script::new().notify(method, json!({ "a": 1 }))).await;
    }
    let events = rig.drain().await;
    assert_eq!(events.len(), notices.len(), "{events:?}");
    for (event, expected) in events.iter().zip(notices) {
        let Event::Notice(notice) = event else { panic!("{event:?}") };
        assert_eq!((notice.method(), notice.kind()), expected);
        assert_eq!(notice.params().unwrap().get(), r#"{"a":1}"#);
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_that_comes_during_the_attempt_is_not_lost() {
    let early = Script::new().notify("notifications/message", json!({ "data": "starting" }));
    let mut rig = Rig::spawn(mock().on("initialize", at_first(early.standard())).server());
    assert!(rig.drain().await.iter().any(|event| matches!(event, Event::Notice(_))));
}

#[tokio::test(start_paused = true)]
async fn subscriptions_and_the_log_level_are_restored_on_each_new_session() {
    let mock = mock();
    let mut rig = Rig::connect(mock.server()).await;
    rig.tether.set_log_level(LogLevel::Warning).await.unwrap();
    rig.tether.subscribe("test://kept").await.unwrap();
    rig.tether.subscribe("test://left").await.unwrap();
    rig.tether.unsubscribe("test://left").await.unwrap();
    for session in [2, 3] {
        crash(&mock).await;
        rig.until(Connected).await;
        settle().await;
        let restored = |method, key| -> Vec<_> {
            let entries = mock.received(method).into_iter();
            entries
                .filter(|entry| entry.session() == session)
                .map(|entry| entry.params()[key].clone())
                .collect()
        };
        assert_eq!(restored("resources/subscribe", "uri"), ["test://kept"]);
        assert_eq!(restored("logging/setLevel", "level"), ["warning"]);
        assert!(!rig.tether.status().is_proven(), "restoring is not a host's call");
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_was_refused_is_not_restored() {
    let mock = mock().on("resources/subscribe", refuse(-32002, "no such resource"));
    let mut rig = Rig::connect(mock.server()).await;
    rig.tether.subscribe("test://missing").await.unwrap_err();
    crash(&mock).await;
    rig.until(Connected).await;
    settle().await;
    assert_eq!(count(&mock, "resources/subscribe"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_restore_that_is_refused_or_ignored_does_not_fail_the_session() {
    for script in [Script::new().error(-32002, "gone"), Script::new()] {
        let mock = mock();
        let rig = Rig::connect(mock.server()).await;
        rig.tether.subscribe("test://a").await.unwrap();
        crash(&mock.on("resources/subscribe", move |_| script.clone())).await;
        settle().await;
        rig.call("echo").await.unwrap();
        assert_eq!(mock.sessions(), 2);
    }
}
