// This module serves a handler of fetch Requests from node:http, and from the frameworks that are built on it.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import type { Maybe } from '../../contracts/messages.js'
import * as check from '../../util/check.js'
import { describe, warn } from '../../util/errors.js'

/** Express and Connect add these fields. */
type NodeRequest = IncomingMessage & { originalUrl?: string; body?: unknown }

/** A Request that has become garbage stops passing on its signal, so each is kept as long as its response. */
const requests = new WeakMap<ServerResponse, Request>()

/**
 * Makes a listener for `http.createServer`, or a route for Express, of a chat handler, a studio handler or any other
 * function from a `Request` to a `Response`. Bodies are streamed both ways. If the client leaves, `request.signal`
 * aborts and the response's body is cancelled. What the handler throws goes to Express's `next`, or else is a 500
 * and a process warning.
 */
export function toNodeHandler(
  handler: (request: Request) => Maybe<Response>,
): (req: IncomingMessage, res: ServerResponse, next?: (error: unknown) => void) => Promise<void> {
  check.func(handler, 'handler')
  return async (req, res, next) => {
    const left = new AbortController()
    res.once('close', () => res.writableEnded || left.abort())
    // The client may have left while a middleware was at work.
    if (res.destroyed) left.abort()
    try {
      const request = toRequest(req, left.signal)
      if (!request) return void res.writeHead(400).end()
      requests.set(res, request)
      await send(await handler(request), res)
    } catch (error) {
      if (next) return next(error)
      warn(`A ${req.method} request failed: ${describe(error)}`)
      if (res.headersSent) res.destroy()
      else res.writeHead(500).end()
    } finally {
      // The rest of a body that was refused must be read, or the connection's next request would wait for ever.
      req.resume()
    }
  }
}

/** Gives nothing if the client sent a host, a target or a method that a Request cannot have. */
function toRequest(req: NodeRequest, signal: AbortSignal): Request | undefined {
  const { method = 'GET', originalUrl: target = req.url ?? '/' } = req
  const body = method === 'GET' || method === 'HEAD' ? null : bodyOf(req)
  // HTTP/2 has the method, the path and the host among the headers, under names that begin with a colon.
  const headers = Object.entries(req.headers).flatMap(([name, values = []]) =>
    name.startsWith(':') ? [] : [values].flat().map((value): [string, string] => [name, value]),
  )
  const host = req.headers[':authority'] ?? req.headers.host ?? 'localhost'
  try {
    // Only the origin is taken from the Host header, so that it cannot change the path.
    const { origin } = new URL(`${'encrypted' in req.socket ? 'https' : 'http'}://${host}`)
    const url = target.startsWith('/') ? origin + target : target
    return new Request(url, { method, headers, body, signal, duplex: 'half' })
  } catch {
    return undefined
  }
}

function bodyOf(req: NodeRequest): AsyncIterable<Uint8Array> | Uint8Array {
  if (!req.readableDidRead) return req.iterator({ destroyOnReturn: false })
  const { body } = req
  if (body === undefined) {
    throw check.invalid(
      "The request's body has been read, and is not in req.body. Put this route before what reads it.",
    )
  }
  return body instanceof Uint8Array ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body))
}

async function send(response: Response, res: ServerResponse): Promise<void> {
  if (!response?.headers) throw check.mismatch('What the handler returned', 'a Response', response)
  for (const [name, value] of response.headers) {
    if (name === 'set-cookie') res.appendHeader(name, value)
    else res.setHeader(name, value)
  }
  res.writeHead(response.status)
  if (!response.body || res.req.method === 'HEAD' || res.destroyed) {
    res.end()
    return response.body?.cancel()
  }
  // A stream may be silent for long, and its client should know that it has begun.
  res.flushHeaders()
  await pipeline(Readable.fromWeb(response.body), res).catch((error) => {
    // A client may leave at any time.
    if (error?.code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error
  })
}
