//! An activation from its opening to its end: who waits for its outcome, its last record, and parking. What people
//! say to the run goes through `input`.

mod buffers;
mod compacting;
mod inbox;
mod input;

pub use input::{check_input, outgoing_steer, read_screening};

use super::{Effect, context::Context, stop::Cause, tools, waits, work};
use crate::log::{Call, Stage};
use crate::protocol::*;
use input::Item;
use std::collections::VecDeque;

/// The caller that began the activation.
const FIRST_CALLER: CallerId = 0;

#[derive(Debug, Default)]
pub struct Lifecycle {
    state: State,
    seal: Seal,
    callers: Vec<Caller>,
    queue: VecDeque<Item>,
    /// The input that onInput is looking at.
    screening: Option<(OpId, Item)>,
    buffer_changes: Vec<BufferChange>,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    /// The first caller's input or decisions have not been accepted yet.
    #[default]
    Opening,
    Active,
    /// An idle session is being summarised. Its summary stood for this many messages before.
    Compacting {
        summarised: usize,
    },
    /// The last record is written, and the run waits for its observers.
    Ending(Conclusion),
    Over,
}

/// Before its last record the run has the driver refuse steers and decisions, so that none is accepted and then lost.
#[derive(Debug, Default, PartialEq)]
enum Seal {
    #[default]
    Open,
    Requested,
    Confirmed,
}

/// A call to `run` or `resume` that has not settled.
#[derive(Debug)]
struct Caller {
    id: CallerId,
    on_interrupt: OnInterrupt,
    /// An interrupt was raised while this caller waited, and it chose to stay for the decision.
    holds: bool,
}

impl Lifecycle {
    /// For an activation that has no caller and no opening.
    pub fn active() -> Self {
        Self { state: State::Active, ..Self::default() }
    }

    pub fn is_active(&self) -> bool {
        self.state == State::Active
    }

    pub fn note_interrupt(&mut self) {
        self.callers.iter_mut().for_each(|caller| caller.holds = caller.on_interrupt == OnInterrupt::Hold);
    }

    /// Whether a caller stays for the waits that code awaits.
    pub fn is_held(&self) -> bool {
        self.callers.iter().any(|caller| caller.holds)
    }

    pub fn confirm_seal(&mut self) {
        self.seal = Seal::Confirmed;
    }

    /// Gives true once no steer or decision can be under way. The last record must then follow at once.
    fn try_seal(&mut self, cx: &mut Context) -> bool {
        if self.seal == Seal::Open {
            self.seal = Seal::Requested;
            cx.host.perform(Effect::Seal);
        }
        self.seal == Seal::Confirmed
    }

    /// Records a conversation's answer. The root's has to wait for the seal, and is then offered again.
    pub fn succeed(&mut self, cx: &mut Context, conv: ConversationId, answer: String) {
        if conv != ROOT {
            cx.record(conv, Entry::Succeeded { answer });
        } else if self.try_seal(cx) {
            cx.record(ROOT, Entry::Succeeded { answer: answer.clone() });
            self.state = State::Ending(cx.success(ROOT, answer));
        }
    }

    /// Ends or parks the activation if it `is_quiet`. A run that `is_timed` has a deadline that will wake it.
    pub fn conclude(&mut self, cx: &mut Context, is_quiet: bool, is_timed: bool) {
        match self.state {
            State::Opening if is_quiet => self.end(cx, Outcome::bare(Conclusion::Interrupted)),
            State::Compacting { summarised } if is_quiet => self.end_compaction(cx, summarised),
            State::Active if is_quiet && cx.stop.is_requested() => self.end_stopped(cx),
            State::Active if is_quiet && self.seal != Seal::Requested => self.end_waiting(cx, is_timed),
            _ => {}
        }
        match &self.state {
            State::Ending(conclusion) if cx.all_observers_settled() => {
                let outcome = report(cx, conclusion.clone());
                self.end(cx, outcome);
            }
            State::Active if self.seal == Seal::Confirmed => {
                self.seal = Seal::Open;
                cx.host.perform(Effect::Unseal);
            }
            _ => {}
        }
    }

    fn end(&mut self, cx: &mut Context, outcome: Outcome) {
        self.state = State::Over;
        cx.host.perform(Effect::End(outcome.into()));
    }

