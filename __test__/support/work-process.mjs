// A worker in a process of its own. Its tool "poison" kills the process, and "slow" takes long enough to die with it.
// "stepwise" kills it after each of its four steps.
import { appendFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { Agent, SqliteStore } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { scripted } from 'runspool/testing'

const { where, journal, maxAttempts } = JSON.parse(process.argv[2])
const store = where.path ? new SqliteStore(where.path) : new PostgresStore({ ...where, leaseMs: 1000 })
const tool = (name, execute) => ({ name, description: name, parameters: { type: 'object' }, idempotent: true, execute })

const poison = tool('poison', async () => {
  await sleep(150)
  appendFileSync(journal, 'poison\n')
  process.kill(process.pid, 'SIGKILL')
})
const slow = tool('slow', () => sleep(500, 'done'))
const stepwise = tool('stepwise', async (_, ctx) => {
  for (let step = 0; step < 4; step++) {
    const ranIn = await ctx.step('step', () => {
      appendFileSync(journal, `${step}\n`)
      return process.pid
    })
    if (ranIn === process.pid) process.kill(process.pid, 'SIGKILL')
  }
  return 'done'
})
const llm = scripted(({ messages }) =>
  messages.length === 1 ? { toolCalls: [{ name: messages[0].content[0].text }] } : 'done',
)
new Agent({ llm, store, tools: [poison, slow, stepwise] }).work({ maxAttempts, onError() {} })
