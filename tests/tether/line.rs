//! A host's own transport in front of a mock, for the failures that a byte stream cannot have.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_tether::{Failure, FailureKind, Inbox, Outgoing, Server, Transport, testkit::Mock};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep},
};

pub const REASON: &str = "the line is down";

pub fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, REASON)
}

/// What happens to a tool call in place of being delivered.
#[derive(Clone)]
pub enum Mishap {
    /// The server turns it away, and the session lives.
    Refused(Failure),
    /// The server turns it away, and the session is over.
    RefusedAndLost(Failure),
    /// Its exchange breaks after it was written.
    Broken(Failure),
    /// It is never written.
    Stuck,
}

#[derive(Clone, Default)]
pub struct Line(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    outage: Option<Failure>,
    mishaps: VecDeque<Mishap>,
    closing_time: Duration,
    dials: Vec<Instant>,
    inboxes: Vec<Inbox>,
}

impl Line {
    pub fn down(failure: Failure) -> Self {
        let line = Self::default();
        line.set_outage(Some(failure));
        line
    }

    pub fn to(&self, mock: &Mock) -> Server {
        let (line, mock) = (self.clone(), mock.clone());
        Server::custom(move |inbox| std::future::ready(line.dial(&mock, inbox)))
    }

    /// While there is one, every attempt fails with it.
    pub fn set_outage(&self, outage: Option<Failure>) {
        self.0.lock().unwrap().outage = outage;
    }

    pub fn set_closing_time(&self, time: Duration) {
        self.0.lock().unwrap().closing_time = time;
    }

    /// One for each of the next tool calls.
    pub fn arrange(&self, mishaps: impl IntoIterator<Item = Mishap>) {
        self.0.lock().unwrap().mishaps.extend(mishaps);
    }

    pub fn dials(&self) -> Vec<Instant> {
        self.0.lock().unwrap().dials.clone()
    }

    /// The inbox of the newest session.
    pub fn inbox(&self) -> Inbox {
        self.0.lock().unwrap().inboxes.last().unwrap().clone()
    }

    pub fn lose(&self, kind: FailureKind) {
        self.inbox().lost(failure(kind));
    }

    fn dial(&self, mock: &Mock, inbox: Inbox) -> Result<Wire, Failure> {
        let mut shared = self.0.lock().unwrap();
        shared.dials.push(Instant::now());
        shared.outage.clone().map_or(Ok(()), Err)?;
        shared.inboxes.push(inbox.clone());

        let (reader, mut writer) = tokio::io::split(mock.connect());
        let (outbox, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        let mut pumps = JoinSet::new();
        pumps.spawn(async move {
            while let Some(line) = queued.recv().await {
                let _ = writer.write_all(&line).await;
            }
        });
        let delivery = inbox.clone();
        pumps.spawn(async move {
            let mut lines = BufReader::new(reader).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                delivery.deliver(&line);
            }
            delivery.lost(failure(FailureKind::Closed));
        });
        Ok(Wire { line: self.clone(), inbox, outbox, _pumps: pumps })
    }
}

struct Wire {
    line: Line,
    inbox: Inbox,
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    _pumps: JoinSet<()>,
}

impl Transport for Wire {
    async fn send(&self, message: Outgoing) -> Result<(), Failure> {
        let json: serde_json::Value = serde_json::from_slice(message.as_bytes()).unwrap();
        let is_call = json["method"] == "tools/call";
        let mishap = is_call.then(|| self.line.0.lock().unwrap().mishaps.pop_front()).flatten();
        match mishap {
            Some(Mishap::Stuck) => std::future::pending().await,
            _ if !message.claim() => Ok(()),
            Some(Mishap::Broken(failure)) => Err(failure),
            Some(Mishap::Refused(failure)) => {
                message.release();
                Err(failure)
            }
            Some(Mishap::RefusedAndLost(failure)) => {
                message.release();
                self.inbox.lost(failure.clone());
                Err(failure)
            }
            None => {
                let _ = self.outbox.send([message.as_bytes(), b"\n"].concat());
                Ok(())
            }
        }
    }

    async fn close(&self) {
        let time = self.line.0.lock().unwrap().closing_time;
        if !time.is_zero() {
            sleep(time).await;
        }
    }
}
