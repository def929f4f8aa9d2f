//! What a session's log holds. This is a stored format: a change that an older release could misread raises
//! [`FORMAT`], and every earlier version stays readable.

use super::*;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use ts_rs::TS;

pub const FORMAT: u32 = 2;

/// A conversation within a session: the agent's own, or a sub-agent's. They count from 0 as they start.
pub type ConversationId = usize;
pub const ROOT: ConversationId = 0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub v: u32,
    pub at: Millis,
    #[serde(rename = "thread", default, skip_serializing_if = "is_default")]
    pub conv: ConversationId,
    /// The hooks that changed what this record says. What they took out is stored nowhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_by: Vec<String>,
    pub entry: Entry,
    /// How the entry's large values are stored. `Session::read` puts them back, and `decode` alone does not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packed: Vec<Packed>,
}

impl Record {
    pub fn new(at: Millis, conv: ConversationId, entry: Entry) -> Self {
        Self { v: FORMAT, at, conv, changed_by: Vec::new(), entry, packed: Vec::new() }
    }

    pub fn encode(&self) -> String {
        if self.packed.is_empty() {
            return to_json(self);
        }
        let mut stored = self.clone();
        let mut slots = stored.entry.slots();
        self.packed.iter().for_each(|packed| slots[packed.slot].clear());
        to_json(&stored)
    }

    pub fn decode(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        let parsed = serde_json::from_str::<Self>(text);
        let version = match &parsed {
            Ok(record) => record.v,
            Err(_) => serde_json::from_str::<Version>(text).map_or(FORMAT, |found| found.v),
        };
        if version > FORMAT {
            let message = format!("it has format version {version}, and this release reads up to {FORMAT}");
            return Err(ErrorCode::Storage.error(format!("{message}. Upgrade runspool")));
        }
        parsed.map_err(|error| ErrorCode::Storage.error(format!("it is damaged ({error}). Restore it from a backup")))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The session was made without a run.
    Created,
    /// A run has begun. If its input `is_response` to open questions, the calls, plans and sub-agents behind them go on.
    RunStarted {
        run_id: String,
        context: RunContext,
        limits: RunLimits,
        output: Option<Dict>,
        #[serde(rename = "answers")]
        is_response: bool,
        /// The name of the agent that has the session. It is absent if the context has that name.
        owner: Option<String>,
        /// This is absent if the session's run before had the same.
        needs: Option<Needs>,
        request_id: Option<String>,
        source: Option<RunSource>,
    },
    /// A process has taken the run up again.
    RunResumed { limits: RunLimits },
    /// A `resume` that joined the working run has changed its limits.
    LimitsChanged { limits: RunLimits },
    /// A function gave this system prompt for the run.
    Prompted { system: String },
    /// A hook has edited the system prompt of the conversation's next model call.
    SystemEdited(SystemEdit),
    /// The message joins the history once no model call or tool call is open.
    MessageAdded { message: Arc<Message>, source: Source },
    /// This tells a process that asked to steer what came of it.
    RequestHandled { id: String, accepted: bool },
    /// A sent input did not become a run of its own. Its text is not kept here.
    InputHandled { id: String, request_id: Option<String>, outcome: InputOutcome },
    /// A worker will take up the run that has just failed.
    RetryScheduled { at: Millis },
    /// A model call has begun. `messages` is absent unless a hook changed them.
    ReasoningStarted { head: HeadChanges, messages: Option<Vec<Piece>> },
    /// A model call has given a turn.
    Replied(Replied),
    /// A model call was paid for but gave no turn.
    Spent(ModelCall),
    /// This much was shown of a reply that was stopped or failed. It never joins the history.
    PartialReply(PartialReply),
    /// User code changed the citations and attachments that go out with the run's answer.
    Buffered(BufferChange),
    /// Messages before `upto` are sent as `summary` from now on.
    Compacted { upto: usize, summary: String },
    /// The open model call goes again to `model`, with these cuts. They last if it then replies.
    Trimmed { model: String, cuts: Vec<Cut> },
    /// A server has stated the size of its model's context window.
    WindowLearned(LearnedWindow),
    /// A tool call has begun. `args` is absent if they are the model's own, and `key` is its idempotency key.
    ToolStarted { call_id: String, args: Option<Dict>, key: String, recovery: Recovery },
    /// The tool does nothing but wait on an interrupt, or was never entered, so a crash leaves no doubt.
    ToolPaused { call_id: String },
    /// A paused tool works again.
    ToolResumed { call_id: String },
    /// A checkpoint, which users know as `ctx.step()`, has its value. `json` is absent for `undefined`.
    StepRecorded { call_id: String, path: Vec<PathSegment>, json: Option<String> },
    /// A tool call has its result.
    ToolCompleted(Completion),
    /// The run needs a decision.
    WaitOpened(WaitOpening),
    /// A wait was decided, timed out or was withdrawn.
    WaitClosed { id: String, closing: Closing, by: Option<String> },
    /// A sub-agent has begun. The record's conversation is the new one.
    ChildStarted { origin: Origin, agent: String, run_id: String },
    /// Another agent speaks in the conversation from here on. It `is_back` with the one that began it.
    Handoff { from: String, to: String, is_back: bool },
    /// The conversation goes back to its first `upto` messages. The inputs that this takes out had these request ids.
    Rewound { upto: usize, message_id: String, request_ids: Vec<String> },
    /// The conversation has a new plan. With `review`, a person must confirm it.
    PlanSet { steps: Vec<Step>, review: bool },
    /// A step of the plan has a new status.
    StepChanged { id: String, status: StepStatus },
    /// A plan or an answer was sent back to the model.
    Missed { what: Miss, reason: String },
    /// Nothing works until a person decides.
    Suspended,
    /// The run was cancelled, or the sub-agent abandoned. In format 1 this stood for a shutdown too.
    Interrupted,
    /// A shutdown has stopped the run, and left its work and its waits to another process.
    SetDown,
    /// A model call has failed and `will_retry`, or else the conversation has failed.
    Failed { code: ErrorCode, message: String, will_retry: bool, call: Option<FailedCall> },
    /// The conversation has its answer.
    Succeeded { answer: String },
}

impl Entry {
    pub fn failed(error: &Error, will_retry: bool) -> Self {
        let Error { code, message, attempts, status, retry_after_ms, request_id, .. } = error.clone();
        let call = attempts.map(|attempts| FailedCall { attempts, status, retry_after_ms, request_id });
        Self::Failed { code, message, will_retry, call }
    }

