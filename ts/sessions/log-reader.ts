import type { TrajectoryEvent } from '../contracts/trajectory.js'
import type { SkippedLog, TrajectoryPage } from '../generated/protocol.js'
import type { AgentCore } from '../runtime/agent/core.js'
import { Mirrors } from '../runtime/agent/mirror.js'
import { job } from '../runtime/native/dispatcher.js'

/** @internal The method of `sessions` that gives a `LogReader`, for a caller that must not wait as `follow` does. */
export const READ_LOG: unique symbol = Symbol('readLog')

/** @internal */
export interface LogPage {
  events: TrajectoryEvent[]
  /** A run was at work when the page was read. */
  isRunning: boolean
}

/** @internal Reads a session's trajectory as it grows, and each record only once. After a failure it gives nothing. */
export class LogReader {
  readonly #core: AgentCore
  readonly #follower: ReturnType<AgentCore['native']['follow']>
  readonly #mirrors = new Mirrors()

  constructor(core: AgentCore, sessionId: string, after: number) {
    this.#core = core
    this.#follower = core.native.follow(sessionId, after)
  }

  /**
   * Moves to the end of the log, if nothing before that bears on a new input with these ids, and else gives null. The
   * requests in the later events are then empty.
   */
  skipForInput(messageId: string, requestId: string): Promise<SkippedLog | null> {
    return job((target) => this.#follower.skipForInput(target, messageId, requestId), this.#core)
  }

  /** Gives what has been stored since the last page, which may be nothing. */
  read(): Promise<LogPage> {
    return this.#page(false)
  }

  /** Waits until there is an event, or no run works. */
  next(signal?: AbortSignal): Promise<LogPage> {
    return this.#page(true, signal)
  }

  close(): void {
    this.#follower.close()
  }

  async #page(waits: boolean, signal?: AbortSignal): Promise<LogPage> {
    const page = await job<TrajectoryPage>((target) => this.#follower.next(target, waits), this.#core, signal)
    return { events: this.#mirrors.unpack(page.items), isRunning: page.more }
  }
}
