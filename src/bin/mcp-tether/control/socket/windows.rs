//! A named pipe, and an empty file of the same name by which it is found.
//!
//! By default other users may only read from a pipe, and `serve` reports nothing unasked.

use std::{
    ffi::OsString,
    fs, io, mem,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::{
    net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions},
    time::sleep,
};

const ERROR_PIPE_BUSY: i32 = 231;
const BUSY_RETRY: Duration = Duration::from_millis(20);

pub type Client = NamedPipeClient;

pub struct Listener {
    /// The instance that the next client gets.
    next: NamedPipeServer,
    path: PathBuf,
}

impl Listener {
    pub fn bind(path: PathBuf) -> io::Result<Self> {
        let next = ServerOptions::new().first_pipe_instance(true).create(pipe_of(&path))?;
        fs::write(&path, "")?;
        Ok(Self { next, path })
    }

    /// Cancel safe.
    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        let connected = self.next.connect().await;
        let taken = mem::replace(&mut self.next, ServerOptions::new().create(pipe_of(&self.path))?);
        connected.map(|()| taken)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// `None` if its `serve` is gone.
pub async fn connect(path: &Path) -> io::Result<Option<NamedPipeClient>> {
    loop {
        match ClientOptions::new().open(pipe_of(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => sleep(BUSY_RETRY).await,
            pipe => return pipe.map(Some),
        }
    }
}

/// Only connecting tells.
pub fn has_process(_: &Path) -> bool {
    false
}

fn pipe_of(path: &Path) -> OsString {
    let mut name = OsString::from(r"\\.\pipe\mcp-tether-");
    name.push(path.file_stem().unwrap_or_default());
    name
}