    /// Gives the error that ended a conversation, if this entry records one.
    pub fn final_error(&self) -> Option<Error> {
        let Self::Failed { code, message, will_retry: false, call } = self else { return None };
        let Some(FailedCall { attempts, status, retry_after_ms, request_id }) = call.clone() else {
            return Some(code.error(message));
        };
        Some(Error { attempts: Some(attempts), status, retry_after_ms, request_id, ..code.error(message) })
    }
}

/// What the error of a model call has beside its code and its message.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    attempts: u32,
    status: Option<u16>,
    retry_after_ms: Option<u64>,
    request_id: Option<String>,
}

/// What a run began with that the log cannot hold, so that a resume can tell whether it has less.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    /// These are the names of the agent's tools.
    pub tools: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub deps: bool,
    /// The output schema has rules that only JavaScript can check.
    #[serde(skip_serializing_if = "is_default")]
    pub output: bool,
}

/// Who answers for a run, if not a caller that awaits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum RunSource {
    /// The input came from the inbox, so workers retry the run.
    Sent,
    /// An engine such as Temporal carries the run on, so workers leave it alone.
    External,
}

/// What became of a sent input that did not begin a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputOutcome {
    /// It went into the run at work, as a steer.
    Joined,
    /// onInput rejected it, or a person gave it up.
    Refused { code: ErrorCode, message: String },
    /// Workers gave up on beginning its run. It stays in the inbox, and holds up the queue until a person acts.
    Stalled { message: String },
}

