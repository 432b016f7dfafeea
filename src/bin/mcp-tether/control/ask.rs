//! Sends a request to every `serve` at once.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt as _, stream};
use tokio::io::BufReader;

use super::{
    directory::{Directory, pid_of},
    socket,
    wire::{self, MAX_REPLY_BYTES, Reply, Report, Request},
};
use crate::{exit::Exit, output};

/// Half the descriptors that macOS gives a process.
const AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Serves {
    /// Those that could not be asked, each of which is reported once.
    pub unheard: BTreeSet<PathBuf>,
}

impl Serves {
    /// Gives each report with the socket that it came from.
    pub async fn ask(
        &mut self,
        request: impl Fn(&Path) -> Request,
    ) -> Result<Vec<(PathBuf, Report)>, Exit> {
        let sockets = Directory::find().and_then(|it| it.sockets()).map_err(Exit::failed)?;
        let asked =
            stream::iter(sockets).map(async |path| (exchange(&path, &request(&path)).await, path));
        let (mut reports, mut unheard) = (Vec::new(), BTreeSet::new());
        for (outcome, path) in asked.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            match outcome {
                Ok(report) => reports.extend(report.map(|report| (path, report))),
                // It has ended meanwhile.
                Err(_) if !path.exists() => {}
                Err(error) => {
                    if !self.unheard.contains(&path) {
                        let pid = pid_of(&path).unwrap_or_default();
                        output::warning(&format!(
                            "the `serve` with pid {pid} is left out: {error}"
                        ));
                    }
                    unheard.insert(path);
                }
            }
        }
        self.unheard = unheard;
        Ok(reports)
    }
}

/// `None` if the `serve` is gone.
async fn exchange(path: &Path, request: &Request) -> io::Result<Option<Report>> {
    let Some(mut stream) = wire::in_time(connect(path)).await?.map(BufReader::new) else {
        return Ok(None);
    };
    wire::send(&mut stream, request).await?;
    loop {
        if let Reply::Done(report) = wire::receive(&mut stream, MAX_REPLY_BYTES).await? {
            return Ok(Some(report));
        }
    }
}

/// Removes the socket if a killed `serve` has left it.
async fn connect(path: &Path) -> io::Result<Option<socket::Client>> {
    let stream = socket::connect(path).await?;
    if stream.is_none() {
        _ = fs::remove_file(path);
    }
    Ok(stream)
}

/// For a user who never asks, whose stale sockets would otherwise pile up.
pub async fn remove_stale(sockets: Vec<PathBuf>) {
    for path in sockets.iter().filter(|path| !socket::has_process(path)) {
        _ = wire::in_time(connect(path)).await;
    }
}
