//! What the host is told of each record, and what it is shown before each host call.

use super::Shown;
use crate::log::{Phase, event_of};
use crate::protocol::*;
use crate::run::{Effect, Shortfall, context::Context};

impl Context {
    /// Announces a record that was just applied.
    pub fn announce(&mut self, record: &Record) {
        let conv = record.conv;
        let wants_events = !self.is_aside && (self.has_hook(ROOT, Hook::OnEvent) || self.has_hook(conv, Hook::OnEvent));
        match &record.entry {
            Entry::RunResumed { .. } => self.report_shortfalls(),
            Entry::ChildStarted { .. } => self.announce_child(conv),
            Entry::Handoff { from, to, is_back } => {
                self.emit(conv, HostEvent::Handoff { from: from.clone(), to: to.clone(), is_back: *is_back });
            }
            Entry::ReasoningStarted { .. } if wants_events => self.show_history(conv),
            _ => {}
        }
        if matches!(record.entry, Entry::ReasoningStarted { .. }) && self[conv].head.output.is_some() {
            self.emit(conv, HostEvent::ExpectsOutput);
        }
        if let Some(event) = wants_events.then(|| event_of(self.session(), record)).flatten() {
            self.emit(conv, HostEvent::Event(event.into()));
            self.host.await_observers(conv);
        }
        if let Some((event, observers)) = self.host_event_of(conv, &record.entry) {
            self.emit_observed(conv, event, observers);
        }
        if let Some(conclusion) = (conv != ROOT).then(|| self.conclusion_of(conv, &record.entry)).flatten() {
            self.emit(conv, HostEvent::ChildEnded { conclusion, usage: self.session().stats_of(conv).usage });
        }
    }

    fn conclusion_of(&self, conv: ConversationId, entry: &Entry) -> Option<Conclusion> {
        Some(match entry {
            Entry::Succeeded { answer } => self.success(conv, answer.clone()),
            Entry::Interrupted => Conclusion::Interrupted,
            _ => Conclusion::Failed { error: entry.final_error()? },
        })
    }

    pub fn success(&self, conv: ConversationId, answer: String) -> Conclusion {
        Conclusion::Succeeded { answer, structured: self.output_schema(conv).is_some() }
    }

    /// The event for an entry, with the observers that the host calls for it.
    fn host_event_of(&mut self, conv: ConversationId, entry: &Entry) -> Option<(HostEvent, &'static [Hook])> {
        let state = &self[conv];
        Some(match entry {
            Entry::ReasoningStarted { messages, .. } => {
                let messages = state.sent(messages.as_deref());
                self.show_iteration(conv, true);
                self.has_hook(conv, Hook::OnLlmStart).then(|| self.show_history(conv))?;
                (HostEvent::Reasoning { messages }, &[Hook::OnLlmStart])
            }
            Entry::Replied(Replied { message, call, .. }) => {
                let event = HostEvent::Replied { message: message.clone(), call: call.clone() };
                (event, &[Hook::OnLlmEnd, Hook::OnThought])
            }
            Entry::ToolStarted { call_id, recovery: Recovery::Continue | Recovery::Await, .. } => {
                (HostEvent::Delegated { call: state.call(call_id)?.current() }, &[Hook::OnToolStart])
            }
            Entry::ToolCompleted(Completion { call_id, content, error, duration_ms, .. }) => {
                let (tool_call_id, name) = (call_id.clone(), state.call(call_id)?.name().into());
                let (result, error, duration_ms) = (text_of(content), *error, *duration_ms);
                let observer: &[Hook] = if error.is_some() { &[Hook::OnToolError] } else { &[Hook::OnToolEnd] };
                (HostEvent::ToolEnded { tool_call_id, name, result, error, duration_ms }, observer)
            }
            Entry::PlanSet { .. } => {
                let event = HostEvent::Plan { plan: state.plan.view(), change: state.plan.latest_set() };
                (event, &[Hook::OnPlanCreated, Hook::OnPlanRevised])
            }
            Entry::StepChanged { .. } => {
                (HostEvent::Plan { plan: state.plan.view(), change: PlanChange::Progress }, &[])
            }
            Entry::WaitClosed { id, closing: Closing::Decided { decision }, .. } => {
                (HostEvent::Decided { id: id.clone(), decision: decision.clone() }, &[])
            }
            Entry::Succeeded { answer } if self.has_hook(conv, Hook::OnFinish) => {
                let stats = self.session().stats_of(conv);
                (HostEvent::Finished { answer: answer.clone(), stats }, &[Hook::OnFinish])
            }
            _ => return None,
        })
    }

