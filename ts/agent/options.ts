import { MemoryManager } from '../builtin/notes/memory.js'
import { ErrorNotebook } from '../builtin/notes/notebook.js'
import { type Agent, type AgentContext, type AnyDeps, agentContext, type HookContext } from '../contracts/context.js'
import type { Run } from '../contracts/events.js'
import { type AgentHooks, agentHooks } from '../contracts/hooks.js'
import type { Dict, Maybe } from '../contracts/messages.js'
import { generateOptions } from '../contracts/models.js'
import { anySchema, type Schema } from '../contracts/schema.js'
import { type SessionStore, sessionStore, WAIT_KINDS } from '../contracts/session-store.js'
import type { Tool } from '../contracts/tools.js'
import type { Decision } from '../contracts/waits.js'
import type { Budget, GenerateOptions, WaitKind, WhenBusy } from '../generated/protocol.js'
import { type LLMService, llmService } from '../models/providers.js'
import type { MemoryStore, SqliteStore } from '../sessions/stores.js'
import { ToolRegistry } from '../tools/tools.js'
import * as check from '../util/check.js'
import type { AgentError } from '../util/errors.js'
import { jsonObject } from '../util/json.js'
import type { SubAgentDefinition } from './sub-agents.js'

/**
 * The deps as an agent's tools and hooks see them, with no say in what `Deps` is inferred to be. `unknown` counts as
 * unnamed, since that is what `InstanceType<typeof Agent>` and its like fill in.
 */
export type Given<Deps> = unknown extends Deps ? AnyDeps : NoInfer<Deps>

/** A tool with any arguments, which can work with these deps. */
// biome-ignore lint/suspicious/noExplicitAny: as for Tool
type ToolWith<Deps> = Tool<any, Given<Deps>>
/** An agent which can work with these deps. As with a tool, it may need only a part of them. */
type AgentWith<Deps> = Agent & { asTool(): ToolWith<Deps> }
/** One hook or several, which can work with these deps. */
type HooksWith<Deps> = AgentHooks<Given<Deps>> | AgentHooks<Given<Deps>>[]

/** Every kind of agent takes these options. */
export interface AgentOptions<Deps = AnyDeps> {
  /** The default is 'agent'. */
  name?: string
  /** Tells another agent's model when to use this one. */
  description?: string
  llm?: LLMService
  generateOptions?: GenerateOptions
  /**
   * Gives `ctx.deps` to each run or resume that brings none, a worker's too. `Deps` is inferred from this alone, so
   * write it before the tools and hooks that it types. If it throws, no tool starts, and the run can be resumed.
   */
  deps?(run: AgentContext & { sessionId: string; runId: string }): Maybe<Deps>
  /** A function is called once for each run. */
  systemPrompt?: string | ((ctx: HookContext<Given<Deps>>) => Maybe<string>)
  /** Pass either this or `toolRegistry`. */
  tools?: ToolWith<Deps>[]
  toolRegistry?: ToolRegistry
  /**
   * Folders of skills in the Agent Skills format (`NAME/SKILL.md`). The model sees their names and descriptions, and
   * has `load_skill { name, file? }` for a skill's text and the files beside it, never one outside that skill's folder.
   */
  skillsDir?: string | string[]
  /** A longer tool result is cut, or offloaded. The default is 256 KiB. */
  maxToolResultBytes?: number
  /**
   * A result past `maxToolResultBytes` is stored whole, up to 16 MiB. The model gets its start, and
   * `read_result { callId, offset?, query? }` to page or search it.
   */
  offloadToolResults?: boolean
  /** A reply's tokens are emitted only once onPostReasoning has passed it. */
  holdTokens?: boolean
  hooks?: HooksWith<Deps>
  /** Decides approvals in this process. Without it, the run returns 'waiting_for_user'. */
  onToolApproval?(toolName: string, args: Dict, ctx: HookContext<Given<Deps>>): Maybe<boolean | Dict>
  /** The default is a MemoryStore of the agent's own, so nothing is written to disk unless you ask for it. */
  store?: MemoryStore | SqliteStore | SessionStore
  /** Runs that name no session use this one. Without it, each such run starts a new session. */
  sessionId?: string
  /** A run may make this many model calls. The default is 25. */
  maxIterations?: number
  /** Overrides the provider's `retry.maxRetries`. */
  maxConsecutiveFailCount?: number
  budget?: Budget
  /** Unless this is false, old turns are summarised near `contextWindow` or `maxTokens`, and on 'context_overflow'. */
  compaction?: false | { maxTokens?: number; keepTurns?: number; llm?: LLMService }
  /**
   * Offers `transfer_to_NAME` for each. The target takes over the conversation, in this run and the session's later
   * ones, until it hands off itself. A function allows cycles. The session stays with the agent that began it, whose
   * store, worker, listeners, limits and `deps` hold whoever speaks. So do its hooks, which run after the target's.
   */
  handoffs?: AgentWith<Deps>[] | (() => AgentWith<Deps>[])
  subAgents?: SubAgentDefinition[]
  /** Sub-agents are also read from the definition files in this folder. */
  subAgentsDir?: string
  /** Sub-agents may nest this deep. The default is 3. */
  maxSubAgentDepth?: number
  /** Sub-agents at every depth get these hooks. A function is called for each sub-agent that starts or resumes. */
  subAgentHooks?: HooksWith<Deps> | ((name: string, runId: string) => HooksWith<Deps>)
  /** The memories that bear on a run's input are added to its system prompt, as notes. */
  memoryManager?: MemoryManager
  /** The mistakes of earlier runs that bear on the input are added in the same way. */
  notebook?: ErrorNotebook
}

