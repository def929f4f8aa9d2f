//! Gives a session's state as the store has it now. That is read from the first place that serves: where this process
//! left off, the latest snapshot, or the start of the log.

use super::cache::Folded;
use super::heavy::parse_records;
use super::leases::LeaseGuard;
use super::sessions::Sessions;
use crate::log::{Bookmark, Session};
use crate::protocol::{Result, session_not_found};
use crate::store::StoredSession;
use std::sync::Arc;

/// Reading so few records costs less than asking the store where its snapshot is.
const SHORT_LOG: u64 = 16;

/// How far back a reader must see.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// The session may be abridged.
    Recent,
    Whole,
}

/// A session at one instant.
pub struct Loaded {
    pub folded: Arc<Folded>,
    /// What the store keeps beside the log. It has no records.
    pub stored: StoredSession,
}

impl Sessions {
    /// Gives `None` if there is no such session.
    pub async fn find(&self, id: &str, reach: Reach) -> Result<Option<Loaded>> {
        self.find_with(id, reach, None).await
    }

    pub async fn load(&self, id: &str, reach: Reach) -> Result<Loaded> {
        self.find(id, reach).await?.ok_or_else(|| session_not_found(id))
    }

    /// Gives the whole session if the recent part `is_lacking`.
    pub(super) async fn load_enough(&self, id: &str, is_lacking: impl FnOnce(&Session) -> bool) -> Result<Loaded> {
        let recent = self.load(id, Reach::Recent).await?;
        if is_lacking(&recent.folded.session) { self.load(id, Reach::Whole).await } else { Ok(recent) }
    }

    /// Gives the holder of a session a state of its own to change, and whether the session has an inbox.
    pub(super) async fn load_held(&self, lease: &LeaseGuard, reach: Reach) -> Result<(Session, Option<bool>)> {
        let id = lease.session_id();
        let found = self.find_with(id, reach, Some(lease.bookmark().seq)).await?;
        let Loaded { folded, stored } = found.ok_or_else(|| session_not_found(id))?;
        let Folded { session, bookmark, .. } = Arc::unwrap_or_clone(folded);
        lease.set_bookmark(bookmark);
        Ok((session, stored.has_inbox))
    }

    /// Keeps a writer's state for the next reader, unless it has records that were not stored.
    pub fn keep(&self, session: Session, bookmark: Bookmark) {
        if session.seq == bookmark.seq {
            let stays_whole = self.cache.get(&session.id).is_some_and(|kept| kept.stays_whole);
            let mut folded = Folded { stays_whole: stays_whole && !session.is_abridged(), session, bookmark };
            folded.abridge_if_due();
            self.cache.put(Arc::new(folded));
        }
    }

    /// `length` is that of the log, if the caller knows it.
    async fn find_with(&self, id: &str, reach: Reach, length: Option<u64>) -> Result<Option<Loaded>> {
        if let Some(loaded) = self.read_on(id, reach).await? {
            return Ok(Some(loaded));
        }
        let mut is_snapshot_useless = false;
        if reach == Reach::Recent {
            let length = if length.is_some() { length } else { self.peek(id).await?.map(|stored| stored.seq) };
            let Some(length) = length else { return Ok(None) };
            if let Some(seq) = self.find_snapshot(id, length).await? {
                match self.read_from_snapshot(id, seq).await? {
                    Some(loaded) => return Ok(Some(loaded)),
                    None => is_snapshot_useless = true,
                }
            }
        }
        let session_id = id.to_owned();
        let fold = move |records: &[String]| {
            let mut folded = Folded { stays_whole: reach == Reach::Whole, ..Folded::new(&session_id) };
            folded.read(records)?;
            if is_snapshot_useless {
                folded.bookmark.forget_snapshot();
            }
            Ok(Some(Arc::new(folded)))
        };
        self.fold(id, 0, fold).await
    }

    /// The last known record is read again, since the log may be another by now.
    async fn read_on(&self, id: &str, reach: Reach) -> Result<Option<Loaded>> {
        let serves = |kept: &Arc<Folded>| reach == Reach::Recent || !kept.session.is_abridged();
        let Some(mut kept) = self.cache.get(id).filter(serves) else { return Ok(None) };
        let after = kept.bookmark.overlap();
        let fold = move |records: &[String]| {
            let Some(new) = kept.bookmark.new_among(records) else { return Ok(None) };
            if reach == Reach::Whole && !kept.stays_whole {
                Arc::make_mut(&mut kept).stays_whole = true;
            }
            // A record that does not fit may reach further back. If it is damaged, a read from the start says so.
            Ok((new.is_empty() || Arc::make_mut(&mut kept).read(new).is_ok()).then_some(kept))
        };
        let loaded = self.fold(id, after, fold).await?;
        if loaded.is_none() {
            self.cache.remove(id);
        }
        Ok(loaded)
    }

    async fn find_snapshot(&self, id: &str, length: u64) -> Result<Option<u64>> {
        if length <= SHORT_LOG {
            return Ok(None);
        }
        let records = self.read(id, length - 1).await?.map(|stored| stored.records).unwrap_or_default();
        parse_records(records, |records| Ok(records.last().and_then(|last| Bookmark::snapshot_named_by(last)))).await
    }

    async fn read_from_snapshot(&self, id: &str, seq: u64) -> Result<Option<Loaded>> {
        let session_id = id.to_owned();
        let restore = move |records: &[String]| {
            let (first, rest) = records.split_at_checked(1)?;
            let session = Session::from_snapshot(session_id, &first[0]).filter(|session| session.seq == seq)?;
            let mut folded = Folded { session, bookmark: Bookmark::after(seq - 1), stays_whole: false };
            folded.bookmark.pass(first);
            folded.read(rest).ok().map(|()| Arc::new(folded))
        };
        self.fold(id, seq - 1, move |records| Ok(restore(records))).await
    }

    /// Reads the records past `after`. `fold` gives `None` if they are of no use to it.
    async fn fold(
        &self,
        id: &str,
        after: u64,
        fold: impl FnOnce(&[String]) -> Result<Option<Arc<Folded>>> + Send + 'static,
    ) -> Result<Option<Loaded>> {
        let Some(mut stored) = self.read(id, after).await? else { return Ok(None) };
        let folded = parse_records(std::mem::take(&mut stored.records), fold).await?;
        folded.iter().for_each(|folded| self.cache.put(folded.clone()));
        Ok(folded.map(|folded| Loaded { folded, stored }))
    }
}
