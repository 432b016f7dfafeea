//! What an agent host does: it loads a file, offers the catalog, has calls approved, shows their
//! dialogs, and follows changes.
//!
//! `cargo run --example agent` uses a bundled server. Add `-- FILE` to offer your own as well.

mod bundled;

use std::{env, error::Error, time::Duration};

use mcp_tether::{
    Approval, CallOptions, Config, Event, Events, Fleet, FleetEvent, Host, PendingCall, RpcError,
    Server, ServerRequest,
};
use serde_json::{Value, json};

/// What the host attaches to each call, to know later where to show a dialog.
struct Conversation(&'static str);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    bundled::serve_if_asked();
    let (program, argument) = bundled::command()?;
    let config = env::args_os().nth(1).map_or(Ok(Config::new()), Config::load)?;
    config.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let host = Host::new("agent", "1").on_tool_call(approve).on_elicitation(show_dialog);
    let fleet = Fleet::with_host(host);
    let follower = tokio::spawn(follow(fleet.clone(), fleet.events()));
    fleet.reload(config.with_server("demo", Server::stdio(program).arg(argument)));
    // A slow server does not delay the first turn. Its tools come as an event.
    let _ = tokio::time::timeout(Duration::from_secs(5), fleet.settled()).await;

    for entry in fleet.tools().iter() {
        let schema = entry.tool().input_schema();
        println!("offer: {}", json!({ "name": entry.name(), "schema": schema }));
    }

    // What a model might ask for. It makes up the last name.
    for name in ["mcp__demo__echo", "mcp__demo__forget", "mcp__weather__forecast"] {
        let tool = fleet.tool(name);
        println!("call:  {name}: {:?}", tool.as_ref().and_then(|it| it.tool().description()));
        match fleet.call_tool(name, json!({ "message": "hello" })).await {
            Ok(result) => println!("call:  {name} gave {:?}", result.to_text()),
            Err(error) => println!("call:  {name} failed ({}): {error}", error.delivery()),
        }
    }

    // The user presses Escape while this call's dialog is open. Dropping the call cancels both.
    let options = CallOptions::new().context(Conversation("party"));
    let toast = fleet.call_tool_with("mcp__demo__toast", (), options);
    if tokio::time::timeout(Duration::from_millis(500), toast).await.is_err() {
        println!("call:  mcp__demo__toast was cancelled");
    }
    tokio::time::sleep(Duration::from_millis(100)).await;

    // A status page would show these.
    println!("show:  {}", serde_json::to_string(&fleet.snapshot())?);
    let log = fleet.members().into_iter().flat_map(|member| member.recent_log());
    log.for_each(|line| println!("log:   {}", line.text()));

    fleet.shutdown().await;
    Ok(follower.await?)
}

/// A real host would ask its user here, for as long as that takes.
async fn approve(call: PendingCall) -> Approval {
    if call.tool().is_destructive() {
        return Approval::Deny(format!("the user does not want {} to run", call.tool().name()));
    }
    Approval::Allow
}

async fn show_dialog(request: ServerRequest) -> Result<Value, RpcError> {
    let place = request.context::<Conversation>().map_or("no conversation", |it| it.0);
    println!("ask:   in {place}: {}", request.params()["message"]);
    let cancellation = request.cancellation();
    tokio::spawn(async move {
        cancellation.cancelled().await;
        println!("ask:   the dialog in {place} is closed");
    });
    // Nobody answers in this example.
    std::future::pending().await
}

async fn follow(fleet: Fleet, mut events: Events<FleetEvent>) {
    while let Some(event) = events.next().await {
        match event {
            FleetEvent::Server { name, event: Event::State(status), .. } => {
                println!("state: {name} is {status}");
            }
            FleetEvent::Server { event: Event::Tools(_), .. } | FleetEvent::Missed(_) => {
                println!("tools: the next turn offers {}", fleet.tools().len());
            }
            _ => {}
        }
    }
}