    fn end_stopped(&mut self, cx: &mut Context) {
        let Some(cause) = cx.stop.cause().cloned().filter(|_| self.try_seal(cx)) else { return };
        let cause = match cause {
            // A worker would bring the cancelled run back.
            Cause::Failure(error) if cx.stop.is_cancelled() && work::is_retried(cx, &error) => Cause::Cancel,
            cause => cause,
        };
        if cause == Cause::Cancel {
            waits::withdraw(cx, |_| true);
            let ran_here = |call: &Call| matches!(call.stage, Stage::Working(how) | Stage::Paused(how) if how != Recovery::Continue);
            cx.session().live.clone().into_iter().for_each(|conv| tools::cancel_calls(cx, conv, ran_here));
        }
        self.state = State::Ending(match cause {
            Cause::Failure(error) => {
                let (error, retry_at) = work::after_failure(cx, error);
                record_failure(cx, ROOT, &error);
                retry_at.into_iter().for_each(|at| cx.record(ROOT, Entry::RetryScheduled { at }));
                Conclusion::Failed { error }
            }
            Cause::Close => set_down(cx),
            Cause::Cancel => {
                cx.record(ROOT, Entry::Interrupted);
                Conclusion::Interrupted
            }
        });
    }

    fn end_waiting(&mut self, cx: &mut Context, is_timed: bool) {
        if !cx.all_observers_settled() {
            return;
        }
        let held = cx.host.open_calls();
        if cx.session().waits.open.is_empty() {
            let message = "The run has nothing to do and nothing to wait for. Please report this.";
            cx.stop.fail(ErrorCode::Internal.error(message));
            self.end_stopped(cx);
        } else if !held.is_empty() && self.is_held() {
            let waiting = suspend(cx);
            for Caller { id, .. } in self.callers.extract_if(.., |caller| !caller.holds) {
                let outcome = report(cx, waiting.clone());
                cx.emit(ROOT, HostEvent::Done { caller: Some(id), outcome: outcome.into() });
            }
            cx.host.perform(Effect::Park { timed: is_timed });
        } else if self.try_seal(cx) {
            let message = "The run has returned 'waiting_for_user'. A resume will enter this code again.";
            held.into_iter().for_each(|op| cx.drop_call(op, ErrorCode::Superseded.error(message)));
            self.state = State::Ending(suspend(cx));
        }
    }
}

/// Ends the calls and the sub-agents that the latest run left open. A call with no result would make the history invalid.
pub fn close_leftovers(cx: &mut Context) {
    for conv in cx.session().live.clone().into_iter().rev() {
        tools::cancel_calls(cx, conv, |_| true);
        if conv != ROOT {
            cx.record(conv, Entry::Interrupted);
        }
    }
}

fn suspend(cx: &mut Context) -> Conclusion {
    cx.suspend_log();
    Conclusion::WaitingForUser { pending: cx.session().pending() }
}

/// Nothing is written for a run that was waiting anyway, since that would supersede a process that holds it.
fn set_down(cx: &mut Context) -> Conclusion {
    if !cx.is_left_waiting() {
        cx.record(ROOT, Entry::SetDown);
    }
    let pending = cx.session().pending();
    if pending.is_empty() { Conclusion::Interrupted } else { Conclusion::WaitingForUser { pending } }
}

/// The root's failure is the run's. A sub-agent's ends only that sub-agent, and its parent is told.
pub fn fail_conversation(cx: &mut Context, conv: ConversationId, error: Error) {
    if conv == ROOT {
        return cx.stop.fail(error);
    }
    tools::cancel_calls(cx, conv, |_| true);
    waits::withdraw(cx, |wait| wait.conv == conv);
    record_failure(cx, conv, &error);
}

fn record_failure(cx: &mut Context, conv: ConversationId, error: &Error) {
    cx.record(conv, Entry::failed(error, false));
    if error.attempts.is_some() {
        cx.emit_observed(conv, HostEvent::ModelFailed { error: error.clone() }, &[Hook::OnLlmError]);
    }
}

/// Gives an outcome with the usage that none before it has reported.
fn report(cx: &mut Context, conclusion: Conclusion) -> Outcome {
    Outcome { new_usage: std::mem::take(&mut cx.unreported_usage), ..outcome(cx, conclusion) }
}

pub fn outcome(cx: &Context, conclusion: Conclusion) -> Outcome {
    let root = &cx[ROOT];
    let messages = root.transcript(root.run_start);
    let last_reply = messages.iter().rfind(|message| message.role == Role::Assistant);
    let partial_answer = match (&conclusion, cx.host.partial_answer()) {
        (Conclusion::Succeeded { .. }, _) => String::new(),
        (_, "") => last_reply.map(|message| message.text()).unwrap_or_default(),
        (_, shown) => shown.into(),
    };
    let plan = Some(root.plan.view()).filter(|plan| !plan.is_empty());
    let (stats, retry_at) = (cx.session().run.stats, cx.session().run.retry_at);
    let agent_name = Some(root.speaker().to_owned()).filter(|name| !name.is_empty());
    Outcome { agent_name, partial_answer, stats, plan, messages, retry_at, ..Outcome::bare(conclusion) }
}
