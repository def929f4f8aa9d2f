use super::{Conversation, IdSet, OpenWait, Stage, Waits, conversations::Conversations, packer::Packer};
use crate::protocol::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Index;

/// Everything that a session's records say. A snapshot stores every field, less what [`Self::abridge`] takes out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: String,
    /// How many records were applied.
    pub seq: u64,
    pub updated_at: Millis,
    pub phase: Phase,
    pub run: Run,
    /// What the session used outside its latest run.
    earlier_stats: RunStats,
    /// What the latest run began with. A log of format 1 does not say.
    pub needs: Option<Needs>,
    pub(super) conversations: Conversations,
    /// The sub-agents before this one were of earlier runs, whose calls are over.
    pub(super) first_child_of_run: ConversationId,
    /// How many messages were summarised when it was last abridged, if it was.
    pub(super) abridged_at: Option<usize>,
    /// The root, and the sub-agents that have not ended. A parent comes before its children.
    pub live: Vec<ConversationId>,
    pub waits: Waits,
    pub call_ids: IdSet,
    /// The ids of the steers from other processes that were dealt with. They are kept since one may be sent twice.
    pub requests: IdSet,
    /// The id of the run or the sent input that took each of its callers' request ids.
    pub request_ids: BTreeMap<String, String>,
    /// An abridged session knows of these request ids only that they are taken.
    pub(super) older_request_ids: IdSet,
    /// The ids of the messages that an abridged session has let go of.
    pub(super) older_message_ids: IdSet,
    /// The id of a sent input that workers gave up on beginning, and their reason.
    pub stalled: Option<(String, String)>,
    /// The id of the latest sent input that was refused since a run last worked, and the reason.
    pub refused: Option<(String, ErrorCode, String)>,
    /// What servers have stated of their models' windows, by the model's name.
    pub windows: BTreeMap<String, LearnedWindow>,
    /// The latest run's citations and attachments. A run that responds to a question takes over those before it.
    pub buffers: StoredBuffers,
    /// What the latest stretch of work has used. A stretch outlasts a crash, and ends when the run waits or is over.
    pub usage_at_work: TokenUsage,
    /// What summaries have used since the latest stretch of work. The next one reports it.
    usage_aside: TokenUsage,
    packer: Packer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Idle,
    Working,
    Suspended,
    Stopped,
    Failed,
    Succeeded(String),
}

/// The latest run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub context: RunContext,
    pub limits: RunLimits,
    pub output: Option<Dict>,
    pub stats: RunStats,
    /// The name of the agent that has the session. It is absent before the first run.
    pub owner: Option<String>,
    pub source: Option<RunSource>,
    /// These two are set only while the run stands failed.
    pub error: Option<Error>,
    pub retry_at: Option<Millis>,
    /// Why the run stands still, until it next works.
    stopped_by: Option<StoppedBy>,
}

/// Conversation ids come from the session itself, which refuses a record with any other.
impl Index<ConversationId> for Session {
    type Output = Conversation;

    fn index(&self, conv: ConversationId) -> &Conversation {
        &self.conversations[conv]
    }
}

impl Session {
    pub fn new(id: String) -> Self {
        Self {
            id,
            seq: 0,
            updated_at: 0,
            phase: Phase::Idle,
            run: Run::default(),
            earlier_stats: RunStats::default(),
            needs: None,
            conversations: Conversations::default(),
            first_child_of_run: ROOT,
            abridged_at: None,
            live: vec![ROOT],
            waits: Waits::default(),
            call_ids: IdSet::default(),
            requests: IdSet::default(),
            request_ids: BTreeMap::new(),
            older_request_ids: IdSet::default(),
            older_message_ids: IdSet::default(),
            stalled: None,
            refused: None,
            windows: BTreeMap::new(),
            buffers: StoredBuffers::default(),
            usage_at_work: TokenUsage::default(),
            usage_aside: TokenUsage::default(),
            packer: Packer::default(),
        }
    }

    pub fn load(id: String, records: &[String]) -> Result<Self> {
        let mut session = Self::new(id);
        records.iter().try_for_each(|text| session.read(text).map(drop))?;
        Ok(session)
    }

