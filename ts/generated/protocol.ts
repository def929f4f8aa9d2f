// Generated from the Rust code by `npm run generate`. Do not edit.

type JsonValue = unknown

/**
 * What came of `addToInbox`. A 'duplicate' names what has the `requestId`, or else the item with the same id.
 */
export type Admission = { "outcome": "added" } | { "outcome": "duplicate", id: string, } | { "outcome": "busy" };

/**
 * The agent that does a tool's work, in a conversation of its own.
 */
export type AgentTool = { name: string, output?: { [key in string]: JsonValue }, checksOutput: boolean, };

/**
 * The wire API that a server speaks.
 */
export type Api = "chat" | "responses" | "messages";

/**
 * One atomic write. A store with no inbox can pass over the fields that follow `durable`.
 */
export type Append = { lease: Lease,
/**
 * How many records the log must have before these.
 */
expectedSeq: number,
/**
 * Lines of JSON, with no raw NUL. Only a store with an inbox is ever given none, which leaves `updatedAt` alone.
 */
records: Array<string>,
/**
 * This is never 'crashed', which a store derives.
 */
status: SessionStatus,
/**
 * These replace the session's open waits. The field is absent if they did not change.
 */
waits?: Array<StoredWait>,
/**
 * This write and all before it must outlast a power cut. Any other must outlast the process.
 */
durable: boolean,
/**
 * The session is this agent's from now on. If the field is absent, it stays whose it was.
 */
agentName?: string,
/**
 * Like the status, this is replaced by every append.
 */
stoppedBy?: StoppedBy,
/**
 * The field is absent if the schedule did not change.
 */
schedule?: Schedule,
/**
 * The ids of the inbox items that this write removes. If one of them is gone, the append gives false.
 */
taken?: Array<string>,
/**
 * The session has these from now on. One that it has already keeps its `takenBy`.
 */
requestIds?: Array<StoredRequestId>,
/**
 * The session no longer has these. They are removed before `requestIds` are added.
 */
freedRequestIds?: Array<string>, };

export type Approval = "never" | "always" | "ask";

/**
 * A budget covers a run and its sub-agents together, across resumes. Waits do not count. `maxCostUsd` needs `pricing`.
 */
export type Budget = { maxTokens?: number, maxCostUsd?: number, maxToolCalls?: number, maxDurationMs?: number, };

/**
 * The host has checked the shape of a citation or an attachment, and is the only one to look inside it.
 */
export type BufferChange = { "citation": { [key in string]: JsonValue } } | { "attachment": { [key in string]: JsonValue } } | "clear";

/**
 * What could be read off the value that a provider in the host threw.
 */
export type ChatError = { message: string, code?: string, status?: number, retryAfterMs?: number, shouldRetry?: boolean, requestId?: string, };

/**
 * A worker's request for due sessions.
 */
export type Claim = { agentName: string,
/**
 * With this, no other session is taken. Such a claim has no `deadlines`, and its `nextDueAt` is not read.
 */
sessionId?: string,
/**
 * Each lease gets one of these, so their number is the most sessions to take.
 */
tokens: Array<string>,
/**
 * A crashed session with this many tries or more is passed over.
 */
crashedTryLimit?: number,
/**
 * A claimable session with no tries is also due once one of its waits has reached its deadline.
 */
deadlines: Array<WaitDeadline>, };

export type ClaimTicket = { number: number,
/**
 * The output schema, in case the claim begins a new run.
 */
output?: { [key in string]: JsonValue }, };

/**
 * What `claimDue` took.
 */
export type Claimed = { now: number, sessions: Array<ClaimedSession>,
/**
 * The earliest due time or deadline of the agent's that is still to come.
 */
nextDueAt?: number, };

/**
 * A run for the host to start under `claim`, or else to hand back.
 */
export type ClaimedRun = { claim: number, sessionId: string, runId: string, context: RunContext, };

/**
 * A session that a worker now holds.
 */
export type ClaimedSession = { lease: Lease,
/**
 * How many records it has.
 */
seq: number,
/**
 * The count includes this claim.
 */
tries: number, crashed: boolean, };

export type Command = { "reply": { id: number, reply: HostReply, } } | { "delta": { id: number, delta: Delta, } } | { "beginCheckpoint": { id: number, request: number, path: Array<PathSegment>, } } | { "endCheckpoint": { id: number, request: number, json?: string, } } | { "failCheckpoint": { id: number, request: number, } } | { "interrupt": Interrupt } | { "continue": { request: number, decision: { [key in string]: JsonValue }, } } | { "hold": { id?: number, request: number, timeoutMs?: number, } } | { "release": { request: number, } } | { "steer": Steer } | { "join": Join } | "wake" | { "buffer": BufferChange } | "cancel" | { "close": { drainMs: number, cutOff?: CutOff, } };

export type Compaction = { maxTokens?: number, keepTurns?: number,
/**
 * If this is empty, the agent's own models write the summary.
 */
models: Array<Model>, };

export type Conclusion = { "status": "succeeded", answer: string, structured: boolean, } | { "status": "waiting_for_user", pending: Array<Wait>, } | { "status": "interrupted" } | { "status": "failed", error: ErrorData, };

/**
 * A part of a message.
 */
export type ContentBlock = { "type": "text", text: string, provider_data?: JsonValue, } | { "type": "thinking", text: string, provider_data?: JsonValue, } | { "type": "image" } & Media | { "type": "file" } & Media | { "type": "tool_use", id: string, name: string, input: { [key in string]: JsonValue }, provider_data?: JsonValue, } | { "type": "tool_result", tool_use_id: string, content: Array<ContentBlock>, is_error?: boolean, };

