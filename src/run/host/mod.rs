//! The machine's line to the host, which is the JavaScript that runs the user's code. Effects queue up here, and each
//! host call is tracked here until it is replied to or dropped.

mod announce;

use super::{Effect, context::Context};
use crate::log::Mirror;
use crate::protocol::*;
use std::collections::BTreeMap;

/// The part of the machine that takes a host call's reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Observers,
    Input,
    Model,
    Tools,
}

#[derive(Debug)]
pub struct OpenCall {
    pub conv: ConversationId,
    /// This is set for code that a resume can enter again, with the tool call that the code was given.
    pub reentrant: Option<(UserCode, Option<ToolCall>)>,
    /// The signal of its code has fired.
    pub is_signalled: bool,
    part: Part,
    /// How many events observers had been sent before this call. Its reply shows that they have all settled.
    observed: u64,
}

/// What the host has been shown of one conversation.
#[derive(Debug, Default)]
struct Shown {
    mirror: Mirror,
    system: String,
    iteration: u64,
    /// The value of `Host::observed` after this conversation's latest observed event.
    observed: u64,
}

#[derive(Debug, Default)]
pub struct Host {
    effects: Vec<Effect>,
    calls: BTreeMap<OpId, OpenCall>,
    last_op: OpId,
    shown: BTreeMap<ConversationId, Shown>,
    /// The text of the root's current reply, as far as it was shown.
    partial_answer: String,
    /// How many events observers were sent, and how many of those are known to have settled.
    observed: u64,
    settled: u64,
}

/// The error for a reply other than the one that its call expects. No such reply may ever read as "go on".
pub fn reply_error(id: OpId, reply: HostReply) -> Error {
    match reply {
        HostReply::Threw { message } => Error { cause: Some(id), ..ErrorCode::HookFailed.error(message) },
        _ => ErrorCode::Internal.error("A call into JavaScript got a reply of the wrong kind. Please report this."),
    }
}

impl Host {
    pub fn perform(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn take_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.drain(..)
    }

    pub fn take_seal_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.extract_if(.., |effect| matches!(effect, Effect::Seal | Effect::Unseal))
    }

    pub fn is_at_rest(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Park { .. } | Effect::End(_)))
    }

    pub fn is_parking(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Park { .. }))
    }

    /// The event goes before `Effect::End`, since nothing is performed after that.
    pub fn announce_commit(&mut self, seq: u64) {
        let at = self.effects.iter().position(|it| matches!(it, Effect::End(_))).unwrap_or(self.effects.len());
        self.effects.insert(at, Effect::Emit(ROOT, HostEvent::Persisted { seq }));
    }

    pub fn new_op(&mut self) -> OpId {
        self.last_op += 1;
        self.last_op
    }

    pub fn last_op(&self) -> OpId {
        self.last_op
    }

    pub fn call(&self, id: OpId) -> Option<&OpenCall> {
        self.calls.get(&id)
    }

    pub fn open_calls(&self) -> Vec<OpId> {
        self.calls.keys().copied().collect()
    }

    /// Ends a call that was replied to, and says whose it was. Gives `None` if the run no longer waits for it.
    pub fn close_call(&mut self, id: OpId) -> Option<Part> {
        let call = self.calls.remove(&id)?;
        self.settled = self.settled.max(call.observed);
        self.calls.retain(|_, other| other.part != Part::Observers || other.observed > self.settled);
        Some(call.part)
    }

    /// Makes the conversation's next action wait until the host has dealt with all that it was sent so far.
    pub fn await_observers(&mut self, conv: ConversationId) {
        self.observed += 1;
        self.shown.entry(conv).or_default().observed = self.observed;
    }

    pub fn show(&mut self, conv: ConversationId, deltas: Vec<Delta>) {
        for delta in &deltas {
            if let (ROOT, Delta::Token { data }) = (conv, delta) {
                self.partial_answer.push_str(data);
            }
        }
        if !deltas.is_empty() {
            self.perform(Effect::Show(conv, deltas));
        }
    }

    /// Starts the text of the conversation's reply afresh.
    pub fn clear_text(&mut self, conv: ConversationId) {
        if conv == ROOT {
            self.partial_answer.clear();
        }
    }

    pub fn partial_answer(&self) -> &str {
        &self.partial_answer
    }
}

impl Context {
    pub fn emit(&mut self, conv: ConversationId, event: HostEvent) {
        self.host.perform(Effect::Emit(conv, event));
    }

    /// Has the host run user code. The reply comes back to `Machine::take_reply`, under the id that this gives.
    pub fn call_host(&mut self, conv: ConversationId, call: HostCall) -> OpId {
        use HostCall::*;
        let (part, reentrant) = match &call {
            Sync => (Part::Observers, None),
            Input { .. } => (if conv == ROOT { Part::Input } else { Part::Model }, None),
            PreReasoning { .. } => (Part::Model, Some((UserCode::PreReasoning, None))),
            Prompt { .. } | ApiKey { .. } | Chat { .. } | PostReasoning { .. } => (Part::Model, None),
            CheckOutput { .. } => (Part::Model, None),
            PreActing { call, .. } => (Part::Tools, Some((UserCode::PreActing, Some(call.clone())))),
            Execute { call, .. } => (Part::Tools, Some((UserCode::Tool, Some(call.clone())))),
            Reconcile { call, .. } => (Part::Tools, Some((UserCode::Reconcile, Some(call.clone())))),
            CheckArgs { .. } | NeedsApproval { .. } | Approve { .. } | PostActing { .. } => (Part::Tools, None),
        };
        if matches!(part, Part::Model | Part::Tools) {
            self.resume_log();
        }
        self.prepare_call(conv, &call);
        let (id, observed) = (self.host.new_op(), self.host.observed);
        self.host.calls.insert(id, OpenCall { conv, reentrant, is_signalled: false, part, observed });
        self.emit(conv, HostEvent::Call { id, call });
        id
    }

    /// Fires the signal of a call's code, and goes on waiting for its reply.
    pub fn signal_call(&mut self, id: OpId, error: Error) {
        if let Some(call) = self.host.calls.get_mut(&id).filter(|call| !call.is_signalled) {
            call.is_signalled = true;
            let conv = call.conv;
            self.emit(conv, HostEvent::Abort { id, error });
        }
    }

    /// Fires the signal of a call's code, and stops waiting for its reply. The waits that it opened stay open.
    pub fn drop_call(&mut self, id: OpId, error: Error) {
        self.signal_call(id, error);
        self.host.calls.remove(&id);
    }

    /// Whether the observers have dealt with the conversation's events. If not, the host is asked to say when.
    pub fn observers_settled(&mut self, conv: ConversationId) -> bool {
        self.settled_up_to(self.host.shown.get(&conv).map_or(0, |shown| shown.observed))
    }

    pub fn all_observers_settled(&mut self) -> bool {
        self.settled_up_to(self.host.observed)
    }

    fn settled_up_to(&mut self, needed: u64) -> bool {
        let is_asked = self.host.calls.values().any(|call| call.part == Part::Observers && call.observed >= needed);
        if self.host.settled < needed && !is_asked {
            self.call_host(ROOT, HostCall::Sync);
        }
        self.host.settled >= needed
    }
}
