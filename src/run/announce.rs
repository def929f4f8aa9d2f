//! What JavaScript is told, and how a run waits for its observers.

use super::Machine;
use super::op::Task;
use crate::log::event_of;
use crate::protocol::*;

impl Machine {
    /// Announces a record that was just applied.
    pub(super) fn announce(&mut self, record: &Record) {
        let thread = record.thread;
        match &record.entry {
            Entry::ChildStarted { .. } => self.introduce(thread),
            Entry::ReasoningStarted { .. } if self.wants_events(thread) => self.show_history(thread),
            _ => {}
        }
        if let Some(event) = self.wants_events(thread).then(|| event_of(&self.session, record)).flatten() {
            self.notify(thread, Notice::Event(event));
            self.note_observed(thread);
        }
        if let Some((notice, observers)) = self.notice_of(thread, &record.entry) {
            self.notify_observers(thread, notice, observers);
        }
        if let Some(conclusion) = (thread != ROOT).then(|| self.conclusion_of(thread, &record.entry)).flatten() {
            self.notify(thread, Notice::ChildEnded { conclusion, usage: self.session.stats_of(thread).usage });
        }
    }

    fn conclusion_of(&self, thread: ThreadId, entry: &Entry) -> Option<Conclusion> {
        Some(match entry {
            Entry::Succeeded { answer } => {
                Conclusion::Succeeded { answer: answer.clone(), structured: self.output_schema(thread).is_some() }
            }
            Entry::Failed { code, message, will_retry: false } => Conclusion::Failed { error: code.error(message) },
            Entry::Interrupted => Conclusion::Interrupted,
            _ => return None,
        })
    }

    fn wants_events(&self, thread: ThreadId) -> bool {
        self.has_hook(ROOT, Hook::OnEvent) || self.has_hook(thread, Hook::OnEvent)
    }

    fn notice_of(&mut self, thread: ThreadId, entry: &Entry) -> Option<(Notice, &'static [Hook])> {
        let state = &self.session[thread];
        Some(match entry {
            Entry::ReasoningStarted { messages, .. } => {
                let pieces = messages.clone().unwrap_or_else(|| state.context());
                self.show_iteration(thread, true);
                self.has_hook(thread, Hook::OnLlmStart).then(|| self.show_history(thread))?;
                (Notice::Reasoning { messages: pieces }, &[Hook::OnLlmStart])
            }
            Entry::Replied(Replied { message, call, .. }) => {
                (Notice::Replied { message: message.clone(), call: call.clone() }, &[Hook::OnLlmEnd, Hook::OnThought])
            }
            Entry::ToolCompleted(Completion { call_id, content, error, duration_ms, .. }) => {
                let (tool_call_id, name) = (call_id.clone(), state.call(call_id)?.name().into());
                let (result, error, duration_ms) = (text_of(content), *error, *duration_ms);
                let observer: &[Hook] = if error.is_some() { &[Hook::OnToolError] } else { &[Hook::OnToolEnd] };
                (Notice::ToolEnded { tool_call_id, name, result, error, duration_ms }, observer)
            }
            Entry::PlanSet { .. } => {
                let notice = Notice::Plan { plan: state.plan.view(), change: state.plan.latest_set() };
                (notice, &[Hook::OnPlanCreated, Hook::OnPlanRevised])
            }
            Entry::StepChanged { .. } => (Notice::Plan { plan: state.plan.view(), change: PlanChange::Progress }, &[]),
            Entry::WaitOpened(WaitOpening { id, .. }) => {
                let held = self.ops.iter().flat_map(|op| &op.held).find(|held| held.wait_id == *id);
                let wait = self.session.show(self.session.waits.get(id)?);
                (Notice::Waiting { wait, request: held.map(|held| held.request) }, &[])
            }
            Entry::WaitClosed { id, closing: Closing::Decided { decision } } => {
                (Notice::Decided { id: id.clone(), decision: decision.clone() }, &[])
            }
            Entry::Succeeded { answer } if self.has_hook(thread, Hook::OnFinish) => {
                (Notice::Finished { answer: answer.clone(), stats: self.session.stats_of(thread) }, &[Hook::OnFinish])
            }
            _ => return None,
        })
    }

