//! An activation is one process's work on a run, from `run` or `resume` to its outcome. This is its loop.

use super::claims::Turn;
use super::handle::OlderSlot;
use super::heavy::{self, by_size};
use super::inbox::{FIRST_ITEMS, Inbox};
use super::input::{DriverInput, Inputs};
use super::leases::{LeaseGuard, superseded};
use super::model_calls::ModelCalls;
use super::opening::{self, Held, Opened};
use super::{OutputBatch, Reach, RunConfig, Runner, Sessions, Sink, catch_panic, parking, trace};
use crate::protocol::*;
use crate::run::{AgentConfig, Commit, Effect, Input, Machine, ResultRead};
use crate::store::{lock, now};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use uuid::Uuid;

/// How many inputs may share one commit.
const MAX_INPUTS_PER_COMMIT: usize = 64;
/// How long to wait before reading the inbox again, if the store failed to give it.
const INBOX_RETRY_MS: u64 = 1000;

/// Takes the session, drives a machine on it to its outcome, and frees the session before the host hears of that.
/// A worker has taken the session already, and passes its `claim`.
pub async fn run(
    runner: Runner,
    start: Start,
    claim: Option<(Held, Turn)>,
    config: Arc<RunConfig>,
    inputs: Inputs,
    sink: Box<dyn Sink>,
    older: OlderSlot,
) {
    let (held, turn) = claim.unzip();
    let mut driver = Driver {
        model_calls: ModelCalls::new(runner.http, inputs.sender.clone()),
        sessions: runner.sessions,
        lease: None,
        turn,
        has_scheduled: false,
        inbox_at: None,
        inputs,
        commands_taken: 0,
        reads: VecDeque::new(),
        output: OutputBatch::default(),
        sink: Arc::new(Mutex::new(sink)),
        older,
    };
    let outcome = catch_panic(driver.work(start, held, &config)).await.unwrap_or_else(Outcome::failed);
    driver.inputs.close();
    driver.release(HostEvent::Done { caller: None, outcome: outcome.into() }).await;
}

struct Driver {
    sessions: Arc<Sessions>,
    /// A parked run has no lease, so that any process may take its session.
    lease: Option<LeaseGuard>,
    /// This is set if a worker claimed the session, and says which try it is making.
    turn: Option<Turn>,
    /// Whether a write has replaced the schedule under which the session was claimed.
    has_scheduled: bool,
    /// When to read the inbox again.
    inbox_at: Option<Millis>,
    inputs: Inputs,
    /// The host compares this with the number of commands that it sent, to tell whether one is about to wake the run.
    commands_taken: u64,
    /// These are made one at a time, so that only one long result is in memory.
    reads: VecDeque<(OpId, ResultRead)>,
    model_calls: ModelCalls,
    output: OutputBatch,
    sink: Arc<Mutex<Box<dyn Sink>>>,
    older: OlderSlot,
}

/// What the driver does once it has performed the machine's effects.
enum Next {
    Continue,
    Park { timed: bool },
    End(Box<Outcome>),
}

impl Driver {
    async fn work(&mut self, mut start: Start, held: Option<Held>, config: &RunConfig) -> Result<Outcome> {
        let Held { lease, session, inbox } = match held {
            Some(held) => held,
            None => match Box::pin(opening::open(&self.sessions, &mut start, &mut self.inputs)).await? {
                Opened::Held(held) => *held,
                Opened::Watched(outcome) => return Ok(*outcome),
            },
        };
        self.lease = Some(lease);
        self.model_calls.add_endpoints(config);
        let mut machine = Machine::new(session, config.agent.clone(), Uuid::new_v4());
        self.turn.iter().for_each(|turn| machine.set_attempt(turn.attempt));
        self.show_inbox(&mut machine, &inbox)?;
        self.read_inbox_before_timeout(&mut machine).await;
        if let Err(error) =
            self.read_whole_if_needed(&mut machine, Some(&config.agent), start.opening.decisions()).await
        {
            return Ok(self.settle_turn(&machine, Outcome::failed(error)).await);
        }
        machine.open(start.opening, start.limits, start.on_interrupt, start.cancelled, now());
        Ok(match catch_panic(self.drive(&mut machine)).await {
            Ok(outcome) => {
                let outcome = self.settle_turn(&machine, outcome).await;
                // Most sessions that were given no id have no second run.
                if let Some(lease) = self.lease.as_ref().filter(|_| !start.is_new) {
                    self.sessions.keep(machine.into_session(), lease.bookmark());
                }
                outcome
            }
            Err(error) => {
                if error.code == ErrorCode::Superseded {
                    Box::pin(self.give_try_back()).await;
                }
                machine.outcome(Conclusion::Failed { error })
            }
        })
    }

