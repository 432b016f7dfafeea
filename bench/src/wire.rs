//! As much of HTTP/1.1 as the echo server and the floor need.

use anyhow::{Result, ensure};
use memchr::memmem;
use tokio::{io::AsyncReadExt, net::TcpStream};

const FIRST_READ_BYTES: usize = 4 << 10;

/// Replaces `message` with the next request or response, and says where its body starts.
pub async fn read_http_message(stream: &mut TcpStream, message: &mut Vec<u8>) -> Result<usize> {
    message.clear();
    let body_at = loop {
        message.reserve(FIRST_READ_BYTES);
        ensure!(stream.read_buf(message).await? > 0, "the connection has closed");
        if let Some(at) = memmem::find(message, b"\r\n\r\n") {
            break at + 4;
        }
    };
    let end = body_at + content_length(str::from_utf8(&message[..body_at])?)?;
    // A read that fills the buffer costs a second one, to learn that there is no more.
    message.reserve(end + 1 - message.len());
    while message.len() < end {
        ensure!(stream.read_buf(message).await? > 0, "the connection has closed inside a body");
    }
    Ok(body_at)
}

fn content_length(head: &str) -> Result<usize> {
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    Ok(length.unwrap_or("0").parse()?)
}
