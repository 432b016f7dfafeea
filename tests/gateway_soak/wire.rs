//! A host that writes its own HTTP, and so can stop reading or hang up at any point.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

#[derive(Clone)]
pub struct Session {
    address: String,
    path: String,
    /// Its id, as a header line.
    header: String,
}

/// One request's connection.
pub struct Response(BufReader<TcpStream>);

impl Session {
    /// `None` if the gateway has no room.
    pub async fn open(url: &str, server: &str) -> Option<Self> {
        let address = url.split('/').nth(2).unwrap().to_owned();
        let mut session =
            Self { address, path: format!("/servers/{server}/mcp"), header: String::new() };
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
        let mut greeting =
            session.post(json!({ "id": 0, "method": "initialize", "params": params })).await;
        session.header =
            format!("mcp-session-id: {}\r\n", greeting.after("mcp-session-id:").await?);
        greeting.rest().await;
        session.post(json!({ "method": "notifications/initialized" })).await.rest().await;
        Some(session)
    }

    /// The gateway may refuse a body before it has all of it.
    pub async fn send(&self, method: &str, headers: &str, body: &str) -> Response {
        let (Self { address, path, header }, length) = (self, body.len());
        let head = format!(
            "{method} {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n{header}{headers}\
             content-type: application/json\r\ncontent-length: {length}\r\n\r\n"
        );
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(head.as_bytes()).await.unwrap();
        _ = socket.write_all(body.as_bytes()).await;
        Response(BufReader::new(socket))
    }

    async fn post(&self, mut message: Value) -> Response {
        message["jsonrpc"] = "2.0".into();
        self.send("POST", "", &message.to_string()).await
    }

    pub async fn call(&self, id: usize, tool: &str, arguments: Value) -> Response {
        let params = json!({ "name": tool, "arguments": arguments });
        self.post(json!({ "id": id, "method": "tools/call", "params": params })).await
    }
}

impl Response {
    /// The rest of the next line that begins with `start`.
    pub async fn after(&mut self, start: &str) -> Option<String> {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).await.ok().filter(|length| *length > 0)?;
            if let Some(rest) = line.strip_prefix(start) {
                return Some(rest.trim().to_owned());
            }
        }
    }

    /// What is left, up to the end of the connection.
    pub async fn rest(mut self) -> String {
        let mut rest = Vec::new();
        tokio::io::copy(&mut self.0, &mut rest).await.unwrap();
        String::from_utf8(rest).unwrap()
    }
}
