//! One call to `run` or `resume`. This file plays the driver, and its neighbours play JavaScript.

mod callers;
mod host;
mod stops;

use crate::agent;
use crate::caches::is_same;
use crate::script::{Script, Wake};
use crate::world::World;
use runspool::protocol::*;
use runspool::run::{Effect, Input, Machine, Shortfall};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

const MOST_TURNS: u32 = 10_000;

/// What happens when its time comes.
#[allow(clippy::large_enum_variant, reason = "nearly every job is a delivery")]
enum Job {
    Deliver(Input),
    Wake(OpId, Wake),
    Meddle,
    Stop,
    Continue(u32, Box<Wait>),
}

pub struct Process<'a> {
    world: &'a mut World,
    machine: Machine,
    inbox: VecDeque<Input>,
    /// By time, then by ticket.
    agenda: BTreeMap<(Millis, u64), Job>,
    scripts: BTreeMap<OpId, Script>,
    model_calls: BTreeSet<OpId>,
    /// The host calls for observers that never settle, which JavaScript gives up on once the run is cancelled.
    stuck_syncs: Vec<OpId>,
    /// What JavaScript has been shown of each history.
    mirrors: BTreeMap<ConversationId, Vec<Option<Arc<Message>>>>,
    callers: callers::Callers,
    stops: stops::Stops,
    is_sealed: bool,
    is_parked: bool,
    is_cancelling: bool,
    is_compacting: bool,
}

impl<'a> Process<'a> {
    pub fn run(world: &'a mut World) {
        let mut process = Self::new(world);
        process.open();
        let has_ended = (0..MOST_TURNS).any(|_| process.turn().is_break());
        assert!(has_ended, "the run spins");
        process.world.servers.keep(process.machine.into_session());
    }

    /// Plays `agent.compact`, which must change nothing of a session but its summary and what it has used.
    pub fn compact(world: &'a mut World) {
        let before = world.store.session().clone();
        let mut process = Self::new(world);
        process.is_compacting = true;
        process.machine.open(Opening::Compact, RunLimits::default(), OnInterrupt::Return, false, process.world.now);
        if process.world.mishap(20) {
            process.schedule_soon(Job::Stop);
        }
        assert!((0..MOST_TURNS).any(|_| process.turn().is_break()), "the compaction spins");
        let world = process.world;
        let after = world.store.session();
        assert_eq!((&after.phase, &after.run), (&before.phase, &before.run), "a compaction changes the latest run");
        assert_eq!(after[ROOT].transcript(0), before[ROOT].transcript(0), "a compaction changes the history");
        let is_idle = !before.has_work_left() && before.waits.open.is_empty();
        assert!(is_idle || after.seq == before.seq, "a session is compacted that is not idle");
        if after[ROOT].summarised() > before[ROOT].summarised() {
            assert!(after.total_stats().usage.total_tokens > before.total_stats().usage.total_tokens, "it is free");
            world.coverage.note("context", "compacted while idle");
        }
    }

    fn new(world: &'a mut World) -> Self {
        let mut setup = world.setup.clone();
        if world.store.session().live.len() > 1 && world.mishap(10) {
            world.coverage.note("process", "without its sub-agents");
            setup.sub_agents.clear();
            setup.teammates.clear();
            let found = runspool::run::shortfalls(world.store.session().clone(), agent::config(setup.clone()));
            assert!(found.iter().any(Shortfall::is_refused), "an agent is judged fit without its sub-agents");
        }
        world.ledger.process_began();
        world.ledger.has_lost_a_tool = false;
        world.store.events.clear();
        Self {
            machine: Machine::new(world.open_session(), agent::config(setup), world.dice.uuid()),
            world,
            inbox: VecDeque::new(),
            agenda: BTreeMap::new(),
            scripts: BTreeMap::new(),
            model_calls: BTreeSet::new(),
            stuck_syncs: Vec::new(),
            mirrors: BTreeMap::new(),
            callers: callers::Callers::default(),
            stops: stops::Stops::default(),
            is_sealed: false,
            is_parked: false,
            is_cancelling: false,
            is_compacting: false,
        }
    }

    fn turn(&mut self) -> ControlFlow<()> {
        self.commit()?;
        // Only a whole session has older messages to keep, and that must not change the dice.
        let effects = self.machine.poll_effects().filter(|effect| !matches!(effect, Effect::KeepOlder(_)));
        for effect in effects.collect::<Vec<_>>() {
            self.fault(1, "crash among effects")?;
            self.world.trace(format_args!("effect {effect:?}"));
            self.world.steps.iter_mut().for_each(|steps| steps.push(format!("{effect:?}")));
            self.perform(effect)?;
        }
        self.pass_time()?;
        if std::mem::take(&mut self.is_parked) {
            self.world.coverage.note("process", "woken");
        }
        while let Some(input) = self.next_input() {
            self.world.trace(format_args!("input {input:?}"));
            self.stops.note(&input, self.is_cancelling);
            self.read_whole_if_needed(input.decisions());
            self.machine.handle(input, self.world.now);
            for effect in self.machine.poll_early_effects().collect::<Vec<_>>() {
                self.perform(effect)?;
            }
            // Decisions may need the whole log, which must first have all that the machine has written.
            let brings_decisions = self.inbox.front().is_some_and(|next| next.decisions().is_some());
            if self.machine.is_at_rest() || brings_decisions || self.world.dice.chance(50) {
                break;
            }
        }
        Continue(())
    }

