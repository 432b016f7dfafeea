use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use super::{queue::Line, *};
use crate::{
    policy::{Failure, FailureKind},
    protocol::Outline,
    transports::{Recipient, Ticket},
    util::lock::Lock,
};

const A_WHILE: Duration = Duration::from_secs(5);

/// What a session would have been told, in order.
#[derive(Default)]
pub(super) struct Heard(Lock<Vec<Result<String, FailureKind>>>);

impl Heard {
    pub fn new() -> (Arc<Self>, Inbox) {
        let heard = Arc::new(Self::default());
        (heard.clone(), Inbox(heard))
    }
}

impl Recipient for Heard {
    fn deliver(&self, frame: &[u8]) -> bool {
        self.0.lock().push(Ok(String::from_utf8_lossy(frame).into()));
        true
    }

    fn oversized(&self, _: Outline) {
        self.0.lock().push(Err(FailureKind::MessageTooLarge));
    }

    fn lost(&self, failure: Failure) {
        self.0.lock().push(Err(failure.kind()));
    }

    fn retire(&self, failure: Failure) {
        self.lost(failure);
    }

    fn is_awaited(&self) -> bool {
        false
    }
}

/// Keeps each write apart, and takes one slice at a time.
impl AsyncWrite for &Heard {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.deliver(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn line(body: impl Into<bytes::Bytes>) -> Line {
    Line { body: body.into(), ticket: Ticket::default() }
}

fn queued<const N: usize>(bodies: [&'static str; N]) -> (Arc<Queue>, [Ticket; N]) {
    let queue = Queue::new();
    let tickets = bodies.map(|body| {
        let line = line(body);
        let ticket = line.ticket.clone();
        assert!(queue.try_push(line).is_ok());
        ticket
    });
    (queue, tickets)
}

async fn everything_written(mut writer: Writer<DuplexStream>, mut theirs: DuplexStream) -> String {
    let mut text = String::new();
    let write = async move { timeout(A_WHILE, writer.run()).await.unwrap_err() };
    tokio::join!(write, theirs.read_to_string(&mut text)).1.unwrap();
    text
}

#[tokio::test(start_paused = true)]
async fn only_a_message_of_which_a_byte_was_accepted_is_claimed() {
    for (room, expected) in
        [(3, [true, false, false]), (4, [true, false, false]), (5, [true, true, false])]
    {
        let (queue, tickets) = queued(["one", "two", "six"]);
        let (ours, _theirs) = duplex(room);
        timeout(A_WHILE, Writer::new(ours, queue).run()).await.unwrap_err();
        assert_eq!(tickets.map(|ticket| ticket.is_claimed()), expected, "with room for {room}");
    }
}

#[tokio::test]
async fn a_broken_pipe_before_the_first_byte_leaves_the_message_unclaimed() {
    let (queue, [ticket]) = queued(["one"]);
    let (ours, _) = duplex(64);
    let failure = Writer::new(ours, queue).run().await.unwrap_err();
    assert_eq!((failure.kind(), ticket.is_claimed()), (FailureKind::Closed, false));
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_message_is_finished_if_begun_and_otherwise_skipped() {
    let (queue, [begun, waiting, _]) = queued(["one", "two", "six"]);
    let (ours, theirs) = duplex(2);
    let mut writer = Writer::new(ours, queue);
    timeout(A_WHILE, writer.run()).await.unwrap_err();
    assert_eq!([begun.abandon(), waiting.abandon()], [true, false]);
    assert_eq!(everything_written(writer, theirs).await, "one\nsix\n");
}

#[tokio::test]
async fn waiting_messages_leave_in_one_write_even_at_the_close() {
    let (queue, _) = queued(["one", "two", "six"]);
    queue.close();
    let writes = Heard::default();
    Writer::new(&writes, queue).run().await.unwrap();
    assert_eq!(*writes.0.lock(), [Ok("one\ntwo\nsix\n".into())]);
}

#[tokio::test(start_paused = true)]
async fn a_sender_waits_while_the_queue_is_full() {
    let queue = Queue::new();
    queue.push(line(vec![b'x'; 2 * queue::CAPACITY_BYTES])).await.unwrap();
    timeout(A_WHILE, queue.push(line("dropped"))).await.unwrap_err();
    let (ours, theirs) = duplex(1 << 20);
    let writer = Writer::new(ours, queue.clone());
    let (pushed, text) = tokio::join!(queue.push(line("next")), everything_written(writer, theirs));
    pushed.unwrap();
    assert_eq!(&text[2 * queue::CAPACITY_BYTES - 1..], "x\nnext\n");
}

#[tokio::test(start_paused = true)]
async fn every_line_is_delivered_before_the_loss() {
    let endless = format!("one\ntwo\n{}\n", "x".repeat(40));
    for (sent, end) in
        [("one\nlonger\ntwo", FailureKind::Closed), (&endless, FailureKind::MessageTooLarge)]
    {
        let ((heard, inbox), (ours, mut theirs)) = (Heard::new(), duplex(64));
        theirs.write_all(sent.as_bytes()).await.unwrap();
        drop(theirs);
        let _channel = over_stream(ours, inbox, 5);
        tokio::time::sleep(A_WHILE).await;
        assert_eq!(*heard.0.lock(), [Ok("one".into()), Ok("two".into()), Err(end)]);
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_channel_closes_the_stream() {
    let (ours, mut theirs) = duplex(64);
    drop(over_stream(ours, Heard::new().1, 5));
    assert_eq!(timeout(A_WHILE, theirs.read(&mut [0])).await.unwrap().unwrap(), 0);
}
