//! Server-sent events from bytes that are pushed in, with a bound on an event's size.

use crate::protocol::{Error, ErrorCode, Result, limits};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};
use std::{
    collections::VecDeque,
    convert::Infallible,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, Waker},
};

const WHAT: &str = "An event of the model's stream";

/// The parser pulls from a stream, so pushed bytes wait for it here.
#[derive(Clone, Default)]
struct Pushed(Arc<Mutex<VecDeque<Bytes>>>);

impl Pushed {
    fn queue(&self) -> MutexGuard<'_, VecDeque<Bytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stream for Pushed {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<Self::Item>> {
        self.queue().pop_front().map_or(Poll::Pending, |bytes| Poll::Ready(Some(Ok(bytes))))
    }
}

pub struct Events {
    input: Pushed,
    parser: SseByteStream<Pushed>,
    /// The bytes of the pushes since the last one that gave an event.
    unfinished: usize,
    is_between: bool,
}

impl Events {
    pub fn new() -> Self {
        let input = Pushed::default();
        Self { parser: SseByteStream::new(input.clone()), input, unfinished: 0, is_between: false }
    }

    /// Takes from `bytes` as far as the next `\n\n`, which ends any event.
    pub fn push_some(&mut self, bytes: &mut Bytes) {
        let end = memchr::memchr_iter(b'\n', bytes).find(|at| bytes.get(at + 1) == Some(&b'\n'));
        let part = bytes.split_to(end.map_or(bytes.len(), |at| at + 2));
        self.is_between = end.is_some();
        self.unfinished = self.unfinished.saturating_add(part.len());
        self.input.queue().push_back(part);
    }

    /// Whether it is known that no event has begun, once `next` has given all.
    pub fn is_between(&self) -> bool {
        self.is_between
    }

    /// For one that was read without the parser.
    pub fn note_event(&mut self) {
        self.unfinished = 0;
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
