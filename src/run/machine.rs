//! The machine hands each input to the part that it concerns, and then lets all the parts act until none can.

use super::context::{Commit, Context};
use super::host::{Part, reply_error};
use super::lifecycle::{self, Lifecycle};
use super::model::ModelCalls;
use super::tools::ToolCalls;
use super::waits::{self, Promises};
use super::work::Attempt;
use super::{AgentConfig, ResultRead, budget, handoff};
use crate::log::{OlderMessages, Session};
use crate::protocol::*;
use crate::strategy::Move;
use std::sync::Arc;
use uuid::Uuid;

#[derive(Debug)]
pub enum Input {
    Command(Command),
    Configure(Arc<AgentConfig>),
    Deltas(OpId, Vec<Delta>),
    ModelEnded(OpId, Result<Reply>),
    ResultRead(OpId, Result<ToolOutput>),
    /// This follows `Effect::Seal`, after every command that got in before it.
    Sealed,
    /// The time that `deadline` gave has come.
    Tick,
}

impl Input {
    pub fn decisions(&self) -> Option<&Decisions> {
        if let Self::Command(Command::Join(join)) = self { Some(&join.resume.decisions) } else { None }
    }
}

#[derive(Debug)]
pub enum Effect {
    /// Send the host an event.
    Emit(ConversationId, HostEvent),
    /// Keep these at hand for a hook that asks for the messages that the next mirror update skips.
    KeepOlder(OlderMessages),
    /// Emit a `HostEvent::Delta` for each.
    Show(ConversationId, Vec<Delta>),
    /// Post a request to a model, and give its deltas and its end back as inputs. A `retry-after` that another call
    /// was given may hold it back for up to `max_wait_ms`.
    CallModel { op: OpId, provider: Handle, request: Box<ModelRequest>, api_key: Option<String>, max_wait_ms: u64 },
    /// Drop that request.
    AbortModel(OpId),
    /// Fetch a stored record, and give back as an input what this makes of it.
    ReadResult(OpId, ResultRead),
    /// Refuse further steers and decisions, since their senders are told at once that they were taken.
    Seal,
    /// Take steers and decisions again.
    Unseal,
    /// Free the session, and take it again before the next input. `timed` is true if a deadline will wake the run.
    Park { timed: bool },
    /// Free the session, then give this outcome to all callers.
    End(Box<Outcome>),
}

/// One activation of a run: one process's work on it, from `run` or `resume` until it ends or returns its waits.
#[derive(Debug)]
pub struct Machine {
    cx: Context,
    lifecycle: Lifecycle,
    model: ModelCalls,
    tools: ToolCalls,
    promises: Promises,
}

impl Machine {
    /// `seed` must differ for every machine, since all its ids derive from it. Call [`Self::open`] next.
    pub fn new(session: Session, config: Arc<AgentConfig>, seed: Uuid) -> Self {
        let (lifecycle, model, tools, promises) = Default::default();
        Self { cx: Context::new(session, config, seed), lifecycle, model, tools, promises }
    }

    /// Says that a worker is making this try. Call it before [`Self::open`].
    pub fn set_attempt(&mut self, attempt: Attempt) {
        self.cx.set_attempt(attempt);
    }

    /// Gives the inbox's due items, which the machine acts on when it opens or with its next input.
    pub fn set_inbox(&mut self, items: Vec<DueItem>) {
        self.cx.inbox.replace(items);
    }

    /// Begins the activation. If it is `cancelled` already, it takes the input or the decisions but starts nothing.
    pub fn open(
        &mut self,
        opening: Opening,
        limits: RunLimits,
        on_interrupt: OnInterrupt,
        cancelled: bool,
        now: Millis,
    ) {
        self.cx.set_time(now);
        self.cx.change_limits(limits);
        if self.lifecycle.open(&mut self.cx, opening, on_interrupt) && cancelled {
            self.cx.stop.cancel();
        }
        if self.lifecycle.is_compacting() {
            self.model.begin_compaction(&mut self.cx);
        }
        self.advance();
    }

    /// Cancels a run that no process works on, in place of [`Self::open`].
    pub(super) fn cancel_unattended(&mut self, now: Millis) {
        self.lifecycle = Lifecycle::active();
        self.handle(Input::Command(Command::Cancel), now);
        self.handle(Input::Sealed, now);
    }

