//! Work that carries itself on. `schedule` says when a session is due, this file what a worker does with it then, and
//! `result` what a reader elsewhere is told of a run. Like the machine, they have no I/O and no clock.

mod result;
mod schedule;

pub use result::{RunReader, Standing};
pub use schedule::{Attempt, is_claimable, schedule};

use super::{Commit, context::Context};
use crate::log::{Phase, Session};
use crate::protocol::*;
use std::sync::Arc;
use uuid::Uuid;

/// What a worker does with a session that it has claimed.
#[derive(Debug)]
pub enum Work {
    /// It opens a machine, which takes the stored decisions, signals and steers by itself.
    Open(Opening, RunLimits),
    /// It stores this and frees the session, which may then be due for something else. The error is for `onError`.
    Store(Box<Commit>, Option<Error>),
}

/// `inbox` has the session's due items, in their order.
pub fn next_work(session: &Session, inbox: &[DueItem], attempt: Attempt, seed: Uuid, now: Millis) -> Work {
    let must_cancel = match next_input(session, inbox) {
        _ if !is_claimable(session) => return Work::Store(Box::new(rescheduled(session, inbox, attempt)), None),
        Some(item) if item.is_input_that(WhenBusy::Replace) => {
            session.has_work_left() || !session.waits.open.is_empty()
        }
        // A run that failed for good may have left waits open, and they must not hold up the queue.
        Some(_) => !session.waits.are_all_questions() && !is_to_resume(session, inbox, now),
        None => false,
    };
    if must_cancel && let Some(commit) = super::cancelled(session.clone(), seed, now) {
        return Work::Store(Box::new(commit), None);
    }
    let (opening, limits) = match next_input(session, inbox).and_then(sent_run) {
        _ if is_to_resume(session, inbox, now) => (Opening::Resume(Resume::default()), RunLimits::default()),
        Some((run, limits)) => (Opening::Run(Box::new(run)), limits),
        None => return Work::Store(Box::new(rescheduled(session, inbox, attempt)), None),
    };
    if attempt.tries > attempt.max {
        let error = too_many_attempts(attempt.max, "Its process died or lost the store each time");
        return Work::Store(Box::new(given_up(session, &opening, &error, now)), Some(error));
    }
    Work::Open(opening, limits)
}

fn is_to_resume(session: &Session, inbox: &[DueItem], now: Millis) -> bool {
    let topics = schedule(session, None).topics;
    // A late decision counts here too. The run drops it and ends the wait, whose deadline would else stay due for ever.
    let names_a_wait = |item: &DueItem| match &item.sent {
        Sent::Decisions { decisions, .. } => decisions.keys().any(|id| session.waits.get(id).is_some()),
        _ => session.waits.answered_by(item).is_some(),
    };
    let is_answer = |item: &DueItem| names_a_wait(item) && topics.contains(&item.sent.topic());
    schedule::wake_at(session).is_some_and(|at| at <= now) || inbox.iter().any(is_answer)
}

/// Whether a waiting run would go on or be cancelled, if a process took its session now.
pub fn is_roused(session: &Session, inbox: &[DueItem], now: Millis) -> bool {
    is_to_resume(session, inbox, now) || inbox.iter().any(|item| item.is_input_that(WhenBusy::Replace))
}

/// An input that replaces a run takes that run's place, ahead of the queue.
fn next_input<'a>(session: &Session, inbox: &'a [DueItem]) -> Option<&'a DueItem> {
    let replacing = inbox.iter().find(|item| item.is_input_that(WhenBusy::Replace));
    replacing.or_else(|| inbox.iter().find(|item| item.input().is_some()).filter(|_| schedule::takes_input(session)))
}

/// The run that a sent input begins.
pub(super) fn sent_run(item: &DueItem) -> Option<(NewRun, RunLimits)> {
    let SentInput { messages, context, limits, request_id, .. } = item.input()?.clone();
    let source = Some(RunSource::Sent);
    Some((NewRun { run_id: item.id.clone(), context, messages, output: None, request_id, source }, limits))
}

/// The decisions for the waits that have reached their deadline, each with the id to store it under.
pub fn overdue(session: &Session, deadlines: &[Deadline], now: Millis) -> Vec<(String, Sent)> {
    let waits = session.waits.open.iter().filter(|_| is_claimable(session));
    let decided = waits.filter_map(|wait| {
        let deadline = deadlines.iter().find(|deadline| deadline.kind == wait.opening.kind)?;
        let decisions = Decisions::from([(wait.opening.id.clone(), deadline.decision.clone())]);
        let item =
            (format!("deadline:{}", wait.opening.id), Sent::Decisions { decisions, by: Some(BY_DEADLINE.into()) });
        (wait.since.saturating_add(deadline.after_ms) <= now).then_some(item)
    });
    decided.collect()
}