    fn read_whole_if_needed(&mut self, decisions: Option<&Decisions>) {
        if self.machine.lacks_waits(decisions) {
            self.world.coverage.note("cache", "an older wait");
            self.machine.set_whole_session(self.world.store.session().clone());
        }
    }

    fn next_input(&mut self) -> Option<Input> {
        let close = Command::Close { drain_ms: 0, cut_off: Some(CutOff::InDoubt) };
        self.world.inputs += 1;
        if self.world.closes_at == Some(self.world.inputs) {
            Some(Input::Command(close))
        } else {
            self.inbox.pop_front()
        }
    }

    fn commit(&mut self) -> ControlFlow<()> {
        let Some(commit) = self.machine.poll_commit() else { return Continue(()) };
        if self.is_cancelling {
            self.stops.check_commit(self.world.store.session(), &commit, self.world.ledger.has_lost_a_tool);
        }
        self.fault(8, "crash before a commit")?;
        self.fault(4, "lost append")?;
        self.world.servers.offer_snapshot(self.machine.session());
        self.world.append(commit);
        assert!(is_same(self.machine.session(), self.world.store.session()), "reading the log gives another state");
        self.fault(8, "crash after a commit")?;
        self.fault(4, "ambiguous append")
    }

    fn fault(&mut self, per_mille: u64, name: &str) -> ControlFlow<()> {
        if !(self.world.dice.chance(10) && self.world.mishap(per_mille)) {
            return Continue(());
        }
        self.world.trace(format_args!("{name}"));
        self.world.coverage.note("fault", name);
        // After a failed append, the driver still has a caller to answer.
        if name.ends_with("append") {
            self.machine.outcome(Conclusion::Failed { error: ErrorCode::Storage.error(name) });
        }
        Break(())
    }

    fn perform(&mut self, effect: Effect) -> ControlFlow<()> {
        match effect {
            Effect::Emit(conv, event) => self.take_event(conv, event),
            Effect::Show(..) | Effect::KeepOlder(_) => {}
            Effect::CallModel { op, request, .. } => self.call_model(op, &request, false),
            Effect::AbortModel(op) => drop(self.model_calls.remove(&op)),
            Effect::ReadResult(op, read) => {
                let result = match self.world.mishap(10) {
                    true => Err(ErrorCode::Storage.error("The store is down.")),
                    false => Ok(read.answer(Some(&self.world.store.records[read.seq as usize - 1])).unwrap()),
                };
                self.schedule_soon(Job::Deliver(Input::ResultRead(op, result)));
            }
            Effect::Seal => {
                self.is_sealed = true;
                self.inbox.push_back(Input::Sealed);
            }
            Effect::Unseal => self.is_sealed = false,
            Effect::Park { .. } => self.park(),
            Effect::End(_) if self.is_compacting => return Break(()),
            Effect::End(outcome) => {
                self.end(&outcome);
                return Break(());
            }
        }
        Continue(())
    }

    fn park(&mut self) {
        self.world.coverage.note("process", "parked");
        self.is_parked = true;
        assert_eq!(self.world.store.session().status(), SessionStatus::WaitingForUser, "a working run parks");
        assert!(self.model_calls.is_empty(), "a run parks during a model call");
        if !self.world.is_calm && self.world.dice.chance(70) {
            self.schedule_soon(Job::Meddle);
        }
    }

    /// Until there is mail, and at times for longer, as when a commit is slow.
    fn pass_time(&mut self) -> ControlFlow<()> {
        while self.inbox.is_empty() || !self.agenda.is_empty() && self.world.dice.chance(25) {
            let next_job = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let deadline = self.machine.deadline().filter(|at| next_job.is_none_or(|job| *at < job));
            if let Some(at) = deadline {
                self.world.now = self.world.now.max(at);
                self.inbox.push_back(Input::Tick);
                break;
            }
            let Some(((at, _), job)) = self.agenda.pop_first() else {
                assert!(self.is_parked, "the run hangs");
                self.world.coverage.note("process", "left parked");
                return Break(());
            };
            self.world.now = self.world.now.max(at);
            self.work(job);
        }
        Continue(())
    }

    fn work(&mut self, job: Job) {
        match job {
            Job::Deliver(input) => {
                if let Input::ModelEnded(op, _) | Input::Command(Command::Reply { id: op, .. }) = &input {
                    self.model_calls.remove(op);
                }
                self.inbox.push_back(input);
            }
            Job::Wake(op, wake) => self.play(op, |script, world| script.wake(world, wake)),
            Job::Meddle => self.meddle(),
            Job::Stop => {
                let command = self.world.stop_command();
                self.send(command);
            }
            Job::Continue(request, wait) => self.continue_interrupt(request, &wait),
        }
    }

    fn schedule(&mut self, delay_ms: u64, job: Job) {
        self.agenda.insert((self.world.now + delay_ms, self.world.ticket()), job);
    }

    fn schedule_soon(&mut self, job: Job) {
        let delay_ms = self.world.dice.delay();
        self.schedule(delay_ms, job);
    }

    fn send(&mut self, command: Command) -> bool {
        if self.is_sealed && matches!(command, Command::Steer(_) | Command::Continue { .. }) {
            self.world.coverage.note("command", "too late");
            return false;
        }
        self.inbox.push_back(Input::Command(command));
        true
    }
}
