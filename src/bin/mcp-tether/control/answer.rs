//! The side of `serve`: it listens, and answers each request from its gateway.

use std::{convert::Infallible, future::pending, io, pin::pin, time::Duration, time::SystemTime};

use futures_util::{StreamExt as _, future::join_all, stream::FuturesUnordered};
use mcp_tether::{LogSource, Member, gateway::Gateway};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    ask::remove_stale,
    directory::Directory,
    restart::restart,
    socket::Listener,
    wire::{self, HEARTBEAT, Line, MAX_LOG_LINES, MAX_REQUEST_BYTES, Reply, Report, Request, Row},
};

/// More wait in the socket's queue.
const MAX_CLIENTS: usize = 32;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// A host chooses its own name, and each line of a log repeats it.
const MAX_HOST_CHARACTERS: usize = 100;

type Served = (Member, Option<String>);

/// The socket is there from the first poll until the future is dropped.
pub async fn keep_answering(gateway: Gateway) -> Infallible {
    let listening =
        Directory::find().and_then(|it| Ok((it.sockets()?, Listener::bind(it.new_socket()?)?)));
    let (others, mut listener) = match listening {
        Ok(listening) => listening,
        Err(error) => {
            warn!("`status`, `logs` and `restart` will not find this process: {error}");
            return pending().await;
        }
    };
    remove_stale(others).await;
    let mut clients = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if clients.len() < MAX_CLIENTS => match accepted {
                Ok(stream) => clients.push(converse(stream, &gateway)),
                Err(error) => {
                    debug!("a control connection was not accepted: {error}");
                    sleep(ACCEPT_RETRY).await;
                }
            },
            Some(outcome) = clients.next() => if let Err(error) = outcome {
                debug!("a control connection has failed: {error}");
            },
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    gateway: &Gateway,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let request = wire::receive(&mut stream, MAX_REQUEST_BYTES).await;
    // This tells a client of another version ours. It fails if the client has given up, so that a
    // process that thaws does not carry out old requests.
    wire::send(&mut stream, &Reply::Working).await?;
    let mut report = pin!(carry_out(request?, gateway));
    loop {
        match timeout(HEARTBEAT, &mut report).await {
            Ok(report) => return wire::send(&mut stream, &Reply::Done(report)).await,
            Err(_) => wire::send(&mut stream, &Reply::Working).await?,
        }
    }
}

async fn carry_out(request: Request, gateway: &Gateway) -> Report {
    let mut served = gateway.members();
    if let Request::Logs { server, .. } | Request::Restart { server, .. } = &request {
        served.retain(|(member, _)| member.name() == server);
    }
    for host in served.iter_mut().filter_map(|(_, host)| host.as_mut()) {
        *host = host.chars().take(MAX_HOST_CHARACTERS).collect();
    }
    let mut report = Report { servers: served.iter().map(row).collect(), lines: Vec::new() };
    match request {
        Request::Status => {}
        Request::Logs { after, .. } => report.lines = lines(&served, after),
        Request::Restart { now, .. } => {
            report.servers = join_all(served.iter().map(|it| restarted(it, now))).await;
        }
    }
    report
}

async fn restarted(served: &Served, now: bool) -> Row {
    let failure = restart(&served.0, now).await.err();
    Row { failure, ..row(served) }
}

fn row((member, host): &Served) -> Row {
    let snapshot = member.snapshot();
    Row {
        server: member.name().into(),
        host: host.clone(),
        state: snapshot.state().to_string(),
        since: snapshot.since(),
        pid: snapshot.pid(),
        restarts: snapshot.restarts(),
        calls: snapshot.calls().total(),
        reason: snapshot.reason().map(Into::into),
        last_error: snapshot.last_error().map(Into::into),
        failure: None,
    }
}

fn lines(served: &[Served], after: Option<SystemTime>) -> Vec<Line> {
    let mut lines = Vec::new();
    for (member, host) in served {
        lines.extend(member.recent_log().iter().filter(|it| Some(it.at()) > after).map(|it| {
            Line {
                at: it.at(),
                host: host.clone(),
                is_stderr: it.source() == LogSource::Stderr,
                text: it.text().into(),
            }
        }));
        lines.sort_by_key(|line| line.at);
        lines.drain(..lines.len().saturating_sub(MAX_LOG_LINES));
    }
    lines
}
