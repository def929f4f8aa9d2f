//! The one ordered queue to JavaScript. It wakes the event loop, which then takes a batch at a time.

use crate::protocol::to_json;
use crate::store::lock;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

/// A batch is closed at this size, which bounds what JavaScript does in one turn of its event loop.
const BATCH_BYTES: usize = 32 << 10;

pub struct Outbox {
    state: Mutex<State>,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    batches: VecDeque<Batch>,
    /// JavaScript has been woken, and has not found the queue empty since.
    is_awake: bool,
    /// When the earliest running timer will wake JavaScript.
    timer: Option<Instant>,
}

#[derive(Default)]
struct Batch {
    /// A JSON array that lacks its closing bracket.
    json: String,
    permits: Vec<OwnedSemaphorePermit>,
}

impl Outbox {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), wake: Box::new(wake) })
    }

    pub fn send(self: &Arc<Self>, item: &impl Serialize) {
        self.send_within(Duration::ZERO, item, Vec::new());
    }

    /// Queues the item, and wakes JavaScript within `delay`. The permits are given back when the item is taken.
    pub fn send_within(self: &Arc<Self>, delay: Duration, item: &impl Serialize, permits: Vec<OwnedSemaphorePermit>) {
        // The item is encoded outside the lock, so that a large one does not hold up JavaScript's thread.
        let json = to_json(item);
        let mut state = lock(&self.state);
        let batch = match state.batches.back_mut() {
            Some(last) if last.json.len() < BATCH_BYTES => last,
            _ => state.batches.push_back_mut(Batch::default()),
        };
        batch.json.push(if batch.json.is_empty() { '[' } else { ',' });
        batch.json.push_str(&json);
        batch.permits.extend(permits);

        let due = Instant::now() + delay;
        if delay.is_zero() {
            drop(state);
            self.wake_if_needed();
        } else if !state.is_awake && state.timer.is_none_or(|timer| due < timer) {
            state.timer = Some(due);
            tokio::spawn(self.clone().wake_at(due));
        }
    }

    async fn wake_at(self: Arc<Self>, due: Instant) {
        sleep_until(due).await;
        lock(&self.state).timer.take_if(|timer| *timer == due);
        self.wake_if_needed();
    }

    fn wake_if_needed(&self) {
        let mut state = lock(&self.state);
        if !state.batches.is_empty() && !std::mem::replace(&mut state.is_awake, true) {
            drop(state);
            (self.wake)();
        }
    }

    /// Takes the oldest batch, as a JSON array.
    pub fn take(&self) -> Option<String> {
        let mut batch = lock(&self.state).batches.pop_front()?;
        batch.json.push(']');
        Some(batch.json)
    }

    /// Returns true if nothing is left, and the next item will wake JavaScript. Otherwise it must take again.
    pub fn rearm(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_awake = !state.batches.is_empty();
        !state.is_awake
    }
}
