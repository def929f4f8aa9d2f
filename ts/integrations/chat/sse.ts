import type { Dict } from '../../contracts/messages.js'

/** Proxies close a connection that is silent while a tool works. */
const KEEP_ALIVE_MS = 15_000
const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
}

/**
 * Sends events as fast as the client reads them, and a string as it is. `gone` fires if the client stops reading.
 * `onEnd` is called once no more events will be made.
 */
export function sseResponse(
  eventsUntil: (gone: AbortSignal) => AsyncGenerator<Dict | string>,
  onEnd: () => void,
  headers?: Record<string, string>,
): Response {
  const gone = new AbortController()
  const events = eventsUntil(gone.signal)
  const encoder = new TextEncoder()
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const keepAlive = setInterval(() => {
        if (!gone.signal.aborted) controller.enqueue(encoder.encode(':\n\n'))
      }, KEEP_ALIVE_MS).unref()
      const { done, value } = await events.next().finally(() => clearInterval(keepAlive))
      if (gone.signal.aborted) return
      if (done) {
        onEnd()
        controller.close()
      } else {
        controller.enqueue(encoder.encode(`data: ${typeof value === 'string' ? value : JSON.stringify(value)}\n\n`))
      }
    },
    cancel() {
      gone.abort()
      events.return(undefined).then(onEnd, onEnd)
    },
  })
  return new Response(body, { headers: { ...HEADERS, ...headers } })
}
