//! Names, order, filters and routing.

use std::time::Duration;

use mcp_tether::{
    Delivery, ErrorKind, Policy, State,
    testkit::{Mock, Script},
};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_order_depends_on_neither_the_file_nor_the_servers() {
    let fleet =
        settled([("b", offering(&["y", "x"]).server()), ("a", offering(&["z"]).server())]).await;
    assert_eq!(names(&fleet), ["mcp__a__z", "mcp__b__x", "mcp__b__y"]);
}

#[tokio::test(start_paused = true)]
async fn awkward_names_stay_apart_and_each_reaches_its_own_tool() {
    let long = "x".repeat(80);
    let tools = ["c", "b__c", "read.file", "read_file", "読む", &long, &format!("{long}y")];
    let mocks = ["a", "a__b", "a.b", "a_"].map(|name| (name, offering(&tools)));
    let fleet = settled(mocks.iter().map(|(name, mock)| (*name, mock.server()))).await;
    for entry in fleet.tools().iter() {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        assert!(entry.name().len() <= 64 && entry.name().bytes().all(is_allowed), "{entry:?}");
        assert_eq!(call(&fleet, entry.name()).await.unwrap(), entry.tool().name());
    }
    for (name, mock) in mocks {
        assert_eq!(mock.received("tools/call").len(), tools.len(), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_is_the_same_with_and_without_its_neighbours() {
    let alone = settled([("a__b", offering(&["c"]).server())]).await;
    let crowd = [("a", offering(&["b__c"]).server()), ("a__b", offering(&["c"]).server())];
    assert_eq!(names(&settled(crowd).await), ["mcp__a__b__c", &names(&alone)[0]]);
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_is_never_published_and_never_called() {
    let mock = offering(&["read_file", "read_secret", "write_file"]);
    let server = mock.server().include_tools(["read_*"]).exclude_tools(["*secret"]);
    let none = mock.server().include_tools([""; 0]);
    let fleet = settled([("a", server), ("none", none)]).await;
    assert_eq!(names(&fleet), ["mcp__a__read_file"]);
    assert_eq!(fleet.member("a").unwrap().tools().len(), 1);
    assert_eq!(heard(&mut fleet.events()), ["a [read_file]", "a connected", "none connected"]);
    for tool in ["read_secret", "write_file"] {
        let by_pair = fleet.call_server_tool("a", tool, json!({})).await;
        let by_name = call(&fleet, &format!("mcp__a__{tool}")).await;
        for error in [by_pair.unwrap_err(), by_name.unwrap_err()] {
            assert_eq!(
                (error.kind(), error.delivery()),
                (ErrorKind::UnknownTool, Delivery::NotRun)
            );
        }
    }
    assert!(mock.received("tools/call").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_changed_list_is_an_event_unless_only_hidden_tools_changed() {
    let mock = offering(&["x"]);
    let fleet = settled([("a", mock.server().exclude_tools(["hidden"]))]).await;
    let mut events = fleet.events_without_notices();
    heard(&mut events);
    for (list, expected) in [(["x", "hidden"], vec![]), (["x", "y"], vec!["a [x, y]"])] {
        mock.tools(list.map(tool)).play(list_changed()).await;
        sleep(Duration::from_secs(5)).await;
        assert_eq!(heard(&mut events), expected);
    }
    assert_eq!(names(&fleet), ["mcp__a__x", "mcp__a__y"]);
}

#[tokio::test(start_paused = true)]
async fn a_withdrawn_tool_still_routes_and_wakes_its_server() {
    for own_name in ["plain", "needs.a.hash"] {
        let mock = offering(&[own_name]);
        let fleet = settled([("a", mock.server().policy(Policy::new().max_reconnects(0)))]).await;
        let name = names(&fleet).remove(0);
        mock.on("initialize", |_| Script::new().crash()).play(Script::new().crash()).await;
        hear(&mut fleet.events(), "a parked").await;
        assert!(fleet.tools().is_empty());
        assert_eq!(call(&fleet, &name).await.unwrap_err().kind(), ErrorKind::Parked);

        mock.on("initialize", |_| Script::new().standard());
        sleep(Duration::from_secs(11)).await;
        assert_eq!(state(&fleet, "a"), State::Parked);
        assert_eq!(call(&fleet, &name).await.unwrap(), own_name);
        assert_eq!(names(&fleet), [name]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_that_leads_nowhere_is_not_run_and_is_shown_short_and_harmless() {
    let fleet = settled([("a", Mock::new().server())]).await;
    let wild = format!("\u{1b}[2J{}", "x".repeat(10_000));
    for (name, kind) in
        [("mcp__b__echo", ErrorKind::UnknownServer), (&wild, ErrorKind::UnknownTool)]
    {
        let error = call(&fleet, name).await.unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (kind, Delivery::NotRun));
        assert!(error.to_string().len() < 200 && !error.to_string().contains('\u{1b}'), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_futures_can_move_between_threads() {
    let fleet = settled([("a", Mock::new().server())]).await;
    let task = tokio::spawn(async move {
        fleet.settled().await;
        let text = call(&fleet, "mcp__a__echo").await;
        fleet.shutdown().await;
        text
    });
    assert_eq!(task.await.unwrap().unwrap(), "hi");
}
