//! An actor that holds the states itself, and takes commands while it supervises its server.
//!
//! `cargo run --example typestate` uses a bundled server. Add `-- COMMAND ARGS...` for another
//! that has an `echo` tool.

mod bundled;

use std::{env, error::Error, time::Duration};

use mcp_tether::{AnyState, Endpoint, Policy, Server};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

type Reply = oneshot::Sender<Result<String, Box<dyn Error + Send + Sync>>>;

enum Command {
    Echo(&'static str, Reply),
    Reconnect,
}

async fn actor(endpoint: Endpoint, mut commands: mpsc::Receiver<Command>) {
    let mut state = AnyState::from(endpoint.connecting());
    let mut waiting = Vec::new();
    loop {
        // `due` only borrows the state, so a command that interrupts it loses nothing.
        state = tokio::select! {
            () = state.due(&endpoint) => state.advance(&endpoint),
            command = commands.recv() => match command {
                Some(Command::Echo(message, reply)) => {
                    waiting.push((message, reply));
                    state.wake()
                }
                Some(Command::Reconnect) => state.reconnect(),
                None => return endpoint.shutdown().await,
            },
        };
        println!("state: {}", state.status());
        match &state {
            // No other state has calls. They run in tasks of their own, so that the loop goes on.
            AnyState::Connected(connected) => waiting.drain(..).for_each(|(message, reply)| {
                let session = connected.handle();
                tokio::spawn(async move {
                    let result = session.call_tool("echo", json!({ "message": message })).await;
                    _ = reply.send(result.map(|it| it.text()).map_err(Into::into));
                });
            }),
            AnyState::Parked(parked) => waiting.drain(..).for_each(|(_, reply)| {
                _ = reply.send(Err(parked.failure().clone().into()));
            }),
            _ => {}
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    bundled::serve_if_asked();
    let (program, argument) = bundled::command()?;
    let mut words = env::args_os().skip(1);
    let server = match words.next() {
        Some(command) => Server::stdio(command).args(words),
        None => Server::stdio(program).arg(argument),
    };
    let idle_timeout = Duration::from_millis(200);
    let endpoint = Endpoint::new(server.policy(Policy::new().idle_timeout(idle_timeout)))?;
    let (commands, receiver) = mpsc::channel(16);
    let actor = tokio::spawn(actor(endpoint, receiver));

    for message in ["at the start", "after being recycled", "after a reconnect"] {
        match message {
            "after being recycled" => tokio::time::sleep(2 * idle_timeout).await,
            "after a reconnect" => commands.send(Command::Reconnect).await?,
            _ => {}
        }
        let (reply, echoed) = oneshot::channel();
        commands.send(Command::Echo(message, reply)).await?;
        println!("call:  {}", echoed.await??);
    }
    drop(commands);
    Ok(actor.await?)
}
