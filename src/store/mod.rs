//! Where logs are kept. A store sees records as opaque text.

mod bridge;
mod memory;
mod page;
mod sqlite;
#[cfg(test)]
mod tests;

pub use bridge::{Bridge, BridgedStore, StoreCall, StoreRequest};
pub use memory::MemoryStore;
pub use sqlite::{SqliteOptions, SqliteStore};

use crate::protocol::{Millis, Result, SessionInfo, SessionStatus};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use ts_rs::TS;

/// A failure has the code `Storage` and names its cause.
pub type Stored<'a, T> = BoxFuture<'a, Result<T>>;

/// Mirrors `SessionStore` in TypeScript. A session with no records does not exist for `read` and `list`.
pub trait Store: Send + Sync {
    /// Takes the session, new or not, and gives its number of records. `None`: a live holder has it.
    /// Requests left for an earlier holder are dropped.
    fn acquire(&self, lease: Lease) -> Stored<'_, Option<u64>>;

    /// Keeps the leases alive, and hands over, once, the requests that were left for them.
    fn renew(&self, leases: Vec<Lease>) -> Stored<'_, Renewal>;

    /// Frees the session if the lease still holds it. A session with no records leaves nothing behind.
    fn release(&self, lease: Lease) -> Stored<'_, ()>;

    /// All or nothing. False, with nothing written, unless the lease holds and `expected_seq` is the log's end.
    fn append(&self, append: Append) -> Stored<'_, bool>;

    /// As `append`, for a caller whose thread has nothing else to do, and so may be kept while the disk works.
    fn append_alone(&self, append: Append) -> Stored<'_, bool> {
        self.append(append)
    }

    /// Whether its futures are ready at once, with no thread kept waiting.
    fn is_instant(&self) -> bool {
        false
    }

    /// The session, with its records past the first `after`.
    fn read(&self, session_id: String, after: u64) -> Stored<'_, Option<StoredSession>>;

    /// Sessions in the byte order of their ids.
    fn list(&self, query: StoreQuery) -> Stored<'_, SessionPage>;

    /// Open waits, oldest first.
    fn pending(&self, query: StoreQuery) -> Stored<'_, StoredWaitPage>;

    /// Leaves a request for the session's holder. False if nobody holds it.
    fn request(&self, session_id: String, request: String) -> Stored<'_, bool>;

    /// Removes the session with all that it has, and so frees it. False unless the lease holds.
    fn delete(&self, lease: Lease) -> Stored<'_, bool>;

    /// How often to renew, and to look for other processes' work. `None` if no other process can reach the store.
    fn poll_interval(&self) -> Option<Duration>;
}

/// One holder's claim on a session. The token is new for each `acquire`, and fences earlier holders out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub session_id: String,
    pub token: String,
}

/// What `renew` found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Renewal {
    /// The tokens that no longer hold their session.
    pub lost: Vec<String>,
    /// Each holder's in the order in which they were left.
    pub requests: Vec<StoredRequest>,
}

/// A request to cancel or steer, for the holder of `token`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct StoredRequest {
    pub token: String,
    pub request: String,
}

/// One atomic write.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Append {
    pub lease: Lease,
    /// How many records the log must have before these.
    pub expected_seq: u64,
    /// One or more lines of JSON, with no raw NUL.
    pub records: Vec<String>,
    /// Never 'crashed', which a store derives.
    pub status: SessionStatus,
    /// Replaces the session's open waits. Absent if they did not change.
    pub waits: Option<Vec<StoredWait>>,
    /// This write and all before it must outlast a power cut. Any other must outlast the process.
    pub durable: bool,
}

/// An open wait, kept apart from the log so that an inbox needs no log read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct StoredWait {
    pub id: String,
    pub since: Millis,
    /// Opaque text.
    pub data: String,
}

/// A session and a stretch of its log, read at one instant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct StoredSession {
    pub info: SessionInfo,
    /// How many records the whole log has.
    pub seq: u64,
    pub records: Vec<String>,
}

/// Asks for one page.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(optional_fields)]
pub struct StoreQuery {
    /// Of the session id, taken literally. May be empty.
    pub prefix: String,
    /// At least 1.
    pub limit: usize,
    /// From the page before. Its form is the store's own; one that is not is 'invalid_argument'.
    pub cursor: Option<String>,
    /// For `list` alone.
    pub status: Option<SessionStatus>,
}

/// A page of sessions. `cursor` is absent on the last.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(optional_fields)]
pub struct SessionPage {
    pub sessions: Vec<SessionInfo>,
    pub cursor: Option<String>,
}

/// A page of the `data` of open waits. `cursor` is absent on the last.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(optional_fields)]
pub struct StoredWaitPage {
    pub waits: Vec<String>,
    pub cursor: Option<String>,
}

/// The wall clock.
pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as Millis)
}
