//! How many runs are at work, which decides what is worth a wake-up.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone, Default)]
pub struct Headcount(Arc<AtomicUsize>);

/// Is counted until it is dropped.
pub struct Head(Headcount);

impl Headcount {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(&self) -> Head {
        self.0.fetch_add(1, Relaxed);
        Head(self.clone())
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}