/// The context is stored with the run, and its sub-agents inherit it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct RunContext {
    pub agent_name: String,
    pub test_id: Option<String>,
    pub metadata: Option<Dict>,
}

/// What `run` or `resume` set in place of the agent's own limits.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct RunLimits {
    pub max_iterations: Option<u64>,
    pub budget: Option<Budget>,
}

impl RunLimits {
    /// Takes each limit that `top` sets.
    pub fn merge(&mut self, top: &Self) {
        self.max_iterations = top.max_iterations.or(self.max_iterations);
        if top.budget.is_some_and(|budget| budget != Budget::default()) {
            self.budget = Some(self.budget.unwrap_or_default().merged(top.budget));
        }
    }

    pub fn is_changed_by(&self, top: &Self) -> bool {
        let mut merged = self.clone();
        merged.merge(top);
        merged != *self
    }
}

/// A budget covers a run and its sub-agents together, across resumes. Waits do not count. `maxCostUsd` needs `pricing`.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct Budget {
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub max_tool_calls: Option<u64>,
    pub max_duration_ms: Option<u64>,
}

impl Budget {
    pub fn merged(self, top: Option<Self>) -> Self {
        let top = top.unwrap_or_default();
        Self {
            max_tokens: top.max_tokens.or(self.max_tokens),
            max_cost_usd: top.max_cost_usd.or(self.max_cost_usd),
            max_tool_calls: top.max_tool_calls.or(self.max_tool_calls),
            max_duration_ms: top.max_duration_ms.or(self.max_duration_ms),
        }
    }
}

/// A change to the system prompt is kept as an edit, so that hooks of parallel calls do not undo each other's appends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum SystemEdit {
    Set(Option<String>),
    Append(String),
}

/// Where a message came from, if not from the model or a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[ts(rename = "MessageSource")]
pub enum Source {
    Input,
    Steer,
    Answer,
    Review,
    Hook,
    Runtime,
}

/// A stretch of a request's messages. A range of the conversation's history costs the same however long it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(untagged)]
pub enum Piece {
    Range(usize, usize),
    Message(Arc<Message>),
}

/// A model request without its messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct RequestHead {
    pub model: String,
    pub system: Option<String>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub options: GenerateOptions,
    pub output: Option<Dict>,
}

/// What differs from the conversation's request before. An empty `system` or `output` stands for none.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(optional_fields)]
pub struct HeadChanges {
    pub model: Option<String>,
    pub system: Option<String>,
    pub tools: Option<Vec<Arc<ToolSpec>>>,
    pub options: Option<GenerateOptions>,
    pub output: Option<Dict>,
}

impl RequestHead {
    pub fn changes_to(&self, next: &Self) -> HeadChanges {
        fn changed<T: Clone + PartialEq>(before: &T, after: &T) -> Option<T> {
            (before != after).then(|| after.clone())
        }
        HeadChanges {
            model: changed(&self.model, &next.model),
            system: changed(&self.system, &next.system).map(Option::unwrap_or_default),
            tools: changed(&self.tools, &next.tools),
            options: changed(&self.options, &next.options),
            output: changed(&self.output, &next.output).map(Option::unwrap_or_default),
        }
    }

    pub fn changed(&self, changes: HeadChanges) -> Self {
        let old = self.clone();
        Self {
            model: changes.model.unwrap_or(old.model),
            system: changes.system.or(old.system).filter(|system| !system.is_empty()),
            tools: changes.tools.unwrap_or(old.tools),
            options: changes.options.unwrap_or(old.options),
            output: changes.output.or(old.output).filter(|schema| !schema.is_empty()),
        }
    }

    pub fn with_messages(self, messages: Vec<Arc<Message>>) -> ModelRequest {
        let Self { model, system, tools, options, output } = self;
        ModelRequest { model, system, messages, tools, options, output, skips_cache: false }
    }
}

