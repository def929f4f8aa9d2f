// Turns a worker's loop. Rust claims the due sessions and says what each needs, and this starts their runs.

import type { Run } from '../contracts/events.js'
import type {
  ClaimedRun,
  CutOff,
  Deadline,
  ErrorData,
  OneSession,
  WorkBatch,
  WorkPolicy,
} from '../generated/protocol.js'
import type { AgentCore } from '../runtime/agent/core.js'
import { addon, type NativeWorker, native } from '../runtime/native/addon.js'
import { job } from '../runtime/native/dispatcher.js'
import type { LiveRun } from '../runtime/run/live-run.js'
import * as check from '../util/check.js'
import { AgentError, describe, isInstance, toError, warn } from '../util/errors.js'
import { callerJson, toJson } from '../util/json.js'
import { onAbort } from '../util/signals.js'
import { unstoredOptions, type WorkOffOptions, type WorkOptions, workOffOptions, workOptions } from './options.js'
import type { Settings } from './settings.js'
import { startClaimed } from './start.js'

/** Carries on an agent's due sessions, and keeps the process alive, until it is stopped. */
export interface Worker extends AsyncDisposable {
  /**
   * Takes nothing new, gives working tools `drainMs` (0) to end, and sets its runs down for another worker. A call
   * that this cuts off is treated as after a crash. The agent stays usable.
   */
  stop(options?: { drainMs?: number }): Promise<void>
}

const DEFAULT_CONCURRENCY = 100
const DEFAULT_MAX_ATTEMPTS = 5
/** The stores count tries in 32 bits, and nobody will see more. */
const MOST_ATTEMPTS = 2 ** 30
const FIRST_OUTAGE_PAUSE_MS = 100
const LONGEST_OUTAGE_PAUSE_MS = 5000
/** A failure of the store belongs to the outage before it, unless this long has passed without one. */
const OUTAGE_GAP_MS = 30_000
const DEFAULT_LINGER_MS = 60_000

/** What a worker for one session has beside its options. */
interface Errand extends OneSession {
  onRun?(run: Run): unknown
}

/** @internal */
export async function workOff(
  core: AgentCore,
  settings: Settings,
  sessionId: string,
  options: WorkOffOptions,
): Promise<void> {
  check.filled(sessionId, 'sessionId')
  workOffOptions(options, 'options')
  const { onRun, lingerMs = DEFAULT_LINGER_MS, signal, ...shared } = options
  if (signal?.aborted) return
  const worker = new RunningWorker(core, settings, shared, { sessionId, lingerMs, onRun })
  const forgetSignal = signal && onAbort(signal, () => void worker.stop())
  await worker.finish().finally(forgetSignal)
}

/** @internal */
export class RunningWorker implements Worker {
  readonly #core: AgentCore
  readonly #settings: Settings
  readonly #options: WorkOptions
  readonly #errand: Errand | undefined
  readonly #native: NativeWorker
  readonly #runs = new Set<LiveRun>()
  /** Each of these settles once a claim has been handed back, or its run has ended. */
  readonly #claims = new Set<Promise<void>>()
  /** `stop` calls these, to end the waits that need not be finished. */
  readonly #onStop = new Set<() => void>()
  readonly #loop: Promise<void>
  #isStopped = false
  #outage: { pauseMs: number; since: number; seenAt: number; isPauseDue: boolean } | undefined
  /** A worker for one session gives up on an outage that lasts. */
  #failure: AgentError | undefined

  constructor(core: AgentCore, settings: Settings, options: WorkOptions, errand?: Errand) {
    workOptions(options, 'options')
    if (core.isClosed) throw new AgentError('cancelled', 'The agent is closed, and starts nothing. Use another.')
    const { concurrency = DEFAULT_CONCURRENCY, maxAttempts = DEFAULT_MAX_ATTEMPTS, deadlines = {} } = options
    const policy: WorkPolicy = {
      agentName: core.agent.name,
      concurrency,
      maxAttempts: Math.min(maxAttempts, MOST_ATTEMPTS),
      deadlines: Object.entries(deadlines).flatMap(([kind, it]) => (it ? ({ kind, ...it } as Deadline) : [])),
      only: errand && { sessionId: errand.sessionId, lingerMs: errand.lingerMs },
    }
    this.#native = native(() => new addon.NativeWorker(core.store, callerJson(policy, 'options.deadlines')))
    this.#core = core
    this.#settings = settings
    this.#options = options
    this.#errand = errand
    core.workers.add(this)
    core.hasHadWorker ||= !errand
    this.#loop = this.#work()
  }

  async stop(options: { drainMs?: number } = {}): Promise<void> {
    check.shape({ drainMs: check.count })(options, 'options')
    await this.setDown(options.drainMs ?? 0)
  }