    /// Applies a stored record.
    pub fn read(&mut self, text: &str) -> Result<Record> {
        self.decode(text).inspect(|record| self.apply(record))
    }

    /// Decodes the stored record that comes next, which must then be applied.
    pub fn decode(&mut self, text: &str) -> Result<Record> {
        let record = Record::decode(text).and_then(|mut record| {
            let damaged = || ErrorCode::Storage.error("a value of it cannot be unpacked. Restore it from a backup");
            self.packer.unpack(&mut record, self.seq + 1).ok_or_else(damaged)?;
            let fits = match &record.entry {
                Entry::ChildStarted { origin, .. } => {
                    record.conv == self.next_conversation() && self.conversations.has(origin.parent)
                }
                // Whoever reads an abridged session takes any failure as a call for the whole log.
                Entry::Rewound { upto, .. } if Some(*upto) < self.abridged_at => false,
                _ => self.conversations.has(record.conv),
            };
            let stray = || ErrorCode::Storage.error("it belongs to no sub-agent. Restore it from a backup");
            fits.then_some(record).ok_or_else(stray)
        });
        let (seq, id) = (self.seq + 1, &self.id);
        record.map_err(|error| {
            error.code.error(format!("Record {seq} of session {id:?} cannot be read: {}.", error.message))
        })
    }

    /// Applies a new record, and marks in it what the log already has, so that this is not stored again.
    pub fn write(&mut self, record: &mut Record) {
        self.packer.pack(record, self.seq + 1);
        self.apply(record);
    }

    /// The size of the values that it holds whole, though the log may have only their differences.
    pub fn unpacked_bytes(&self) -> usize {
        self.packer.bytes()
    }

    pub fn next_conversation(&self) -> ConversationId {
        self.conversations.next_id()
    }

    pub fn status(&self) -> SessionStatus {
        match self.phase {
            _ if self.stalled.is_some() => SessionStatus::Failed,
            Phase::Idle => SessionStatus::Idle,
            Phase::Working => SessionStatus::Running,
            Phase::Suspended => SessionStatus::WaitingForUser,
            Phase::Stopped => SessionStatus::Interrupted,
            Phase::Failed => SessionStatus::Failed,
            Phase::Succeeded(_) => SessionStatus::Succeeded,
        }
    }

    /// Whether a shutdown stopped the run, which may have work left for another process even if it has waits open.
    pub fn is_set_down(&self) -> bool {
        self.run.stopped_by == Some(StoppedBy::Shutdown)
    }

    /// Why the run stopped, if its status is 'interrupted' and the log says.
    pub fn stopped_by(&self) -> Option<StoppedBy> {
        self.run.stopped_by.filter(|_| self.phase == Phase::Stopped)
    }

    /// Whether the run will go on by itself, as soon as a process has it or after a pause.
    pub fn has_work_left(&self) -> bool {
        self.phase == Phase::Working || self.is_set_down() || self.run.retry_at.is_some()
    }

    /// Whether workers have given up, so that nothing goes on until a person resumes or cancels.
    pub fn is_given_up(&self) -> bool {
        self.stalled.is_some() || self.run.error.as_ref().is_some_and(|it| it.code == ErrorCode::TooManyAttempts)
    }

    pub fn stats_of(&self, conv: ConversationId) -> RunStats {
        let Conversation { stats, iterations, started_at, .. } = self[conv];
        let duration_ms = self.updated_at.saturating_sub(started_at);
        if conv == ROOT { self.run.stats } else { RunStats { iterations, duration_ms, ..stats } }
    }

    pub fn total_stats(&self) -> RunStats {
        let mut total = self.earlier_stats;
        total += self.run.stats;
        total
    }

    pub fn pending(&self) -> Vec<Wait> {
        self.waits.open.iter().map(|wait| self.show(wait)).collect()
    }

