//! Reading a session's trajectory as it grows.

use super::watch::Watch;
use super::{Keeper, with_records};
use crate::log::Reader;
use crate::protocol::{Result, SessionStatus, TrajectoryItem, limits, session_not_found};
use serde::Serialize;
use std::sync::Arc;
use ts_rs::TS;

#[derive(Debug, Default, Serialize, TS)]
pub struct TrajectoryPage {
    pub items: Vec<TrajectoryItem>,
    /// A run was at work when this was read, so more may come.
    pub more: bool,
}

pub struct Follower {
    keeper: Arc<Keeper>,
    /// Absent after a failure.
    reader: Option<Reader>,
}

impl Follower {
    pub fn new(keeper: Arc<Keeper>, session_id: String, after: u64) -> Self {
        Self { keeper, reader: Some(Reader::new(session_id, after)) }
    }

    /// The events that were stored since the last call.
    pub async fn read(&mut self) -> Result<TrajectoryPage> {
        let Some(mut reader) = self.reader.take() else { return Ok(TrajectoryPage::default()) };
        let id = &reader.session.id;
        let stored = self.keeper.store.read(id.clone(), reader.session.seq).await?;
        let stored = stored.ok_or_else(|| session_not_found(id))?;
        let (items, reader) = with_records(stored.records, move |records| Ok((reader.read(records)?, reader))).await?;
        self.reader = Some(reader);
        Ok(TrajectoryPage { items, more: stored.info.status == SessionStatus::Running })
    }

    /// As `read`, but waits until there is an event or the run has ended.
    pub async fn next(&mut self) -> Result<TrajectoryPage> {
        let Some(reader) = &self.reader else { return Ok(TrajectoryPage::default()) };
        limits::ID_LENGTH.check("The session id", reader.session.id.len())?;
        let mut watch = Watch::eager(&self.keeper, &reader.session.id);
        loop {
            let page = self.read().await?;
            if !page.items.is_empty() || !page.more {
                return Ok(page);
            }
            watch.changed().await;
        }
    }
}
