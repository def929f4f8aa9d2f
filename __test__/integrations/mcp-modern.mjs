// Serves protocol version 2026-07-28 only, with the official server, on loopback.
import { createMcpHandler, Server } from '@modelcontextprotocol/server'
import { listen } from '../support/listen.mjs'

export async function serveModern(t, makeOther) {
  const names = ['hang']
  function makeServer() {
    const options = { capabilities: { tools: { listChanged: true } }, instructions: 'Be brief.' }
    const mcp = new Server({ name: 'modern', version: '1' }, options)
    mcp.setRequestHandler('tools/list', () => ({
      tools: names.map((name) => ({ name, inputSchema: { type: 'object' } })),
    }))
    mcp.setRequestHandler('tools/call', ({ params: { name } }, { mcpReq }) => {
      if (name === 'hang') return new Promise(() => server.emit('hanging', mcpReq.signal))
      return { content: [{ type: 'text', text: name }], structuredContent: [1, 2] }
    })
    return mcp
  }
  const handler = createMcpHandler(makeOther ?? makeServer, { legacy: 'reject' })
  const server = await listen((request) => handler.fetch(request))
  t.after(() => server.close().closeAllConnections())
  t.after(() => handler.close())
  function add(name) {
    names.push(name)
    handler.notify.toolsChanged()
  }
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}/mcp`, add })
}
