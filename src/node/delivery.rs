//! How the outbox is encoded for JavaScript: a batch is a JSON array of [`Delivery`].

use super::outbox::Outbox;
use crate::driver::{OutputBatch, Sink};
use crate::protocol::{ConversationId, Delta, HostEvent, ROOT, Result};
use crate::store::StoreRequest;
use serde::Serialize;
use serde_json::value::RawValue;
use std::sync::Arc;
use std::time::Duration;
use ts_rs::TS;

/// How long the tokens after a stream's first may wait for others, so that each does not wake the event loop.
const TOKEN_DELAY: Duration = Duration::from_millis(4);
/// How long events that nothing waits for, such as `agent.persist`, may wait for others.
const BOOKKEEPING_DELAY: Duration = Duration::from_millis(25);

/// JavaScript chooses this number for a run or a job, and finds the receiver of a delivery by it.
pub type Target = u32;

/// One item of the outbox.
#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum Delivery {
    /// A token often has one to itself, and V8 parses a pair faster than an object.
    Run(Target, Vec<RunOutput>),
    Job {
        to: Target,
        #[ts(as = "Result<serde_json::Value>")]
        result: Result<Box<RawValue>>,
    },
    Store(StoreRequest),
}

/// An event with its conversation. A token of the agent's own reply, by far the most common, is only its text.
#[derive(Serialize, TS)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "it lives only until it is encoded")]
pub enum RunOutput {
    Token(String),
    Event(ConversationId, HostEvent),
}

/// Puts the events of one run in the outbox, and decides how soon they are worth waking JavaScript for.
pub struct RunSink {
    outbox: Arc<Outbox>,
    to: Target,
    /// The last batch had deltas, and nothing more urgent.
    is_streaming: bool,
}

impl RunSink {
    pub fn new(outbox: Arc<Outbox>, to: Target) -> Self {
        Self { outbox, to, is_streaming: false }
    }
}

impl Sink for RunSink {
    fn send(&mut self, OutputBatch { events, permits }: OutputBatch) {
        let delay = events.iter().map(|(_, event)| delay_of(event)).min().unwrap_or_default();
        let was_streaming = std::mem::replace(&mut self.is_streaming, delay == TOKEN_DELAY);
        let delay = if self.is_streaming && !was_streaming { Duration::ZERO } else { delay };
        let outputs = events.into_iter().map(|event| match event {
            (ROOT, HostEvent::Delta(Delta::Token { data })) => RunOutput::Token(data),
            (conv, event) => RunOutput::Event(conv, event),
        });
        self.outbox.send_within(delay, &Delivery::Run(self.to, outputs.collect()), permits);
    }
}

fn delay_of(event: &HostEvent) -> Duration {
    match event {
        HostEvent::Delta(_) => TOKEN_DELAY,
        HostEvent::Persisted { .. } | HostEvent::Iteration { .. } => BOOKKEEPING_DELAY,
        _ => Duration::ZERO,
    }
}
