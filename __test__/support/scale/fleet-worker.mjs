// One of a fleet with no scheduler. It starts its share of the sessions, and competes for all that wait or have crashed.
import '../isolate.mjs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent, OpenAIProvider } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { Journal } from '../crash/journal.mjs'
import { anyTool } from '../index.mjs'

const AT_ONCE = 6
/** What losing a race, a lease or the database looks like. */
const EXPECTED = ['session_busy', 'not_pending', 'superseded', 'storage']

const job = JSON.parse(process.argv[2])

function journaled(name, traits) {
  const execute = async (_args, { sessionId, idempotencyKey }) => {
    new Journal(job.dir, sessionId).add('effect', { name, key: idempotencyKey })
    process.send({ type: 'effect' })
    // Long enough for kills to fall inside tools.
    await sleep(Math.random() * 40)
    return 'done'
  }
  return anyTool(name, execute, traits)
}

const agent = new Agent({
  llm: new OpenAIProvider(job.settings),
  store: new PostgresStore(job.store),
  tools: [journaled('upsert', { idempotent: true }), journaled('refund', { requireApproval: true }), journaled('send')],
})

function decide({ kind, sessionId, toolCall }) {
  if (kind === 'approval') return { approved: true }
  return new Journal(job.dir, sessionId).find('effect', toolCall.name) ? { result: 'done' } : { error: 'It never ran.' }
}

const unstarted = [...job.sessionIds]

async function startOne() {
  const sessionId = unstarted.pop()
  try {
    if (!(await agent.sessions.get(sessionId))) await agent.run('Go', { sessionId })
  } catch (error) {
    unstarted.unshift(sessionId)
    throw error
  }
}

const anyOf = (list) => list[Math.floor(Math.random() * list.length)]

async function takeTurn() {
  if (unstarted.length > 0) await startOne()
  const crashed = anyOf((await agent.sessions.list({ status: 'crashed', limit: 10 })).sessions)
  if (crashed) await agent.resume(crashed.id)
  const wait = anyOf((await agent.sessions.pending({ limit: 20 })).waits)
  if (wait) await agent.resume(wait.sessionId, { decisions: { [wait.id]: decide(wait) } })
  else if (unstarted.length === 0) await sleep(200)
}

async function workForEver() {
  for (;;) {
    await takeTurn().catch((error) => {
      if (!EXPECTED.includes(error.code)) throw error
      return sleep(20)
    })
  }
}

await Promise.all(Array.from({ length: AT_ONCE }, workForEver))
