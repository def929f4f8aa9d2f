import { type Dict, type Input, type Loose, type MessageInput, toMessages } from '../contracts/messages.js'
import type { RunResult } from '../contracts/results.js'
import { sessionOrder, sessionStatus, WAIT_KINDS } from '../contracts/session-store.js'
import type { TrajectoryEvent } from '../contracts/trajectory.js'
import type {
  Message,
  Outcome,
  QueuedInput,
  RunStats,
  SessionDetails,
  SessionInfo,
  SessionOp,
  SessionOrder,
  StoreQuery,
  TrajectoryPage,
  Wait,
  WaitKind,
  WaitPage,
} from '../generated/protocol.js'
import { bufferedOf } from '../runtime/agent/buffers.js'
import type { AgentCore } from '../runtime/agent/core.js'
import { Mirrors } from '../runtime/agent/mirror.js'
import { addon, type NativeStore } from '../runtime/native/addon.js'
import { job } from '../runtime/native/dispatcher.js'
import { LiveRun } from '../runtime/run/live-run.js'
import { resultOf } from '../runtime/run/subscribers.js'
import * as check from '../util/check.js'
import { toError } from '../util/errors.js'
import { callerJson, jsonObject, snapshot } from '../util/json.js'
import { millisOf } from '../util/timers.js'
import { LogReader, READ_LOG } from './log-reader.js'
import { type Glance, screenSteer } from './outside-steer.js'
import { unpackChanges } from './request-changes.js'

/** Asks for one page of a list. */
export interface Page {
  /** Only sessions whose id begins with this are listed, such as a tenant's. */
  prefix?: string
  /** A page has 100 entries by default, and at most 10,000. */
  limit?: number
  /** Pass the cursor that the page before gave. */
  cursor?: string
}

