import type { Maybe } from '../../contracts/messages.js'
import { hasInbox } from '../../contracts/session-store.js'
import { Agent, type ErrorCode } from '../../index.js'
import * as check from '../../util/check.js'
import { AgentError } from '../../util/errors.js'
import { markupOf, type PageAssets, policyOf } from '../../util/page.js'
import { readJson } from '../chat/body.js'
import { handlerOf, Refusal } from '../chat/http.js'
import { answererOf, notFound } from './calls.js'

/** Who is using the studio, and what they may see and do. */
export interface StudioAccess {
  /** This name is stored as `by` with their decisions. */
  user: string
  /** They see and change only the sessions whose id begins with this. End it with a separator, as in 'acme/'. */
  prefix?: string
  /** With true, they cannot decide, cancel or withdraw. */
  readOnly?: boolean
}

/** Who may use the studio. */
export interface StudioOptions {
  /** Is called for every request, and gives null for a 403. If this throws, the handler rejects. */
  authorize(request: Request): Maybe<StudioAccess | null>
}

const MAX_BODY_BYTES = 16 * 1024 * 1024
const STATUSES: Partial<Record<ErrorCode, number>> = {
  invalid_argument: 400,
  limit_exceeded: 400,
  session_not_found: 404,
  not_pending: 409,
  session_busy: 409,
}
const HEADERS = {
  'cache-control': 'no-store',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}
/** A misspelt `readOnly` must not let its user change things, so no other field is taken. */
const access = check.shape({ user: check.filled, prefix: check.string, readOnly: check.boolean }, ['user'])

/**
 * Serves the page of `runspool studio` for all the sessions in the agent's store, to any server that speaks `Request`
 * and `Response`. It needs one path: a GET gives the page, which then POSTs to its own URL. It runs no agent, so a
 * worker or a `resume` carries its decisions out.
 */
export function studioHandler(agent: Agent, options: StudioOptions): (request: Request) => Promise<Response> {
  check.instanceOf(Agent)(agent, 'agent')
  check.shape({ authorize: check.func }, ['authorize'])(options, 'options')
  const answer = answererOf(agent)
  const isBasicStore = !hasInbox(agent.getStore())

  const respond = handlerOf(async (request) => {
    const granted = await options.authorize(request)
    if (!granted) throw new Refusal(403, 'You may not use this studio.')
    access(granted, 'What authorize returned')
    if (request.method === 'GET' || request.method === 'HEAD') return page()
    if (request.method !== 'POST') throw new Refusal(405, 'Send a GET or a POST request.', { allow: 'GET, HEAD, POST' })
    if (isCrossOrigin(request)) throw new Refusal(403, "Only the studio's own page may call it.")
    const { user, prefix = '', readOnly = false } = granted
    const body = await readJson(request, MAX_BODY_BYTES, 'JSON', (parsed) => parsed)
    try {
      return Response.json(await answer(body, { user, prefix, readOnly, isBasicStore }))
    } catch (error) {
      throw error instanceof AgentError ? refusalOf(error, prefix) : error
    }
  })

  return async (request) => {
    const response = await respond(request)
    for (const [name, value] of Object.entries(HEADERS)) response.headers.set(name, value)
    return response
  }
}

function page(): Response {
  const assets: PageAssets = require('#web/studio')
  const policy = `${policyOf(assets)}; connect-src 'self'`
  // Another site could put the page in a frame, and lead a click onto a button.
  const headers = {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': `${policy}; frame-ancestors 'self'`,
  }
  return new Response(markupOf(assets, 'runspool studio', policy).join(''), { headers })
}

/**
 * A browser sends the user's cookies with a request that another site makes, and an app's CORS rules may let it. It
 * says so in Sec-Fetch-Site, but only over HTTPS and loopback, so elsewhere the Origin must be the host that was asked.
 */
function isCrossOrigin({ headers, url }: Request): boolean {
  const [site, origin] = [headers.get('sec-fetch-site'), headers.get('origin')]
  if (site !== null) return site !== 'same-origin'
  return (
    origin !== null && !(URL.canParse(origin) && new URL(origin).host === (headers.get('host') ?? new URL(url).host))
  )
}

function refusalOf(error: AgentError, prefix: string): Refusal {
  const status = STATUSES[error.code]
  if (status) return new Refusal(status, (status === 404 ? notFound() : error).message)
  // A store's own words may name its file or its host, which are not a tenant's to know.
  return new Refusal(503, prefix === '' ? error.message : 'The store cannot be used just now.')
}
