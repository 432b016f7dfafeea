//! The adapters for a host's own transport and for a host's byte stream.

use std::{io, sync::Arc};

use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    Attempt, BoxFuture, Channel, Connector, Context, Inbox, Opening, Outgoing, TransportKind, lines,
};
use crate::{
    policy::{Failure, FailureKind},
    settings::Identity,
    util::lock::Lock,
};

/// One connection of a host's own making. See [`Server::custom`](crate::Server::custom).
///
/// It moves messages and nothing more: negotiation, timeouts and retries are done for it.
pub trait Transport: Send + Sync + 'static {
    /// Sends one message, after [claiming](Outgoing::claim) it. Replies go to the [`Inbox`].
    ///
    /// Several sends run at once. The future is dropped when its call ends, which must not leave
    /// half a message on the wire.
    ///
    /// # Errors
    ///
    /// A failure fails this message. It also ends the session if its kind is `SessionExpired` or
    /// `Unreachable`, or its class is not transient. For any other end, call [`Inbox::lost`] first.
    fn send(&self, message: Outgoing) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Ends the connection in good order. The transport is dropped afterwards, or after 9 s.
    fn close(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Closing takes the transport out, so that no call which still holds the session keeps it alive.
struct Custom<T>(Lock<Option<Arc<T>>>);

impl<T: Transport> Channel for Custom<T> {
    fn kind(&self) -> TransportKind {
        TransportKind::Custom
    }

    fn identity(&self) -> Option<Identity> {
        None
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async move {
            let (ticket, transport) = (message.ticket.clone(), self.0.lock().clone());
            let closed = || Failure::new(FailureKind::Closed, "the connection is closed");
            transport.ok_or_else(closed)?.send(message).await?;
            // A transport that forgot to claim must not make a call look as if it never ran.
            ticket.claim();
            Ok(())
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let transport = self.0.lock().take();
        Box::pin(async move {
            if let Some(transport) = transport {
                transport.close().await;
            }
        })
    }
}

type Open = dyn Fn(Inbox, &Context) -> Opening + Send + Sync;

/// The host's way to open a connection, called once for each attempt.
#[derive(Clone)]
pub(crate) struct Factory(Arc<Open>);

impl Factory {
    pub fn of_transports<T, F>(open: impl Fn(Inbox) -> F + Send + Sync + 'static) -> Self
    where
        T: Transport,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        Self(Arc::new(move |inbox, _| {
            let opening = open(inbox);
            Box::pin(async {
                let transport = Arc::new(opening.await?);
                Ok(Arc::new(Custom(Lock::new(Some(transport)))) as Arc<dyn Channel>)
            })
        }))
    }

    pub fn of_streams<S, F>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + 'static,
        F: Future<Output = io::Result<S>> + Send + 'static,
    {
        Self(Arc::new(move |inbox, context| {
            let (opening, max_message_bytes) = (open(), context.settings.max_message_bytes);
            Box::pin(async move {
                let stream = opening.await.map_err(|error| {
                    let message = format!("cannot open the stream to the server: {error}");
                    Failure::new(FailureKind::Unreachable, message).with_source(error)
                })?;
                Ok(lines::over_stream(stream, inbox, max_message_bytes))
            })
        }))
    }

    pub fn connector(&self, context: Context) -> Box<dyn Connector> {
        Box::new((self.clone(), context))
    }
}

impl PartialEq for Factory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Connector for (Factory, Context) {
    fn open(&self, attempt: Attempt) -> Opening {
        let (Factory(open), context) = self;
        open(attempt.inbox, context)
    }

    fn identity(&self) -> Option<Identity> {
        None
    }
}
