//! A server whose every byte a test controls. It speaks HTTP/1.1 without a library, so that it can
//! break the rules; the testkit's server keeps them.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::{JoinHandle, JoinSet},
    time::{Instant, sleep},
};

/// Accepts connections on a free port until it is dropped, which cuts them all.
pub struct Listener {
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Listener {
    /// `serve` gets each connection and its number, from 1.
    pub async fn start<F>(serve: impl Fn(TcpStream, usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output = std::io::Result<()>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for number in 1.. {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                connections.spawn(serve(stream, number));
            }
        });
        Self { address, task }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    pub message: Value,
    pub connection: usize,
    /// How many requests with the same [`name`](Self::name) came before it.
    pub repeats: usize,
    pub at: Instant,
}

impl Seen {
    pub async fn read(stream: &mut (impl AsyncBufRead + Unpin)) -> std::io::Result<Self> {
        let mut lines = (&mut *stream).lines();
        let first = lines.next_line().await?.ok_or(std::io::ErrorKind::UnexpectedEof)?;
        let mut headers = HashMap::new();
        while let Some((name, value)) =
            lines.next_line().await?.unwrap_or_default().split_once(": ")
        {
            headers.insert(name.to_ascii_lowercase(), value.to_owned());
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        let mut words = first.split(' ').map(str::to_owned);
        let (verb, target) = (words.next().unwrap(), words.next().unwrap_or_default());
        Ok(Self { target, headers, ..Self::of(&verb, &body) })
    }

    pub fn of(verb: &str, body: &[u8]) -> Self {
        Self {
            verb: verb.into(),
            target: String::new(),
            headers: HashMap::new(),
            body: body.into(),
            message: serde_json::from_slice(body).unwrap_or_default(),
            connection: 0,
            repeats: 0,
            at: Instant::now(),
        }
    }

    /// The tool that it calls, else its JSON-RPC method, else `RESUME` or its verb.
    pub fn name(&self) -> &str {
        let verb = if self.header("last-event-id").is_some() { "RESUME" } else { &self.verb };
        let tool = self.message["params"]["name"].as_str();
        tool.or(self.message["method"].as_str()).unwrap_or(verb)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// What a healthy server replies.
    pub fn reply(&self) -> Value {
        let result = match self.message["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "site", "version": "1" },
            }),
            Some("tools/list") => json!({ "tools": [{ "name": "echo", "inputSchema": {} }] }),
            Some("tools/call") => json!({ "content": [{ "type": "text", "text": "hello" }] }),
            _ => json!({}),
        };
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result })
    }

    pub fn error(&self, code: i64) -> Value {
        let error = json!({ "code": code, "message": "no" });
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "error": error })
    }

    /// A healthy server's whole answer. Its sessions are `session-0`, `session-1` and so on.
    pub fn standard(&self) -> Answer {
        match self.name() {
            "initialize" => Answer::json(200, &self.reply())
                .header("mcp-session-id", &format!("session-{}", self.repeats)),
            "DELETE" => Answer::status(200),
            _ if self.verb != "POST" => Answer::status(405),
            _ if self.message["id"].is_null() => Answer::status(202),
            _ => Answer::json(200, &self.reply()),
        }
    }
}

/// What to write in return for one request.
#[derive(Default)]
pub struct Answer(Vec<Step>);

enum Step {
    Write(String),
    Forever(String),
    Feed(tokio::sync::mpsc::UnboundedReceiver<String>),
    Wait(Duration),
    Cut,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self::default().write(format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n"))
    }

    pub fn body(status: u16, media_type: &str, body: &str) -> Self {
        let head = format!("HTTP/1.1 {status} X\r\ncontent-length: {}", body.len());
        Self::default().write(format!("{head}\r\n\r\n{body}")).header("content-type", media_type)
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::body(status, "application/json", &body.to_string())
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::status(status).header("location", location)
    }

