// Serves a real model's recorded replies on loopback, for a demo with no key. record.mjs makes the recording.
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'

export const RECORDING = new URL('recording.json', import.meta.url)
/** Slow enough to watch. */
const EVENT_GAP_MS = 25

/** A reply is filed under the text of the message that it answers. */
export const cueOf = (request) => request.messages.at(-1).content

/** Gives the base URL. The server does not keep the process alive. */
export async function listen(handle) {
  const server = createServer((request, response) => handle(request, response).catch(() => response.destroy()))
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  server.on('connection', (socket) => socket.unref())
  return `http://127.0.0.1:${server.address().port}/v1`
}

export async function playRecording() {
  const { model, replies } = JSON.parse(await readFile(RECORDING, 'utf8'))
  const baseURL = await listen(async (request, response) => {
    const events = replies[cueOf(await json(request))]
    if (!Array.isArray(events)) {
      const message = 'The recording has no reply to this. Use a live model, or record again with record.mjs'
      return response.writeHead(400, { 'content-type': 'application/json' }).end(JSON.stringify({ error: { message } }))
    }
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    for (const event of events) {
      response.write(`${event}\n\n`)
      await sleep(EVENT_GAP_MS)
    }
    response.end()
  })
  return { model, baseURL }
}