    pub fn show(&self, wait: &OpenWait) -> Wait {
        let WaitOpening { id, kind, reason, payload, call, expires_at, .. } = wait.opening.clone();
        Wait {
            id,
            kind,
            reason,
            payload,
            tool_call: call,
            session_id: self.id.clone(),
            agent_name: wait.agent.clone(),
            metadata: self.run.context.metadata.clone(),
            since: wait.since,
            expires_at,
        }
    }

    /// Whether the time since the latest record counts as the run's. It does not while the run only waits for a person.
    pub fn clock_runs(&self) -> bool {
        let working = |stage: &Stage| matches!(stage, Stage::Working(Recovery::Ask | Recovery::Repeat));
        let busy = |conv: &Conversation| {
            let at_work = |call: &super::Call| working(&call.stage) && self.waits.of_call(call.id()).next().is_none();
            conv.reasoning || conv.calls.iter().any(at_work)
        };
        self.phase == Phase::Working && (self.waits.open.is_empty() || self.live.iter().any(|id| busy(&self[*id])))
    }

    pub fn apply(&mut self, record: &Record) {
        let Record { at, conv, entry, .. } = record;
        // The gap before a resume may be the time for which the run lay crashed.
        if self.clock_runs() && !matches!(entry, Entry::RunResumed { .. }) {
            self.run.stats.duration_ms += at.saturating_sub(self.updated_at);
        }
        self.seq += 1;
        self.updated_at = *at;
        if self.phase != Phase::Working {
            self.usage_at_work = TokenUsage::default();
        }
        match entry {
            Entry::RunStarted { run_id, context, limits, output, is_response, owner, needs, request_id, source } => {
                let (context, limits, output) = (context.clone(), limits.clone(), output.clone());
                self.conversations[ROOT].begin_run(&context.agent_name, run_id, *is_response);
                self.request_ids.extend(request_id.clone().map(|request_id| (request_id, run_id.clone())));
                let owner = owner.clone().or_else(|| Some(context.agent_name.clone()));
                self.earlier_stats += self.run.stats;
                self.run = Run { context, limits, output, owner, source: *source, ..Run::default() };
                self.needs = needs.clone().or(self.needs.take());
                if !is_response {
                    self.first_child_of_run = self.next_conversation();
                    self.buffers = StoredBuffers::default();
                }
                self.begin_work();
            }
            Entry::Buffered(change) => self.buffers.apply(change),
            Entry::RunResumed { limits } => self.resume(limits),
            Entry::LimitsChanged { limits } => self.run.limits.merge(limits),
            Entry::ChildStarted { origin, agent, run_id } => self.start_child(origin, agent, run_id, *at),
            Entry::MessageAdded { message, .. } => self.note_calls(message),
            Entry::RequestHandled { id, .. } => self.requests.insert(id),
            Entry::InputHandled { id, request_id, outcome } => {
                self.request_ids.extend(request_id.clone().map(|request_id| (request_id, id.clone())));
                if let InputOutcome::Refused { code, message } = outcome
                    && self.phase != Phase::Working
                {
                    self.refused = Some((id.clone(), *code, message.clone()));
                }
                self.stalled = match outcome {
                    InputOutcome::Stalled { message } => Some((id.clone(), message.clone())),
                    _ => None,
                };
            }
            Entry::RetryScheduled { at } => self.run.retry_at = Some(*at),
            Entry::Rewound { request_ids, .. } => {
                for id in request_ids {
                    self.request_ids.remove(id);
                    self.older_request_ids.remove(id);
                }
                self.buffers = StoredBuffers::default();
                self.enter(Phase::Idle);
            }
            Entry::Created => self.stalled = None,
            Entry::Replied(replied) => {
                self.spend(*conv, &replied.call);
                self.run.stats.iterations += u64::from(*conv == ROOT);
                replied.message.iter().for_each(|message| self.note_calls(message));
            }
            Entry::WindowLearned(window) => drop(self.windows.insert(window.model.clone(), window.clone())),
            Entry::Spent(call) => self.spend(*conv, call),
            Entry::ToolCompleted(Completion { call_id, whole: Some(whole), .. }) => {
                self.conversations[*conv].note_stored(call_id, whole.len(), self.seq);
            }
            Entry::ToolStarted { call_id, .. } => {
                let is_first = self[*conv].call(call_id).is_some_and(|call| call.started.is_none());
                self.count(*conv, |stats| stats.tool_calls += u64::from(is_first));
            }
            Entry::WaitOpened(opening) => {
                let agent = self[*conv].speaker().to_owned();
                self.waits.open.push(OpenWait { opening: opening.clone(), conv: *conv, agent, since: *at });
            }
            Entry::WaitClosed { id, closing, .. } => {
                if let Some(wait) = self.waits.close(id, closing) {
                    self.conversations[wait.conv].close_wait(&wait.opening, closing);
                }
            }
            Entry::Suspended => self.phase = Phase::Suspended,
            Entry::Interrupted => {
                self.end(*conv, Phase::Stopped, Err("It was cancelled."));
                self.run.stopped_by = (*conv == ROOT && record.v > 1).then_some(StoppedBy::Cancel);
            }
            Entry::SetDown => {
                self.phase = if self.waits.open.is_empty() { Phase::Stopped } else { Phase::Suspended };
                self.run.stopped_by = Some(StoppedBy::Shutdown);
            }
            Entry::Failed { message, will_retry: false, .. } => {
                self.end(*conv, Phase::Failed, Err(message));
                self.run.error = entry.final_error().filter(|_| *conv == ROOT);
            }
            Entry::Succeeded { answer } => self.end(*conv, Phase::Succeeded(answer.clone()), Ok(answer)),
            _ => {}
        }
        self.conversations[*conv].apply(entry, *at);
    }

