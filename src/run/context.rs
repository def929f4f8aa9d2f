//! What all parts of the machine share. The session changes only by `record`, so it never says more than the log.

use super::config::{AgentConfig, Config};
use super::work::{Attempt, schedule};
use super::{Shortfall, host::Host, inbox::Inbox, stop::Stop};
use crate::log::{Conversation, Phase, Session};
use crate::protocol::*;
use std::{ops::Index, sync::Arc};
use uuid::Uuid;

/// Records to store as one write.
#[derive(Debug, Default)]
pub struct Commit {
    pub expected_seq: u64,
    pub records: Vec<Record>,
    pub status: SessionStatus,
    /// The open waits, if they changed.
    pub waits: Option<Vec<Wait>>,
    /// Someone is about to act on this write, so not even a power cut may lose it.
    pub durable: bool,
    /// The agent that has the session, if the log knows.
    pub owner: Option<String>,
    pub stopped_by: Option<StoppedBy>,
    /// The schedule, unless it is known to be stored already.
    pub schedule: Option<Schedule>,
    /// The ids of the inbox items to remove.
    pub taken: Vec<String>,
}

/// A worker leaves a timer alone for this long if code in a live process awaits it, so that this code gets there first.
const HOLDER_GRACE_MS: u64 = 1000;

impl Commit {
    /// `records` are the last that were applied to `session`.
    pub(super) fn new(session: &Session, records: Vec<Record>) -> Self {
        let has = |test: fn(&Entry) -> bool| records.iter().any(|record| test(&record.entry));
        let waits_changed = has(|entry| matches!(entry, Entry::WaitOpened(_) | Entry::WaitClosed { .. }));
        Self {
            expected_seq: session.seq - records.len() as u64,
            status: session.status(),
            waits: waits_changed.then(|| session.pending()),
            durable: records.iter().any(is_acted_on),
            owner: session.run.owner.clone(),
            stopped_by: session.stopped_by(),
            schedule: Some(schedule(session, None)),
            taken: Vec::new(),
            records,
        }
    }
}

/// Whether a tool, a person or a caller goes on in the belief that this record stands.
fn is_acted_on(record: &Record) -> bool {
    match record.entry {
        Entry::ToolStarted { .. } | Entry::ToolResumed { .. } | Entry::StepRecorded { .. } => true,
        Entry::WaitOpened(_) | Entry::WaitClosed { .. } => true,
        Entry::Created | Entry::Rewound { .. } | Entry::RequestHandled { .. } | Entry::InputHandled { .. } => true,
        Entry::Succeeded { .. } | Entry::Failed { will_retry: false, .. } | Entry::Interrupted => record.conv == ROOT,
        _ => false,
    }
}

#[derive(Debug)]
pub struct Context {
    pub config: Config,
    pub host: Host,
    pub stop: Stop,
    pub inbox: Inbox,
    /// The host is warned of these once the run works again. A resume that only looks at the waits needs nothing.
    pub unreported: Vec<Shortfall>,
    /// The usage of each stretch of work that this activation has ended, until an outcome reports it.
    pub unreported_usage: TokenUsage,
    /// The activation only summarises an idle session, which is no business of a run's observers.
    pub is_aside: bool,
    session: Session,
    uncommitted: Vec<Record>,
    /// The log says that this activation has begun. Until it has work to do, a resume writes nothing.
    has_resumed: bool,
    /// The callers' limits wait here for the record that starts or resumes the run.
    unstored_limits: RunLimits,
    /// This is set if a worker began the activation.
    attempt: Option<Attempt>,
    stored_schedule: Option<Schedule>,
    now: Millis,
    seed: Uuid,
    ids_made: u64,
}

impl Index<ConversationId> for Context {
    type Output = Conversation;

    fn index(&self, conv: ConversationId) -> &Conversation {
        &self.session[conv]
    }
}