    pub(super) fn notify_observers(&mut self, thread: ThreadId, notice: Notice, observers: &[Hook]) {
        self.notify(thread, notice);
        if observers.iter().any(|hook| self.has_hook(thread, *hook)) {
            self.note_observed(thread);
        }
    }

    /// Makes the thread's next step wait until JavaScript has dealt with all that it was sent so far.
    pub(super) fn note_observed(&mut self, thread: ThreadId) {
        self.observed += 1;
        self.view(thread).observed = self.observed;
    }

    pub(super) fn observers_settled(&mut self, thread: ThreadId) -> bool {
        let needed = self.view(thread).observed;
        self.settled_up_to(needed)
    }

    pub(super) fn all_observers_settled(&mut self) -> bool {
        self.settled_up_to(self.observed)
    }

    /// If they have not, asks JavaScript to say when they have.
    fn settled_up_to(&mut self, needed: u64) -> bool {
        let is_asked = self.ops.iter().any(|op| matches!(op.task, Task::Sync) && op.observed >= needed);
        if self.settled < needed && !is_asked {
            self.ask(ROOT, Task::Sync, Ask::Sync);
        }
        self.settled >= needed
    }

    /// Tells JavaScript of the run, and of the sub-agents that an earlier spell left at work.
    pub(super) fn announce_start(&mut self, run_id: String, context: RunContext) {
        self.notify(ROOT, Notice::Started { run_id, context });
        for thread in self.session.live.clone() {
            self.introduce(thread);
        }
    }

    fn introduce(&mut self, thread: ThreadId) {
        let child = &self.session[thread];
        if let Some(Origin { parent, call_id, .. }) = child.origin.clone() {
            let (run_id, agent_name) = (child.run_id.clone(), child.agent.clone());
            self.notify(thread, Notice::Child { run_id, agent_name, parent, tool_call_id: call_id });
        }
    }

    /// Sends ahead of an ask whatever its code may look at.
    pub(super) fn brief(&mut self, thread: ThreadId, ask: &Ask) {
        match ask {
            Ask::Sync | Ask::Input { .. } | Ask::Prompt { .. } => {}
            Ask::PreReasoning { .. } => self.show_iteration(thread, true),
            _ => self.show_iteration(thread, self.session[thread].reasoning),
        }
        match ask {
            Ask::Chat { .. } => self.show_history(thread),
            Ask::Input { .. }
            | Ask::PreReasoning { .. }
            | Ask::PostReasoning { .. }
            | Ask::PreActing { .. }
            | Ask::PostActing { .. } => {
                self.show_history(thread);
                self.show_system(thread, matches!(ask, Ask::PostReasoning { .. }));
            }
            _ => {}
        }
    }

    fn show_history(&mut self, thread: ThreadId) {
        if let Some(update) = self.views.entry(thread).or_default().mirror.update(&self.session[thread]) {
            self.notify(thread, Notice::Mirror(update));
        }
    }

    /// `spent`: the edits so far were for the model call that has just ended.
    fn show_system(&mut self, thread: ThreadId, spent: bool) {
        let base = self.base_system(thread);
        let text = if spent { base } else { self.session[thread].system_with_edits(base) }.unwrap_or_default();
        if self.view(thread).system_shown != text {
            self.view(thread).system_shown.clone_from(&text);
            self.notify(thread, Notice::System { text });
        }
    }

    fn show_iteration(&mut self, thread: ThreadId, in_model_call: bool) {
        let count = self.session[thread].iterations + u64::from(in_model_call);
        if std::mem::replace(&mut self.view(thread).iteration_shown, count) != count {
            self.notify(thread, Notice::Iteration { count });
        }
    }
}
