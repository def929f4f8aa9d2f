// Run by scripts/check-package.mjs in a project that has installed runspool.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { Agent, OpenAIProvider, tool } from 'runspool'

const server = createServer(async (request, response) => {
  const last = (await json(request)).messages.at(-1)
  const call = { index: 0, id: 'c', type: 'function', function: { name: 'add', arguments: '{"a":2,"b":3}' } }
  const delta = last.role === 'tool' ? { content: `2 + 3 is ${last.content}` } : { tool_calls: [call] }
  response.writeHead(200, { 'content-type': 'text/event-stream', connection: 'close' })
  response.end(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: 'stop' }] })}\n\ndata: [DONE]\n\n`)
})
await once(server.listen(0, '127.0.0.1').unref(), 'listening')

const llm = new OpenAIProvider({ model: 'm', apiKey: 'none', baseURL: `http://127.0.0.1:${server.address().port}/v1` })
const add = tool({ name: 'add', description: 'Adds', parameters: { type: 'object' }, execute: ({ a, b }) => a + b })
console.log((await new Agent({ llm, tools: [add] }).run('2 + 3?')).answer)
