use super::{Call, History, Loads, Plan, Stage, Trims, placed};
use crate::protocol::*;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::{cell::LazyCell, sync::Arc};

const SUMMARY_HEADING: &str = "A summary of the conversation so far:";

/// One conversation of a session: the agent's own, or a sub-agent's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub agent: String,
    /// This agent speaks in place of the one that began the conversation, also in later runs.
    pub handed_to: Option<String>,
    /// Each change of `handed_to` comes with the length of the history up to its transfer, for a rewind.
    handoffs: Vec<(usize, Option<String>)>,
    /// The latest reply's transfer has had its effect.
    pub has_handed_off: bool,
    pub run_id: String,
    pub origin: Option<Origin>,
    pub depth: usize,
    pub children: Vec<ConversationId>,
    /// The history only grows, but for a rewind between two runs.
    pub messages: History,
    /// Messages that arrived while a model call or a tool call was open.
    queued: Vec<Arc<Message>>,
    /// The index of the current run's first message.
    pub run_start: usize,
    /// A model call has started and not ended.
    pub reasoning: bool,
    /// The head of the latest request.
    pub head: Arc<RequestHead>,
    pub prompt: Option<String>,
    pub system_edits: Vec<SystemEdit>,
    /// The tool calls of the latest reply.
    pub calls: Vec<Call>,
    /// The results of `calls` are not in `messages` yet.
    pub acting: bool,
    finish: Option<String>,
    /// What the run would answer if nothing else came.
    pub candidate: Option<Candidate>,
    pub review: Option<Review>,
    /// The interrupts, timers and waits for signals that code has opened since the latest reply.
    pub interrupts: Vec<WaitOpening>,
    pub iterations: u64,
    /// What a sub-agent has used, together with its own sub-agents.
    pub(super) stats: RunStats,
    pub(super) started_at: Millis,
    pub failures_in_a_row: u32,
    /// The tools that the model has called in this run, with arguments that could be used.
    pub called_tools: BTreeSet<String>,
    /// Why plans, and is_response, were sent back.
    plan_misses: Vec<String>,
    output_misses: Vec<String>,
    pub plan: Plan,
    pub loads: Loads,
    /// The summary stands for the messages before its index. Any block after its first has what they loaded.
    pub summary: Option<(usize, Arc<Message>)>,
    /// A rewind may bring one of these back.
    earlier_summaries: Vec<(usize, Arc<Message>)>,
    /// The tokens that the server counted for the first so many messages.
    pub counted: Option<(usize, u64)>,
    pub trims: Trims,
    /// A hook changed the messages of the latest request.
    is_edited: bool,
    /// The latest request was the history as it stands, and the server has it in its prompt cache.
    pub is_cached: bool,
    /// A sub-agent's answer, or why it has none.
    pub end: Option<Result<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub text: String,
    /// A hook gave it, so the model is not to be called again.
    pub is_final: bool,
}

/// A person must agree before the conversation goes on. It outlives a withdrawn wait, which is then opened anew.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub reason: String,
    pub of_plan: bool,
}

impl Conversation {
    pub fn parent(&self) -> Option<ConversationId> {
        self.origin.as_ref().map(|origin| origin.parent)
    }

    pub fn speaker(&self) -> &str {
        self.handed_to.as_ref().unwrap_or(&self.agent)
    }

    pub fn call(&self, id: &str) -> Option<&Call> {
        self.calls.iter().find(|call| call.id() == id)
    }

    pub(super) fn call_mut(&mut self, id: &str) -> Option<&mut Call> {
        self.calls.iter_mut().find(|call| call.id() == id)
    }

    pub fn misses(&self, what: Miss) -> &[String] {
        match what {
            Miss::Plan => &self.plan_misses,
            Miss::Output => &self.output_misses,
        }
    }

    /// How many messages the summary stands for.
    pub fn summarised(&self) -> usize {
        self.summary.as_ref().map_or(0, |(upto, _)| *upto)
    }

    /// The history, with its summary in place of the oldest messages.
    pub fn context(&self) -> Vec<Piece> {
        self.context_before(self.messages.len())
    }

    pub fn context_before(&self, end: usize) -> Vec<Piece> {
        let Some((upto, summary)) = &self.summary else { return vec![Piece::Range(0, end)] };
        let kept = self.messages.instructions_before(*upto).map(|(at, _)| Piece::Range(at, at + 1));
        kept.chain([Piece::Message(summary.clone()), Piece::Range(*upto, end)]).collect()
    }

    /// Gives `pieces` without what the server of `model` has refused.
    pub fn trimmed(&self, model: &str, pieces: Vec<Piece>) -> Vec<Piece> {
        self.trims.apply(model, &self.messages, pieces)
    }

