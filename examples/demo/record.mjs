// Records the demo's replies, for a yes and for a no, from a server that needs no key:
//   node examples/demo/record.mjs BASE_URL MODEL
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { json } from 'node:stream/consumers'
import { OpenAIProvider } from 'runspool'
import { createAgent, TASK } from './agent.mjs'
import { cueOf, listen, RECORDING } from './playback.mjs'

const [server, model] = process.argv.slice(2)
if (!model) throw new Error('Usage: node examples/demo/record.mjs BASE_URL MODEL')

async function ask(body) {
  const headers = { 'content-type': 'application/json' }
  const reply = await fetch(`${server}/chat/completions`, { method: 'POST', headers, body: JSON.stringify(body) })
  return (await reply.text()).trim().split('\n\n')
}

const replies = {}
const baseURL = await listen(async (request, response) => {
  const body = await json(request)
  replies[cueOf(body)] ??= await ask(body)
  response.writeHead(200, { 'content-type': 'text/event-stream' }).end(`${replies[cueOf(body)].join('\n\n')}\n\n`)
})

const folder = await mkdtemp(join(tmpdir(), 'runspool-demo-'))
for (const approved of [true, false]) {
  const agent = createAgent(new OpenAIProvider({ model, baseURL, temperature: 0 }), folder)
  agent.on('agent.interrupt', () => agent.continue({ approved }))
  const { answer, stats } = await agent.run(TASK)
  console.log({ approved, toolCalls: stats.toolCalls, answer })
}
await rm(folder, { recursive: true })
await writeFile(RECORDING, `${JSON.stringify({ model, replies }, null, 2)}\n`)
