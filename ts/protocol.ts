// Generated from the Rust types by `npm run generate`. Do not edit.

type JsonValue = unknown

/**
 * One atomic write.
 */
export type Append = { lease: Lease,
/**
 * How many records the log must have before these.
 */
expectedSeq: number,
/**
 * One or more lines of JSON, with no raw NUL.
 */
records: Array<string>,
/**
 * Never 'crashed', which a store derives.
 */
status: SessionStatus,
/**
 * Replaces the session's open waits. Absent if they did not change.
 */
waits?: Array<StoredWait>,
/**
 * This write and all before it must outlast a power cut. Any other must outlast the process.
 */
durable: boolean, };

export type Conclusion = { "status": "succeeded", answer: string, structured: boolean, } | { "status": "waiting_for_user", pending: Array<Wait>, } | { "status": "interrupted" } | { "status": "failed", error: ErrorData, };

/**
 * A part of a message.
 */
export type ContentBlock = { "type": "text", text: string, } | { "type": "thinking", text: string, provider_data?: JsonValue, } | { "type": "image" } & Media | { "type": "file" } & Media | { "type": "tool_use", id: string, name: string, input: { [key in string]: JsonValue }, provider_data?: JsonValue, } | { "type": "tool_result", tool_use_id: string, content: Array<ContentBlock>, is_error?: boolean, };

/**
 * A sub-agent as its file defines it.
 */
export type DefinitionFile = { name: string, description: string, systemPrompt: string,
/**
 * Names of the parent's tools, with `*` as a wildcard.
 */
tools: Array<string>, maxIterations?: number, strategy?: 'react' | 'plan-solve' | 'fusion' | 'orchestrator',
/**
 * A JSON Schema, not yet compiled.
 */
output?: { [key in string]: JsonValue }, };

/**
 * Why something failed. Later releases add codes.
 */
export type ErrorCode = "rate_limited" | "server_error" | "network" | "timeout" | "bad_stream" | "auth" | "quota" | "bad_request" | "context_overflow" | "truncated" | "content_filter" | "max_iterations" | "budget_exceeded" | "invalid_output" | "input_rejected" | "hook_failed" | "replay_diverged" | "session_busy" | "session_not_found" | "session_waiting" | "not_pending" | "superseded" | "storage" | "cancelled" | "invalid_argument" | "limit_exceeded" | "internal";

/**
 * An error as it crosses to JavaScript, which makes an `AgentError` of it.
 */
export type ErrorData = { code: ErrorCode, message: string,
/**
 * The HTTP status of a failed model call.
 */
status?: number,
/**
 * How long the server asked us to wait.
 */
retryAfterMs?: number,
/**
 * Set on a model call's failure alone.
 */
attempts?: number,
/**
 * The id under which JavaScript keeps the value that user code threw.
 */
cause?: number, };

/**
 * How all tool calls went, and those of each tool.
 */
export type EvaluatorStats = { perTool: { [key in string]: ToolStats }, totalCalls: number, successes: number, failures: number,
/**
 * From 0 to 1.
 */
successRate: number, avgLatencyMs: number,
/**
 * Percentiles are at most 2% too high.
 */
p50LatencyMs: number, p99LatencyMs: number, errors: { [key in ToolErrorCode]?: number }, };

/**
 * An entry as the notebook keeps it.
 */
export type Finding = { id: string,
/**
 * How often it was added.
 */
count: number, category: string, description: string, cause: string, suggestion: string, sessionId?: string, };

/**
 * Settings of a model call. A hook's are laid over the agent's, and the agent's over the provider's.
 */
export type GenerateOptions = { temperature?: number, topP?: number,
/**
 * The most tokens that a reply may have.
 */
maxTokens?: number, stop?: Array<string>, toolChoice?: ToolChoice, reasoningEffort?: string,
/**
 * Merged into the request body as it is.
 */
extraBody?: { [key in string]: JsonValue }, };

/**
 * One holder's claim on a session. The token is new for each `acquire`, and fences earlier holders out.
 */
export type Lease = { sessionId: string, token: string, };

/**
 * An image or a file: base64 in `data`, or a `url` that the model's server fetches.
 */
export type Media = { mime: string, data?: string, url?: string, name?: string, };

/**
 * Something worth knowing in a later run.
 */
export type Memory = { name: string, description: string,
/**
 * Markdown. It reads back with `\n` for line ends, and without blank lines before it or space after it.
 */
content: string, };

/**
 * Memories, and a warning for each file that needs a person's attention.
 */
export type MemoryList = { memories: Array<Memory>, warnings: Array<string>, };

/**
 * A memory if there is one, and a warning for each file that needs a person's attention.
 */
export type MemoryLookup = { memory?: Memory, warnings: Array<string>, };

/**
 * One turn of a conversation. A tool's result is a 'tool' message that follows its call directly.
 */
export type Message = { role: Role, content: Array<ContentBlock>, id?: string,
/**
 * Stored with the message, and never sent to a model.
 */
metadata?: { [key in string]: JsonValue }, };

/**
 * Everything that a provider is given for one model call.
 */
export type ModelRequest = { model: string, system: string | null, messages: Array<Message>, tools: Array<ToolSpec>, options: GenerateOptions,
/**
 * The JSON Schema that the answer must fit.
 */
output?: { [key in string]: JsonValue }, };

