//! When a session is due for a worker. This depends only on its log and on the tries that got no further.

use crate::log::{Phase, Session};
use crate::protocol::*;

const FIRST_PAUSE_MS: u64 = 1000;
const LONGEST_PAUSE_MS: u64 = 60_000;

/// A worker's try at a session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attempt {
    /// This counts the try itself, and is 0 once the run has got further.
    pub tries: u32,
    pub max: u32,
    pub began: Millis,
}

impl Attempt {
    /// How long to wait before the next try. The first retry is at once.
    pub fn pause(self) -> u64 {
        let doublings = self.tries.checked_sub(2);
        doublings
            .map_or(0, |doublings| FIRST_PAUSE_MS.saturating_mul(2u64.saturating_pow(doublings)).min(LONGEST_PAUSE_MS))
    }
}

pub fn schedule(session: &Session, attempt: Option<Attempt>) -> Schedule {
    let mut topics = vec![topic::REPLACE.to_owned()];
    if takes_input(session) {
        topics.extend([topic::INPUT, topic::STEER].map(str::to_owned));
    }
    if session.phase != Phase::Working && !session.waits.open.is_empty() {
        topics.push(topic::DECISION.into());
    }
    if session.phase == Phase::Suspended {
        topics.extend(session.waits.open.iter().filter_map(|wait| wait.signal_topic()));
    }
    let (due_at, tries) = match attempt {
        // Whether the process dies is not known yet, so the pause that would follow is stored ahead.
        Some(attempt) if session.phase == Phase::Working && attempt.pause() > 0 => {
            (Some(attempt.began + attempt.pause()), attempt.tries)
        }
        Some(attempt) if session.is_set_down() => (wake_at(session), attempt.tries.saturating_sub(1)),
        Some(attempt) if session.has_work_left() => (wake_at(session), attempt.tries),
        _ => (wake_at(session), 0),
    };
    Schedule { claimable: is_claimable(session), due_at, topics, tries }
}

/// When the run goes on if nothing is sent to it. A run at work is due all along, which counts once nobody holds it.
pub(super) fn wake_at(session: &Session) -> Option<Millis> {
    match session.phase {
        _ if session.has_work_left() => session.run.retry_at.or(Some(0)),
        Phase::Suspended => session.waits.next_expiry(),
        _ => None,
    }
}

/// Whether the next input in the queue may begin its run.
pub(super) fn takes_input(session: &Session) -> bool {
    let is_waiting = session.phase == Phase::Suspended && !session.waits.are_all_questions();
    !session.has_work_left() && !is_waiting && is_claimable(session)
}

pub fn is_claimable(session: &Session) -> bool {
    let may_be_retried = session.run.error.as_ref().is_some_and(|error| error.code.is_retried());
    let is_unfinished = session.has_work_left() || session.phase == Phase::Suspended || may_be_retried;
    !(session.is_given_up() || session.run.source == Some(RunSource::External) && is_unfinished)
}

#[cfg(test)]
mod tests {
    use super::Attempt;

    #[test]
    fn the_first_retry_is_at_once_and_then_the_pause_doubles_up_to_a_minute() {
        let pauses = [1, 2, 3, 4, 7, 8, u32::MAX].map(|tries| Attempt { tries, max: u32::MAX, began: 0 }.pause());
        assert_eq!(pauses, [0, 1000, 2000, 4000, 32_000, 60_000, 60_000]);
    }
}