/** Works on the sessions in an agent's store, whichever process or agent made them. */
export interface Sessions {
  /** Makes a session, perhaps from a history that was kept elsewhere. It fails if the id exists. */
  create(options?: Loose<{ id?: string; messages?: MessageInput[] }>): Promise<string>
  /** Gives a session's status and open waits, or undefined if there is no such session. */
  get(sessionId: string): Promise<(SessionInfo & { pending: Wait[] }) | undefined>
  /**
   * Gives the sessions in the order of their ids, which for generated ids is the order of their making. With the
   * `order` 'recent', the latest `updatedAt` comes first. `updatedAfter` includes its own millisecond. With
   * `queued: true`, only those are listed that have an input which was sent and has not begun.
   */
  list(
    options?: Loose<
      Page & {
        status?: SessionInfo['status']
        agentName?: string
        updatedAfter?: Date
        updatedBefore?: Date
        order?: SessionOrder
        queued?: boolean
      }
    >,
  ): Promise<{ sessions: SessionInfo[]; cursor?: string }>
  /**
   * Gives the open waits of many sessions, oldest first. It leaves out timers and signals unless `kinds` names them,
   * so by default it is the inbox for people. `agentName` is the agent that has the session.
   */
  pending(
    options?: Loose<Page & { kinds?: WaitKind[]; agentName?: string }>,
  ): Promise<{ waits: Wait[]; cursor?: string }>
  /**
   * Waits, in any process, until that run ends or waits, and gives what `run` would. By default it is the latest run
   * that is due, sent ones included. It waits through crashes, shutdowns, retries, and decisions or signals not yet applied.
   */
  result<T = unknown>(
    sessionId: string,
    options?: Loose<{ runId?: string; signal?: AbortSignal }>,
  ): Promise<RunResult<T>>
  /** Checks decisions and stores them for a worker or the next `resume`, also while a run works. It needs no model. */
  decide(sessionId: string, decisions: Record<string, object>, options?: Loose<{ by?: string }>): Promise<void>
  /** Answers one `ctx.waitFor(name)`, now or later: a signal that comes early is kept. The session must exist. */
  signal(sessionId: string, name: string, payload?: object, options?: Loose<{ requestId?: string }>): Promise<void>
  /** Gives the inputs that were sent and have not begun. A session with only these is 'idle'. */
  queued(sessionId: string): Promise<QueuedInput[]>
  /** Takes a queued input back. It gives false if that has begun, or a run at work may be taking it as a steer. */
  withdraw(sessionId: string, runId: string): Promise<boolean>
  /** Gives the whole conversation, including what compaction has summarised. */
  messages(sessionId: string): Promise<Message[]>
  /**
   * Gives the events whose `seq` is past `after`. With `requests: 'changes'`, a model call holds only what its request
   * adds to the one before, so the JSON is linear in the steps. `replay` takes both forms.
   */
  trajectory(
    sessionId: string,
    options?: Loose<{ after?: number; requests?: 'whole' | 'changes' }>,
  ): Promise<TrajectoryEvent[]>
  /** Adds up the `stats` of all the session's runs, so with their sub-agents and summaries. */
  stats(sessionId: string): Promise<RunStats>
  /**
   * Retells a run in at most 32 kB, for a model to review. Its task, answer and failures get room first, and `<` is
   * escaped. `endSeq` is the `seq` of the event that ended it.
   */
  digest(sessionId: string, runId: string, endSeq: number): Promise<string>
  /** Gives the stored events past `after`, then new ones from any process, until no run works or `signal` fires. */
  follow(sessionId: string, options?: Loose<{ after?: number; signal?: AbortSignal }>): AsyncIterable<TrajectoryEvent>
  /**
   * Ends a run that works or waits in any process, or that a crash or a shutdown stopped, and resolves once it has
   * ended. Gives false if there was none.
   */
  cancel(sessionId: string): Promise<boolean>
  /** Does what `Run.steer` does, for a run that is working in any process. */
  steer(sessionId: string, input: Input): Promise<boolean>
  /**
   * Takes the conversation back to before the message with that `id`, for an edit or a regenerate, and leaves the
   * session 'idle'. `messages` and later requests leave out what followed, and the trajectory keeps all. Open waits are
   * withdrawn, and the request ids of the removed inputs are free again. No side effect is undone. It rejects with
   * 'session_busy' while a run works.
   */
  rewind(sessionId: string, options: { beforeMessageId: string }): Promise<void>
  /** Makes a new session from the events up to `at`, where no call or wait may be open. It fails if `id` exists. */
  fork(sessionId: string, options?: Loose<{ at?: number; id?: string }>): Promise<string>
  /** Deletes a session, or gives false if there is none. It rejects with 'session_busy' while a run works on it. */
  delete(sessionId: string): Promise<boolean>
  /**
   * Deletes the sessions that succeeded, failed for good or were cancelled before that time, and counts them. It works
   * a batch at a time, and spares any session with work due or queued.
   */
  prune(options: Loose<{ updatedBefore: Date; prefix?: string }>): Promise<number>
  /** @internal */
  [READ_LOG](sessionId: string): LogReader
}

const DEFAULT_LIMIT = 100
const MAX_LIMIT = 10_000
const PAGE_FIELDS = { prefix: check.string, limit: check.positive, cursor: check.string }

function idOf(sessionId: string): string {
  check.filled(sessionId, 'sessionId')
  return sessionId
}

function queryOf({ prefix = '', limit = DEFAULT_LIMIT, ...rest }: Partial<StoreQuery>): StoreQuery {
  return { ...rest, prefix, limit: Math.min(limit, MAX_LIMIT) }
}

/** An engine such as Temporal does not watch the store, so it is told of each item that a waiting run may act on. */
const engines = new WeakMap<NativeStore, (sessionId: string) => Promise<void>>()

/** @internal */
export function setEngine(store: NativeStore, wake: (sessionId: string) => Promise<void>): void {
  engines.set(store, wake)
}

/** @internal */
export async function perform<T>(core: AgentCore, op: SessionOp): Promise<T> {
  const json = callerJson(op, op.op === 'send' ? 'The input' : `The argument of sessions.${op.op}()`)
  const result = await job<T>((target) => core.native.sessions(target, json), core)
  // A parked run may have to act on the new item, and the process must not exit before it has looked. Word that
  // a run has parked may still be on its way, so one that seems to be at work is told too.
  if (op.op === 'decide' || op.op === 'signal' || (op.op === 'send' && op.input.whenBusy === 'replace')) {
    for (const run of LiveRun.on(core.store, op.id)) if (run.hasStarted) run.send('wake')
    await engines.get(core.store)?.(op.id)
  }
  return result
}