export type CustomReply = { content: Array<ContentBlock>, usage?: TokenUsage, stopReason?: string,
/**
 * Why a call cannot run, with its index in `content`.
 */
faults?: Array<[number, string]>, };

/**
 * A part of the history that a model is sent shorter, or not at all.
 */
export type Cut = {
/**
 * How many bytes of its text stay, half from the start and half from the end.
 */
kept: number,
/**
 * The model reads this in place of the rest. Reasoning is left out with no note.
 */
note: string,
/**
 * This is true for a message that a hook made, or a summary. `message` is then no index of the history.
 */
is_made?: boolean,
/**
 * The message's index in the conversation's history.
 */
message: number,
/**
 * The block's index in that message, where a tool result counts as the blocks within it.
 */
part: number, };

/**
 * What becomes of a call that is not `idempotent` and is still at work when a shutdown can wait no longer.
 */
export type CutOff = "tell_model" | "in_doubt";

/**
 * What a worker decides if nobody has, `afterMs` after a wait of this kind has opened.
 */
export type Deadline = { kind: WaitKind, afterMs: number, decision: { [key in string]: JsonValue }, };

/**
 * A sub-agent as its file defines it.
 */
export type DefinitionFile = { name: string, description: string, systemPrompt: string,
/**
 * These name tools of the parent, and `*` in a name is a wildcard.
 */
tools: Array<string>,
/**
 * These are taken out of `tools`.
 */
disallowedTools?: Array<string>, maxIterations?: number, strategy?: 'react' | 'plan-solve' | 'fusion' | 'orchestrator',
/**
 * This is the JSON Schema of the sub-agent's answer.
 */
output?: { [key in string]: JsonValue }, };

/**
 * The sub-agents of a folder, in order of name, and what its author should know.
 */
export type DefinitionFolder = { definitions: Array<DefinitionFile>,
/**
 * By sub-agent, each tool that its file refuses by name, with the other names that this may have here.
 */
refusals: { [key in string]: Array<Array<string>> }, warnings: Array<string>, };

/**
 * One item of the outbox.
 */
export type Delivery = [number, Array<RunOutput>] | { to: number, result: { Ok : JsonValue } | { Err : ErrorData }, } | StoreRequest;

/**
 * A piece of a reply, for display while it is being written.
 */
export type Delta = { "type": "token", data: string, } | { "type": "thinking", data: string, } | { "type": "tool_call_delta", index: number, name: string, data: string,
/**
 * The model's own id for the call comes with the first piece, if it is known by then.
 */
id?: string, };

export type DiscardReason = "retry" | "replaced";

/**
 * Where a model is served, and how to be let in.
 */
export type EndpointConfig = { api: Api, baseUrl: string, apiKey?: string, headers: { [key in string]: string }, idleTimeoutMs: number, maxConcurrent?: number,
/**
 * No API was named, so a request that Chat Completions refuses may go to Responses instead.
 */
mayUseResponses?: boolean, };

/**
 * Why something failed. Later releases add codes.
 */
export type ErrorCode = "rate_limited" | "server_error" | "network" | "timeout" | "bad_stream" | "auth" | "quota" | "bad_request" | "context_overflow" | "truncated" | "content_filter" | "max_iterations" | "budget_exceeded" | "invalid_output" | "input_rejected" | "hook_failed" | "replay_diverged" | "crash_test_failed" | "session_busy" | "session_not_found" | "session_waiting" | "not_pending" | "superseded" | "storage" | "cancelled" | "invalid_argument" | "limit_exceeded" | "internal" | "too_many_attempts";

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
 * The server's own word on whether to try again, which overrides the code's.
 */
shouldRetry?: boolean,
/**
 * The vendor's id of the failed request.
 */
requestId?: string,
/**
 * Only a model call's failure has this.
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
 * The rate is from 0 to 1.
 */
successRate: number, avgLatencyMs: number,
/**
 * Percentiles are at most 2% too high.
 */
p50LatencyMs: number, p99LatencyMs: number, errors: { [key in ToolErrorCode]?: number }, };

/**
 * Where an event stands in its session.
 */
export type EventStamp = { session_id: string, run_id: string,
/**
 * Rises through the session, with gaps.
 */
seq: number, at: number,
/**
 * The hooks that changed this step.
 */
changed_by?: Array<string>, };

/**
 * An entry as the notebook keeps it.
 */
export type Finding = { id: string,
/**
 * This counts how often the entry was added.
 */
count: number, category: string, description: string, cause: string, suggestion: string, sessionId?: string, };

/**
 * One batch of sessions to delete.
 */
export type FinishedQuery = { updatedBefore: number,
/**
 * The session ids must start with this, which is taken literally and may be empty.
 */
prefix: string, limit: number,
/**
 * A session with an inbox item of one of these topics is spared.
 */
unlessTopics: Array<string>, };

/**
 * Settings of a model call. A hook's are merged over the agent's, and the agent's over the provider's.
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
 * What differs from the conversation's request before. An empty `system` or `output` stands for none.
 */
export type HeadChanges = { model?: string, system?: string, tools?: Array<ToolSpec>, options?: GenerateOptions, output?: { [key in string]: JsonValue }, };

/**
 * What a chain of hooks of any kind may do.
 */
export type HookEdits = {
/**
 * The names of the hooks that changed anything.
 */
changedBy: Array<string>, system: Array<SystemEdit>, };

