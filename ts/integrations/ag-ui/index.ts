import { Agent } from '../../agent/agent.js'
import * as check from '../../util/check.js'
import { allowedSession, HANDLER_FIELDS, handlerOf } from '../chat/http.js'
import { ChatSession } from '../chat/session.js'
import { sseResponse } from '../chat/sse.js'
import { Exchange } from './exchange.js'
import { readInput } from './input.js'
import type { AgUiOptions } from './options.js'

export type { AgUiInput, ResumeEntry } from './input.js'
export type { AgUiOptions, AgUiRunOptions } from './options.js'

const optionsShape = check.shape({ ...HANDLER_FIELDS, allowEdits: check.boolean }, ['authorize'])

/**
 * Serves an agent by AG-UI 1.0, to any server that speaks `Request` and `Response`. A new user message starts a run or
 * is queued, a changed one is an edit, `resume` answers waits, and a request with none of these joins the session as it
 * stands. A client that leaves does not stop the run.
 */
export function agUiHandler(agent: Agent, options: AgUiOptions): (request: Request) => Promise<Response> {
  check.instanceOf(Agent)(agent, 'agent')
  optionsShape(options, 'options')
  return handlerOf(async (request) => {
    const asked = await readInput(request, options.maxBodyBytes)
    const { input } = asked
    const sessionId = allowedSession(await options.authorize(request, { threadId: input.threadId }), 'thread')
    const runOptions = (await options.runOptions?.(request, { sessionId, input })) ?? {}
    const exchange = new Exchange(new ChatSession(agent, sessionId, runOptions), asked, options)
    await exchange.begin()
    return sseResponse(
      (gone) => exchange.events(gone),
      () => exchange.session.view.close(),
    )
  })
}
