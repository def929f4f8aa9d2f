//! The driver performs what the machine asks for, on tokio. It stores the records, then performs the effects, then
//! feeds their results back. Its loop is in `activation.rs`, and its events go to a [`Sink`].

mod activation;
mod cache;
mod check;
mod claims;
mod follow;
mod handle;
mod heavy;
mod inbox;
mod input;
mod inspect;
mod leases;
mod loading;
mod model_calls;
mod opening;
mod parking;
mod result;
mod session_ops;
mod sessions;
mod task;
#[cfg(test)]
mod tests;
mod trace;
mod watch;
mod worker;

pub use follow::{Follower, SkippedLog, TrajectoryPage};
pub use handle::{OutputBatch, RunConfig, RunHandle, Runner, Sink};
pub use heavy::{by_size, large_json};
pub use inbox::{QueuedInput, Receipt};
pub use inspect::{Inspection, StoredDecision};
pub use leases::append_of;
pub use loading::Reach;
pub use session_ops::{SessionDetails, SessionOp, WaitPage};
pub use sessions::Sessions;
pub use task::{Task, blocking, catch_panic};
pub use worker::{Batch, WorkPolicy, Worker};