export const budget: check.Check = check.shape({
  maxTokens: check.count,
  maxCostUsd: check.amount,
  maxToolCalls: check.count,
  maxDurationMs: check.count,
})

const hooks = check.oneOrMany(agentHooks)
const compaction = check.shape({ maxTokens: check.positive, keepTurns: check.positive, llm: llmService })

export const AGENT_FIELDS = {
  name: check.filled,
  description: check.string,
  llm: llmService,
  generateOptions,
  deps: check.func,
  systemPrompt: check.stringOrFunction,
  tools: check.arrayOf(check.object),
  toolRegistry: check.instanceOf(ToolRegistry),
  skillsDir: check.oneOrMany(check.filled),
  maxToolResultBytes: check.positive,
  offloadToolResults: check.boolean,
  holdTokens: check.boolean,
  hooks,
  onToolApproval: check.func,
  store: sessionStore,
  sessionId: check.filled,
  maxIterations: check.positive,
  maxConsecutiveFailCount: check.count,
  budget,
  compaction: (value, name) => value === false || compaction(value, name),
  handoffs: (value, name) => typeof value === 'function' || check.arrayOf(check.object)(value, name),
  subAgents: check.arrayOf(check.object),
  subAgentsDir: check.filled,
  maxSubAgentDepth: check.count,
  subAgentHooks: (value, name) => typeof value === 'function' || hooks(value, name),
  memoryManager: check.instanceOf(MemoryManager),
  notebook: check.instanceOf(ErrorNotebook),
} satisfies Record<keyof AgentOptions, check.Check>

/** @internal With this option, a run fails with 'session_busy' unless the log still has that many records. */
export const EXPECTED_SEQ: unique symbol = Symbol('expectedSeq')
/** @internal For an engine that carries its runs on by itself, so that workers leave them alone. */
export const EXTERNAL: unique symbol = Symbol('external')

