//! One message a line, over any byte stream.

use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Channel, Inbox};

pub(crate) fn over_stream<S>(
    _stream: S,
    _inbox: Inbox,
    _max_message_bytes: usize,
) -> Arc<dyn Channel>
where
    S: AsyncRead + AsyncWrite + Send + 'static,
{
    todo!()
}