    pub fn handle(&mut self, input: Input, now: Millis) {
        // The parts get no turn for a delta, so a fast stream would otherwise hold off whatever is due.
        let is_delta = matches!(input, Input::Deltas(..) | Input::Command(Command::Delta { .. }));
        if is_delta && self.deadline().is_some_and(|at| at <= now) {
            self.handle(Input::Tick, now);
        }
        self.cx.set_time(now);
        match input {
            Input::Deltas(op, deltas) => return self.handle_deltas(op, deltas),
            Input::Command(command) => return self.take_command(command),
            Input::Configure(config) => self.cx.config.replace(config),
            Input::ModelEnded(op, result) => self.model.take_result(&mut self.cx, op, result),
            Input::ResultRead(op, result) => self.tools.take_read(&mut self.cx, op, result),
            Input::Sealed => self.lifecycle.confirm_seal(),
            Input::Tick => {}
        }
        self.advance();
    }

    /// Takes deltas that have come before the deadline. They lead to `Effect::Show`, and to no record or new deadline.
    pub fn handle_deltas(&mut self, op: OpId, deltas: Vec<Delta>) {
        self.model.take_deltas(&mut self.cx, op, deltas);
    }

    pub fn poll_commit(&mut self) -> Option<Commit> {
        self.cx.take_commit()
    }

