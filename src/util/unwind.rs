//! Turns a panic, in the host's hooks or in a runtime that is out of threads, into an error.

use std::{
    any::Any,
    fmt, io,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll},
};

use pin_project::pin_project;

/// A panic that was caught. It displays as its message, which may hold a secret.
#[derive(Debug)]
pub(crate) struct Panic(String);

impl From<Box<dyn Any + Send>> for Panic {
    fn from(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal.or(payload.downcast_ref::<String>().map(String::as_str));
        Self(message.unwrap_or("no message").to_owned())
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Panic {}

pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    Ok(catch_unwind(AssertUnwindSafe(work))?)
}

/// Runs its closure when it is dropped, so also when a future is cancelled or panics.
#[cfg(feature = "gateway")]
pub(crate) struct Finally<F: FnMut()>(pub F);

#[cfg(feature = "gateway")]
impl<F: FnMut()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Resolves with the future's output, or with its panic.
#[pin_project]
pub(crate) struct CatchPanic<F>(#[pin] pub F);

impl<F: Future> Future for CatchPanic<F> {
    type Output = Result<F::Output, Panic>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        catch(|| self.project().0.poll(cx))?.map(Ok)
    }
}

/// Starts blocking work on tokio's pool, in the current span. It runs on if the future is dropped.
///
/// Use this in place of `spawn_blocking`, which panics when the system has no thread to give.
pub(crate) fn blocking<T, F>(work: F) -> impl Future<Output = io::Result<T>> + Send + use<T, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let span = tracing::Span::current();
    let started = catch(|| tokio::task::spawn_blocking(move || span.in_scope(work)));
    async move { started.map_err(io::Error::other)?.await.map_err(io::Error::other) }
}
