// A Chat Completions server on loopback that refuses any history which the real API would.
import './isolate.mjs'
import { OpenAIProvider } from 'runspool'
import { API_KEY, frame, MODEL, serve } from '../wire/server.mjs'

export const USAGE = { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 }
const delta = (fields) => ({ choices: [{ index: 0, delta: fields }] })
const ending = (reason) => [
  { choices: [{ index: 0, delta: {}, finish_reason: reason }] },
  { choices: [], usage: USAGE },
  '[DONE]',
]
let calls = 0

/** A reply of text, with one token for each argument. */
export const says = (...tokens) => ({ events: [...tokens.map((content) => delta({ content })), ...ending('stop')] })

/** A reply of tool calls, each `[name, args, id?]`. */
export function uses(...list) {
  const pieces = list.map(([name, args = {}, id = `call_${++calls}`], index) =>
    delta({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: JSON.stringify(args) } }] }),
  )
  return { events: [...pieces, ...ending('tool_calls')] }
}

/** A reply that fails with this HTTP status. */
export const fails = (status, headers) => ({ status, headers, body: { error: { message: `status ${status}` } } })

/** A reply that the test writes as it goes: `reply` is for the server, and `opened` gives the writer. */
export function manual() {
  const { promise: opened, resolve } = deferred()
  const reply = (_request, res) => {
    res.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders()
    const write = (...events) => res.write(events.map((event) => frame('chat', event, 'chatcmpl-1')).join(''))
    resolve({
      res,
      closed: new Promise((closed) => res.once('close', closed)),
      token: (content) => write(delta({ content })),
      end() {
        write(...ending('stop'))
        res.end()
      },
    })
  }
  return { reply, opened }
}

/**
 * Serves `replies` in order, then repeats the last; a string is `says(string)`, and a function is given the request.
 * `t` is the test, at whose end the server closes.
 */
export async function startModel(t, replies, options) {
  const shaped = (reply) => (typeof reply === 'string' ? says(reply) : reply)
  const list = replies.map((it) =>
    typeof it === 'function' ? async (...args) => shaped(await it(...args)) : shaped(it),
  )
  const { origin, requests, close } = await serve('chat', list)
  t.after(close)
  const settings = { baseURL: `${origin}/v1`, apiKey: API_KEY, model: MODEL, retry: { baseDelayMs: 1 }, ...options }
  return { llm: new OpenAIProvider(settings), settings, requests }
}

export function deferred() {
  const parts = {}
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }))
  return parts
}
