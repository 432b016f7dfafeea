//! What an agent host does: it loads a file, offers the catalog, routes calls and follows changes.
//!
//! `cargo run --example agent` uses a bundled server. Add `-- FILE` to offer your own as well.

mod bundled;

use std::{env, error::Error, time::Duration};

use mcp_tether::{Config, Event, Events, Fleet, FleetEvent, Server};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    bundled::serve_if_asked();
    let (program, argument) = bundled::command()?;
    let config = env::args_os().nth(1).map_or(Ok(Config::new()), Config::load)?;
    config.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let fleet = Fleet::start(config.with_server("demo", Server::stdio(program).arg(argument)));
    let follower = tokio::spawn(follow(fleet.clone(), fleet.events()));
    // A slow server does not delay the first turn. Its tools come as an event.
    let _ = tokio::time::timeout(Duration::from_secs(5), fleet.settled()).await;

    for entry in fleet.tools().iter() {
        let (name, tool) = (entry.name(), entry.tool());
        let (description, schema) = (tool.description(), tool.input_schema());
        println!(
            "offer: {}",
            json!({ "name": name, "description": description, "schema": schema })
        );
    }

    // What a model might ask for. It makes up the second name.
    for name in ["mcp__demo__echo", "mcp__weather__forecast"] {
        match fleet.call_tool(name, json!({ "message": "hello" })).await {
            Ok(result) => println!("call:  {name} gave {:?}", result.text()),
            Err(error) => println!("call:  {name} failed ({}): {error}", error.delivery()),
        }
    }

    fleet.shutdown().await;
    Ok(follower.await?)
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
