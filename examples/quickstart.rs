//! Calls a server, kills it, and calls it again.

mod bundled;

use std::{error::Error, process::Command};

use mcp_tether::{Event, Events, Server, State, Tether};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    bundled::serve_if_asked();
    let (program, argument) = bundled::command()?;
    let tether = Tether::spawn(Server::stdio(program).arg(argument))?;
    let mut events = tether.events();
    show_states_until(State::Connected, &mut events).await;

    let first = tether.call_tool("pid", json!({})).await?.text();
    println!("call:  answered by process {first}");

    println!("kill:  process {first}");
    kill(&first)?;
    show_states_until(State::Connected, &mut events).await;

    let second = tether.call_tool("pid", json!({})).await?.text();
    println!("call:  answered by process {second}");
    assert_ne!(first, second);

    tether.shutdown().await;
    show_states_until(State::Stopped, &mut events).await;
    Ok(())
}

async fn show_states_until(last: State, events: &mut Events) {
    while let Some(event) = events.next().await {
        if let Event::State(status) = event {
            println!("state: {status}");
            if [last, State::Parked].contains(&status.state()) {
                return;
            }
        }
    }
}

fn kill(pid: &str) -> Result<(), Box<dyn Error>> {
    let status = if cfg!(windows) {
        Command::new("taskkill").args(["/F", "/PID", pid]).status()?
    } else {
        Command::new("sh").args(["-c", r#"kill -KILL "$0""#, pid]).status()?
    };
    if status.success() { Ok(()) } else { Err("the server could not be killed".into()) }
}
