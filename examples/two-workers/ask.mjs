// Starts a run, puts each approval to you, and prints the answer. It does none of the run's work.
import { createInterface } from 'node:readline/promises'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client, Connection } from '@temporalio/client'
import { SessionClient } from 'runspool/temporal'
import { address, agent, taskQueue } from './agent.mjs'

const connection = await Connection.connect({ address })
const client = new SessionClient({ client: new Client({ connection }), taskQueue, agent })
const terminal = createInterface({ input: process.stdin, output: process.stdout })

const { sessionId } = await client.start('Refund order A-17.')
const result = client.result(sessionId)
const asked = new Set()
while (!(await Promise.race([result, sleep(500)]))) {
  // A wait stays open until a worker has stored its decision.
  for (const { id, toolCall } of (await client.waits(sessionId)).filter(({ id }) => !asked.has(id))) {
    asked.add(id)
    const reply = await terminal.question(`Allow ${toolCall.name} ${JSON.stringify(toolCall.args)}? (y/n) `)
    await client.decide(sessionId, { [id]: { approved: reply === 'y' } })
  }
}
console.log('Answer:', JSON.stringify((await result).answer))
terminal.close()
await connection.close()
