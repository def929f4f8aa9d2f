//! Marks how far a process has read or written a log. With it the process can later tell whether that is still the
//! same log, and knows where the latest snapshot is and when the next is due.

use super::Session;
use super::snapshot::{Base, Snapshot};
use crate::protocol::{Entry, ROOT, Record, to_json};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::hash::{DefaultHasher, Hasher};

/// This much of a lease's random token names the writer.
const WRITER_CHARS: usize = 12;
/// A snapshot waits until the log has grown by this many times its size. So snapshots add at most half to a log.
const GROWTH_PER_SNAPSHOT: usize = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookmark {
    /// How many records lie before it.
    pub seq: u64,
    /// The stored size of what its session holds.
    pub bytes: usize,
    /// The hash of the last record's text, which is never stored.
    digest: u64,
    base: Option<Base>,
    /// How much the log has grown since its last snapshot, if it ever had one.
    since: Option<usize>,
    /// A snapshot that would have begun with this message was too large, at this many bytes.
    too_large: Option<(usize, usize)>,
}

/// The last record of each write has these fields beside its own. They say nothing about the session.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
struct Trailer {
    /// This is new with each lease. So two logs that have the same last record, at the same place, are the same up to
    /// there, even if one was made anew within a millisecond.
    writer: String,
    base: Option<Base>,
    since: Option<usize>,
}

impl Trailer {
    fn of(record: &str) -> Self {
        serde_json::from_str(record).unwrap_or_default()
    }
}

impl Bookmark {
    /// Gives a bookmark for a reader that begins after so many records.
    pub fn after(seq: u64) -> Self {
        Self { seq, ..Self::default() }
    }

    /// Gives the `seq` of the record that has the latest snapshot, from a log's last record.
    pub fn snapshot_named_by(record: &str) -> Option<u64> {
        Trailer::of(record).base.map(|base| base.seq).filter(|seq| *seq > 0)
    }

    /// Whether `text`, which a store has just before the bookmark's place, is the record that was there.
    fn follows(&self, text: &str) -> bool {
        self.digest == digest_of(text)
    }

    /// A read past so many records gives the last one that is known too, by which [`Self::new_among`] tells the log.
    pub fn overlap(&self) -> u64 {
        self.seq.saturating_sub(1)
    }

    /// Gives those records of such a read that lie past the bookmark, or `None` if they are another log's.
    pub fn new_among<'a>(&self, records: &'a [String]) -> Option<&'a [String]> {
        match records.split_first() {
            _ if self.seq == 0 => Some(records),
            Some((known, new)) if self.follows(known) => Some(new),
            _ => None,
        }
    }

    /// Moves past stored records.
    pub fn pass(&mut self, records: &[String]) {
        if let Some(Trailer { base, since, .. }) = records.last().map(|last| Trailer::of(last)) {
            (self.base, self.since) = (base, since);
        }
        self.count(records);
    }

    /// Has the next write say that the log has no snapshot to use, so that it gets a new one.
    pub fn forget_snapshot(&mut self) {
        self.base = None;
    }

    /// Encodes the records of one write under the lease with this `token`, and moves past them. A `snapshot` is of the
    /// state that they lead to.
    pub fn write(&mut self, records: &[Record], token: &str, snapshot: Option<Snapshot>) -> Vec<String> {
        let mut texts: Vec<_> = records.iter().map(Record::encode).collect();
        let bytes: usize = texts.iter().map(String::len).sum();
        let Some(last) = texts.last_mut() else { return texts };
        self.since = self.since.map(|since| since.saturating_add(bytes));
        for record in records {
            self.base.take_if(|base| matches!(record.entry, Entry::Rewound { upto, .. } if upto < base.summarised));
        }
        // The record's object is opened again for more fields.
        last.pop();
        if let Some(Snapshot { json, base }) = snapshot {
            (self.base, self.since) = (Some(base), Some(0));
            last.extend([r#","snapshot":"#, &json]);
        }
        let writer = token.chars().take(WRITER_CHARS).collect();
        last.extend([",", &to_json(&Trailer { writer, base: self.base, since: self.since })[1..]]);
        self.count(&texts);
        texts
    }

    /// Whether a summary has made messages needless that a new reader would still go through.
    pub fn wants_snapshot(&self, session: &Session) -> bool {
        let first = session[ROOT].messages.first_recent();
        let is_too_large = self.too_large.is_some_and(|(tried, bytes)| tried == first && !self.has_earned(bytes));
        first > self.base.map_or(0, |base| base.first) && !is_too_large
    }

    /// Gives a snapshot of the session, unless that is too large as yet.
    pub fn try_snapshot(&mut self, session: Session) -> Option<Snapshot> {
        let snapshot = Snapshot::of(session);
        let Base { first, bytes, .. } = snapshot.base;
        self.too_large = (!self.has_earned(bytes)).then_some((first, bytes));
        self.too_large.is_none().then_some(snapshot)
    }

    /// Whether the session holds messages that its latest snapshot does without.
    pub fn is_ahead_of(&self, session: &Session) -> bool {
        self.base.is_some_and(|base| base.first > session[ROOT].messages.first_held())
    }

    /// Notes that its session now holds no more than a reader of the latest snapshot would.
    pub fn note_abridged(&mut self) {
        self.bytes = self.base.zip(self.since).map_or(self.bytes, |(base, since)| base.bytes.saturating_add(since));
    }

    fn has_earned(&self, snapshot_bytes: usize) -> bool {
        self.since.unwrap_or(self.bytes) / GROWTH_PER_SNAPSHOT >= snapshot_bytes
    }

    fn count(&mut self, records: &[String]) {
        self.seq += records.len() as u64;
        self.bytes = self.bytes.saturating_add(records.iter().map(String::len).sum());
        self.digest = records.last().map_or(self.digest, |text| digest_of(text));
    }
}

fn digest_of(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}