    /// Gives the messages of the request that was just recorded. `edited` are those in its record.
    pub fn sent(&self, edited: Option<&[Piece]>) -> Vec<Piece> {
        self.trimmed(&self.head.model, edited.map_or_else(|| self.context(), <[_]>::to_vec))
    }

    pub fn assemble(&self, pieces: &[Piece]) -> Vec<Arc<Message>> {
        // `collect` would step through the nested iterators a message at a time, where `for_each` runs them as loops.
        let mut messages = Vec::new();
        placed(&self.messages, pieces).for_each(|(_, message)| messages.push(message.clone()));
        messages
    }

    /// Turns the messages among `pieces` that are copies of the history into ranges, so that no record repeats them.
    pub fn pack(&self, pieces: Vec<Piece>) -> Vec<Piece> {
        // The size tells most messages apart, and takes no look at the bytes of a photo.
        let by_size = LazyCell::new(|| {
            let mut by_size = HashMap::<_, Vec<_>>::new();
            for (at, own) in self.messages.range(self.summarised(), usize::MAX) {
                by_size.entry(content_size(&own.content)).or_default().push(at);
            }
            by_size
        });
        let (mut packed, mut next) = (Vec::new(), 0);
        for piece in pieces {
            let (from, to) = match piece {
                Piece::Range(from, to) => (from, to),
                Piece::Message(message) => {
                    let is_at = |at: &usize| self.messages.get(*at).is_some_and(|own| *own == message);
                    let elsewhere = || by_size.get(&content_size(&message.content))?.iter().copied().find(is_at);
                    let Some(at) = Some(next).filter(is_at).or_else(elsewhere) else {
                        packed.push(Piece::Message(message));
                        continue;
                    };
                    (at, at + 1)
                }
            };
            match packed.last_mut() {
                Some(Piece::Range(_, end)) if *end == from => *end = to,
                _ => packed.push(Piece::Range(from, to)),
            }
            next = to;
        }
        packed
    }

    /// The history from `from`, with the results and messages that are yet to join it.
    pub fn transcript(&self, from: usize) -> Vec<Arc<Message>> {
        let results = self.calls.iter().filter(|_| self.acting).filter_map(Call::result_message).map(Arc::new);
        let history = self.messages.range(from, usize::MAX).map(|(_, message)| message.clone());
        history.chain(results).chain(self.queued.iter().cloned()).collect()
    }

    pub fn system_with_edits(&self, base: Option<String>) -> Option<String> {
        let edited = self.system_edits.iter().fold(base, edit_system);
        edited.filter(|system| !system.is_empty())
    }

    pub(super) fn begin_run(&mut self, agent: &str, run_id: &str, is_response: bool) {
        (self.agent, self.run_id) = (agent.into(), run_id.into());
        self.stop_reasoning();
        self.run_start = self.messages.len();
        self.iterations = 0;
        self.called_tools.clear();
        self.prompt = None;
        self.forget_misses();
        if !is_response {
            self.calls.clear();
            self.interrupts.clear();
            self.system_edits.clear();
            (self.candidate, self.review, self.plan) = (None, None, Plan::default());
        }
    }

    pub(super) fn stop_reasoning(&mut self) {
        self.end_model_call();
        self.settle();
    }

    fn end_model_call(&mut self) {
        self.reasoning = false;
        self.trims.drop_trial();
    }

    /// A run that failed for its misses gets its tries again when it is resumed.
    pub(super) fn forget_misses(&mut self) {
        self.plan_misses.clear();
        self.output_misses.clear();
    }

