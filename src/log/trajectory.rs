use super::{Conversation, Phase, Session};
use crate::protocol::*;
use std::{collections::HashMap, sync::Arc};

type Kind = TrajectoryEventKind<Vec<Piece>>;

/// The event that `record`, just applied to `session`, shows as.
pub fn event_of(session: &Session, record: &Record) -> Option<PackedEvent> {
    let conv = &session[record.conv];
    let mut kind = kind_of(session, conv, &record.entry)?;
    if let Some(Origin { parent, call_id, job, .. }) = conv.origin.clone() {
        let (agent, parent_run_id) = (conv.agent.clone(), session[parent].run_id.clone());
        kind = Kind::Subagent { agent, parent_run_id, call_id, job, event: Box::new(kind) };
    }
    let stamp = EventStamp {
        session_id: session.id.clone(),
        run_id: conv.run_id.clone(),
        seq: session.seq,
        at: record.at,
        changed_by: Some(record.changed_by.clone()).filter(|hooks| !hooks.is_empty()),
    };
    Some(PackedEvent { kind, stamp })
}

fn kind_of(session: &Session, conv: &Conversation, entry: &Entry) -> Option<Kind> {
    Some(match entry {
        Entry::MessageAdded { message, source } => message_kind(message, *source),
        Entry::ReasoningStarted { messages, .. } => Kind::ReasoningStarted { request: conv.sent(messages.as_deref()) },
        Entry::Replied(Replied { message: Some(message), call, .. }) => {
            Kind::AssistantMessage { blocks: message.content.clone(), call: call.clone() }
        }
        Entry::Replied(Replied { call, .. }) | Entry::Spent(call) => Kind::ModelUsed(call.clone()),
        Entry::PartialReply(partial) => Kind::PartialReply(partial.clone()),
        Entry::Compacted { upto, summary } => Kind::Compacted { summary: summary.clone(), messages: *upto },
        Entry::Trimmed { model, cuts } => Kind::Trimmed { model: model.clone(), cuts: cuts.clone() },
        Entry::ToolStarted { call_id, .. } => {
            let ToolCall { id, name, args } = conv.call(call_id)?.current();
            Kind::ToolStarted { call_id: id, name, arguments: args }
        }
        Entry::ToolCompleted(done) => Kind::ToolCompleted {
            call_id: done.call_id.clone(),
            name: conv.call(&done.call_id)?.name().into(),
            output: done.content.clone(),
            is_error: done.error.is_some(),
            error_code: done.error,
            duration_ms: done.duration_ms,
            note: done.note.clone(),
            whole: done.whole.clone(),
        },
        Entry::WaitOpened(wait) => Kind::WaitingForUser { interaction: interaction(wait.clone()) },
        Entry::WaitClosed { id, closing, by } => {
            Kind::WaitClosed { id: id.clone(), closing: closing.clone(), by: by.clone() }
        }
        Entry::PlanSet { .. } => Kind::Plan { plan: conv.plan.view(), change: conv.plan.latest_set() },
        Entry::StepChanged { .. } => Kind::Plan { plan: conv.plan.view(), change: PlanChange::Progress },
        Entry::Handoff { from, to, .. } => Kind::Handoff { from: from.clone(), to: to.clone() },
        Entry::Rewound { upto, message_id, .. } => {
            Kind::Rewind { before_message_id: message_id.clone(), messages: *upto }
        }
        Entry::RunResumed { .. } => Kind::Resumed,
        Entry::Interrupted => Kind::Interrupted,
        Entry::SetDown => session.waits.open.is_empty().then_some(Kind::Interrupted)?,
        Entry::Failed { code, message, will_retry, .. } => {
            Kind::Failed { kind: *code, message: message.clone(), will_retry: *will_retry }
        }
        Entry::Succeeded { answer } => {
            let has_any = conv.origin.is_none() && session.buffers != StoredBuffers::default();
            Kind::Succeeded { final_resp: Some(answer.clone()), collected: has_any.then(|| session.buffers.clone()) }
        }
        Entry::Created
        | Entry::RunStarted { .. }
        | Entry::LimitsChanged { .. }
        | Entry::Prompted { .. }
        | Entry::SystemEdited(_)
        | Entry::Buffered(_)
        | Entry::RequestHandled { .. }
        | Entry::InputHandled { .. }
        | Entry::RetryScheduled { .. }
        | Entry::ToolPaused { .. }
        | Entry::ToolResumed { .. }
        | Entry::StepRecorded { .. }
        | Entry::ChildStarted { .. }
        | Entry::WindowLearned(_)
        | Entry::Missed { .. }
        | Entry::Suspended => return None,
    })
}