export type HookName = "onLLMStart" | "onLLMEnd" | "onLLMError" | "onToolStart" | "onToolEnd" | "onToolError" | "onThought" | "onPlanCreated" | "onPlanRevised" | "onFinish" | "onEvent" | "onInput" | "onPreReasoning" | "onPostReasoning" | "onPreActing" | "onPostActing";

/**
 * The host begins each call once the observers before it have settled, and replies once.
 */
export type HostCall = { "type": "sync" } | { "type": "prompt", input: string, } | { "type": "input", messages: Array<Message>, guards: Array<number>, } | { "type": "pre_reasoning", model: string, options: GenerateOptions, messages: Array<Piece>, tools: Array<string>, } | { "type": "api_key", provider: number, } | { "type": "chat", provider: number, head: RequestHead, messages: Array<Piece>, summarises: boolean, } | { "type": "post_reasoning", model: string, options: GenerateOptions, message: Message, } | { "type": "check_args", tool: number, args: { [key in string]: JsonValue }, } | { "type": "pre_acting", call: ToolCall, guards: Array<number>, } | { "type": "needs_approval", tool: number, args: { [key in string]: JsonValue }, } | { "type": "approve", call: ToolCall, } | { "type": "execute", tool: number, call: ToolCall, idempotencyKey: string, } | { "type": "reconcile", tool: number, call: ToolCall, idempotencyKey: string, } | { "type": "post_acting", call: ToolCall, content: Array<ContentBlock>, isError: boolean, guards: Array<number>, } | { "type": "check_output", json: string, };

export type HostEvent = { "type": "started", runId: string, context: RunContext,
/**
 * The run has collected these before this activation.
 */
buffers: StoredBuffers,
/**
 * A `resume` has found the run succeeded, and only fetches its result.
 */
isOver: boolean,
/**
 * The conversation has been handed off to this agent.
 */
speaker?: string, } | { "type": "compacting", runId: string, context: RunContext, } | { "type": "joined", caller: number, } | { "type": "child", runId: string, agentName: string, parent: number, toolCallId: string,
/**
 * This is set if it is an agent as a tool.
 */
tool?: number, speaker?: string, } | { "type": "handoff", from: string, to: string, isBack: boolean, } | { "type": "child_ended", conclusion: Conclusion, usage: TokenUsage, } | { "type": "mirror" } & MirrorUpdate | { "type": "system", text: string, } | { "type": "iteration", count: number, } | { "type": "reasoning", messages: Array<Piece>, } | { "type": "expects_output" } | { "type": "discard", reason: DiscardReason, } | { "type": "retry", attempt: number, delayMs: number, error: ErrorData, } | { "type": "replied", message?: Message, call: ModelCall, } | { "type": "model_failed", error: ErrorData, } | { "type": "delegated", call: ToolCall, } | { "type": "tool_ended", toolCallId: string, name: string, result: string, error?: ToolErrorCode, durationMs: number, } | { "type": "plan", plan: Array<PlanStep>, change: PlanChange, } | { "type": "event" } & PackedEvent | { "type": "persisted", seq: number, } | { "type": "waiting", wait: Wait, request?: number, } | { "type": "decided", id: string, decision: { [key in string]: JsonValue }, } | { "type": "finished", answer: string, stats: RunStats, } | { "type": "warning", error: ErrorData, } | { "type": "shortfall", message: string, lacksDeps: boolean, } | { "type": "call", id: number, call: HostCall, } | { "type": "abort", id: number, error: ErrorData, } | { "type": "settle", request: number, settlement: Settlement, } | { "type": "cancelling" } | { "type": "parked", timed: boolean, commands: number, } | { "type": "done", caller?: number, outcome: Outcome, } | Delta;

/**
 * Any reply but the call's own fails the run, except as the last three say. An `error` says why a schema refuses.
 */
export type HostReply = { "type": "sync" } | { "type": "prompt", system: string, } | { "type": "input" } & InputReply | { "type": "pre_reasoning" } & PreReasoningReply | { "type": "api_key", key: string, } | { "type": "chat" } & CustomReply | { "type": "post_reasoning" } & PostReasoningReply | { "type": "check_args", error?: string, } | { "type": "pre_acting" } & PreActingReply | { "type": "needs_approval", needed: boolean, } | { "type": "approve", decision: { [key in string]: JsonValue }, } | { "type": "execute" } & ToolOutput | { "type": "reconcile", finding: Reconciliation, } | { "type": "post_acting" } & PostActingReply | { "type": "check_output", error?: string, } | { "type": "chat_failed" } & ChatError | { "type": "threw", message: string, } | { "type": "lacked_deps" } | { "type": "not_run" };

/**
 * An input, a decision or a signal in a session's inbox.
 */
export type InboxItem = { id: string, topic: string, dueAt: number,
/**
 * The store keeps this text as it is.
 */
data: string, };

export type InputReply = { edits: HookEdits, messages?: Array<Message>, reject?: string, };

/**
 * A session as it stands, with what its log has gained.
 */
export type Inspection = { info: SessionInfo,
/**
 * The next look passes this as `after`.
 */
seq: number, items: Array<TrajectoryItem>,
/**
 * This is absent if the log is as it was.
 */
pending?: Array<Wait>, };

/**
 * A wait as the trajectory shows it. `kind` is the wait's, or for a question the one that the tool gave.
 */
