//! One attempt at a model call, as a task of its own.

use super::mailbox::{Mail, Sender};
use super::{Host, contained};
use crate::protocol::{Delta, ModelRequest, OpId};
use crate::provider::{DeltaSink, Endpoint};
use crate::run::Input;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// How many bytes of a run's tokens may be on their way to JavaScript before its sockets are slowed.
pub const TOKEN_ROOM: usize = 256 << 10;
/// Room is booked this much at a time, which spares most tokens a lock that two threads share.
const BOOKING_BYTES: usize = 8 << 10;
/// What a delta costs beside its text.
const DELTA_BYTES: usize = 16;

pub struct ModelCall {
    pub op: OpId,
    pub mail: Sender,
    pub room: Arc<Semaphore>,
    /// The bytes sent since room was last booked.
    pub unbooked: usize,
}

impl ModelCall {
    pub async fn make(mut self, host: Arc<Host>, endpoint: Arc<Endpoint>, request: ModelRequest, key: Option<String>) {
        let result = contained(endpoint.call(&host.http, &request, key.as_deref(), &mut self)).await;
        drop(self.mail.send(Mail::from(Input::ModelEnded(self.op, result))));
    }
}

impl DeltaSink for ModelCall {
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
        drop(self.mail.send(Mail::Deltas(self.op, deltas, room)));
    }
}
