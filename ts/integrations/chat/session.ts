// This module does to a session what a chat's request asks for. All of it happens whether or not the answer is ever read.
import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Dict } from '../../contracts/messages.js'
import type { Agent, Message, Run, RunOptions, RunResult } from '../../index.js'
import { describe, warn } from '../../util/errors.js'
import { ClientError, hasCode } from './failure.js'
import type { UserItem } from './turn.js'
import { PATIENCE_MS, View } from './view.js'

/** A run's options, without those that the handler sets. */
export type ChatRunOptions = Omit<RunOptions, 'sessionId' | 'onInterrupt'>

/** A run keeps its session for a moment after its last record, so a rewind is tried this often. */
const REWIND_TRIES = 10

/** Any request may come to run a queued message, so within a process each finds its sender's options here, by run id. */
const optionsOfQueued = new Map<string, ChatRunOptions>()

export class ChatSession {
  readonly view: View
  /** This is the run that the request has started or resumed. */
  run: Run | undefined
  /** The request is about this run. Without one, it is about whatever the session does. */
  runId: string | undefined
  /** The request's message went into the inbox. */
  hasQueued = false
  /** `follow` leaves here how the request's own run has ended, or why its queued message was refused. */
  readonly ending: { result?: RunResult; error?: unknown } = {}
  #work: { isOver: boolean; seq: number } | undefined

  constructor(
    readonly agent: Agent,
    readonly sessionId: string,
    readonly options: ChatRunOptions,
  ) {
    this.view = new View(agent, sessionId)
  }