/** A run keeps its id, counters, context and output schema across resumes. */
export interface RunOptions<T = unknown, Deps = AnyDeps> {
  sessionId?: string
  context?: Partial<AgentContext>
  /** Cancels the run. */
  signal?: AbortSignal
  /** Hooks and tools get this as `ctx.deps`, in place of the agent's. It is not stored, so pass it again on resume. */
  deps?: Deps
  /** This model takes the place of the agent's. It is not stored, so pass it again on resume. */
  llm?: LLMService
  /** These tools are added to the agent's. They are not stored, so pass them again on resume. */
  tools?: ToolWith<Deps>[]
  /** A server wants 'return', with which a stored `interrupt()` ends the call as 'waiting_for_user'. */
  onInterrupt?: 'hold' | 'return'
  budget?: Budget
  maxIterations?: number
  /** The answer is parsed and checked against this schema. One that does not fit goes back to the model twice. */
  output?: Schema<T>
  /** A webhook's or a message's id. A repeat in the same session adds nothing, and gives the first one's run. */
  requestId?: string
  /** @internal */
  [EXPECTED_SEQ]?: number
  /** @internal */
  [EXTERNAL]?: boolean
}

/** How an input is sent. It is all stored, so a worker's `runOptions` gives the rest. */
export interface SendOptions
  extends Pick<RunOptions, 'sessionId' | 'context' | 'budget' | 'maxIterations' | 'requestId'> {
  /**
   * What happens if the session has a run that works or waits. An input answers an open question, as with `run`.
   * - 'queue' (the default): it runs afterwards, by due time and then in the order sent. The queue goes on after a
   *   cancel or a final failure, but not past 'too_many_attempts'.
   * - 'steer': it goes into that run before its next model call. If it misses it, it becomes a run of its own.
   * - 'replace': that run is cancelled, and this one takes its place.
   * - 'reject': `send` fails with 'session_busy'.
   */
  whenBusy?: WhenBusy
  /** The input is not run before this time, by the store's clock. Until then it holds up no other. */
  at?: Date
}

/** How a worker carries on its agent's sessions. */
export interface WorkOptions<Deps = AnyDeps> {
  /** How many runs may be at work in this worker at once. A run that waits takes no place. The default is 100. */
  concurrency?: number
  /** Gives what is never stored, each time a run is taken up. A throw counts as a try that got no further. */
  runOptions?(
    run: AgentContext & { sessionId: string; runId: string },
  ): Maybe<Pick<RunOptions<unknown, Deps>, 'deps' | 'llm' | 'tools' | 'output'>>
  /**
   * A run that crashes, or fails with a code that is retried, is taken up again: first at once, then after a pause that
   * grows from a second to a minute, or the server's `retry-after` if that is longer. After this many tries that got no
   * further it fails with 'too_many_attempts', and is left to a person. The default is 5. A stored reply, result or step
   * resets the count, and a shutdown does not add to it.
   */
  maxAttempts?: number
  /** What to decide if nobody has, `afterMs` after a wait of that kind has opened. It is recorded `by: 'deadline'`. */
  deadlines?: { [Kind in WaitKind]?: { afterMs: number; decision: Decision<Kind> } }
  /** Called when a run has failed for good, and once for each outage of the store. The default is a process warning. */
  onError?(error: AgentError): unknown
}

/** How `workOff` carries on one session. */
export interface WorkOffOptions<Deps = AnyDeps>
  extends Pick<WorkOptions<Deps>, 'runOptions' | 'maxAttempts' | 'onError'> {
  /** Is given each run that this call takes up, before its first event, as `stream` would give it. */
  onRun?(run: Run): unknown
  /**
   * It stays for a retry, a timer or an input that falls due within this long, and for so long an outage of the store.
   * The default is 60,000.
   */
  lingerMs?: number
  /** Ends the call as `Worker.stop` would: a run at work is set down, and not cancelled. */
  signal?: AbortSignal
}