export type Interaction = { id: string, kind: string, payload?: { [key in string]: JsonValue }, reason: string, tool_call?: ToolCall,
/**
 * When a timer ends, or another wait times out.
 */
expires_at?: number, };

/**
 * An `interrupt()`, `sleep()` or `waitFor()` that is stored as a wait. `id` names the host call that raised it.
 */
export type Interrupt = { id: number, request: number, path: Array<PathSegment>, kind: WaitKind, payload?: { [key in string]: JsonValue }, timeoutMs?: number,
/**
 * A timer may have this time in place of `timeout_ms`.
 */
until?: number, };

export type JobSettings = { maxRounds?: number, maxParallelNodes?: number, maxTotalNodes?: number, };

export type Join = { caller: number, resume: Resume, limits: RunLimits, onInterrupt: OnInterrupt, };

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
 * The content is Markdown. It reads back with `\n` for line ends, and without blank space around it.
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
 * Where a message came from, if not from the model or a tool.
 */
export type MessageSource = "input" | "steer" | "answer" | "review" | "hook" | "runtime";

/**
 * What JavaScript's mirror of a conversation lacks.
 */
export type MirrorUpdate = { messages: Array<Message>, head?: HeadChanges, skipped?: SkippedMessages, };

export type Model = { handle: number, name: string,
/**
 * It is written in JavaScript, and not reached over HTTP.
 */
custom: boolean,
/**
 * JavaScript is asked for the API key before each attempt.
 */
asksForKey: boolean, options: GenerateOptions, retry?: RetryOptions, pricing?: Pricing, contextWindow?: number, };

/**
 * The facts of one finished model call.
 */
export type ModelCall = { model: string, stop_reason: string, usage?: TokenUsage, cost_usd?: number, latency_ms: number, };

/**
 * Everything that a provider is given for one model call.
 */
export type ModelRequest = { model: string, system: string | null, messages: Array<Message>, tools: Array<ToolSpec>, options: GenerateOptions,
/**
 * The JSON Schema that the answer must fit.
 */
output?: { [key in string]: JsonValue }, };

/**
 * An item to add to a session's inbox.
 */
export type NewInboxItem = { sessionId: string,
/**
 * A session that has no agent yet becomes this one's.
 */
agentName: string, id: string, topic: string,
/**
 * The default is now.
 */
dueAt?: number, data: string,
/**
 * The session keeps this after the item has gone, as taken by `id`.
 */
requestId?: string,
/**
 * With true, the item is refused if the session is due already, or its schedule lacks the topic. A session with
 * no schedule refuses it while running or waiting.
 */
onlyIfFree?: boolean, };

export type NewRun = { runId: string, context: RunContext, messages: Array<Message>, output?: { [key in string]: JsonValue }, requestId?: string, source?: RunSource, };

/**
 * Where notes are kept.
 */
export type NoteFolder = { dir: string,
/**
 * Each scope names a sub-folder of the scope before it.
 */
scopes: Array<string>, maxEntries?: number, };

export type NoteOp = { "op": "addEntry", folder: NoteFolder, entry: NotebookEntry, } | { "op": "entries", folder: NoteFolder, } | { "op": "searchEntries", folder: NoteFolder, query: string, limit: number, } | { "op": "removeEntry", folder: NoteFolder, id: string, } | { "op": "addMemory", folder: NoteFolder, memory: Memory, } | { "op": "getMemory", folder: NoteFolder, name: string, } | { "op": "memories", folder: NoteFolder, } | { "op": "searchMemories", folder: NoteFolder, query: string, limit: number, } | { "op": "removeMemory", folder: NoteFolder, name: string, } | { "op": "recall", query: string, notebook?: NoteFolder, memories?: NoteFolder, };

/**
 * A mistake, and how to avoid it.
 */
export type NotebookEntry = { category: string, description: string, cause: string, suggestion: string, sessionId?: string, };

/**
 * Something that keeps an agent from carrying a run on.
 */
export type Obstacle = { message: string,
/**
 * If this is set, the obstacle stands only if the tool's Standard Schema rejects the arguments. The host checks
 * that, and adds the faults to the message.
 */
unless_valid?: [number, { [key in string]: JsonValue }], };

export type OnInterrupt = "hold" | "return";

/**
 * A worker with this serves no other session, and is done once that one has nothing due within `linger_ms`.
 */
export type OneSession = { sessionId: string, lingerMs: number, };

export type Opening = { "run": NewRun } | { "resume": Resume } | "compact";

export type Outcome = { conclusion: Conclusion,
/**
 * This is who spoke last. It is absent if no run has begun.
 */
agentName?: string, partialAnswer: string, stats: RunStats,
/**
 * No earlier outcome of the session has reported this usage, in this process or another.
 */
newUsage: TokenUsage, plan?: Array<PlanStep>, messages: Array<Message>,
/**
 * This is set if the outcome was read from the log, since the caller may not know whose it is.
 */
runId?: string,
/**
 * This is set with `run_id`. Otherwise the host has them already.
 */
buffers?: StoredBuffers,
/**
 * This is set if the run failed, and a worker will take it up again.
 */
retryAt?: number, };

/**
 * An event as it crosses to JavaScript, which makes the request whole from its mirror of the conversation.
 */
export type PackedEvent = { kind: TrajectoryEventKind<Array<Piece>>, stamp: EventStamp, };

/**
 * What was streamed of a reply that never became whole.
 */
export type PartialReply = { text: string, thinking: string, };

/**
 * The nth checkpoint or interrupt of this name within its enclosing checkpoint, from 0.
 */
export type PathSegment = { name: string, nth: number, };