  /** Tells the view that the request will only say this message, so that it costs the same late in a chat as early. */
  expect(message: Message & { id: string }): Promise<void> {
    return this.view.skipForInput(message.id, this.#requestIdOf([message]))
  }

  /** Starts a run with these messages, or queues them if the session is taken. A repeat of them adds nothing. */
  async say(messages: Message[]): Promise<void> {
    const { agent, sessionId, view } = this
    // The queue stands still behind a run that workers have given up, and whoever writes again has given it up too.
    if (view.history.last?.error?.code === 'too_many_attempts') await this.stop()
    const options = { ...this.options, requestId: this.#requestIdOf(messages), sessionId }
    try {
      const mustQueue = view.hasInbox && (this.run !== undefined || view.queue.length > 0)
      if (!mustQueue) return await this.#begin(agent.stream(messages, { ...options, onInterrupt: 'return' }))
    } catch (error) {
      if (!hasCode(error, 'session_busy', 'session_waiting')) throw error
      if (!view.hasInbox) return this.#steer(messages, error)
    }
    const runId = await this.#enqueue(messages, options.requestId)
    optionsOfQueued.set(runId, this.options)
    this.runId = runId
    this.hasQueued = true
    this.#startWork().finally(() => optionsOfQueued.delete(runId))
    // The request's own run has events to give first.
    if (!this.run) await view.refresh()
  }

  /** Takes back a message with all that came after it, and says `messages` in its place. */
  async redo(item: UserItem, messages: Message[]): Promise<void> {
    const { agent, sessionId, view } = this
    if (item.message.id === undefined) {
      throw new ClientError('invalid_argument', 'That message was stored without an id, so it cannot be sent anew.')
    }
    const { queue } = view
    const own = queue.findIndex((input) => input.messages.includes(item.message))
    for (const { runId } of queue.slice(Math.max(own, 0))) await agent.sessions.withdraw(sessionId, runId)
    await view.refresh()
    for (let tries = 1; view.history.find(item.id); tries++) {
      try {
        await this.stop()
        await agent.sessions.rewind(sessionId, { beforeMessageId: item.id })
        break
      } catch (error) {
        // Another request may have taken the message back first, as on a double click.
        if (!hasCode(error, 'session_busy', 'invalid_argument') || tries === REWIND_TRIES) throw error
        await sleep(2 ** tries)
        await view.refresh()
      }
    }
    await view.refresh()
    await this.say(messages)
  }

  /** Resumes the run. If another process is at work on it, that one is left the decisions, and the request joins it. */
  async resume(decisions: Record<string, Dict> = {}): Promise<void> {
    const { agent, sessionId, view } = this
    const { context: _, requestId: __, ...options } = this.options
    try {
      await this.#begin(agent.resumeStream(sessionId, { ...options, decisions, onInterrupt: 'return' }))
    } catch (error) {
      const isNew = Object.keys(decisions).some((id) => view.history.waits.get(id)?.isOpen)
      if (!hasCode(error, 'session_busy') || (isNew && !view.hasInbox)) throw error
      if (isNew) await agent.sessions.decide(sessionId, decisions)
      await view.refresh()
    }
  }

  /** Takes up a run that has crashed or whose time has come, and with `evenIfStopped` one that failed or was stopped. */
  async carryOn(evenIfStopped = false): Promise<void> {
    const { status, pending = [] } = this.view.info ?? {}
    const isStopped = status === 'failed' || status === 'interrupted'
    const hasExpired =
      status === 'waiting_for_user' && pending.some(({ expiresAt = Infinity }) => expiresAt <= Date.now())
    if (status === 'crashed' || hasExpired || (isStopped && evenIfStopped)) await this.resume()
  }

  /** Cancels the run that works or waits. The queue goes on. */
  async stop(): Promise<void> {
    await this.agent.sessions.cancel(this.sessionId).catch((error) => {
      if (!hasCode(error, 'session_not_found')) throw error
    })
  }

  /** Sees to it that what is due gets done. Gives false if this process has tried, and got nowhere. */
  workOff(): boolean {
    if (this.agent.isClosed() || !this.view.hasInbox) return false
    if (this.#work?.isOver && this.#work.seq === this.view.history.seq) return false
    if (!this.#work || this.#work.isOver) this.#startWork()
    return true
  }

  /** Gives false if the store is down, which leaves the work to the next request. */
  async hasWorkSoon(): Promise<boolean> {
    const info = await this.agent.sessions.get(this.sessionId).catch(() => undefined)
    return (info?.dueAt ?? Infinity) <= Date.now() + PATIENCE_MS
  }

  async #begin(run: Run): Promise<void> {
    await run.started
    this.run = run
    this.runId = run.runId
    // Whoever queued a message behind this run may be gone by its end, and the run may have set a timer.
    const leaveNothingDue = async (): Promise<void> => {
      if (await this.hasWorkSoon()) this.workOff()
    }
    run.result.then(leaveNothingDue, leaveNothingDue)
  }

  /** Gives the id of the run that will answer the messages. */
  async #enqueue(messages: Message[], requestId: string): Promise<string> {
    const { agent, sessionId, view } = this
    const { context, budget, maxIterations } = this.options
    const { runId, duplicate } = await agent.send(messages, { sessionId, context, budget, maxIterations, requestId })
    if (!duplicate || this.options.requestId !== undefined) return runId
    await view.refresh()
    if (view.hasRun(runId) || view.find(messages.at(-1)?.id ?? '')) return runId
    // An input that was withdrawn keeps its request id, so a retry goes by the id of the run that it never had.
    return this.#enqueue(messages, runId)
  }

  async #steer(messages: Message[], refusal: unknown): Promise<void> {
    if (!(await this.agent.sessions.steer(this.sessionId, messages))) throw refusal
    await this.view.refresh()
    this.runId = this.view.history.last?.runId
  }

  #startWork(): Promise<void> {
    const done = this.agent
      .workOff(this.sessionId, {
        lingerMs: PATIENCE_MS,
        runOptions: ({ runId }) => {
          const { deps, llm, tools, output } = optionsOfQueued.get(runId) ?? this.options
          return { deps, llm, tools, output }
        },
        // A failure is in the log, and is reported when a client is told of it.
        onError: () => {},
      })
      .catch((error) => warn(`A chat's queue was left for the next request: ${describe(error)}`))
      .then(() => {
        work.isOver = true
      })
    const work = { isOver: false, seq: this.view.history.seq }
    this.#work = work
    return done
  }

  /** An edit keeps its id and is no repeat, so the content counts too. */
  #requestIdOf(messages: Message[]): string {
    const said = messages.map(({ id, content }) => [id, content])
    return this.options.requestId ?? createHash('sha256').update(JSON.stringify(said)).digest('base64url')
  }
}
