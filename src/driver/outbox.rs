//! The one ordered queue to JavaScript. It rings a bell, and JavaScript takes as much as it wants to do at once.

use super::lock;
use serde::Serialize;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;

/// How long tokens after the first, and bookkeeping, may wait for company.
const TOKEN_WAIT: Duration = Duration::from_millis(4);
/// About how much JavaScript is given for one turn of its event loop.
const BATCH_BYTES: usize = 32 << 10;
/// The most that an empty parcel keeps for its next use.
const KEPT_BYTES: usize = 2 << 10;

/// Names a run, a job or the store bridge in JavaScript.
pub type Target = u32;

/// Items for one target. Sending empties it, so it can be used again.
pub struct Parcel {
    target: Target,
    /// As JSON, each after a comma.
    items: Vec<u8>,
    /// Given back once JavaScript has taken the parcel, which lets the run's sockets be read again.
    pub room: Vec<OwnedSemaphorePermit>,
}

impl Parcel {
    pub fn to(target: Target) -> Self {
        Self { target, items: Vec::new(), room: Vec::new() }
    }

    pub fn add(&mut self, item: &impl Serialize) {
        self.items.push(b',');
        drop(serde_json::to_writer(&mut self.items, item));
    }

    pub fn add_json(&mut self, parts: &[&str]) {
        self.items.push(b',');
        parts.iter().for_each(|part| self.items.extend_from_slice(part.as_bytes()));
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

/// Parcels that JavaScript takes together, as the JSON `[[target, item, ...], ...]` without its last bracket.
#[derive(Default)]
struct Batch {
    json: Vec<u8>,
    room: Vec<OwnedSemaphorePermit>,
}

impl Batch {
    fn add(&mut self, parcel: &mut Parcel) {
        self.json.reserve(parcel.items.len() + ",[4294967295]]".len());
        self.json.extend_from_slice(if self.json.is_empty() { b"[[" } else { b",[" });
        drop(serde_json::to_writer(&mut self.json, &parcel.target));
        self.json.append(&mut parcel.items);
        self.json.push(b']');
        self.room.append(&mut parcel.room);
        parcel.items.shrink_to(KEPT_BYTES);
    }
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
    has_timer: bool,
}

impl State {
    fn add(&mut self, parcel: &mut Parcel) {
        match self.queue.back_mut() {
            Some(last) if last.json.len() < BATCH_BYTES => last.add(parcel),
            _ => self.queue.push_back_mut(Batch::default()).add(parcel),
        }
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

    /// As `send`, but the bell may wait a little.
    pub fn send_soon(self: &Arc<Self>, parcel: &mut Parcel) {
        let mut state = lock(&self.state);
        state.add(parcel);
        if !state.is_rung && !std::mem::replace(&mut state.has_timer, true) {
            let outbox = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(TOKEN_WAIT).await;
                lock(&outbox.state).has_timer = false;
                outbox.ring();
            });
        }
    }

    fn ring(&self) {
        let mut state = lock(&self.state);
        if !state.queue.is_empty() && !std::mem::replace(&mut state.is_rung, true) {
            drop(state);
            (self.bell)();
        }
    }

    /// The oldest parcels, as a JSON array.
    pub fn take(&self) -> String {
        let batch = lock(&self.state).queue.pop_front();
        let Some(Batch { mut json, .. }) = batch else { return "[]".into() };
        json.push(b']');
        String::from_utf8(json).unwrap_or_default()
    }

    /// True if nothing is left, and the bell will ring for what comes next. Otherwise take again.
    pub fn rearm(&self) -> bool {
        let mut state = lock(&self.state);
        state.is_rung = !state.queue.is_empty();
        !state.is_rung
    }
}
