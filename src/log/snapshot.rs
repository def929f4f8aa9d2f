//! A snapshot is a session's state, stored in the record that led to it, so that a reader may begin there. It says
//! nothing that the records do not, and one that cannot be used is passed over.
//!
//! It has every field of [`Session`], less what [`Session::abridge`] takes out. So new state needs nothing here, unless
//! it grows with the session.

use super::Session;
use crate::protocol::*;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// Another release may keep other state, so only the one that wrote a snapshot reads it.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
struct Stored {
    release: String,
    session: Session,
}

pub struct Snapshot {
    pub(super) json: String,
    pub(super) base: Base,
}

/// What a writer must know of the latest snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Base {
    /// The record that has the snapshot.
    pub seq: u64,
    /// The index of its first message, and how many messages its summary stands for.
    pub first: usize,
    pub summarised: usize,
    pub bytes: usize,
}

impl Snapshot {
    pub fn of(mut session: Session) -> Self {
        session.abridge();
        let (seq, first, summarised) = (session.seq, session[ROOT].messages.first_held(), session[ROOT].summarised());
        let json = to_json(&Stored { release: RELEASE.into(), session });
        Self { base: Base { seq, first, summarised, bytes: json.len() }, json }
    }
}

impl Session {
    /// Gives the state after `record`, if that has a snapshot which this release can use.
    pub fn from_snapshot(id: String, record: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct WithSnapshot {
            snapshot: Stored,
        }
        let Stored { release, mut session } = serde_json::from_str::<WithSnapshot>(record).ok()?.snapshot;
        session.id = id;
        (release == RELEASE).then_some(session)
    }

    /// Lets go of what no later run needs. The few things that reach further back ask for the whole log: see
    /// [`Self::is_abridged`], [`Self::lacks_waits`], [`Self::lacks_request`], and a rewind in [`Self::decode`].
    pub fn abridge(&mut self) {
        self.abridged_at = Some(self[ROOT].summarised());
        let messages = &self.conversations[ROOT].messages;
        let older = messages.range(messages.first_held(), messages.first_recent());
        older.filter_map(|(_, message)| message.id.as_ref()).for_each(|id| self.older_message_ids.insert(id));
        self.conversations[ROOT].abridge();
        let live_children = self.live.iter().copied().filter(|conv| *conv != ROOT);
        self.conversations.drop_children_before(live_children.fold(self.first_child_of_run, Ord::min));

        // Code that is entered again is told what came of the waits that it opened.
        let awaited: HashSet<_> = self.conversations.iter().flat_map(|it| &it.interrupts).map(|it| &it.id).collect();
        self.waits.closed.retain(|id, _| awaited.contains(id));

        let latest = &self.conversations[ROOT].run_id;
        for (request_id, _) in self.request_ids.extract_if(.., |_, taken_by| taken_by != latest) {
            self.older_request_ids.insert(&request_id);
        }
    }

    /// Whether it may lack its older messages.
    pub fn is_abridged(&self) -> bool {
        self.abridged_at.is_some()
    }

    /// Whether the decisions name a wait that only the whole log can tell from an unknown one.
    pub fn lacks_waits(&self, decisions: &Decisions) -> bool {
        let is_known = |id: &String| self.waits.get(id).is_some() || self.waits.closed.contains_key(id);
        self.is_abridged() && !decisions.keys().all(is_known)
    }

    /// Says false only if the agent's conversation has no message with this id, be it held or not.
    pub fn may_have_message(&self, id: &str) -> bool {
        self.older_message_ids.contains(id) || self[ROOT].messages.iter().any(|it| it.id.as_deref() == Some(id))
    }

    /// Whether the request id is taken, and only the whole log says by which run.
    pub fn lacks_request(&self, request_id: &str) -> bool {
        !self.request_ids.contains_key(request_id) && self.older_request_ids.contains(request_id)
    }
}
