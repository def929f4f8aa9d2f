// An MCP server on stdio that does what the reference servers do not: it pages, misnames, fails and dies.
import { Server } from '@modelcontextprotocol/server'
import { serveStdio } from '@modelcontextprotocol/server/stdio'

const PAGE_SIZE = 2
const text = (text) => ({ content: [{ type: 'text', text }] })
let cancelled = 0

const HANDLERS = {
  pid: () => text(String(process.pid)),
  die: () => process.exit(1),
  'files.read': () => text('with a dot'),
  files_read: () => text('with an underscore'),
  ['long'.repeat(20)]: () => text('long'),
  structured: () => ({ content: [], structuredContent: { total: 3 } }),
  leak() {
    throw new Error(`The token ${process.env.TOKEN} has expired`)
  },
  hang: ({ signal, notify, _meta }) =>
    new Promise(() => {
      signal.addEventListener('abort', () => cancelled++)
      notify({ method: 'notifications/progress', params: { progressToken: _meta.progressToken, progress: 1 } })
    }),
  cancelled: () => text(String(cancelled)),
}
const tools = [
  ...Object.keys(HANDLERS).map((name) => ({ name, inputSchema: { type: 'object' } })),
  { name: 'broken', inputSchema: { type: 'object', properties: { a: { type: 'whatever' } } } },
]

function makeServer() {
  const server = new Server({ name: 'awkward', version: '1' }, { capabilities: { tools: {} } })
  server.setRequestHandler('tools/list', ({ params }) => {
    const [start, end] = [0, PAGE_SIZE].map((offset) => Number(params?.cursor ?? 0) + offset)
    return { tools: tools.slice(start, end), nextCursor: end < tools.length ? String(end) : undefined }
  })
  server.setRequestHandler('tools/call', ({ params }, { mcpReq }) => HANDLERS[params.name](mcpReq))
  return server
}

serveStdio(makeServer, { legacy: process.argv.includes('--modern-only') ? 'reject' : 'serve' })
