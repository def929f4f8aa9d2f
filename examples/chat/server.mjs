// A chat that streams, asks before it refunds, and survives a reload of the page and a restart of this process.
import { randomUUID } from 'node:crypto'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import { Agent, OpenAIProvider, SqliteStore, tool } from 'runspool'
import { agUiHandler } from 'runspool/ag-ui'
import { toNodeHandler } from 'runspool/node'
import { z } from 'zod'

const refund = tool({
  name: 'refund',
  description: 'Refunds an order',
  parameters: z.object({ orderId: z.string(), dollars: z.number().positive() }),
  requireApproval: true,
  execute({ orderId, dollars }) {
    console.log(`Refunded $${dollars}`)
    return `Refunded $${dollars} for order ${orderId}.`
  },
})

const agent = new Agent({
  llm: new OpenAIProvider({ model: process.env.MODEL ?? 'gpt-5.6-luna' }),
  systemPrompt: 'You help the staff of a shop with refunds.',
  tools: [refund],
  store: new SqliteStore('chat.db'),
})

// A random cookie stands in for your login.
const visitorOf = (request) => request.headers.get('cookie')?.match(/(?:^|; )visitor=([\da-f-]{36})/)?.[1]

const chat = agUiHandler(agent, {
  authorize: (request, { threadId }) => (visitorOf(request) ? `${visitorOf(request)}/${threadId}` : null),
})

const FILES = { '/': ['index.html', 'text/html'], '/page.js': ['page.js', 'text/javascript'] }

async function route(request) {
  const { pathname } = new URL(request.url)
  if (pathname === '/chat') return chat(request)
  if (!FILES[pathname]) return new Response('Not found', { status: 404 })
  const [file, type] = FILES[pathname]
  const cookie = `visitor=${visitorOf(request) ?? randomUUID()}; HttpOnly; SameSite=Strict; Max-Age=2592000`
  const headers = { 'content-type': `${type}; charset=utf-8`, 'set-cookie': cookie }
  return new Response(await readFile(new URL(file, import.meta.url)), { headers })
}

const server = createServer(toNodeHandler(route))
server.listen(process.env.PORT ?? 3000, '127.0.0.1', () =>
  console.log(`Open http://127.0.0.1:${server.address().port}`),
)
