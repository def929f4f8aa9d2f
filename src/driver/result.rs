//! Waits for a run to end or wait, in whatever process it works.

use super::heavy::parse_records;
use super::inbox::ALL_ITEMS;
use super::loading::{Loaded, Reach};
use super::sessions::Sessions;
use super::task::internal_error;
use crate::protocol::*;
use crate::run::work::{RunReader, Standing};
use crate::store::{StoredSession, now};
use std::time::{Duration, Instant};

/// A store that has answered once may be down for this long before the caller is told.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
/// A queue may be long, so it is read only this often to see whether an input was withdrawn.
const QUEUE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// What one look at the store found.
pub enum Progress {
    Settled(Box<Outcome>),
    /// The run has crashed or was set down, and no process has it.
    Unattended,
    Pending,
}

pub struct RunWatcher<'a> {
    sessions: &'a Sessions,
    id: &'a str,
    /// The reader is absent after it has failed.
    reader: Option<RunReader>,
    has_looked: bool,
    /// The reader began in the middle of the log, so it may have missed the run.
    has_skipped: bool,
    /// When the input was last seen in the inbox.
    queued_at: Option<Instant>,
}

impl<'a> RunWatcher<'a> {
    /// With no `run_id` it watches the latest run that is due, sent ones included.
    pub fn new(sessions: &'a Sessions, id: &'a str, run_id: Option<String>) -> Self {
        let reader = Some(RunReader::new(id.into(), run_id));
        Self { sessions, id, reader, has_looked: false, has_skipped: false, queued_at: None }
    }

    pub async fn outcome(mut self) -> Result<Outcome> {
        let mut watch = self.sessions.watchers.eager(self.id);
        let mut down_since = None;
        loop {
            match self.look().await {
                Ok(Progress::Settled(outcome)) => return Ok(*outcome),
                Ok(_) => down_since = None,
                Err(error) => {
                    let is_outage = error.code == ErrorCode::Storage && self.has_looked && self.reader.is_some();
                    if !is_outage || down_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_OUTAGE {
                        return Err(error);
                    }
                }
            }
            watch.changed().await;
        }
    }

    /// Most looks cost one read, which gives only the new records.
    pub async fn look(&mut self) -> Result<Progress> {
        let (sessions, id) = (self.sessions, self.id);
        if !self.has_looked && self.reader()?.wanted.is_none() {
            let has_inbox = sessions.peek(id).await?.and_then(|stored| stored.has_inbox);
            let inbox = sessions.read_inbox_if(has_inbox, id, ALL_ITEMS).await?;
            let latest = inbox.inputs().rfind(|item| item.due_at <= inbox.stored.now);
            self.reader()?.wanted = latest.map(|item| item.id.clone());
        }
        let seq = self.reader()?.session.seq;
        let mut stored = self.catch_up().await?;
        let mut standing = self.reader()?.standing(&[], now());
        let wanted = self.reader()?.wanted.clone().unwrap_or_default();

        let is_waiting = matches!(standing, Standing::AtRest(_)) && !self.reader()?.session.waits.open.is_empty();
        if stored.has_inbox.is_some() && (standing == Standing::Unknown || is_waiting) {
            // A store that is not polled has no later look to count on, unless a run is writing to the session.
            let will_look_again = sessions.store.poll_interval().is_some()
                || stored.seq > seq && stored.info.status == SessionStatus::Running;
            let is_known_queued = self.queued_at.is_some_and(|at| at.elapsed() < QUEUE_CHECK_INTERVAL);
            if !is_waiting && is_known_queued && will_look_again {
                return Ok(Progress::Pending);
            }
            let inbox = sessions.read_inbox_if(stored.has_inbox, id, ALL_ITEMS).await?;
            if !is_waiting && inbox.inputs().any(|item| item.id == wanted) {
                self.queued_at = Some(Instant::now());
                return Ok(Progress::Pending);
            }
            // What has left the inbox is in the log by now.
            stored = self.catch_up().await?;
            standing = self.reader()?.standing(&inbox.due()?, now());
        }
        if standing == Standing::Unknown && !wanted.is_empty() && std::mem::take(&mut self.has_skipped) {
            self.reader = Some(RunReader::new(id.into(), Some(wanted)));
            return Box::pin(self.look()).await;
        }
        let is_unattended = stored.info.status == SessionStatus::Crashed || self.reader()?.session.is_set_down();
        Ok(match standing {
            Standing::Unknown => return Err(no_such_run(id, &wanted)),
            Standing::Unfinished if is_unattended => Progress::Unattended,
            Standing::Unfinished => Progress::Pending,
            // The caller may start another run at once, which must not find the session still held.
            Standing::AtRest(_) if sessions.leases.is_held_here(id) => Progress::Pending,
            Standing::AtRest(outcome) | Standing::Past(outcome) => Progress::Settled(outcome),
        })
    }

    /// Reads the new records, and gives the session without them.
    async fn catch_up(&mut self) -> Result<StoredSession> {
        if !self.has_looked {
            let Loaded { folded, stored } = self.sessions.load(self.id, Reach::Recent).await?;
            self.reader = Some(RunReader::from_state(folded.session.clone(), self.reader()?.wanted.take()));
            (self.has_looked, self.has_skipped) = (true, true);
            return Ok(stored);
        }
        let seq = self.reader()?.session.seq;
        let mut stored = self.sessions.read_existing(self.id, seq).await?;
        let (mut reader, records) =
            (self.reader.take().ok_or_else(internal_error)?, std::mem::take(&mut stored.records));
        let (wanted, is_abridged) = (reader.wanted.clone(), reader.session.is_abridged());
        match parse_records(records, move |records| reader.read(records).map(|()| reader)).await {
            // A rewind may reach further back than the reader does.
            Err(_) if is_abridged => {
                (self.reader, self.has_skipped) = (Some(RunReader::new(self.id.into(), wanted)), false);
                return Box::pin(self.catch_up()).await;
            }
            read => self.reader = Some(read?),
        }
        Ok(stored)
    }

    fn reader(&mut self) -> Result<&mut RunReader> {
        self.reader.as_mut().ok_or_else(internal_error)
    }
}

fn no_such_run(id: &str, run_id: &str) -> Error {
    ErrorCode::SessionNotFound.error(match run_id {
        "" => format!(
            "Session {id:?} has no run since it was made or rewound, and no input that is due. Start one with run() or \
             send()."
        ),
        _ => format!("Session {id:?} has no run {run_id:?}. Its input was withdrawn, or sent to another session."),
    })
}
