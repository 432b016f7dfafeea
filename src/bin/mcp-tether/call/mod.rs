//! `call`: one call, and its result.
//!
//! `input` reads the tool and its arguments from the command line, and `route` finds the server
//! that has the tool.

mod input;
mod route;

use std::{convert::Infallible, future};

use mcp_tether::{CallOptions, Event, Fleet, FleetEvent, Member, State, Tool, ToolResult};

pub use self::input::as_pair;
use self::input::{Input, Positionals};
use crate::{
    arguments::{Call, Target},
    content,
    exit::Exit,
    output::{self, Printer},
    progress::Spinner,
};

pub async fn run(fleet: &Fleet, call: Call, printer: Printer) -> Result<(), Exit> {
    let is_command = !call.command.is_empty();
    let Positionals { server, tool, arguments } = Positionals::parse(call.words, is_command)?;
    let input = Input::read(arguments).await?;
    let config = Target { server, source: call.source, command: call.command }.load()?;

    let spinner = Spinner::start("connecting");
    let (server, tool) = route::find(fleet, config, tool).await?;
    let options = CallOptions::new().on_progress(spinner.progress_callback());
    let options = call.timeout.into_iter().fold(options, CallOptions::timeout);
    let typed_call = async {
        let listed = match fleet.member(&server).filter(|_| input.needs_schema()) {
            Some(member) => listed(&member, &tool).await?,
            None => None,
        };
        let arguments = input.typed(listed.as_ref())?;
        Ok::<_, Exit>(fleet.call_server_tool_with(&server, &tool, &arguments, options).await)
    };
    let outcome = tokio::select! {
        outcome = typed_call => outcome?,
        never = show_status(fleet, &spinner, &server, &tool) => match never {},
    };
    drop(spinner);
    if outcome.as_ref().map_or(true, ToolResult::is_error) {
        route::hint(fleet, &server, &tool);
    }
    let result = outcome?;

    printer.print(&result.json(), || content::render(&result)).await?;
    if result.is_error() {
        output::error(&format!("the tool `{tool}` reported a failure"));
        return Err(Exit::REPORTED);
    }
    Ok(())
}

/// The tool as the server lists it now, if it does.
async fn listed(member: &Member, tool: &str) -> Result<Option<Tool>, Exit> {
    if let Some(tether) = member.tether() {
        tether.ready().await?;
    }
    Ok(member.tools().iter().find(|known| known.name() == tool).cloned())
}

/// Says what the call is waiting for.
async fn show_status(fleet: &Fleet, spinner: &Spinner, server: &str, tool: &str) -> Infallible {
    let mut events = fleet.events_without_notices();
    while let Some(event) = events.next().await {
        if let FleetEvent::Server { name, event: Event::State(status), .. } = event
            && *name == *server
        {
            match status.state() {
                State::Connected => spinner.set_message(&format!("calling {tool}")),
                _ => spinner.set_message(&format!("{server} is {status}")),
            }
        }
    }
    future::pending().await
}
