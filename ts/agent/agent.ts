import type { EventEmitter } from 'node:events'
import { type AgentContext, type AnyDeps, agentContext, anyContext } from '../contracts/context.js'
import type { AgentEvent, AgentEventName, Run } from '../contracts/events.js'
import { type AgentHooks, agentHooks } from '../contracts/hooks.js'
import type { Dict, Input, Loose } from '../contracts/messages.js'
import type { PendingAttachment, PendingCitation, RunResult } from '../contracts/results.js'
import type { SessionStore } from '../contracts/session-store.js'
import type { Tool } from '../contracts/tools.js'
import type { Receipt, Strategy, TokenUsage } from '../generated/protocol.js'
import { type LLMService, llmService } from '../models/providers.js'
import type { Buffers } from '../runtime/agent/buffers.js'
import { AgentCore } from '../runtime/agent/core.js'
import { sandboxes } from '../runtime/agent/sandbox.js'
import { LiveRun } from '../runtime/run/live-run.js'
import { currentScope, interrupt } from '../runtime/run/scope.js'
import { type Sessions, sessionsOf } from '../sessions/sessions.js'
import { MemoryStore, nativeStoreOf } from '../sessions/stores.js'
import { ToolRegistry } from '../tools/tools.js'
import * as check from '../util/check.js'
import { warn } from '../util/errors.js'
import {
  AGENT_FIELDS,
  type AgentOptions,
  CLOSE_FIELDS,
  type CloseOptions,
  type Given,
  type ResumeOptions,
  type RunOptions,
  type SendOptions,
  type WorkOffOptions,
  type WorkOptions,
} from './options.js'
import { Settings } from './settings.js'
import { compactSession, resumeRun, sendInput, startRun } from './start.js'
import type { SubAgentManager } from './sub-agents.js'
import type { AsToolOptions } from './team.js'
import { RunningWorker, type Worker, workOff } from './worker.js'

/** @internal A kind of agent adds options and a strategy. `strategy` is called once the options are checked. */
export interface Kind {
  fields: Record<string, check.Check>
  strategy(): Strategy
}

declare module '../contracts/classes.js' {
  interface PublicClasses {
    Agent: Agent
  }
}

const agentOptions = check.shape(AGENT_FIELDS)
const closeOptions = check.shape(CLOSE_FIELDS)

/** @internal Gives the state behind an agent, for `runspool/testing`. */
export let coreOf: (agent: Agent) => AgentCore

/** An agent reasons and acts in turn. It serves many sessions at once, and a session has one run at a time. */
export class Agent<Deps = AnyDeps> {
  readonly #core: AgentCore
  readonly #settings: Settings
  readonly #store: SessionStore
  /** This is the `agentName` of the agent's events, contexts and waits. */
  readonly name: string
  /** Lists, reads, follows, forks and deletes the sessions in the agent's store. */
  readonly sessions: Sessions
  /** Holds the sub-agents that the agent may hand work to. */
  readonly subAgentManager: SubAgentManager

  static {
    coreOf = (agent) => agent.#core
  }

