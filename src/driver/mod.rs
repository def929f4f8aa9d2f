//! Performs what the state machine asks for, on tokio: it stores records, then performs effects, then feeds the
//! results back.

mod follow;
mod handle;
mod headcount;
mod hold;
mod host;
mod keeper;
mod mailbox;
mod model_calls;
mod outbox;
mod pace;
mod parcel;
mod run;
mod sessions;
mod watch;

pub use follow::{Follower, TrajectoryPage};
pub use handle::{Equipment, RunHandle};
pub use host::Host;
pub use keeper::Keeper;
pub use parcel::Target;
pub use sessions::{SessionDetails, SessionOp, WaitPage};

use crate::protocol::{Error, ErrorCode, Result};
use futures_util::FutureExt;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A log of more bytes than this is read off the thread that all runs share.
const HEAVY_LOG_BYTES: usize = 256 << 10;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn panicked() -> Error {
    ErrorCode::Internal
        .error("runspool hit a bug of its own, shown on stderr. What was stored is safe. Please report it.")
}

/// A panic fails one run or job, and nothing else.
async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(panicked()))
}

/// For work that blocks on the disk or the CPU.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panicked()))
}

async fn with_records<T: Send + 'static>(
    records: Vec<String>,
    read: impl FnOnce(&[String]) -> Result<T> + Send + 'static,
) -> Result<T> {
    let is_heavy = records.iter().map(String::len).sum::<usize>() > HEAVY_LOG_BYTES;
    if is_heavy { blocking(move || read(&records)).await } else { read(&records) }
}
