//! Serving a mock over a byte stream, one message a line.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::task::JoinSet;

use super::connection::Connection;
use super::script::Output;
use super::{Mock, Received};
use crate::client::server::Server;

/// What a Linux pipe holds, so that back-pressure starts where it would with a child process.
const PIPE_BYTES: usize = 64 * 1024;

impl Mock {
    /// A [`Server`] whose every attempt opens a new session with this mock, in memory.
    pub fn server(&self) -> Server {
        let mock = self.clone();
        Server::stream(move || std::future::ready(Ok(mock.connect())))
    }

    /// Opens a session in memory, and returns the client's end.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_BYTES);
        let mock = self.clone();
        tokio::spawn(async move { mock.serve(server).await });
        client
    }

    /// Serves one session until the client closes it or a script crashes. For stdio, pass
    /// `tokio::io::join(stdin(), stdout())`.
    ///
    /// Cancelling it ends the session and its scripts.
    ///
    /// # Errors
    ///
    /// If the stream cannot be read or written.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let session = self.next_session();
        let (connection, mut outputs) = Connection::new();
        self.add_connection(&connection);
        let mut stream = BufReader::new(stream);
        let mut scripts = JoinSet::new();
        let mut line = Vec::new();
        let mut muted = false;
        loop {
            tokio::select! {
                biased;
                Some(output) = outputs.recv() => match output {
                    Output::Crash => return Ok(()),
                    Output::Mute => muted = true,
                    Output::Freeze(time) => tokio::time::sleep(time).await,
                    Output::Message(message) if !muted => {
                        write(&mut stream, format!("{message}\n").as_bytes()).await?;
                    }
                    Output::Raw(bytes) if !muted => write(&mut stream, &bytes).await?,
                    _ => {}
                },
                Some(_) = scripts.join_next() => {}
                read = stream.read_until(b'\n', &mut line) => {
                    if read? == 0 && line.is_empty() {
                        return Ok(());
                    }
                    let mut received = Received::message(session, &std::mem::take(&mut line));
                    self.record(&mut received);
                    connection.track_subscription(&received);
                    let script = self.script_for(&received);
                    scripts.spawn(self.clone().run(connection.clone(), script, received));
                    // A script that crashes or freezes at once does so before the next line is read.
                    tokio::task::yield_now().await;
                }
            }
        }
    }
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}