  constructor(options?: Loose<AgentOptions<Deps>>)
  /** @internal */
  constructor(options: Loose<AgentOptions<Deps>>, kind: Kind)
  constructor(options: AgentOptions = {}, kind?: Kind) {
    const shape = kind?.fields ? check.shape({ ...AGENT_FIELDS, ...kind.fields }) : agentOptions
    shape(options, 'options')
    this.name = options.name ?? 'agent'
    this.#settings = new Settings(this.name, options, kind?.fields ? kind.strategy() : { type: 'react' }, () => {
      for (const run of [...this.#core.runs]) run.reconfigure()
    })
    this.#settings.belongTo(this)
    this.#store = options.store ?? new MemoryStore()
    this.#core = new AgentCore(this, this.#settings, nativeStoreOf(this.#store))
    this.sessions = sessionsOf(this.#core)
    this.subAgentManager = this.#settings.subAgents
  }

  /** The tokens that the agent's latest model call used. */
  get lastTokenUsage(): TokenUsage | undefined {
    return this.#core.lastTokenUsage
  }

  /**
   * Runs the input until the agent answers or waits. Calls that a cancel, a failure or a crash left open are closed
   * first. It rejects with 'session_busy' if the session is running, or 'session_waiting' unless its wait is a
   * question.
   */
  async run<T = unknown>(input: Input, options: Loose<RunOptions<T, Deps>> = {}): Promise<RunResult<T>> {
    return startRun(this.#core, this.#settings, input, options, false).result as Promise<RunResult<T>>
  }

  /** Works like `run`, and also gives the run's events and a way to steer it. */
  stream<T = unknown>(input: Input, options: Loose<RunOptions<T, Deps>> = {}): Run<T> {
    return startRun(this.#core, this.#settings, input, options, true).asRun()
  }

  /**
   * Goes on after a wait, a cancel, a failure or a crash, in any process with the same store. Nothing that is recorded
   * runs again. It returns any waits that are still open, and a finished session gives its last result.
   */
  async resume<T = unknown>(sessionId: string, options: Loose<ResumeOptions<T, Deps>> = {}): Promise<RunResult<T>> {
    return resumeRun(this.#core, sessionId, options, false).result as Promise<RunResult<T>>
  }

  /** Works like `resume`, and also gives the run's events and a way to steer it. */
  resumeStream<T = unknown>(sessionId: string, options: Loose<ResumeOptions<T, Deps>> = {}): Run<T> {
    return resumeRun(this.#core, sessionId, options, true).asRun()
  }

  /**
   * Stores the input for a worker, in any process. Once this has resolved, the input is run once, whatever crashes. It
   * lies in the store unscreened until the agent that runs it has passed it through `onInput`.
   */
  async send(input: Input, options: Loose<SendOptions> = {}): Promise<Receipt> {
    return sendInput(this.#core, this.#settings, input, options)
  }

  /**
   * Until it is stopped, carries on this agent's sessions that are due: sent inputs, stored decisions and signals,
   * timers, deadlines, crashed runs, and runs that `close` or `stop` set down. It never takes up a cancelled run, nor a
   * session of an agent with another `name`. Any number of processes may do so on one store.
   */
  work(options: Loose<WorkOptions<Deps>> = {}): Worker {
    return new RunningWorker(this.#core, this.#settings, options)
  }

  /**
   * Does what `work` does for one session, and resolves once that has nothing due within `lingerMs`. While another
   * process has the session it waits, and takes over if that one dies. It suits a request handler with no worker, after
   * `send` or `sessions.decide`. Of several such calls, any may get any of the session's runs.
   */
  async workOff(sessionId: string, options: Loose<WorkOffOptions<Deps>> = {}): Promise<void> {
    return workOff(this.#core, this.#settings, sessionId, options)
  }

  /**
   * Summarises an idle session now, all but its latest turn or `compaction.keepTurns`. Gives false if there was nothing
   * to gain. It rejects with 'session_busy' if the session has an unfinished run, or 'session_waiting' if that waits.
   */
  async compact(sessionId: string): Promise<boolean> {
    return compactSession(this.#core, this.#settings, sessionId)
  }

  /**
   * Gives this agent as a tool for another. A call runs it as a sub-agent in the caller's log, with its own model,
   * tools, hooks and strategy. The tool has the agent's name, and by default takes `{ input: string }`. Any other
   * arguments reach the agent as JSON.
   */
  asTool<Args = { input: string }>(options: AsToolOptions<Args, Given<Deps>> = {}): Tool<Args, Given<Deps>> {
    return this.#settings.asTool(options)
  }

  /**
   * Joins a run in this process, as after a page reload. The run may belong to any agent with the same store object.
   * The stream begins with the current reply's text so far, and goes on with live events.
   */
  attach(sessionId: string): Run | undefined {
    check.filled(sessionId, 'sessionId')
    const started = LiveRun.on(this.#core.store, sessionId).filter((run) => run.hasStarted)
    // A working run has superseded those that are parked, and those yet to start will be refused.
    const run = started.find(({ isParked }) => !isParked) ?? LiveRun.of(this.#core, sessionId) ?? started[0]
    return run?.isCompaction ? undefined : run?.attach().asRun()
  }

  /**
   * Stops a run with its model request, retry sleeps, tools and sub-agents. The run then returns 'interrupted'. This
   * returns false if the agent has no run in that session.
   */
  cancel(sessionId: string): boolean {
    check.filled(sessionId, 'sessionId')
    return LiveRun.of(this.#core, sessionId)?.cancel() ?? false
  }

  /** Does what `close` does to one run, and leaves the agent open. Returns false if it has no run in that session. */
  drain(sessionId: string, options: Loose<CloseOptions> = {}): boolean {
    check.filled(sessionId, 'sessionId')
    closeOptions(options, 'options')
    return LiveRun.of(this.#core, sessionId)?.drain(options.drainMs ?? 0, options.cutOff) ?? false
  }

  /** Gives the store that the agent was made with, or else its own MemoryStore. In an evaluation it is the case's. */
  getStore(): SessionStore {
    return sandboxes.getStore()?.store ?? this.#store
  }

  /** Gives a frozen copy of the options that the agent was made with. Later changes, as by `use`, do not show. */
  getOptions(): Readonly<AgentOptions<Given<Deps>>> {
    return this.#settings.options
  }

  /**
   * Reports a failure of a hook's background work, which fails no run. It is an 'agent.error' with `fatal: false` and
   * the run's context, or a process warning if nobody listens.
   */
  reportError(error: Error, ctx: AgentContext): void {
    check.instanceOf(Error)(error, 'error')
    anyContext(ctx, 'ctx')
    const { agentName, runId, sessionId, testId, metadata } = ctx
    const { bus, report } = this.#core
    if (!bus.has('agent.error')) warn(error.message)
    bus.emit({ type: 'agent.error', agentName, runId, sessionId, testId, metadata, error, fatal: false }, report)
  }

  /** Adds a hook after the others. */
  use(hook: AgentHooks<Given<Deps>>): this {
    agentHooks(hook, 'hook')
    this.#settings.change({ hooks: [...this.#settings.hooks, hook] })
    return this
  }

  /** Adds a listener, and gives the function that removes it. One that throws stops neither the others nor the run. */
  on<K extends AgentEventName>(eventName: K, listener: (payload: AgentEvent<K>) => unknown): () => void
  on(eventName: string, listener: (payload: unknown) => unknown): () => void
  on(eventName: string, listener: (payload: never) => unknown): () => void {
    return this.#core.bus.subscribe('on', eventName, listener)
  }

  /** Works like `on`, but only for the next such event. */
  once<K extends AgentEventName>(eventName: K, listener: (payload: AgentEvent<K>) => unknown): () => void
  once(eventName: string, listener: (payload: unknown) => unknown): () => void
  once(eventName: string, listener: (payload: never) => unknown): () => void {
    return this.#core.bus.subscribe('once', eventName, listener)
  }

  /** Gives the EventEmitter behind `on`. Callers may emit their own events on it. */
  getEventBus(): EventEmitter {
    return this.#core.bus.emitter
  }

  /**
   * Merges `ctx` into the agent's context, emits 'agent.start', and returns the function that takes it out again. A run
   * keeps the context that it began with. This suits one task at a time; a server passes `RunOptions.context`.
   */
  withContext(ctx: Partial<AgentContext>): () => void {
    agentContext(ctx, 'ctx')
    return this.#core.addContext(ctx)
  }

  /**
   * Holds the code that awaits it until `continue` is called. That code may be a tool, a hook, a subclass, or outside
   * any run. The run's promise stays pending. The interrupt rejects with 'timeout' or 'cancelled'.
   *
   * In a tool, onPreActing or onPreReasoning the wait is also stored, and the session is freed once nothing else of the
   * run is working. The first decision stored wins. `resume` on this agent wakes the promise. `resume` elsewhere enters
   * that code again from its start, and a promise left behind rejects with 'superseded'. Earlier steps and interrupts
   * then give what was recorded. An interrupt is matched by reason and occurrence, and is asked anew if its payload
   * differs. A tool that dies after it was handed its decision is in doubt like any other.
   */
  interrupt<T = Dict>(reason: string, payload?: object, options?: { timeoutMs?: number }): Promise<T> {
    return interrupt(this.#core, currentScope(this.#core), reason, payload, options)
  }

  /**
   * Hands a decision to an open `interrupt()`, and returns whether one took it. Without an id it goes to the one that a
   * synchronous listener is being told of, or else to the only open one. With several open it throws and names them.
   */
  continue(decision: object, id?: string): boolean {
    check.object(decision, 'decision')
    check.optional(check.filled)(id, 'id')
    return this.#core.interrupts.decide(decision as Dict, id)
  }

  /** Says whether an `interrupt()` of this agent is open. */
  isAwaitingContinue(): boolean {
    return this.#core.interrupts.size > 0
  }

  /** Adds a citation to the calling run's result. Outside any run, it goes to the next run that starts. */
  addPendingCitation(citation: PendingCitation): void {
    this.#buffers().addCitation(citation)
  }

  /** Adds an attachment, in the same way as `addPendingCitation`. */
  addPendingAttachment(attachment: PendingAttachment): void {
    this.#buffers().addAttachment(attachment)
  }

  /** Gives the citations of the calling run, or outside any run those that wait for the next. */
  getPendingCitations(): readonly PendingCitation[] {
    return this.#buffers().copy().citations
  }

  /** Gives the attachments of the calling run, or outside any run those that wait for the next. */
  getPendingAttachments(): readonly PendingAttachment[] {
    return this.#buffers().copy().attachments
  }

  /** Removes the pending citations and attachments, and gives them. */
  clearPendingBuffers(): { citations: PendingCitation[]; attachments: PendingAttachment[] } {
    return this.#buffers().clear()
  }

  /** Replaces the agent's tools. null brings back those of the constructor. */
  setToolRegistry(registry: ToolRegistry | null): void {
    if (registry !== null) check.instanceOf(ToolRegistry)(registry, 'registry')
    this.#settings.change({ registry: registry ?? this.#settings.firstRegistry })
  }

  /** Replaces the agent's model. After null, runs reject with 'invalid_argument' until another is set. */
  setLLMService(service: LLMService | null): void {
    if (service !== null) llmService(service, 'service')
    this.#settings.change({ llm: service ?? undefined })
  }

  /**
   * Shuts the agent down for a deploy. It starts nothing new, gives working tools `drainMs` (0) to end, cuts off the
   * rest, and waits for background work such as reflection. Every run can be resumed. A process can exit without it.
   */
  async close(options: Loose<CloseOptions> = {}): Promise<void> {
    closeOptions(options, 'options')
    await this.#core.close(options.drainMs ?? 0, options.cutOff)
  }

  /** Says whether `close` has been called. */
  isClosed(): boolean {
    return this.#core.isClosed
  }

  #buffers(): Buffers {
    return currentScope(this.#core)?.run?.buffers ?? this.#core.buffers
  }
}