/**
 * A stretch of a request's messages. A range of the conversation's history costs the same however long it is.
 */
export type Piece = [number, number] | Message;

export type PlanChange = "created" | "revised" | "progress";

export type PlanSettings = { maxPlanSteps?: number, replanThreshold?: number, confirmPlan?: boolean, };

/**
 * A step of a plan, or an orchestrator's job.
 */
export type PlanStep = { id: string, description: string, status: StepStatus, };

export type PostActingReply = { edits: HookEdits, result?: ToolOutput, review?: string, finish?: string, };

export type PostReasoningReply = { edits: HookEdits, message?: Message, dropMessage?: boolean, goto?: Array<Message>, review?: string, };

export type PreActingReply = { edits: HookEdits, args?: { [key in string]: JsonValue }, deny?: string, result?: ToolOutput, requireApproval?: boolean, };

export type PreReasoningReply = { edits: HookEdits, messages?: Array<Piece>, options?: GenerateOptions, activeTools?: Array<string>, };

/**
 * US dollars per million tokens. Cache reads and writes cost as `input` unless given.
 */
export type Pricing = { input: number, output: number, cachedInput?: number,
/**
 * Defaults to 1.25 times `input`, which is the price of a write that lasts five minutes.
 */
cacheWrite?: number, };

/**
 * An agent or a sub-agent.
 */
export type Profile = { name: string, description?: string, system?: string,
/**
 * JavaScript is asked for the system prompt once a run.
 */
asksForSystem: boolean,
/**
 * The provider, then its fallbacks. A sub-agent with none uses its parent's.
 */
models: Array<Model>, options?: GenerateOptions, tools: Array<number>,
/**
 * Names of inherited tools, with `*` as a wildcard.
 */
toolPatterns: Array<string>,
/**
 * The agent neither has nor hands down a tool that one of these patterns matches, whatever its case.
 */
disallowedTools?: Array<string>,
/**
 * A sub-agent lists only its own here. The machine adds the guards of the agents above it.
 */
hooks: Array<HookName>,
/**
 * Every conversation below this agent's has these too.
 */
subAgentHooks: Array<HookName>,
/**
 * These are the names of the agents that it may hand off to.
 */
handoffs: Array<string>,
/**
 * This holds in the agent's conversation, and in every one below it.
 */
holdTokens?: boolean, strategy: Strategy, maxIterations?: number,
/**
 * A sub-agent's output schema. The agent's own comes with each run.
 */
output?: { [key in string]: JsonValue },
/**
 * The output schema has rules that only JavaScript can check.
 */
checksOutput: boolean, };

/**
 * An input that was sent and has not begun.
 */
export type QueuedInput = { runId: string, dueAt: number, messages: Array<Message>, };

/**
 * What to add to a system prompt.
 */
export type Recalled = {
/**
 * The text is absent if no note is relevant.
 */
text?: string,
/**
 * Each warning names a file that could not be read.
 */
warnings: Array<string>, };

/**
 * What `send` gives once the input is stored.
 */
export type Receipt = { sessionId: string,
/**
 * `sessions.result` takes this, and follows a steer into the run that took it.
 */
runId: string,
/**
 * The session had this `requestId` already, and nothing was added.
 */
duplicate: boolean, };

/**
 * What a tool's `reconcile` has found out.
 */
export type Reconciliation = { "ended": ToolOutput } | "retry" | "unknown";

/**
 * What `renew` found.
 */
export type Renewal = {
/**
 * The tokens that no longer hold their session.
 */
lost: Array<string>,
/**
 * Each holder's requests are in the order in which they were left.
 */
requests: Array<StoredRequest>, };

/**
 * A model request without its messages.
 */
export type RequestHead = { model: string, system: string | null, tools: Array<ToolSpec>, options: GenerateOptions, output: { [key in string]: JsonValue } | null, };

/**
 * What a caller of `resume` has decided, if anything.
 */
export type Resume = { decisions: { [key in string]: { [key in string]: JsonValue } },
/**
 * Who decided, for the record.
 */
by?: string, };

/**
 * By default there are 3 retries, from 500 ms up to 60 s. A server that asks for a longer wait fails the call at once.
 */
export type RetryOptions = { maxRetries?: number, baseDelayMs?: number, maxDelayMs?: number, };

/**
 * Who a message is from.
 */
export type Role = "system" | "user" | "assistant" | "tool";

/**
 * The context is stored with the run, and its sub-agents inherit it.
 */
export type RunContext = { agentName: string, testId?: string, metadata?: { [key in string]: JsonValue }, };

/**
 * What `run` or `resume` set in place of the agent's own limits.
 */
export type RunLimits = { maxIterations?: number, budget?: Budget, };

/**
 * An event with its conversation. A token of the agent's own reply, by far the most common, is only its text.
 */
export type RunOutput = string | [number, HostEvent];

/**
 * Who answers for a run, if not a caller that awaits it.
 */
export type RunSource = "sent" | "external";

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
 * What makes a session due for a worker.
 *
 * A `claimable` session is due at the earliest of `dueAt` and the due times of its inbox's items whose topic is in
 * `topics`, but not before its `updatedAt`. The store works that out in each write that changes the schedule or the
 * inbox, so no wake-up is lost. Until a session has a schedule, every topic counts.
 */
export type Schedule = {
/**
 * With false, workers leave the session alone, whatever is due.
 */
claimable: boolean, dueAt?: number, topics: Array<string>,
/**
 * How many claims in a row have got no further. Each claim adds one.
 */
tries: number, };