/// For a claim that was not used. It gives the try back, and drops the decisions that have come too late.
pub fn rescheduled(session: &Session, inbox: &[DueItem], attempt: Attempt) -> Commit {
    let is_stale =
        |item: &&DueItem| matches!(item.sent, Sent::Decisions { .. }) && session.waits.answered_by(item).is_none();
    let tries = if session.has_work_left() { attempt.tries.saturating_sub(1) } else { 0 };
    let taken = inbox.iter().filter(is_stale).map(|item| item.id.clone()).collect();
    Commit { schedule: Some(Schedule { tries, ..schedule(session, None) }), taken, ..Commit::new(session, Vec::new()) }
}

/// For a claim whose run could not even open, as when `runOptions` throws. The error is set once workers give up.
pub fn failed_to_open(
    session: &Session,
    opening: &Opening,
    attempt: Attempt,
    error: &Error,
    now: Millis,
) -> (Commit, Option<Error>) {
    if attempt.tries >= attempt.max {
        let error = Error { cause: error.cause, ..too_many_attempts(attempt.max, &last_try(error)) };
        return (given_up(session, opening, &error, now), Some(error));
    }
    // No topic may cut the pause short, since the item that made the session due is still there.
    let due_at = Some(now + attempt.pause());
    let schedule = Schedule { claimable: true, due_at, topics: Vec::new(), tries: attempt.tries };
    (Commit { schedule: Some(schedule), ..Commit::new(session, Vec::new()) }, None)
}

fn given_up(session: &Session, opening: &Opening, error: &Error, now: Millis) -> Commit {
    let message = error.message.clone();
    let entry = match opening {
        Opening::Resume(_) | Opening::Compact => Entry::failed(error, false),
        Opening::Run(run) => {
            Entry::InputHandled { id: run.run_id.clone(), request_id: None, outcome: InputOutcome::Stalled { message } }
        }
    };
    // The time for which a run lay crashed was not spent on it.
    let record = Record::new(if session.phase == Phase::Working { session.updated_at } else { now }, ROOT, entry);
    let mut session = session.clone();
    session.apply(&record);
    Commit::new(&session, vec![record])
}

fn too_many_attempts(max: u32, cause: &str) -> Error {
    let hint = "Mend the cause, then call resume() or sessions.cancel()";
    ErrorCode::TooManyAttempts.error(format!("The run got no further in {max} tries. {cause}. {hint}."))
}

fn last_try(error: &Error) -> String {
    format!("The last one failed with {}: {}", to_json(&error.code), error.message.trim_end_matches('.'))
}

/// Whether workers try again after this failure, as long as the run has tries left.
pub(super) fn is_retried(cx: &Context, error: &Error) -> bool {
    error.code.is_retried() && (cx.attempt().is_some() || cx.session().run.source == Some(RunSource::Sent))
}

/// Says what a run's failure comes to: the error to record, and when a worker is to try again.
pub(super) fn after_failure(cx: &Context, error: Error) -> (Error, Option<Millis>) {
    let attempt = cx.attempt().unwrap_or(Attempt { tries: 0, max: u32::MAX, began: cx.now() });
    if !is_retried(cx, &error) {
        (error, None)
    } else if attempt.tries >= attempt.max {
        (Error { cause: error.cause, ..too_many_attempts(attempt.max, &last_try(&error)) }, None)
    } else {
        let pause = attempt.pause().max(error.retry_after_ms.unwrap_or(0));
        (error, Some(cx.now().saturating_add(pause)))
    }
}

/// Checks decisions that are about to be stored in the inbox, behind `earlier`. Returns false if none of them is new.
pub fn check_to_store(session: &Session, earlier: &[DueItem], decisions: Decisions, now: Millis) -> Result<bool> {
    let mut cx = Context::new(session.clone(), Arc::default(), Uuid::nil());
    cx.set_time(now);
    cx.inbox.replace(earlier.to_vec());
    let deciding = super::waits::Deciding::of_caller(&cx, decisions, None)?;
    deciding.check(&cx).map(|()| deciding.closes_a_wait(&cx))
}