impl Context {
    pub fn new(session: Session, config: Arc<AgentConfig>, seed: Uuid) -> Self {
        let (host, stop, unreported_usage, uncommitted, has_resumed, unstored_limits, ids_made) = Default::default();
        let (config, now) = (Config::new(config), session.updated_at);
        let (inbox, attempt, stored_schedule) = Default::default();
        Self {
            config,
            host,
            stop,
            inbox,
            unreported: Vec::new(),
            unreported_usage,
            is_aside: false,
            session,
            uncommitted,
            has_resumed,
            unstored_limits,
            attempt,
            stored_schedule,
            now,
            seed,
            ids_made,
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn set_whole_session(&mut self, whole: Session) {
        self.session = whole;
    }

    pub fn into_session(self) -> Session {
        self.session
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// The machine's time never goes back, even if the system's does.
    pub fn set_time(&mut self, now: Millis) {
        self.now = self.now.max(now);
    }

    pub fn attempt(&self) -> Option<Attempt> {
        self.attempt
    }

    pub fn set_attempt(&mut self, attempt: Attempt) {
        self.attempt = Some(attempt);
    }

    /// This changes whenever a part has done something that another may have to act on.
    pub fn progress(&self) -> impl PartialEq + use<> {
        (self.session.seq, self.host.last_op(), self.stop.is_requested(), self.stop.may_finish())
    }

    pub fn record(&mut self, conv: ConversationId, entry: Entry) {
        self.record_changed(conv, entry, Vec::new());
    }

    pub fn record_all(&mut self, conv: ConversationId, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.record(conv, entry));
    }

    /// `changed_by` names the hooks that changed what the record says.
    pub fn record_changed(&mut self, conv: ConversationId, entry: Entry, changed_by: Vec<String>) {
        self.resume_log();
        self.push(Record { changed_by, ..Record::new(self.now, conv, entry) });
    }

    /// Records what became of a sent input and takes its item.
    pub fn record_input(&mut self, id: String, request_id: Option<String>, outcome: InputOutcome) {
        self.inbox.take(&id);
        self.record_aside(Entry::InputHandled { id, request_id, outcome });
    }

    /// Records something that is no work, so that a run which waits or has ended stays that way.
    pub fn record_aside(&mut self, entry: Entry) {
        // Otherwise the time for which a run lay crashed would count as its own.
        if self.session.phase == Phase::Working {
            self.resume_log();
        }
        self.push(Record::new(self.now, ROOT, entry));
    }

    /// Every record goes through here.
    fn push(&mut self, mut record: Record) {
        let got_further =
            matches!(record.entry, Entry::Replied(_) | Entry::ToolCompleted(_) | Entry::StepRecorded { .. });
        if let Some(attempt) = self.attempt.as_mut().filter(|_| got_further) {
            attempt.tries = 0;
        }
        let was_working = self.session.phase == Phase::Working;
        self.session.write(&mut record);
        if was_working && self.session.phase != Phase::Working {
            self.unreported_usage += self.session.usage_at_work;
        }
        self.announce(&record);
        self.uncommitted.push(record);
    }

    pub fn take_commit(&mut self) -> Option<Commit> {
        // A worker may claim the session of a parked run, and so change its schedule.
        let is_parking = self.host.is_parking();
        let forgotten = self.stored_schedule.take_if(|_| is_parking);
        let taken = self.inbox.drain_taken();
        if !self.uncommitted.is_empty() {
            self.host.announce_commit(self.session.seq);
        } else if taken.is_empty() {
            return None;
        }
        let mut schedule = schedule(&self.session, self.attempt);
        if is_parking {
            schedule.due_at = schedule.due_at.map(|at| at.saturating_add(HOLDER_GRACE_MS));
        }
        let stored = forgotten.as_ref().or(self.stored_schedule.as_ref());
        let schedule = Some(schedule).filter(|schedule| stored != Some(schedule));
        if schedule.is_some() && !is_parking {
            self.stored_schedule.clone_from(&schedule);
        }
        Some(Commit { schedule, taken, ..Commit::new(&self.session, std::mem::take(&mut self.uncommitted)) })
    }

    /// Notes that a new run begins, so that no resume is recorded, and gives the limits for its first record.
    pub fn begin_run(&mut self) -> RunLimits {
        self.has_resumed = true;
        std::mem::take(&mut self.unstored_limits)
    }

    /// Notes that what follows is the summary of an idle session, so that no resume is recorded.
    pub fn begin_compaction(&mut self) {
        (self.has_resumed, self.is_aside) = (true, true);
        let (run_id, context) = (self[ROOT].run_id.clone(), self.session.run.context.clone());
        self.emit(ROOT, HostEvent::Compacting { run_id, context });
    }

    /// Records that the run works again, unless the log says so already.
    pub fn resume_log(&mut self) {
        if !std::mem::replace(&mut self.has_resumed, true) && self.session.phase != Phase::Idle {
            let limits = std::mem::take(&mut self.unstored_limits);
            self.record(ROOT, Entry::RunResumed { limits });
        }
    }

    pub fn has_resumed(&self) -> bool {
        self.has_resumed
    }

    /// Records that the run only waits, unless the log says so already and no limit has changed.
    pub fn suspend_log(&mut self) {
        if !self.is_left_waiting() || self.session.is_set_down() {
            self.record(ROOT, Entry::Suspended);
        }
        self.has_resumed = false;
    }

    /// Whether the log has the run waiting, and this activation has nothing to add to that.
    pub fn is_left_waiting(&self) -> bool {
        self.session.phase == Phase::Suspended && !self.session.run.limits.is_changed_by(&self.unstored_limits)
    }

    pub fn change_limits(&mut self, limits: RunLimits) {
        if !self.has_resumed {
            self.unstored_limits.merge(&limits);
        } else if self.session.run.limits.is_changed_by(&limits) {
            self.record(ROOT, Entry::LimitsChanged { limits });
        }
    }

    pub fn unstored_limits(&self) -> &RunLimits {
        &self.unstored_limits
    }

    /// Records messages that did not come from the model, with what hooks did to them.
    pub fn add_messages(&mut self, conv: ConversationId, mut messages: Vec<Message>, source: Source, edits: HookEdits) {
        let mut taken = Vec::new();
        rename_calls(&mut messages, |id| self.claim_call_id(id, &mut taken));
        for message in messages {
            let entry = Entry::MessageAdded { message: Arc::new(message), source };
            self.record_changed(conv, entry, edits.changed_by.clone());
        }
        self.edit_system(conv, edits.system);
    }

    pub fn edit_system(&mut self, conv: ConversationId, edits: Vec<SystemEdit>) {
        edits.into_iter().for_each(|edit| self.record(conv, Entry::SystemEdited(edit)));
    }

    pub fn new_id(&mut self) -> Uuid {
        self.ids_made += 1;
        Uuid::new_v5(&self.seed, &self.ids_made.to_le_bytes())
    }

    /// Whether a tool call may be stored under `id`, which it may not if that is blank, too long or in the log.
    pub fn accepts_call_id(&self, id: &str) -> bool {
        !id.trim().is_empty() && id.len() <= limits::ID_LENGTH.max && !self.session.call_ids.contains(id)
    }

    /// Gives a tool call's `id` back, or a new one if it is not accepted or is among those `taken`.
    pub fn claim_call_id(&mut self, id: &str, taken: &mut Vec<String>) -> String {
        let is_free = self.accepts_call_id(id) && !taken.iter().any(|other| other == id);
        let id = if is_free { id.into() } else { format!("call_{}", self.new_id().simple()) };
        taken.push(id.clone());
        id
    }
}