/**
 * A mistake, and how to avoid it.
 */
export type NotebookEntry = { category: string, description: string, cause: string, suggestion: string, sessionId?: string, };

export type Outcome = { conclusion: Conclusion, partialAnswer: string, stats: RunStats, plan?: Array<PlanStep>, messages: Array<Message>, };

/**
 * A step of a plan, or an orchestrator's job.
 */
export type PlanStep = { id: string, description: string, status: StepStatus, };

/**
 * What to add to a system prompt.
 */
export type Recalled = {
/**
 * Absent if no note is relevant.
 */
text?: string,
/**
 * What could not be read.
 */
warnings: Array<string>, };

/**
 * What `renew` found.
 */
export type Renewal = {
/**
 * The tokens that no longer hold their session.
 */
lost: Array<string>,
/**
 * In the order in which they were left.
 */
requests: Array<StoredRequest>, };

/**
 * Who a message is from.
 */
export type Role = "system" | "user" | "assistant" | "tool";

/**
 * What a run has used, with its sub-agents and across resumes.
 */
export type RunStats = {
/**
 * The agent's own model calls, without its sub-agents'.
 */
iterations: number,
/**
 * Calls that started.
 */
toolCalls: number, usage: TokenUsage,
/**
 * Present if the provider has `pricing`.
 */
costUsd?: number,
/**
 * Without the time spent waiting for a person.
 */
durationMs: number, };

/**
 * A session in brief.
 */
export type SessionInfo = { id: string, status: SessionStatus,
/**
 * When its last record was stored, in milliseconds since the epoch.
 */
updatedAt: number, };

/**
 * A page of sessions. `cursor` is absent on the last.
 */
export type SessionPage = { sessions: Array<SessionInfo>, cursor?: string, };

/**
 * Where a session's latest run stands. 'crashed' is 'running' with nobody holding the session.
 */
export type SessionStatus = "idle" | "running" | "crashed" | "failed" | "succeeded" | "waiting_for_user" | "interrupted";

/**
 * Where a step of a plan stands.
 */
export type StepStatus = "pending" | "running" | "done" | "failed" | "skipped";

/**
 * Asks for one page.
 */
export type StoreQuery = {
/**
 * Of the session id, taken literally. May be empty.
 */
prefix: string,
/**
 * At least 1.
 */
limit: number,
/**
 * From the page before. Its form is the store's own; one that is not is 'invalid_argument'.
 */
cursor?: string,
/**
 * For `list` alone.
 */
status?: SessionStatus, };

/**
 * A request to cancel or steer, for the holder of `token`.
 */
export type StoredRequest = { token: string, request: string, };

/**
 * A session and a stretch of its log, read at one instant.
 */
export type StoredSession = { info: SessionInfo,
/**
 * How many records the whole log has.
 */
seq: number, records: Array<string>, };

/**
 * An open wait, kept apart from the log so that an inbox needs no log read.
 */
export type StoredWait = { id: string, since: number,
/**
 * Opaque text.
 */
data: string, };

/**
 * A page of the `data` of open waits. `cursor` is absent on the last.
 */
export type StoredWaitPage = { waits: Array<string>, cursor?: string, };

/**
 * Prompt tokens include cache reads and writes; completion tokens include reasoning.
 */
export type TokenUsage = { promptTokens: number, completionTokens: number, totalTokens: number, cachedTokens?: number, cacheWriteTokens?: number, reasoningTokens?: number, };

/**
 * A model's request to run a tool. `id` is unique in the session.
 */
export type ToolCall = { id: string, name: string, args: { [key in string]: JsonValue }, };

/**
 * One finished tool call.
 */
export type ToolCallSample = { toolName: string, success: boolean,
/**
 * A failure without one counts as `execution_failure`.
 */
errorCode?: ToolErrorCode, durationMs: number, };

/**
 * Whether the model may, must or must not call a tool.
 */
export type ToolChoice = "auto" | "none" | "required" | { name: string, };

/**
 * Why a tool call gave the model an error.
 */
export type ToolErrorCode = "unknown_tool" | "invalid_arguments" | "denied" | "execution_failure" | "timeout" | "cancelled";

/**
 * A tool as a model sees it.
 */
export type ToolSpec = { name: string, description: string,
/**
 * JSON Schema.
 */
parameters: { [key in string]: JsonValue }, };

/**
 * How some tool calls went. With no calls, each figure is 0.
 */
export type ToolStats = { totalCalls: number, successes: number, failures: number,
/**
 * From 0 to 1.
 */
successRate: number, avgLatencyMs: number,
/**
 * Percentiles are at most 2% too high.
 */
p50LatencyMs: number, p99LatencyMs: number, errors: { [key in ToolErrorCode]?: number }, };

/**
 * Something that a run needs a person to decide.
 */
export type Wait = { id: string, kind: WaitKind, reason: string, payload?: { [key in string]: JsonValue }, toolCall?: ToolCall,
/**
 * The root session, also when a sub-agent waits.
 */
sessionId: string, agentName: string,
/**
 * The run's `context.metadata`.
 */
metadata?: { [key in string]: JsonValue }, since: number, };

/**
 * Why a run waits. Later releases add kinds.
 */
export type WaitKind = "interrupt" | "approval" | "review" | "question" | "tool_in_doubt";