    /// Each turn of this loop copies the futures that it awaits, so the large ones that are seldom needed are boxed.
    async fn drive(&mut self, machine: &mut Machine) -> Result<Outcome> {
        loop {
            if let Some(commit) = machine.poll_commit() {
                self.store(machine, commit).await?;
            }
            let input = match self.perform(machine.poll_effects()) {
                Next::Continue => {
                    self.flush().await;
                    self.next_input(machine).await
                }
                Next::Park { timed } => {
                    let bookmark = self.lease.as_ref().map(LeaseGuard::bookmark).unwrap_or_default();
                    self.release(HostEvent::Parked { timed, commands: self.commands_taken }).await;
                    let woken = Box::pin(parking::wait(&self.sessions, machine, &bookmark, &mut self.inputs)).await?;
                    let Some((lease, input)) = woken else { return Ok(machine.outcome(Conclusion::Interrupted)) };
                    self.lease = Some(lease);
                    self.read_inbox(machine).await;
                    input
                }
                Next::End(outcome) => return Ok(*outcome),
            };
            self.read_inbox_before_timeout(machine).await;
            self.handle(machine, input).await?;
            for _ in 1..MAX_INPUTS_PER_COMMIT {
                // What was sent in time must reach the machine before the seal does.
                if !self.is_inbox_due() {
                    self.perform(machine.poll_early_effects());
                }
                let Some(input) = (!machine.is_at_rest()).then(|| self.inputs.try_next()).flatten() else { break };
                self.handle(machine, input).await?;
            }
        }
    }

    async fn store(&mut self, machine: &Machine, commit: Commit) -> Result<()> {
        let tries = commit.schedule.as_ref().map(|schedule| schedule.tries);
        self.lease
            .as_ref()
            .ok_or_else(|| superseded(&machine.session().id))?
            .append_from(commit, machine.session())
            .await?;
        self.has_scheduled |= tries.is_some();
        self.turn.iter_mut().filter(|_| tries == Some(0)).for_each(|turn| turn.place.clear_suspicion());
        Ok(())
    }

    async fn next_input(&mut self, machine: &mut Machine) -> DriverInput {
        if let Some((op, read)) = self.reads.pop_front() {
            let result = Box::pin(self.sessions.read_result(&machine.session().id, read)).await;
            return Input::ResultRead(op, result).into();
        }
        if self.is_inbox_due() {
            self.read_inbox(machine).await;
            return Input::Tick.into();
        }
        let deadline = machine.deadline().into_iter().chain(self.inbox_at).min();
        let is_early = || deadline.is_none_or(|at| now() < at);
        loop {
            match self.inputs.next(deadline).await {
                // A lone token skips the checks for records and waits, which cost cache misses when many runs stream.
                DriverInput::Deltas(op, deltas, permit) if self.inputs.is_empty() && is_early() => {
                    self.output.permits.extend(permit);
                    machine.handle_deltas(op, deltas);
                    self.perform(machine.poll_effects());
                    self.flush().await;
                }
                input => return input,
            }
        }
    }

    fn is_inbox_due(&self) -> bool {
        self.inbox_at.is_some_and(|at| at <= now())
    }

    /// A failure ends no run, since the items stay in the store.
    async fn read_inbox(&mut self, machine: &mut Machine) {
        let inbox = Box::pin(self.sessions.read_inbox_if(Some(true), &machine.session().id, FIRST_ITEMS)).await;
        if inbox.and_then(|inbox| self.show_inbox(machine, &inbox)).is_err() {
            self.inbox_at = Some(now() + INBOX_RETRY_MS);
        }
    }

    /// A decision or a signal that was stored in time counts, though word of it may not have reached this process.
    async fn read_inbox_before_timeout(&mut self, machine: &mut Machine) {
        if machine.session().waits.next_expiry().is_some_and(|at| at <= now()) {
            self.read_inbox(machine).await;
        }
    }

    fn show_inbox(&mut self, machine: &mut Machine, inbox: &Inbox) -> Result<()> {
        machine.set_inbox(inbox.due()?);
        self.inbox_at = inbox.next_due_at();
        Ok(())
    }

    /// A worker's run that was refused or stopped before its first write must still store when it is next due.
    async fn settle_turn(&self, machine: &Machine, outcome: Outcome) -> Outcome {
        let (Some(turn), Some(lease), false) = (&self.turn, &self.lease, self.has_scheduled) else { return outcome };
        let error = if let Conclusion::Failed { error } = &outcome.conclusion { Some(error) } else { None };
        match Box::pin(turn.settle_unused(lease, machine.session(), error)).await {
            Some(error) => Outcome::failed(error),
            None => Outcome { retry_at: error.map(|_| now() + turn.attempt.pause()), ..outcome },
        }
    }