/** A resume takes the options of a run, and the decisions for its waits. */
export interface ResumeOptions<T = unknown, Deps = AnyDeps>
  extends Omit<RunOptions<T, Deps>, 'sessionId' | 'context' | 'requestId'> {
  /**
   * By wait id; some or all of the open waits, applied all or nothing. Repeating a decision changes nothing;
   * contradicting one, or an unknown id, is 'not_pending'. What a decision holds, by kind:
   * - 'interrupt' (from `interrupt()`): anything; it is handed over as it is.
   * - 'approval' (a tool call): `{ approved, args?, reason? }`. Exactly the stored arguments run; edited ones
   *   pass validation and onPreActing again.
   * - 'review' (from `stopAgent()`): `{ approved, reason? }`. true goes on. false denies the held calls, adds the
   *   reason as a user message and reasons again.
   * - 'question' (from `toolResult({ ask })`): `{ answer }`.
   * - 'tool_in_doubt' (cut off by a crash or a shutdown): `{ retry: true }`, `{ result }` or `{ error }`.
   * - 'client_tool' (a call of a `clientTool`): `{ result }` or `{ error }`.
   * - 'elicitation' (from `ctx.elicit()`): `{ action: 'accept' | 'decline' | 'cancel', content? }`.
   * - 'timer' and 'signal' take none.
   *
   * `decisionFor` makes an entry whose type is checked.
   */
  decisions?: Record<string, object>
  /** Who decided. It is `by` on the trajectory's `wait_closed`, and shows in the trace. */
  by?: string
}

/** How a shutdown treats the tools that are at work. */
export interface CloseOptions {
  /** The tools get this long to end. The default is 0. */
  drainMs?: number
  /**
   * What becomes of a call that is still at work then. An `idempotent` one always runs again on resume, with its key.
   * For any other, 'in_doubt' has the resume ask, as after a crash. 'tell_model' ends the call and tells the model
   * that it may have taken effect. It is the default, unless the agent has a worker or the tool has `reconcile`.
   */
  cutOff?: 'tell_model' | 'in_doubt'
}

/** @internal */
export const CLOSE_FIELDS = {
  drainMs: check.count,
  cutOff: check.oneOf('tell_model', 'in_doubt'),
} satisfies Record<keyof CloseOptions, check.Check>

const NEW_RUN_FIELDS = { sessionId: check.filled, context: agentContext, requestId: check.filled }
const SHARED_FIELDS = {
  signal: check.signal,
  deps: check.anything,
  llm: llmService,
  tools: check.arrayOf(check.object),
  onInterrupt: check.oneOf('hold', 'return'),
  budget,
  maxIterations: check.positive,
  output: anySchema,
}

export const runOptions: check.Check = check.shape({ ...NEW_RUN_FIELDS, ...SHARED_FIELDS })
export const sendOptions: check.Check = check.shape({
  ...NEW_RUN_FIELDS,
  budget,
  maxIterations: check.positive,
  whenBusy: check.oneOf('queue', 'steer', 'replace', 'reject'),
  at: check.date,
})
export const resumeOptions: check.Check = check.shape({
  decisions: check.recordOf(check.object),
  by: check.filled,
  ...SHARED_FIELDS,
})

const deadline = check.shape({ afterMs: check.count, decision: jsonObject }, ['afterMs', 'decision'])

const WORK_FIELDS = { runOptions: check.func, maxAttempts: check.positive, onError: check.func }

export const workOptions: check.Check = check.shape({
  concurrency: check.positive,
  ...WORK_FIELDS,
  deadlines: check.shape(Object.fromEntries(WAIT_KINDS.map((kind) => [kind, deadline]))),
})
export const workOffOptions: check.Check = check.shape({
  ...WORK_FIELDS,
  onRun: check.func,
  lingerMs: check.count,
  signal: check.signal,
})
export const unstoredOptions: check.Check = check.shape({
  deps: SHARED_FIELDS.deps,
  llm: SHARED_FIELDS.llm,
  tools: SHARED_FIELDS.tools,
  output: SHARED_FIELDS.output,
})
