//! The right to write a session.

use super::Keeper;
use super::mailbox::Sender;
use crate::protocol::{Error, ErrorCode, Record, Result, Wait, to_json};
use crate::run::Commit;
use crate::store::{Append, Lease, StoredWait};
use std::sync::Arc;
use uuid::Uuid;

pub struct Hold {
    keeper: Arc<Keeper>,
    lease: Lease,
    /// How many records the session had when it was taken.
    pub seq: u64,
}

pub fn superseded(session_id: &str) -> Error {
    let message = format!("Session {session_id:?} has gone on elsewhere, so this run has stopped.");
    ErrorCode::Superseded.error(format!("{message} sessions.get() says where it stands."))
}

impl Hold {
    /// `None` if the session is busy. Requests for the holder go to `mail`.
    pub async fn take(keeper: &Arc<Keeper>, session_id: &str, mail: Option<Sender>) -> Result<Option<Self>> {
        // In every store alike, so that an id which works on SQLite works on PostgreSQL.
        if session_id.contains('\0') {
            return Err(ErrorCode::InvalidArgument.error("The session id has a NUL in it. Choose another id."));
        }
        let lease = Lease { session_id: session_id.into(), token: Uuid::new_v4().simple().to_string() };
        let Some(seq) = keeper.acquire(lease.clone()).await? else { return Ok(None) };
        keeper.enrol(lease.clone(), mail);
        Ok(Some(Self { keeper: keeper.clone(), lease, seq }))
    }

    pub async fn append(&self, commit: Commit) -> Result<()> {
        self.stored(self.keeper.store.append(self.encode(commit)).await?)
    }

    /// As `append`, for a caller whose thread has nothing else to do.
    pub async fn append_alone(&self, commit: Commit) -> Result<()> {
        self.stored(self.keeper.store.append_alone(self.encode(commit)).await?)
    }

    fn encode(&self, commit: Commit) -> Append {
        let Commit { expected_seq, records, status, waits, durable } = commit;
        let stored = |wait: &Wait| StoredWait { id: wait.id.clone(), since: wait.since, data: to_json(wait) };
        Append {
            lease: self.lease.clone(),
            expected_seq,
            records: records.iter().map(Record::encode).collect(),
            status,
            waits: waits.map(|waits| waits.iter().map(stored).collect()),
            durable,
        }
    }

    fn stored(&self, is_accepted: bool) -> Result<()> {
        if !is_accepted {
            return Err(superseded(&self.lease.session_id));
        }
        self.keeper.watchers.wake(&self.lease.session_id);
        Ok(())
    }

    pub async fn delete(&self) -> Result<bool> {
        self.keeper.store.delete(self.lease.clone()).await
    }

    pub async fn release(self) {
        self.keeper.forget(&self.lease);
        self.keeper.clone().release(self.lease.clone()).await;
    }
}

/// For a task that was abandoned.
impl Drop for Hold {
    fn drop(&mut self) {
        if self.keeper.forget(&self.lease)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.keeper.clone().release(self.lease.clone()));
        }
    }
}
