// A view is one request's copy of its session: the history, the status and the messages that wait their turn.
import { hasInbox } from '../../contracts/session-store.js'
import type { QueuedInput } from '../../generated/protocol.js'
import type { Agent, SessionInfo, TrajectoryEvent, Wait } from '../../index.js'
import { type LogPage, type LogReader, READ_LOG } from '../../sessions/log-reader.js'
import { hasCode } from './failure.js'
import { History, isMadeUp } from './history.js'
import type { Turn, TurnStatus, UserItem } from './turn.js'

/** A request stays for a retry or a timer that is this near. */
export const PATIENCE_MS = 60_000
/** The store's clock may be this far ahead. */
const CLOCK_SKEW_MS = 1000

export class View {
  readonly history = new History()
  /** This is undefined if there is no such session. It and the queue are as of the latest `refresh`. */
  info: (SessionInfo & { pending: Wait[] }) | undefined
  /** A run was at work when the log was last read. */
  isRunning = false
  #queue: QueuedInput[] = []
  #reader: LogReader
  /** These events have been read, and the run's live events have yet to catch up with them. */
  #ahead: TrajectoryEvent[] = []

  constructor(
    readonly agent: Agent,
    readonly sessionId: string,
  ) {
    this.#reader = agent.sessions[READ_LOG](sessionId)
  }

  get hasInbox(): boolean {
    return hasInbox(this.agent.getStore())
  }

  /** These inputs are due and have not begun. */
  get queue(): QueuedInput[] {
    return this.#queue.filter(({ runId, messages }) => !this.turnOf(runId) && !this.history.find(messages[0]?.id ?? ''))
  }

  /** These are the messages of the queue, as a client shows them. */
  get queued(): (UserItem & { runId: string })[] {
    return this.queue.flatMap(({ runId, messages }) =>
      messages
        .filter(({ role }) => role === 'user')
        .map((message, at) => ({ type: 'user' as const, id: message.id ?? `queued-${runId}-${at}`, message, runId })),
    )
  }

  /** The run had ended or was waiting, and the history has all of it. */
  get isAtRest(): boolean {
    return !this.isRunning && this.#ahead.length === 0
  }

  /** Says whether the session has work that a worker would take up now, or soon enough for a client to wait. */
  get isDue(): boolean {
    const { status, dueAt, pending = [] } = this.info ?? {}
    if (this.queue.length > 0 && pending.every(({ kind }) => kind === 'question')) return true
    const isPausing = status === 'failed' || (pending.length > 0 && pending.every(({ kind }) => kind === 'timer'))
    const leeway = isPausing ? PATIENCE_MS : pending.some(({ expiresAt }) => expiresAt) ? 0 : CLOCK_SKEW_MS
    return dueAt !== undefined && dueAt <= Date.now() + leeway
  }

  turnOf(runId: string | undefined): Turn | undefined {
    return this.history.turns.findLast((turn) => turn.runId === runId)
  }

  /** Says whether the run has begun or is queued. */
  hasRun(runId: string | undefined): boolean {
    return this.turnOf(runId) !== undefined || this.queue.some((input) => input.runId === runId)
  }

  /** Finds a user's message in the history or the queue. */
  find(id: string): { runId: string; item: UserItem; turn?: Turn } | undefined {
    const stored = this.history.find(id)
    if (stored) return { ...stored, runId: stored.turn.runId }
    const item = this.queued.find((it) => it.id === id)
    return item && { item, runId: item.runId }
  }

  statusOf(turn: Turn): TurnStatus {
    // A run that a deploy has set down goes on as soon as a client is back.
    if (turn === this.history.last && turn.end === 'stopped' && this.info?.stoppedBy === 'shutdown') return 'running'
    return turn.end ?? (this.isAtRest && this.info?.status === 'waiting_for_user' ? 'waiting' : 'running')
  }

  /** Leaves the earlier turns unread if a new message has no use for them. This must come before any read. */
  async skipForInput(messageId: string, requestId: string): Promise<void> {
    const skipped = isMadeUp(messageId) ? null : await this.#reader.skipForInput(messageId, requestId)
    if (skipped) this.history.beginAfter(skipped)
  }

  /** Reads all that is stored now. The log is read last too, so that an input which leaves the queue meanwhile is found there. */
  async refresh(): Promise<void> {
    const { sessions } = this.agent
    await this.readUpTo(Infinity)
    do {
      this.info = await sessions.get(this.sessionId)
      if (!this.info) return
      const queue = this.hasInbox ? await sessions.queued(this.sessionId) : []
      this.#queue = queue.filter(({ dueAt }) => dueAt <= Date.now() + CLOCK_SKEW_MS)
      const { seq } = this.history
      await this.readUpTo(Infinity)
      // The status and the waits must be those of the run's end, which may have come between the reads.
      if (this.isRunning || (this.history.seq === seq && this.info.status !== 'running')) return
    } while (!this.isRunning)
  }

  /** Brings the history up to a place in the log. */
  async readUpTo(seq: number): Promise<void> {
    if ((this.#ahead.at(-1) ?? this.history).seq < seq) this.#take(await this.#read())
    const later = this.#ahead.findIndex((event) => event.seq > seq)
    for (const event of this.#ahead.splice(0, later < 0 ? Infinity : later)) this.history.apply(event)
  }

  /** Waits for the next step of a run in another process. */
  async readNext(signal: AbortSignal): Promise<void> {
    this.#take(await this.#reader.next(signal))
    for (const event of this.#ahead.splice(0)) this.history.apply(event)
  }

  /** Frees the core's copy of the session. What has been read stays. */
  close(): void {
    this.#reader.close()
  }

  async #read(): Promise<LogPage> {
    try {
      return await this.#reader.read()
    } catch (error) {
      if (this.history.seq > 0 || !hasCode(error, 'session_not_found')) throw error
      this.#reader = this.agent.sessions[READ_LOG](this.sessionId)
      return { events: [], isRunning: false }
    }
  }

  #take({ events, isRunning }: LogPage): void {
    this.#ahead = this.#ahead.concat(events)
    this.isRunning = isRunning
  }
}
