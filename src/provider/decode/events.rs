//! Server-sent events from bytes that are pushed in, with a bound on an event's size.

use crate::protocol::{Error, ErrorCode, Result, limits};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};
use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, Waker},
};
use tokio::sync::mpsc;

const WHAT: &str = "An event of the model's stream";

/// The parser pulls from a stream, so pushed bytes wait for it here.
struct Pushed(mpsc::UnboundedReceiver<Bytes>);

impl Stream for Pushed {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<Self::Item>> {
        self.0.try_recv().map_or(Poll::Pending, |bytes| Poll::Ready(Some(Ok(bytes))))
    }
}

pub struct Events {
    input: mpsc::UnboundedSender<Bytes>,
    parser: SseByteStream<Pushed>,
    /// The bytes of the pushes since the last one that gave an event.
    unfinished: usize,
}

impl Events {
    pub fn new() -> Self {
        let (input, pushed) = mpsc::unbounded_channel();
        Self { input, parser: SseByteStream::new(Pushed(pushed)), unfinished: 0 }
    }

    pub fn push(&mut self, bytes: Bytes) {
        self.unfinished = self.unfinished.saturating_add(bytes.len());
        self.input.send(bytes).ok();
    }

    /// The next whole event, or none until more is pushed.
    pub fn next(&mut self) -> Result<Option<Sse>> {
        match self.parser.poll_next_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Ok(event))) => {
                self.unfinished = 0;
                limits::STREAM_EVENT.check(WHAT, event.data.as_ref().map_or(0, String::len))?;
                Ok(Some(event))
            }
            Poll::Ready(_) => Err(not_utf8()),
            Poll::Pending => limits::STREAM_EVENT.check(WHAT, self.unfinished).map(|()| None),
        }
    }
}

pub fn not_utf8() -> Error {
    ErrorCode::BadStream.error("The model server sent bytes that are not UTF-8. Check any proxy on the way.")
}
