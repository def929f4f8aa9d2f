//! The one ordered queue to JavaScript. It rings a bell, and JavaScript takes as much as it wants to do at once.

use super::lock;
use super::parcel::Parcel;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

/// About how much JavaScript is given for one turn of its event loop.
const BATCH_BYTES: usize = 32 << 10;

/// Parcels that JavaScript takes together.
#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    room: Vec<OwnedSemaphorePermit>,
}

pub struct Outbox {
    state: Mutex<State>,
    bell: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Batch>,
    /// JavaScript has been rung, and has not found the queue empty since.
    is_rung: bool,
    /// When the bell must ring for what is waiting.
    due: Option<Instant>,
    /// The earliest timer. It is left to run out when the bell rings sooner, since most waits end that way.
    timer: Option<Instant>,
}

impl State {
    fn add(&mut self, parcel: &mut Parcel) {
        let batch = match self.queue.back_mut() {
            Some(last) if last.lines.len() < BATCH_BYTES => last,
            _ => self.queue.push_back_mut(Batch::default()),
        };
        parcel.empty_into(&mut batch.lines);
        batch.room.append(&mut parcel.room);
    }
}

impl Outbox {
    pub fn new(bell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { state: Mutex::default(), bell: Box::new(bell) }
    }

    pub fn send(&self, parcel: &mut Parcel) {
        lock(&self.state).add(parcel);
        self.ring();
    }

    /// As `send`, but the bell may wait that long for something else to ring for.
    pub fn send_within(self: &Arc<Self>, wait: Duration, parcel: &mut Parcel) {
        let mut state = lock(&self.state);
        state.add(parcel);
        if !state.is_rung {
            let due = Instant::now() + wait;
            state.due = Some(state.due.map_or(due, |earlier| earlier.min(due)));
            self.set_timer(&mut state);
        }
    }

    fn set_timer(self: &Arc<Self>, state: &mut State) {
        if let Some(at) = state.due.filter(|due| state.timer.is_none_or(|timer| *due < timer)) {
            state.timer = Some(at);
            tokio::spawn(self.clone().ring_if_due(at));
        }
    }

    async fn ring_if_due(self: Arc<Self>, at: Instant) {
        sleep_until(at).await;
        let mut state = lock(&self.state);
        state.timer.take_if(|timer| *timer == at);
        if state.due.is_some_and(|due| due <= at) {
            drop(state);
            self.ring();
        } else {
            self.set_timer(&mut state);
        }
    }

    fn ring(&self) {
        let mut state = lock(&self.state);
        state.due = None;
        if !state.queue.is_empty() && !std::mem::replace(&mut state.is_rung, true) {
            drop(state);
            (self.bell)();
        }
    }

    /// The lines of the oldest parcels.
    pub fn take(&self) -> String {
        let batch = lock(&self.state).queue.pop_front();
        batch.and_then(|batch| String::from_utf8(batch.lines).ok()).unwrap_or_default()
    }

    /// True if nothing is left, and the bell will ring for what comes next. Otherwise take again.
    pub fn rearm(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_rung = !state.queue.is_empty();
        !state.is_rung
    }
}