/** @internal */
export function sessionsOf(core: AgentCore): Sessions {
  const end = async (op: 'cancel' | 'delete', id: string): Promise<boolean> => {
    const isEnded = await perform<boolean>(core, { op, id })
    if (isEnded) for (const run of LiveRun.on(core.store, id)) run.expectEnd()
    if (isEnded && op === 'cancel') await tellOfChange(core, id)
    return isEnded
  }

  return {
    [READ_LOG]: (sessionId) => new LogReader(core, idOf(sessionId), 0),
    async create(options = {}) {
      check.shape({ id: check.filled, messages: check.arrayOf(check.object) })(options, 'options')
      return perform(core, {
        op: 'create',
        id: options.id,
        messages: toMessages(options.messages ?? [], 'options.messages'),
      })
    },
    async get(sessionId) {
      return (await perform<SessionDetails | null>(core, { op: 'get', id: idOf(sessionId) })) ?? undefined
    },
    async list(options = {}) {
      const times = { updatedAfter: check.date, updatedBefore: check.date }
      const filters = { status: sessionStatus, agentName: check.filled, queued: check.boolean }
      check.shape({ ...PAGE_FIELDS, ...times, ...filters, order: sessionOrder })(options, 'options')
      const { queued, ...query } = options
      const [updatedAfter, updatedBefore] = [options.updatedAfter, options.updatedBefore].map(millisOf)
      // Every store has the default order.
      const order = options.order === 'id' ? undefined : options.order
      return perform(core, { op: 'list', query: queryOf({ ...query, updatedAfter, updatedBefore, order }), queued })
    },
    async pending(options = {}) {
      const kinds = check.arrayOf(check.oneOf(...WAIT_KINDS))
      check.shape({ ...PAGE_FIELDS, kinds, agentName: check.filled })(options, 'options')
      return perform<WaitPage>(core, { op: 'pending', query: queryOf(options) })
    },
    async result<T>(sessionId: string, options: { runId?: string; signal?: AbortSignal } = {}) {
      check.shape({ runId: check.filled, signal: check.signal })(options, 'options')
      return awaitResult(core, idOf(sessionId), options.runId, options.signal) as Promise<RunResult<T>>
    },
    async decide(sessionId, decisions, options = {}) {
      check.recordOf(jsonObject)(decisions, 'decisions')
      check.shape({ by: check.filled })(options, 'options')
      const to = { id: idOf(sessionId), agentName: core.agent.name }
      await perform(core, { op: 'decide', ...to, decisions: decisions as Record<string, Dict>, by: options.by })
    },
    async signal(sessionId, name, payload = {}, options = {}) {
      check.filled(name, 'name')
      jsonObject(payload, 'payload')
      check.shape({ requestId: check.filled })(options, 'options')
      const to = { id: idOf(sessionId), agentName: core.agent.name }
      await perform(core, { op: 'signal', ...to, name, payload: payload as Dict, requestId: options.requestId })
    },
    async queued(sessionId) {
      return perform(core, { op: 'queued', id: idOf(sessionId) })
    },
    async withdraw(sessionId, runId) {
      check.filled(runId, 'runId')
      return perform(core, { op: 'withdraw', id: idOf(sessionId), runId })
    },
    async messages(sessionId) {
      return perform(core, { op: 'messages', id: idOf(sessionId) })
    },
    async trajectory(sessionId, options = {}) {
      check.shape({ after: check.count, requests: check.oneOf('whole', 'changes') })(options, 'options')
      const page = await perform<TrajectoryPage>(core, {
        op: 'trajectory',
        id: idOf(sessionId),
        after: options.after ?? 0,
      })
      return options.requests === 'changes' ? unpackChanges(page.items) : new Mirrors().unpack(page.items)
    },
    async stats(sessionId) {
      return perform(core, { op: 'stats', id: idOf(sessionId) })
    },
    async digest(sessionId, runId, endSeq) {
      check.filled(runId, 'runId')
      check.count(endSeq, 'endSeq')
      return job((target) => addon.digestRun(core.store, target, idOf(sessionId), runId, endSeq), core)
    },
    follow(sessionId, options = {}) {
      check.shape({ after: check.count, signal: check.signal })(options, 'options')
      return follow(core, idOf(sessionId), options.after ?? 0, options.signal)
    },
    async cancel(sessionId) {
      const run = LiveRun.of(core, idOf(sessionId))
      if (!run?.hasStarted) return end('cancel', sessionId)
      run.cancel()
      return (await run.ended) === 'interrupted' || end('cancel', sessionId)
    },
    async steer(sessionId, input) {
      const run = LiveRun.of(core, idOf(sessionId))
      if (run?.hasStarted && !run.isParked) return run.steer(input)
      const messages = snapshot(toMessages(input, 'input'), 'input')
      const steer = { op: 'steer', id: sessionId, messages } as const
      if (core.config.hooks.every((hook) => hook.onInput === undefined)) return perform(core, steer)
      const glance = await perform<Glance | null>(core, { op: 'glance', id: sessionId })
      return (
        glance !== null && perform(core, { ...steer, screening: await screenSteer(core, sessionId, messages, glance) })
      )
    },
    async rewind(sessionId, options) {
      check.shape({ beforeMessageId: check.filled }, ['beforeMessageId'])(options, 'options')
      await perform(core, { op: 'rewind', id: idOf(sessionId), beforeMessageId: options.beforeMessageId })
      for (const run of LiveRun.on(core.store, sessionId)) run.expectEnd()
      await tellOfChange(core, sessionId)
    },
    async fork(sessionId, options = {}) {
      check.shape({ at: check.count, id: check.filled })(options, 'options')
      return perform(core, { op: 'fork', id: idOf(sessionId), at: options.at, newId: options.id })
    },
    async delete(sessionId) {
      return end('delete', idOf(sessionId))
    },
    async prune(options) {
      check.shape({ updatedBefore: check.date, prefix: check.string }, ['updatedBefore'])(options, 'options')
      const updatedBefore = millisOf(options.updatedBefore) ?? 0
      return perform(core, { op: 'prune', updatedBefore, prefix: options.prefix ?? '' })
    },
  }
}