/**
 * An input from `send`. The id of its item is the id of the run that it begins.
 */
export type SentInput = { messages: Array<Message>,
/**
 * An empty `agentName` stands for the agent that runs the input.
 */
context: RunContext, limits: RunLimits, requestId?: string, whenBusy: WhenBusy, };

export type SessionDetails = { pending: Array<Wait>, id: string, status: SessionStatus,
/**
 * When its last record was stored, in milliseconds since the epoch.
 */
updatedAt: number,
/**
 * The agent that has the session. A store written for the first release may not know.
 */
agentName?: string,
/**
 * Why an 'interrupted' run stopped. It is unknown for one that the first release stored.
 */
stoppedBy?: StoppedBy,
/**
 * When a worker is next to take it up, apart from that worker's deadlines. It is absent while a run works.
 */
dueAt?: number, };

/**
 * A session in brief.
 */
export type SessionInfo = { id: string, status: SessionStatus,
/**
 * When its last record was stored, in milliseconds since the epoch.
 */
updatedAt: number,
/**
 * The agent that has the session. A store written for the first release may not know.
 */
agentName?: string,
/**
 * Why an 'interrupted' run stopped. It is unknown for one that the first release stored.
 */
stoppedBy?: StoppedBy,
/**
 * When a worker is next to take it up, apart from that worker's deadlines. It is absent while a run works.
 */
dueAt?: number, };

/**
 * A method of `agent.sessions` with its arguments.
 */
export type SessionOp = { "op": "create", id?: string, messages: Array<Message>, } | { "op": "get", id: string, } | { "op": "list", query: StoreQuery, queued?: boolean, } | { "op": "pending", query: StoreQuery, } | { "op": "messages", id: string, } | { "op": "trajectory", id: string, after: number, } | { "op": "inspect", id: string, after: number, } | { "op": "decided", id: string, } | { "op": "glance", id: string, } | { "op": "cancel", id: string, } | { "op": "steer", id: string, messages: Array<Message>, screening?: InputReply, } | { "op": "stats", id: string, } | { "op": "fork", id: string, at?: number, newId?: string, } | { "op": "rewind", id: string, beforeMessageId: string, } | { "op": "delete", id: string, } | { "op": "prune", updatedBefore: number, prefix: string, } | { "op": "send", id: string, isNew: boolean, agentName: string, runId: string, at?: number, input: SentInput, } | { "op": "decide", id: string, agentName: string, decisions: { [key in string]: { [key in string]: JsonValue } }, by?: string, } | { "op": "signal", id: string, agentName: string, name: string, payload: { [key in string]: JsonValue }, requestId?: string, } | { "op": "queued", id: string, } | { "op": "runOfRequest", id: string, requestId: string, } | { "op": "withdraw", id: string, runId: string, } | { "op": "result", id: string, runId?: string, };

/**
 * 'id' is the byte order of the ids, and the default. 'recent' is by `updatedAt` and then by id, both falling.
 */
export type SessionOrder = "id" | "recent";

/**
 * A page of sessions. `cursor` is absent on the last.
 */
export type SessionPage = { sessions: Array<SessionInfo>, cursor?: string, };

/**
 * Where a session's latest run stands. 'crashed' is 'running' with nobody holding the session.
 */
export type SessionStatus = "idle" | "running" | "crashed" | "failed" | "succeeded" | "waiting_for_user" | "interrupted";

export type Settlement = { "type": "run" } | { "type": "recorded", json?: string, } | { "type": "decided", decision: { [key in string]: JsonValue }, } | { "type": "elapsed" } | { "type": "rejected", error: ErrorData, };

export type Setup = { agent: Profile, subAgents: Array<Profile>, teammates: Array<Teammate>, maxSubAgentDepth?: number, maxToolResultBytes?: number, offloadToolResults?: boolean, maxRetries?: number, budget?: Budget,
/**
 * This is absent if compaction is turned off.
 */
compaction?: Compaction, hasApprover: boolean,
/**
 * The tool `load_skill` is the runtime's own, so what it gives outlives a summary.
 */
hasSkills?: boolean,
/**
 * The run's hooks and tools get `ctx.deps`.
 */
hasDeps: boolean, };

/**
 * What is known of a skill before the model loads it.
 */
export type Skill = { name: string, description: string,
/**
 * This is the folder as `skillsDir` spells it, which is how the model is told of it.
 */
location: string,
/**
 * This is the folder with its links resolved. Nothing outside it is read.
 */
root: string,
/**
 * This is `SKILL.md`, in the case that its author wrote.
 */
mainFile: string, };

/**
 * The skills of some folders, in order of name, and what their user should know.
 */
export type SkillCatalog = { skills: Array<Skill>, warnings: Array<string>, };

/**
 * What lies before the place at which a follower begins.
 */
export type SkippedLog = { seq: number, messages: number, };

/**
 * A mirror's first update may leave out so many of the oldest messages, but for the system messages among them.
 */
export type SkippedMessages = { count: number, instructions: Array<[number, Message]>, };

export type Start = { sessionId: string,
/**
 * The id was made for this run, so no such session is expected.
 */
isNew: boolean, opening: Opening, limits: RunLimits, onInterrupt: OnInterrupt,
/**
 * The caller's signal has fired already.
 */
cancelled: boolean,
/**
 * The caller chose the opening from a log of this length. With any other, the session is busy.
 */
expectedSeq?: number,
/**
 * If a worker has claimed the session, the claim takes the place of `opening` and `limits`.
 */
claim?: ClaimTicket, };

