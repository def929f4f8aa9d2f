// A shop's agent, whose sessions the studio's tests look at, and the ways to serve the studio.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { Agent } from 'runspool'
import { studioHandler } from 'runspool/studio'
import { anyTool, ROOT } from './index.mjs'
import { listen } from './listen.mjs'

const DAY_MS = 86_400_000

/** An input such as `refund {"usd":40}` calls that tool. The model answers anything else, and a result, with its text. */
function chat({ messages }) {
  const { role, content } = messages.at(-1)
  const { text } = content[0].content?.[0] ?? content[0]
  const [, name, args] = (role === 'user' && /^(\S+) (\{.*)$/s.exec(text)) || []
  const usage = { promptTokens: 1000, completionTokens: 100, totalTokens: 1100 }
  return { usage, content: name ? [{ type: 'tool_use', id: '', name, input: JSON.parse(args) }] : `Heard: ${text}` }
}

export function shopAgent(store, { tools = [], ...options } = {}) {
  const own = [
    anyTool('refund', ({ usd }) => `Refunded ${usd} dollars`, { requireApproval: true }),
    anyTool('nap', (_, ctx) => ctx.sleep(DAY_MS)),
    anyTool('await_parcel', (_, ctx) => ctx.waitFor('parcel')),
  ]
  const llm = { model: 'clerk', chat, pricing: { input: 2, output: 10 } }
  return new Agent({ name: 'shop', llm, store, tools: [...own, ...tools], ...options })
}

/** Runs each input in the session of its key, up to its end or its wait. */
export async function runAll(agent, inputs) {
  const results = {}
  for (const [sessionId, input] of Object.entries(inputs)) {
    results[sessionId] = await agent.run(input, { sessionId, onInterrupt: 'return' })
  }
  return results
}

/** Serves the handler under a path of an app's, and gives the server with its `url`. */
export async function mount(t, agent, authorize = () => ({ user: 'ada' })) {
  const server = await listen(studioHandler(agent, { authorize }))
  t.after(() => server.close().closeAllConnections())
  return Object.assign(server, { url: new URL(`http://127.0.0.1:${server.address().port}/admin/agents`) })
}

/** Starts `runspool studio`, and gives the process with the `url` that it printed. */
export async function startStudio(t, ...args) {
  const command = [join(ROOT, 'dist/cli/main.js'), 'studio', ...args]
  const child = spawn(process.execPath, command, { stdio: ['ignore', 'pipe', 'inherit'] })
  t.after(() => child.kill())
  for await (const line of createInterface(child.stdout)) {
    return Object.assign(child, { url: new URL(/http:[^\s"]+/.exec(line)[0]), exited: once(child, 'exit') })
  }
  throw new Error('The studio printed no URL.')
}

/** Makes the request with which the page calls its server. */
export function callOf(url, call, args = {}, headers = {}) {
  const body = JSON.stringify({ call, args })
  return new Request(url, { method: 'POST', headers: { 'content-type': 'application/json', ...headers }, body })
}
