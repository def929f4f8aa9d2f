// This module checks a chat handler's requests, and answers those that it refuses.
import * as check from '../../util/check.js'

/** Throwing this answers the request with an HTTP error. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers?: Record<string, string>,
  ) {
    super(message)
  }
}

export type Handler = (request: Request) => Promise<Response>

export const HANDLER_FIELDS = {
  authorize: check.func,
  runOptions: check.func,
  onError: check.func,
  maxBodyBytes: check.positive,
}

const headers = check.having({ get: check.func }, ['get'])
const fetchRequest = check.having({ method: check.string, headers }, ['headers'])

/** Makes a handler that answers a `Refusal`. It rejects with any other error. */
export function handlerOf(serve: Handler): Handler {
  return async (request) => {
    if (check.isObject(request) && 'httpVersion' in request) {
      throw check.invalid(
        "This handler takes a fetch Request, but was given Node's. Wrap it in toNodeHandler() from 'runspool/node'.",
      )
    }
    fetchRequest(request, 'request (a fetch Request)')
    try {
      return await serve(request)
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      return Response.json({ error: error.message }, { status: error.status, headers: error.headers })
    }
  }
}

/** Takes what `authorize` returned. */
export function allowedSession(sessionId: string | null, what: 'thread' | 'chat'): string {
  if (!sessionId) throw new Refusal(403, `This ${what} is not yours to use.`)
  check.string(sessionId, 'What authorize returned')
  return sessionId
}