/**
 * Messages for a run that is working.
 */
export type Steer = { messages: Array<Message>,
/**
 * A sender in another process sets this, and reads the log to learn what came of its steer.
 */
requestId?: string,
/**
 * What that sender's own onInput did. The first release wrote it as `screened`.
 */
edits?: HookEdits, };

/**
 * Where a step of a plan stands.
 */
export type StepStatus = "pending" | "running" | "done" | "failed" | "skipped";

/**
 * What stopped a run.
 */
export type StoppedBy = "cancel" | "shutdown";

/**
 * A method of `SessionStore` with its arguments.
 */
export type StoreCall = { "method": "acquire", "args": [Lease] } | { "method": "renew", "args": [Array<Lease>] } | { "method": "release", "args": [Lease] } | { "method": "append", "args": [Append] } | { "method": "read", "args": [string, number] } | { "method": "list", "args": [StoreQuery] } | { "method": "pending", "args": [StoreQuery] } | { "method": "request", "args": [string, string] } | { "method": "delete", "args": [Lease] } | { "method": "addToInbox", "args": [NewInboxItem] } | { "method": "readInbox", "args": [string, number] } | { "method": "removeFromInbox", "args": [string, string] } | { "method": "claimDue", "args": [Claim] } | { "method": "deleteFinished", "args": [FinishedQuery] };

/**
 * A query for one page of sessions or waits. Only a store with an inbox is given the fields that follow `status`.
 */
export type StoreQuery = {
/**
 * The session ids must start with this, which is taken literally and may be empty.
 */
prefix: string,
/**
 * The most items in the page, which is at least 1.
 */
limit: number,
/**
 * This comes from the page before. A cursor that the store did not make is 'invalid_argument'.
 */
cursor?: string,
/**
 * Only `list` filters by status.
 */
status?: SessionStatus,
/**
 * The sessions must be this agent's.
 */
agentName?: string,
/**
 * `list` gives the sessions whose `updatedAt` is this or later.
 */
updatedAfter?: number,
/**
 * `list` gives the sessions whose `updatedAt` is earlier than this.
 */
updatedBefore?: number, order?: SessionOrder,
/**
 * `pending` gives the waits of these kinds.
 */
kinds?: Array<string>,
/**
 * `list` gives the sessions whose inbox has an item of one of these topics.
 */
topics?: Array<string>, };

export type StoreRequest = { id: number, store: number, call: StoreCall, };

/**
 * The citations and attachments that a run has collected for its answer.
 */
export type StoredBuffers = { citations: Array<{ [key in string]: JsonValue }>, attachments: Array<{ [key in string]: JsonValue }>, };

/**
 * A decision that lies in the inbox, until a worker or a resume applies it.
 */
export type StoredDecision = { waitId: string, decision: { [key in string]: JsonValue }, by?: string, };

/**
 * A session's inbox, with the store's time when it was read.
 */
export type StoredInbox = { now: number, items: Array<InboxItem>, };

/**
 * A request to cancel or steer, for the holder of `token`.
 */
export type StoredRequest = { token: string, request: string, };

/**
 * A caller's `requestId`, with the run or the inbox item that it stands for.
 */
export type StoredRequestId = { id: string, takenBy: string, };

/**
 * A session and a stretch of its log, read at one instant.
 */
export type StoredSession = { info: SessionInfo,
/**
 * How many records the whole log has.
 */
seq: number, records: Array<string>,
/**
 * This is true if the inbox has any item, and absent otherwise.
 */
hasInbox?: boolean, };

/**
 * An open wait, kept apart from the log so that listing waits needs no log read.
 */
export type StoredWait = { id: string, since: number,
/**
 * The store keeps this text as it is.
 */
data: string,
/**
 * Queries and deadlines name waits by this.
 */
kind?: string, };

/**
 * A page of the `data` of open waits. `cursor` is absent on the last.
 */
export type StoredWaitPage = { waits: Array<string>, cursor?: string, };

export type Strategy = { "type": "react" } | { "type": "planner" } & PlanSettings | { "type": "plan-solve" } & PlanSettings | { "type": "fusion" } & PlanSettings | { "type": "orchestrator" } & JobSettings;

/**
 * A change to the system prompt is kept as an edit, so that hooks of parallel calls do not undo each other's appends.
 */
export type SystemEdit = { "set": string | null } | { "append": string };

/**
 * Another agent, which the run may reach by handoffs and tools.
 */
export type Teammate = { agent: Profile, subAgents: Array<Profile>, };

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
 * A failure without a code counts as `execution_failure`.
 */
errorCode?: ToolErrorCode, durationMs: number, };

/**
 * Whether the model may, must or must not call a tool.
 */
export type ToolChoice = "auto" | "none" | "required" | { name: string, };

export type ToolConfig = { handle: number, spec: ToolSpec, approval: Approval, sequential: boolean, idempotent: boolean,
/**
 * The model is offered the tool only once it has found it with `search_tools`.
 */
deferred: boolean,
/**
 * The tool has `reconcile`.
 */
reconciles: boolean, timeoutMs?: number,
/**
 * A Standard Schema checks the arguments, in JavaScript.
 */
checksArgs: boolean, agent?: AgentTool,
/**
 * A client does the tool's work, and gives its result as a decision.
 */
isClient?: boolean, };

/**
 * Why a tool call gave the model an error.
 */
export type ToolErrorCode = "unknown_tool" | "invalid_arguments" | "denied" | "execution_failure" | "timeout" | "cancelled";

