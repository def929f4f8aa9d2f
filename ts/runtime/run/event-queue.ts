// A queue holds the events of one stream, between a run that never waits and a reader that may be slow.
import type { AgentEvent } from '../../contracts/events.js'
import { AgentError } from '../../util/errors.js'
import { type Deferred, quiet, withResolvers } from '../../util/promises.js'
import { sizeOf } from './event-size.js'
import { isInterim } from './partial-output.js'

/** A reader this far behind gets its tokens merged, and of a reply's partial outputs only the last. */
const MERGE_FROM = 1024
/** A string built by `+` keeps every piece, at some 60 bytes each, so pieces are joined this many at a time. */
const JOINED_AT_ONCE = 1024
const MAX_EVENTS = 10_000
const MAX_CHARS = 64 * 1024 * 1024

type Next = IteratorResult<AgentEvent, undefined>
const END: Next = { done: true, value: undefined }

/** Gives the text of `second`, if that continues the text of `first`. */
function continuation(first: AgentEvent, second: AgentEvent): string | undefined {
  if (first.type === 'agent.subagent' && second.type === first.type) {
    return first.event.runId === second.event.runId ? continuation(first.event, second.event) : undefined
  }
  const continues =
    ((first.type === 'agent.token' || first.type === 'agent.thinking') && second.type === first.type) ||
    (first.type === 'agent.tool_call_delta' && second.type === first.type && second.index === first.index)
  return continues ? second.data : undefined
}

function extended(event: AgentEvent, text: string): AgentEvent {
  if (event.type === 'agent.subagent') return { ...event, event: extended(event.event, text) }
  return 'data' in event ? { ...event, data: event.data + text } : event
}

export class EventQueue implements AsyncIterableIterator<AgentEvent> {
  /** Each event keeps the size that it was counted with, since a tool may change the data that it has reported. */
  #events: { event: AgentEvent; chars: number }[] = []
  /** These pieces of text have yet to be appended to the last event. */
  #unmerged: string[] = []
  #chars = 0
  readonly #readers: Deferred<Next>[] = []
  #isEnded = false
  #error: Error | undefined

  get isListening(): boolean {
    return !this.#isEnded
  }

  push(event: AgentEvent): void {
    if (this.#isEnded) return
    const reader = this.#readers.shift()
    if (reader) {
      reader.resolve({ done: false, value: event })
      return
    }
    const last = this.#events.length >= MERGE_FROM ? this.#events.at(-1) : undefined
    if (last && isInterim(event)) return
    const text = last && continuation(last.event, event)
    // The run's last event holds nothing that its result does not keep in memory anyway.
    const chars = event.type === 'agent.done' ? 0 : sizeOf(event, MAX_CHARS)
    if (text === undefined || this.#unmerged.length >= JOINED_AT_ONCE) this.#merge()
    if (text === undefined) this.#events.push({ event, chars })
    else this.#unmerged.push(text)
    this.#chars += chars
    if (this.#events.length <= MAX_EVENTS && this.#chars <= MAX_CHARS) return
    this.#clear()
    const limit = `the limit on unread events, ${MAX_EVENTS} events or ${MAX_CHARS} characters`
    this.end(
      new AgentError('limit_exceeded', `The stream is over ${limit}. The run goes on; read faster, or attach().`),
    )
  }

  /** The reader gets what is queued, and then `error`. */
  end(error?: Error): void {
    if (this.#isEnded) return
    this.#isEnded = true
    this.#error = error
    // A read is marked as handled only here, where it may fail, since that costs a promise.
    for (const { promise, resolve } of this.#readers.splice(0)) {
      quiet(promise)
      resolve(this.next())
    }
  }

  next(): Promise<Next> {
    if (this.#events.length === 1) this.#merge()
    const first = this.#events.shift()
    if (first) {
      this.#chars -= first.chars
      return Promise.resolve({ done: false, value: first.event })
    }
    if (!this.#isEnded) {
      const reader = withResolvers<Next>()
      this.#readers.push(reader)
      return reader.promise
    }
    const error = this.#error
    this.#error = undefined
    return error ? Promise.reject(error) : Promise.resolve(END)
  }

  async return(): Promise<Next> {
    this.end()
    this.#clear()
    this.#error = undefined
    return END
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  #merge(): void {
    const last = this.#unmerged.length > 0 && this.#events.pop()
    if (!last) return
    const text = this.#unmerged.splice(0).join('')
    this.#events.push({ event: extended(last.event, text), chars: last.chars + text.length })
  }

  #clear(): void {
    this.#events = []
    this.#unmerged = []
  }
}