  async setDown(drainMs: number, cutOff: CutOff = 'in_doubt'): Promise<void> {
    this.#isStopped = true
    this.#native.stop()
    for (const end of this.#onStop) end()
    for (const run of this.#runs) run.drain(drainMs, cutOff)
    await this.#drain()
  }

  /** Resolves once a worker for one session is done or stopped. */
  async finish(): Promise<void> {
    await this.#drain()
    if (this.#failure) throw this.#failure
  }

  async #drain(): Promise<void> {
    await this.#loop
    await Promise.all(this.#claims)
    this.#core.workers.delete(this)
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop()
  }

  async #work(): Promise<void> {
    while (!this.#isStopped && !this.#failure) {
      try {
        const { runs, errors, isDone } = await job<WorkBatch>((target) => this.#native.next(target), this)
        for (const claimed of runs) {
          const claim = this.#takeUp(claimed).catch((error) => this.#fail(error, claimed.sessionId))
          this.#claims.add(claim)
          claim.then(() => this.#claims.delete(claim))
        }
        for (const [sessionId, error] of errors) this.#fail(toError(error), sessionId)
        if (isDone) return
      } catch (error) {
        this.#noteOutage(error as AgentError)
      }
      await this.#pauseForOutage()
    }
  }

  async #takeUp(claimed: ClaimedRun): Promise<void> {
    const { claim, sessionId, runId, context } = claimed
    const handBack = (error?: ErrorData): Promise<void> =>
      job((target) => this.#native.handBack(target, claim, error && toJson(error)), this)
    let started: ReturnType<typeof startClaimed> | undefined
    try {
      const about = { ...context, agentName: context.agentName || this.#core.agent.name, sessionId, runId }
      const options = (await this.#unlessStopped(() => this.#options.runOptions?.(about))) ?? {}
      unstoredOptions(options, 'What options.runOptions() returned')
      const { deps = await this.#unlessStopped(() => this.#settings.deps?.(about)) } = options
      const { llm, tools, output } = options
      const streams = this.#errand?.onRun !== undefined
      if (!this.#isStopped)
        started = startClaimed(this.#core, this.#settings, claimed, { deps, llm, tools, output }, streams)
    } catch (cause) {
      const code = isInstance(cause, AgentError) && cause.code === 'invalid_argument' ? cause.code : 'hook_failed'
      return handBack({ code, message: describe(cause) }).catch((error: AgentError) => {
        throw Object.assign(error, { cause })
      })
    }
    if (!started) return handBack()
    const [run, caller] = started
    this.#runs.add(run)
    if (caller.queue) this.#announce(caller.asRun())
    try {
      await caller.result
    } catch (error) {
      if (!caller.willBeRetried) throw error
    } finally {
      this.#runs.delete(run)
    }
  }

  async #announce(run: Run): Promise<void> {
    try {
      await this.#errand?.onRun?.(run)
    } catch (thrown) {
      this.#core.report(thrown, 'options.onRun()')
    }
  }

  #fail(error: AgentError, sessionId: string): void {
    error.sessionId ??= sessionId
    if (error.code === 'storage') this.#noteOutage(error)
    // A run that was superseded has not failed: it has gone on elsewhere, or its input was withdrawn.
    else if (error.code !== 'superseded') this.#report(error)
  }

  #noteOutage(error: AgentError): void {
    const seenAt = performance.now()
    if (!this.#outage || seenAt - this.#outage.seenAt > OUTAGE_GAP_MS) {
      this.#outage = { pauseMs: FIRST_OUTAGE_PAUSE_MS, since: seenAt, seenAt, isPauseDue: true }
      this.#report(error)
    }
    Object.assign(this.#outage, { seenAt, isPauseDue: true })
    if (this.#errand && seenAt - this.#outage.since >= this.#errand.lingerMs) this.#failure = error
  }

  /** A store that takes claims but no records would otherwise use up every session's tries in a moment. */
  async #pauseForOutage(): Promise<void> {
    const outage = this.#outage
    if (!outage?.isPauseDue) return
    let timer: NodeJS.Timeout | undefined
    await this.#unlessStopped(() => new Promise((resolve) => (timer = setTimeout(resolve, outage.pauseMs))))
    clearTimeout(timer)
    Object.assign(outage, { pauseMs: Math.min(outage.pauseMs * 2, LONGEST_OUTAGE_PAUSE_MS), isPauseDue: false })
  }

  /** Gives undefined as soon as the worker is stopped. */
  #unlessStopped<T>(work: () => T | PromiseLike<T>): Promise<T | undefined> {
    if (this.#isStopped) return Promise.resolve(undefined)
    let end = (): void => {}
    return new Promise<T | undefined>((resolve, reject) => {
      end = () => resolve(undefined)
      this.#onStop.add(end)
      Promise.resolve(work()).then(resolve, reject)
    }).finally(() => this.#onStop.delete(end))
  }

  async #report(error: AgentError): Promise<void> {
    try {
      if (this.#options.onError) return void (await this.#options.onError(error))
      const where = error.sessionId === undefined ? '' : ` in session ${JSON.stringify(error.sessionId)}`
      warn(`The worker of ${JSON.stringify(this.#core.agent.name)} met '${error.code}'${where}: ${error.message}`)
    } catch (thrown) {
      this.#core.report(thrown, "A worker's onError()")
    }
  }
}
