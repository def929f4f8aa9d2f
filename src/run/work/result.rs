//! Reads what came of one run from the log, for a caller that does not work on it.

use super::is_roused;
use crate::log::{Phase, Session};
use crate::protocol::*;
use crate::run::{context::Context, lifecycle};
use std::sync::Arc;
use uuid::Uuid;

pub struct RunReader {
    pub session: Session,
    /// The id of the run, or of the sent input, that is asked about. With none it is the latest.
    pub wanted: Option<String>,
    /// The outcome, once no later record can change it.
    settled: Option<Outcome>,
}

/// Where the wanted run stands.
#[derive(Debug, PartialEq)]
pub enum Standing {
    /// The log does not have it, though the inbox may.
    Unknown,
    /// It has more to do before it ends or waits.
    Unfinished,
    /// It is the latest run, and has ended or waits.
    AtRest(Box<Outcome>),
    /// It never began, or another run has followed it.
    Past(Box<Outcome>),
}

impl RunReader {
    pub fn new(session_id: String, wanted: Option<String>) -> Self {
        Self { session: Session::new(session_id), wanted, settled: None }
    }

    /// Begins in the middle of the log. A run or an input that was over by then, but for the latest, stays `Unknown`.
    pub fn from_state(session: Session, wanted: Option<String>) -> Self {
        let refused = session.refused.as_ref().filter(|(id, ..)| wanted.as_ref().is_none_or(|wanted| wanted == id));
        let settled = refused.map(|(id, code, message)| failure_of(id, code.error(message)));
        Self { session, wanted, settled }
    }

    pub fn read(&mut self, records: &[String]) -> Result<()> {
        for text in records {
            let record = self.session.decode(text)?;
            self.note(&record.entry);
            self.session.apply(&record);
        }
        Ok(())
    }

    /// Looks at an entry before it is applied.
    fn note(&mut self, entry: &Entry) {
        let is_wanted = |id: &String| self.wanted.as_ref() == Some(id);
        match entry {
            Entry::RunStarted { .. } | Entry::RunResumed { .. } if self.wanted.is_none() => self.settled = None,
            Entry::RunStarted { run_id, .. } if is_wanted(run_id) => self.settled = None,
            Entry::RunStarted { .. } | Entry::Rewound { .. }
                if is_wanted(&self.session[ROOT].run_id) && self.session.phase != Phase::Idle =>
            {
                self.settled = Some(self.outcome());
            }
            Entry::InputHandled { id, outcome: InputOutcome::Joined, .. } if is_wanted(id) => {
                self.wanted = Some(self.session[ROOT].run_id.clone());
            }
            Entry::InputHandled { id, outcome: InputOutcome::Refused { code, message }, .. }
                if is_wanted(id) || self.wanted.is_none() && self.session.phase != Phase::Working =>
            {
                self.settled = Some(failure_of(id, code.error(message)));
            }
            _ => {}
        }
    }

    /// `inbox` must have been read before the latest records were. From this call on, the latest run stays the wanted one.
    pub fn standing(&mut self, inbox: &[DueItem], now: Millis) -> Standing {
        if let Some(outcome) = &self.settled {
            return Standing::Past(Box::new(outcome.clone()));
        }
        let (session, latest) = (&self.session, &self.session[ROOT].run_id);
        // An idle session has had no run, or a rewind has taken its latest back.
        if self.wanted.is_none() && session.phase == Phase::Idle {
            return Standing::Unknown;
        }
        let wanted = self.wanted.get_or_insert_with(|| latest.clone());
        match &session.stalled {
            Some((id, message)) if id == wanted => {
                Standing::Past(Box::new(failure_of(id, ErrorCode::TooManyAttempts.error(message))))
            }
            _ if session.phase == Phase::Idle || wanted != latest => Standing::Unknown,
            _ if session.has_work_left() => Standing::Unfinished,
            _ if !session.is_given_up() && !session.waits.open.is_empty() && is_roused(session, inbox, now) => {
                Standing::Unfinished
            }
            _ => Standing::AtRest(Box::new(self.outcome())),
        }
    }

    fn outcome(&self) -> Outcome {
        let session = &self.session;
        let conclusion = match (&session.phase, &session.run.error) {
            (Phase::Succeeded(answer), _) => {
                Conclusion::Succeeded { answer: answer.clone(), structured: session.run.output.is_some() }
            }
            (Phase::Suspended, _) => Conclusion::WaitingForUser { pending: session.pending() },
            (_, Some(error)) => Conclusion::Failed { error: error.clone() },
            _ => Conclusion::Interrupted,
        };
        let cx = Context::new(session.clone(), Arc::default(), Uuid::nil());
        let (run_id, buffers) = (Some(session[ROOT].run_id.clone()), Some(session.buffers.clone()));
        Outcome { run_id, buffers, ..lifecycle::outcome(&cx, conclusion) }
    }
}

fn failure_of(id: &str, error: Error) -> Outcome {
    Outcome { run_id: Some(id.into()), ..Outcome::failed(error) }
}
