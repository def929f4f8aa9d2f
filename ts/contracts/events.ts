import type { PlanStep, TokenUsage, WaitKind } from '../generated/protocol.js'
import type { AgentError } from '../util/errors.js'
import type { AgentContext } from './context.js'
import type { LLMResponse } from './hooks.js'
import type { Dict, Input } from './messages.js'
import type { PendingAttachment, PendingCitation, RunResult } from './results.js'

/** The names of an agent's events. Later releases add to them. */
export const AGENT_EVENT = Object.freeze({
  START: 'agent.start',
  TOKEN: 'agent.token',
  THINKING: 'agent.thinking',
  PARTIAL_OUTPUT: 'agent.partial_output',
  MESSAGE: 'agent.message',
  TOOL_CALL_DELTA: 'agent.tool_call_delta',
  TOOL_CALL: 'agent.tool_call',
  TOOL_PROGRESS: 'agent.tool_progress',
  TOOL_RESULT: 'agent.tool_result',
  SERVER_TOOL: 'agent.server_tool',
  PLAN: 'agent.plan',
  RETRY: 'agent.retry',
  DISCARD: 'agent.discard',
  PERSIST: 'agent.persist',
  SUBAGENT: 'agent.subagent',
  HANDOFF: 'agent.handoff',
  INTERRUPT: 'agent.interrupt',
  CONTINUE: 'agent.continue',
  ERROR: 'agent.error',
  DONE: 'agent.done',
} as const)

/** Each event carries these fields beside its `type` and the run's context. */
export interface AgentEventPayloads {
  /** A run has begun to work, or `withContext` was called. The bus gets none for a `resume` that only joins a run. */
  'agent.start': { source: 'run' | 'context' }
  'agent.token': { data: string }
  'agent.thinking': { data: string }
  /** With `output`, this is the answer so far, as unchecked JSON. Each one takes the place of the one before. */
  'agent.partial_output': { output: unknown }
  /** A reply was stored. */
  'agent.message': { response: LLMResponse }
  /**
   * The model wrote a piece of a call's arguments. Such pieces are buffered and discarded like tokens. The first has the
   * model's id for the call, if that is known, is not too long and is new to the session.
   */
  'agent.tool_call_delta': { index: number; name: string; data: string; modelCallId?: string }
  /** A stored reply has this call, as the model wrote it. It may yet be changed or denied. */
  'agent.tool_call': { toolCallId: string; name: string; args: Dict }
  'agent.tool_progress': { toolCallId: string; data: unknown }
  'agent.tool_result': { toolCallId: string; name: string; result: string; isError: boolean }
  /**
   * A stored reply holds work that the server did itself: a server tool's call or result, a compaction, or a block of
   * a newer kind. `item` is the vendor's own JSON, and `name` is its name or else its type.
   */
  'agent.server_tool': { name: string; item: Dict }
  /** The plan was made or revised, or one of its steps has moved on. */
  'agent.plan': { plan: PlanStep[] }
  /** A model call will be tried again. `attempt` is the number of the try that failed. */
  'agent.retry': { attempt: number; delayMs: number; error: AgentError }
  /** Drop the tokens of the current reply: it failed, or a hook replaced it. */
  'agent.discard': { reason: 'retry' | 'replaced' }
  /** A sub-agent's events come only inside this one, except that its waits are the root's 'agent.interrupt'. */
  'agent.subagent': { toolCallId: string; event: AgentEvent }
  /** Another agent speaks from here on, and later events have its `agentName`. */
  'agent.handoff': { from: string; to: string }
  /** The store has the session's records up to `seq`. */
  'agent.persist': { seq: number }
  /** A wait of any kind was stored. */
  'agent.interrupt': { id: string; kind: WaitKind; reason: string; payload?: Dict }
  'agent.continue': { id: string; decision: Dict }
  'agent.error': { error: Error; fatal: boolean }
  /**
   * This comes once each time that a run ends or returns its waits, however many callers share it. At the end the last
   * record is stored, onEvent and onFinish are called, the session is freed, this is emitted, and the promise settles.
   */
  'agent.done': {
    status: RunResult['status'] | 'failed'
    content: string
    /** This is all that the run has used so far, with its sub-agents and across resumes. */
    totalUsage: TokenUsage
    /** No earlier 'agent.done' has reported this usage, in any process, so it is the one to add up. */
    newUsage: TokenUsage
    pendingCitations: PendingCitation[]
    pendingAttachments: PendingAttachment[]
  }
}

/** The name of one of an agent's own events. */
export type AgentEventName = keyof AgentEventPayloads

/** An event as listeners and streams get it. */
export type AgentEvent<K extends AgentEventName = AgentEventName> = {
  [N in K]: { type: N } & AgentContext & AgentEventPayloads[N]
}[K]

/**
 * A run whose events can be read with `for await`. Leaving the loop early stops listening, but not the run. A slow or
 * absent reader never holds up the run: its tokens merge, and past a cap its iterator throws 'limit_exceeded'. If the
 * run fails, the loop throws its error after 'agent.done'. A failure that nobody awaits crashes nothing.
 */
export interface Run<T = unknown> extends AsyncIterable<AgentEvent> {
  /** A resumed run's id is empty until `started` has resolved. */
  runId: string
  sessionId: string
  /** Resolves once the run has its session, and rejects if it is refused. */
  started: Promise<void>
  result: Promise<RunResult<T>>
  /** Adds a user message for the next model call. Gives true if that call will come, and false if the run is over. */
  steer(input: Input): boolean
  /** Stops the run, whose result is then 'interrupted'. It can be resumed. */
  cancel(): void
  /** @internal For `attach`: how far the log had got when the stream began, and the current reply's thinking by then. */
  readonly joinedAt?: { seq: number; thinking: string }
}
