//! `pipe`: the whole fleet as JSON lines.
//!
//! `input` reads a line, `request` parses it, and `calls` runs it. A reply that the reader is not
//! ready for waits in `unread`.

mod calls;
mod input;
mod request;
mod unread;

use std::{io, pin::pin, time::Duration};

use mcp_tether::{Events, Fleet, FleetEvent};

use self::{calls::Calls, input::Input, request::Request, unread::Unread};
use crate::{
    arguments::Target,
    background_writer::BackgroundWriter,
    exit::Exit,
    json::{self, Line},
    output,
    signals::Signals,
};

/// How long the exit waits for a reader that takes nothing.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn run(fleet: &Fleet, target: Target, signals: &mut Signals) -> Result<(), Exit> {
    let config = target.load()?;
    let mut pipe = Pipe {
        fleet,
        events: fleet.events_without_notices(),
        calls: Calls::new(fleet.clone()),
        unread: Unread::default(),
        writer: BackgroundWriter::open(io::stdout())?,
    };
    let input = Input::from_stdin()?;
    fleet.reload(config);
    tokio::select! {
        () = pipe.serve(input) => {}
        _ = signals.next() => {}
    }
    signals.race(pipe.finish()).await
}

struct Pipe<'a> {
    fleet: &'a Fleet,
    events: Events<FleetEvent>,
    calls: Calls,
    unread: Unread,
    writer: BackgroundWriter,
}

impl Pipe<'_> {
    /// Runs until stdin ends or stdout breaks. While the reader lags, no more work is taken on.
    async fn serve(&mut self, mut input: Input) {
        let mut broken = pin!(self.writer.broken());
        loop {
            let has_room = self.send_unread() && self.writer.has_room();
            tokio::select! {
                biased;
                () = &mut broken => return,
                () = self.writer.room(), if !has_room => {}
                Some(event) = self.events.next(), if has_room => self.report(event),
                Some(reply) = self.calls.next_reply() => self.unread.push(reply),
                requests = input.next(has_room) => match requests {
                    Some(requests) => self.handle(requests).await,
                    None => return,
                },
            }
        }
    }

    async fn handle(&mut self, requests: Vec<Request>) {
        for request in requests {
            match request {
                Request::Call(call) => self.calls.start(call),
                Request::BadCall { id, problem } => self.reply(calls::not_run_reply(&id, &problem)),
                Request::Unreadable(problem) => self.send_error(&problem),
                Request::Reconnect { server } => {
                    self.calls.started().await;
                    if let Err(error) = self.fleet.reconnect(&server) {
                        self.send_error(&error.to_string());
                    }
                }
            }
        }
        // Or a fast writer could queue tasks faster than they run.
        self.calls.started().await;
    }

    /// Stops the servers, which ends every call, and writes all that is left.
    async fn finish(mut self) -> Result<(), Exit> {
        let mut shutdown = pin!(self.fleet.shutdown());
        loop {
            self.send_unread();
            tokio::select! {
                biased;
                Some(event) = self.events.next() => self.report(event),
                Some(reply) = self.calls.next_reply() => self.unread.push(reply),
                () = &mut shutdown => break,
            }
        }
        while let Some(reply) = self.calls.next_reply().await {
            self.unread.push(reply);
        }
        self.report_pending();
        loop {
            let is_all = self.send_unread();
            let flushed = self.writer.flush(FLUSH_TIMEOUT).await;
            if is_all || flushed.is_err() || !self.writer.has_room() {
                return output::ignore_broken_pipe(flushed);
            }
        }
    }

    /// Sends as many replies as there is room for. True if that was all of them.
    fn send_unread(&mut self) -> bool {
        while !self.unread.is_empty() && self.writer.has_room() {
            self.unread.pop().into_iter().for_each(|line| self.reply(line));
        }
        self.unread.is_empty()
    }

    /// A reply follows the events that came before it, such as the loss that failed its call.
    fn reply(&mut self, line: String) {
        self.report_pending();
        self.writer.send(line);
    }

    fn report_pending(&mut self) {
        while let Some(event) = self.events.try_next() {
            self.report(event);
        }
    }

    fn report(&mut self, event: FleetEvent) {
        match event {
            FleetEvent::Missed(_) => self.catch_up(),
            _ => self.writer.send(json::event(&event)),
        }
    }

    /// After a reader has stalled for longer than the backlog lasts, sends it the current states.
    fn catch_up(&mut self) {
        while self.events.try_next().is_some() {}
        self.send_error("events were dropped while stdout was not read; the present states follow");
        for member in self.fleet.members() {
            self.writer.send(json::tools(member.name(), &member.tools()));
            self.writer.send(json::state(member.name(), &member.status()));
        }
    }

    fn send_error(&self, message: &str) {
        self.writer.send(json::line(&Line::Error { message }));
    }
}
