//! What a run tells the host, which is the JavaScript that runs the user's code.

use super::*;
use serde::Serialize;
use serde_with::skip_serializing_none;
use std::sync::Arc;
use ts_rs::TS;

/// Names something that a run has in flight: a host call, or a model call.
pub type OpId = u32;
/// Names a call to `run` or `resume`. The one that began the run is 0.
pub type CallerId = u32;
/// Names a call to `ctx.step()` or `interrupt()` until its promise is settled.
pub type RequestId = u32;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[ts(optional_fields)]
pub enum HostEvent {
    /// The run has passed its first checks.
    Started {
        run_id: String,
        context: RunContext,
        /// The run has collected these before this activation.
        buffers: StoredBuffers,
        /// A `resume` has found the run succeeded, and only fetches its result.
        is_over: bool,
        /// The conversation has been handed off to this agent.
        speaker: Option<String>,
    },
    /// An idle session is being summarised. This takes the place of `Started`, and describes the latest run.
    Compacting { run_id: String, context: RunContext },
    /// A call to `resume` has joined the run.
    Joined { caller: CallerId },
    /// A sub-agent has started, or was at work when the run resumed. The event's conversation is its own.
    Child {
        run_id: String,
        agent_name: String,
        parent: ConversationId,
        tool_call_id: String,
        /// This is set if it is an agent as a tool.
        tool: Option<Handle>,
        speaker: Option<String>,
    },
    /// Another agent speaks in the conversation from here on.
    Handoff { from: String, to: String, is_back: bool },
    /// A sub-agent has ended.
    ChildEnded { conclusion: Conclusion, usage: TokenUsage },
    /// The host's copy of the conversation lacks this.
    Mirror(Box<MirrorUpdate>),
    /// This is the system prompt of the next model call, for steering hooks. It is empty if there is none.
    System { text: String },
    /// The conversation has made this many model calls.
    Iteration { count: u64 },
    /// A model call begins with these messages, for onLLMStart.
    Reasoning { messages: Vec<Piece> },
    /// The reply to the model call that begins may be the answer, which must be JSON.
    ExpectsOutput,
    /// The deltas of the current reply are taken back.
    Discard { reason: DiscardReason },
    /// A model call has failed, and another attempt follows.
    Retry { attempt: u32, delay_ms: u64, error: Error },
    /// A model's reply is stored. It has no `message` if a hook dropped it.
    Replied { message: Option<Arc<Message>>, call: ModelCall },
    /// A model call has failed for good.
    ModelFailed { error: Error },
    /// A call has started whose work sub-agents or the runtime do.
    Delegated { call: ToolCall },
    /// A tool call's result is stored.
    ToolEnded { tool_call_id: String, name: String, result: String, error: Option<ToolErrorCode>, duration_ms: u64 },
    /// The plan has changed.
    Plan { plan: Vec<PlanStep>, change: PlanChange },
    /// This is the trajectory's view of a record, for onEvent.
    Event(Box<PackedEvent>),
    /// The records up to `seq` are stored.
    Persisted { seq: u64 },
    /// A wait has opened. If an `interrupt()` awaits it, `request` names that.
    Waiting { wait: Box<Wait>, request: Option<RequestId> },
    /// A wait was decided.
    Decided { id: String, decision: Dict },
    /// The conversation has its answer, for onFinish.
    Finished { answer: String, stats: RunStats },
    /// Something failed, and the run goes on.
    Warning { error: Error },
    /// The run goes on with less than it had. This is for the developer, and is no failure.
    Shortfall { message: String, lacks_deps: bool },
    /// The host is to run user code, and to reply under this id.
    Call { id: OpId, call: HostCall },
    /// The run no longer waits for this host call, or soon will not.
    Abort { id: OpId, error: Error },
    /// The promise of a `ctx.step()` or an `interrupt()` has its outcome.
    Settle { request: RequestId, settlement: Settlement },
    /// The run is aborting its work.
    Cancelling,
    /// The session is free, and the run sleeps until it is sent something or, if it is `timed`, until a deadline.
    /// `commands` counts those that it has dealt with, so that the host can tell if one is still under way.
    Parked { timed: bool, commands: u64 },
    /// One caller has its outcome. With no `caller`, the run is over for all of them.
    Done { caller: Option<CallerId>, outcome: Box<Outcome> },
    /// A piece of a reply has arrived.
    #[serde(untagged)]
    Delta(Delta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum DiscardReason {
    Retry,
    Replaced,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, TS)]
#[serde(tag = "type", rename_all = "snake_case")]
#[ts(optional_fields)]
pub enum Settlement {
    /// The checkpoint has no record yet, so its function is to run.
    Run,
    /// The checkpoint's record is stored. `json` is absent for `undefined`.
    Recorded { json: Option<String> },
    /// The interrupt has its decision.
    Decided { decision: Dict },
    /// The timer has run out.
    Elapsed,
    /// The promise is to reject.
    Rejected { error: Error },
}
