//! Stdin and stdout for `serve`.
//!
//! tokio reads and writes them on other threads, which costs more than the rest of a call. A pipe or
//! a socket, which is what hosts give, can be polled on ours.

use tokio::io::{AsyncRead, AsyncWrite};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

#[cfg(not(unix))]
pub fn open() -> (Input, Output, impl Send) {
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()), ())
}

/// The streams block again once the third value is dropped.
#[cfg(unix)]
pub fn open() -> (Input, Output, impl Send) {
    use tokio::net::unix::pipe::{Receiver, Sender};
    let (input, restore_input) =
        unix::polled(rustix::stdio::stdin(), Receiver::from_owned_fd_unchecked).unzip();
    let (output, restore_output) =
        unix::polled(rustix::stdio::stdout(), Sender::from_owned_fd_unchecked).unzip();
    (
        input.map_or_else::<Input, _, _>(|| Box::new(tokio::io::stdin()), |it| Box::new(it)),
        output.map_or_else::<Output, _, _>(|| Box::new(tokio::io::stdout()), |it| Box::new(it)),
        // In this order, since both may be one socket, which the first has then made non-blocking.
        (restore_output, restore_input),
    )
}

#[cfg(unix)]
mod unix {
    use std::{
        io,
        os::fd::{BorrowedFd, OwnedFd},
    };

    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};

    /// Whoever started us may go on to use the same stream, and its flags are shared.
    pub struct RestoreFlags(BorrowedFd<'static>, OFlags);

    impl Drop for RestoreFlags {
        fn drop(&mut self) {
            _ = fcntl_setfl(self.0, self.1);
        }
    }

    /// `None` for a file or a terminal, and for a stream that stderr shares, whose writes must block.
    pub fn polled<T>(
        stream: BorrowedFd<'static>,
        register: fn(OwnedFd) -> io::Result<T>,
    ) -> Option<(T, RestoreFlags)> {
        let stat = fstat(stream).ok()?;
        let is_stderr = fstat(rustix::stdio::stderr())
            .is_ok_and(|it| (it.st_dev, it.st_ino) == (stat.st_dev, stat.st_ino));
        let kind = FileType::from_raw_mode(stat.st_mode);
        if is_stderr || !matches!(kind, FileType::Fifo | FileType::Socket) {
            return None;
        }
        let restore = RestoreFlags(stream, fcntl_getfl(stream).ok()?);
        fcntl_setfl(stream, restore.1 | OFlags::NONBLOCK).ok()?;
        Some((register(stream.try_clone_to_owned().ok()?).ok()?, restore))
    }
}
