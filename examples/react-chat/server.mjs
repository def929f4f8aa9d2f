// A React chat that streams, asks before it refunds, and survives a reload of the page and a restart of this process.
import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { fileURLToPath } from 'node:url'
import { build } from 'rolldown'
import { Agent, OpenAIProvider, SqliteStore, tool } from 'runspool'
import { chatHandler } from 'runspool/ai-sdk'
import { toNodeHandler } from 'runspool/node'
import { standIn } from './stand-in.mjs'

const refund = tool({
  name: 'refund',
  description: 'Refunds an order',
  parameters: {
    type: 'object',
    properties: { orderId: { type: 'string' }, dollars: { type: 'number', exclusiveMinimum: 0 } },
    required: ['orderId', 'dollars'],
  },
  requireApproval: true,
  execute({ orderId, dollars }) {
    console.log(`Refunded $${dollars}`)
    return `Refunded $${dollars} for order ${orderId}.`
  },
})

const agent = new Agent({
  llm: process.env.MODEL ? new OpenAIProvider({ model: process.env.MODEL }) : standIn,
  systemPrompt: 'You help the staff of a shop with refunds.',
  tools: [refund],
  store: new SqliteStore(process.env.STORE ?? 'react-chat.db'),
})

// A random cookie stands in for your login.
const visitorOf = (request) => request.headers.get('cookie')?.match(/(?:^|; )visitor=([\da-f-]{36})/)?.[1]

const chat = chatHandler(agent, {
  authorize: (request, { chatId }) => (visitorOf(request) ? `${visitorOf(request)}/${chatId}` : null),
  clientVersion: 7,
})

// In an app, your framework bundles and serves the page.
const inPage = (name) => fileURLToPath(new URL(`page/${name}`, import.meta.url))
const transform = { define: { 'process.env.NODE_ENV': '"production"' } }
// The libraries' 'use client' means nothing in a page that is all client code.
const checks = { moduleLevelDirective: false }
const { output } = await build({ input: inPage('app.jsx'), platform: 'browser', transform, checks, write: false })
const FILES = new Map([
  ['/', ['text/html', await readFile(inPage('index.html'))]],
  ['/style.css', ['text/css', await readFile(inPage('style.css'))]],
  ['/app.js', ['text/javascript', output[0].code]],
])

async function route(request) {
  const { pathname } = new URL(request.url)
  if (pathname.startsWith('/api/chat')) return chat(request)
  if (!FILES.has(pathname)) return new Response('Not found', { status: 404 })
  const [type, body] = FILES.get(pathname)
  const cookie = `visitor=${visitorOf(request) ?? randomUUID()}; HttpOnly; SameSite=Strict; Max-Age=2592000`
  return new Response(body, { headers: { 'content-type': `${type}; charset=utf-8`, 'set-cookie': cookie } })
}

const server = createServer(toNodeHandler(route))
server.listen(process.env.PORT ?? 3000, '127.0.0.1', () =>
  console.log(`Open http://127.0.0.1:${server.address().port}`),
)