    /// Emits an event. If the conversation has one of these `observers`, its next action waits for them.
    pub fn emit_observed(&mut self, conv: ConversationId, event: HostEvent, observers: &[Hook]) {
        self.emit(conv, event);
        if observers.iter().any(|hook| self.has_hook(conv, *hook)) {
            self.host.await_observers(conv);
        }
    }

    /// Tells the host of the run, and of the sub-agents that an earlier activation left at work.
    /// A run `goes_on` from the one in the log if it is resumed, or responds to that one's questions.
    pub fn announce_start(&mut self, run_id: String, context: RunContext, goes_on: bool) {
        let buffers = if goes_on { self.session().buffers.clone() } else { StoredBuffers::default() };
        let is_over = goes_on && matches!(self.session().phase, Phase::Succeeded(_));
        let speaker = self[ROOT].handed_to.clone();
        self.emit(ROOT, HostEvent::Started { run_id, context, buffers, is_over, speaker });
        self.session().live.clone().into_iter().for_each(|conv| self.announce_child(conv));
    }

    pub fn report_shortfalls(&mut self) {
        for shortfall in std::mem::take(&mut self.unreported) {
            let message = format!("Session {:?}: {shortfall}", self.session().id);
            self.emit(ROOT, HostEvent::Shortfall { message, lacks_deps: shortfall == Shortfall::Deps });
        }
    }

    fn announce_child(&mut self, conv: ConversationId) {
        let child = &self[conv];
        if let Some(Origin { parent, call_id, .. }) = child.origin.clone() {
            let (run_id, agent_name) = (child.run_id.clone(), child.agent.clone());
            let (tool, speaker) = (self.agent_tool(conv).map(|(handle, _)| handle), child.handed_to.clone());
            self.emit(conv, HostEvent::Child { run_id, agent_name, parent, tool_call_id: call_id, tool, speaker });
        }
    }

    /// Sends ahead of a host call whatever its code may look at.
    pub(super) fn prepare_call(&mut self, conv: ConversationId, call: &HostCall) {
        use HostCall::*;
        if !matches!(call, Sync | Input { .. } | Prompt { .. }) {
            self.show_iteration(conv, self[conv].reasoning || matches!(call, PreReasoning { .. }));
        }
        match call {
            Chat { .. } => self.show_history(conv),
            Input { .. } | PreReasoning { .. } | PostReasoning { .. } | PreActing { .. } | PostActing { .. } => {
                self.show_history(conv);
                self.show_system(conv, matches!(call, PostReasoning { .. }));
            }
            _ => {}
        }
    }

    fn shown(&mut self, conv: ConversationId) -> &mut Shown {
        self.host.shown.entry(conv).or_default()
    }

    fn show_history(&mut self, conv: ConversationId) {
        let mut mirror = std::mem::take(&mut self.shown(conv).mirror);
        if let Some(update) = mirror.update_recent(&self[conv]) {
            if let Some(older) = update.skipped.as_ref().and_then(|_| self[ROOT].messages.older()) {
                self.host.perform(Effect::KeepOlder(older));
            }
            self.emit(conv, HostEvent::Mirror(update.into()));
        }
        self.shown(conv).mirror = mirror;
    }

    /// Shows the system prompt of the next model call. Once a reply has come, the edits so far no longer apply.
    fn show_system(&mut self, conv: ConversationId, has_reply: bool) {
        let base = self.base_system(conv);
        let text = if has_reply { base } else { self[conv].system_with_edits(base) }.unwrap_or_default();
        if self.shown(conv).system != text {
            self.shown(conv).system.clone_from(&text);
            self.emit(conv, HostEvent::System { text });
        }
    }

    fn show_iteration(&mut self, conv: ConversationId, in_model_call: bool) {
        let count = self[conv].iterations + u64::from(in_model_call);
        if std::mem::replace(&mut self.shown(conv).iteration, count) != count {
            self.emit(conv, HostEvent::Iteration { count });
        }
    }
}
