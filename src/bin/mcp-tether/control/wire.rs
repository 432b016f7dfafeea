//! One request and its replies, each a line: the version, a space, and JSON.

use std::{
    io,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt as _, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _},
    time::timeout,
};

/// A new member of an object needs no new version, since readers ignore it.
const VERSION: &str = "1 ";
/// For each line. A side that takes longer is frozen.
const PATIENCE: Duration = Duration::from_millis(1500);
/// How often a `serve` says that it is still [`Reply::Working`].
pub const HEARTBEAT: Duration = Duration::from_millis(250);
pub const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// Room for [`MAX_LOG_LINES`] in which every character is escaped.
pub const MAX_REPLY_BYTES: u64 = 32 << 20;
pub const MAX_LOG_LINES: usize = 2000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Logs { server: String, after: Option<SystemTime> },
    Restart { server: String, now: bool },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// Another reply follows.
    Working,
    Done(Report),
}

/// The servers that a request was about, as they are after it.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub servers: Vec<Row>,
    pub lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub server: String,
    pub host: Option<String>,
    pub state: String,
    pub since: SystemTime,
    pub pid: Option<u32>,
    pub restarts: u64,
    pub calls: u64,
    pub reason: Option<String>,
    pub last_error: Option<String>,
    /// Why the request has failed for this server.
    pub failure: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub at: SystemTime,
    pub host: Option<String>,
    pub is_stderr: bool,
    pub text: String,
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let line = format!("{VERSION}{}\n", serde_json::to_string(message)?);
    in_time(to.write_all(line.as_bytes())).await
}

pub async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncBufRead + Unpin),
    max_bytes: u64,
) -> io::Result<T> {
    let mut line = Vec::new();
    if in_time(from.take(max_bytes).read_until(b'\n', &mut line)).await? == 0 {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it has hung up"));
    }
    let other = "it is another version of mcp-tether; restart its host";
    let other = || io::Error::new(io::ErrorKind::Unsupported, other);
    Ok(serde_json::from_slice(line.strip_prefix(VERSION.as_bytes()).ok_or_else(other)?)?)
}

pub async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
    timeout(PATIENCE, work).await.map_err(late)?
}
