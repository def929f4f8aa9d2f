// One process of the soak. It takes requests on stdin, and ends by itself once that closes.
import '../support/isolate.mjs'
import { writeSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent, OpenAIProvider, SqliteStore } from 'runspool'
import { dice } from './dice.mjs'

const { seed, path, settings } = JSON.parse(process.argv[2])
const { below, chance } = dice(seed)

/** A blocking write, which a SIGKILL cannot take back. */
const tell = (message) => writeSync(3, `${JSON.stringify(message)}\n`)

const toolOf = (name, traits) => ({
  name,
  description: name,
  parameters: { type: 'object', properties: { effect: { type: 'string' } }, required: ['effect'] },
  ...traits,
  async execute({ effect }, { sessionId, idempotencyKey, signal }) {
    await sleep(below(40), undefined, { signal })
    tell({ type: 'effect', sessionId, tool: name, effect, idempotencyKey })
    await sleep(below(40))
    return 'done '.repeat(below(400))
  },
})

const STEERING = ['onInput', 'onPreReasoning', 'onPostReasoning', 'onPreActing', 'onPostActing']
const OBSERVING = ['onLLMStart', 'onLLMEnd', 'onToolStart', 'onToolEnd', 'onEvent']
const throwing = (names, fault) =>
  Object.fromEntries(names.map((name) => [name, () => (chance(0.5) ? maybeThrow(fault) : laterMaybeThrow(fault))]))
const laterMaybeThrow = (fault) => sleep(1).then(() => maybeThrow(fault))

function maybeThrow(fault) {
  if (!chance(0.015)) return
  tell({ type: 'fault', fault })
  throw new Error('A hook of the soak threw.')
}

const store = new SqliteStore(path)
const agent = new Agent({
  llm: new OpenAIProvider(settings),
  store,
  maxIterations: 1000,
  tools: [toolOf('charge'), toolOf('look_up', { idempotent: true }), toolOf('refund', { requireApproval: true })],
  hooks: [
    throwing(STEERING, 'steering hook'),
    throwing(OBSERVING, 'observer'),
    { onFinish: (_answer, _stats, { sessionId }) => tell({ type: 'finish', sessionId }) },
  ],
})
agent.on('agent.start', ({ sessionId }) => tell({ type: 'start', sessionId }))
agent.on('agent.done', ({ sessionId, status }) => tell({ type: 'done', sessionId, status }))
agent.on('agent.error', () => {})

const METHODS = {
  async work({ sessionId, isNew, decisions, cancelAfterMs }) {
    const run = isNew ? agent.stream(sessionId, { sessionId }) : agent.resumeStream(sessionId, { decisions })
    const timer = cancelAfterMs && setTimeout(() => run.cancel(), cancelAfterMs)
    try {
      // Half of the runs have a reader, and the events of the others go unread.
      if (chance(0.5)) for await (const _ of run);
      const { status, answer, pending } = await run.result
      return { status, answer, pending }
    } finally {
      clearTimeout(timer)
    }
  },
  cancel: ({ sessionId }) => agent.sessions.cancel(sessionId),
  delete: ({ sessionId }) => agent.sessions.delete(sessionId),
  prune: ({ keptMs }) => agent.sessions.prune({ updatedBefore: new Date(Date.now() - keptMs) }),
  async log({ sessionId }) {
    const events = await agent.sessions.trajectory(sessionId)
    return events.map(({ type, call_id, arguments: args, is_error }) => ({ type, call_id, ...args, is_error }))
  },
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, args } = JSON.parse(line)
  METHODS[method](args).then(
    (value) => tell({ id, value }),
    ({ code, message }) => tell({ id, error: { code, message } }),
  )
}
await agent.close()
store.close()
