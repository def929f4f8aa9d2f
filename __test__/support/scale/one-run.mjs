// Runs one session on PostgreSQL and reports. The tool `hold` lasts until it is cancelled or sent a message.
import '../isolate.mjs'
import { once } from 'node:events'
import { Agent, OpenAIProvider } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { anyTool } from '../index.mjs'

const job = JSON.parse(process.argv[2])
const entered = []

function reporting(name, work) {
  const execute = (_args, ctx) => {
    entered.push(name)
    process.send({ type: name })
    return work(ctx)
  }
  return anyTool(name, execute, { sequential: true })
}

const agent = new Agent({
  llm: new OpenAIProvider(job.settings),
  store: new PostgresStore(job.store),
  tools: [
    reporting('hold', ({ signal }) => once(process, 'message', { signal }).then(() => 'held')),
    reporting('send', () => 'sent'),
  ],
})
const { status, answer, code } = await agent.run('Go', { sessionId: job.sessionId }).catch((error) => error)
process.send({ type: 'ended', status, answer, code, entered }, () => process.disconnect())
