// A Temporal worker in a process of its own. Its tools report each entry; with `job.hangs` they never end.
import '../isolate.mjs'
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker'
import { Agent, OpenAIProvider } from 'runspool'
import { PostgresStore } from 'runspool/postgres'
import { createActivities } from 'runspool/temporal'
import { anyTool } from '../index.mjs'

const job = JSON.parse(process.argv[2])

function reporting(name, traits, hangs = job.hangs) {
  const execute = (_args, { idempotencyKey }) => {
    process.send({ type: 'entered', name, idempotencyKey })
    return hangs ? new Promise(() => {}) : `${name} is done`
  }
  return anyTool(name, execute, traits)
}

const agent = new Agent({
  llm: new OpenAIProvider(job.settings),
  store: new PostgresStore(job.store),
  tools: [
    reporting('look', {}, false),
    reporting('upsert', { idempotent: true }),
    reporting('send'),
    reporting('refund', { requireApproval: true }),
  ],
})

Runtime.install({ logger: new DefaultLogger('ERROR') })
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address: job.address }),
  taskQueue: job.taskQueue,
  workflowBundle: { codePath: job.codePath },
  activities: createActivities(agent),
  // A dead worker's cache would hold each workflow task back for ten seconds.
  stickyQueueScheduleToStartTimeout: 1000,
})
await worker.run()