    /// The store refuses a run's first write if its input was withdrawn, and that try must not count against the next.
    async fn give_try_back(&self) {
        if let (Some(turn), Some(lease), false) = (&self.turn, &self.lease, self.has_scheduled)
            && let Ok((session, _)) = self.sessions.load_held(lease, Reach::Recent).await
        {
            turn.settle_unused(lease, &session, None).await;
        }
    }

    async fn handle(&mut self, machine: &mut Machine, input: DriverInput) -> Result<()> {
        let input = match input {
            DriverInput::Command(command) => {
                trace::command(&command);
                self.commands_taken += 1;
                Input::Command(*command)
            }
            DriverInput::Reconfigure(config) => {
                self.model_calls.add_endpoints(&config);
                Input::Configure(config.agent.clone())
            }
            DriverInput::Deltas(op, deltas, permit) => {
                self.output.permits.extend(permit);
                Input::Deltas(op, deltas)
            }
            DriverInput::Machine(input) => *input,
            DriverInput::ReadInbox => {
                self.inbox_at = Some(0);
                Input::Tick
            }
            DriverInput::LeaseLost => return Err(superseded(&machine.session().id)),
        };
        let config = if let Input::Configure(config) = &input { Some(&**config) } else { None };
        self.read_whole_if_needed(machine, config, input.decisions()).await?;
        machine.handle(input, now());
        Ok(())
    }

    /// Gives the machine the whole session, if it is about to get a config or decisions that reach further back.
    async fn read_whole_if_needed(
        &mut self,
        machine: &mut Machine,
        config: Option<&AgentConfig>,
        decisions: Option<&Decisions>,
    ) -> Result<()> {
        let may_be_asked = || config.is_some_and(|config| config.setup.has_steering_hook());
        if machine.session().is_abridged() && (may_be_asked() || machine.lacks_waits(decisions)) {
            Box::pin(self.read_whole(machine)).await?;
        }
        Ok(())
    }

    async fn read_whole(&mut self, machine: &mut Machine) -> Result<()> {
        if let Some(commit) = machine.poll_commit() {
            self.store(machine, commit).await?;
        }
        let lost = || superseded(&machine.session().id);
        let (whole, _) = self.sessions.load_held(self.lease.as_ref().ok_or_else(lost)?, Reach::Whole).await?;
        if whole.seq != machine.session().seq {
            return Err(lost());
        }
        machine.set_whole_session(whole);
        *lock(&self.older) = machine.session()[ROOT].messages.older();
        Ok(())
    }

    fn perform(&mut self, effects: impl Iterator<Item = Effect>) -> Next {
        let mut next = Next::Continue;
        for effect in effects {
            match effect {
                Effect::Emit(conv, event) => self.emit(conv, event),
                Effect::KeepOlder(messages) => *lock(&self.older) = Some(messages),
                Effect::Show(conv, deltas) => {
                    self.output.events.extend(deltas.into_iter().map(|delta| (conv, HostEvent::Delta(delta))));
                }
                Effect::CallModel { op, provider, request, api_key, max_wait_ms } => {
                    self.model_calls.start(op, provider, request, api_key, Duration::from_millis(max_wait_ms));
                }
                Effect::AbortModel(op) => self.model_calls.abort(op),
                Effect::ReadResult(op, read) => self.reads.push_back((op, read)),
                Effect::Seal => self.inputs.seal(),
                Effect::Unseal => self.inputs.unseal(),
                Effect::Park { timed } => next = Next::Park { timed },
                Effect::End(outcome) => return Next::End(outcome),
            }
        }
        next
    }

    /// Frees the session and only then sends the last events, since the host may take the session again at once.
    async fn release(&mut self, last: HostEvent) {
        self.model_calls.abort_all();
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
        self.turn = None;
        self.emit(ROOT, last);
        self.flush().await;
    }

    fn emit(&mut self, conv: ConversationId, event: HostEvent) {
        trace::event(conv, &event);
        self.output.events.push((conv, event));
    }

    async fn flush(&mut self) {
        let batch = std::mem::take(&mut self.output);
        if !batch.events.is_empty() {
            let (bytes, sink) = (batch.events.iter().map(|(_, event)| heavy::of_event(event)).sum(), self.sink.clone());
            let send = move || {
                lock(&sink).send(batch);
                Ok(())
            };
            drop(by_size(bytes, send).await);
        }
    }
}
