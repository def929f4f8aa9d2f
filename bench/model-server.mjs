// A stateless Chat Completions server on loopback; prints its port. The model name is the scenario:
// `bench-steps10-tokens50-delay0` calls `add` ten times, then answers in 50 tokens, 0 ms apart.
import { once } from 'node:events'
import { fstatSync } from 'node:fs'
import http from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'

/** Node drops a connection that has too many writes queued. */
const MOST_QUEUED = 10_000
let requests = 0

function* deltas(callsSoFar, steps, tokens) {
  yield { role: 'assistant', content: '' }
  if (callsSoFar >= steps) {
    for (let i = 0; i < tokens; i++) yield { content: ` w${i}` }
    return
  }
  for (const content of ['Let', ' me', ' add.']) yield { content }
  const id = `call_${String(requests).padStart(24, '0')}`
  yield { tool_calls: [{ index: 0, id, type: 'function', function: { name: 'add', arguments: '' } }] }
  for (const piece of ['{"a"', `:${callsSoFar},`, '"b"', ':1}']) {
    yield { tool_calls: [{ index: 0, function: { arguments: piece } }] }
  }
}

async function answer(body, response) {
  const { model, messages } = JSON.parse(body)
  const [steps, tokens, delay] = model.match(/\d+/g).map(Number)
  const callsSoFar = messages.filter((message) => message.role === 'tool').length
  const id = `chatcmpl-${String(++requests).padStart(29, '0')}`
  const created = Math.floor(Date.now() / 1000)
  const head = `data: {"id":"${id}","object":"chat.completion.chunk","created":${created},"model":"${model}","choices":`
  const chunk = (delta, reason = null) =>
    `${head}[{"index":0,"delta":${JSON.stringify(delta)},"logprobs":null,"finish_reason":${JSON.stringify(reason)}}]}\n\n`

  response.writeHead(200, { 'content-type': 'text/event-stream' })
  for (const [at, delta] of [...deltas(callsSoFar, steps, tokens)].entries()) {
    if (response.destroyed) return
    response.write(chunk(delta))
    if (delay) await sleep(delay)
    if ((at + 1) % MOST_QUEUED === 0 && response.writableNeedDrain) await once(response, 'drain')
  }
  const prompt = body.length >> 2
  const usage = { prompt_tokens: prompt, completion_tokens: tokens, total_tokens: prompt + tokens }
  response.write(chunk({}, callsSoFar < steps ? 'tool_calls' : 'stop'))
  response.write(`${head}[],"usage":${JSON.stringify(usage)}}\n\n`)
  response.end('data: [DONE]\n\n')
}

const server = http.createServer({ keepAliveTimeout: 120_000, noDelay: true }, (request, response) => {
  const parts = []
  request.on('data', (part) => parts.push(part)).on('end', () => answer(Buffer.concat(parts), response))
})
server.listen({ host: '127.0.0.1', port: 0, backlog: 4096 }, () => console.log(server.address().port))
// A pipe from the parent closes however the parent ends.
if (fstatSync(0).isSocket() || fstatSync(0).isFIFO()) process.stdin.on('end', () => process.exit(0)).resume()