    /// Applies the entries that concern no other conversation.
    pub(super) fn apply(&mut self, entry: &Entry, at: Millis) {
        match entry {
            Entry::Prompted { system } => self.prompt = Some(system.clone()),
            Entry::SystemEdited(edit) => self.system_edits.push(edit.clone()),
            Entry::MessageAdded { message, source } => {
                self.queued.push(message.clone());
                self.plan.is_announced |= *source == Source::Runtime;
            }
            Entry::ReasoningStarted { head, messages } => {
                (self.reasoning, self.is_edited) = (true, messages.is_some());
                if *head != HeadChanges::default() {
                    self.head = Arc::new(self.head.changed(head.clone()));
                }
            }
            Entry::Replied(replied) => self.take_reply(replied),
            Entry::Compacted { upto, summary } => {
                let mut message = Message::user(format!("{SUMMARY_HEADING}\n\n{summary}"));
                message.content.extend(self.loads.skills_before(*upto));
                message
                    .content
                    .extend(self.loads.list_results(*upto).map(|it| ContentBlock::text(format!("\n\n{it}"))));
                self.earlier_summaries.extend(self.summary.replace((*upto, Arc::new(message))));
                (self.counted, self.is_cached) = (None, false);
                self.end_model_call();
            }
            Entry::Trimmed { model, cuts } => self.trims.begin_trial(model, cuts),
            Entry::ToolStarted { call_id, args, key, recovery } => {
                // What `reconcile` learnt of an earlier try says nothing of this one.
                self.interrupts.retain(|wait| !wait.is_of(UserCode::Reconcile, call_id));
                self.change_call(call_id, |call| {
                    call.args.clone_from(args);
                    call.stage = Stage::Working(*recovery);
                    call.started.get_or_insert_with(|| (key.clone(), at));
                });
            }
            Entry::ToolPaused { call_id } | Entry::ToolResumed { call_id } => self.change_call(call_id, |call| {
                if let Stage::Working(recovery) | Stage::Paused(recovery) = call.stage {
                    let paused = matches!(entry, Entry::ToolPaused { .. });
                    call.stage = if paused { Stage::Paused(recovery) } else { Stage::Working(recovery) };
                }
            }),
            Entry::StepRecorded { call_id, path, json } => self.change_call(call_id, |call| {
                call.checkpoints.insert(path.clone(), json.clone());
            }),
            Entry::ToolCompleted(completion) => self.take_completion(completion),
            Entry::WaitOpened(wait) => self.take_wait(wait),
            Entry::Handoff { to, is_back, .. } => self.hand_off((!is_back).then(|| to.clone())),
            Entry::Rewound { upto, .. } => self.rewind(*upto),
            Entry::PlanSet { steps, review } => {
                self.plan.set(steps.clone());
                self.plan_misses.clear();
                if *review {
                    self.review = Some(Review { reason: "Confirm the plan".into(), of_plan: true });
                }
            }
            Entry::StepChanged { id, status } => {
                self.plan.change(id, *status);
                self.failures_in_a_row = 0;
            }
            Entry::Missed { what: Miss::Plan, reason } => self.plan_misses.push(reason.clone()),
            Entry::Missed { what: Miss::Output, reason } => self.output_misses.push(reason.clone()),
            Entry::Failed { will_retry: false, .. } | Entry::Interrupted | Entry::SetDown => self.end_model_call(),
            _ => {}
        }
        self.settle();
        self.messages.begin_recent_at(self.summarised().min(self.run_start));
    }

    /// Lets go of the summarised messages, and of what only a rewind to one of them would need.
    pub(super) fn abridge(&mut self) {
        let upto = self.summarised();
        self.messages.drop_older();
        self.earlier_summaries.clear();
        self.handoffs.drain(..self.handoffs.iter().rposition(|(end, _)| *end <= upto).unwrap_or(0));
        self.loads.abridge(upto);
    }

    /// The next agent has the history and the count of model calls, and begins all else afresh.
    fn hand_off(&mut self, to: Option<String>) {
        // A steer may have joined the history between the transfer's result and this record.
        let first = self.messages.first_recent();
        let mut recent = self.messages.range(first, usize::MAX);
        let transfer_end = recent.rfind(|(_, it)| it.role == Role::Tool).map_or(first, |(at, _)| at + 1);
        drop(recent);
        self.handoffs.push((transfer_end, to.clone()));
        (self.handed_to, self.has_handed_off) = (to, true);
        (self.prompt, self.plan, self.failures_in_a_row, self.is_cached) = (None, Plan::default(), 0, false);
        self.called_tools.clear();
        self.forget_misses();
    }

    /// Keeps the first `upto` messages, and of all else only what stems from them.
    fn rewind(&mut self, upto: usize) {
        self.messages.truncate(upto);
        self.earlier_summaries.extend(self.summary.take());
        self.earlier_summaries.retain(|(end, _)| *end <= upto);
        self.summary = self.earlier_summaries.pop();
        self.handoffs.retain(|(end, _)| *end <= upto);
        self.handed_to = self.handoffs.last().and_then(|(_, to)| to.clone());
        self.loads.rewind(upto);
        self.trims.rewind(upto);
        (self.counted, self.is_cached, self.failures_in_a_row) = (None, false, 0);
        self.begin_run(&self.agent.clone(), &self.run_id.clone(), false);
    }

    fn change_call(&mut self, id: &str, change: impl FnOnce(&mut Call)) {
        if let Some(call) = self.call_mut(id) {
            change(call);
        }
    }