export type ToolOutput = { content: Array<ContentBlock>, isError: boolean, ask?: UserInteraction, };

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
 * The rate is from 0 to 1.
 */
successRate: number, avgLatencyMs: number,
/**
 * Percentiles are at most 2% too high.
 */
p50LatencyMs: number, p99LatencyMs: number, errors: { [key in ToolErrorCode]?: number }, };

/**
 * A trace to write.
 */
export type TraceFile = { path: string, title: string, sessionIds: Array<string>,
/**
 * With this, the page shows only that run and its sub-agents.
 */
runId?: string,
/**
 * This names the folder of the child traces, which is beside the file.
 */
children?: string,
/**
 * This names the file of the parent trace, which is in the folder above.
 */
parent?: string,
/**
 * The page is this markup, then its data as JSON, then `closing`.
 */
opening: string, closing: string, };

/**
 * What happened. The first nine kinds stay as they are; later releases add fields and kinds.
 */
export type TrajectoryEventKind<Request = ModelRequest> = { "type": "user_message", text: string,
/**
 * Present if the message has more than text.
 */
content?: Array<ContentBlock>,
/**
 * These are the message's own `id` and `metadata`.
 */
message_id?: string, metadata?: { [key in string]: JsonValue }, } | { "type": "reasoning_started", request: Request, } | { "type": "assistant_message", blocks: Array<ContentBlock>, model: string, stop_reason: string, usage?: TokenUsage, cost_usd?: number, latency_ms: number, } | { "type": "tool_started", call_id: string, name: string, arguments: { [key in string]: JsonValue }, } | { "type": "tool_completed", call_id: string, name: string, output: Array<ContentBlock>, is_error: boolean, error_code?: ToolErrorCode, duration_ms: number,
/**
 * The model is sent this after the output, if the call ran with other arguments than it wrote.
 */
note?: string,
/**
 * The whole text of a result that was offloaded. `output` then has its start.
 */
whole?: string, } | { "type": "interrupted" } | { "type": "waiting_for_user", interaction: Interaction, } | { "type": "failed", kind: ErrorCode, message: string, will_retry: boolean, } | { "type": "succeeded", final_resp: string | null,
/**
 * The run collected these citations and attachments for its answer.
 */
collected?: StoredBuffers, } | { "type": "message_added", message: Message, source: MessageSource, } | { "type": "model_used" } & ModelCall | { "type": "partial_reply" } & PartialReply | { "type": "wait_closed", id: string,
/**
 * Who decided, if they gave a name.
 */
by?: string, } & ({ "outcome": "decided", decision: { [key in string]: JsonValue }, } | { "outcome": "timed_out" } | { "outcome": "withdrawn" }) | { "type": "resumed" } | { "type": "plan", plan: Array<PlanStep>, change: PlanChange, } | { "type": "compacted", summary: string,
/**
 * How many messages the summary stands for.
 */
messages: number, } | { "type": "trimmed", model: string, cuts: Array<Cut>, } | { "type": "handoff", from: string, to: string, } | { "type": "rewind", before_message_id: string,
/**
 * How many messages are left.
 */
messages: number, } | { "type": "subagent", agent: string, parent_run_id: string, call_id: string,
/**
 * An orchestrator's step.
 */
job?: string, event: TrajectoryEventKind<Request>, };

/**
 * One event of a stored trajectory, with what must reach the mirror first.
 */
export type TrajectoryItem = { thread: number, update?: MirrorUpdate, event: PackedEvent,
/**
 * This marks the resume of a run whose process had left it at work, without a last record.
 */
after_crash?: boolean, };

export type TrajectoryPage = { items: Array<TrajectoryItem>,
/**
 * A run was at work when this was read, so more may come.
 */
more: boolean, };

/**
 * What a person is asked.
 */
export type UserInteraction = { kind: string, payload?: { [key in string]: JsonValue }, };

/**
 * Something that a run waits for: a person's decision, a time or a signal.
 */
export type Wait = { id: string, kind: WaitKind, reason: string, payload?: { [key in string]: JsonValue }, toolCall?: ToolCall,
/**
 * The root session, also when a sub-agent waits.
 */
sessionId: string, agentName: string,
/**
 * The run's `context.metadata`.
 */
metadata?: { [key in string]: JsonValue }, since: number,
/**
 * When a timer ends, or an `interrupt()` or `waitFor()` times out. A resume after that goes on without a decision.
 */
expiresAt?: number, };

/**
 * A wait of this kind reaches its deadline `afterMs` past its `since`.
 */
export type WaitDeadline = { kind: string, afterMs: number, };

/**
 * Why a run waits. Later releases add kinds.
 */
export type WaitKind = "interrupt" | "approval" | "review" | "question" | "tool_in_doubt" | "timer" | "signal" | "client_tool" | "elicitation";

export type WaitPage = { waits: Array<Wait>, cursor?: string, };

/**
 * What becomes of a sent input if its session has a run that works or waits.
 */
export type WhenBusy = "queue" | "steer" | "replace" | "reject";

/**
 * What one round of claims came to.
 */
export type WorkBatch = { runs: Array<ClaimedRun>,
/**
 * Each error comes with the id of its session.
 */
errors: Array<[string, ErrorData]>,
/**
 * A worker for one session has no more to do.
 */
isDone: boolean, };

export type WorkPolicy = { agentName: string, concurrency: number, maxAttempts: number, deadlines: Array<Deadline>, only?: OneSession, };