    /// The head of a chunked response.
    pub fn chunked(status: u16, media_type: &str) -> Self {
        let head = format!("HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n\r\n");
        Self::default().write(head).header("content-type", media_type)
    }

    pub fn stream() -> Self {
        Self::chunked(200, "text/event-stream")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Step::Write(head) = &mut self.0[0] {
            *head = head.replacen("\r\n", &format!("\r\n{name}: {value}\r\n"), 1);
        }
        self
    }

    pub fn chunk(self, text: &str) -> Self {
        self.write(chunk(text))
    }

    pub fn event(self, message: &Value) -> Self {
        self.chunk(&format!("data: {message}\n\n"))
    }

    pub fn end(self) -> Self {
        self.chunk("")
    }

    pub fn forever(self, text: &str) -> Self {
        self.then(Step::Forever(chunk(text)))
    }

    /// Sends each text as a chunk, until the sender is dropped.
    pub fn feed(self, chunks: tokio::sync::mpsc::UnboundedReceiver<String>) -> Self {
        self.then(Step::Feed(chunks))
    }

    pub fn after(mut self, wait: Duration) -> Self {
        self.0.insert(0, Step::Wait(wait));
        self
    }

    pub fn cut(self) -> Self {
        self.then(Step::Cut)
    }

    fn write(self, text: String) -> Self {
        self.then(Step::Write(text))
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    async fn play(self, stream: &mut TcpStream) -> std::io::Result<()> {
        for step in self.0 {
            match step {
                Step::Write(text) => stream.write_all(text.as_bytes()).await?,
                Step::Forever(text) => loop {
                    stream.write_all(text.as_bytes()).await?;
                },
                Step::Feed(mut chunks) => {
                    while let Some(text) = chunks.recv().await {
                        stream.write_all(chunk(&text).as_bytes()).await?;
                    }
                }
                Step::Wait(wait) => sleep(wait).await,
                Step::Cut => return Err(std::io::ErrorKind::ConnectionAborted.into()),
            }
        }
        Ok(())
    }
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

pub struct Site {
    listener: Listener,
    journal: Arc<Mutex<Vec<Seen>>>,
}

impl Site {
    pub async fn start(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let (answer, journal) = (Arc::new(answer), Arc::<Mutex<Vec<Seen>>>::default());
        let kept = journal.clone();
        let listener = Listener::start(move |stream, connection| {
            let (answer, journal) = (answer.clone(), kept.clone());
            async move {
                let mut stream = BufReader::new(stream);
                loop {
                    let seen = Seen { connection, ..Seen::read(&mut stream).await? };
                    let seen = record(&mut journal.lock().unwrap(), seen);
                    answer(&seen).play(stream.get_mut()).await?;
                }
            }
        });
        Self { listener: listener.await, journal }
    }

    /// A healthy server, but for the requests with this [`name`](Seen::name).
    pub async fn except(
        name: &'static str,
        answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::start(move |seen| if seen.name() == name { answer(seen) } else { seen.standard() })
            .await
    }

    pub async fn healthy() -> Self {
        Self::start(Seen::standard).await
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    pub fn url(&self) -> String {
        self.origin() + "/mcp"
    }

    pub fn journal(&self) -> Vec<Seen> {
        self.journal.lock().unwrap().clone()
    }

    pub fn seen(&self, name: &str) -> Vec<Seen> {
        self.journal().into_iter().filter(|seen| seen.name() == name).collect()
    }

    pub fn count(&self, name: &str) -> usize {
        self.seen(name).len()
    }

    /// Each open connection holds a clone of the journal, beside the site's and the listener's.
    pub fn open_connections(&self) -> usize {
        Arc::strong_count(&self.journal) - 2
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }
}

fn record(journal: &mut Vec<Seen>, mut seen: Seen) -> Seen {
    seen.repeats = journal.iter().filter(|earlier| earlier.name() == seen.name()).count();
    journal.push(seen.clone());
    seen
}