fn message_kind(message: &Arc<Message>, source: Source) -> Kind {
    if message.role != Role::User || matches!(source, Source::Hook | Source::Runtime) {
        return Kind::MessageAdded { message: message.clone(), source };
    }
    let only_text = message.content.iter().all(|block| matches!(block, ContentBlock::Text { .. }));
    Kind::UserMessage {
        text: message.text(),
        content: (!only_text).then(|| message.content.clone()),
        message_id: message.id.clone(),
        metadata: message.metadata.clone(),
    }
}

fn interaction(wait: WaitOpening) -> Interaction {
    let kind = match wait.kind {
        WaitKind::Question => wait.reason.clone(),
        kind => kind.name(),
    };
    let WaitOpening { id, payload, reason, call: tool_call, expires_at, .. } = wait;
    Interaction { id, kind, payload, reason, tool_call, expires_at }
}

/// How much of a conversation the host has been sent, so that nothing is sent twice.
#[derive(Debug, Default)]
pub struct Mirror {
    messages: usize,
    head: Arc<RequestHead>,
}

impl Mirror {
    pub fn update(&mut self, conv: &Conversation) -> Option<MirrorUpdate> {
        let messages: Vec<_> = conv.messages.range(self.messages, usize::MAX).map(|(_, it)| it.clone()).collect();
        let head = (!Arc::ptr_eq(&self.head, &conv.head)).then(|| self.head.changes_to(&conv.head));
        let head = head.filter(|changes| *changes != HeadChanges::default());
        (self.messages, self.head) = (conv.messages.len(), conv.head.clone());
        (!messages.is_empty() || head.is_some()).then_some(MirrorUpdate { messages, head, skipped: None })
    }

    /// As [`Self::update`], for a run. Its host is sent the older messages only if it asks.
    pub fn update_recent(&mut self, conv: &Conversation) -> Option<MirrorUpdate> {
        let count = conv.messages.first_recent();
        if self.messages > 0 || count == 0 {
            return self.update(conv);
        }
        self.messages = count;
        let instructions = conv.messages.instructions_before(count).map(|(at, it)| (at, it.clone())).collect();
        Some(MirrorUpdate { skipped: Some(Skipped { count, instructions }), ..self.update(conv).unwrap_or_default() })
    }
}

/// Turns stored records into events, in as many batches as they arrive in.
pub struct Reader {
    pub session: Session,
    after: u64,
    mirrors: HashMap<ConversationId, Mirror>,
    /// Whoever reads has had the items up to `after`, so their messages are not sent again.
    has_earlier: bool,
    /// Whoever reads has no use for the messages of requests, so no mirror is kept.
    skips_requests: bool,
}

impl Reader {
    pub fn new(session_id: String, after: u64) -> Self {
        Self {
            session: Session::new(session_id),
            after,
            mirrors: HashMap::new(),
            has_earlier: false,
            skips_requests: false,
        }
    }

    /// Goes on from `session`, which may be abridged, and gives the items past `after` without what their requests hold.
    pub fn without_requests(session: Session, after: u64) -> Self {
        Self { session, skips_requests: true, ..Self::new(String::new(), after) }
    }

    /// Gives the items that a reader from the start would give past `after`.
    pub fn continuing(session_id: String, after: u64) -> Self {
        Self { has_earlier: true, ..Self::new(session_id, after) }
    }

    pub fn read(&mut self, records: &[String]) -> Result<Vec<TrajectoryItem>> {
        let mut items = Vec::new();
        for text in records {
            let was_working = self.session.phase == Phase::Working;
            let record = self.session.read(text)?;
            let wanted = self.session.seq > self.after;
            let (conv, is_request) = (record.conv, matches!(record.entry, Entry::ReasoningStarted { .. }));
            // The host cuts its mirror when it meets the event.
            if let (Entry::Rewound { upto, .. }, Some(mirror)) = (&record.entry, self.mirrors.get_mut(&conv)) {
                mirror.messages = mirror.messages.min(*upto);
            }
            let is_mirrored = is_request && !self.skips_requests && (wanted || self.has_earlier);
            let update =
                is_mirrored.then(|| self.mirrors.entry(conv).or_default().update(&self.session[conv])).flatten();
            let Some(event) = wanted.then(|| event_of(&self.session, &record)).flatten() else { continue };
            let after_crash = (was_working && matches!(record.entry, Entry::RunResumed { .. })).then_some(true);
            items.push(TrajectoryItem { conv, update, event, after_crash });
        }
        Ok(items)
    }
}