    fn resume(&mut self, limits: &RunLimits) {
        self.run.limits.merge(limits);
        self.begin_work();
    }

    /// No model call outlives the activation that made it.
    fn begin_work(&mut self) {
        self.enter(Phase::Working);
        self.usage_at_work += std::mem::take(&mut self.usage_aside);
        self.refused = None;
        for id in &self.live {
            self.conversations[*id].stop_reasoning();
        }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        (self.run.stopped_by, self.run.error, self.run.retry_at, self.stalled) = (None, None, None, None);
    }

    fn start_child(&mut self, origin: &Origin, agent: &str, run_id: &str, at: Millis) {
        let id = self.next_conversation();
        let parent = &mut self.conversations[origin.parent];
        parent.children.push(id);
        let mut child = Conversation::default();
        (child.origin, child.depth, child.started_at) = (Some(origin.clone()), parent.depth + 1, at);
        child.begin_run(agent, run_id, false);
        self.conversations.push(child);
        self.live.push(id);
    }

    fn end(&mut self, conv: ConversationId, phase: Phase, end: Result<&str, &str>) {
        self.conversations[conv].forget_misses();
        if conv == ROOT {
            self.enter(phase);
        } else {
            let child = &mut self.conversations[conv];
            child.end = Some(end.map(str::to_owned).map_err(str::to_owned));
            // It makes no more requests. The log has these packed, so the cache's bound would not count the copies.
            (child.head, child.prompt) = Default::default();
            self.live.retain(|id| *id != conv);
        }
    }

    fn spend(&mut self, conv: ConversationId, call: &ModelCall) {
        let spent = RunStats { usage: call.usage.unwrap_or_default(), cost_usd: call.cost_usd, ..RunStats::default() };
        if self.phase == Phase::Working {
            self.usage_at_work += spent.usage;
            self.count(conv, |stats| *stats += spent);
        } else {
            // The summary of an idle session belongs to no run.
            self.usage_aside += spent.usage;
            self.earlier_stats += spent;
        }
    }

    /// What a sub-agent uses counts for all those above it too.
    fn count(&mut self, mut conv: ConversationId, add: impl Fn(&mut RunStats)) {
        while let Some(parent) = self[conv].parent() {
            add(&mut self.conversations[conv].stats);
            conv = parent;
        }
        add(&mut self.run.stats);
    }

    fn note_calls(&mut self, message: &Message) {
        for block in &message.content {
            if let ContentBlock::ToolUse { id, .. } = block {
                self.call_ids.insert(id);
            }
        }
    }
}
