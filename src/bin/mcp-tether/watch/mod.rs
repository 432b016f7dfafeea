//! `watch`: each server's state as it changes.
//!
//! It passes the fleet's events to `table_view` on a terminal, and otherwise to `log_view`.

mod log_view;
mod table_view;

use std::{io, time::Duration};

use mcp_tether::{Fleet, FleetEvent};
use tokio::time::MissedTickBehavior;

use self::{log_view::LogView, table_view::TableView};
use crate::{
    arguments::Target,
    background_writer::BackgroundWriter,
    exit::Exit,
    output::{self, Printer},
    progress::may_animate,
    reloader::{self, Reloader},
    signals::Signals,
};

/// How long the exit waits for a reader that takes nothing.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// How often the table is redrawn.
const TICK: Duration = Duration::from_millis(250);

/// Turns what happens into text.
trait View {
    fn event(&mut self, _: FleetEvent) -> String {
        String::new()
    }
    fn reloaded(&mut self, outcome: reloader::ReloadResult) -> String;
    fn tick(&mut self) -> String {
        String::new()
    }
    fn close(&mut self) -> String {
        String::new()
    }
}

/// Whether the output is a table that is redrawn, and not a line for each change.
pub fn is_live(json: bool) -> bool {
    !json && may_animate(&io::stdout())
}

pub async fn run(
    fleet: &Fleet,
    target: Target,
    printer: Printer,
    signals: &mut Signals,
) -> Result<(), Exit> {
    let reloader = Reloader::new(&target);
    let config = target.load()?;
    let (writer, mut view): (_, Box<dyn View>) = if is_live(printer.is_json) {
        (BackgroundWriter::open(anstream::stdout())?, Box::new(TableView::new(fleet.clone())))
    } else {
        let view = LogView { fleet: fleet.clone(), is_json: printer.is_json };
        (BackgroundWriter::open(io::stdout())?, Box::new(view))
    };
    let mut events = fleet.events_without_notices();
    fleet.reload(config);
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let has_room = writer.has_room();
        tokio::select! {
            () = writer.broken() => break,
            _ = signals.next() => break,
            () = writer.room(), if !has_room => {}
            Some(event) = events.next(), if has_room => writer.send(view.event(event)),
            outcome = reloader.next(|config| fleet.reload(config)), if has_room => {
                writer.send(view.reloaded(outcome));
            }
            _ = ticks.tick(), if has_room => writer.send(view.tick()),
        }
    }
    writer.send(view.close());
    output::ignore_broken_pipe(writer.flush(FLUSH_TIMEOUT).await)
}
