//! Writes on a thread of its own, so that a slow reader never stalls the servers.

use std::{
    io::{self, Write},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use tokio::sync::watch;

use crate::exit::Exit;

/// The backlog at which [`Outlet::has_room`] turns false: many small lines, or a few large ones.
const BACKLOG_BYTES: usize = 4 << 20;
/// One write. It is small enough for a slow reader's progress to show.
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct Outlet {
    queue: mpsc::Sender<Vec<u8>>,
    flow: watch::Sender<Flow>,
}

#[derive(Default)]
struct Flow {
    backlog: usize,
    broken: Option<Arc<io::Error>>,
}

impl Outlet {
    pub fn open(sink: impl Write + Send + 'static) -> Result<Self, Exit> {
        let (queue, queued) = mpsc::channel();
        let flow = watch::Sender::new(Flow::default());
        let reported = flow.clone();
        thread::Builder::new()
            .spawn(move || {
                if let Err(error) = copy(&queued, sink, &reported) {
                    reported.send_modify(|flow| flow.broken = Some(error.into()));
                }
            })
            .map_err(|error| Exit::failed(format!("cannot start a thread: {error}")))?;
        Ok(Self { queue, flow })
    }

    /// Never waits. The caller bounds the backlog, by minding [`Self::has_room`].
    pub fn send(&self, text: impl Into<Vec<u8>>) {
        let text = text.into();
        self.flow.send_if_modified(|flow| {
            flow.backlog += text.len();
            false
        });
        // The thread is gone only if the outlet is broken, which `broken` reports.
        let _ = self.queue.send(text);
    }

    pub fn has_room(&self) -> bool {
        self.flow.borrow().backlog < BACKLOG_BYTES
    }

    pub async fn room(&self) {
        let _ = self.flow.subscribe().wait_for(|flow| flow.backlog < BACKLOG_BYTES).await;
    }

    /// Resolves when a write has failed.
    pub fn broken(&self) -> impl Future<Output = ()> + use<> {
        let mut flow = self.flow.subscribe();
        async move { drop(flow.wait_for(|flow| flow.broken.is_some()).await) }
    }

    /// Waits until all is written, or until the reader has taken nothing for `patience`.
    pub async fn flush(&self, patience: Duration) -> io::Result<()> {
        let mut flow = self.flow.subscribe();
        loop {
            match &*flow.borrow_and_update() {
                Flow { broken: Some(error), .. } => {
                    return Err(io::Error::new(error.kind(), Arc::clone(error)));
                }
                Flow { backlog: 0, .. } => return Ok(()),
                Flow { .. } => {}
            }
            if tokio::time::timeout(patience, flow.changed()).await.is_err() {
                return Ok(());
            }
        }
    }
}

fn copy(
    queued: &mpsc::Receiver<Vec<u8>>,
    mut sink: impl Write,
    flow: &watch::Sender<Flow>,
) -> io::Result<()> {
    while let Ok(mut batch) = queued.recv() {
        while batch.len() < CHUNK_BYTES
            && let Ok(next) = queued.try_recv()
        {
            batch.extend(next);
        }
        for chunk in batch.chunks(CHUNK_BYTES) {
            sink.write_all(chunk)?;
            sink.flush()?;
            flow.send_modify(|flow| flow.backlog -= chunk.len());
        }
    }
    Ok(())
}
