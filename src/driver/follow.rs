//! Reads a session's trajectory as it grows.

use super::heavy::parse_records;
use super::loading::Reach;
use super::sessions::Sessions;
use crate::log::{Bookmark, Reader, Session};
use crate::protocol::{ROOT, Result, SessionStatus, TrajectoryItem, limits, session_not_found};
use serde::Serialize;
use std::sync::Arc;
use ts_rs::TS;

#[derive(Debug, Default, Serialize, TS)]
pub struct TrajectoryPage {
    pub items: Vec<TrajectoryItem>,
    /// A run was at work when this was read, so more may come.
    pub more: bool,
}

/// What lies before the place at which a follower begins.
#[derive(Debug, Serialize, TS)]
pub struct SkippedLog {
    pub seq: u64,
    pub messages: usize,
}

pub struct Follower {
    sessions: Arc<Sessions>,
    /// A failure loses the reader, and from then on every page is empty.
    reader: Option<Reader>,
    /// This tells whether the session was deleted and made anew between two reads.
    bookmark: Bookmark,
}

impl Follower {
    pub fn new(sessions: Arc<Sessions>, session_id: String, after: u64) -> Self {
        Self { sessions, reader: Some(Reader::new(session_id, after)), bookmark: Bookmark::default() }
    }

    /// Moves to the end of the log, which the cache or a snapshot has, if nothing before it bears on a new input: the
    /// latest run is over, and the session has neither of the input's ids.
    pub async fn skip_for_input(&mut self, message_id: &str, request_id: &str) -> Result<Option<SkippedLog>> {
        let Some(id) = self.reader.as_ref().map(|reader| reader.session.id.clone()) else { return Ok(None) };
        let Some(loaded) = self.sessions.find(&id, Reach::Recent).await? else { return Ok(None) };
        let session = &loaded.folded.session;
        let is_over = !session.has_work_left() && !session.is_given_up() && session.waits.open.is_empty();
        let is_known = session.request_ids.contains_key(request_id)
            || session.lacks_request(request_id)
            || session.may_have_message(message_id);
        if !is_over || is_known {
            return Ok(None);
        }
        self.reader = Some(Reader::without_requests(session.clone(), session.seq));
        self.bookmark = loaded.folded.bookmark.clone();
        Ok(Some(SkippedLog { seq: session.seq, messages: session[ROOT].messages.len() }))
    }

    /// Reads the events that were stored since the last call.
    pub async fn read(&mut self) -> Result<TrajectoryPage> {
        let Some(mut reader) = self.reader.take() else { return Ok(TrajectoryPage::default()) };
        let (id, seq, is_abridged) = (reader.session.id.clone(), reader.session.seq, reader.session.is_abridged());
        let mut bookmark = std::mem::take(&mut self.bookmark);
        let stored = self.sessions.read_existing(&id, bookmark.overlap()).await?;
        let read = move |records: &[String]| {
            let Some(new) = bookmark.new_among(records) else { return Ok(None) };
            bookmark.pass(new);
            Ok(Some((reader.read(new)?, reader, bookmark)))
        };
        let (items, reader, bookmark) = match parse_records(stored.records, read).await {
            // A rewind may reach further back than the reader does.
            Err(_) if is_abridged => {
                self.reader = Some(Reader::without_requests(Session::new(id), seq));
                return Box::pin(self.read()).await;
            }
            read => read?.ok_or_else(|| session_not_found(&id))?,
        };
        (self.reader, self.bookmark) = (Some(reader), bookmark);
        Ok(TrajectoryPage { items, more: stored.info.status == SessionStatus::Running })
    }

    /// As [`Self::read`], but waits until there is an event or the run has ended.
    pub async fn next(&mut self) -> Result<TrajectoryPage> {
        let Some(reader) = &self.reader else { return Ok(TrajectoryPage::default()) };
        let (watchers, id) = (self.sessions.watchers.clone(), reader.session.id.clone());
        limits::ID_LENGTH.check("The session id", id.len())?;
        let mut watch = watchers.eager(&id);
        loop {
            let page = self.read().await?;
            if !page.items.is_empty() || !page.more {
                return Ok(page);
            }
            watch.changed().await;
        }
    }
}
