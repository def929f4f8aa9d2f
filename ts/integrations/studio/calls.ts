// This module answers the page's calls. Each is held to the viewer's prefix, and a change to their right to make one.
import type { Agent } from '../../agent/agent.js'
import { textOf } from '../../contracts/messages.js'
import { hasInbox, sessionStatus } from '../../contracts/session-store.js'
import type { QueuedInput, StoredDecision, Wait } from '../../generated/protocol.js'
import { Inspector } from '../../sessions/inspector.js'
import * as check from '../../util/check.js'
import { AgentError } from '../../util/errors.js'
import { Refusal } from '../chat/http.js'
import type { Calls, OpenWait, Queued, Viewer } from './api.js'

const PAGE_SIZE = 50
const INBOX_COUNTED = 99
const QUEUED_SHOWN = 5
const MESSAGES_SHOWN = 4
const TEXT_CHARS = 1000

type Route<Name extends keyof Calls> = {
  args: check.Check
  changes?: true
  answer(args: Calls[Name]['args'], viewer: Viewer): Promise<Calls[Name]['result']>
}
type Routes = { [Name in keyof Calls]: Route<Name> }

const { count, filled, shape, string } = check
const LISTING = { prefix: string, agentName: filled, cursor: string }
const all = (fields: Record<string, check.Check>): check.Check => shape(fields, Object.keys(fields))
const fewEnough = check.is(`at most ${PAGE_SIZE} ids`, (ids) => (ids as string[]).length <= PAGE_SIZE)
const ids: check.Check = (value, name) => {
  check.arrayOf(filled)(value, name)
  fewEnough(value, name)
}

/** @internal Gives a function that answers a call, which is `{ call, args }`. */
export function answererOf(agent: Agent): (body: unknown, viewer: Viewer) => Promise<unknown> {
  const routes = routesOf(agent)
  const bodyShape = all({ call: check.oneOf(...Object.keys(routes)), args: check.object })
  return async (body, viewer) => {
    bodyShape(body, 'body')
    const { call, args } = body as { call: keyof Calls; args: { id?: string; ids?: string[]; prefix?: string } }
    const route: Route<keyof Calls> = routes[call]
    if (route.changes && viewer.readOnly) throw new Refusal(403, 'You may look, but not change anything.')
    route.args(args, 'args')
    // The prefix is enforced here, so that no route can forget it.
    if ([args.id, ...(args.ids ?? [])].some((id) => id?.startsWith(viewer.prefix) === false)) throw notFound()
    return route.answer({ ...args, prefix: within(viewer.prefix, args.prefix) }, viewer)
  }
}

/** @internal Somebody else's session gets the same answer as one that does not exist. */
export function notFound(): AgentError {
  return new AgentError('session_not_found', 'There is no such session. It may have been deleted.')
}

/** A search may begin with the viewer's prefix, or leave it out. */
function within(scope: string, search = ''): string {
  return search.startsWith(scope) ? search : scope.startsWith(search) ? scope : scope + search
}

function clipped(text: string): string {
  return text.length > TEXT_CHARS ? `${text.slice(0, TEXT_CHARS).toWellFormed()}…` : text
}

function briefOf({ runId, dueAt, messages }: QueuedInput): Queued {
  return { runId, dueAt, text: clipped(messages.map(({ content }) => textOf(content)).join(' ')) }
}

function routesOf(agent: Agent): Routes {
  const { sessions } = agent
  const inspector = new Inspector(agent.getStore())
  const hasQueue = hasInbox(agent.getStore())
  const decidedIn = async (id: string): Promise<StoredDecision[]> => (hasQueue ? inspector.decided(id) : [])
  const queuedIn = async (id: string): Promise<Queued[]> => (hasQueue ? (await sessions.queued(id)).map(briefOf) : [])
  const withDecision = async (wait: Wait): Promise<OpenWait> => {
    return { ...wait, decided: (await decidedIn(wait.sessionId)).find(({ waitId }) => waitId === wait.id) }
  }
  const dateOf = (at?: number): Date | undefined => (at === undefined ? undefined : new Date(at))

  return {
    viewer: { args: shape({}), answer: async (_, viewer) => viewer },
    sessions: {
      args: shape({ ...LISTING, status: sessionStatus, updatedAfter: count, updatedBefore: count }),
      answer({ updatedAfter: from, updatedBefore: to, ...filters }) {
        const times = { updatedAfter: dateOf(from), updatedBefore: dateOf(to) }
        return sessions.list({ ...filters, ...times, order: hasQueue ? 'recent' : 'id', limit: PAGE_SIZE })
      },
    },
    stats: {
      args: all({ ids }),
      async answer({ ids }) {
        // A sum may read a whole log, so they go one at a time and leave the store to the runs.
        const stats = []
        for (const id of ids) stats.push(await sessions.stats(id).catch(() => null))
        return stats
      },
    },
    inbox: {
      args: shape(LISTING),
      async answer(filters) {
        const { waits, cursor } = await sessions.pending({ ...filters, limit: PAGE_SIZE })
        return { waits: await Promise.all(waits.map(withDecision)), cursor }
      },
    },
    inboxSize: {
      args: shape({}),
      async answer(_, { prefix }) {
        const { waits, cursor } = await sessions.pending({ prefix, limit: INBOX_COUNTED })
        return { count: waits.length, hasMore: cursor !== undefined }
      },
    },
    asleep: {
      args: shape(LISTING),
      answer: (filters) => sessions.pending({ ...filters, kinds: ['timer', 'signal'], limit: PAGE_SIZE }),
    },
    queued: {
      args: shape(LISTING),
      async answer(filters) {
        const page = await sessions.list({ ...filters, queued: true, order: 'recent', limit: PAGE_SIZE })
        const found = page.sessions.map(async (info) => {
          const inputs = await queuedIn(info.id)
          return { ...info, inputs: inputs.slice(0, QUEUED_SHOWN), count: inputs.length }
        })
        return { sessions: await Promise.all(found), cursor: page.cursor }
      },
    },
    session: {
      args: all({ id: filled, after: count }),
      async answer({ id, after }) {
        // The inbox is read first, so that an item which is taken meanwhile is then in the log.
        const [decided, queued] = await Promise.all([decidedIn(id), queuedIn(id)])
        return { ...(await inspector.inspect(id, after)), decided, queued: queued.slice(0, PAGE_SIZE), now: Date.now() }
      },
    },
    conversation: {
      args: all({ id: filled }),
      async answer({ id }) {
        const spoken = (await sessions.messages(id)).filter(({ role }) => role === 'user' || role === 'assistant')
        const said = spoken.map(({ role, content }) => ({ role, text: clipped(textOf(content)) }))
        return said.filter(({ text }) => text !== '').slice(-MESSAGES_SHOWN)
      },
    },
    decide: {
      args: all({ id: filled, waitId: filled, decision: check.object }),
      changes: true,
      async answer({ id, waitId, decision }, { user }) {
        await sessions.decide(id, { [waitId]: decision }, { by: user })
        return null
      },
    },
    cancel: { args: all({ id: filled }), changes: true, answer: ({ id }) => sessions.cancel(id) },
    withdraw: {
      args: all({ id: filled, runId: filled }),
      changes: true,
      answer: ({ id, runId }) => sessions.withdraw(id, runId),
    },
  }
}