/// The size of a model's context window, as its server stated it in an overflow.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearnedWindow {
    pub model: String,
    pub tokens: u64,
    /// The provider's `contextWindow` at the time.
    pub configured: Option<u64>,
}

/// The facts of one finished model call.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(optional_fields)]
pub struct ModelCall {
    pub model: String,
    pub stop_reason: String,
    pub usage: Option<TokenUsage>,
    pub cost_usd: Option<f64>,
    pub latency_ms: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replied {
    /// This is absent if a hook dropped it.
    pub message: Option<Arc<Message>>,
    pub call: ModelCall,
    /// Why a call cannot run, by its id.
    #[serde(rename = "faults", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub call_errors: BTreeMap<String, String>,
    /// The reason, if a hook stopped the agent.
    pub review: Option<String>,
    /// The reply is no answer, even without calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: bool,
    /// The size of the context, where the call's usage does not tell it.
    pub context_tokens: Option<u64>,
}

/// What was streamed of a reply that never became whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct PartialReply {
    pub text: String,
    pub thinking: String,
}

/// The host has checked the shape of a citation or an attachment, and is the only one to look inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum BufferChange {
    Citation(Dict),
    Attachment(Dict),
    Clear,
}

/// What to do about a call that a crash cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    /// A person is asked whether it took effect.
    Ask,
    /// It is idempotent, and runs again.
    Repeat,
    /// Sub-agents do the work, and the log has their progress.
    Continue,
    /// The client does the work, and the call only waits for its result.
    Await,
}

/// The nth checkpoint or interrupt of this name within its enclosing checkpoint, from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, PartialOrd, Ord, TS)]
pub struct PathSegment {
    pub name: String,
    pub nth: u32,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub call_id: String,
    pub content: Vec<ContentBlock>,
    pub error: Option<ToolErrorCode>,
    pub duration_ms: u64,
    pub ask: Option<UserInteraction>,
    /// The reason, if a hook stopped the agent.
    pub review: Option<String>,
    /// The answer, if a hook finished the run.
    pub finish: Option<String>,
    /// The model is sent this after the content, if the call ran with other arguments than it wrote.
    pub note: Option<String>,
    pub loaded: Option<Loaded>,
    /// The whole text of a result that was offloaded. `content` then has its start.
    pub whole: Option<String>,
}

/// What a call has brought into its conversation for good.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loaded {
    /// The model is offered these deferred tools from now on.
    Tools(Vec<String>),
    /// The call's content is the instructions of the skill with this name.
    Skill(String),
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitOpening {
    pub id: String,
    pub kind: WaitKind,
    pub reason: String,
    pub payload: Option<Dict>,
    pub call: Option<ToolCall>,
    /// An interrupt, a timer and a wait for a signal have the place in user code that awaits them.
    pub site: Option<Site>,
    pub expires_at: Option<Millis>,
}

impl WaitOpening {
    /// Whether that code awaits it for that tool call.
    pub fn is_of(&self, code: UserCode, call_id: &str) -> bool {
        self.site.as_ref().is_some_and(|site| site.code == code)
            && self.call.as_ref().is_some_and(|it| it.id == call_id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub code: UserCode,
    pub path: Vec<PathSegment>,
}

/// The code that can be entered again after a stored interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserCode {
    Tool,
    PreActing,
    PreReasoning,
    Reconcile,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[ts(rename = "WaitOutcome")]
pub enum Closing {
    Decided { decision: Dict },
    TimedOut,
    Withdrawn,
}

/// The call that started a sub-agent.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub parent: ConversationId,
    pub call_id: String,
    pub job: Option<String>,
    /// The call is to an agent as a tool, so the child's name is not one of its parent's sub-agents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_agent_tool: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub description: String,
    pub status: StepStatus,
    pub job: Option<Job>,
}

/// A step that a sub-agent does. Its description is the sub-agent's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub agent: String,
    pub depends_on: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Miss {
    Plan,
    Output,
}
