import { Agent } from '../../../agent/agent.js'
import type { Dict, Maybe } from '../../../contracts/messages.js'
import type { AgentError, RunOptions } from '../../../index.js'
import * as check from '../../../util/check.js'
import { explain } from '../../chat/failure.js'
import { allowedSession, HANDLER_FIELDS, handlerOf, Refusal } from '../../chat/http.js'
import { ChatSession } from '../../chat/session.js'
import { sseResponse } from '../../chat/sse.js'
import { View } from '../../chat/view.js'
import { Exchange } from './exchange.js'
import { toUiMessages } from './messages.js'
import { readPost } from './request.js'

/** Who may use which session, and how its runs are made. */
export interface ChatHandlerOptions {
  /**
   * Gives the id of the session that this caller may use for this chat, or null for a 403. The client chooses
   * `chatId`, so join it to who they are. If this throws, the handler rejects.
   */
  authorize(request: Request, chat: { chatId: string }): Maybe<string | null>
  /**
   * Gives the options of a run that the request may begin or take up: its `deps`, `context`, `budget` and so on. `body`
   * is a POST's JSON, unchecked.
   */
  runOptions?(
    request: Request,
    about: { sessionId: string; body?: Dict },
  ): Maybe<Omit<RunOptions, 'sessionId' | 'onInterrupt'>>
  /** Is called with each failure that a client is told of. A string that it returns replaces the usual message. */
  onError?(error: AgentError): unknown
  /** Limits a request's whole body. By default the limit is 32 MiB, not counting the files in a client's old history. */
  maxBodyBytes?: number
  /**
   * The oldest major version of the AI SDK that clients use. The default is 6, which cannot take back the text of a
   * reply that was retried or replaced. With 7 such text is removed, and clients of 6 fail.
   */
  clientVersion?: 6 | 7
}

const clientVersion = check.is('6 or 7', (value) => value === 6 || value === 7)
const optionsShape = check.shape({ ...HANDLER_FIELDS, clientVersion }, ['authorize'])
const STREAM_HEADERS = { 'x-vercel-ai-ui-message-stream': 'v1' }
const NO_STORE = { 'cache-control': 'no-store' }

/**
 * Serves the AI SDK's `useChat`, with its default transport. POST sends a message, an approval, a tool's output, an edit
 * or a regenerate. GET `…/ID/stream` reconnects, GET `…/ID` gives the stored `UIMessage[]`, and DELETE `…/ID/stream`
 * stops the run. A dropped connection stops nothing. The session is the only history, and an approval runs the stored
 * arguments. The handler works off its own session's queue, so it needs no worker.
 */
export function chatHandler(agent: Agent, options: ChatHandlerOptions): (request: Request) => Promise<Response> {
  check.instanceOf(Agent)(agent, 'agent')
  optionsShape(options, 'options')
  return handlerOf(async (request) => {
    const posted = request.method === 'POST' ? await readPost(request, options.maxBodyBytes) : undefined
    const { chatId, action } = posted ? { chatId: posted.chatId, action: 'post' } : routeOf(request)
    const sessionId = allowedSession(await options.authorize(request, { chatId }), 'chat')
    const open = async (): Promise<ChatSession> => {
      const runOptions = await options.runOptions?.(request, { sessionId, body: posted?.body })
      return new ChatSession(agent, sessionId, runOptions ?? {})
    }
    const refuse = (error: unknown): never => {
      const { code, message } = explain(error, options.onError)
      throw new Refusal(code === 'invalid_argument' || code === 'limit_exceeded' ? 400 : 503, message, NO_STORE)
    }

    if (action === 'history') {
      const view = new View(agent, sessionId)
      await view
        .refresh()
        .finally(() => view.close())
        .catch(refuse)
      return Response.json(toUiMessages(view), { headers: NO_STORE })
    }
    if (action === 'stop') {
      // The stop comes first, so that it works even if `runOptions` would throw.
      const session = new ChatSession(agent, sessionId, {})
      await session.stop().catch(refuse)
      if (await session.hasWorkSoon()) (await open()).workOff()
    } else {
      const exchange = new Exchange(await open(), options, posted)
      const close = (): void => exchange.session.view.close()
      if (await exchange.begin()) return sseResponse((gone) => exchange.chunks(gone), close, STREAM_HEADERS)
      close()
    }
    return new Response(null, { status: 204, headers: NO_STORE })
  })
}

/** The handler does not know where it is mounted, so it reads the path from its end. */
function routeOf({ method, url }: Request): { chatId: string; action: 'history' | 'reconnect' | 'stop' } {
  const segments = new URL(url).pathname.split('/').filter(Boolean)
  const isStream = segments.at(-1) === 'stream'
  if (method !== 'GET' && !(method === 'DELETE' && isStream)) {
    const allow = isStream ? 'GET, DELETE' : 'GET, POST'
    throw new Refusal(405, `This path takes only ${allow}.`, { allow })
  }
  const id = segments.at(isStream ? -2 : -1)
  if (!id) throw new Refusal(404, "End the path with the chat's id, or with that and /stream.")
  try {
    return { chatId: decodeURIComponent(id), action: !isStream ? 'history' : method === 'GET' ? 'reconnect' : 'stop' }
  } catch {
    throw new Refusal(400, "The chat's id is not well encoded. Pass it through encodeURIComponent().")
  }
}
