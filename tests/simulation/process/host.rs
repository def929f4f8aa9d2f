//! Takes a run's events, and has the model and the user's code reply to its host calls.

use super::{Job, Process};
use crate::model::as_host_reply;
use crate::script::{Next, Script, Wake};
use crate::world::World;
use runspool::log::Stage;
use runspool::protocol::*;
use runspool::run::Input;

impl Process<'_> {
    pub(super) fn take_event(&mut self, conv: ConversationId, event: HostEvent) {
        match event {
            HostEvent::Mirror(update) => {
                let mirror = self.mirrors.entry(conv).or_default();
                if let Some(Skipped { count, instructions }) = update.skipped {
                    mirror.resize(count, None);
                    instructions.into_iter().for_each(|(at, message)| mirror[at] = Some(message));
                }
                mirror.extend(update.messages.into_iter().map(Some));
            }
            HostEvent::Event(event) => {
                assert_eq!(
                    Some(*event),
                    self.world.store.events.pop_front(),
                    "observers see other events than readers"
                );
            }
            HostEvent::Call { id, call } => self.take_call(conv, id, call),
            HostEvent::Abort { id, .. } => self.abort(id),
            HostEvent::Settle { request, settlement } => {
                if let Some((&op, _)) = self.scripts.iter().find(|(_, script)| script.awaits(request)) {
                    self.play(op, |script, world| script.settle(world, request, &settlement));
                }
            }
            HostEvent::Waiting { wait, request: Some(request) } if self.world.dice.chance(35) => {
                self.schedule_soon(Job::Continue(request, wait));
            }
            HostEvent::Cancelling => {
                self.is_cancelling = true;
                std::mem::take(&mut self.stuck_syncs).into_iter().for_each(|id| self.reply(id, HostReply::Sync));
            }
            HostEvent::Joined { .. } => self.world.coverage.note("process", "joined"),
            HostEvent::Done { caller: Some(caller), outcome } => self.caller_done(caller, &outcome),
            _ => {}
        }
    }

    fn take_call(&mut self, conv: ConversationId, id: OpId, host_call: HostCall) {
        let World { ledger, store, coverage, .. } = &mut *self.world;
        let state = &store.session()[conv];
        if let HostCall::PreActing { guards, .. } | HostCall::PostActing { guards, .. } = &host_call {
            assert_eq!(
                (guards[0], guards.len(), guards[state.depth]),
                (conv, state.depth + 1, ROOT),
                "a guard is left out"
            );
            (1..=state.depth).for_each(|depth| coverage.note("inherited guard", ["", "child", "grandchild"][depth]));
        }
        let key = match &host_call {
            HostCall::Chat { head, messages, .. } => {
                let mirror = self.mirrors.entry(conv).or_default();
                let messages = messages.iter().flat_map(|piece| match piece {
                    Piece::Range(from, to) => mirror[*from..*to].to_vec(),
                    Piece::Message(message) => vec![Some(message.clone())],
                });
                let request =
                    head.clone().with_messages(messages.map(|it| it.expect("the host lacks a message")).collect());
                return self.call_model(id, &request, true);
            }
            HostCall::Execute { call, idempotency_key, .. } => {
                let again = ledger.executed(call, idempotency_key, store.durable);
                again.into_iter().for_each(|why| coverage.note("entered again", why));
                call.id.clone()
            }
            HostCall::Reconcile { call, idempotency_key, .. } => {
                ledger.reconciling(call, idempotency_key);
                String::new()
            }
            HostCall::PreActing { call, .. } => format!("before {}", call.id),
            HostCall::PreReasoning { .. } => format!("turn {} of {}", state.iterations, state.run_id),
            HostCall::PostReasoning { .. } => {
                ledger.reply_arrived(conv);
                String::new()
            }
            // The run has heard that the tool has ended, whatever that was waiting for.
            HostCall::PostActing { call, .. } => {
                let stage = state.call(&call.id).map(|call| &call.stage);
                assert!(!matches!(stage, Some(Stage::Paused(_))), "a crash now would run a tool again that has ended");
                ledger.seen(&call.id, false);
                String::new()
            }
            _ => String::new(),
        };
        self.scripts.insert(id, Script::new(id, host_call, &key));
        self.schedule_soon(Job::Wake(id, Wake::Stage));
    }

    pub(super) fn call_model(&mut self, op: OpId, request: &ModelRequest, is_custom: bool) {
        self.world.ledger.requested(request);
        self.model_calls.insert(op);
        let result = self.world.reply_to(request);
        let ended = match is_custom {
            true => Input::Command(Command::Reply { id: op, reply: as_host_reply(result) }),
            false => Input::ModelEnded(op, result),
        };
        self.schedule(0, Job::Deliver(Input::Deltas(op, vec![Delta::Token { data: "It".into() }])));
        self.schedule_soon(Job::Deliver(ended));
    }

    pub(super) fn play(&mut self, op: OpId, turn: impl FnOnce(&mut Script, &mut World) -> Vec<Next>) {
        let Some(script) = self.scripts.get_mut(&op) else { return };
        let moves = turn(script, self.world);
        if let HostCall::Execute { call, .. } = &script.host_call {
            self.world.ledger.seen(&call.id, script.only_waits());
        }
        for next in moves {
            match next {
                Next::Send(command) => drop(self.send(command)),
                Next::Later(wake) => self.schedule_soon(Job::Wake(op, wake)),
                Next::Reply => self.finish(op),
            }
        }
    }

    /// Code that never ends is left to its timeout, if it is a tool, and else to whoever stops the run.
    fn finish(&mut self, op: OpId) {
        let host_call = &self.scripts[&op].host_call;
        if matches!(host_call, HostCall::Execute { .. } | HostCall::Reconcile { .. }) && self.world.mishap(4) {
            return;
        }
        if !self.is_cancelling && self.world.dice.chance(30) && self.world.mishap(1) {
            self.world.coverage.note("hook", "stuck");
            self.stuck_syncs.extend((*host_call == HostCall::Sync).then_some(op));
            return self.schedule(5000, Job::Stop);
        }
        let reply = self.world.reply_as_host(host_call);
        let lets_through = matches!(&reply, HostReply::Input(by) if by.reject.is_none());
        if let (HostCall::Input { messages, .. }, false) = (host_call, lets_through) {
            self.world.ledger.input_turned_away(messages);
        }
        self.reply(op, reply);
    }

    fn reply(&mut self, id: OpId, reply: HostReply) {
        self.scripts.remove(&id);
        self.send(Command::Reply { id, reply });
    }

    /// Code may heed its signal, finish all the same, or never be heard of again.
    fn abort(&mut self, id: OpId) {
        self.model_calls.remove(&id);
        let Some(script) = self.scripts.remove(&id) else { return };
        for request in script.running_checkpoints() {
            self.send(Command::FailCheckpoint { id, request });
        }
        if let (HostCall::Execute { call, .. }, false) = (&script.host_call, script.has_begun) {
            self.world.ledger.seen(&call.id, true);
        }
        let reply = match self.world.dice.roll(0..=2) {
            _ if !script.has_begun => HostReply::NotRun,
            0 => HostReply::Threw { message: "It was aborted.".into() },
            1 => self.world.reply_as_host(&script.host_call),
            _ => return,
        };
        self.schedule_soon(Job::Deliver(Input::Command(Command::Reply { id, reply })));
    }
}
