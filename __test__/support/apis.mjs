// The same replies on any of the three model APIs, from a server that refuses what the real ones refuse.
import './isolate.mjs'
import { AnthropicProvider, OpenAIProvider } from 'runspool'
import { API_KEY, MODEL, serve } from '../wire/server.mjs'

export const APIS = ['chat', 'messages', 'responses']

/** The provider for a server at `origin`. */
export function providerFor(api, origin, options) {
  const settings = { apiKey: API_KEY, model: MODEL, retry: { baseDelayMs: 1 }, ...options }
  return api === 'messages'
    ? new AnthropicProvider({ baseURL: origin, ...settings })
    : new OpenAIProvider({ baseURL: `${origin}/v1`, api, ...settings })
}

/**
 * Serves `replies` in order, then repeats the last. Each is text, `{ text, thinking, calls: [[name, args]], usage }`,
 * a reply with a `status` as in the wire cases, or a function from the request to one of these.
 */
export async function startApi(t, api, replies, options) {
  const play = (reply) => async (request, res) => {
    const given = typeof reply === 'function' ? await reply(request, res) : reply
    return given === undefined || given.status ? given : { events: eventsOf(api, given) }
  }
  const { origin, requests, close } = await serve(api, replies.map(play))
  t.after(close)
  return { llm: providerFor(api, origin, options), origin, requests }
}

/** The history that a request carried, in its API's own form. */
export const historyOf = ({ body }) => body.messages ?? body.input

/** What the server gives with a piece of thinking, and wants back. */
export const signatureOf = (thinking) => `signed:${Buffer.from(thinking).toString('hex')}`

let lastId = 0

/** `usage.input` includes the tokens that were read from a cache or written to it. */
export function eventsOf(api, reply) {
  const { text, thinking, calls = [], usage } = typeof reply === 'string' ? { text: reply } : reply
  const written = calls.map(([name, args = {}]) => ({ id: `call_${++lastId}`, name, json: JSON.stringify(args) }))
  return WRITERS[api]({ text, thinking, calls: written, usage: { input: 10, output: 5, ...usage } })
}

const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)]

function chat({ text, thinking, calls, usage }) {
  const details = thinking && [{ type: 'reasoning.encrypted', data: signatureOf(thinking) }]
  const deltas = [
    ...(thinking ? [{ reasoning_content: thinking, reasoning_details: details }] : []),
    ...(text ? [{ content: text }] : []),
    ...calls.flatMap(({ id, name, json }, index) => [
      { tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] },
      ...halves(json).map((half) => ({ tool_calls: [{ index, function: { arguments: half } }] })),
    ]),
  ]
  const counts = {
    prompt_tokens: usage.input,
    completion_tokens: usage.output,
    prompt_tokens_details: { cached_tokens: usage.cached },
    completion_tokens_details: { reasoning_tokens: usage.reasoning },
  }
  return [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: calls.length > 0 ? 'tool_calls' : 'stop' }] },
    { choices: [], usage: counts },
    '[DONE]',
  ]
}

function messages({ text, thinking, calls, usage }) {
  const blocks = [
    thinking && [
      { type: 'thinking', thinking: '' },
      { type: 'thinking_delta', thinking },
      { type: 'signature_delta', signature: signatureOf(thinking) },
    ],
    text && [
      { type: 'text', text: '' },
      { type: 'text_delta', text },
    ],
    ...calls.map(({ id, name, json }) => [
      { type: 'tool_use', id, name, input: {} },
      ...halves(json).map((half) => ({ type: 'input_json_delta', partial_json: half })),
    ]),
  ].filter(Boolean)
  const counts = {
    input_tokens: usage.input - (usage.cached ?? 0) - (usage.written ?? 0),
    cache_read_input_tokens: usage.cached,
    cache_creation_input_tokens: usage.written,
  }
  const delta = { stop_reason: calls.length > 0 ? 'tool_use' : 'end_turn' }
  return [
    { type: 'message_start', message: { role: 'assistant', model: MODEL, content: [], usage: counts } },
    ...blocks.flatMap(([block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block: block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta, usage: { output_tokens: usage.output } },
    { type: 'message_stop' },
  ]
}

function responses({ text, thinking, calls, usage }) {
  const summary = [{ type: 'summary_text', text: thinking }]
  const items = [
    thinking && [
      { type: 'reasoning', id: `rs_${++lastId}`, summary, encrypted_content: signatureOf(thinking) },
      { type: 'response.reasoning_summary_text.delta', delta: thinking },
    ],
    text && [
      { type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] },
      { type: 'response.output_text.delta', delta: text },
    ],
    ...calls.map(({ id, name, json }) => [
      { type: 'function_call', call_id: id, name, arguments: json },
      ...halves(json).map((delta) => ({ type: 'response.function_call_arguments.delta', delta })),
    ]),
  ].filter(Boolean)
  const counts = {
    input_tokens: usage.input,
    output_tokens: usage.output,
    input_tokens_details: { cached_tokens: usage.cached },
    output_tokens_details: { reasoning_tokens: usage.reasoning },
  }
  return [
    ...items.flatMap(([item, ...deltas], output_index) => [
      { type: 'response.output_item.added', output_index, item: { type: item.type, name: item.name } },
      ...deltas.map((delta) => ({ ...delta, output_index })),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: 'response.completed', response: { model: MODEL, status: 'completed', output: [], usage: counts } },
  ]
}

const WRITERS = { chat, messages, responses }
