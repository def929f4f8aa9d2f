//! Tasks that end with their owner, and whose panics end nothing else.

use crate::protocol::{Error, ErrorCode, Result};
use futures_util::FutureExt;
use std::panic::AssertUnwindSafe;
use tokio::task::JoinHandle;

/// A spawned task that is aborted when this is dropped.
pub struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub fn internal_error() -> Error {
    ErrorCode::Internal
        .error("runspool hit a bug of its own, shown on stderr. What was stored is safe. Please report it.")
}

/// Turns a panic into an error, so that it fails one run or job and nothing else. As an `async fn` it would hold
/// `work` twice.
pub fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    AssertUnwindSafe(work).catch_unwind().map(|result| result.unwrap_or_else(|_| Err(internal_error())))
}

/// Moves work that blocks on the disk or the CPU off the thread that all runs share.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(internal_error()))
}
