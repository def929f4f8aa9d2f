//! What the studio reads of a session, again and again while a person looks at it.

use super::heavy::parse_records;
use super::inbox::FIRST_ITEMS;
use super::loading::{Loaded, Reach};
use super::sessions::Sessions;
use crate::log::Reader;
use crate::protocol::*;
use serde::Serialize;
use serde_with::skip_serializing_none;
use ts_rs::TS;

/// A session as it stands, with what its log has gained.
#[skip_serializing_none]
#[derive(Debug, Serialize, TS)]
#[ts(optional_fields)]
pub struct Inspection {
    pub info: SessionInfo,
    /// The next look passes this as `after`.
    pub seq: u64,
    pub items: Vec<TrajectoryItem>,
    /// This is absent if the log is as it was.
    pub pending: Option<Vec<Wait>>,
}

/// A decision that lies in the inbox, until a worker or a resume applies it.
#[skip_serializing_none]
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct StoredDecision {
    pub wait_id: String,
    pub decision: Dict,
    pub by: Option<String>,
}

impl Sessions {
    /// A log that has not grown past `after` is not read.
    pub(super) async fn inspect(&self, id: String, after: u64) -> Result<Inspection> {
        let peeked = self.peek(&id).await?.ok_or_else(|| session_not_found(&id))?;
        if peeked.seq == after {
            return Ok(Inspection { info: peeked.info, seq: after, items: Vec::new(), pending: None });
        }
        if peeked.seq < after {
            let Loaded { folded, stored } = self.load(&id, Reach::Recent).await?;
            let session = &folded.session;
            if session.seq <= after {
                let info = SessionInfo { stopped_by: session.stopped_by(), ..stored.info };
                return Ok(Inspection { info, seq: session.seq, items: Vec::new(), pending: Some(session.pending()) });
            }
        }
        let stored = self.read_existing(&id, 0).await?;
        parse_records(stored.records, move |records| {
            let mut reader = Reader::continuing(id, after);
            let (items, session) = (reader.read(records)?, reader.session);
            let info = SessionInfo { stopped_by: session.stopped_by(), ..stored.info };
            Ok(Inspection { info, seq: session.seq, items, pending: Some(session.pending()) })
        })
        .await
    }

    /// The decisions come in the order in which they were stored, and the first for a wait is the one that counts.
    pub(super) async fn decided(&self, id: &str) -> Result<Vec<StoredDecision>> {
        let mut decided = Vec::new();
        let inbox = self.read_inbox(id, FIRST_ITEMS).await?;
        for item in inbox.stored.items.iter().filter(|item| item.topic == topic::DECISION) {
            if let Sent::Decisions { decisions, by } = Sent::decode(&item.data)? {
                let stored = |(wait_id, decision)| StoredDecision { wait_id, decision, by: by.clone() };
                decided.extend(decisions.into_iter().map(stored));
            }
        }
        Ok(decided)
    }
}