async function tellOfChange({ config, agent, report }: AgentCore, sessionId: string): Promise<void> {
  for (const hook of config.hooks) {
    try {
      await hook.onSessionChanged?.({ agent, sessionId })
    } catch (thrown) {
      report(thrown, "A hook's onSessionChanged()")
    }
  }
}

async function awaitResult(core: AgentCore, id: string, runId?: string, signal?: AbortSignal): Promise<RunResult> {
  signal?.throwIfAborted()
  const op = callerJson({ op: 'result', id, runId } satisfies SessionOp, 'The argument of sessions.result()')
  let watching: { close(): void } | undefined
  const watch = (target: number): void => {
    watching = core.native.watch(target, op)
  }
  const outcome = await job<Outcome>(watch, core, signal).finally(() => watching?.close())
  const { conclusion, partialAnswer, stats } = outcome
  if (conclusion.status === 'failed')
    throw Object.assign(toError(conclusion.error), { sessionId: id, partialAnswer, stats })
  return resultOf(outcome, id, outcome.runId ?? '', bufferedOf(outcome))
}

async function* follow(
  core: AgentCore,
  id: string,
  after: number,
  signal?: AbortSignal,
): AsyncGenerator<TrajectoryEvent> {
  const reader = new LogReader(core, id, after)
  try {
    for (let more = true; more && !signal?.aborted; ) {
      const page = await reader.next(signal)
      for (const event of page.events) if (!signal?.aborted) yield event
      more = page.isRunning
    }
  } catch (error) {
    if (!signal?.aborted) throw error
  } finally {
    reader.close()
  }
}
