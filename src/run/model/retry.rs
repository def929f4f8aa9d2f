//! What follows a failed model call: a retry, a summary, the next provider, a repair, or the conversation's failure.

use super::summary::{self, Occasion};
use super::{Attempt, ModelCalls, Repair, compaction, reply, size};
use crate::protocol::*;
use crate::run::{context::Context, lifecycle::fail_conversation};
use backon::{BackoffBuilder, ExponentialBuilder};
use std::time::Duration;

const DEFAULT_MAX_RETRIES: u32 = 3;
const DEFAULT_BASE_DELAY_MS: u64 = 500;
const DEFAULT_MAX_DELAY_MS: u64 = 60_000;
/// After this many doublings every delay has reached its cap.
const LAST_DOUBLING: usize = 64;

impl ModelCalls {
    /// Takes an error that may blame the request's history. One that asks for a long wait blames the moment.
    pub(super) fn take_refusal(&mut self, cx: &mut Context, attempt: Box<Attempt>, error: Error) {
        let refusal = Refusal::of(&error).filter(|_| error.retry_after_ms.unwrap_or(0) <= max_delay_ms(&attempt));
        if refusal == Some(Refusal::Window) {
            size::learn_window(cx, attempt.conv, &attempt.model, &error);
        }
        self.retry_or_fail(cx, attempt, error, refusal);
    }

    pub(super) fn retry_or_fail(
        &mut self,
        cx: &mut Context,
        mut attempt: Box<Attempt>,
        mut error: Error,
        refusal: Option<Refusal>,
    ) {
        error.attempts = Some(attempt.attempts);
        attempt.failures += 1;
        if error.code != ErrorCode::LimitExceeded {
            reply::record_partial(cx, &mut attempt);
        }
        if refusal.is_some_and(|refusal| summary::rewrite(cx, &mut attempt, refusal)) {
            announce_retry(cx, &mut attempt, error, 0);
            attempt.failures = 0;
            return self.queue(cx, attempt, 0);
        }
        if let Some(delay_ms) = retry_delay(cx, &attempt, &error) {
            announce_retry(cx, &mut attempt, error, delay_ms);
            // The clock is rounded down, and a retry must not come sooner than the server asked.
            return self.queue(cx, attempt, cx.now().saturating_add(delay_ms).saturating_add(1));
        }
        let refusal = refusal.filter(|_| attempt.summary.is_none());
        let Some(remedy) = next_remedy(cx, &mut attempt, refusal) else {
            return self.give_up(cx, attempt, error);
        };
        announce_retry(cx, &mut attempt, error, 0);
        match remedy {
            Remedy::Summary(summary) => return self.queue(cx, summary, 0),
            Remedy::Cuts(cuts) => cx.record(attempt.conv, Entry::Trimmed { model: attempt.model.name.clone(), cuts }),
            Remedy::Fallback => {}
        }
        attempt.failures = 0;
        self.record_request(cx, attempt, Vec::new());
    }

    /// A run does without a summary that may never be had, or else every later message would fail on it too.
    fn give_up(&mut self, cx: &mut Context, mut attempt: Box<Attempt>, error: Error) {
        let conv = attempt.conv;
        let Some(summary) = attempt.summary.filter(|it| it.occasion != Occasion::Asked && may_recur(&error)) else {
            return fail_conversation(cx, conv, error);
        };
        announce_retry(cx, &mut attempt, error, 0);
        self.put_off.insert(conv);
        if summary.occasion == Occasion::OverLimit {
            summary.record_excerpts(cx, conv);
        }
    }
}

/// Whether the same request may fail so each time, though the server answers others.
fn may_recur(error: &Error) -> bool {
    use ErrorCode::*;
    match error.code {
        // These statuses say that the server is out of reach or overloaded.
        ServerError => !matches!(error.status, Some(502 | 503 | 529)),
        code => matches!(
            code,
            BadRequest | BadStream | ContentFilter | ContextOverflow | LimitExceeded | Timeout | Truncated
        ),
    }
}

/// What is done before a request goes again, to the model that the attempt now names.
pub(super) enum Remedy {
    /// This call makes a summary, after which the request is made anew.
    Summary(Box<Attempt>),
    Fallback,
    /// These take the place of any cuts that were on trial.
    Cuts(Vec<Cut>),
}

/// Old turns are summarised first, as they would be in time. Anything else is only taken out once every fallback has
/// failed too, since one of them may take the request whole.
fn next_remedy(cx: &Context, attempt: &mut Attempt, refusal: Option<Refusal>) -> Option<Remedy> {
    if refusal == Some(Refusal::Window)
        && let Some(summary) = compaction::of_old_turns(cx, attempt)
    {
        return Some(Remedy::Summary(summary));
    }
    match (attempt.repair.take(), refusal) {
        (Some(repair), Some(refusal)) => attempt.later_repairs.push_front(repair.after(refusal)),
        (None, Some(refusal)) => attempt.later_repairs.push_back(Repair::new(attempt.model.clone(), refusal)),
        (_, None) => {}
    }
    if !attempt.fallbacks.is_empty() {
        attempt.model = attempt.fallbacks.remove(0);
        return Some(Remedy::Fallback);
    }
    loop {
        let mut repair = attempt.later_repairs.pop_front()?;
        attempt.model = repair.model.clone();
        if let Some(remedy) = repair.next(cx, attempt) {
            attempt.repair = Some(repair);
            return Some(remedy);
        }
    }
}

fn max_delay_ms(attempt: &Attempt) -> u64 {
    attempt.model.retry.and_then(|options| options.max_delay_ms).unwrap_or(DEFAULT_MAX_DELAY_MS)
}

/// Gives `None` if the same model is not to be tried again.
fn retry_delay(cx: &mut Context, attempt: &Attempt, error: &Error) -> Option<u64> {
    let options = attempt.model.retry.unwrap_or_default();
    let max_delay_ms = max_delay_ms(attempt);
    let asked_ms = error.retry_after_ms.unwrap_or(0);
    let is_retried = error.should_retry.unwrap_or(error.code.is_retried());
    if !is_retried || attempt.failures > max_retries(cx, attempt) || asked_ms > max_delay_ms {
        return None;
    }
    let random = cx.new_id().as_u64_pair().1;
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(options.base_delay_ms.unwrap_or(DEFAULT_BASE_DELAY_MS)))
        .with_max_delay(Duration::from_millis(max_delay_ms))
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(random);
    let delay = backoff.build().nth((attempt.failures as usize - 1).min(LAST_DOUBLING))?;
    Some(
        u64::try_from(delay.as_millis())
            .unwrap_or(u64::MAX)
            .min(max_delay_ms)
            .max(spread_retry_after(asked_ms, random)),
    )
}

fn max_retries(cx: &Context, attempt: &Attempt) -> u32 {
    let of_model = attempt.model.retry.and_then(|options| options.max_retries);
    cx.setup().max_retries.or(of_model).unwrap_or(DEFAULT_MAX_RETRIES)
}

/// Gives the longest `retry-after` that this model's calls obey. With no retries, a call fails over without waiting.
pub fn max_wait_ms(cx: &Context, attempt: &Attempt) -> u64 {
    if max_retries(cx, attempt) == 0 { 0 } else { max_delay_ms(attempt) }
}

fn announce_retry(cx: &mut Context, attempt: &mut Attempt, error: Error, delay_ms: u64) {
    cx.record(attempt.conv, Entry::failed(&error, true));
    reply::discard(cx, attempt, DiscardReason::Retry);
    cx.emit(attempt.conv, HostEvent::Retry { attempt: attempt.attempts, delay_ms, error });
}
