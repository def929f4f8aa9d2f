// This module serves the studio on loopback, to whoever has the URL that it prints.
import { randomBytes, timingSafeEqual } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import type { Agent } from '../index.js'
import { toNodeHandler } from '../integrations/node/index.js'
import { type StudioAccess, studioHandler } from '../integrations/studio/index.js'
import { invalid } from '../util/check.js'
import { describe } from '../util/errors.js'

/** Any port passes, since a tunnel may bring the studio to another one. */
const LOOPBACK = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i

/** Resolves once the process is told to stop. */
export async function serveStudio(
  agent: Agent,
  access: StudioAccess,
  port: number,
  announce: (url: string) => void,
): Promise<void> {
  const token = randomBytes(24).toString('base64url')
  const handler = studioHandler(agent, { authorize: () => access })

  async function serve(request: Request): Promise<Response> {
    const [host, origin] = [request.headers.get('host') ?? '', request.headers.get('origin')]
    // A site may point its own name at this machine, and a browser then takes the studio for that site.
    if (!LOOPBACK.test(host)) return refuse(403, 'Open the studio at 127.0.0.1 or localhost.')
    if (origin !== null && origin !== `http://${host}`) return refuse(403, "Only the studio's own page may call it.")
    if (!isSame(new URL(request.url).searchParams.get('token') ?? '', token)) {
      return refuse(403, 'Open the whole URL that runspool studio printed. Its token is new at each start.')
    }
    return handler(request)
  }

  const server = createServer(toNodeHandler((request) => serve(request).catch((error) => refuse(500, describe(error)))))
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error) => {
    throw invalid(`The studio cannot listen on port ${port} (${describe(error)}). Give another --port, or none.`)
  })
  const stopped = new Promise((stop) => process.once('SIGINT', stop).once('SIGTERM', stop))
  announce(`http://127.0.0.1:${(server.address() as AddressInfo).port}/?token=${token}`)
  await stopped
  server.close()
  server.closeAllConnections()
}

function isSame(given: string, token: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(token)]
  return a.length === b.length && timingSafeEqual(a, b)
}

function refuse(status: number, error: string): Response {
  return Response.json({ error }, { status })
}
