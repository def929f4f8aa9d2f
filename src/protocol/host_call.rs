//! The calls that a run makes into the user's code, and the replies to them. Each call has one reply of its own name.

use super::*;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// The host begins each call once the observers before it have settled, and replies once.
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum HostCall {
    /// Runs no code, so its reply only says that the observers have settled.
    Sync,
    /// Gives the system prompt, once for each run.
    Prompt { input: String },
    /// Runs onInput.
    Input { messages: Vec<Message>, guards: Guards },
    /// Runs onPreReasoning.
    PreReasoning { model: String, options: Box<GenerateOptions>, messages: Vec<Piece>, tools: Vec<String> },
    /// Calls a provider's `apiKey` function, before each attempt.
    ApiKey { provider: Handle },
    /// Calls a provider that is written in JavaScript.
    Chat { provider: Handle, head: Box<RequestHead>, messages: Vec<Piece>, summarises: bool },
    /// Runs onPostReasoning.
    PostReasoning { model: String, options: Box<GenerateOptions>, message: Message },
    /// Checks a tool's arguments against its Standard Schema.
    CheckArgs { tool: Handle, args: Dict },
    /// Runs onPreActing.
    PreActing { call: ToolCall, guards: Guards },
    /// Calls a tool's `requireApproval` function.
    NeedsApproval { tool: Handle, args: Dict },
    /// Runs onToolApproval.
    Approve { call: ToolCall },
    /// Runs a tool.
    Execute { tool: Handle, call: ToolCall, idempotency_key: String },
    /// Asks a tool what came of a call that was cut off.
    Reconcile { tool: Handle, call: ToolCall, idempotency_key: String },
    /// Runs onPostActing.
    PostActing { call: ToolCall, content: Vec<ContentBlock>, is_error: bool, guards: Guards },
    /// Checks an answer against its Standard Schema.
    CheckOutput { json: String },
}

/// The conversations whose hooks a tool call or an input must pass, in order.
pub type Guards = Vec<ConversationId>;

/// Any reply but the call's own fails the run, except as the last three say. An `error` says why a schema refuses.
#[derive(Clone, Debug, Deserialize, TS)]
#[serde(tag = "type", rename_all = "snake_case")]
#[ts(optional_fields)]
pub enum HostReply {
    Sync,
    Prompt {
        system: String,
    },
    Input(InputReply),
    PreReasoning(Box<PreReasoningReply>),
    ApiKey {
        key: String,
    },
    Chat(CustomReply),
    PostReasoning(Box<PostReasoningReply>),
    CheckArgs {
        error: Option<String>,
    },
    PreActing(Box<PreActingReply>),
    NeedsApproval {
        needed: bool,
    },
    Approve {
        decision: Dict,
    },
    Execute(ToolOutput),
    Reconcile {
        finding: Reconciliation,
    },
    PostActing(Box<PostActingReply>),
    CheckOutput {
        error: Option<String>,
    },
    /// A provider's `chat` threw, and the run may try again.
    ChatFailed(ChatError),
    /// The code threw, and the host keeps the value under the call's id. What a tool throws goes to the model.
    Threw {
        message: String,
    },
    /// A tool threw after it had read `ctx.deps`, which its run began with and now lacks.
    LackedDeps,
    /// A tool or onPreActing was not entered, since the run was being stopped by then.
    NotRun,
}

/// What a chain of hooks of any kind may do.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct HookEdits {
    /// The names of the hooks that changed anything.
    pub changed_by: Vec<String>,
    pub system: Vec<SystemEdit>,
}

impl HookEdits {
    /// Joins the edits of two chains. What both did counts once, since they may well be the same hooks.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.changed_by.retain(|name| !later.changed_by.contains(name));
        self.system.retain(|edit| !later.system.contains(edit));
        Self { changed_by: [self.changed_by, later.changed_by].concat(), system: [self.system, later.system].concat() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[ts(optional_fields)]
pub struct InputReply {
    pub edits: HookEdits,
    pub messages: Option<Vec<Message>>,
    pub reject: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct PreReasoningReply {
    pub edits: HookEdits,
    pub messages: Option<Vec<Piece>>,
    pub options: Option<GenerateOptions>,
    pub active_tools: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct PostReasoningReply {
    pub edits: HookEdits,
    pub message: Option<Message>,
    pub drop_message: Option<bool>,
    pub goto: Option<Vec<Message>>,
    pub review: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct PreActingReply {
    pub edits: HookEdits,
    pub args: Option<Dict>,
    pub deny: Option<String>,
    pub result: Option<ToolOutput>,
    pub require_approval: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[ts(optional_fields)]
pub struct PostActingReply {
    pub edits: HookEdits,
    pub result: Option<ToolOutput>,
    pub review: Option<String>,
    pub finish: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct ToolOutput {
    pub content: Vec<ContentBlock>,
    pub is_error: bool,
    pub ask: Option<UserInteraction>,
}

/// What a tool's `reconcile` has found out.
#[derive(Clone, Debug, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Reconciliation {
    /// The call took its course, with this result.
    Ended(ToolOutput),
    /// The call took no effect, and may run again.
    Retry,
    Unknown,
}

impl ToolOutput {
    pub fn text(text: impl Into<String>, is_error: bool) -> Self {
        Self { content: vec![ContentBlock::text(text)], is_error, ask: None }
    }
}

#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct CustomReply {
    pub content: Vec<ContentBlock>,
    pub usage: Option<TokenUsage>,
    pub stop_reason: Option<String>,
    /// Why a call cannot run, with its index in `content`.
    pub faults: Option<Vec<(usize, String)>>,
}

/// What could be read off the value that a provider in the host threw.
#[derive(Clone, Debug, Default, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(optional_fields)]
pub struct ChatError {
    pub message: String,
    pub code: Option<String>,
    pub status: Option<u16>,
    pub retry_after_ms: Option<u64>,
    pub should_retry: Option<bool>,
    pub request_id: Option<String>,
}

impl From<CustomReply> for Reply {
    fn from(CustomReply { content, usage, stop_reason, faults }: CustomReply) -> Self {
        let has_calls = content.iter().any(|block| matches!(block, ContentBlock::ToolUse { .. }));
        let stop_reason = stop_reason.unwrap_or_else(|| if has_calls { "tool_calls" } else { "stop" }.into());
        // Code that returns a reply means it as one, whatever word it has for the ending.
        let ending = Ending::of(&stop_reason).unwrap_or_default();
        Self { content, faults: faults.into_iter().flatten().collect(), ending, stop_reason, usage, ..Self::default() }
    }
}

impl From<ChatError> for Error {
    /// A throw with neither one of our codes nor a status is most likely a bug, which no retry would repair.
    fn from(ChatError { message, code, status, retry_after_ms, should_retry, request_id }: ChatError) -> Self {
        let refusal = code_of_refusal(status, code.as_deref().as_slice(), &message);
        let named = code.and_then(|code| serde_json::from_value(code.into()).ok());
        let code = named.or(refusal).or(status.map(ErrorCode::of_status)).unwrap_or(ErrorCode::Internal);
        Self { status, retry_after_ms, should_retry, request_id, ..code.error(message) }
    }
}
