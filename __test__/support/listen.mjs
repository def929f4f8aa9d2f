import { once } from 'node:events'
import { createServer } from 'node:http'
import { toNodeHandler } from 'runspool/node'

/** Serves a handler of fetch Requests on a free port of loopback. */
export async function listen(handler) {
  const server = createServer(toNodeHandler(handler))
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return server
}
