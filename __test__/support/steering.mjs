// What the tests of hooks, waits and sessions share.
import { existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { Agent, SqliteStore } from 'runspool'
import { anyTool, deferred, startModel, tempDir } from './index.mjs'

/** An agent on a loopback model. `twin` makes another on the same model and options, as after a restart. */
export async function agentWith(t, replies, options) {
  const model = await startModel(t, replies)
  const twin = (changes) => new Agent({ llm: model.llm, sessionId: 's', ...options, ...changes })
  return { agent: twin(), twin, ...model }
}

/** A store in a new folder. `bytes` gives all that is on disk, and `open` another connection. */
export function sqlite(t, options) {
  const stores = []
  t.after(() => {
    for (const store of stores) store.close()
  })
  const path = join(tempDir(), 'sessions.db')
  const open = () => stores[stores.push(new SqliteStore(path, options)) - 1]
  const bytes = () => Buffer.concat([path, `${path}-wal`].filter(existsSync).map((file) => readFileSync(file)))
  return { path, open, bytes, store: open() }
}

/** A tool that keeps the arguments of its calls in `calls`. */
export function spy(name, more, result = `${name} done`) {
  const calls = []
  const execute = (args) => {
    calls.push(args)
    return result
  }
  return { tool: anyTool(name, execute, more), calls }
}

/** A tool that works until the test calls `finish`. `entered` gives its context. */
export function gated(name, more) {
  const [entry, exit] = [deferred(), deferred()]
  const execute = (_, ctx) => {
    entry.resolve(ctx)
    return exit.promise
  }
  return { tool: anyTool(name, execute, more), entered: entry.promise, finish: exit.resolve }
}

/** Gives the decisions, in order, to the waits of a result. */
export const deciding = ({ pending }, ...decisions) => ({
  decisions: Object.fromEntries(decisions.map((decision, at) => [pending[at].id, decision])),
})

/** A request's messages, each as "role: text". User messages in a row, which are sent as one, are parted again. */
export const lines = ({ body }) =>
  body.messages.flatMap(({ role, content }) =>
    (role === 'user' ? content.split('\n\n') : [content ?? '']).map((text) => `${role}: ${text}`),
  )
export const resultsIn = ({ calls }) => calls.map((call) => call.result)
export const textOf = ({ content }) => content.map((block) => block.text ?? '').join('')

export async function all(iterable) {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}

/** Resolves once the session's trajectory shows that nothing works on it. */
export const atRest = (agent, sessionId) => all(agent.sessions.follow(sessionId))
