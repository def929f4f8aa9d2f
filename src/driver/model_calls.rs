//! A run's attempts at model calls. The run's own task polls them, which spares each token a hand-over.

use super::mailbox::Mail;
use super::{Host, contained, lock};
use crate::protocol::{Delta, ModelRequest, OpId, Reply, Result};
use crate::provider::{DeltaSink, Endpoint};
use crate::run::Input;
use futures_util::future::BoxFuture;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use tokio::sync::Semaphore;

/// How many bytes of a run's tokens may be on their way to JavaScript before its sockets are slowed.
const TOKEN_ROOM: usize = 256 << 10;
/// Room is booked this much at a time, which spares most tokens a lock that two threads share.
const BOOKING_BYTES: usize = 8 << 10;
/// What a delta costs beside its text.
const DELTA_BYTES: usize = 16;

/// Dropping it cancels the calls.
pub struct ModelCalls {
    calls: Vec<(OpId, BoxFuture<'static, Result<Reply>>)>,
    news: Arc<Mutex<VecDeque<Mail>>>,
    room: Arc<Semaphore>,
}

impl ModelCalls {
    pub fn new() -> Self {
        Self { calls: Vec::new(), news: Arc::default(), room: Arc::new(Semaphore::new(TOKEN_ROOM)) }
    }

    /// None is under way, and all news has been taken.
    pub fn is_quiet(&self) -> bool {
        self.calls.is_empty() && lock(&self.news).is_empty()
    }

    pub fn start(&mut self, op: OpId, host: Arc<Host>, to: Arc<Endpoint>, request: ModelRequest, key: Option<String>) {
        let mut sink = Sink { op, news: self.news.clone(), room: self.room.clone(), unbooked: 0 };
        let call = async move { contained(to.call(&host.http, &request, key.as_deref(), &mut sink)).await };
        self.calls.push((op, Box::pin(call)));
    }

    pub fn abort(&mut self, op: OpId) {
        self.calls.retain(|(id, _)| *id != op);
    }

    pub fn abort_all(&mut self) {
        self.calls.clear();
        lock(&self.news).clear();
    }

    /// Lets each call get on.
    pub fn poll_all(&mut self, context: &mut Context) {
        self.calls.retain_mut(|(op, call)| match call.as_mut().poll(context) {
            Poll::Pending => true,
            Poll::Ready(result) => {
                lock(&self.news).push_back(Mail::from(Input::ModelEnded(*op, result)));
                false
            }
        });
    }

    /// Awaits `work`, while the calls get on and their news waits.
    pub async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let both = |context: &mut Context| {
            self.poll_all(context);
            work.as_mut().poll(context)
        };
        poll_fn(both).await
    }

    /// The next deltas or ending that polling has brought.
    pub fn take_news(&self) -> Option<Mail> {
        lock(&self.news).pop_front()
    }
}

struct Sink {
    op: OpId,
    news: Arc<Mutex<VecDeque<Mail>>>,
    room: Arc<Semaphore>,
    /// The bytes sent since room was last booked.
    unbooked: usize,
}

impl DeltaSink for Sink {
    async fn send(&mut self, deltas: Vec<Delta>) {
        let size = |delta: &Delta| {
            let (Delta::Token { data } | Delta::Thinking { data } | Delta::ToolCallDelta { data, .. }) = delta;
            data.len() + DELTA_BYTES
        };
        self.unbooked += deltas.iter().map(size).sum::<usize>();
        let mut room = None;
        if self.unbooked >= BOOKING_BYTES {
            let bytes = std::mem::take(&mut self.unbooked).min(TOKEN_ROOM);
            room = self.room.clone().acquire_many_owned(bytes as u32).await.ok();
        }
        lock(&self.news).push_back(Mail::Deltas(self.op, deltas, room));
    }
}
