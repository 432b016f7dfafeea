//! HTTP/1.1 written by hand, with one connection for each request in flight.

use std::{
    io::Write,
    sync::{Mutex, MutexGuard},
};

use anyhow::{Context, Result};
use bench::read_http_message;
use tokio::{io::AsyncWriteExt, net::TcpStream};

pub struct Pool {
    address: String,
    /// Every request starts so, and goes on with its length.
    head: String,
    idle: Mutex<Vec<(TcpStream, Vec<u8>)>>,
}

impl Pool {
    pub fn new(url: &str) -> Result<Self> {
        let parts = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
        let (address, path) = parts.context("the URL is not http://address/path")?;
        let head = format!(
            "POST /{path} HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\n\
             accept: application/json, text/event-stream\r\ncontent-length: "
        );
        Ok(Self { address: address.to_owned(), head, idle: Mutex::default() })
    }

    pub async fn post<T>(&self, parts: &[&str], read: fn(&[u8]) -> Result<T>) -> Result<T> {
        let idle = self.idle().pop();
        let (mut stream, mut buffer) = match idle {
            Some(connection) => connection,
            None => (self.dial().await?, Vec::new()),
        };
        buffer.clear();
        let length: usize = parts.iter().map(|part| part.len()).sum();
        write!(buffer, "{}{length}\r\n\r\n", self.head)?;
        parts.iter().for_each(|part| buffer.extend_from_slice(part.as_bytes()));
        stream.write_all(&buffer).await?;
        let body_at = read_http_message(&mut stream, &mut buffer).await?;
        let outcome = read(&buffer[body_at..]);
        self.idle().push((stream, buffer));
        outcome
    }

    async fn dial(&self) -> Result<TcpStream> {
        let stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(TcpStream, Vec<u8>)>> {
        self.idle.lock().expect("nothing panics while it holds the pool")
    }
}