    fn take_reply(&mut self, replied: &Replied) {
        self.trims.pass_trial();
        self.end_model_call();
        let cached = replied.call.usage.and_then(|usage| usage.cached_tokens.max(usage.cache_write_tokens));
        self.is_cached = cached > Some(0) && !self.is_edited;
        self.iterations += 1;
        self.has_handed_off = false;
        self.system_edits.clear();
        self.interrupts.clear();
        self.calls.clear();
        self.request_review(replied.review.as_ref());
        let Some(message) = &replied.message else { return };
        let new_call = |call: ToolCall| {
            let error = replied.call_errors.get(&call.id).cloned();
            Call::new(call, error)
        };
        self.calls.extend(message.tool_calls().map(new_call));
        self.acting = !self.calls.is_empty();
        self.candidate =
            (!self.acting && !replied.again).then(|| Candidate { text: message.answer(), is_final: false });
        self.messages.extend([message.clone()]);
        let tokens = replied.call.usage.map(|usage| usage.prompt_tokens.saturating_add(usage.completion_tokens));
        self.counted =
            replied.context_tokens.or(tokens).filter(|tokens| *tokens > 0).map(|tokens| (self.messages.len(), tokens));
    }

    fn take_completion(&mut self, completion: &Completion) {
        let is_error = completion.error.is_some();
        self.change_call(&completion.call_id, |call| {
            let note = completion.note.iter().map(ContentBlock::text);
            call.stage = Stage::Done { content: completion.content.iter().cloned().chain(note).collect(), is_error };
            call.question.clone_from(&completion.ask);
            call.checkpoints.clear();
        });
        if !matches!(completion.error, Some(ToolErrorCode::UnknownTool | ToolErrorCode::InvalidArguments)) {
            self.called_tools.extend(self.call(&completion.call_id).map(|call| call.name().to_owned()));
        }
        self.loads.take(completion, self.messages.len());
        self.failures_in_a_row = if is_error { self.failures_in_a_row + 1 } else { 0 };
        self.finish = self.finish.take().or_else(|| completion.finish.clone());
        self.request_review(completion.review.as_ref());
    }

    /// Notes that the record `seq` has the whole of a call's result.
    pub(super) fn note_stored(&mut self, call_id: &str, bytes: usize, seq: u64) {
        if let Some(call) = self.calls.iter().find(|call| call.id() == call_id) {
            self.loads.take_stored(&call.proposed, bytes, seq, self.messages.len());
        }
    }

    fn request_review(&mut self, reason: Option<&String>) {
        self.review = self.review.take().or_else(|| Some(Review { reason: reason?.clone(), of_plan: false }));
    }

    fn take_wait(&mut self, wait: &WaitOpening) {
        match (wait.kind, &wait.call) {
            (kind, _) if kind.is_awaited() => self.interrupts.push(wait.clone()),
            (WaitKind::Approval, Some(shown)) => {
                self.change_call(&shown.id, |call| call.args = Some(shown.args.clone()))
            }
            _ => {}
        }
    }

    pub(super) fn close_wait(&mut self, wait: &WaitOpening, closing: &Closing) {
        let decision = match closing {
            Closing::Decided { decision } => Decision::read(wait.kind, decision),
            Closing::TimedOut | Closing::Withdrawn => None,
        };
        match (wait.kind, &wait.call) {
            (WaitKind::Interrupt | WaitKind::Elicitation, _) if *closing == Closing::Withdrawn => {
                self.interrupts.retain(|it| it.id != wait.id)
            }
            (kind, _) if kind.is_awaited() => {}
            (WaitKind::Review, _) => self.close_review(decision),
            (kind, Some(shown)) => self.change_call(&shown.id, |call| call.decide(kind, decision)),
            (_, None) => {}
        }
    }

    fn close_review(&mut self, decision: Option<Decision>) {
        let Some(decision) = decision else { return };
        let review = self.review.take();
        let Decision::Refused { reason } = decision else { return };
        (self.candidate, self.finish) = (None, None);
        let unstarted = self.calls.iter_mut().filter(|call| call.is_open() && call.started.is_none());
        unstarted.for_each(|call| call.deny(reason));
        if review.is_some_and(|review| review.of_plan) {
            self.plan.reject();
        }
    }

    /// Moves into the history whatever can now join it and leave it valid.
    fn settle(&mut self) {
        if self.acting && !self.calls.iter().any(Call::is_open) {
            self.acting = false;
            self.messages.extend(self.calls.iter().filter_map(Call::result_message).map(Arc::new));
            self.candidate = self.finish.take().map(|text| Candidate { text, is_final: true });
        }
        if !self.acting && !self.reasoning && !self.queued.is_empty() {
            self.messages.extend(self.queued.drain(..));
            self.candidate = None;
            self.plan.has_feedback = true;
        }
    }
}

pub fn edit_system(system: Option<String>, edit: &SystemEdit) -> Option<String> {
    match (edit, system.filter(|system| !system.is_empty())) {
        (SystemEdit::Set(new), _) => new.clone(),
        (SystemEdit::Append(more), Some(system)) => Some(format!("{system}\n\n{more}")),
        (SystemEdit::Append(more), None) => Some(more.clone()),
    }
}