    pub fn poll_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.cx.host.take_effects()
    }

    /// Gives the effects that need not wait for the next commit, since nobody is told of them. Performing the seal early
    /// lets a run's last record share a commit with the one before it.
    pub fn poll_early_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.cx.host.take_seal_effects()
    }

    /// Whether it has parked or ended, so that its effects must be performed before it takes another input.
    pub fn is_at_rest(&self) -> bool {
        self.cx.host.is_at_rest()
    }

    /// When to send `Input::Tick`.
    pub fn deadline(&self) -> Option<Millis> {
        let cx = &self.cx;
        let expiry = waits::next_expiry(cx).filter(|_| !self.lifecycle.has_stored_decisions(cx));
        let of_work = [self.tools.deadline(), expiry, budget::deadline(cx)];
        let of_work = of_work.into_iter().filter(|_| self.lifecycle.is_active());
        // A hook may hang before the first record or after the last, and these two apply there as well.
        let of_hooks = [cx.stop.deadline(), self.promises.deadline()];
        of_work.chain(of_hooks).chain([self.model.deadline(cx)]).flatten().min()
    }

    pub fn session(&self) -> &Session {
        self.cx.session()
    }

    /// Whether these decisions or those in the inbox name a wait that the session has let go of. The machine must then
    /// be given the whole session before it opens or takes another input.
    pub fn lacks_waits(&self, decisions: Option<&Decisions>) -> bool {
        let stored = self.cx.inbox.items().iter().filter_map(|item| match &item.sent {
            Sent::Decisions { decisions, .. } => Some(decisions),
            _ => None,
        });
        stored.chain(decisions).any(|decisions| self.session().lacks_waits(decisions))
    }

    /// Replaces an abridged session with one that was read from the start of the same log.
    pub fn set_whole_session(&mut self, whole: Session) {
        self.cx.set_whole_session(whole);
    }

    pub fn into_session(self) -> Session {
        self.cx.into_session()
    }

    pub fn outcome(&self, conclusion: Conclusion) -> Outcome {
        // An ending that could not be stored reports nothing, since whoever resumes the run will.
        let new_usage = if self.lifecycle.is_active() { self.cx.unreported_usage } else { TokenUsage::default() };
        Outcome { new_usage, ..lifecycle::outcome(&self.cx, conclusion) }
    }

    fn take_command(&mut self, command: Command) {
        let Self { cx, lifecycle, promises, .. } = self;
        match command {
            Command::Reply { id, reply } => self.take_reply(id, reply),
            Command::Delta { id, delta } => match self.model.count_delta(id, &delta) {
                Ok(()) => return self.handle_deltas(id, vec![delta]),
                Err(error) => {
                    cx.drop_call(id, error.clone());
                    self.model.take_result(cx, id, Err(error));
                }
            },
            Command::BeginCheckpoint { id, request, path } => promises.begin_checkpoint(cx, id, request, path),
            Command::EndCheckpoint { id, request, json } => promises.end_checkpoint(cx, id, request, Some(json)),
            Command::FailCheckpoint { id, request } => promises.end_checkpoint(cx, id, request, None),
            Command::Interrupt(interrupt) => {
                if promises.interrupt(cx, interrupt) {
                    lifecycle.note_interrupt();
                }
            }
            Command::Continue { request, decision } => promises.decide(cx, request, decision),
            Command::Hold { id, request, timeout_ms } => promises.hold(cx, id, request, timeout_ms),
            Command::Release { request } => promises.release(request),
            Command::Buffer(change) => lifecycle.change_buffers(change),
            Command::Steer(steer) => lifecycle.steer(steer),
            Command::Join(join) => {
                let is_quiet = self.is_quiet();
                self.lifecycle.join(&mut self.cx, join, is_quiet);
            }
            Command::Wake => {}
            Command::Cancel => cx.stop.cancel(),
            Command::Close { drain_ms, cut_off } => cx.stop.close(cx.now().saturating_add(drain_ms), cut_off),
        }
        self.advance();
    }

    fn take_reply(&mut self, id: OpId, reply: HostReply) {
        let cx = &mut self.cx;
        let Some(part) = cx.host.close_call(id) else { return };
        self.promises.call_replied(cx, id);
        match (part, reply) {
            (Part::Observers, HostReply::Sync) => {}
            (Part::Observers, reply) => cx.stop.fail(reply_error(id, reply)),
            (Part::Input, reply) => self.lifecycle.take_reply(cx, id, reply),
            (Part::Model, reply) => self.model.take_reply(cx, id, reply, self.lifecycle.has_input()),
            (Part::Tools, reply) => self.tools.take_reply(cx, id, reply),
        }
    }

    /// Lets each part act on the log in turn, until a whole round changes nothing.
    fn advance(&mut self) {
        if self.lifecycle.is_active() {
            budget::enforce_deadline(&mut self.cx);
        }
        if self.cx.stop.abort_if_due(self.cx.now()) {
            self.cx.emit(ROOT, HostEvent::Cancelling);
        }
        loop {
            let before = self.cx.progress();
            self.lifecycle.take_input(&mut self.cx);
            self.lifecycle.store_buffers(&mut self.cx);
            if self.lifecycle.is_active() {
                self.model.supervise(&mut self.cx, &self.promises);
                self.tools.supervise(&mut self.cx, &self.promises);
                waits::take_signals(&mut self.cx);
                if !self.lifecycle.has_stored_decisions(&self.cx) {
                    waits::expire(&mut self.cx);
                }
            }
            if self.lifecycle.is_compacting() {
                self.model.supervise(&mut self.cx, &self.promises);
                self.model.advance_compaction(&mut self.cx);
            }
            self.promises.settle(&mut self.cx, self.lifecycle.is_held());
            for conv in self.session().live.clone() {
                if self.lifecycle.is_active() && self.cx[conv].end.is_none() {
                    self.advance_conversation(conv);
                }
            }
            if self.cx.progress() == before {
                break;
            }
        }
        let (is_quiet, is_timed) = (self.is_quiet(), waits::next_expiry(&self.cx).or(self.promises.deadline()));
        self.lifecycle.conclude(&mut self.cx, is_quiet, is_timed.is_some());
    }

    fn advance_conversation(&mut self, conv: ConversationId) {
        let cx = &mut self.cx;
        waits::open_missing(cx, conv);
        handoff::record_if_due(cx, conv);
        // A conversation is `acting` from a reply that has tool calls until they all have results.
        if cx[conv].acting {
            self.tools.advance(cx, &self.promises, conv);
        } else if self.model.is_busy(conv) {
            self.model.send_when_ready(cx, conv);
        } else if cx.session().waits.of_conversation(conv).next().is_none() {
            self.take_turn(conv);
        }
    }

    /// Asks the conversation's strategy what comes next, when it has no call or wait open.
    fn take_turn(&mut self, conv: ConversationId) {
        let cx = &mut self.cx;
        let awaits_input = conv == ROOT && self.lifecycle.has_input();
        if awaits_input || !cx.stop.may_finish() || !cx.observers_settled(conv) {
            return;
        }
        // A change of the agent's tools can take a teammate away in the middle of a run.
        if let Some(missing) = cx.missing_agent(conv) {
            return cx.stop.fail(missing.error());
        }
        // A crash may have left a model call open in the log, with messages queued behind it.
        cx.resume_log();
        if self.model.hand_over_task(cx, conv) {
            return;
        }
        match cx.position(conv).next() {
            Move::Reason if cx.stop.is_requested() => {}
            Move::Reason => self.model.begin(cx, conv),
            Move::Record(entries) => cx.record_all(conv, entries),
            Move::Answer(answer) => {
                if let Some(answer) = self.model.check_answer(cx, conv, answer) {
                    self.lifecycle.succeed(cx, conv, answer);
                }
            }
            Move::Fail(error) => lifecycle::fail_conversation(cx, conv, error),
        }
    }

    /// Whether all that is in flight is observers, and code that does nothing but wait for a person.
    fn is_quiet(&self) -> bool {
        let mut ops = self.model.ops().chain(self.tools.ops());
        !self.lifecycle.has_input() && ops.all(|op| self.promises.only_waits(&self.cx, op))
    }
}
