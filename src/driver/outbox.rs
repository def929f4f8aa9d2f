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

/// Names a run, a job or the store bridge in JavaScript.
pub type Target = u32;

/// Items for one target, as the JSON `[target, item, ...]` without its last bracket.
pub struct Parcel {
    json: Vec<u8>,
    items: usize,
    /// Given back once JavaScript has taken the parcel, which lets the run's sockets be read again.
    pub room: Vec<OwnedSemaphorePermit>,
}

impl Parcel {
    pub fn to(target: Target) -> Self {
        let mut json = Vec::with_capacity(64);
        json.push(b'[');
        drop(serde_json::to_writer(&mut json, &target));
        Self { json, items: 0, room: Vec::new() }
    }

    pub fn add(&mut self, item: &impl Serialize) {
        self.json.push(b',');
        drop(serde_json::to_writer(&mut self.json, item));
        self.items += 1;
    }

    pub fn add_json(&mut self, parts: &[&str]) {
        self.json.push(b',');
        parts.iter().for_each(|part| self.json.extend_from_slice(part.as_bytes()));
        self.items += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.items == 0
    }
}

pub struct Outbox {
    state: Mutex<State>,
    bell: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Parcel>,
    /// JavaScript has been rung, and has not found the queue empty since.
    is_rung: bool,
    has_timer: bool,
}

impl Outbox {
    pub fn new(bell: impl Fn() + Send + Sync + 'static) -> Self {
        Self { state: Mutex::default(), bell: Box::new(bell) }
    }

    pub fn send(&self, parcel: Parcel) {
        lock(&self.state).queue.push_back(parcel);
        self.ring();
    }

    /// As `send`, but the bell may wait a little.
    pub fn send_soon(self: &Arc<Self>, parcel: Parcel) {
        let mut state = lock(&self.state);
        state.queue.push_back(parcel);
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
        let mut state = lock(&self.state);
        let mut bytes = 0;
        let fits = |parcel: &&Parcel| {
            let had_room = bytes < BATCH_BYTES;
            bytes += if had_room { parcel.json.len() + 2 } else { 0 };
            had_room
        };
        let count = state.queue.iter().take_while(fits).count();
        let parcels: Vec<Parcel> = state.queue.drain(..count).collect();
        drop(state);

        let mut json = Vec::with_capacity(bytes + 2);
        json.push(b'[');
        for parcel in parcels {
            json.extend_from_slice(&parcel.json);
            json.extend_from_slice(b"],");
        }
        json.pop_if(|last| *last == b',');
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
